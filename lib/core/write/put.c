// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Writes that name their rows. They hold the gate alone, since an id and a row must be judged
 * together, and publish in the order that assign.c does.
 */
#include "core/image/columns.h"
#include "core/rows/keystore.h"
#include "core/table/resize.h"
#include "core/rows/rows.h"
#include "core/rows/unknown.h"
#include "slots.h"
#include "write.h"

struct put {
	const struct rm_table *t;
	struct rm_chunk *c;
	u64 print;
	u64 first_tick; /* of the chunk's first id */
	u32 next;
	u32 added;
	u32 steps; /* left for finding rows in the queue */
	u32 used[2]; /* new slots, in the live buffer and in the target */
	u32 futile_resizes;
	u32 first_held_link; /* for rm_is_held() */
};

/* The row is live: with this very key, or it is a conflict. */
static int judge_live_row(const struct put *p, u32 row, u64 id)
{
	const struct rm_table *t = p->t;
	struct rm_record record = rm_record_at(t, p->c->records, p->next);
	u64 ref;

	if (*rm_cell(t, row) != id)
		return -EADDRINUSE;
	ref = record.key ? rm_key_ref(t, row) : 0;
	return ref && !rm_key_equals(t, ref, record.key, record.key_length) ? -EKEYREJECTED : 0;
}

static int judge_present_id(const struct put *p, u32 its_row, u64 id)
{
	if (its_row >= rm_next_row(p->t))
		return -EUCLEAN;
	return judge_live_row(p, its_row, id) == -EKEYREJECTED ? -EKEYREJECTED : -EALREADY;
}

/* A delta names an id that it leaves in place to tell of its later uses. */
static int catch_up_use(const struct put *p, u32 row)
{
	const struct rm_table *t = p->t;
	const struct rm_record record = rm_record_at(t, p->c->records, p->next);
	struct rm_use use;

	if (!rm_has_later_use(t, row, &record, &use))
		return 0;
	/* The times are another map's, so this map's own deltas cannot go by them. */
	rm_mark(t, row, 0);
	rm_wind_clock(t, use.seen, 0);
	rm_start_use(t, row, use.count, use.seen, *rm_birth_of(t, row));
	return 0;
}

static int reserve_key(const struct put *p)
{
	struct rm_record record = rm_record_at(p->t, p->c->records, p->next);

	return record.key ? rm_reserve_pieces(p->t, rm_pieces_for(record.key_length)) : 0;
}

static void start_rich_row(const struct put *p, u32 row, u64 id)
{
	const struct rm_table *t = p->t;
	struct rm_record record = rm_record_at(t, p->c->records, p->next);
	const bool needs_vector =
		!(p->c->flags & ROWMAP_REQUEST_KEEP_VECTORS) && rm_needs_initial_vector(t, row);

	rm_mark(t, row, 0);
	rm_record_first_id(t, row, id, needs_vector);
	rm_start_row(t, row, &record, p->first_tick + p->next, 0);
	if (needs_vector) {
		rm_start_vector(t, row, id);
	} else if (p->c->flags & ROWMAP_REQUEST_IMPORT && rm_has(t, RM_STATES)) {
		rm_stamp_vector(t, row);
		rm_copy_in(t, rm_offset(t, RM_STATES, row), NULL, t->column[RM_STATES].bytes);
	}
}

/* For a row that has been given out or passed over, and is not live. */
static bool is_unavailable(struct put *p, u32 row)
{
	return !(p->c->flags & RM_OWNER_FLAGS) && (rm_unknown_kind(p->t, row) & RM_BUCKET ||
						   rm_is_held(p->t, row, &p->first_held_link));
}

/* Returns 0, 1 if there is no room, or an error. */
static __always_inline int put_one(struct put *p, const struct rm_view *v, struct rm_place at)
{
	const struct rm_table *t = p->t;
	const u64 id = p->c->ids[p->next];
	const u32 row = p->c->rows[p->next];
	bool fresh = row >= t->ctl->rows.next;
	u32 *word;
	int err;

	if (unlikely(row >= t->max_rows))
		return -EDOM;
	if (!fresh && rm_is_live(t, row))
		return judge_live_row(p, row, id) ?: catch_up_use(p, row);
	if (!fresh && is_unavailable(p, row))
		return -EADDRINUSE;

	if (unlikely(!t->ctl->ids.room))
		return 1;
	WRITE_ONCE(t->ctl->ids.room, t->ctl->ids.room - 1);
	word = unlikely(rm_is_sentinel(id)) ? rm_get_sentinel_word(t, id) :
					      rm_claim_slot(v, &at, id, &p->used[0]);
	if (unlikely(!word))
		return -EUCLEAN;
	if (unlikely(*word))
		return judge_present_id(p, *word - 1, id);

	err = unlikely(row >= t->ctl->rows.backed) ? rm_need_rows(t, row + 1ULL) : 0;
	if (!err && rm_rows_have_more(t))
		err = reserve_key(p);
	if (unlikely(err))
		return err;
	/* Before its columns are written, since a repair looks only below next_row. */
	if (fresh) {
		if (row > t->ctl->rows.next)
			WRITE_ONCE(t->ctl->reuse.skipped_end, row);
		/* Pairs with rm_next_row(). */
		smp_store_release(&t->ctl->rows.next, row + 1);
	} else {
		rm_seize_row(t, row, &p->steps);
	}
	if (rm_rows_have_more(t))
		start_rich_row(p, row, id);

	rm_mark(t, row, rm_row_bit(row));
	WRITE_ONCE(*rm_cell(t, row), id);
	/* As in publish(): the key and the columns come first. */
	smp_store_release(word, row + 1);
	if (unlikely(t->ctl->resize.phase == RM_COPY) && !rm_is_sentinel(id)) {
		const struct rm_view target = rm_spare_view(t);

		rm_mirror(&target, id, row + 1, &p->used[1]);
	}
	p->print += rm_pair_print(id, row);
	p->added++;
	return 0;
}

static __always_inline int put_while_room(struct put *p, bool packed)
{
	const struct rm_view v = rm_view_as(p->t, rm_live(p->t), packed);
	struct rm_place places[RM_IN_FLIGHT];
	const struct rm_search search = { p->c->ids + p->next, NULL, places, p->c->n - p->next };
	u32 j;

	rm_start_search(&v, &search);
	for (j = 0; j < search.n; j++, p->next++) {
		int err = put_one(p, &v, rm_next_place(&v, &search, j));

		if (unlikely(err))
			return err;
	}
	return 0;
}

/* Returns 0, 1 if the resize under way must first come further, or an error. */
static int put_round(struct put *p)
{
	const struct rm_table *t = p->t;
	struct rm_control *ctl = t->ctl;
	int ret = rm_enter_to_write(t, RM_ALONE, p->c->flags);
	u32 first = p->next;

	if (ret)
		return ret;
	*p = (struct put){ t, p->c, .next = first, .futile_resizes = p->futile_resizes };
	/* A replica takes rows in no other way, so it never pays for a queue. */
	p->steps = p->c->flags & ROWMAP_REQUEST_REPLAY ? 0 : rm_seizing_steps(t);
	p->first_tick = rm_take_ticks(t, p->c->n - first) - first;
	ret = t->packed ? put_while_room(p, true) : put_while_room(p, false);

	rm_add(&ctl->resize.used[rm_live(t)], p->used[0]);
	rm_add(&ctl->resize.used[rm_spare(t)], p->used[1]);
	rm_add(&ctl->ids.size, p->added);
	rm_add_print(t, p->print);
	p->c->changed += p->added;
	/* An id that had a slot spent no room. */
	if (!rm_resizing(t))
		rm_recount_room(t);
	if (p->next > first)
		p->futile_resizes = 0;
	if (ret > 0)
		ret = rm_find_slots(t, &p->futile_resizes);
	port_leave(t->port, RM_ALONE);
	return ret;
}

int rm_put(const struct rm_table *t, struct rm_chunk *c)
{
	struct put p = { .t = t, .c = c };
	int ret = 0;

	while (!ret && p.next < c->n) {
		ret = put_round(&p);
		while (ret > 0)
			ret = rm_step(t);
	}
	c->n = p.next;
	rm_advance(t, p.next);
	return ret;
}
