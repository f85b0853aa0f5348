// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Resizing: small steps that anyone may run, with all their state in the control page.
 *
 *	IDLE -> PREPARE -> COPY -> flip the version -> RETIRE -> IDLE
 *
 * The same steps grow, shrink, and clear out erased keys. A failure at any point goes straight to
 * RETIRE, since the live buffer is whole throughout.
 *
 * Target is whole: each slot of the live buffer is copied by some step, and each row published or
 *	erased during COPY is mirrored before its writer leaves the gate. The flip holds the gate
 *	alone, so all of those are over.
 * No stale copy: a step and an assign may both write an id's row to the target, but only an erase
 *	can make those differ, and erases hold the gate alone.
 * Target fits: the room starts as what the fuller buffer has left below a load of 0.9, counting the
 *	map's size against the target, and every new id spends it.
 * Readers never wait: they use the buffer that the version names, and repeat if it moved.
 *
 * A map that evicts needs a resize now and then for ever, to clear out erased keys. If it is
 * presized, it is on standby: both buffers get their memory at creation, and retiring one only
 * zeroes it.
 */
#include "resize.h"

/*
 * A step is one extent allocated, a few retired, or this many buckets copied: each some hundreds
 * of microseconds. At one step for 512 new ids, and one allocation for a chunk of them, a doubling
 * ends before its room is spent.
 */
#define COPY_BUCKETS 2048U
#define COPY_AHEAD 32
#define RETIRE_EXTENTS 2
#define IDS_PER_STEP 512

#define MIN_GROWTH 1024

/* Only damaged counts make resize after resize give no room; this ends that. */
#define MAX_FUTILE_RESIZES 1000

#define ARRAYS 3

struct span {
	u64 start;
	u64 bytes;
};

static void list_arrays(const struct rm_table *t, u32 buffer, u64 buckets, struct span *arrays)
{
	const struct rm_buffer *b = &t->buffer[buffer];
	u64 row_bytes = t->packed ? 0 : buckets * rm_row_stride(false);

	arrays[0] = (struct span){ b->keys, rm_backing_for(buckets * RM_LINE) };
	arrays[1] = (struct span){ b->rows, rm_backing_for(row_bytes) };
	arrays[2] = (struct span){ b->tags, rm_backing_for(buckets * sizeof(u64) + RM_TAG_PAD) };
}

static u32 extents_in(const struct span *array)
{
	return rm_round_up(array->bytes, RM_EXTENT) / RM_EXTENT;
}

u64 rm_buffer_bytes(const struct rm_table *t, u32 buckets)
{
	struct span arrays[ARRAYS];

	list_arrays(t, 0, buckets, arrays);
	return arrays[0].bytes + arrays[1].bytes + arrays[2].bytes;
}

static u32 buffer_extents(const struct rm_table *t, u32 buckets)
{
	struct span arrays[ARRAYS];

	list_arrays(t, 0, buckets, arrays);
	return extents_in(&arrays[0]) + extents_in(&arrays[1]) + extents_in(&arrays[2]);
}

/* @index counts through the buffer's arrays. Empty if it is past their last extent. */
static struct span find_extent(const struct rm_table *t, u32 buffer, u32 buckets, u32 index)
{
	struct span arrays[ARRAYS];
	int i;

	list_arrays(t, buffer, buckets, arrays);
	for (i = 0; i < ARRAYS; i++) {
		u64 offset = index * RM_EXTENT;

		if (offset < arrays[i].bytes)
			return (struct span){ arrays[i].start + offset,
					      min_t(u64, arrays[i].bytes - offset, RM_EXTENT) };
		index -= extents_in(&arrays[i]);
	}
	return (struct span){ 0, 0 };
}

static int populate_extent(const struct rm_table *t, u32 buffer, u32 buckets, u32 index)
{
	struct span extent = find_extent(t, buffer, buckets, index);
	int huge = extent.bytes ? port_populate(t->port, extent.start, extent.bytes) : 0;

	if (huge < 0)
		return huge;
	rm_add(&t->ctl->resize.huge[buffer], huge);
	return 0;
}

static void retire_extent(const struct rm_table *t, u32 index)
{
	struct span extent = find_extent(t, rm_spare(t), rm_spare_view(t).buckets, index);

	if (!extent.bytes || (!t->ctl->standby && port_retire(t->port, extent.start, RM_EXTENT)))
		return;
	/* It may lack memory if a resize was abandoned. */
	if (port_populate(t->port, extent.start, extent.bytes) >= 0)
		memset(port_at(t->memory, extent.start), 0, extent.bytes);
	else
		port_retire(t->port, extent.start, RM_EXTENT);
}

/* The whole window, with any page that an overtaken reader faulted back in. */
static void retire_buffer(const struct rm_table *t, u32 buffer)
{
	const struct rm_buffer *b = &t->buffer[buffer];

	port_retire(t->port, b->keys, b->end - b->keys);
	WRITE_ONCE(t->ctl->resize.huge[buffer], 0);
}

static void pad_tags(const struct rm_table *t, u32 buffer)
{
	struct rm_view v = rm_view_as(t, buffer, t->packed);
	u64 i;

	for (i = 0; i < RM_TAG_PAD / sizeof(u64); i++)
		WRITE_ONCE(*rm_tags(&v, v.buckets + i), RM_TAG_PAD_WORD);
}

static int populate_buffer(const struct rm_table *t, u32 buffer, u32 capacity)
{
	const u32 buckets = rm_buckets_for(t->packed, capacity);
	int err = port_afford(t->port, rm_buffer_bytes(t, buckets));
	u32 i;

	for (i = 0; !err && i < buffer_extents(t, buckets); i++)
		err = populate_extent(t, buffer, buckets, i);
	return err;
}

/* With fewer slots for erased keys, resizes would cost more than the writes between them. */
static u64 least_capacity(u64 size)
{
	return size + size / 16 + 16;
}

/* The next capacity to try when there is no memory for @capacity. */
static u64 less_than(u64 capacity, u64 least)
{
	return max(least, capacity - capacity / 16 - 1);
}

static bool lacks_memory(int err)
{
	return err == -ENOSPC || err == -ENOMEM;
}

static int go_on_standby(const struct rm_table *t)
{
	const u64 ids = t->config.capacity, least = least_capacity(ids);
	u64 capacity = ids + ids / 3 + 64;

	for (;; capacity = less_than(capacity, least)) {
		int err = populate_buffer(t, 0, capacity) ?: populate_buffer(t, 1, capacity);

		if (!err)
			t->ctl->standby = capacity;
		if (!lacks_memory(err) || capacity == least)
			return err;
		retire_buffer(t, 0);
		retire_buffer(t, 1);
	}
}

int rm_start_table(const struct rm_table *t)
{
	const struct rowmap_config *c = &t->config;
	const bool presized = c->evict && (u64)c->capacity + c->reserved_rows >= c->max_rows;
	int err = presized ? go_on_standby(t) : populate_buffer(t, 0, c->capacity);

	if (err)
		return err;
	t->ctl->resize.capacity[0] = c->capacity;
	t->ctl->table.buckets[0] = rm_buckets_for(t->packed, c->capacity);
	pad_tags(t, 0);
	rm_recount_room(t);
	return 0;
}

void rm_end_standby(const struct rm_table *t)
{
	if (t->ctl->standby && !rm_resizing(t))
		retire_buffer(t, rm_spare(t));
	t->ctl->standby = 0;
}

int rm_reserve_slots(const struct rm_table *t, u64 insert_count)
{
	struct rm_control *ctl = t->ctl;
	const u64 total = (u64)ctl->ids.size + min_t(u64, insert_count, t->max_capacity);
	const u32 live = rm_live(t), huge_count = ctl->resize.huge[live];
	const u64 least = least_capacity(min_t(u64, total, t->max_rows));
	const u32 capacity =
		min_t(u64, max_t(u64, least_capacity(total), ctl->resize.capacity[live]),
		      t->max_capacity);
	int err;

	if (insert_count <= ctl->ids.room ||
	    (ctl->standby >= least && !ctl->transaction.owns_standby))
		return 0;
	err = populate_buffer(t, rm_spare(t), capacity);
	/* One rebuild is enough unless the tombstones and the new ids exceed any capacity. */
	if (!err && (total >= capacity || (ctl->standby && !ctl->transaction.owns_standby))) {
		err = populate_buffer(t, live, capacity);
		WRITE_ONCE(ctl->resize.huge[live], huge_count);
	}
	if (err) {
		if (!ctl->standby)
			retire_buffer(t, rm_spare(t));
		return err;
	}
	if (!ctl->standby)
		WRITE_ONCE(ctl->transaction.owns_standby, 1);
	WRITE_ONCE(ctl->standby, capacity);
	return 0;
}

static u32 slots_left(const struct rm_table *t, u32 buckets, u32 used)
{
	u64 limit = (u64)buckets * rm_lanes(t->packed) * 9 / 10;

	return limit > used ? limit - used : 0;
}

void rm_recount_room(const struct rm_table *t)
{
	struct rm_control *ctl = t->ctl;
	u32 capacity = ctl->resize.capacity[rm_live(t)];
	u64 used = (u64)ctl->resize.used[rm_live(t)] + ctl->probe_penalty;

	WRITE_ONCE(ctl->ids.room, capacity > used ? capacity - used : 0);
}

void rm_charge_probe(const struct rm_table *t, u32 bucket_count)
{
	/* A transaction has memory for one rebuild only. */
	if (bucket_count >= RM_LONG_PROBE && !t->ctl->transaction.kind)
		t->ctl->probe_penalty += rm_take(&t->ctl->ids.room, bucket_count / RM_LONG_PROBE);
}

static void enter_phase(const struct rm_table *t, enum rm_phase phase)
{
	WRITE_ONCE(t->ctl->resize.cursor, 0);
	WRITE_ONCE(t->ctl->resize.phase, phase);
}

void rm_abandon_resize(const struct rm_table *t)
{
	enter_phase(t, RM_RETIRE);
	rm_recount_room(t);
}

static int begin(const struct rm_table *t, u32 capacity)
{
	struct rm_control *ctl = t->ctl;
	u32 buckets = rm_buckets_for(t->packed, capacity);
	u32 live = rm_live(t), spare = rm_spare(t);
	u32 live_room, target_room;

	if (capacity > ctl->standby) {
		int err;

		/* Normally a hole already. If a damaged phase left ids there, they would come back. */
		retire_buffer(t, spare);
		err = port_afford(t->port, rm_buffer_bytes(t, buckets));
		if (err)
			return err;
	}
	/* The steps count them again. */
	WRITE_ONCE(ctl->resize.huge[spare], 0);
	WRITE_ONCE(ctl->resize.capacity[spare], capacity);
	WRITE_ONCE(ctl->table.buckets[spare], buckets);
	ctl->resize.used[spare] = 0;
	live_room = slots_left(t, ctl->table.buckets[live], ctl->resize.used[live]);
	target_room = slots_left(t, buckets, ctl->ids.size);
	WRITE_ONCE(ctl->ids.room, min(live_room, target_room));
	enter_phase(t, RM_PREPARE);
	return 0;
}

/* Is there memory for the resize after one to @capacity too, once the live buffer has gone? */
static bool can_be_repeated(const struct rm_table *t, u64 capacity)
{
	const u64 bytes = rm_buffer_bytes(t, rm_buckets_for(t->packed, capacity));

	return !port_afford(t->port,
			    2 * bytes - min(bytes, rm_buffer_bytes(t, rm_live_view(t).buckets)));
}

static int grow(const struct rm_table *t)
{
	const u64 now = t->ctl->resize.capacity[rm_live(t)];
	const u64 least = min_t(u64, least_capacity(t->ctl->ids.size), t->max_capacity);
	u64 capacity = min_t(u64, max_t(u64, 2 * now, MIN_GROWTH),
			     now < t->max_rows ? t->max_rows : t->max_capacity);

	if (t->ctl->standby >= least)
		return begin(t, min(t->ctl->standby, t->max_capacity));
	rm_end_standby(t);
	/* If a quarter of the capacity is erased keys, clearing them out makes room enough. */
	if (now >= MIN_GROWTH && t->ctl->ids.size <= now / 4 * 3)
		capacity = min_t(u64, now, t->max_capacity);
	/* A map that only clears out erased keys must do so again and again. */
	if (capacity <= now || now >= t->max_rows)
		while (capacity > least && !can_be_repeated(t, capacity))
			capacity = less_than(capacity, least);
	return begin(t, capacity);
}

int rm_find_slots(const struct rm_table *t, u32 *futile)
{
	if (t->ctl->ids.room)
		return 0;
	if (rm_resizing(t))
		return 1;
	return ++*futile > MAX_FUTILE_RESIZES ? -EUCLEAN : grow(t);
}

int rm_resize(const struct rm_table *t, u64 capacity, u64 *version)
{
	int err = port_enter(t->port, RM_ALONE);

	if (err)
		return err;
	if (t->ctl->table.sealed)
		err = -EROFS;
	else if (t->ctl->transaction.kind)
		err = -EREMOTE;
	else if (!capacity || capacity < t->ctl->ids.size)
		err = -ERANGE;
	else if (rm_resizing(t))
		err = -EBUSY;
	/* Whoever shrinks a map wants its memory back. */
	if (!err && capacity < t->config.capacity)
		rm_end_standby(t);
	if (!err)
		err = begin(t, min_t(u64, capacity, t->max_rows));
	*version = t->ctl->table.version + 1;
	port_leave(t->port, RM_ALONE);
	return err;
}

static u32 spare_extents(const struct rm_table *t)
{
	return buffer_extents(t, rm_spare_view(t).buckets);
}

static int prepare_step(const struct rm_table *t)
{
	u32 cursor = t->ctl->resize.cursor;
	int err = populate_extent(t, rm_spare(t), rm_spare_view(t).buckets, cursor);

	if (err)
		return err;
	WRITE_ONCE(t->ctl->resize.cursor, cursor + 1);
	if (cursor + 1 >= spare_extents(t)) {
		pad_tags(t, rm_spare(t));
		enter_phase(t, RM_COPY);
	}
	return 0;
}

/* A bit for each slot with a row, in up to 8 buckets. One only claimed is left to its writer. */
static __always_inline u64 slots_to_copy(const struct rm_view *v, u32 first, u32 end)
{
	const u32 lanes = rm_lanes(v->packed);
	u32 bucket, lane;
	u64 slots = 0;

	for (bucket = end; bucket-- > first;) {
		const u32 *rows = rm_rows(v, bucket);

		slots <<= 8 - lanes;
#pragma GCC unroll 8
		for (lane = 1; lane <= lanes; lane++)
			slots += slots + ((s32)READ_ONCE(rows[lanes - lane]) > 0);
	}
	return slots;
}

/* The processor's own prefetching stops at the end of each small page. Returns @end. */
static __always_inline u64 prefetch_buckets(const struct rm_view *v, u64 first, u64 end)
{
	/* A target many times larger gets ids in few of its buckets. */
	for (first = max(first + 64, end) - 64; first < min_t(u64, end, v->buckets); first++) {
		__builtin_prefetch(rm_keys(v, first));
		if (!v->packed)
			__builtin_prefetch(rm_rows(v, first));
		if (!(first % 8))
			__builtin_prefetch(rm_tags(v, first));
	}
	return end;
}

/* Which slots have rows is hard to predict, so that is worked out first, without a branch. */
static __always_inline void copy_buckets(const struct rm_table *t, u32 first, u32 end, bool packed)
{
	const struct rm_view live = rm_view_as(t, rm_live(t), packed);
	const struct rm_view target = rm_view_as(t, rm_spare(t), packed);
	/* Homes keep their order, so a bucket's copies go to its number times this, over 2^24. */
	const u64 scale = ((u64)target.buckets << 24) / live.buckets;
	u64 ahead = first * scale >> 24;
	u32 used = 0;

	for (; first < end; first += 8) {
		u64 slots = slots_to_copy(&live, first, min(first + 8, end));

		prefetch_buckets(&live, first + COPY_AHEAD, first + COPY_AHEAD + 8);
		ahead = prefetch_buckets(&target, ahead, (first + COPY_AHEAD) * scale >> 24);
		for (; slots; slots &= slots - 1) {
			const u32 slot = __builtin_ctzll(slots), bucket = first + slot / 8;
			/* Pairs with publish(): a row is never seen without its key. */
			const u32 word = smp_load_acquire(&rm_rows(&live, bucket)[slot % 8]);

			rm_mirror(&target, READ_ONCE(rm_keys(&live, bucket)[slot % 8]), word,
				  &used);
		}
	}
	rm_add(&t->ctl->resize.used[rm_spare(t)], used);
}

/* May share the gate. False if no bucket is left to take. */
static bool copy_step(const struct rm_table *t)
{
	u32 buckets = rm_live_view(t).buckets;
	u32 first, end;

	do {
		first = READ_ONCE(t->ctl->resize.cursor);
		if (first >= buckets)
			return false;
		end = first + min(buckets - first, COPY_BUCKETS);
	} while (cmpxchg(&t->ctl->resize.cursor, first, end) != first);

	if (t->packed)
		copy_buckets(t, first, end, true);
	else
		copy_buckets(t, first, end, false);
	return true;
}

static int flip(const struct rm_table *t)
{
	/* Only damaged counts let the target pass its load limit, and it may then lack ids. */
	if (t->ctl->resize.used[rm_spare(t)] > slots_left(t, rm_spare_view(t).buckets, 0))
		return -EUCLEAN;

	/* Pairs with rm_read_begin(). */
	smp_store_release(&t->ctl->table.version, t->ctl->table.version + 1);
	/* Pairs with rm_read_retry(): the old buffer goes only after the version has moved. */
	smp_wmb();
	t->ctl->probe_penalty = 0;
	rm_abandon_resize(t);
	return 0;
}

static void retire_step(const struct rm_table *t)
{
	u32 cursor = t->ctl->resize.cursor;
	u32 i;

	for (i = 0; i < RETIRE_EXTENTS; i++)
		retire_extent(t, cursor + i);
	if ((u64)cursor + RETIRE_EXTENTS < spare_extents(t)) {
		WRITE_ONCE(t->ctl->resize.cursor, cursor + RETIRE_EXTENTS);
		return;
	}
	if (!t->ctl->standby)
		retire_buffer(t, rm_spare(t));
	enter_phase(t, RM_IDLE);
}

static int step_alone(const struct rm_table *t)
{
	int err = 0;

	switch (t->ctl->resize.phase) {
	case RM_IDLE:
		break;
	case RM_PREPARE:
		err = prepare_step(t);
		break;
	case RM_COPY:
		if (!copy_step(t))
			err = flip(t);
		break;
	default:
		retire_step(t);
	}
	if (!err)
		return rm_resizing(t);
	/* Only the caller is dying, and another can repeat its step. */
	if (err == -EINTR)
		return err;

	/* Whoever is told of the failure should also find its memory given back. */
	retire_buffer(t, rm_spare(t));
	enter_phase(t, RM_IDLE);
	rm_recount_room(t);
	return err;
}

/* @how is RM_TRY or 0. */
static int step(const struct rm_table *t, int how)
{
	int ret;

	if (READ_ONCE(t->ctl->resize.phase) == RM_COPY) {
		ret = port_enter(t->port, RM_SHARED | how);
		if (ret)
			return ret;
		ret = t->ctl->resize.phase == RM_COPY && copy_step(t);
		port_leave(t->port, RM_SHARED);
		if (ret)
			return ret;
	}

	ret = port_enter(t->port, RM_ALONE | how);
	if (ret)
		return ret;
	ret = step_alone(t);
	port_leave(t->port, RM_ALONE);
	return ret;
}

int rm_step(const struct rm_table *t)
{
	int err = port_yield();

	return err ? err : step(t, 0);
}

/* A step that fails may abandon its resize. The writer that then runs out of room is told. */
void rm_advance(const struct rm_table *t, u32 ids)
{
	u32 steps = (ids + IDS_PER_STEP - 1) / IDS_PER_STEP;

	/* Memory that a virtual machine has never touched takes milliseconds an extent. */
	if (READ_ONCE(t->ctl->resize.phase) == RM_PREPARE)
		steps = min(steps, 1U);
	if (!ids && rm_resizing(t))
		step(t, RM_TRY);
	while (steps-- && rm_resizing(t) && step(t, 0) > 0)
		;
}

int rm_finish_retiring(const struct rm_table *t)
{
	int ret = 1;

	while (ret > 0 && READ_ONCE(t->ctl->resize.phase) == RM_RETIRE)
		ret = rm_step(t);
	return min(ret, 0);
}

u32 rm_capacity(const struct rm_table *t, u64 *version)
{
	u32 capacity;

	do {
		*version = rm_read_begin(t);
		capacity = READ_ONCE(t->ctl->resize.capacity[*version & 1]);
	} while (rm_read_retry(t, *version));
	return capacity;
}

void rm_resize_position(const struct rm_table *t, u64 *done, u64 *total)
{
	u64 prepare = spare_extents(t);
	u64 copy = rm_live_view(t).buckets / COPY_BUCKETS + 1;
	u64 cursor = READ_ONCE(t->ctl->resize.cursor);

	*total = prepare + copy;
	switch (READ_ONCE(t->ctl->resize.phase)) {
	case RM_PREPARE:
		*done = min(cursor, prepare);
		break;
	case RM_COPY:
		*done = prepare + min(cursor / COPY_BUCKETS, copy);
		break;
	default:
		*done = *total;
	}
}
