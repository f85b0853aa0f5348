// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * One scan that serves both checking and repair. It finds the same faults either way, and a repair
 * mends those that a writer can leave by dying: a missing tag, an open claim, a row in neither the
 * table nor the queue, a stale mark or count, and a half-written target. A check also looks, more slowly,
 * for what only damage can cause.
 */
#include "admin.h"
#include "core/image/columns.h"
#include "core/rows/keystore.h"
#include "core/rows/record.h"
#include "core/rows/unknown.h"
#include "core/rows/vector.h"
#include "core/table/resize.h"

#define BUCKETS_PER_YIELD 4096
#define ROWS_PER_YIELD (1U << 20)
#define PROBE_BINS 16
#define SPREAD_SHIFT 58

struct scan {
	const struct rm_table *t;
	struct rowmap_audit *audit;
	struct rm_view live;
	u64 *seen; /* a bit for each row found in the table or the queue */
	u64 fingerprint;
	u32 next_row;
	u32 used;
	u32 free_rows;
	bool mend;
};

/* Count a fault, and say whether to mend it. */
static bool fault(const struct scan *s, enum rowmap_audit_fault kind)
{
	s->audit->faults[kind]++;
	return s->mend;
}

static bool was_seen(const struct scan *s, u32 row)
{
	return s->seen[row / 64] >> row % 64 & 1;
}

/* False if @row is out of range or was seen before. */
static bool see_row(const struct scan *s, u32 row)
{
	if (row >= s->next_row || was_seen(s, row))
		return false;
	s->seen[row / 64] |= 1ULL << row % 64;
	return true;
}

static void scan_row_word(struct scan *s, u32 *word, u64 id)
{
	if (*word & RM_CLAIMED && fault(s, ROWMAP_AUDIT_CLAIM))
		WRITE_ONCE(*word, 0);
	if (rm_load_row(word) < 0)
		return;
	s->audit->ids++;
	s->fingerprint += rm_pair_print(id, *word - 1);
	if (!see_row(s, *word - 1) || (!s->mend && *rm_cell(s->t, *word - 1) != id))
		fault(s, ROWMAP_AUDIT_ROW);
}

static void check_placement(const struct scan *s, u32 bucket, u32 lane, u64 id)
{
	const struct rm_view *v = &s->live;
	const u32 *word = &rm_rows(v, bucket)[lane];
	u64 hash = rm_hash(v->seed, id);
	u32 home = rm_home(v, hash);
	u32 distance = bucket >= home ? bucket - home : bucket + v->buckets - home;

	if (rm_find(s->t, v, id) != word || (lane && !rm_keys(v, bucket)[lane - 1]))
		fault(s, ROWMAP_AUDIT_UNREACHABLE);
	if (rm_load_row(word) < 0) {
		s->audit->erased_slots++;
		return;
	}
	s->audit->probes[min_t(u32, distance, PROBE_BINS - 1)]++;
	s->audit->spread[hash >> SPREAD_SHIFT]++;
}

/* The target has each copied id with its row, and may have the others, but with no other row. */
static void check_copy(const struct scan *s, u32 bucket, u32 lane, u64 id)
{
	const struct rm_view target = rm_spare_view(s->t);
	s32 row = rm_load_row(&rm_rows(&s->live, bucket)[lane]);
	s32 copy = rm_load_row(rm_find(s->t, &target, id));

	if (copy != row && (copy >= 0 || bucket < s->t->ctl->resize.cursor))
		fault(s, ROWMAP_AUDIT_TARGET);
}

static void scan_bucket(struct scan *s, u32 bucket)
{
	const struct rm_view *v = &s->live;
	const u64 *keys = rm_keys(v, bucket);
	u32 *rows = rm_rows(v, bucket);
	u64 tags = 0;
	u32 lane;

	for (lane = 0; lane < rm_lanes(v->packed); lane++) {
		u64 id = keys[lane];

		if (!id) {
			if (rows[lane])
				fault(s, ROWMAP_AUDIT_ROW);
			continue;
		}
		s->used++;
		scan_row_word(s, &rows[lane], id);
		/* An eraser may have died between the row word and the key. */
		if (s->mend && !rows[lane] && rm_is_tombstone(s->t, RM_TOMBSTONE))
			rm_write_tombstone(v, bucket, lane);
		tags |= (u64)rm_tag(rm_hash(v->seed, keys[lane])) << 8 * lane;
		if (s->mend)
			continue;
		if (rm_is_tombstone(s->t, id) && !rows[lane]) {
			s->audit->erased_slots++;
			continue;
		}
		check_placement(s, bucket, lane, id);
		if (s->t->ctl->resize.phase == RM_COPY)
			check_copy(s, bucket, lane, id);
	}
	/* Lookups read this word for an id that is not in the bucket. */
	if (v->packed && rows[lane])
		fault(s, ROWMAP_AUDIT_ROW);
	if (*rm_tags(v, bucket) != tags && fault(s, ROWMAP_AUDIT_TAG))
		WRITE_ONCE(*rm_tags(v, bucket), tags);
}

/* A check reads each row's cell, and those lie anywhere. */
static void prefetch_cells(const struct scan *s, u32 bucket)
{
	u32 lane;

	for (lane = 0; lane < rm_lanes(s->live.packed); lane++) {
		u32 row = rm_rows(&s->live, bucket)[lane] - 1;

		if (row < s->next_row)
			rm_prefetch(rm_cell(s->t, row));
	}
}

static int scan_table(struct scan *s)
{
	u32 bucket;
	u64 i;

	scan_row_word(s, &s->t->ctl->table.zero_row, 0);
	scan_row_word(s, &s->t->ctl->tombstone_row, RM_TOMBSTONE);
	for (bucket = 0; bucket < s->live.buckets; bucket++) {
		int err = bucket % BUCKETS_PER_YIELD ? 0 : port_yield();

		if (err)
			return err;
		if (!s->mend && bucket + 4 < s->live.buckets)
			prefetch_cells(s, bucket + 4);
		scan_bucket(s, bucket);
	}
	for (i = 0; i < RM_TAG_PAD / sizeof(u64); i++)
		if (*rm_tags(&s->live, s->live.buckets + i) != RM_TAG_PAD_WORD)
			fault(s, ROWMAP_AUDIT_TAG);
	return 0;
}

static void scan_mark(const struct scan *s, u32 first)
{
	const struct rm_table *t = s->t;
	u32 live = first < s->next_row ? s->seen[first / 64] >> first % 64 & RM_BLOCK_MASK : 0;
	u32 marked = rm_live_rows(t, first), dead = marked & ~live;

	if (marked == live || !fault(s, ROWMAP_AUDIT_MARK))
		return;
	rm_mark(t, first, live);
	for (; dead; dead &= dead - 1) {
		u32 row = first + __builtin_ctz(dead);

		/* With id 0 in it, the row would pass for a skipped one. */
		if (row < s->next_row && !*rm_cell(t, row))
			WRITE_ONCE(*rm_cell(t, row), RM_FREE);
		rm_unmark(t, row);
	}
}

/*
 * Between the two scans, when the rows seen are the live ones. A check goes on through the rows
 * that were never used, since a mark there would count once they are.
 */
static int scan_marks(const struct scan *s)
{
	u32 end = s->mend ? s->next_row : min(s->t->ctl->rows.backed, s->t->max_rows);
	u32 first;

	for (first = 0; first < end; first += RM_BLOCK_ROWS) {
		int err = first % ROWS_PER_YIELD ? 0 : port_yield();

		if (err)
			return err;
		scan_mark(s, first);
	}
	return 0;
}

static int scan_queue(struct scan *s)
{
	const struct rm_control *ctl = s->t->ctl;
	u32 link = ctl->rows.head, last = 0, length = 0;

	while (link && see_row(s, link - 1)) {
		int err = ++length % BUCKETS_PER_YIELD ? 0 : port_yield();

		if (err)
			return err;
		last = link;
		link = rm_cell_link(*rm_cell(s->t, link - 1));
	}
	s->free_rows = length;
	if ((link || (last && last != ctl->rows.tail)) && fault(s, ROWMAP_AUDIT_QUEUE))
		rm_cut_queue(s->t, last);
	return 0;
}

static int undo_row_start(const struct rm_table *t, u32 row)
{
	int err = t->config.init_scale ? rm_undo_initial_vector(t, row, *rm_cell(t, row)) : 0;

	if (err)
		return err;
	rm_copy_in(t, rm_offset(t, RM_PAYLOADS, row), NULL, t->config.payload_bytes);
	if (rm_has(t, RM_GENERATIONS))
		WRITE_ONCE(*(u32 *)rm_at(t, RM_GENERATIONS, row), 0);
	return 0;
}

/* Fresh rows are published in order, so those that no one ever saw are the last ones. */
static int return_fresh_rows(struct scan *s, u32 settled_rows)
{
	for (; s->next_row > settled_rows && !was_seen(s, s->next_row - 1); s->next_row--) {
		int err = undo_row_start(s->t, s->next_row - 1);

		if (err)
			return err;
		WRITE_ONCE(*rm_cell(s->t, s->next_row - 1), 0);
	}
	WRITE_ONCE(s->t->ctl->reuse.skipped_end, min(s->t->ctl->reuse.skipped_end, s->next_row));
	WRITE_ONCE(s->t->ctl->rows.next, s->next_row);
	return 0;
}

/* An erased row that a dead writer took from the queue may have generation 1 too, but has a link. */
static bool lost_first_id(const struct scan *s, u32 row, u64 cell)
{
	return s->t->ctl->gate.is_starting_rows && rm_generation(s->t, row) <= 1 && cell &&
	       !(cell & RM_FREE && rm_cell_link(cell) <= s->next_row);
}

/* A row that is neither live nor queued is skipped, or free while the queue is dropped, or lost. */
static int scan_other_row(struct scan *s, u32 row, u32 now_ms)
{
	const struct rm_table *t = s->t;
	const bool kept = row < t->config.reserved_rows || rm_unknown_kind(t, row);
	const u64 cell = *rm_cell(t, row);

	if (!cell && row < t->ctl->reuse.skipped_end)
		return 0;
	/* An id that a dead writer left in a cell may look like a free row's, with any time. */
	if (t->ctl->rows.unlinked && !kept && cell & RM_FREE && !s->mend) {
		s->free_rows++;
	} else if (fault(s, ROWMAP_AUDIT_LOST_ROW)) {
		/* It keeps a vector that was set beforehand. */
		const int err = lost_first_id(s, row, cell) ? undo_row_start(t, row) : 0;

		if (err)
			return err;
		rm_free_row(t, row, now_ms);
		s->free_rows += !kept;
	}
	return 0;
}

static int scan_other_rows(struct scan *s)
{
	u32 now_ms = port_now_ms();
	u32 row;

	for (row = 0; row < s->next_row; row++) {
		int err = row % ROWS_PER_YIELD ? 0 : port_yield();

		if (s->seen[row / 64] == ~0ULL)
			row |= 63;
		else if (!err && !was_seen(s, row))
			err = scan_other_row(s, row, now_ms);
		if (err)
			return err;
	}
	return 0;
}

int rm_check_state(const struct rm_table *t)
{
	const struct rm_control *ctl = t->ctl;
	u32 capacity, buckets, next_row, backed_rows;
	u64 version;

	do {
		version = rm_read_begin(t);
		capacity = READ_ONCE(ctl->resize.capacity[version & 1]);
		buckets = READ_ONCE(ctl->table.buckets[version & 1]);
	} while (rm_read_retry(t, version));
	if (!capacity || capacity > t->max_capacity ||
	    buckets != rm_buckets_for(t->packed, capacity))
		return -EUCLEAN;

	next_row = rm_next_row(t);
	backed_rows = READ_ONCE(ctl->rows.backed);
	if (t->config.dim && !rm_grows(t) && backed_rows != t->max_rows)
		return -EUCLEAN;
	if (next_row > backed_rows || backed_rows > t->max_rows ||
	    READ_ONCE(ctl->resize.phase) > RM_RETIRE)
		return -EUCLEAN;
	return 0;
}

static void scan_counts(const struct scan *s)
{
	struct rm_control *ctl = s->t->ctl;
	u32 *used = &ctl->resize.used[rm_live(s->t)];

	if (ctl->ids.size != s->audit->ids && fault(s, ROWMAP_AUDIT_COUNT))
		WRITE_ONCE(ctl->ids.size, s->audit->ids);
	if (ctl->rows.fingerprint != s->fingerprint && fault(s, ROWMAP_AUDIT_COUNT))
		WRITE_ONCE(ctl->rows.fingerprint, s->fingerprint);
	if (ctl->rows.free != s->free_rows && fault(s, ROWMAP_AUDIT_COUNT))
		WRITE_ONCE(ctl->rows.free, s->free_rows);
	if (*used != s->used && fault(s, ROWMAP_AUDIT_COUNT))
		*used = s->used;
	if (rm_check_state(s->t) || (u64)s->used + ctl->ids.room > s->audit->slots)
		fault(s, ROWMAP_AUDIT_COUNT);
}

static int scan(const struct rm_table *t, struct rowmap_audit *audit, bool mend, u32 settled_rows)
{
	struct scan s = {
		.t = t,
		.audit = audit,
		.live = rm_live_view(t),
		.next_row = rm_next_row(t),
		.mend = mend,
	};
	int err;

	*audit = (struct rowmap_audit){
		.slots = (u64)s.live.buckets * rm_lanes(t->packed),
		.repairs = t->ctl->totals.repairs,
	};
	s.seen = port_zalloc((s.next_row / 64 + 1) * sizeof(u64));
	if (!s.seen)
		return -ENOMEM;

	err = scan_table(&s);
	if (!err)
		err = scan_marks(&s);
	if (!err)
		err = scan_queue(&s);
	if (!err && rm_has(t, RM_KEY_REFS))
		err = rm_audit_keys(t, s.next_row, audit, mend);
	if (!err && mend)
		err = return_fresh_rows(&s, settled_rows);
	if (!err)
		err = scan_other_rows(&s);
	if (!err)
		scan_counts(&s);
	port_free(s.seen);
	return err;
}

int rm_check(const struct rm_table *t, struct rowmap_audit *audit)
{
	int err = port_enter(t->port, RM_ALONE);
	u32 kind;

	if (err)
		return err;
	err = scan(t, audit, false, 0);
	port_leave(t->port, RM_ALONE);

	for (kind = 0; !err && kind <= ROWMAP_AUDIT_KEY_STORE; kind++)
		if (audit->faults[kind])
			err = -EUCLEAN;
	return err;
}

int rm_repair(const struct rm_table *t, u32 settled_rows)
{
	struct rowmap_audit audit;
	int err;

	/* First, since freeing a lost row uses the journal. */
	rm_mend_vector(t);
	/* In a sealed map only a resize can have been under way. */
	err = t->ctl->table.sealed ? 0 : scan(t, &audit, true, settled_rows);
	if (err)
		return err;
	/* The version says which buffer is whole, even if the writer died in the flip. */
	if (rm_resizing(t))
		rm_abandon_resize(t);
	rm_recount_room(t);
	rm_hold_again(t);
	WRITE_ONCE(t->ctl->totals.repairs, t->ctl->totals.repairs + 1);
	return 0;
}
