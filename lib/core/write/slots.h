/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Finding the slots of many ids, with many cache misses in flight. While one id is dealt with, the
 * tags of a later one say which bucket to fetch, and the tags of a still later one are fetched.
 */
#ifndef ROWMAP_CORE_SLOTS_H
#define ROWMAP_CORE_SLOTS_H

#include "core/table/table.h"

#define RM_TAGS_AHEAD 112U
#define RM_BUCKETS_AHEAD 56U
#define RM_NEAR 6U /* so far ahead of its use, a line comes on from the second-level cache */
#define RM_IN_FLIGHT 128
#define RM_UNSURE 0xff /* in place of a lane */

/* Where an id most likely is, or will go. */
struct rm_place {
	u32 bucket;
	u8 tag;
	u8 lane;
};

/* A walk over @n ids: those that @list names or, without one, the first. */
struct rm_search {
	const u64 *ids;
	const u32 *list;
	struct rm_place *places; /* RM_IN_FLIGHT of them */
	u32 n;
};

static __always_inline void rm_fetch_tags(const struct rm_view *v, const struct rm_search *s, u32 j)
{
	const u64 hash = rm_hash(v->seed, s->ids[s->list ? s->list[j] : j]);
	struct rm_place *place = &s->places[j % RM_IN_FLIGHT];

	place->bucket = rm_home(v, hash);
	place->tag = rm_tag(hash);
	rm_prefetch(rm_tags(v, place->bucket));
	/* A probe often goes on for a few buckets. The tags are padded for that. */
	rm_prefetch(rm_tags(v, place->bucket + 3));
}

/*
 * Move past the buckets that are full and lack the tag, which they can never gain. The lane is the
 * first free one of the bucket that this stops at, or RM_UNSURE if that has the tag.
 */
static __always_inline void rm_fetch_bucket(const struct rm_view *v, const struct rm_search *s,
					    u32 j)
{
	struct rm_place *place = &s->places[j % RM_IN_FLIGHT];
	u32 bucket = place->bucket, lane = RM_UNSURE, left = v->buckets;

	do {
		u64 tags = rm_load_tags(v, bucket), empty = rm_tags_empty(v, tags);

		if (unlikely(rm_tags_matching(tags, place->tag)))
			break;
		if (likely(empty)) {
			lane = rm_first_lane(empty);
			break;
		}
		bucket = rm_walk_on(v, bucket, left);
	} while (left-- > 1);
	place->bucket = bucket;
	place->lane = lane;
	rm_prefetch_bucket(v, bucket);
}

static __always_inline void rm_start_search(const struct rm_view *v, const struct rm_search *s)
{
	u32 j;

	for (j = 0; j < min_t(u32, s->n, RM_TAGS_AHEAD); j++)
		rm_fetch_tags(v, s, j);
	for (j = 0; j < min_t(u32, s->n, RM_BUCKETS_AHEAD); j++)
		rm_fetch_bucket(v, s, j);
}

/* The place of the search's id @j. Call it for each in turn. */
static __always_inline struct rm_place rm_next_place(const struct rm_view *v,
						     const struct rm_search *s, u32 j)
{
	const struct rm_place *places = s->places;

	if (likely(j + RM_TAGS_AHEAD < s->n)) {
		rm_fetch_tags(v, s, j + RM_TAGS_AHEAD);
		__builtin_prefetch(
			rm_tags(v, places[(j + RM_BUCKETS_AHEAD + RM_NEAR) % RM_IN_FLIGHT].bucket));
	}
	if (likely(j + RM_BUCKETS_AHEAD < s->n)) {
		rm_fetch_bucket(v, s, j + RM_BUCKETS_AHEAD);
		__builtin_prefetch(rm_keys(v, places[(j + RM_NEAR) % RM_IN_FLIGHT].bucket));
	}
	return places[j % RM_IN_FLIGHT];
}

/* The row word of @id, whose slot is left in @at, or NULL. As rm_claim_key() otherwise. */
static __always_inline u32 *rm_claim_slot(const struct rm_view *v, struct rm_place *at, u64 id,
					  u32 *used)
{
	int lane = at->lane;

	/* Every slot before the one foreseen has a tag, and it is not this id's. */
	if (likely(lane != RM_UNSURE) && likely(!cmpxchg(&rm_keys(v, at->bucket)[lane], 0, id))) {
		rm_write_tag(v, at->bucket, lane, at->tag);
		++*used;
		return &rm_rows(v, at->bucket)[lane];
	}
	lane = rm_claim_key(v, &at->bucket, at->tag, id, used);
	at->lane = lane;
	return lane < 0 ? NULL : &rm_rows(v, at->bucket)[lane];
}

#endif
