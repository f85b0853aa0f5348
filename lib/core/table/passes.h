/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The batched lookup, written once and compiled for each instruction set.
 *
 * Ids stream through a first pass that has no branch on the data: hash and prefetch some way ahead,
 * and compare each id with the keys of its home. An id that is not there becomes a waiter. After each
 * period of ids, a round takes every waiter one bucket further and prefetches its next. So memory is
 * kept busy while overflow is resolved, and only the last waiters of a call really wait.
 *
 * Each loop either probes or sorts ids into lists, never both. The address of a store then does not
 * depend on a probe, and the sorting can be done in vectors.
 *
 * A table that fits in the cache is bound by instructions, and has a path without prefetches. A call
 * that expects misses looks at a window of tags first, and never reads most ids' keys.
 *
 * It needs no ordering within a buffer. A slot holds at most one id, and only that id's row is ever
 * stored beside it, so any mix of old and new values gives the id's row or none.
 *
 * The file that includes this one first defines:
 *
 *	RM_LOOKUP, RM_LOOKUP_NAME	the struct rm_lookup to make, and its name
 *	RM_WINDOW, RM_MASK_BITS		the tags in a window, and the bits that a mask has for each
 *	match_row()			the row word of an id in one bucket, or 0
 *	scan_window()			a window's tags that equal a tag, and those that are empty
 *
 * With RM_GROUP it also has the vector forms of the scalar macros below, and with RM_OWN_HASH a
 * hash_group(). RM_LOOKUP_WHEN_FAR names a version to run instead on tables beyond the cache.
 */
#include "lookup.h"

#ifndef RM_GROUP
#define RM_GROUP 1
#define group u32
#define LESS(a, b) (-(u32)((s32)(a) < (s32)(b)))
#define EQUAL(a, b) (-(u32)((a) == (b)))
#define mask_of(numbers) ((numbers) >> 31)
#define count_of(mask) (mask)
#define compress(numbers, mask) ((void)(mask), (numbers))
#endif

#ifndef RM_KEEPS_LINES
#define RM_KEEPS_LINES 0
#endif

/* The first pass takes STEP ids at a time, and fetches the lines of those AHEAD of them. */
#define STEP 16U
#define AHEAD 96U
#define PERIOD 256U

/* Packed tables of up to 1 MiB are taken to be in the cache. */
#define CACHED_BUCKETS 16384

/* Once only waiters are left, memory is idle, and so many more buckets are fetched for each. */
#define DEPTH 2

/* Waiters go on one by one if they are fewer than a round is worth, or in a long run. */
#define MIN_WAITERS 4
#define MAX_ROUNDS 16
#define MAX_WAITERS (RM_WAITERS - PERIOD - RM_GROUP)

_Static_assert(PERIOD + AHEAD + STEP <= RM_RECENT && !(RM_RECENT % PERIOD),
	       "an id's home is kept until it is sorted");
_Static_assert(RM_SPAN <= 1 << 16, "a label has room for an index");

#define LAST_TAG (1ULL << (RM_WINDOW * RM_MASK_BITS - 1))

/* The bits of a window's mask that stand for real slots. */
static __always_inline u64 real_lanes(const struct rm_view *v)
{
	u64 bucket = ~0ULL >> (64 - rm_lanes(v->packed) * RM_MASK_BITS), mask = 0;
	u32 lane;

	for (lane = 0; lane < RM_WINDOW; lane += 8)
		mask |= bucket << lane * RM_MASK_BITS;
	return v->packed ? mask : ~0ULL;
}

/* False if the window from @bucket has an empty slot before any @tag. */
static __always_inline bool may_have(const struct rm_view *v, u32 bucket, u8 tag)
{
	struct rm_window w = scan_window(rm_tags(v, bucket), tag);

	w.empty &= real_lanes(v);
	/* The last tag stands in for a match, in case no slot is empty. */
	return (w.empty ^ (w.empty - 1)) & (w.match | LAST_TAG);
}

/* Buckets fill in order, so a probe goes on only past a last key. */
static __always_inline bool is_full(const struct rm_view *v, u32 bucket)
{
	return READ_ONCE(rm_keys(v, bucket)[rm_lanes(v->packed) - 1]);
}

static __always_inline s32 walk_keys(const struct rm_view *v, u32 bucket, u64 id)
{
	u32 left;

	for (left = v->buckets; left; left--) {
		u32 word = match_row(v, bucket, rm_keys(v, bucket), id);

		if (likely(word) || !is_full(v, bucket))
			return rm_row_of(word);
		bucket = rm_walk_on(v, bucket, left);
	}
	return -1;
}

static __always_inline void prefetch_window(const struct rm_view *v, u32 bucket)
{
	rm_prefetch(rm_tags(v, bucket));
	if (RM_WINDOW > 8)
		rm_prefetch(rm_tags(v, bucket) + RM_WINDOW / 8 - 1);
}

/* One call on its way through the passes. The first three members are constants once inlined. */
struct stream {
	const struct rm_view *v;
	bool by_tags;
	bool far; /* the table is not in the cache */
	bool has_sentinel;
	const u64 *ids;
	s32 *rows;
	struct rm_scratch *s;
	u64 for_keys; /* how many waiters of each kind there are */
	u64 for_tags;
	u32 found;
};

/* The line that the first pass reads for a home. */
static __always_inline const u64 *line_for(const struct stream *c, u32 home)
{
	return c->by_tags ? rm_tags(c->v, home) : rm_keys(c->v, home);
}

/* The same for the recent id @at. */
static __always_inline const u64 *line_of(const struct stream *c, u64 at)
{
	return RM_KEEPS_LINES ? c->s->lines[at] : line_for(c, c->s->homes[at]);
}

/* @first is a multiple of STEP, here and below. */
static __always_inline void hash_ids(struct stream *c, u64 first, u64 n)
{
	u32 *homes = c->s->homes + first % RM_RECENT, *tags = c->s->tags + first % RM_RECENT;
	const u64 *ids = c->ids + first;
	u64 i = 0;

#ifdef RM_OWN_HASH
#pragma GCC unroll 2
	for (; i + RM_GROUP <= n; i += RM_GROUP)
		c->has_sentinel |= hash_group(c->v, ids + i, homes + i, tags + i, c->by_tags);
#endif
#pragma GCC unroll 4
	for (; i < n; i++) {
		u64 hash = rm_hash(c->v->seed, ids[i]);

		homes[i] = rm_home(c->v, hash);
		if (c->by_tags)
			tags[i] = rm_tag(hash);
		if (RM_KEEPS_LINES)
			c->s->lines[first % RM_RECENT + i] = line_for(c, homes[i]);
		if (unlikely(rm_is_sentinel(ids[i])))
			c->has_sentinel = true;
	}
}

static __always_inline void prefetch_for(const struct stream *c, u32 bucket, bool by_tags)
{
	if (c->far && by_tags)
		prefetch_window(c->v, bucket);
	else if (c->far)
		rm_prefetch_bucket(c->v, bucket);
}

static __always_inline u32 first_bit(u64 mask)
{
	if (RM_WINDOW * RM_MASK_BITS == 32)
		return (u32)mask ? __builtin_ctz(mask) : 32;
	if (RM_WINDOW * RM_MASK_BITS < 32)
		return __builtin_ctz(mask | LAST_TAG << 1);
	return __builtin_ctzll(mask | LAST_TAG) + !mask;
}

/* The window's first bit for @tag, and above that its first for an empty slot; or else its end. */
static __always_inline u32 scan_tags(const struct rm_view *v, const u64 *window, u8 tag)
{
	const struct rm_window w = scan_window(window, tag);

	return first_bit(w.match) | first_bit(w.empty & real_lanes(v)) << 8;
}

/* Hash the ids from @first, up to STEP and below @end, and ask for their lines. */
static __always_inline void fetch_homes(struct stream *c, u64 first, u64 end)
{
	const u64 n = min_t(u64, end - first, STEP);
	u64 i;

	hash_ids(c, first, n);
	for (i = 0; c->far && i < n; i++) {
		const u32 home = c->s->homes[first % RM_RECENT + i];

		prefetch_for(c, home, c->by_tags);
		/* A short call leaves memory idle, so guessing is free and saves a wait. */
		if (end <= 2 * STEP && !c->by_tags)
			prefetch_for(c, rm_next_bucket(c->v, home), false);
	}
}

/*
 * Probe @n ids at home, and leave the outcomes in the scratch. Asking for the lines of as many ids
 * @ahead is woven in, since memory serves an even flow a quarter faster than bursts.
 */
static __always_inline void probe_homes(const struct stream *c, u64 first, u64 n, u64 ahead)
{
	const u64 at = first % RM_RECENT, later = (first + ahead) % RM_RECENT;
	struct rm_scratch *s = c->s;
	u64 i;

#pragma GCC unroll 8
	for (i = 0; i < n; i++) {
		if (ahead && RM_KEEPS_LINES && c->far && c->v->packed)
			rm_prefetch(line_of(c, later + i));
		else if (ahead)
			prefetch_for(c, s->homes[later + i], c->by_tags);
		s->at_home[at + i] = c->by_tags ?
					     scan_tags(c->v, line_of(c, at + i), s->tags[at + i]) :
					     match_row(c->v, s->homes[at + i], line_of(c, at + i),
						       c->ids[first + i]);
	}
}

static __always_inline group *group_at(const void *numbers)
{
	return (group *)numbers;
}

/* The mask of a group's ids, if only @left are left. */
static __always_inline u32 real_ids(u64 left)
{
	return (1U << min_t(u64, left, RM_GROUP)) - 1;
}

/* Let the ids of @mask wait for the keys of @bucket or, @for_tags, for its window. */
static __always_inline void enlist(struct stream *c, bool for_tags, u32 mask, group bucket,
				   group label)
{
	struct rm_waiters *list = for_tags ? &c->s->for_tags : &c->s->for_keys;
	const u64 count = for_tags ? c->for_tags : c->for_keys;
	const u64 more = count_of(mask);

	/* For one id at a time, a branch on a value at hand is cheaper. */
	if (RM_GROUP == 1 && !mask)
		return;
	*group_at(list->bucket + count) = compress(bucket & LESS(bucket, c->v->buckets), mask);
	*group_at(list->label + count) = compress(label, mask);
	c->for_tags += for_tags ? more : 0;
	c->for_keys += for_tags ? 0 : more;
}

/* After scan_tags(), an id waits for the bucket with its tag, or for the next window, or is absent. */
static __always_inline void sort_scanned(struct stream *c, u32 ids, group outcome, group bucket,
					 group label)
{
	const group tag = outcome & 0xff, empty = outcome >> 8;

	bucket += tag >> __builtin_ctz(8 * RM_MASK_BITS);
	enlist(c, false, mask_of(tag - empty) & ids, bucket, label);
	enlist(c, true, mask_of(EQUAL(tag, empty)) & ids, bucket, label);
}

/* Make waiters of those @ids of the group at @i that are undecided at home. Returns its rows. */
static __always_inline group sort_group(struct stream *c, u32 first, u64 i, u32 ids)
{
	static const u32 counting[] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	const struct rm_scratch *s = c->s;
	const u64 at = first % RM_RECENT + i;
	const group outcome = *group_at(s->at_home + at), home = *group_at(s->homes + at);
	const group index = *group_at(counting) + (u32)(first + i);
	const group missed = c->by_tags ? ~(group){ 0 } : LESS(outcome, 1);

	if (c->by_tags)
		sort_scanned(c, ids, outcome, home, index | *group_at(s->tags + at) << 16);
	else
		enlist(c, false, mask_of(missed) & ids, home + 1, index);
	return (outcome - 1) | missed;
}

/* Up to a period of ids, from the start of one. */
static __always_inline void sort_homes(struct stream *c, u64 first, u64 n)
{
	const u64 waiting = c->for_keys;
	s32 *rows = c->rows + first;
	u64 i, j;

#pragma GCC unroll 2
	for (i = 0; i < n / RM_GROUP * RM_GROUP; i += RM_GROUP)
		*group_at(rows + i) = sort_group(c, first, i, real_ids(RM_GROUP));
	if (i < n) {
		*group_at(c->s->outcomes) = sort_group(c, first, i, real_ids(n - i));
		for (j = 0; j < RM_GROUP && i + j < n; j++)
			rows[i + j] = c->s->outcomes[j];
	}
	c->found += c->by_tags ? 0 : n - (c->for_keys - waiting);
}

static __always_inline void decide(struct stream *c, u32 i, s32 row)
{
	c->rows[i] = row;
	c->found += row >= 0;
}

/* An id that is not in its bucket goes on if that is full. */
static __always_inline void round_of_keys(struct stream *c)
{
	struct rm_scratch *s = c->s;
	struct rm_waiters *list = &s->for_keys;
	const u64 count = c->for_keys;
	u64 j;

	for (j = 0; j < count; j++) {
		const u32 bucket = list->bucket[j], i = (u16)list->label[j];
		const u32 word = match_row(c->v, bucket, rm_keys(c->v, bucket), c->ids[i]);

		s->outcomes[j] = word | (is_full(c->v, bucket) ^ 1);
		decide(c, i, rm_row_of(word));
	}
	for (c->for_keys = 0, j = 0; j < count; j += RM_GROUP)
		enlist(c, c->by_tags,
		       mask_of(EQUAL(*group_at(s->outcomes + j), 0)) & real_ids(count - j),
		       *group_at(list->bucket + j) + 1, *group_at(list->label + j));
}

static __always_inline void round_of_tags(struct stream *c)
{
	struct rm_scratch *s = c->s;
	const struct rm_waiters *list = &s->for_tags;
	const u64 count = c->for_tags;
	u64 j;

	for (j = 0; j < count; j++)
		s->outcomes[j] =
			scan_tags(c->v, rm_tags(c->v, list->bucket[j]), list->label[j] >> 16);
	for (c->for_tags = 0, j = 0; j < count; j += RM_GROUP)
		sort_scanned(c, real_ids(count - j), *group_at(s->outcomes + j),
			     *group_at(list->bucket + j), *group_at(list->label + j));
}

/* Take each waiter a step further. */
static __always_inline void run_round(struct stream *c)
{
	round_of_keys(c);
	if (c->by_tags)
		round_of_tags(c);
}

/* Fetch what each waiter needs next or, to look further, the bucket @depth after that. */
static __always_inline void prefetch_waiters(const struct stream *c, u32 depth)
{
	const u32 *buckets = c->s->for_keys.bucket, last = c->v->buckets - 1;
	u64 j;

	for (j = 0; c->far && j < c->for_keys; j++)
		prefetch_for(c, depth ? min(buckets[j] + depth, last) : buckets[j], false);
	for (j = 0; c->far && j < c->for_tags; j++)
		prefetch_for(c, c->s->for_tags.bucket[j], true);
}

static __always_inline void finish_waiters(struct stream *c)
{
	const struct rm_waiters *keys = &c->s->for_keys, *tags = &c->s->for_tags;
	const u32 depth = c->by_tags ? 0 : DEPTH;
	u64 j;

	for (j = 1; j <= depth; j++)
		prefetch_waiters(c, j);
	for (j = 0; c->for_keys + c->for_tags >= MIN_WAITERS && j < MAX_ROUNDS; j++) {
		run_round(c);
		prefetch_waiters(c, depth);
	}
	for (j = 0; j < c->for_keys; j++) {
		const u16 i = keys->label[j];

		decide(c, i, walk_keys(c->v, keys->bucket[j], c->ids[i]));
	}
	for (j = 0; j < c->for_tags; j++) {
		const u16 i = tags->label[j];

		decide(c, i,
		       rm_load_row(
			       rm_probe(c->v, tags->bucket[j], tags->label[j] >> 16, c->ids[i])));
	}
	c->for_keys = 0;
	c->for_tags = 0;
}

static __always_inline void run_stream(struct stream *c, u64 n)
{
	const u64 ahead = c->far ? AHEAD : STEP;
	u64 first, i;

	for (i = 0; i < min(n, ahead); i += STEP)
		fetch_homes(c, i, n);
	for (first = 0; first < n; first += PERIOD) {
		const u64 end = min(n, first + PERIOD);

		for (i = first; i < end && i + ahead + STEP <= n; i += STEP) {
			hash_ids(c, i + ahead, STEP);
			probe_homes(c, i, STEP, ahead);
		}
		for (; i < end; i += STEP) {
			if (i + ahead < n)
				fetch_homes(c, i + ahead, n);
			probe_homes(c, i, min_t(u64, n - i, STEP), 0);
		}
		run_round(c);
		sort_homes(c, first, end - first);
		prefetch_waiters(c, 0);
		if (end == n || unlikely(c->for_keys + c->for_tags > MAX_WAITERS))
			finish_waiters(c);
	}
}

struct job {
	const struct rm_table *t;
	u64 version;
	const u64 *ids;
	s32 *rows;
	struct rm_scratch *s;
	u32 n;
};

static noinline_for_stack s32 find_sentinel(const struct rm_table *t, u64 version, u64 id)
{
	const struct rm_view v = rm_view_as(t, version, t->packed);

	return rm_load_row(rm_find(t, &v, id));
}

static __always_inline u32 look_up_as(const struct job *job, bool packed, bool by_tags, bool far)
{
	const struct rm_view v = rm_view_as(job->t, job->version, packed);
	struct stream c = { &v, by_tags, far, .ids = job->ids, .rows = job->rows, .s = job->s };
	u32 i, n = job->n;

	run_stream(&c, n);
	/* A sentinel equals every empty key or every tombstone, so its result is invalid. */
	for (i = 0; unlikely(c.has_sentinel) && i < n; i++) {
		if (!rm_is_sentinel(c.ids[i]))
			continue;
		c.found -= c.rows[i] >= 0;
		decide(&c, i, find_sentinel(job->t, job->version, c.ids[i]));
	}
	return c.found;
}

/* Each path is a function of its own, or they would compete for registers. */
static noinline_for_stack u32 cached_hits(const struct job *job)
{
	return look_up_as(job, true, false, false);
}

static noinline_for_stack u32 packed_hits(const struct job *job)
{
	return look_up_as(job, true, false, true);
}

static noinline_for_stack u32 packed_misses(const struct job *job)
{
	return look_up_as(job, true, true, true);
}

static noinline_for_stack u32 separate_hits(const struct job *job)
{
	return look_up_as(job, false, false, true);
}

static noinline_for_stack u32 separate_misses(const struct job *job)
{
	return look_up_as(job, false, true, true);
}

static u32 lookup_chunk(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows,
			struct rm_scratch *s, bool misses)
{
	struct job job = { t, 0, ids, rows, s, n };
	u32 found;

#ifdef RM_LOOKUP_WHEN_FAR
	if (rm_view_as(t, rm_read_begin(t), t->packed).buckets > CACHED_BUCKETS)
		return RM_LOOKUP_WHEN_FAR.chunk(t, ids, n, rows, s, misses);
#endif
	do {
		job.version = rm_read_begin(t);
		if (!t->packed && misses)
			found = separate_misses(&job);
		else if (!t->packed)
			found = separate_hits(&job);
		else if (misses)
			found = packed_misses(&job);
		else if (rm_view_as(t, job.version, true).buckets > CACHED_BUCKETS)
			found = packed_hits(&job);
		else
			found = cached_hits(&job);
	} while (rm_read_retry(t, job.version));

	return found;
}

/*
 * The rest is for calls of fewer than RM_FEW ids, whose cost is how often they wait for
 * memory. The fewer instructions a call for one id has, the more calls the processor overlaps, so
 * such a call first tries the likeliest case with nothing else in its way.
 */

static __always_inline u32 home_of(const struct rm_view *v, u64 id)
{
	return rm_home(v, rm_hash(v->seed, id));
}

static __always_inline bool ruled_out(const struct rm_view *v, u64 id)
{
	return !may_have(v, home_of(v, id), rm_tag(rm_hash(v->seed, id)));
}

static __always_inline u32 probe_few(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows,
				     bool packed, bool by_tags)
{
	u32 i, found;
	u64 version;

	do {
		struct rm_view v;

		version = rm_read_begin(t);
		v = rm_view_as(t, version, packed);
		for (i = 0; i < n; i++) {
			u32 home = home_of(&v, ids[i]);

			rows[i] = home;
			if (by_tags) {
				prefetch_window(&v, home);
			} else {
				rm_prefetch_bucket(&v, home);
				rm_prefetch_bucket(&v, rm_next_bucket(&v, home));
			}
		}
		for (found = 0, i = 0; i < n; i++) {
			if (unlikely(rm_is_sentinel(ids[i])))
				rows[i] = find_sentinel(t, version, ids[i]);
			else if (!by_tags)
				rows[i] = walk_keys(&v, rows[i], ids[i]);
			else if (ruled_out(&v, ids[i]))
				rows[i] = -1;
			else
				rows[i] = rm_load_row(rm_find(t, &v, ids[i]));
			found += rows[i] >= 0;
		}
	} while (rm_read_retry(t, version));
	return found;
}

static noinline_for_stack u32 several_hits(const struct rm_table *t, const u64 *ids, u32 n,
					   s32 *rows)
{
	return t->packed ? probe_few(t, ids, n, rows, true, false) :
			   probe_few(t, ids, n, rows, false, false);
}

static noinline_for_stack u32 several_misses(const struct rm_table *t, const u64 *ids, u32 n,
					     s32 *rows)
{
	return t->packed ? probe_few(t, ids, n, rows, true, true) :
			   probe_few(t, ids, n, rows, false, true);
}

static __always_inline bool is_at_home(const struct rm_table *t, u64 id, s32 *row, bool packed)
{
	u64 version = rm_read_begin(t);
	const struct rm_view v = rm_view_as(t, version, packed);
	u32 home = home_of(&v, id);
	s32 word;

	/* Most versions of match_row() would ask for this line only once the keys had come. */
	if (!packed)
		rm_prefetch(rm_rows(&v, home));
	word = match_row(&v, home, rm_keys(&v, home), id);
	*row = word - 1U;
	return word > 0 && !rm_read_retry(t, version);
}

static __always_inline bool is_absent(const struct rm_table *t, u64 id, bool packed)
{
	u64 version = rm_read_begin(t);
	const struct rm_view v = rm_view_as(t, version, packed);

	return ruled_out(&v, id) && !rm_read_retry(t, version);
}

static u32 few_hits(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows)
{
	if (n == 1 && likely(!rm_is_sentinel(*ids)) &&
	    likely(t->packed ? is_at_home(t, *ids, rows, true) : is_at_home(t, *ids, rows, false)))
		return 1;
	return several_hits(t, ids, n, rows);
}

static u32 few_misses(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows)
{
	if (n == 1 && likely(!rm_is_sentinel(*ids)) &&
	    likely(t->packed ? is_absent(t, *ids, true) : is_absent(t, *ids, false))) {
		*rows = -1;
		return 0;
	}
	return several_misses(t, ids, n, rows);
}

const struct rm_lookup RM_LOOKUP = {
	.name = RM_LOOKUP_NAME,
	.few = few_hits,
	.few_misses = few_misses,
	.chunk = lookup_chunk,
};
