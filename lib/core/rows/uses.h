/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Counting uses, which on shm needs no gate. A use gets a tick of a clock that rises strictly, and
 * one atomic step changes a row's count and time together, so no count is lost and a kill leaves no
 * half of one. Outside the gate, a row may change hands between a lookup and its count:
 *
 * Counted for its own id: a row starts with a tick taken inside the gate, so later than any that a
 *	writer had read before it found the row's last id. Its birth is stored first, then its time,
 *	then its count. So a writer either finds the row too young, or fails in its step because the
 *	time has changed, or has counted the last id before its count was overwritten.
 * Counted or evicted, not both: an eviction first exchanges the time that it judged by for
 *	RM_LEAVING. If a count came first, the id is spared. A count that comes second goes to the
 *	gate, and by then the id is absent. A kill in between leaves it, looking long unused.
 */
#ifndef ROWMAP_CORE_USES_H
#define ROWMAP_CORE_USES_H

#include "rows.h"

#define RM_LEAVING 0

static __always_inline struct rm_use *rm_use_of(const struct rm_table *t, u32 row)
{
	return port_at(t->memory, t->column[RM_USES].start + row * sizeof(struct rm_use));
}

static __always_inline u64 *rm_birth_of(const struct rm_table *t, u32 row)
{
	return port_at(t->memory, t->column[RM_BIRTHS].start + row * sizeof(u64));
}

/* No use so far has a later time. */
static inline u64 rm_clock(const struct rm_table *t)
{
	/* Acquire: it is read before whatever the caller looks up next. */
	return smp_load_acquire(&t->ctl->usage.clock);
}

/* Bring the clock up to @time, and then on by @ticks. Returns the first of those. */
static inline u64 rm_wind_clock(const struct rm_table *t, u64 time, u32 ticks)
{
	u64 old, start;

	do {
		old = READ_ONCE(t->ctl->usage.clock);
		start = max(old, time);
	} while (start + ticks != old && !port_swap(&t->ctl->usage.clock, old, start + ticks));
	return start + 1;
}

/* The map's time, which follows the wall clock but not its steps. This one is for writers. */
u64 rm_keep_time(const struct rm_table *t);

/* How far that is ahead of the wall clock, modulo 2^64. Writes nothing. */
u64 rm_time_lead(const struct rm_table *t);

/* With the gate held alone. An era ends once the map has lost twice as many ids as it has. */
void rm_count_erased(const struct rm_table *t, u32 n);

/* Are they saved with it? They are of no use to a map that evicts by another policy. */
static inline bool rm_saves_eras(const struct rm_table *t)
{
	return rm_has(t, RM_USES) && (t->config.evict == RM_LFU || t->config.evict == RM_KEEP);
}

/* Takes no lock. An era that ends meanwhile may show twice, and is in the next delta. */
static inline struct rowmap_eras rm_eras(const struct rm_table *t)
{
	return t->ctl->eras;
}

/* A count is halved for each whole era since the last use, and is gone after the oldest. */
static inline u64 rm_faded(const struct rm_table *t, u64 count, u64 seen)
{
	u32 era;

	for (era = 1; count && seen < READ_ONCE(t->ctl->eras.ended[era]); era++)
		count = era + 1 < ROWMAP_ERAS ? count / 2 : 0;
	return count;
}

/* A count that was last added to before this time fades to @most or less, or very nearly. */
static __always_inline u64 rm_fades_before(const struct rm_table *t, u64 count, u64 most)
{
	const int halvings = __builtin_clzll(most | 1) - __builtin_clzll(count | 1);

	return READ_ONCE(t->ctl->eras.ended[min(max(halvings, 1), ROWMAP_ERAS - 1)]);
}

/* The first of @n ticks that are the caller's own, or 0 on a map without counts. */
static inline u64 rm_take_ticks(const struct rm_table *t, u32 n)
{
	return rm_has(t, RM_USES) ? rm_wind_clock(t, rm_keep_time(t), n) : 0;
}

/* For a row that is not published yet. */
static __always_inline void rm_start_use(const struct rm_table *t, u32 row, u64 count, u64 seen,
					 u64 born)
{
	struct rm_use *use = rm_use_of(t, row);

	WRITE_ONCE(*rm_birth_of(t, row), born);
	/* Pairs with count_found() in usage.c: whoever sees this time sees the birth. */
	smp_store_release(&use->seen, seen);
	/* Pairs with port_count(): a late count of the last id fails, or is overwritten here. */
	smp_store_release(&use->count, count);
}

/* Inside the gate, count a use of the row that an id was found to have, if any. */
static inline void rm_count_use(const struct rm_table *t, u32 row, u64 tick)
{
	struct rm_use *use;
	u64 seen;

	/* Pairs with publish(): the caller has seen the row, so it is taken and its count started. */
	smp_rmb();
	if (!rm_has(t, RM_USES) || row >= rm_next_row(t))
		return;
	use = rm_use_of(t, row);
	do
		seen = READ_ONCE(use->seen);
	while (!port_count(&use->count, seen, max(seen, tick)));
}

/* With the gate held alone, and about to evict: false if the row was used after the time @seen. */
static inline bool rm_end_uses(const struct rm_table *t, u32 row, u64 seen)
{
	return port_swap(&rm_use_of(t, row)->seen, seen, RM_LEAVING);
}

#endif
