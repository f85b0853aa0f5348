/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#ifndef ROWMAP_CORE_RESIZE_H
#define ROWMAP_CORE_RESIZE_H

#include "table.h"

/* A resize is under way. Outside the gate this is only a hint. */
static inline bool rm_resizing(const struct rm_table *t)
{
	return READ_ONCE(t->ctl->resize.phase) != RM_IDLE;
}

/* The live buffer's capacity, and the version that it goes with. Takes no lock. */
u32 rm_capacity(const struct rm_table *t, u64 *version);

/* How far the resize under way has come, for a progress bar. Takes no lock. */
void rm_resize_position(const struct rm_table *t, u64 *done, u64 *total);

u64 rm_buffer_bytes(const struct rm_table *t, u32 buckets);

/* These take the gate. */

/* Begin a resize. *@version is what the map's version will be once it has flipped. */
int rm_resize(const struct rm_table *t, u64 capacity, u64 *version);

/* Run one step of the resize under way. Returns 1 if more remain, 0, or an error. */
int rm_step(const struct rm_table *t);

/* Run the steps that writing @ids ids owes. With none, run one only if the gate is free. */
void rm_advance(const struct rm_table *t, u32 ids);

/* Free the previous buffer if a resize has yet to, since it has ids that were erased after the flip. */
int rm_finish_retiring(const struct rm_table *t);

/* These need it held alone. */

/* Give a new map its first buffer, after all its other memory. */
int rm_start_table(const struct rm_table *t);

/* Let the spare buffer's memory go, now or at the end of the resize under way. */
void rm_end_standby(const struct rm_table *t);

/*
 * Returns 0 if there is room for a new id, or a resize that will make some has begun; 1 if the one
 * under way must first come further; or an error. *@futile counts resizes, and the caller zeroes it
 * whenever it gets an id in.
 */
int rm_find_slots(const struct rm_table *t, u32 *futile);

/* Outside a resize: give the buffers the memory that @insert_count inserts and any erases need. */
int rm_reserve_slots(const struct rm_table *t, u64 insert_count);

#define RM_LONG_PROBE 64U /* buckets */

/*
 * An erase found its id @bucket_count buckets from its home. An id that is erased and assigned in a
 * loop leaves an ever longer run of tombstones, so long probes bring the next rebuild forward.
 */
void rm_charge_probe(const struct rm_table *t, u32 bucket_count);

/* Give up the spare buffer, whatever it holds. */
void rm_abandon_resize(const struct rm_table *t);

/* Outside a copy and its preparation, set the room from the live buffer's count. */
void rm_recount_room(const struct rm_table *t);

#endif
