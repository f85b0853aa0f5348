# SPDX-License-Identifier: MIT
# The benchmark's peers. Each is optional, and nothing else in the tree uses one.
AC_ARG_WITH([boost], [AS_HELP_STRING([--with-boost=DIR],
	    [benchmark against the boost (1.84 or later) in DIR/include])])

AC_LANG_PUSH([C++])
bench_saved_cppflags=$CPPFLAGS

AS_CASE([$with_boost], [yes | no | ""], [], [BOOST_CPPFLAGS="-isystem $with_boost/include"])
AC_SUBST([BOOST_CPPFLAGS])
CPPFLAGS="$CPPFLAGS $BOOST_CPPFLAGS"
AC_MSG_CHECKING([for boost 1.84 or later])
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[
#include <boost/version.hpp>
#if BOOST_VERSION < 108400
#error concurrent_flat_map has no bulk visit
#endif
]])], [have_boost=yes], [have_boost=no])
AC_MSG_RESULT([$have_boost])
AS_IF([test "$with_boost" = no], [have_boost=no],
      [test -n "$with_boost" && test "$have_boost" = no],
      [AC_MSG_ERROR([--with-boost=$with_boost: found no boost of version 1.84 or later])])

AC_MSG_CHECKING([for libcuckoo])
AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <libcuckoo/cuckoohash_map.hh>]])],
		  [have_cuckoo=yes], [have_cuckoo=no])
AC_MSG_RESULT([$have_cuckoo])

AC_MSG_CHECKING([whether $CXX accepts -march=native])
CPPFLAGS="$bench_saved_cppflags -march=native"
AC_PREPROC_IFELSE([AC_LANG_SOURCE([])], [BENCH_NATIVE=-march=native; AC_MSG_RESULT([yes])],
		  [AC_MSG_RESULT([no])])
AC_SUBST([BENCH_NATIVE])

CPPFLAGS=$bench_saved_cppflags
AC_LANG_POP([C++])

# Those of Debian's flags for Linux 6.12 that shape the core's code, as far as this compiler has them.
BENCH_KERNEL_FLAGS=-O2
bench_saved_cflags=$CFLAGS
for flag in -mgeneral-regs-only -mno-red-zone -fno-strict-aliasing -fno-strict-overflow \
	    -fno-delete-null-pointer-checks -fno-allow-store-data-races -fno-jump-tables \
	    -fconserve-stack -fstack-protector-strong -ftrivial-auto-var-init=zero \
	    -falign-jumps=1 -falign-loops=1; do
	CFLAGS="-Werror $flag"
	AC_COMPILE_IFELSE([AC_LANG_SOURCE([int x;])], [AS_VAR_APPEND([BENCH_KERNEL_FLAGS], [" $flag"])])
done
CFLAGS=$bench_saved_cflags
AC_SUBST([BENCH_KERNEL_FLAGS])
AC_CHECK_TOOL([OBJCOPY], [objcopy])

PKG_CHECK_MODULES([ABSEIL], [absl_flat_hash_map absl_hash], [have_abseil=yes], [have_abseil=no])

# DPDK's own flags would set -march for the whole benchmark, and its shared runtime loads every
# installed driver. Take its headers, and the few static libraries that rte_hash needs.
PKG_CHECK_EXISTS([libdpdk], [
	DPDK_CFLAGS=$($PKG_CONFIG --cflags-only-I libdpdk | sed 's/^-I/-isystem /; s/ -I/ -isystem /g')
	DPDK_LIBS=$($PKG_CONFIG --libs-only-L libdpdk)
	for library in hash rcu ring eal telemetry kvargs; do
		DPDK_LIBS="$DPDK_LIBS -l:librte_$library.a"
	done
	DPDK_LIBS="$DPDK_LIBS -lnuma -lbsd"
	bench_saved_libs=$LIBS
	LIBS="$DPDK_LIBS -pthread $LIBS"
	AC_CHECK_FUNC([rte_hash_lookup_with_hash_bulk], [have_dpdk=yes], [DPDK_LIBS=])
	LIBS=$bench_saved_libs])
AC_SUBST([DPDK_CFLAGS])
AC_SUBST([DPDK_LIBS])

AM_CONDITIONAL([HAVE_ABSEIL], [test "$have_abseil" = yes])
AM_CONDITIONAL([HAVE_BOOST], [test "$have_boost" = yes])
AM_CONDITIONAL([HAVE_CUCKOO], [test "$have_cuckoo" = yes])
AM_CONDITIONAL([HAVE_DPDK], [test "$have_dpdk" = yes])
