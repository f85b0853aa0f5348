// SPDX-License-Identifier: MIT
/*
 * Writing an update's steps. Each is written inside the gate, where its row cannot change owner and no
 * other step can race it. So no step is lost, and a paused updater never touches a row's next id.
 *
 * On shm the optimizer runs there, in place. The module uses no floating point, and a stopped process
 * must delay no one. So there the optimizer runs on a copy of the row, which the module swaps in if the
 * row has not changed meanwhile. Rows that have are tried again.
 *
 * A lock word for each row would not do: its owner could be stopped between a load and a store, and then
 * either delay the row's other updaters or overwrite their steps.
 */
#include "core/write/write.h"
#include "update.h"

/* Inline, or the compiler drops it as a function with no effect. */
static __always_inline void prefetch_row(const struct rm_update *u, s32 row)
{
	rm_prefetch_bytes(rm_vector_at(&u->vectors, row), u->vectors.bytes);
	if (u->step.optimizer != ROWMAP_OPTIMIZER_NONE)
		rm_prefetch_bytes(rm_at(u->t, RM_STATES, row), u->t->column[RM_STATES].bytes);
	rm_prefetch(rm_at(u->t, RM_STAMPS, row));
}

static u32 get_prefetch_distance(const struct rm_update *u)
{
	return rm_rows_ahead(4 * u->vectors.bytes);
}

/* Inside the gate. */
static void step_in_place(const struct rm_update *u, u32 first, u32 end)
{
	const struct rm_table *t = u->t;
	const u32 distance = get_prefetch_distance(u);
	/* An erase turns the journal, and the rows for unknown ids change with the notes. */
	const bool needs_validation =
		rm_journal_turn(t) != u->journal_turn || rm_notes_version(t) != u->notes_version;
	u32 i;

	for (i = first; i < end; i++) {
		const struct rm_update_target *target = &u->targets[i];

		if (i + distance < u->target_count) {
			prefetch_row(u, target[distance].row);
			if (needs_validation)
				rm_prefetch(rm_cell(t, target[distance].row));
		}
		if (needs_validation && !rm_may_update(t, target->row, target->id))
			continue;
		rm_stamp_vector(t, target->row);
		rm_run_optimizer(u, target, rm_at(t, RM_VECTORS, target->row),
				 rm_at(t, RM_STATES, target->row));
	}
}

static int commit_in_place(const struct rm_update *u)
{
	const u32 chunk_count = rm_get_staging_capacity(u->vectors.bytes / 2);
	u32 i;

	for (i = 0; i < get_prefetch_distance(u) && i < u->target_count; i++)
		prefetch_row(u, u->targets[i].row);
	for (i = 0; i < u->target_count; i += chunk_count) {
		const int err = rm_lock_for_write(u->map);

		if (err)
			return err;
		step_in_place(u, i, min(i + chunk_count, u->target_count));
		port_leave(u->t->port, RM_ALONE);
	}
	return 0;
}

/* The targets of one ROWMAP_OP_SWAP. */
struct swap_batch {
	u8 *entries;
	u32 count;
	u32 target_indexes[ROWMAP_MAX_RECORDS];
	u64 ids[ROWMAP_MAX_RECORDS];
	s32 rows[ROWMAP_MAX_RECORDS];
};

static void fill_entry(const struct rm_update *u, struct swap_batch *batch, u32 index)
{
	const struct rm_update_target *target = &u->targets[batch->target_indexes[index]];
	const size_t row_bytes = rm_vector_bytes(u->t);
	u8 *expected = batch->entries + 2 * row_bytes * index;
	float *replacement = (float *)(expected + row_bytes);

	batch->ids[index] = target->id;
	batch->rows[index] = target->row;
	rm_read_vector(u->t, target->row, expected);
	memcpy(replacement, expected, row_bytes);
	rm_run_optimizer(u, target, replacement, replacement + u->vectors.dim);
}

/* Leaves in @batch the targets whose rows another writer changed first. */
static int try_swap(const struct rm_update *u, struct swap_batch *batch)
{
	struct rowmap_request request = { .op = ROWMAP_OP_SWAP,
					  .data = (uintptr_t)batch->entries,
					  .bytes = 2 * rm_vector_bytes(u->t) * batch->count };
	const u32 distance = get_prefetch_distance(u), count = batch->count;
	int err;
	u32 i;

	for (i = 0; i < count; i++) {
		if (batch->target_indexes[i] + distance < u->target_count)
			prefetch_row(u, u->targets[batch->target_indexes[i] + distance].row);
		fill_entry(u, batch, i);
	}
	err = rm_run_batch(u->map, &request, batch->ids, count, batch->rows);
	for (batch->count = 0, i = 0; i < count; i++)
		if (batch->rows[i] >= 0)
			batch->target_indexes[batch->count++] = batch->target_indexes[i];
	return err;
}

static noinline_for_stack int commit_by_swap(const struct rm_update *u)
{
	const size_t entry_bytes = 2 * rm_vector_bytes(u->t);
	const u32 capacity = min(rm_get_staging_capacity(entry_bytes), u->target_count);
	struct swap_batch batch;
	u32 next = 0;
	int err = 0;

	batch.entries = malloc(capacity * entry_bytes);
	if (!batch.entries)
		return -ENOMEM;
	while (!err && next < u->target_count) {
		for (batch.count = 0; batch.count < capacity && next < u->target_count; next++)
			batch.target_indexes[batch.count++] = next;
		while (!err && batch.count)
			err = try_swap(u, &batch);
	}
	free(batch.entries);
	return err;
}

int rm_commit_update(const struct rm_update *u)
{
	if (!u->target_count)
		return 0;
	return u->map->backend == &rm_shm_backend ? commit_in_place(u) : commit_by_swap(u);
}
