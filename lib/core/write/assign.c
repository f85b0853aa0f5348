// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Assigning rows. Writers share the gate, and each runs rounds of three passes over its absent ids:
 *
 *	claim	take each id's slot, then its row word, by compare-and-swap
 *	publish	take rows for all the claims at once, write each row's columns, then store the row
 *	settle	read the rows of ids that repeat, or that another writer had claimed
 *
 * One row an id: a key has one slot in a buffer, and one writer wins its row word.
 * No gaps: rows are taken only for claims already won, and each is published.
 * No deadlock: a writer waits only in settle, when it has no claim of its own left. The claim that
 *	it waits for belongs to a writer inside the gate, who is alive and does not wait.
 * Acknowledged is visible: every slot between a published key and its home has its tag.
 *
 * A round that runs out of room or rows ends early, and the next starts at the first id left over,
 * which keeps first-seen order.
 */
#include "core/image/columns.h"
#include "core/rows/keystore.h"
#include "core/table/resize.h"
#include "core/rows/rows.h"
#include "slots.h"
#include "write.h"

#define AHEAD 16

struct batch {
	const struct rm_table *t;
	struct rm_chunk *c;
	u64 first_tick; /* of the chunk's first id, if uses are counted */
	u32 next; /* every id before this one has its row */
	u32 claims; /* in s->list, with their slots in s->bucket and s->lane */
	u32 added;
	u32 futile_resizes;
	bool unseen; /* the rows are not filled yet */
};

static __always_inline u32 *claimed_word(const struct batch *b, const struct rm_view *v, u32 j)
{
	const struct rm_scratch *s = b->c->s;

	if (unlikely(s->lane[j] == RM_UNSURE))
		return rm_get_sentinel_word(b->t, b->c->ids[s->list[j]]);
	return &rm_rows(v, s->bucket[j])[s->lane[j]];
}

/* The id @i has turned out to have @row, or -1. */
static void answer(const struct batch *b, u32 i, s32 row)
{
	b->c->rows[i] = row;
	rm_count_use(b->t, row, b->first_tick + i);
}

/* For the first @listed ids of s->list, which becomes the list of claims. */
static __always_inline int claim(struct batch *b, const struct rm_view *v, u32 listed)
{
	struct rm_control *ctl = b->t->ctl;
	struct rm_scratch *s = b->c->s;
	struct rm_place places[RM_IN_FLIGHT];
	const struct rm_search search = { b->c->ids, s->list, places, listed };
	/* A key that is already here may still be new to the target of a resize. */
	const bool two_buffers = ctl->resize.phase == RM_PREPARE || ctl->resize.phase == RM_COPY;
	const u32 supply = rm_rows_available(b->t, listed);
	const u32 room = rm_take(&ctl->ids.room, supply);
	u32 j, used = 0, unspent = 0, claims = 0;
	u32 end = min(listed, room), extra_rows = supply - room;
	int err = 0;

	rm_start_search(v, &search);
	/* Most ids spend one of the room and a row. One that spends less makes way for a later id. */
	for (j = 0; j < end; j++) {
		struct rm_place at = rm_next_place(v, &search, j);
		const u32 i = s->list[j], was_used = used;
		u32 *word, seen;

		if (likely(!rm_is_sentinel(search.ids[i]))) {
			word = rm_claim_slot(v, &at, search.ids[i], &used);
		} else {
			word = rm_get_sentinel_word(b->t, search.ids[i]);
			at.lane = RM_UNSURE;
		}
		if (unlikely(!word)) {
			err = -EUCLEAN;
			break;
		}

		seen = READ_ONCE(*word);
		if (likely(!seen))
			seen = cmpxchg(word, 0, RM_CLAIMED);
		if (likely(!seen)) {
			s->bucket[claims] = at.bucket;
			s->lane[claims] = at.lane;
			s->list[claims++] = i;
		} else {
			answer(b, i, rm_row_of(seen));
		}
		if (likely(used != was_used) || (!seen && two_buffers))
			continue;
		unspent++;
		if (end < listed && (seen || extra_rows)) {
			extra_rows -= !seen;
			end++;
		}
	}
	b->claims = claims;
	rm_add(&ctl->resize.used[rm_live(b->t)], used);
	rm_add(&ctl->ids.room, room - (j - unspent));
	return err;
}

/* Apart, as is the round for each layout, since the kernel's stack is small. */
static noinline_for_stack void mirror(const struct batch *b, u32 published)
{
	const struct rm_view target = rm_spare_view(b->t);
	const struct rm_scratch *s = b->c->s;
	struct rm_place places[RM_IN_FLIGHT];
	const struct rm_search search = { b->c->ids, s->list, places, published };
	u32 j, used = 0;

	rm_start_search(&target, &search);
	for (j = 0; j < published; j++) {
		struct rm_place at = rm_next_place(&target, &search, j);
		const u64 id = search.ids[s->list[j]];
		u32 *word = rm_is_sentinel(id) ? NULL : rm_claim_slot(&target, &at, id, &used);

		if (word)
			WRITE_ONCE(*word, s->taken[j] + 1);
	}
	rm_add(&b->t->ctl->resize.used[rm_spare(b->t)], used);
}

/* The last @fresh of the rows are one run. Freed ones often have runs too. A block is marked once. */
static void mark_rows(const struct rm_table *t, const u32 *rows, u32 n, u32 fresh)
{
	u32 j, row, live = 0;

	for (j = 0; j < n - fresh; j++) {
		live |= rm_row_bit(rows[j]);
		if (j + 1 < n - fresh && !((rows[j] ^ rows[j + 1]) >> RM_BLOCK_SHIFT))
			continue;
		rm_mark(t, rows[j], live);
		live = 0;
	}
	if (!fresh)
		return;
	for (row = rows[j] - rows[j] % RM_BLOCK_ROWS; row <= rows[n - 1]; row += RM_BLOCK_ROWS)
		rm_mark(t, row, rm_rows_below(row, rows[n - 1] + 1) & ~rm_rows_below(row, rows[j]));
}

/* Rows that are reused lie anywhere. */
static void prefetch_row(const struct rm_table *t, u32 row)
{
	if (rm_has(t, RM_GENERATIONS))
		__builtin_prefetch(rm_at(t, RM_GENERATIONS, row));
	if (rm_has(t, RM_USES)) {
		__builtin_prefetch(rm_use_of(t, row));
		__builtin_prefetch(rm_birth_of(t, row));
	}
}

static void start_rows(const struct batch *b, u32 taken)
{
	const struct rm_chunk *c = b->c;
	struct rm_record record = {};
	u32 j;

	for (j = 0; j < taken; j++) {
		u32 i = c->s->list[j], row = c->s->taken[j];
		const bool needs_vector = rm_needs_initial_vector(b->t, row);

		if (j + AHEAD < taken)
			prefetch_row(b->t, c->s->taken[j + AHEAD]);
		if (c->records)
			record = rm_record_at(b->t, c->records, i);
		rm_record_first_id(b->t, row, c->ids[i], needs_vector);
		rm_start_row(b->t, row, &record, b->first_tick + i, 1);
		if (needs_vector)
			rm_start_vector(b->t, row, c->ids[i]);
	}
}

/* Returns how many claims got rows. */
static __always_inline u32 publish(struct batch *b, const struct rm_view *v)
{
	const struct rm_table *t = b->t;
	const struct rm_scratch *s = b->c->s;
	const u64 *ids = b->c->ids;
	s32 *rows = b->c->rows;
	u64 print = 0;
	u32 j, taken, fresh;

	if (!b->claims)
		return 0;
	taken = rm_take_rows(t, b->claims, b->c->s->taken, &fresh);
	/* Pairs with walk_queue(): the rows leave the queue before their links are overwritten. */
	smp_wmb();
	mark_rows(t, s->taken, taken, fresh);
	if (rm_rows_have_more(t))
		start_rows(b, taken);
	for (j = 0; j < taken; j++) {
		const u32 i = s->list[j], row = s->taken[j];
		const u64 id = ids[i];

		/* Stores leave in order, so each would wait for its own line. */
		if (j + AHEAD < taken)
			__builtin_prefetch(rm_rows(v, s->bucket[j + AHEAD]));
		WRITE_ONCE(*rm_cell(t, row), id);
		/* Pairs with copy_buckets() and rowmap_reverse(): the key and columns come first. */
		smp_store_release(claimed_word(b, v, j), row + 1);
		rows[i] = row;
		print += rm_pair_print(id, row);
	}
	/* Another writer got the last rows. These keys stay, as if erased. */
	for (; j < b->claims; j++)
		WRITE_ONCE(*claimed_word(b, v, j), 0);

	rm_add(&t->ctl->ids.size, taken);
	rm_add_print(t, print);
	b->added += taken;
	return taken;
}

static int await_row(const struct rm_table *t, const struct rm_view *v, u64 id, s32 *row)
{
	const u32 *word = rm_find(t, v, id);
	u32 spins;

	for (spins = 0; word && READ_ONCE(*word) & RM_CLAIMED; spins++)
		if (!port_await_writer(spins))
			return -EUCLEAN;
	*row = rm_load_row(word);
	return 0;
}

/* Moves b->next on to the first id that has no row. */
static int settle(struct batch *b)
{
	const struct rm_view v = rm_live_view(b->t);
	u32 i;
	int err = 0;

	for (i = b->next; i < b->c->n; i++) {
		s32 row = -1;

		if (likely(b->c->rows[i] >= 0))
			continue;
		err = await_row(b->t, &v, b->c->ids[i], &row);
		if (row < 0)
			break;
		answer(b, i, row);
	}
	if (i > b->next)
		b->futile_resizes = 0;
	b->next = i;
	return err;
}

static __always_inline int claim_and_publish(struct batch *b, u32 listed, u32 *published,
					     bool packed)
{
	const struct rm_view v = rm_view_as(b->t, rm_live(b->t), packed);
	int err = claim(b, &v, listed);

	*published = publish(b, &v);
	return err;
}

static noinline_for_stack int give_packed(struct batch *b, u32 listed, u32 *published)
{
	return claim_and_publish(b, listed, published, true);
}

static noinline_for_stack int give_separate(struct batch *b, u32 listed, u32 *published)
{
	return claim_and_publish(b, listed, published, false);
}

static int reserve_keys(const struct batch *b, u32 listed)
{
	const struct rm_chunk *c = b->c;
	u32 j, pieces = 0;

	for (j = 0; j < listed; j++)
		pieces += rm_pieces_for(rm_record_at(b->t, c->records, c->s->list[j]).key_length);
	return rm_reserve_pieces(b->t, pieces);
}

static void look_first(const struct rm_table *t, struct rm_chunk *c)
{
	if (c->n <= RM_GLANCE || rm_glance(t, &rm_lookup_portable, c->ids, c->n))
		rm_look_up(t, c);
	else
		memset(c->rows, 0xff, c->n * sizeof(*c->rows));
}

/* List the ids that have no row yet, and return how many. */
static u32 list_absent(const struct batch *b)
{
	const s32 *rows = b->c->rows;
	const u32 n = b->c->n;
	u32 *list = b->c->s->list;
	u32 i, listed = 0;

	for (i = b->next; i < n; i++) {
		list[listed] = i;
		listed += rows[i] < 0;
	}
	return listed;
}

static int give_rows(struct batch *b, bool keys)
{
	const struct rm_table *t = b->t;
	const u32 listed = list_absent(b);
	u32 published = 0;
	int err = keys ? reserve_keys(b, listed) : 0;

	/* Inside the gate, so after any erase that freed the rows: see uses.h. */
	b->first_tick = rm_take_ticks(t, b->c->n - b->next) - b->next;
	if (!err && listed)
		err = (t->packed ? give_packed : give_separate)(b, listed, &published);
	if (published && t->ctl->resize.phase == RM_COPY)
		mirror(b, published);
	if (err || published < listed)
		return err ? err : settle(b);
	b->next = b->c->n;
	return 0;
}

static int run_round(struct batch *b)
{
	const struct rm_table *t = b->t;
	const bool keys = b->c->records && rm_has(t, RM_KEY_REFS);
	const bool alone = keys || rm_is_narrow(t) || READ_ONCE(t->ctl->rows.unlinked);
	const int mode = alone ? RM_ALONE : RM_SHARED;
	int err = rm_enter_to_write(t, mode, 0);

	if (err)
		return err;
	if (mode == RM_ALONE)
		rm_relink(t);
	if (b->unseen)
		look_first(t, b->c);
	b->unseen = false;
	err = give_rows(b, keys);
	port_leave(t->port, mode);
	return err;
}

/*
 * With the gate held alone the counts are exact. Returns 0 if another round can go on, 1 if the
 * resize under way must first come further, or why the next id can have no row.
 */
static int find_room(struct batch *b)
{
	const struct rm_table *t = b->t;
	int err;

	b->first_tick = rm_take_ticks(t, b->c->n - b->next) - b->next;
	err = settle(b);
	if (err || b->next == b->c->n)
		return err;
	rm_relink(t);
	if (!rm_rows_available(t, 1)) {
		err = rm_need_rows(t, READ_ONCE(t->ctl->rows.backed) + 1ULL);
		/* The end of a resize gives memory back. */
		if (err)
			return err != -E2BIG && rm_resizing(t) ? 1 : err;
	}
	return rm_find_slots(t, &b->futile_resizes);
}

static int make_room(struct batch *b)
{
	int ret = rm_enter_to_write(b->t, RM_ALONE, 0);

	if (ret)
		return ret;
	ret = find_room(b);
	port_leave(b->t->port, RM_ALONE);
	while (ret > 0)
		ret = rm_step(b->t);
	return ret;
}

static int assign(const struct rm_table *t, struct rm_chunk *c, bool unseen)
{
	struct batch b = { t, c, .unseen = unseen };
	int err = 0;

	while (!err && b.next < c->n) {
		err = run_round(&b);
		if (!err && b.next < c->n)
			err = make_room(&b);
	}
	if (b.unseen)
		memset(c->rows, 0xff, c->n * sizeof(*c->rows));
	c->changed += b.added;
	rm_advance(t, b.added);
	return err;
}

int rm_assign_rest(const struct rm_table *t, struct rm_chunk *c)
{
	return assign(t, c, false);
}

int rm_assign(const struct rm_table *t, struct rm_chunk *c)
{
	return assign(t, c, true);
}
