# SPDX-License-Identifier: MIT
ROWMAP_DATA ?= $(abs_top_srcdir)/../shared/data
AM_TESTS_ENVIRONMENT = export PATH="$(abs_top_builddir)/tools/cli:$$PATH" \
	ROWMAP_DATA="$(ROWMAP_DATA)" top_srcdir="$(abs_top_srcdir)" \
	top_builddir="$(abs_top_builddir)";

EXTRA_DIST += tests/.clang-tidy tests/arm64.sh tests/ci tests/installed

installcheck-local:
	PKG_CONFIG_PATH="$(pkgconfigdir)" bindir="$(bindir)" CC="$(CC)" CXX="$(CXX)" \
		$(abs_srcdir)/tests/installed/check.sh

# A whole cross build in a folder of its own, so that configure's choice of NEON is tested too.
arm64/Makefile:
	$(AM_V_GEN)root=$$($(srcdir)/tools/fetch arm64-libs) && libs=$$root/usr/lib/aarch64-linux-gnu && \
	$(MKDIR_P) $(@D) && cd $(@D) && $(abs_srcdir)/configure -q --host=aarch64-linux-gnu \
		--build=$(build) --disable-module --disable-shared --with-kselftest \
		$(if $(filter -Werror,$(WARNINGS)),--enable-werror) CFLAGS=-O2 \
		PKG_CONFIG_LIBDIR="$$libs/pkgconfig" LDFLAGS="-L$$libs" \
		CPPFLAGS="-isystem $$root/usr/include -isystem $$root/usr/include/aarch64-linux-gnu"

.PHONY: check-arm64
check-arm64: ARM64_TESTS = tests/api/differential tests/api/tags tests/module/workers
check-arm64: check-guest-arm64
	$(srcdir)/tests/arm64.sh arm64 guest-arm64.log
CLEAN_FOLDERS += arm64

# A test program is one file, unless its folder's local.mk says otherwise, and gets these.
TEST_INCLUDES = -I$(top_srcdir)/tests -I$(top_srcdir)/lib -I$(top_srcdir)/lib/port \
	$(KSELFTEST_CFLAGS) $(URING_CFLAGS)
tests/%.o tests/%.lo: override CPPFLAGS += $(TEST_INCLUDES)
LDADD = tests/support/libsupport.la lib/librowmap.la $(URING_LIBS)

if HAVE_KSELFTEST
check_LTLIBRARIES = tests/support/libsupport.la
tests_support_libsupport_la_SOURCES = \
	tests/support/harness.h \
	tests/support/model.c tests/support/model.h \
	tests/support/random.h \
	tests/support/serving.h \
	tests/support/support.c tests/support/support.h \
	tests/support/system.c tests/support/system.h \
	tests/support/via.c tests/support/via.h

ON_BOTH = \
	tests/api/batches \
	tests/api/differential \
	tests/api/erase \
	tests/api/files \
	tests/api/output \
	tests/api/pages \
	tests/api/reports \
	tests/api/resize \
	tests/api/ring \
	tests/api/sharing \
	tests/api/syscalls \
	tests/api/tags \
	tests/api/tmpfs
ON_MODULE = \
	tests/module/cgroup \
	tests/module/commands \
	tests/module/loading \
	tests/module/protection \
	tests/module/stalls \
	tests/module/workers
ON_DEBUG_KERNEL = tests/module/faults
ON_SHM = tests/api/waiting

check_PROGRAMS += $(ON_BOTH) $(ON_SHM) $(ON_MODULE) $(ON_DEBUG_KERNEL)
TESTS += $(ON_BOTH) $(ON_SHM)
GUEST_TESTS += $(ON_BOTH) $(ON_MODULE)
endif
