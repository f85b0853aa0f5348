/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ROWMAP_CORE_LOOKUP_H
#define ROWMAP_CORE_LOOKUP_H

#include "table.h"

/* Below this many ids, passes cost more than they save. */
#define RM_FEW 12

/* The most ids that the passes take at once. Each call ends by waiting for memory. */
#define RM_SPAN 16384

/* One version of the lookup, made by passes.h. Each call returns how many ids were found. */
struct rm_lookup {
	const char *name;
	u32 (*few)(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows);
	/* The same answers, and faster if most ids are absent. */
	u32 (*few_misses)(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows);
	/* 1 to RM_SPAN ids. @misses says that most are expected to be absent. */
	u32 (*chunk)(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows,
		     struct rm_scratch *s, bool misses);
};

extern const struct rm_lookup rm_lookup_portable;

/*
 * A window of tags, compared. Each mask has RM_MASK_BITS bits for a tag, lowest first, and at least
 * one of them set if it qualifies. The width is whatever the instruction set yields most cheaply.
 */
struct rm_window {
	u64 match;
	u64 empty;
};

/* The row word in @lane, or 0 if that is past the bucket's end, without a branch. */
static __always_inline u32 rm_word_in_lane(const struct rm_view *v, u32 bucket, u32 lane)
{
	u32 hit = -(lane < rm_lanes(v->packed));

	return READ_ONCE(rm_rows(v, bucket)[lane & hit]) & hit;
}

/* The same for the packed bucket at @keys. Its line ends in a word of 0, which serves as lane 5. */
static __always_inline u32 rm_packed_word(const void *keys, u64 lane)
{
	return READ_ONCE(((const u32 *)keys + 2 * rm_lanes(true))[lane]);
}

/* What one chunk says to expect of the next. */
static inline bool rm_mostly_misses(u32 found, u32 n)
{
	return 2 * found < n;
}

#endif
