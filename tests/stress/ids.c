// SPDX-License-Identifier: MIT
/* The ids of a trial. Some are made to collide at every capacity, by running the hash backwards. */
#include <assert.h>

#include "core/table/table.h"
#include "trial.h"

/* In each stretch of ids, the first few share a home bucket, and half of those a tag too. */
#define STRETCH 400
#define CLUSTER 48

/* Of an odd number, modulo 2^64. Each round doubles the bits that are right. */
static u64 inverse(u64 odd)
{
	u64 x = odd;

	while (x * odd != 1)
		x *= 2 - x * odd;
	return x;
}

static u64 id_with_hash(u64 seed, u64 hash)
{
	u64 x = hash * inverse(RM_HASH_MUL2);

	x = (x ^ x >> 32) * inverse(RM_HASH_MUL1);
	x = x ^ x >> 32 ^ seed;
	assert(rm_hash(seed, x) == hash);
	return x;
}

/* The first cluster starts in the last bucket, and wraps around into the second. */
static u64 home_of(u32 cluster, u64 *random)
{
	if (cluster < 2)
		return cluster ? 0 : ~0ULL << 32;
	return random_next(random) << 32;
}

void make_ids(u64 ids[IDS], u64 seed)
{
	u64 random = seed, home = 0;
	u32 i;

	for (i = 0; i < IDS; i++) {
		u64 tag = i % 2 ? (u64)random_below(&random, 128) << RM_TAG_SHIFT : 0;

		if (!(i % STRETCH))
			home = home_of(i / STRETCH, &random);
		ids[i] = i % STRETCH < CLUSTER ? id_with_hash(seed, home | tag | (i + 1)) :
						 random_next(&random);
	}
	ids[CLUSTER] = 0;
	ids[CLUSTER + 1] = UINT64_MAX;
}
