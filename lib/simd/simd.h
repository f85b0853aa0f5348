/* SPDX-License-Identifier: MIT */
/* The versions of core/table/passes.h, one file for each instruction set. */
#ifndef ROWMAP_SIMD_H
#define ROWMAP_SIMD_H

#include "core/table/lookup.h"

/*
 * The functions between these two may use instructions that not every processor has, so that all
 * files build with the same flags.
 */
#define RM_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define RM_BEGIN_TARGET(features) \
	RM_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define RM_END_TARGET RM_PRAGMA(clang attribute pop)
#else
#define RM_BEGIN_TARGET(features) RM_PRAGMA(GCC target(features))
#define RM_END_TARGET
#endif

extern const struct rm_lookup rm_lookup_avx512, rm_lookup_avx2, rm_lookup_sse2, rm_lookup_neon;

/* The version of this name or, for NULL, the best. NULL if this processor cannot run it. */
const struct rm_lookup *rm_find_lookup(const char *name);

/* The initializers of a table: f(0) to f(255). */
#define RM_FOR_4(f, n) f(n), f((n) + 1), f((n) + 2), f((n) + 3)
#define RM_FOR_16(f, n) \
	RM_FOR_4(f, n), RM_FOR_4(f, (n) + 4), RM_FOR_4(f, (n) + 8), RM_FOR_4(f, (n) + 12)
#define RM_FOR_64(f, n) \
	RM_FOR_16(f, n), RM_FOR_16(f, (n) + 16), RM_FOR_16(f, (n) + 32), RM_FOR_16(f, (n) + 48)
#define RM_FOR_256(f) RM_FOR_64(f, 0), RM_FOR_64(f, 64), RM_FOR_64(f, 128), RM_FOR_64(f, 192)

/* For each mask of a group's ids, the numbers of its set bits: one in each byte, lowest first. */
extern const u64 rm_set_bits[256];

#endif
