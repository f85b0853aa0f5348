/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What a snapshot needs to know of the rows: which are live, and which changed when.
 *
 * A block's mark has a bit for each live row, under the epoch in which a row of it last got or lost
 * an id. A group's mark is the latest epoch of its blocks, so that a delta passes over the rest.
 *
 * Marked first: a writer marks a block before it changes anything of its rows. The epoch changes
 *	only with the gate held alone. So whoever has read a block outside the gate, and then finds
 *	its mark no later than a cut, has read it as it was at that cut.
 */
#ifndef ROWMAP_CORE_MARKS_H
#define ROWMAP_CORE_MARKS_H

#include "core/table/table.h"

#define RM_BLOCK_MASK ((1U << RM_BLOCK_ROWS) - 1)

static __always_inline u64 *rm_mark_of(const struct rm_table *t, u32 row)
{
	return port_at(t->memory,
		       t->column[RM_MARKS].start + (row >> RM_BLOCK_SHIFT) * sizeof(u64));
}

static inline u64 rm_mark_epoch(u64 mark)
{
	return mark >> RM_BLOCK_ROWS;
}

static __always_inline u32 rm_row_bit(u32 row)
{
	return 1U << row % RM_BLOCK_ROWS;
}

/* The bits of the block at @first for the rows below @end. */
static inline u32 rm_rows_below(u32 first, u32 end)
{
	if (end <= first)
		return 0;
	return end - first < RM_BLOCK_ROWS ? (1U << (end - first)) - 1 : RM_BLOCK_MASK;
}

static __always_inline u32 rm_live_rows(const struct rm_table *t, u32 row)
{
	return READ_ONCE(*rm_mark_of(t, row)) & RM_BLOCK_MASK;
}

static __always_inline bool rm_is_live(const struct rm_table *t, u32 row)
{
	return rm_live_rows(t, row) & rm_row_bit(row);
}

static inline u64 rm_epoch(const struct rm_table *t)
{
	return READ_ONCE(t->ctl->history.epoch);
}

/* Say that @row's block is about to change, and that the rows of @live become live. */
static __always_inline void rm_mark(const struct rm_table *t, u32 row, u32 live)
{
	const u64 epoch = t->ctl->history.epoch;
	u64 *mark = rm_mark_of(t, row);
	u64 old = READ_ONCE(*mark);

	if (rm_mark_epoch(old) != epoch)
		WRITE_ONCE(*(u64 *)rm_at(t, RM_GROUP_MARKS, row), epoch);
	/* In the module, an exchange that changes nothing still costs a locked instruction. */
	while ((live || rm_mark_epoch(old) != epoch) &&
	       cmpxchg(mark, old, epoch << RM_BLOCK_ROWS | (old & RM_BLOCK_MASK) | live) != old)
		old = READ_ONCE(*mark);
	/* Pairs with the barrier in dump_block(). */
	smp_wmb();
}

/* With the gate held alone, and the block marked. */
static inline void rm_unmark(const struct rm_table *t, u32 row)
{
	u64 *mark = rm_mark_of(t, row);

	WRITE_ONCE(*mark, *mark & ~(u64)rm_row_bit(row));
}

/* The fingerprint is the sum of this over the map, so the order of changes does not matter. */
static __always_inline u64 rm_pair_print(u64 id, u32 row)
{
	return rm_mix(rm_mix(id) + row + 1);
}

static inline u64 rm_fingerprint(const struct rm_table *t)
{
	/* Pairs with rm_add_print(): whoever sees an erase counted no longer finds its id. */
	return smp_load_acquire(&t->ctl->rows.fingerprint);
}

static inline void rm_add_print(const struct rm_table *t, u64 print)
{
	u64 old;

	do
		old = READ_ONCE(t->ctl->rows.fingerprint);
	while (cmpxchg(&t->ctl->rows.fingerprint, old, old + print) != old);
}

#endif
