// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Touching ids, and the assign that counts, admits and evicts. Ids that are present are counted
 * first, without keeping any writer out: rows/uses.h has the orderings. Only the rest need the gate.
 */
#include "core/rows/rows.h"
#include "core/write/id-set.h"
#include "usage.h"

#define AHEAD 32U

/* No row is this large, and to rm_assign_rest() it says that the id needs none. */
#define NOT_ADMITTED ((s32)RM_MAX_ROWS)

/* Evicted rows that must wait are freed ahead of need: one in so many of max_rows. */
#define RESERVE_SHARE 16

#define KEY_TRIES 8

/* A row out of range stands for the first, which spares a branch that would be hard to predict. */
static __always_inline void prefetch_use(const struct rm_table *t, u32 row, u32 next_row)
{
	rm_prefetch(rm_use_of(t, row < next_row ? row : 0));
}

/*
 * Count the ids that a lookup found, which began after the time @since. One whose row may have gone
 * to another id meanwhile gets -1 instead. Returns how many those are.
 */
static u32 count_found(const struct rm_table *t, struct rm_chunk *c, u64 since)
{
	const u32 n = c->n, next_row = rm_next_row(t);
	const u64 first_tick = rm_take_ticks(t, n);
	s32 *rows = c->rows;
	u32 i, doubts = 0;

	for (i = 0; i < min(n, AHEAD); i++)
		prefetch_use(t, rows[i], next_row);
	for (i = 0; i < n; i++) {
		const u32 row = rows[i];
		u64 seen;

		if (i + AHEAD < n)
			prefetch_use(t, rows[i + AHEAD], next_row);
		if (row >= next_row)
			continue;
		do {
			/* Pairs with rm_start_use(). */
			seen = smp_load_acquire(&rm_use_of(t, row)->seen);
			/* Only a time that another writer has just stored calls for the birth. */
			if (unlikely((seen > since) & (seen - first_tick >= n) &&
				     READ_ONCE(*rm_birth_of(t, row)) > since) ||
			    unlikely(seen == RM_LEAVING || rm_is_sealed(t))) {
				rows[i] = -1;
				doubts++;
				break;
			}
		} while (!port_count(&rm_use_of(t, row)->count, seen, max(seen, first_tick + i)));
	}
	return doubts;
}

static int look_up_and_count(const struct rm_table *t, struct rm_chunk *c, u64 since, u32 *doubts)
{
	const u32 found = rm_look_up(t, c);

	*doubts = found && rm_has(t, RM_USES) ? count_found(t, c, since) : 0;
	return found - *doubts;
}

/* Look the ids up and count the present ones. Returns how many, or an error. */
static int count_present(const struct rm_table *t, struct rm_chunk *c, u32 *doubts)
{
	int found;

	if (c->direct)
		return rm_refusal(t, 0) ?: look_up_and_count(t, c, rm_clock(t), doubts);
	found = rm_enter_to_write(t, RM_SHARED, RM_ONLY_COUNTS);
	if (found)
		return found;
	/* Inside the gate, no row changes hands. */
	found = look_up_and_count(t, c, ~0ULL, doubts);
	port_leave(t->port, RM_SHARED);
	return found;
}

int rm_count_present(const struct rm_table *t, struct rm_chunk *c)
{
	u32 doubts;

	return count_present(t, c, &doubts);
}

/*
 * Look again, inside the gate, for the ids that have no row, and count those that are present. With
 * @sight, show the others to the sketch. Returns how many were present, or an error.
 */
static int count_rest(const struct rm_table *t, struct rm_chunk *c, bool sight)
{
	const int mode = sight ? RM_ALONE : RM_SHARED;
	int found = rm_enter_to_write(t, mode, RM_ONLY_COUNTS);
	struct rm_view v;
	u64 first_tick;
	u32 i;

	if (found)
		return found;
	v = rm_live_view(t);
	first_tick = rm_take_ticks(t, c->n);
	for (i = 0; i < c->n; i++) {
		if (sight && i + AHEAD < c->n && c->rows[i + AHEAD] < 0)
			rm_prefetch_sighting(t, c->ids[i + AHEAD]);
		if (c->rows[i] >= 0)
			continue;
		c->rows[i] = rm_load_row(rm_find(t, &v, c->ids[i]));
		found += c->rows[i] >= 0;
		if (c->rows[i] >= 0)
			rm_count_use(t, c->rows[i], first_tick + i);
		else if (sight && !rm_sight(t, c->ids[i]))
			c->rows[i] = NOT_ADMITTED;
	}
	port_leave(t->port, mode);
	return found;
}

/* Count the ids that are present, and show the others to the sketch. Returns as count_present(). */
static int observe(const struct rm_table *t, struct rm_chunk *c)
{
	u32 doubts = 0;
	int more, found = count_present(t, c, &doubts);

	if (found < 0 || (u32)found == c->n || !(doubts || t->config.admit_after))
		return found;
	more = count_rest(t, c, t->config.admit_after);
	return more < 0 ? more : found + more;
}

int rm_touch(const struct rm_table *t, struct rm_chunk *c)
{
	int found = rm_tracks_use(t) ? observe(t, c) : -EOPNOTSUPP;

	if (found < 0)
		return found;
	c->changed += found;
	return 0;
}

/* How many different ids still need a row. An id that repeats must not cost two evictions. */
static u32 count_wanted(const struct rm_table *t, const struct rm_chunk *c)
{
	const struct rm_id_set set = rm_id_set_init(t, c->ids, 4 * c->n, c->s);
	u32 i, wanted = 0;

	for (i = 0; i < c->n; i++)
		wanted += c->rows[i] < 0 && rm_id_set_add(&set, i);
	return wanted;
}

/* Rows that are fresh or free. Free ones that must still wait count too. */
static u64 supply(const struct rm_table *t)
{
	return (u64)t->max_rows - rm_next_row(t) + READ_ONCE(t->ctl->rows.free);
}

/*
 * Evict until the supply is so many @rows, or by a chunk of them. Returns 0 if there is a row now,
 * which another writer may still take first.
 */
static int evict_for(const struct rm_table *t, u32 rows, u64 keep_from, struct rm_scratch *s)
{
	int err = rm_enter_to_write(t, RM_ALONE, 0);

	if (err)
		return err;
	rm_relink(t);
	if (supply(t) < rows)
		err = rm_evict_some(t, min_t(u32, rows - supply(t), RM_CHUNK), keep_from, s);
	if (!err && !rm_rows_available(t, 1))
		err = -E2BIG;
	port_leave(t->port, RM_ALONE);
	return err;
}

/*
 * A map on standby lacks memory only for kept keys, and evicting frees some. It does not give up ids
 * for a batch that would take much of the whole store.
 */
static int assign_for_keys(const struct rm_table *t, struct rm_chunk *c, u64 keep_from, int err)
{
	const u64 store = READ_ONCE(t->ctl->keystore.backed) * (u64)RM_PIECE_ROOM;
	int tries;

	if (!READ_ONCE(t->ctl->standby) || !READ_ONCE(t->ctl->ids.room) || !c->records ||
	    c->records->starts[c->n] > store / 4)
		return err;
	for (tries = 0; tries < KEY_TRIES && (err == -ENOSPC || err == -ENOMEM); tries++) {
		if (evict_for(t, supply(t) + count_wanted(t, c), keep_from, c->s))
			break;
		err = rm_assign_rest(t, c);
	}
	return err;
}

static int assign_evicting(const struct rm_table *t, struct rm_chunk *c, u32 absent, u64 keep_from)
{
	const u32 reserve = (t->max_rows + RESERVE_SHARE - 1) / RESERVE_SHARE;
	u32 wanted = supply(t) < absent ? count_wanted(t, c) : 0;
	int err = supply(t) < wanted ? evict_for(t, wanted, keep_from, c->s) : 0;

	/* Even with no row to be had, since another writer may have assigned these ids. */
	if (!err || err == -E2BIG)
		err = rm_assign_rest(t, c);
	while (err == -E2BIG) {
		err = evict_for(t, count_wanted(t, c), keep_from, c->s);
		if (err)
			break;
		err = rm_assign_rest(t, c);
	}
	if (unlikely(err) && rm_has(t, RM_KEY_REFS))
		err = assign_for_keys(t, c, keep_from, err);
	if ((t->config.grace_ms || READ_ONCE(t->ctl->reuse.holding)) && supply(t) < reserve)
		evict_for(t, reserve, keep_from, c->s);
	return err;
}

/* Returns how many ids were not admitted, which now have -1. */
static u32 clear_not_admitted(struct rm_chunk *c)
{
	u32 i, count = 0;

	for (i = 0; i < c->n; i++) {
		count += c->rows[i] == NOT_ADMITTED;
		c->rows[i] = c->rows[i] == NOT_ADMITTED ? -1 : c->rows[i];
	}
	return count;
}

int rm_assign_tracked(const struct rm_table *t, struct rm_chunk *c, u64 keep_from)
{
	int err, found = observe(t, c);
	u32 absent, waiting;

	if (found < 0 || (u32)found == c->n)
		return min(found, 0);
	absent = c->n - found;
	err = t->config.evict ? assign_evicting(t, c, absent, keep_from) : rm_assign_rest(t, c);
	waiting = t->config.admit_after ? clear_not_admitted(c) : 0;
	/* An id that got in gets its row everywhere: before its admission, and after a refusal. */
	if (err || (waiting && waiting < absent))
		count_rest(t, c, false);
	return err;
}
