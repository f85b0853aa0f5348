/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The two hashes. Stored bytes depend on both, so neither changes within a layout. */
#ifndef ROWMAP_CORE_HASH_H
#define ROWMAP_CORE_HASH_H

#include "contract.h"

#define RM_HASH_MUL1 0xbf58476d1ce4e5b9ULL
#define RM_HASH_MUL2 0x94d049bb133111ebULL

/* Places an id in the table. Only the top 39 bits are used, so it needs no last shift. */
static __always_inline u64 rm_hash(u64 seed, u64 id)
{
	u64 x = id ^ seed;

	x = (x ^ x >> 32) * RM_HASH_MUL1;
	return (x ^ x >> 32) * RM_HASH_MUL2;
}

/* SplitMix64's finalizer, for all else. Snapshots depend on it too, so it never changes. */
static __always_inline u64 rm_mix(u64 x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

#endif
