# SPDX-License-Identifier: MIT
# One make for the whole tree: each folder's local.mk adds to the lists below.
ACLOCAL_AMFLAGS = -I build-aux/m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/include
AM_CFLAGS = -std=gnu11 $(WARNINGS)
AM_CXXFLAGS = -std=gnu++17 $(WARNINGS)

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
check_DATA =
EXTRA_PROGRAMS =
TESTS =
# Tests that also run in a guest with the module loaded: in every guest, in CI's newest too, and
# only in `make check-guest` and `make check-debug-kernel`, since emulation makes them slow.
GUEST_TESTS =
GUEST_TESTS_newest =
MORE_GUEST_TESTS =
CLEANFILES =
CLEAN_FOLDERS =
EXTRA_DIST = CHANGELOG.md LICENSE LICENSES README.md $(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/docs/*.*))

include lib/local.mk
include kmod/local.mk
include tools/local.mk
include tools/cli/local.mk
include tools/bench/local.mk
include tools/examples/local.mk
include tools/packaging/local.mk
include docs/man/local.mk
include tests/local.mk
include tests/cli/local.mk
include tests/compatibility/local.mk
include tests/docs/local.mk
include tests/fuzz/local.mk
include tests/gpu/local.mk
include tests/model/local.mk
include tests/python/local.mk
include tests/gpu/python.mk
include tests/serving/local.mk
include tests/stress/local.mk

clean-local:
	rm -rf $(CLEAN_FOLDERS)
