/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The rows for unknown ids, which no assign gives out and no eviction takes. */
#ifndef ROWMAP_CORE_UNKNOWN_H
#define ROWMAP_CORE_UNKNOWN_H

#include "marks.h"

/* What a row is to unknown ids. A reserved row is none of these, since it is safe anyway. */
#define RM_UNKNOWN (1U << 0)
#define RM_BUCKET (1U << 1) /* one of several, so not even a put may have it */
#define RM_VACATED (1U << 2) /* it, or another of its range, may have had an id or been free */

u32 rm_search_unknown(const struct rm_table *t, u32 row);

/* Do unknown ids get @row, which may be a reserved one? Takes no lock. */
bool rm_serves_unknown_ids(const struct rm_table *t, u32 row);

/* Those bits. Takes no lock. */
static __always_inline u32 rm_unknown_kind(const struct rm_table *t, u32 row)
{
	return unlikely((u32)READ_ONCE(t->ctl->unknown)) ? rm_search_unknown(t, row) : 0;
}

/* How many ranges a map has room for. */
static inline u32 rm_max_ranges(const struct rm_table *t)
{
	return max(t->config.fields, 1U);
}

/* The rest need the gate held alone. A state is the control page's word for one set of ranges. */

/* In the count of a range that is stored. */
#define RM_RANGE_VACATED (1U << 31)

static inline u32 rm_range_count(const struct rm_table *t, u64 state)
{
	return min_t(u32, state, rm_max_ranges(t));
}

static inline u64 rm_ranges_bytes(const struct rm_table *t)
{
	return rm_max_ranges(t) * sizeof(struct rowmap_range);
}

static inline struct rowmap_range *rm_ranges(const struct rm_table *t, u64 state)
{
	return port_at(t->memory,
		       t->notes + 2ULL * t->notes_bytes + (state >> 32 & 1) * rm_ranges_bytes(t));
}

static inline u64 rm_range_end(const struct rowmap_range *range)
{
	return (u64)READ_ONCE(range->first) + (READ_ONCE(range->count) & ~RM_RANGE_VACATED);
}

/* A check takes a row with an empty cell for a skipped one only below this. */
static inline void rm_note_skipped(const struct rm_table *t, u32 row)
{
	WRITE_ONCE(t->ctl->reuse.skipped_end, max(t->ctl->reuse.skipped_end, row + 1));
}

/* @row, which is one of them, is about to become skipped. */
void rm_vacate_unknown(const struct rm_table *t, u32 row);

#endif
