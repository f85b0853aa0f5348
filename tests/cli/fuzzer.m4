dnl SPDX-License-Identifier: MIT
AC_ARG_VAR([FUZZ_CC], [the compiler of the libFuzzer targets @<:@clang@:>@])
: "${FUZZ_CC:=clang}"
AC_MSG_CHECKING([whether $FUZZ_CC has libFuzzer])
echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' >conftest.c
AS_IF([$FUZZ_CC -fsanitize=fuzzer,address -o conftest conftest.c 2>&AS_MESSAGE_LOG_FD],
      [have_libfuzzer=yes], [have_libfuzzer=no])
rm -f conftest conftest.c
AC_MSG_RESULT([$have_libfuzzer])
AM_CONDITIONAL([HAVE_LIBFUZZER], [test "$have_libfuzzer" = yes])
