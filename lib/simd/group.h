/* SPDX-License-Identifier: MIT */
/* Vectors of RM_GROUP numbers, in which passes.h sorts ids. Whoever includes this defines that. */
#include "simd.h"

typedef u32 group __attribute__((vector_size(4 * RM_GROUP), aligned(4), may_alias));
typedef s32 signed_group __attribute__((vector_size(4 * RM_GROUP)));

/* All bits set where it is true. Either side may be one number. */
#define AS_SIGNED(numbers) ((signed_group)((group){} + (numbers)))
#define LESS(a, b) ((group)(AS_SIGNED(a) < AS_SIGNED(b)))
#define EQUAL(a, b) ((group)((a) == (b)))

/* The bits of a mask. Arm would count them in a vector, so for four they come from a constant. */
#define count_of(mask) \
	(RM_GROUP == 4 ? 0x4332322132212110ULL >> 4 * (mask)&7 : (u64)__builtin_popcount(mask))

/*
 * It then supplies:
 *
 *	mask_of(numbers)		a bit for each number whose top bit is set
 *	compress(numbers, mask)		the numbers of a mask, moved to the front
 */
