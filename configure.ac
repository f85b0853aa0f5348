# SPDX-License-Identifier: MIT
AC_PREREQ([2.69])
AC_INIT([rowmap], [0.2.0])
AC_CONFIG_SRCDIR([include/rowmap.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([build-aux/m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT
PKG_INSTALLDIR

AC_CHECK_SIZEOF([void *])
AS_IF([test "$ac_cv_sizeof_void_p" != 8], [AC_MSG_ERROR([rowmap needs a 64-bit address space])])

AC_C_BIGENDIAN([AC_MSG_ERROR([rowmap needs a little-endian processor])], [:], [:], [:])

AM_CONDITIONAL([NATIVE], [test "$cross_compiling" = no])

PKG_CHECK_MODULES([URING], [liburing >= 2.3])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
PKG_CHECK_MODULES([JANSSON], [jansson])
PKG_CHECK_MODULES([HIREDIS], [hiredis >= 0.14])
PKG_CHECK_MODULES([OPENSSL], [openssl >= 1.1.1])
AC_CHECK_LIB([csv], [csv_init], [AC_SUBST([CSV_LIBS], [-lcsv])],
	     [AC_MSG_ERROR([libcsv is missing (Debian: libcsv-dev)])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
WARNINGS="-Wall -Wextra"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

dnl The harness is only in the kernel's source package, too large to download unasked.
AC_ARG_WITH([kselftest],
	[AS_HELP_STRING([--with-kselftest@<:@=DIR@:>@],
		[the folder of kselftest_harness.h; without DIR, download it (default: use an
		 earlier download)])],
	[], [with_kselftest=$("$srcdir/tools/fetch" --cached devtools) || with_kselftest=no])
AS_IF([test "$with_kselftest" = yes], [with_kselftest=$("$srcdir/tools/fetch" devtools)])
AS_IF([test "$with_kselftest" = no],
	[kselftest_summary="no (--with-kselftest downloads their harness)"],
      [test -f "$with_kselftest/kselftest_harness.h"],
	[KSELFTEST_CFLAGS="-isystem $(cd "$with_kselftest" && pwd)"
	 kselftest_summary=yes],
	[AC_MSG_ERROR([no kselftest_harness.h in '$with_kselftest'])])
AC_SUBST([KSELFTEST_CFLAGS])
AM_CONDITIONAL([HAVE_KSELFTEST], [test "$with_kselftest" != no])

m4_include([kmod/module.m4])
m4_include([tools/bench/peers.m4])
m4_include([tests/cli/fuzzer.m4])

AC_CONFIG_FILES([Makefile lib/rowmap.pc])
AC_OUTPUT

AC_MSG_NOTICE([kernel module: $module_summary])
AC_MSG_NOTICE([kselftest programs: $kselftest_summary])
