# SPDX-License-Identifier: MIT
check_PROGRAMS += tests/fuzz/requests
GUEST_TESTS += tests/fuzz/requests
tests_fuzz_requests_SOURCES = \
	tests/fuzz/call.h \
	tests/fuzz/commands.c \
	tests/fuzz/features.c \
	tests/fuzz/flaws.c \
	tests/fuzz/pen.c \
	tests/fuzz/requests.c
tests_fuzz_requests_LDADD = lib/librowmap.la $(URING_LIBS)

if HAVE_KSELFTEST
check_PROGRAMS += tests/fuzz/found
TESTS += tests/fuzz/found
endif

FUZZERS = tests/fuzz/image tests/fuzz/snapshot
TESTS += tests/fuzz/image.sh tests/fuzz/snapshot.sh
EXTRA_DIST += $(FUZZERS:=.c) $(FUZZERS:=.sh)
CLEANFILES += $(FUZZERS) $(FUZZERS:=-*)
CLEAN_FOLDERS += tests/fuzz/covered
if HAVE_LIBFUZZER
check_DATA += $(FUZZERS)
endif

# The library is built again, with coverage. Unlike GCC, clang does not name its sanitizer in a macro.
COVERED_CC = $(MKDIR_P) $(@D) && $(FUZZ_CC) $(DEFS) $(LIB_CPPFLAGS) $(AM_CFLAGS) -O1 \
	-D__SANITIZE_ADDRESS__ -gline-tables-only -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
COVERED = $(patsubst lib/%.c,tests/fuzz/covered/%.o, \
	$(filter %.c,$(lib_librowmap_la_SOURCES)))
# Optimizing these with coverage takes longer than a test spends in them.
tests/fuzz/covered/simd/%.o tests/fuzz/covered/vectors/%.o: COVERED_CC += -O0
# The probes compare hashes, which no mutation can steer, and tracing that is half of a run.
tests/fuzz/covered/simd/%.o: COVERED_CC += -fno-sanitize-coverage=trace-cmp
$(COVERED): tests/fuzz/covered/%.o: lib/%.c $(filter %.h,$(lib_librowmap_la_SOURCES))
	$(AM_V_CC)$(COVERED_CC) -c -o $@ $<
$(FUZZERS): tests/fuzz/%: tests/fuzz/%.c $(COVERED)
	$(AM_V_CCLD)$(COVERED_CC) -o $@ $^ $(URING_LIBS) $(XXHASH_LIBS) -lm

.PHONY: fuzz-image fuzz-snapshot fuzz-requests
fuzz-image fuzz-snapshot: fuzz-%: tests/fuzz/%
	top_builddir=. $(srcdir)/tests/fuzz/$*.sh -seed=0 -runs=-1 -max_total_time=$(FUZZ_SECONDS)
FUZZ_ROUNDS = 2000
fuzz-requests: tests/fuzz/requests
	$(srcdir)/tools/vm --build . --timeout 0 sh -c 'mkdir -p /dev/rowmap && \
		mount -t rowmap rowmap /dev/rowmap && tests/fuzz/requests $(FUZZ_ROUNDS)' </dev/null
