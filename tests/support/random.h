/* SPDX-License-Identifier: MIT */
/* Seeded choices. $ROWMAP_SEED repeats those of a run, though not how its threads interleave. */
#ifndef STRESS_RANDOM_H
#define STRESS_RANDOM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* A counter under a mixing function, so neighbouring seeds give unrelated values. */
static inline uint64_t random_next(uint64_t *state)
{
	uint64_t x = *state += 0x9e3779b97f4a7c15ULL;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

static inline uint32_t random_below(uint64_t *state, uint32_t bound)
{
	return (random_next(state) >> 32) * bound >> 32;
}

static inline bool one_in(uint64_t *state, uint32_t n)
{
	return !random_below(state, n);
}

/* From 1 to @most, with small values as likely as large ones on a logarithmic scale. */
static inline uint32_t random_size(uint64_t *state, uint32_t most)
{
	uint32_t shift = random_below(state, 32 - __builtin_clz(most));

	return 1 + random_below(state, most >> shift);
}

/* Prints the seed as a TAP comment. */
static inline uint64_t choose_seed(void)
{
	const char *given = getenv("ROWMAP_SEED");
	uint64_t seed = given ? strtoull(given, NULL, 0) : (uint64_t)time(NULL);

	printf("# ROWMAP_SEED=%llu\n", (unsigned long long)seed);
	return seed;
}

#endif
