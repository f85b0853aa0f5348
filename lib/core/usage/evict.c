// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Choosing ids to evict, and evicting them.
 *
 * No list is kept in order of use, which would cost every use three more cache misses. A ranking
 * scans rows instead, for those under a bar. Once it has enough, it keeps them in a heap with the
 * worst on top, which is the new bar. On demand it scans every row, outside the gate.
 *
 * At max_rows it first ranks a sample, inside. The sample has a few rows from a random place in each
 * equal part of the map, so no arrangement of hot ids can fill it. Its best, the leads, are enough
 * for a small batch. For a large one, the worst lead is the bar, which about one row in SHARE is
 * under, and the victims are whichever of those follow a lead. That reads memory in order.
 */
#include "core/table/resize.h"
#include "core/rows/rows.h"
#include "core/rows/unknown.h"
#include "usage.h"

#define SAMPLE_ROWS 1024
#define SPOT_ROWS ((u32)(RM_LINE / sizeof(struct rm_use)))
#define SPOTS (SAMPLE_ROWS / SPOT_ROWS)
#define SHARE 32
#define LEADS (SAMPLE_ROWS / SHARE)

/* The scan that follows a lead has this many rows, and as many for each victim that it finds. */
#define FIRST_STRETCH 256
#define STRETCH (2 * SHARE)

#define SCAN_AHEAD 192
#define ROWS_PER_YIELD 65536
#define AT_ONCE 512U

#define NO_BAR ((struct rm_rank){ ~0ULL, ~0ULL })

/* This lies in a chunk's scratch. */
struct workspace {
	struct rm_candidate leads[LEADS];
	struct rm_candidate victims[AT_ONCE];
	u64 ids[AT_ONCE];
	s32 rows[AT_ONCE];
	u32 spots[SPOTS];
};

_Static_assert(sizeof(struct workspace) <= sizeof(struct rm_scratch), "the workspace fits");
_Static_assert(__alignof__(struct rm_scratch) >= sizeof(u64), "the workspace is aligned");

struct eviction {
	const struct rm_table *t;
	struct workspace *w;
	u64 before;
	u64 evicted;
	u32 spared; /* victims that were used just in time */
	u32 want;
	u32 first; /* the rows that may go */
	u32 end;
};

static __always_inline struct rm_rank rank_of(const struct rm_table *t, enum rm_policy policy,
					      bool hottest, u32 row)
{
	const struct rm_use *use = rm_use_of(t, row);
	struct rm_rank rank = { .seen = READ_ONCE(use->seen) };

	if (policy == RM_LFU)
		rank.major = READ_ONCE(use->count);
	else if (policy == RM_OLDEST)
		rank.major = READ_ONCE(*rm_birth_of(t, row));
	/* Of equally hot ids, too, the one used longest ago comes first. */
	if (hottest)
		rank.major = ~rank.major;
	else if (policy == RM_LFU)
		rank.major = rm_faded(t, rank.major, rank.seen);
	return rank;
}

/* As one number, which needs no branch. */
static __always_inline bool precedes(struct rm_rank a, struct rm_rank b)
{
	return ((__uint128_t)a.major << 64 | a.seen) < ((__uint128_t)b.major << 64 | b.seen);
}

/* Put @new in the place @at of a heap of @count. */
static void sift_down(struct rm_candidate *heap, u32 count, u64 at, struct rm_candidate new)
{
	u64 child;

	while ((child = 2 * at + 1) < count) {
		if (child + 1 < count)
			child += precedes(heap[child].rank, heap[child + 1].rank);
		if (!precedes(new.rank, heap[child].rank))
			break;
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = new;
}

static void make_heap(struct rm_ranking *r)
{
	u32 at;

	for (at = r->count / 2; !r->is_heap && at; at--)
		sift_down(r->best, r->count, at - 1, r->best[at - 1]);
	r->is_heap = true;
}

static void sort(struct rm_ranking *r)
{
	u32 left;

	make_heap(r);
	for (left = r->count; left > 1; left--) {
		struct rm_candidate last = r->best[left - 1];

		r->best[left - 1] = r->best[0];
		sift_down(r->best, left - 1, 0, last);
	}
}

/* The rank is read anew, and kept: on shm, uses are counted even while the gate is held. */
static void offer(const struct rm_table *t, struct rm_ranking *r, u32 row)
{
	const struct rm_candidate new = { rank_of(t, r->policy, r->hottest, row), row };

	if ((r->by_birth ? new.rank.major : new.rank.seen) >= r->before ||
	    !precedes(new.rank, r->bar) || (!r->hottest && rm_unknown_kind(t, row)))
		return;
	if (r->count < r->want) {
		r->best[r->count++] = new;
		return;
	}
	if (r->first_come)
		return;
	make_heap(r);
	if (precedes(new.rank, r->best[0].rank))
		sift_down(r->best, r->count, 0, new);
	r->bar = r->best[0].rank;
}

/* A bit for each of @n rows from @first on that is under the bar. */
static __always_inline u32 under_bar(const struct rm_table *t, const struct rm_ranking *r,
				     enum rm_policy policy, u32 first, u32 n)
{
	const struct rm_use *uses = rm_use_of(t, first);
	const u64 *births = rm_birth_of(t, first), flip = r->hottest ? ~0ULL : 0;
	const struct rm_rank bar = r->bar;
	u32 i, rows = 0;

#pragma GCC unroll 16
	for (i = 1; i <= n; i++) {
		const struct rm_use *use = &uses[n - i];

		if (policy == RM_LRU)
			rows += rows + (READ_ONCE(use->seen) < bar.seen);
		else if (policy == RM_OLDEST)
			rows += rows + (READ_ONCE(births[n - i]) <= bar.major);
		else
			rows += rows + precedes((struct rm_rank){ READ_ONCE(use->count) ^ flip,
								  READ_ONCE(use->seen) },
						bar);
	}
	return rows;
}

/* The same for the rows whose counts may have faded to under it. */
static __always_inline u32 faded_to_bar(const struct rm_table *t, const struct rm_ranking *r,
					u32 first, u32 n)
{
	const struct rm_use *uses = rm_use_of(t, first);
	u32 i, rows = 0;

	if (r->hottest || !READ_ONCE(t->ctl->eras.ended[1]))
		return 0;
	for (i = 1; i <= n; i++)
		rows += rows + (READ_ONCE(uses[n - i].seen) <
				rm_fades_before(t, READ_ONCE(uses[n - i].count), r->bar.major));
	return rows;
}

/* Offer those of @n rows of one block that are live and below @end. Returns a bit for each. */
static __always_inline u32 rank_rows(const struct rm_table *t, struct rm_ranking *r, u32 first,
				     u32 n, u32 end)
{
	u32 rows, live = rm_live_rows(t, first) >> first % RM_BLOCK_ROWS & ((1U << n) - 1);

	live &= rm_rows_below(first, end);
	/* No other id could have a reserved row. */
	if (!r->hottest)
		live &= ~rm_rows_below(first, t->config.reserved_rows);
	if (!live)
		return 0;
	if (r->policy == RM_LRU)
		rows = under_bar(t, r, RM_LRU, first, n);
	else if (r->policy == RM_OLDEST)
		rows = under_bar(t, r, RM_OLDEST, first, n);
	else
		rows = under_bar(t, r, RM_LFU, first, n) | faded_to_bar(t, r, first, n);
	for (rows &= live; rows; rows &= rows - 1)
		offer(t, r, first + __builtin_ctz(rows));
	return live;
}

static void rank_block(const struct rm_table *t, struct rm_ranking *r, u32 first, u32 end)
{
	rank_rows(t, r, first, RM_BLOCK_ROWS, end);
}

static int rank_all(const struct rm_table *t, struct rm_ranking *r, u32 first, u32 end)
{
	for (first -= first % RM_BLOCK_ROWS; first < end; first += RM_BLOCK_ROWS) {
		int err = (first + RM_BLOCK_ROWS) % ROWS_PER_YIELD ? 0 : port_yield();

		if (err)
			return err;
		rank_block(t, r, first, end);
	}
	return 0;
}

void rm_rank(const struct rm_table *t, struct rm_ranking *r)
{
	r->bar = NO_BAR;
	if (r->want)
		rank_all(t, r, 0, rm_next_row(t));
	sort(r);
}

/* Rank one spot in each part of the map, chosen by @random. Returns how many live rows they had. */
static u32 rank_spots(const struct eviction *e, struct rm_ranking *r, u64 random)
{
	const struct rm_table *t = e->t;
	const u64 first = e->first / SPOT_ROWS, spots = (e->end - 1) / SPOT_ROWS + 1 - first;
	u32 i, live = 0;

	for (i = 0; i < SPOTS; i++) {
		u64 within = (rm_hash(random, i) >> 32) * spots >> 32;
		u32 row = (first + (i * spots + within) / SPOTS) * SPOT_ROWS;

		e->w->spots[i] = row;
		rm_prefetch(rm_mark_of(t, row));
		rm_prefetch(rm_use_of(t, row));
		if (r->policy == RM_OLDEST)
			rm_prefetch(rm_birth_of(t, row));
	}
	/* Out of order, or ages that fall from row to row would each pass the bar. */
	for (i = 0; i < SPOTS; i++) {
		u32 rows = rank_rows(t, r, e->w->spots[i * 159 % SPOTS], SPOT_ROWS, e->end);

		live += (0x4332322132212110 >> 4 * rows) & 7;
	}
	return live;
}

/* Finds no leads where a scan of every row is as cheap: in a small map, or one with few ids. */
static int find_leads(const struct eviction *e, struct rm_ranking *leads)
{
	const u64 rows = e->end - e->first;
	u64 live = 0, tried = 0;

	while (rows > 2 * SAMPLE_ROWS && tried * RM_BLOCK_ROWS < rows) {
		int err = tried ? port_yield() : 0;

		if (err)
			return err;
		live += rank_spots(e, leads, rm_mix(e->t->ctl->usage.evictions + (tried << 32)));
		tried += SAMPLE_ROWS;
		if (live >= SAMPLE_ROWS / 4 * 3) {
			sort(leads);
			return 0;
		}
	}
	leads->count = 0;
	return 0;
}

static int evict_ids(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows, u64 *evicted)
{
	int err = rm_erase_in_gate(t, ids, n, rows, evicted);

	rm_log_evictions(t, ids, rows, n);
	return err;
}

static int evict_ranked(struct eviction *e, const struct rm_ranking *r)
{
	const struct rm_table *t = e->t;
	u32 i, n = 0;

	for (i = 0; i < r->count; i++)
		rm_prefetch(rm_cell(t, r->best[i].row));
	for (i = 0; i < r->count; i++)
		if (rm_end_uses(t, r->best[i].row, r->best[i].rank.seen))
			e->w->rows[n++] = r->best[i].row;
	e->spared += r->count - n;
	for (i = 0; i < n; i++) {
		e->w->ids[i] = *rm_cell(t, e->w->rows[i]);
		/* For the new id that is waiting for this row. */
		rm_prefetch(rm_at(t, RM_GENERATIONS, e->w->rows[i]));
		rm_prefetch(rm_birth_of(t, e->w->rows[i]));
	}
	return evict_ids(t, e->w->ids, n, e->w->rows, &e->evicted);
}

/* For up to @most of the victims that are still wanted. */
static struct rm_ranking start_ranking(const struct eviction *e, struct rm_candidate *best,
				       u32 most, struct rm_rank bar)
{
	return (struct rm_ranking){
		.policy = e->t->config.evict,
		.before = e->before,
		.best = best,
		.want = min_t(u32, e->want - e->evicted, most),
		.bar = bar,
	};
}

static int evict_best(struct eviction *e, struct rm_rank bar)
{
	struct rm_ranking r = start_ranking(e, e->w->victims, AT_ONCE, bar);
	int err = rank_all(e->t, &r, e->first, e->end);

	return err ? err : evict_ranked(e, &r);
}

static void prefetch_block(const struct rm_table *t, u32 first)
{
	u32 i;

	for (i = 0; i < RM_BLOCK_ROWS; i += SPOT_ROWS)
		rm_prefetch(t->config.evict == RM_OLDEST ? (void *)rm_birth_of(t, first + i) :
							   rm_use_of(t, first + i));
}

/* Evict the rows under @bar from @lead's block on, for as long as they come often enough. */
static int follow_lead(struct eviction *e, u32 lead, struct rm_rank bar)
{
	u64 row = lead - lead % RM_BLOCK_ROWS, stop = row + FIRST_STRETCH;
	struct rm_ranking r;
	int err;

	do {
		r = start_ranking(e, e->w->victims, AT_ONCE, bar);
		r.first_come = true;
		for (; r.count < r.want && row < min_t(u64, stop + r.count * STRETCH, e->end);
		     row += RM_BLOCK_ROWS) {
			if (row + SCAN_AHEAD < e->end)
				prefetch_block(e->t, row + SCAN_AHEAD);
			rank_block(e->t, &r, row, e->end);
		}
		stop += r.count * STRETCH;
		err = evict_ranked(e, &r);
	} while (!err && r.count == AT_ONCE);
	return err;
}

static int evict_round(struct eviction *e)
{
	struct rm_ranking leads = start_ranking(e, e->w->leads, LEADS, NO_BAR);
	struct rm_rank bar = NO_BAR;
	int err = find_leads(e, &leads);
	u32 i;

	if (err || !leads.count)
		return err ? err : evict_best(e, NO_BAR);
	/* With fewer, so few rows may go at all that any of them is as good. */
	if (leads.count == LEADS)
		bar = leads.best[LEADS - 1].rank;
	if (e->want - e->evicted > LEADS && e->end - e->first <= e->want * SHARE)
		return evict_best(e, bar);
	if (e->want - e->evicted <= LEADS)
		return evict_ranked(e, &leads);
	for (i = 0; !err && i < leads.count && e->evicted < e->want; i++)
		err = follow_lead(e, leads.best[i].row, bar);
	return err;
}

int rm_evict_some(const struct rm_table *t, u32 want, u64 keep_from, struct rm_scratch *s)
{
	struct eviction e = {
		.t = t,
		.w = (struct workspace *)s,
		.before = keep_from,
		.want = want,
		.first = t->config.reserved_rows,
		.end = rm_next_row(t),
	};

	while (e.evicted < want && e.first < e.end) {
		const u64 done = e.evicted + e.spared;
		int err = evict_round(&e);

		/* No row was under the bar. A killed evictor leaves leads that all tie with it. */
		if (!err && e.evicted + e.spared == done)
			err = evict_best(&e, NO_BAR);
		if (err || e.evicted + e.spared == done)
			return err;
	}
	return 0;
}

static bool may_evict(const struct rm_table *t, u32 row, u64 before, bool by_birth)
{
	u64 seen;

	if (row >= rm_next_row(t) || rm_unknown_kind(t, row))
		return false;
	if (by_birth)
		return READ_ONCE(*rm_birth_of(t, row)) < before;
	seen = READ_ONCE(rm_use_of(t, row)->seen);
	return seen < before && rm_end_uses(t, row, seen);
}

int rm_evict(const struct rm_table *t, struct rm_chunk *c, u64 before, bool by_birth)
{
	int err = rm_has(t, RM_USES) ? rm_enter_to_write(t, RM_ALONE, 0) : -EOPNOTSUPP;
	struct rm_view v;
	u32 i;

	if (err)
		return err;
	rm_relink(t);
	v = rm_live_view(t);
	for (i = 0; i < c->n; i++) {
		c->rows[i] = -1;
		if (!err && may_evict(t, rm_load_row(rm_find(t, &v, c->ids[i])), before, by_birth))
			err = evict_ids(t, &c->ids[i], 1, &c->rows[i], &c->changed);
	}
	port_leave(t->port, RM_ALONE);
	rm_advance(t, c->n);
	return err ?: rm_finish_retiring(t);
}
