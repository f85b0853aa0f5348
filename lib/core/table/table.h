/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * One buffer as a hash table: the hash, the slots and the scalar probe.
 *
 * A slot is bucket * 8 + lane in both layouts, which differ only in strides; the packed one leaves
 * lanes 5 to 7 unused, and the last word of each line 0.
 * Probing is linear from lane 0 of the home bucket, so buckets fill in order.
 *
 *	key	the id; 0 is an empty slot. An erase replaces it by RM_TOMBSTONE. A slot never gets a
 *		second id before the buffer is retired, so a reader cannot pair a key with another's row.
 *	row	the row plus one; 0 if the id is absent; RM_CLAIMED while a writer fetches one.
 *	tag	seven bits of the key's hash under RM_TAG_USED; 0 if empty, or not written yet.
 *
 * All-zero memory is thus an empty table, which is what a reader finds in a retired buffer.
 */
#ifndef ROWMAP_CORE_TABLE_H
#define ROWMAP_CORE_TABLE_H

#include "core/image/image.h"

#define RM_CLAIMED 0x80000000U
#define RM_TOMBSTONE (1ULL << 63)
#define RM_TAG_USED 0x80
#define RM_TAG_SHIFT 25
#define RM_BYTES(byte) (0x0101010101010101ULL * (byte))

/* Neither empty nor any key's tag, so a window that runs off the end decides nothing by it. */
#define RM_TAG_PAD_WORD RM_BYTES(1)

#define RM_RECENT 512
#define RM_WAITERS 768

/* Ids that a lookup has not decided yet, each with the bucket that it goes on from. */
struct rm_waiters {
	u32 bucket[RM_WAITERS];
	u32 label[RM_WAITERS]; /* the id's index in the call, under its tag */
};

/* Working memory for one chunk; too large for a kernel stack, so the caller provides it. */
struct rm_scratch {
	union {
		struct { /* of a write */
			u32 bucket[RM_CHUNK];
			u32 list[RM_CHUNK];
			u32 taken[RM_CHUNK];
			u8 lane[RM_CHUNK];
		};
		struct { /* of a lookup */
			u32 homes[RM_RECENT]; /* these three by index, modulo their length */
			const u64 *lines[RM_RECENT];
			u32 tags[RM_RECENT];
			u32 at_home[RM_RECENT];
			u32 outcomes[RM_WAITERS];
			struct rm_waiters for_keys;
			struct rm_waiters for_tags;
		};
	};
} __aligned(8);

/* A buffer at one moment. Kept in registers, where a constant @packed makes the strides constant. */
struct rm_view {
	struct rm_memory memory;
	u64 keys;
	u64 rows;
	u64 tags;
	u64 seed;
	u32 buckets;
	bool packed;
};

static __always_inline struct rm_view rm_view_as(const struct rm_table *t, u64 version, bool packed)
{
	const struct rm_buffer *buffer = &t->buffer[version & 1];
	u32 buckets = READ_ONCE(t->ctl->table.buckets[version & 1]);

	return (struct rm_view){
		.memory = t->memory,
		.keys = buffer->keys,
		.rows = packed ? buffer->keys + rm_lanes(true) * sizeof(u64) : buffer->rows,
		.tags = buffer->tags,
		.seed = t->seed,
		.buckets = min(buckets, t->max_buckets),
		.packed = packed,
	};
}

/* These four are for use inside the gate, where the version cannot move. */
static inline u32 rm_live(const struct rm_table *t)
{
	return READ_ONCE(t->ctl->table.version) & 1;
}

static inline u32 rm_spare(const struct rm_table *t)
{
	return !rm_live(t);
}

static __always_inline struct rm_view rm_live_view(const struct rm_table *t)
{
	return rm_view_as(t, rm_live(t), t->packed);
}

static __always_inline struct rm_view rm_spare_view(const struct rm_table *t)
{
	return rm_view_as(t, rm_spare(t), t->packed);
}

static inline bool rm_is_sealed(const struct rm_table *t)
{
	/* Pairs with the release that seals it: a map seen sealed is seen whole. */
	return smp_load_acquire(&t->ctl->table.sealed);
}

/* Outside the gate, what was read of a buffer counts only if the version stood still meanwhile. */
static __always_inline u64 rm_read_begin(const struct rm_table *t)
{
	/* Pairs with the release in flip(): the new buffer is seen whole. */
	return smp_load_acquire(&t->ctl->table.version);
}

static __always_inline bool rm_read_retry(const struct rm_table *t, u64 version)
{
	/* Pairs with the barrier in flip(): whoever saw the old buffer go sees the new version. */
	smp_rmb();
	return READ_ONCE(t->ctl->table.version) != version;
}

/* Multiplying keeps hashes in order at any size, so a resize streams through both buffers. */
static __always_inline u32 rm_home(const struct rm_view *v, u64 hash)
{
	return (hash >> 32) * v->buckets >> 32;
}

static __always_inline u8 rm_tag(u64 hash)
{
	return hash >> RM_TAG_SHIFT | RM_TAG_USED;
}

static __always_inline u32 rm_next_bucket(const struct rm_view *v, u32 bucket)
{
	return bucket + 1 < v->buckets ? bucket + 1 : 0;
}

static __always_inline u64 *rm_keys(const struct rm_view *v, u64 bucket)
{
	return port_at(v->memory, v->keys + bucket * RM_LINE);
}

static __always_inline u32 *rm_rows(const struct rm_view *v, u64 bucket)
{
	return port_at(v->memory, v->rows + bucket * rm_row_stride(v->packed));
}

/* A bucket's tags are one word, with lane 0 in its low byte. */
static __always_inline u64 *rm_tags(const struct rm_view *v, u64 bucket)
{
	return port_at(v->memory, v->tags + bucket * sizeof(u64));
}

/* The row that a row word stands for, or -1. */
static __always_inline s32 rm_row_of(u32 word)
{
	return max_t(s32, word, 0) - 1;
}

/* The top bit of each byte of @tags that equals @tag, and rarely of a used byte after one. */
static __always_inline u64 rm_tags_matching(u64 tags, u8 tag)
{
	u64 x = tags ^ RM_BYTES(tag);

	return (x - RM_BYTES(1)) & ~x & RM_BYTES(0x80);
}

static __always_inline u64 rm_tags_empty(const struct rm_view *v, u64 tags)
{
	return ~tags & (RM_BYTES(RM_TAG_USED) >> 8 * (8 - rm_lanes(v->packed)));
}

static __always_inline u32 rm_first_lane(u64 bytes)
{
	return __builtin_ctzll(bytes) / 8;
}

static __always_inline u64 rm_load_tags(const struct rm_view *v, u32 bucket)
{
	/* Pairs with rm_write_tag(): whoever sees a tag sees its key. */
	return smp_load_acquire(rm_tags(v, bucket));
}

static __always_inline void rm_write_tag(const struct rm_view *v, u32 bucket, u32 lane, u8 tag)
{
	port_or_release(rm_tags(v, bucket), (u64)tag << 8 * lane);
}

/* The lane of @id among the slots of @bucket that have its tag, or -1. */
static __always_inline int rm_match_tagged(const struct rm_view *v, u32 bucket, u64 tags, u8 tag,
					   u64 id)
{
	u64 match;

	for (match = rm_tags_matching(tags, tag); match; match &= match - 1)
		if (READ_ONCE(rm_keys(v, bucket)[rm_first_lane(match)]) == id)
			return rm_first_lane(match);
	return -1;
}

/*
 * The next bucket of a probe that has @left to go. A writer that knows the seed can build a run as
 * long as the table, so the module must not walk one without letting others run.
 */
static __always_inline u32 rm_walk_on(const struct rm_view *v, u32 bucket, u32 left)
{
	if (unlikely(!(left % 4096)))
		port_yield();
	return rm_next_bucket(v, bucket);
}

/* The ids 0 and RM_TOMBSTONE have no slot. Their row words are in the control page. */
static __always_inline bool rm_is_sentinel(u64 id)
{
	return !(id << 1);
}

static __always_inline u32 *rm_get_sentinel_word(const struct rm_table *t, u64 id)
{
	return id ? &t->ctl->tombstone_row : &t->ctl->table.zero_row;
}

static __always_inline bool rm_is_tombstone(const struct rm_table *t, u64 key)
{
	return key == RM_TOMBSTONE && !t->needs_upgrade;
}

/* With the gate held alone: remove the id from a slot whose row word is 0. */
static __always_inline void rm_write_tombstone(const struct rm_view *v, u32 bucket, u32 lane)
{
	const u64 tag = rm_tag(rm_hash(v->seed, RM_TOMBSTONE));
	u64 *tags = rm_tags(v, bucket);

	WRITE_ONCE(rm_keys(v, bucket)[lane], RM_TOMBSTONE);
	WRITE_ONCE(*tags, (*tags & ~(0xffULL << 8 * lane)) | tag << 8 * lane);
}

/* The lane of @id, or -1, probing from *@bucket and leaving it at the slot's. Not for a sentinel. */
static __always_inline int rm_find_lane(const struct rm_view *v, u32 *bucket, u8 tag, u64 id)
{
	u32 left;

	for (left = v->buckets; left; left--) {
		u64 tags = rm_load_tags(v, *bucket);
		int lane = rm_match_tagged(v, *bucket, tags, tag, id);

		if (lane >= 0 || rm_tags_empty(v, tags))
			return lane;
		*bucket = rm_walk_on(v, *bucket, left);
	}
	return -1;
}

/* The row word of such an @id, or NULL. */
static __always_inline u32 *rm_probe(const struct rm_view *v, u32 bucket, u8 tag, u64 id)
{
	const int lane = rm_find_lane(v, &bucket, tag, id);

	return lane < 0 ? NULL : &rm_rows(v, bucket)[lane];
}

/* The row word of any id, or NULL. */
static __always_inline u32 *rm_find(const struct rm_table *t, const struct rm_view *v, u64 id)
{
	u64 hash = rm_hash(v->seed, id);

	if (unlikely(!id || rm_is_tombstone(t, id)))
		return rm_get_sentinel_word(t, id);
	return rm_probe(v, rm_home(v, hash), rm_tag(hash), id);
}

static __always_inline s32 rm_load_row(const u32 *word)
{
	return word ? rm_row_of(READ_ONCE(*word)) : -1;
}

/*
 * Find or make the slot of @id, which is no sentinel, probing from *@bucket and leaving it at the slot's.
 * Returns the lane, or -1 if the buffer is full, which only damage can cause. Adds a new slot to
 * *@used.
 *
 * A slot with no tag is judged from the one value that the exchange returns. If another writer has
 * it, its tag is written here too: a scan stops at a missing tag, and would stop short of @id.
 */
static __always_inline int rm_claim_key(const struct rm_view *v, u32 *bucket, u8 tag, u64 id,
					u32 *used)
{
	u32 left;

	for (left = v->buckets; left; left--) {
		u64 tags = rm_load_tags(v, *bucket);
		int lane = rm_match_tagged(v, *bucket, tags, tag, id);
		u64 empty;

		if (unlikely(lane >= 0))
			return lane;
		for (empty = rm_tags_empty(v, tags); empty; empty &= empty - 1) {
			u64 key;

			lane = rm_first_lane(empty);
			key = cmpxchg(&rm_keys(v, *bucket)[lane], 0, id);
			if (likely(!key || key == id)) {
				rm_write_tag(v, *bucket, lane, tag);
				*used += !key;
				return lane;
			}
			rm_write_tag(v, *bucket, lane, rm_tag(rm_hash(v->seed, key)));
		}
		*bucket = rm_walk_on(v, *bucket, left);
	}
	return -1;
}

/* Give @id, which is no sentinel, the row word @word in the target of a resize. */
static __always_inline void rm_mirror(const struct rm_view *target, u64 id, u32 word, u32 *used)
{
	u64 hash = rm_hash(target->seed, id);
	u32 bucket = rm_home(target, hash);
	int lane = rm_claim_key(target, &bucket, rm_tag(hash), id, used);

	if (likely(lane >= 0))
		WRITE_ONCE(rm_rows(target, bucket)[lane], word);
}

/* Into the second-level cache, which can have many more lines in flight than the first. */
static __always_inline void rm_prefetch(const void *line)
{
	__builtin_prefetch(line, 0, 1);
}

static __always_inline void rm_prefetch_bucket(const struct rm_view *v, u32 bucket)
{
	rm_prefetch(rm_keys(v, bucket));
	if (!v->packed)
		rm_prefetch(rm_rows(v, bucket));
}

#endif
