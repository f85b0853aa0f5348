/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A row's vector and its optimizer's state: how they start, and how a vector is replaced.
 *
 * Vectors are written only inside the gate. An optimizer's step changes a float32 vector in place, and
 * so does the start of a row that is not published yet. Any other write, the zeroing at an erase too,
 * holds the gate alone and goes through the journal. That has a copy of the vector being written, a log
 * of the last rows written, and a turn, which is odd during a write. A writer fills the copy, logs the
 * row, makes the turn odd, writes the row, and makes it even. So a reader that takes the turn before
 * its lookup finds in the log each row that has since lost its id.
 *
 * Narrow rows share their block's stamp. Like a mark, it has a bit for each row under its epoch: here
 * for each that was ever written.
 *
 * Logged first: whoever sees any byte of a row change sees the turn at which that row is in the log.
 *	The first barrier in rm_replace_vector() pairs with the first in rm_each_replaced().
 * Copy is whole: while the turn is odd, the copy and the log's last row stand still. The release of
 *	an odd turn pairs with rm_journal_turn(). So no reader waits, for a stopped or a dead writer.
 * Row is whole: the release of an even turn pairs with rm_journal_turn() too.
 * Turn first: whoever sees the copy or a place in the log used again sees a later turn. The barrier
 *	that ends finish() pairs with the one in read_whole() and the second in rm_each_replaced().
 */
#ifndef ROWMAP_CORE_VECTOR_H
#define ROWMAP_CORE_VECTOR_H

#include "core/image/image.h"

/* In a block, a vector is followed by its state. */
static inline u64 rm_vector_bytes(const struct rm_table *t)
{
	return t->column[RM_VECTORS].bytes + t->column[RM_STATES].bytes;
}

/* The rows whose vectors have memory. To touch any other would allocate it, or fault. */
static inline u32 rm_vector_rows(const struct rm_table *t)
{
	/* Pairs with rm_back_rows(). */
	const u32 backed = smp_load_acquire(&t->ctl->rows.backed);

	return min(backed, t->max_rows);
}

/* Adam's count of steps, or NULL if the map has none, or has no row yet. */
static inline u64 *rm_get_adam_steps(const struct rm_table *t)
{
	return rm_has(t, RM_STEPS) && rm_vector_rows(t) ? rm_at(t, RM_STEPS, 0) : NULL;
}

/* The nearest float16 to the float with these bits, which is finite and below 65,520 in size. */
static __always_inline u16 rm_to_float16(u32 bits)
{
	const u32 size = bits & 0x7fffffff, exponent = size >> 23;
	const bool normal = exponent > 112;
	const u32 value = normal ? size - (112U << 23) : (size & 0x7fffff) | 0x800000;
	const u32 shift = normal ? 13 : min(126 - exponent, 25U);
	const u32 half_less_one = (1U << (shift - 1)) - 1;

	return (bits >> 16 & 0x8000) | (value + half_less_one + (value >> shift & 1)) >> shift;
}

static __always_inline u16 rm_to_bfloat16(u32 bits)
{
	return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline struct rm_journal *rm_journal(const struct rm_table *t)
{
	return port_at(t->memory, t->journal);
}

/* Take this before looking up and reading vectors. */
static inline u64 rm_journal_turn(const struct rm_table *t)
{
	/* Copy is whole, and row is whole. */
	return smp_load_acquire(&rm_journal(t)->turn);
}

/* Visit each row that was being written at any time since @turn. False if some are forgotten. */
static __always_inline bool rm_each_replaced(const struct rm_table *t, u64 turn,
					     void (*visit)(void *arg, u32 row), void *arg)
{
	const struct rm_journal *journal = rm_journal(t);
	u64 i, end;

	/* Logged first. */
	smp_rmb();
	end = (rm_journal_turn(t) + 1) / 2;
	if (end - turn / 2 >= RM_JOURNAL_ROWS)
		return false;
	for (i = turn / 2; i < end; i++)
		visit(arg, READ_ONCE(journal->rows[i % RM_JOURNAL_ROWS]));
	/* Turn first. */
	smp_rmb();
	return READ_ONCE(journal->turn) / 2 - turn / 2 < RM_JOURNAL_ROWS;
}

/* Copy out a row's vector, which is whole but for a step in progress. Takes no lock. */
void rm_copy_vector(const struct rm_table *t, u32 row, u8 *to);

/* The same and then its state, as a block has them. */
void rm_read_vector(const struct rm_table *t, u32 row, u8 *to);

/* The vector and state that @id starts with, as a block has them. */
void rm_first_vector(const struct rm_table *t, u64 id, u8 *to);

/* These are for inside the gate, which a narrow map's writer holds alone. */

/* Give them to a row. */
void rm_start_vector(const struct rm_table *t, u32 row, u64 id);

/* Has a row that never had an id been given a vector? */
bool rm_vector_was_set(const struct rm_table *t, u32 row);

/* Tell deltas and mirrors that the vector or the state of @row is about to change. */
void rm_stamp_vector(const struct rm_table *t, u32 row);

/* The rest need the gate held alone. */

/* Zero the vector and the state of @row. */
void rm_clear_vector(const struct rm_table *t, u32 row);

/* If @row has the initial vector of @id, make it a row whose vector was never set. */
int rm_undo_initial_vector(const struct rm_table *t, u32 row, u64 id);

/* Give a row the vector in the journal's copy. */
void rm_replace_vector(const struct rm_table *t, u32 row);

/* Finish that, if a writer died in it. */
void rm_mend_vector(const struct rm_table *t);

#endif
