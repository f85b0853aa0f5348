# SPDX-License-Identifier: MIT
EXTRA_DIST += tests/serving/data

if HAVE_KSELFTEST
QUICK_SERVING_TESTS = \
	tests/serving/arrow \
	tests/serving/clock \
	tests/serving/erasure \
	tests/serving/keys \
	tests/serving/rollout \
	tests/serving/snapshots \
	tests/serving/usage
SLOW_SERVING_TESTS = \
	tests/serving/checkpoints \
	tests/serving/narrow \
	tests/serving/policies \
	tests/serving/transactions \
	tests/serving/unknown \
	tests/serving/updates \
	tests/serving/vectors \
	tests/serving/victims
check_PROGRAMS += $(QUICK_SERVING_TESTS) $(SLOW_SERVING_TESTS)
TESTS += $(QUICK_SERVING_TESTS) $(SLOW_SERVING_TESTS)
GUEST_TESTS += $(QUICK_SERVING_TESTS)
GUEST_TESTS_newest += $(filter-out %/checkpoints %/narrow,$(SLOW_SERVING_TESTS))
MORE_GUEST_TESTS += $(SLOW_SERVING_TESTS)
endif
