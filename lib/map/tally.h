/* SPDX-License-Identifier: MIT */
/*
 * A handle's hits and misses. A locked add would double the cost of looking up one id, so each of a
 * process's first threads has a cache line of its own in every handle. Later ones share a few.
 */
#ifndef ROWMAP_TALLY_H
#define ROWMAP_TALLY_H

#include "port/primitives.h"

#define RM_OWN_TALLIES 32
#define RM_SHARED_TALLIES 8

struct rm_tally {
	u64 hits;
	u64 misses;
} __aligned(64);

struct rm_tallies {
	struct rm_tally of[RM_OWN_TALLIES + RM_SHARED_TALLIES];
};

/* From 1; 0 until the thread first counts. */
extern __thread u64 rm_thread_number __attribute__((tls_model("initial-exec")));

void rm_tally_slowly(struct rm_tallies *tallies, u64 hits, u64 misses);
void rm_sum_tallies(const struct rm_tallies *tallies, u64 *hits, u64 *misses);

static __always_inline void rm_tally(struct rm_tallies *tallies, u64 hits, u64 misses)
{
	u64 index = rm_thread_number - 1;

	if (unlikely(index >= RM_OWN_TALLIES)) {
		rm_tally_slowly(tallies, hits, misses);
		return;
	}
	WRITE_ONCE(tallies->of[index].hits, tallies->of[index].hits + hits);
	WRITE_ONCE(tallies->of[index].misses, tallies->of[index].misses + misses);
}

#endif
