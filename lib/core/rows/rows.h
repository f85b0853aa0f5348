/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The supply of rows: erased ones whose grace period is over, oldest first, and then fresh ones.
 *
 * A row below next_row is in one of three states, and has a cell:
 *
 *	live	an id has it, and is in the cell
 *	free	the cell has the time of the erase, RM_FREE, and a link in the queue, so that erasing
 *		needs no memory
 *	skipped	it is reserved, is for unknown ids or was passed over, and only a put can have it.
 *		The cell is 0.
 *
 * Outside the gate, a cell is believed only if looking up its value leads back to its row.
 */
#ifndef ROWMAP_CORE_ROWS_H
#define ROWMAP_CORE_ROWS_H

#include "marks.h"

#define RM_FREE 0x80000000U

static __always_inline u64 *rm_cell(const struct rm_table *t, u32 row)
{
	return port_at(t->memory, t->column[RM_CELLS].start + row * sizeof(u64));
}

/* The next row in the queue plus one, or 0 at its end. */
static inline u32 rm_cell_link(u64 cell)
{
	return cell & (RM_FREE - 1);
}

/* Rows below this have a cell. */
static inline u32 rm_next_row(const struct rm_table *t)
{
	/* Pairs with the exchange in take_fresh(), which comes after the cells got memory. */
	u32 next_row = smp_load_acquire(&t->ctl->rows.next);

	return min(next_row, t->max_rows);
}

/* 0 on a map without generations. */
static inline u32 rm_generation(const struct rm_table *t, u32 row)
{
	return rm_has(t, RM_GENERATIONS) ? READ_ONCE(*(u32 *)rm_at(t, RM_GENERATIONS, row)) : 0;
}

/* With the gate held alone: zero the payload, vector and optimizer state of an erased id. */
void rm_clear_row(const struct rm_table *t, u32 row);

/* Inside the gate. Writers that share it may take fewer rows than were available. */
u32 rm_rows_available(const struct rm_table *t, u32 want);
/* The last *@fresh of the rows were never used, and follow each other. */
u32 rm_take_rows(const struct rm_table *t, u32 want, u32 *rows, u32 *fresh);

/* May this free row not be reused yet? Outside the gate, this is only a hint. */
bool rm_must_wait(const struct rm_table *t, u32 row);

/* Changes with every erase. In layout 1, only with those that free a row for reuse. */
static inline u64 rm_get_erase_version(const struct rm_table *t)
{
	return t->needs_upgrade ? READ_ONCE(t->ctl->reuse.freed) : READ_ONCE(t->ctl->erase_count);
}

#define RM_QUEUE_HEAD (~0U)

/*
 * Store up to @max_count free rows in the order of their reuse, from *@link on, which starts as
 * RM_QUEUE_HEAD. Returns how many. Takes no lock, so beside writers the list may end early or repeat.
 */
u32 rm_list_free_rows(const struct rm_table *t, u32 *link, u32 max_count, u32 *rows);

/* The rest need the gate held alone. */

/* Does a hold keep back this row, which is not live? *@first_held_link starts as 0, and is a cache. */
bool rm_is_held(const struct rm_table *t, u32 row, u32 *first_held_link);

/* Free a row that no id has any longer, as of @now_ms, and zero that id's data. */
void rm_free_row(const struct rm_table *t, u32 row, u32 now_ms);

/*
 * Take this very row, which is not live, out of the supply. Finding its place in the queue spends
 * *@steps. Once they run out, the queue is dropped instead, until rm_relink().
 */
void rm_seize_row(const struct rm_table *t, u32 row, u32 *steps);

/* So many steps cost about as much as dropping the queue would. */
u32 rm_seizing_steps(const struct rm_table *t);

/* Pass over the fresh rows below @end. */
int rm_skip_rows(const struct rm_table *t, u32 end);

/* Or make them free, for use at once. They must have memory. */
int rm_free_fresh_rows(const struct rm_table *t, u32 end);

/* Queue the free rows again, if seizing one has unlinked them. */
void rm_relink(const struct rm_table *t);

void rm_cut_queue(const struct rm_table *t, u32 last_link);

/* The queue's order is lost, so under a hold all of it waits for a new ticket. */
void rm_hold_again(const struct rm_table *t);

#endif
