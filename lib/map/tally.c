// SPDX-License-Identifier: MIT
#include "tally.h"

__thread u64 rm_thread_number;

void rm_tally_slowly(struct rm_tallies *tallies, u64 hits, u64 misses)
{
	static u64 threads;
	struct rm_tally *tally;

	if (!rm_thread_number)
		rm_thread_number = __atomic_add_fetch(&threads, 1, __ATOMIC_RELAXED);
	tally = &tallies->of[RM_OWN_TALLIES + rm_thread_number % RM_SHARED_TALLIES];
	__atomic_fetch_add(&tally->hits, hits, __ATOMIC_RELAXED);
	__atomic_fetch_add(&tally->misses, misses, __ATOMIC_RELAXED);
}

void rm_sum_tallies(const struct rm_tallies *tallies, u64 *hits, u64 *misses)
{
	int i;

	for (i = 0; i < RM_OWN_TALLIES + RM_SHARED_TALLIES; i++) {
		*hits += READ_ONCE(tallies->of[i].hits);
		*misses += READ_ONCE(tallies->of[i].misses);
	}
}
