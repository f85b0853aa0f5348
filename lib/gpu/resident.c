// SPDX-License-Identifier: MIT
#include "core/rows/vector.h"
#include "map/notes.h"
#include "resident.h"

#define LEAST_SECTORS 64

/* A store writes the rows of two fields at once. */
static u32 unknown_count(const struct rm_table *t)
{
	return rm_round_up(rm_field_count(t), 2);
}

static u64 state_bytes(const struct rm_table *t)
{
	return RM_UNKNOWN_AT + unknown_count(t) * sizeof(struct rm_unknown_rows);
}

static u64 table_bytes(u32 sectors)
{
	return (u64)sectors * RM_SECTOR_BYTES;
}

u64 rm_resident_device_bytes(const struct rm_resident *r)
{
	return state_bytes(r->t) + table_bytes(r->descriptor.sectors) +
	       (r->vectors.reserved ? r->vectors.bytes : 0);
}

u64 rm_resident_pinned_bytes(const struct rm_resident *r)
{
	return r->pinned ? r->vectors.bytes + r->cells.bytes + r->journal.bytes : 0;
}

struct rm_hash_table rm_resident_table(const struct rm_resident *r)
{
	return (struct rm_hash_table){ r->descriptor.table, r->t->seed, r->descriptor.sectors };
}

static int describe(struct rm_resident *r, struct rm_descriptor descriptor)
{
	const int err = rm_queue_store(&r->queue, r->state, &descriptor);

	if (!err)
		r->descriptor = descriptor;
	return err;
}

static int alloc_zeros(struct rm_resident *r, cu_address *address, u64 bytes)
{
	struct rm_queue *q = &r->queue;
	const int err = rm_cu(cuMemAlloc, address, bytes);

	if (err) {
		*address = 0;
		return rm_explain_memory(q->device, err, bytes, "the mirror's table");
	}
	return rm_begin_changes(q) ?: rm_cu(cuMemsetD8Async, *address, 0, bytes, q->stream);
}

static int free_retired(struct rm_resident *r)
{
	const int err = r->retired ? rm_drain_queue(&r->queue) : 0;

	if (r->retired && !err) {
		rm_cuda.cuMemFree(r->retired);
		r->retired = 0;
	}
	return err;
}

static int replace_table(struct rm_resident *r, u64 capacity)
{
	const u32 sectors = rm_round_up(max_t(u64, capacity, LEAST_SECTORS), 2);
	const struct rm_descriptor old = r->descriptor;
	struct rm_rehash_args args = { .old = old.table, .old_slots = 2ULL * old.sectors };
	cu_address table;
	int err = free_retired(r);

	if (err)
		return err;
	err = alloc_zeros(r, &table, table_bytes(sectors));

	args.table = (struct rm_hash_table){ table, r->t->seed, sectors };
	if (!err && old.table)
		err = rm_queue_change(&r->queue, RM_KERNEL_rehash, args.old_slots, &args);
	if (!err)
		err = describe(r, (struct rm_descriptor){ table, sectors, old.vector_rows });
	r->retired = err ? table : old.table;
	return free_retired(r) ?: err;
}

/* Even a map that is full keeps three slots in five free, so that a search mostly reads one sector. */
static u64 roomy(const struct rm_table *t, u64 ids, u64 spare)
{
	return min(ids + spare, t->max_rows + t->max_rows / 4ULL);
}

int rm_room_for_ids(struct rm_resident *r, u64 ids)
{
	return ids <= rm_resident_capacity(r) ? 0 : replace_table(r, roomy(r->t, ids, ids / 2));
}

static u32 readable_rows(const struct rm_resident *r, u32 backed)
{
	const u64 rows = min_t(u64, r->vectors.bytes / r->t->column[RM_VECTORS].bytes, backed);

	return r->pinned ? min(rows, r->cells.bytes / sizeof(u64)) : rows;
}

int rm_room_for_vectors(struct rm_resident *r, u32 rows)
{
	const u32 backed = rm_vector_rows(r->t);
	struct rm_descriptor descriptor = r->descriptor;
	int err;

	if (r->place == ROWMAP_GPU_VECTORS_NONE)
		return 0;
	/* Pinning takes no more memory, so it may as well be done ahead. */
	rows = r->pinned ? backed : min(rows, backed);
	err = rm_grow_area(&r->vectors, &r->queue, rm_column_bytes(r->t, RM_VECTORS, rows));
	if (!err && r->pinned)
		err = rm_grow_area(&r->cells, &r->queue, rm_column_bytes(r->t, RM_CELLS, rows));
	descriptor.vector_rows = readable_rows(r, backed);
	/* After a failure too, since an area may have shrunk. */
	if (descriptor.vector_rows != r->descriptor.vector_rows)
		return describe(r, descriptor) ?: err;
	return err;
}

int rm_send_unknown(struct rm_resident *r, const struct rm_unknown_rows *unknown)
{
	const u32 fields = rm_field_count(r->t);

	for (u32 i = 0; i < fields; i += 2) {
		struct rm_unknown_rows two[2] = { unknown[i] };
		int err;

		if (i + 1 < fields)
			two[1] = unknown[i + 1];
		if (!memcmp(two, &r->unknown[i], sizeof(two)))
			continue;
		err = rm_queue_store(&r->queue, r->state + RM_UNKNOWN_AT + i * sizeof(*two), two);
		if (err)
			return err;
		memcpy(&r->unknown[i], two, sizeof(two));
	}
	return 0;
}

static int pin_the_map(struct rm_resident *r, struct rowmap *map)
{
	const struct rm_device *d = r->queue.device;
	/* The module never lets a process map the cells writable. */
	const bool may_write = map->writable && map->backend == &rm_shm_backend;
	int err;

	if (!d->pins_in_place || !(d->pins_read_only || may_write))
		return rm_fail(-ENOTSUP, "GPU %u (%s) cannot read vectors in %s", d->ordinal,
			       d->name,
			       d->pins_in_place ? "a read-only mapping of the host's" :
						  "the host's memory");
	err = rm_open_again(map, d->pins_read_only ? O_RDONLY : O_RDWR, &r->pinned);
	if (err)
		return err;
	r->vectors.start = (uintptr_t)rm_at(&r->pinned->table, RM_VECTORS, 0);
	r->cells.start = (uintptr_t)rm_at(&r->pinned->table, RM_CELLS, 0);
	if (!rm_is_narrow(r->t))
		return 0;
	r->journal.start = (uintptr_t)rm_journal(&r->pinned->table);
	return rm_grow_area(&r->journal, &r->queue, rm_journal_bytes(r->t));
}

static int place_vectors(struct rm_resident *r, struct rowmap *map, u32 wanted)
{
	const struct rm_device *d = r->queue.device;
	const struct rm_table *t = r->t;
	size_t unused, total;
	int err;

	r->place = ROWMAP_GPU_VECTORS_NONE;
	if (wanted == ROWMAP_GPU_VECTORS_NONE || !t->config.dim)
		return wanted && wanted != r->place ? rm_fail_feature("dim") : 0;
	err = rm_cu(cuMemGetInfo, &unused, &total);
	if (err)
		return err;
	r->place = wanted;
	if (wanted == ROWMAP_GPU_VECTORS_AUTO) {
		const bool fit =
			rm_column_bytes(t, RM_VECTORS, rm_vector_rows(t)) <= unused / 4 * 3;

		r->place =
			fit && d->maps_memory ? ROWMAP_GPU_VECTORS_DEVICE : ROWMAP_GPU_VECTORS_HOST;
	}
	if (r->place == ROWMAP_GPU_VECTORS_HOST)
		return pin_the_map(r, map);
	if (!d->maps_memory)
		return rm_fail(
			-ENOTSUP,
			"GPU %u (%s) lacks virtual memory management (leave the vectors on the host)",
			d->ordinal, d->name);
	return rm_reserve_area(&r->vectors, d,
			       min(rm_column_bytes(t, RM_VECTORS, t->max_rows), total));
}

int rm_open_resident(struct rm_resident *r, struct rowmap *map,
		     const struct rowmap_gpu_options *opts)
{
	struct rm_summary summary;
	u64 capacity;

	r->t = &map->table;
	r->unknown = calloc(unknown_count(r->t), sizeof(*r->unknown));
	if (!r->unknown)
		return rm_fail(-ENOMEM, "the host has no memory for a mirror");
	rm_summarize(r->t, &summary);
	capacity = max_t(u64, opts->capacity, summary.size + summary.size / 4ULL);
	return alloc_zeros(r, &r->state, state_bytes(r->t))	  ?:
		       replace_table(r, roomy(r->t, capacity, 0)) ?:
		       place_vectors(r, map, opts->vectors);
}

void rm_close_resident(struct rm_resident *r)
{
	rm_close_queue(&r->queue);
	if (r->descriptor.table)
		rm_cuda.cuMemFree(r->descriptor.table);
	if (r->retired)
		rm_cuda.cuMemFree(r->retired);
	if (r->state)
		rm_cuda.cuMemFree(r->state);
	rm_close_area(&r->vectors);
	rm_close_area(&r->cells);
	rm_close_area(&r->journal);
}

void rm_free_resident(struct rm_resident *r)
{
	free(r->vectors.pieces);
	free(r->cells.pieces);
	free(r->journal.pieces);
	rowmap_close(r->pinned);
	free(r->unknown);
}
