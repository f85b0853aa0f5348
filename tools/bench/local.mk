# SPDX-License-Identifier: MIT
# Built by `make bench` and `make check`, never by plain `make`.
check_PROGRAMS += tools/bench/rowmap-bench
tools_bench_rowmap_bench_SOURCES = \
	tools/bench/bench.h \
	tools/bench/chart.c \
	tools/bench/contender.h \
	tools/bench/main.c \
	tools/bench/measure.c \
	tools/bench/measure.h \
	tools/bench/report.c \
	tools/bench/rowmap.c \
	tools/bench/system.c \
	tools/bench/table.c \
	tools/bench/targets.c \
	tools/bench/workload.c \
	tools/bench/workload.h \
	tools/bench/peers/limit.c \
	tools/bench/peers/peer.hh \
	tools/bench/peers/std.cc \
	tools/bench/suites/assign.c \
	tools/bench/suites/evict.c \
	tools/bench/suites/growth.c \
	tools/bench/suites/known.c \
	tools/bench/suites/lookup.c \
	tools/bench/suites/memory.c \
	tools/bench/suites/patterns.c \
	tools/bench/suites/processes.c
tools_bench_rowmap_bench_CPPFLAGS = $(AM_CPPFLAGS) -DNDEBUG $(ABSEIL_CFLAGS) $(BOOST_CPPFLAGS) \
	$(DPDK_CFLAGS)
tools_bench_rowmap_bench_LDADD = $(MODULE_CORE) lib/librowmap.la $(ABSEIL_LIBS) $(DPDK_LIBS) -lm
tools_bench_rowmap_bench_DEPENDENCIES = $(MODULE_CORE) lib/librowmap.la
# With the library linked in, the program is no libtool script and a profiler can run it.
tools_bench_rowmap_bench_LDFLAGS = -static -pthread

if HAVE_ABSEIL
tools_bench_rowmap_bench_SOURCES += tools/bench/peers/abseil.cc
endif
if HAVE_BOOST
tools_bench_rowmap_bench_SOURCES += tools/bench/peers/boost.cc
endif
if HAVE_CUCKOO
tools_bench_rowmap_bench_SOURCES += tools/bench/peers/cuckoo.cc
endif
if HAVE_DPDK
tools_bench_rowmap_bench_SOURCES += tools/bench/peers/dpdk.c
endif

# These must follow the user's flags, whose -O2 would otherwise win.
tools/bench/peers/%.o: override CFLAGS += -O3 $(BENCH_NATIVE)
tools/bench/peers/%.o: override CXXFLAGS += -O3 $(BENCH_NATIVE)

# The core once more, with the kernel's flags in place of the tree's, and none of its names exported.
MODULE_CORE = tests/bench/module/core.$(OBJEXT)
MODULE_PORT = tests/bench/module/contender.c tests/bench/module/port.h
$(MODULE_CORE): $(MODULE_PORT) $(CORE_SOURCES) lib/port/primitives.h include/linux/rowmap.h \
		tools/bench/contender.h
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(AM_CPPFLAGS) -I$(top_srcdir)/tests/bench/module \
		-I$(top_srcdir)/lib $(AM_CFLAGS) -g $(BENCH_KERNEL_FLAGS) -fvisibility=hidden \
		-r -nostdlib -o $@.tmp $(filter %.c,$^)
	$(AM_V_at)$(OBJCOPY) --localize-hidden $@.tmp $@ && rm $@.tmp
EXTRA_DIST += $(MODULE_PORT)
CLEANFILES += $(MODULE_CORE)

.PHONY: bench bench-docs
bench: tools/bench/rowmap-bench$(EXEEXT)
	$(AM_V_at)$< --chart bench.svg $(BENCH_ARGS)
bench-docs: tools/bench/rowmap-bench$(EXEEXT)
	$(AM_V_at)$(top_srcdir)/tools/bench/update-page $(top_srcdir) $< $(BENCH_ARGS)
CLEANFILES += bench.svg
EXTRA_DIST += tools/bench/update-page

# The same program, with a rowmap_lookup() that is sometimes wrong.
check_PROGRAMS += tests/bench/liar
tests_bench_liar_SOURCES = tests/bench/liar.c
nodist_EXTRA_tests_bench_liar_SOURCES = link-as-c++.cc
tests_bench_liar_LDADD = $(tools_bench_rowmap_bench_OBJECTS) $(tools_bench_rowmap_bench_LDADD)
tests_bench_liar_DEPENDENCIES = $(tools_bench_rowmap_bench_OBJECTS) $(MODULE_CORE) lib/librowmap.la
tests_bench_liar_LDFLAGS = $(tools_bench_rowmap_bench_LDFLAGS) -Wl,--wrap=rowmap_lookup

TESTS += tests/bench/smoke.sh
EXTRA_DIST += tests/bench/smoke.sh
