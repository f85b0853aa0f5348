// SPDX-License-Identifier: MIT
/*
 * Fused lookup and pooling. A chunk of ids becomes rows, whose vectors are prefetched well ahead and
 * summed. Only a bag longer than a chunk is split.
 *
 * Nothing is checked on the way. Afterwards an id is in doubt if it has lost its row, or if its
 * vector was being replaced or zeroed. A bag with such an id is summed once more, from copies that are
 * checked one by one. There an id that lost its row counts as absent, which it was at some instant
 * of the call. So nothing is tried a third time.
 */
#include "core/rows/marks.h"
#include "core/rows/record.h"
#include "loops.h"

#define MAX_COPIES 64
#define COPY_BYTES (32U << 10)
#define FILTER_BITS (1U << 16)

struct pool {
	struct rowmap *map;
	const struct rm_table *t;
	const struct rm_loops *loops;
	const struct rowmap_matrix *matrix; /* or NULL for the map's vectors */
	struct rm_vectors vectors;
	struct rowmap_bags bags;
	struct rm_piece chunk;
	float *out;
	size_t found;
	/* These two are allocated when they are first needed. */
	float *earlier; /* the sum that a long bag had before this chunk */
	u8 *copies;
};

static u32 chunk_length(const struct rowmap_bags *bags, size_t bag, size_t first)
{
	const size_t limit = min_t(size_t, first + RM_BAG_CHUNK, bags->count);
	size_t end = first;

	if (!bags->offsets)
		return limit - first;
	while (bag < bags->bags && rm_bag_start(bags, bag + 1) <= limit)
		end = rm_bag_start(bags, ++bag);
	return (end > first ? end : limit) - first;
}

/* Mark the ids that no longer have these rows. */
static __always_inline void doubt_moved(struct rowmap *map, const u64 *ids, u32 n, const s32 *rows,
					s32 *now, bool *doubts)
{
	u32 i;

	if (rowmap_find(map, ids, n, now) < n)
		rm_give_unknown(map, ids, n, now);
	for (i = 0; i < n; i++)
		doubts[i] |= rows[i] >= 0 && now[i] != rows[i];
}

static noinline_for_stack void doubt_chunk_moved(const struct pool *p, bool *doubts)
{
	s32 now[RM_BAG_CHUNK];

	doubt_moved(p->map, p->bags.ids + p->chunk.first, p->chunk.n, p->chunk.rows, now, doubts);
}

static void add_to_filter(void *filter, u32 row)
{
	((u64 *)filter)[row % FILTER_BITS / 64] |= 1ULL << row % 64;
}

static noinline_for_stack void doubt_replaced(const struct pool *p, u64 turn, bool *doubts)
{
	u64 filter[FILTER_BITS / 64] = {};
	const bool known = rm_each_replaced(p->t, turn, add_to_filter, filter);
	u32 i;

	for (i = 0; i < p->chunk.n; i++) {
		const u32 row = p->chunk.rows[i];

		doubts[i] |= !known || filter[row % FILTER_BITS / 64] >> row % 64 & 1;
	}
}

static u32 generation_of(const struct rm_table *t, s32 row)
{
	return row < 0 ? 0 : rm_generation(t, row);
}

static void copy_vector(const struct pool *p, s32 row, u32 i)
{
	u8 *to = p->copies + i * p->vectors.bytes;

	if (row >= 0 && p->matrix)
		memcpy(to, rm_vector_at(&p->vectors, row), p->vectors.bytes);
	else if (row >= 0)
		rm_copy_vector(p->t, row, to);
}

/*
 * Copy the vectors of a few ids, and mark those that may be another's. A copy is the id's own if the
 * id had the row before and after, in one generation. The barriers pair with the release that
 * publishes a row, which comes after its generation has risen and its vector has started.
 */
static void copy_vectors(const struct pool *p, const u64 *ids, u32 n, const s32 *rows, bool *lost)
{
	u32 i, generations[MAX_COPIES];
	s32 now[MAX_COPIES];

	for (i = 0; i < n; i++)
		generations[i] = generation_of(p->t, rows[i]);
	smp_rmb();
	doubt_moved(p->map, ids, n, rows, now, lost);
	smp_rmb();
	for (i = 0; i < n; i++)
		copy_vector(p, rows[i], i);
	smp_rmb();
	doubt_moved(p->map, ids, n, rows, now, lost);
	smp_rmb();
	for (i = 0; i < n; i++)
		lost[i] |= generations[i] != generation_of(p->t, rows[i]);
}

/* Give an id that has lost its @row what an absent id gets. */
static int take_as_absent(struct pool *p, u64 id, s32 *row, u32 i)
{
	s32 unknown = -1;
	int err;

	rm_give_unknown(p->map, &id, 1, &unknown);
	p->found -= unknown != *row && p->found;
	*row = unknown;
	err = rm_check_rows(p->t, p->matrix, row, 1);
	if (!err)
		copy_vector(p, unknown, i);
	return err;
}

/* Add @n ids of a bag, from @first on, to its sum. */
static int sum_copies(struct pool *p, size_t bag, size_t first, u32 n)
{
	s32 rows[MAX_COPIES + RM_MAX_ROWS_AHEAD] = {};
	const u64 *ids = p->bags.ids + first;
	struct rm_vectors copies = p->vectors;
	struct rowmap_bags bags = p->bags;
	bool lost[MAX_COPIES] = {};
	int err = 0;
	u32 i;

	memcpy(rows, p->chunk.rows + (first - p->chunk.first), n * sizeof(*rows));
	copy_vectors(p, ids, n, rows, lost);
	for (i = 0; !err && i < n; i++) {
		if (lost[i])
			err = take_as_absent(p, ids[i], &rows[i], i);
		rows[i] = rows[i] < 0 ? -1 : (s32)i;
	}
	copies.data = p->copies;
	copies.stride = copies.bytes;
	bags.bags = bag + 1;
	if (!err)
		p->loops->sum(&copies, &bags, &(struct rm_piece){ rows, bag, first, n }, p->out);
	return err;
}

/* The ids from @first to @end, which are all that this chunk has of the bag. */
static int sum_again(struct pool *p, size_t bag, size_t first, size_t end)
{
	const size_t at_once = min_t(size_t, COPY_BYTES / p->vectors.bytes + 1, MAX_COPIES);
	const size_t dim = p->vectors.dim;
	int err = 0;

	if (!p->copies)
		p->copies = malloc(at_once * p->vectors.bytes);
	if (!p->copies)
		return -ENOMEM;
	if (p->earlier && rm_bag_start(&p->bags, bag) < first)
		memcpy(p->out + bag * dim, p->earlier, dim * sizeof(float));
	for (; !err && first < end; first += at_once)
		err = sum_copies(p, bag, first, min(end - first, at_once));
	return err;
}

static bool is_journaled(const struct pool *p)
{
	return !p->matrix && p->t->journal;
}

/*
 * With no grace period, or on a replica that is catching up, a vector that was just read may already
 * have been another id's. An erase changes the fingerprint before its row is reused, so a map at
 * rest is not asked twice.
 */
static int settle_doubts(struct pool *p, u64 fingerprint, u64 turn)
{
	const size_t first = p->chunk.first, last = first + p->chunk.n;
	bool doubts[RM_BAG_CHUNK], moved, replaced;
	size_t bag, from, end;
	int err = 0;

	/* Pairs with rm_add_print(), and is the first barrier of rm_each_replaced(). */
	smp_rmb();
	moved = rm_fingerprint(p->t) != fingerprint;
	replaced = is_journaled(p) && rm_journal_turn(p->t) != (turn & ~1ULL);
	if (likely(!moved && !replaced) || !p->chunk.n)
		return 0;
	memset(doubts, 0, p->chunk.n);
	if (moved)
		doubt_chunk_moved(p, doubts);
	if (replaced)
		doubt_replaced(p, turn, doubts);
	for (bag = p->chunk.bag, from = first; !err && from < last; bag++, from = end) {
		end = min(rm_bag_start(&p->bags, bag + 1), last);
		if (memchr(doubts + (from - first), true, end - from))
			err = sum_again(p, bag, from, end);
	}
	return err;
}

static int keep_earlier_sum(struct pool *p)
{
	const size_t dim = p->vectors.dim;

	if (!p->earlier)
		p->earlier = malloc(dim * sizeof(float));
	if (!p->earlier)
		return -ENOMEM;
	memcpy(p->earlier, p->out + p->chunk.bag * dim, dim * sizeof(float));
	return 0;
}

static int pool_chunk(struct pool *p, s32 *rows)
{
	const u64 fingerprint = rm_fingerprint(p->t);
	const u64 turn = is_journaled(p) ? rm_journal_turn(p->t) : 0;
	struct rm_piece *chunk = &p->chunk;
	size_t unfinished;
	int err;

	chunk->n = chunk_length(&p->bags, chunk->bag, chunk->first);
	if (chunk->n)
		p->found += rowmap_lookup(p->map, p->bags.ids + chunk->first, chunk->n, rows);
	err = rm_check_rows(p->t, p->matrix, rows, chunk->n);
	if (!err && rm_bag_start(&p->bags, chunk->bag) < chunk->first)
		err = keep_earlier_sum(p);
	if (err)
		return err;
	rm_refuse_rows(rows + chunk->n, RM_MAX_ROWS_AHEAD);
	unfinished = p->loops->sum(&p->vectors, &p->bags, chunk, p->out);
	err = settle_doubts(p, fingerprint, turn);
	chunk->bag = unfinished;
	chunk->first += chunk->n;
	return err;
}

static int choose_vectors(struct pool *p)
{
	const struct rowmap_matrix *m = p->matrix;

	if (!m)
		return rm_own_vectors(p->t, &p->vectors);
	p->vectors = (struct rm_vectors){
		.data = (const u8 *)m->data,
		.stride = m->stride * sizeof(float),
		.bytes = m->dim * sizeof(float),
		.dim = m->dim,
	};
	return m->dim ? 0 : rm_fail(-EINVAL, "the matrix has no columns");
}

ssize_t rowmap_pool(struct rowmap *map, const struct rowmap_bags *bags,
		    const struct rowmap_matrix *matrix, float *out)
{
	s32 rows[RM_BAG_CHUNK + RM_MAX_ROWS_AHEAD];
	struct pool p = { .map = map, .t = &map->table, .matrix = matrix, .chunk.rows = rows };
	int err = rm_read_bags(&p.bags, bags) ?: choose_vectors(&p);

	p.out = out;
	p.loops = rm_loops_for(map, p.vectors.dim);
	while (!err && p.chunk.bag < p.bags.bags)
		err = pool_chunk(&p, rows);
	free(p.earlier);
	free(p.copies);
	return err ?: (ssize_t)p.found;
}
