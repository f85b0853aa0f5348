// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The columns and stores have the same format in both layouts, and are copied. The hash table and the
 * key store are rebuilt from the live rows, since layout 1 retains erased ids and their text there.
 */
#include "admin.h"
#include "core/image/columns.h"
#include "core/rows/keystore.h"
#include "core/rows/record.h"
#include "core/rows/unknown.h"
#include "core/table/resize.h"
#include "upgrade.h"

#define PREFETCH_DISTANCE 16

int rm_upgrade_prepare(const struct rm_table *target, const struct rm_table *source)
{
	if (!READ_ONCE(source->ctl->standby))
		rm_end_standby(target);
	return rm_back_store(target, target->notes, 0,
			     2 * (target->notes_bytes + rm_ranges_bytes(target)));
}

int rm_upgrade_reserve(const struct rm_table *target, const struct rm_table *source)
{
	const u32 fragment_count = min(READ_ONCE(source->ctl->keystore.used), source->max_pieces);

	return rm_back_rows(target, rm_vector_rows(source)) ?:
		       rm_reserve_pieces(target, fragment_count);
}

/* The members that are left out describe the memory, the table and the lock of the new image. */
static void copy_control_page(struct rm_control *target, const struct rm_control *source)
{
	const u32 backed_rows = target->rows.backed;

	target->history = source->history;
	target->ids.size = source->ids.size;
	target->rows = source->rows;
	target->rows.backed = backed_rows;
	target->totals.repairs = source->totals.repairs;
	target->reuse = source->reuse;
	target->usage = source->usage;
	target->current_origin = source->current_origin;
	target->lineage = source->lineage;
	target->signposts = source->signposts;
	target->leads = source->leads;
	target->moments = source->moments;
	target->eras = source->eras;
	target->admission = source->admission;
	target->unknown = source->unknown;
	/* The low bit selects the live buffer, so the count of resizes may rise by one. */
	target->table.version =
		source->table.version + ((source->table.version ^ target->table.version) & 1);
}

static void copy_range(const struct rm_table *target, const struct rm_table *source, u64 offset,
		       u64 bytes)
{
	rm_copy_in(target, offset, port_at(source->memory, offset), bytes);
}

void rm_upgrade_copy(const struct rm_table *target, const struct rm_table *source)
{
	int column;

	copy_control_page(target->ctl, source->ctl);
	/* Parts that were never written have no memory, and reading them would allocate it. */
	if (rm_notes_version(target))
		copy_range(target, source, source->notes, 2ULL * source->notes_bytes);
	if (rm_range_count(target, target->ctl->unknown))
		copy_range(target, source, source->notes + 2ULL * source->notes_bytes,
			   2 * rm_ranges_bytes(source));
	copy_range(target, source, source->sketch, source->config.sketch_bytes);
	copy_range(target, source, source->log, source->log_entries * sizeof(struct rm_eviction));
	/* Before the vectors: another process may complete a dead writer's journal entry meanwhile. */
	if (source->journal)
		copy_range(target, source, source->journal, rm_journal_bytes(source));
	for (column = 0; column < RM_COLUMNS; column++)
		if (column != RM_KEY_REFS)
			copy_range(target, source, source->column[column].start,
				   rm_column_bytes(source, column, rm_vector_rows(source)));
	rm_mend_vector(target);
}

static void insert_id(const struct rm_table *t, const struct rm_view *view, u64 id, u32 row)
{
	if (rm_is_sentinel(id))
		*rm_get_sentinel_word(t, id) = row + 1;
	else
		rm_mirror(view, id, row + 1, &t->ctl->resize.used[rm_live(t)]);
}

static void prefetch_slot(const struct rm_view *view, u64 id)
{
	const u32 bucket = rm_home(view, rm_hash(view->seed, id));

	rm_prefetch(rm_tags(view, bucket));
	rm_prefetch_bucket(view, bucket);
}

static int copy_key(const struct rm_table *target, const struct rm_table *source, u32 row,
		    u8 *buffer)
{
	const u64 ref = rm_has(source, RM_KEY_REFS) ? rm_key_ref(source, row) : 0;

	if (!rm_read_key(source, ref, buffer))
		return -EUCLEAN;
	if (ref)
		rm_store_key(target, row, buffer, rm_key_length(ref));
	return 0;
}

int rm_upgrade_insert(const struct rm_table *target, const struct rm_table *source, u32 first_row,
		      const u64 *ids, const u8 *found, u32 count)
{
	const struct rm_view view = rm_live_view(target);
	u8 *key_buffer = port_zalloc(RM_MAX_KEY_BYTES);
	int err = key_buffer ? 0 : -ENOMEM;
	u32 i;

	for (i = 0; !err && i < count; i++) {
		if (i + PREFETCH_DISTANCE < count)
			prefetch_slot(&view, ids[i + PREFETCH_DISTANCE]);
		if (!found[i])
			continue;
		insert_id(target, &view, ids[i], first_row + i);
		err = copy_key(target, source, first_row + i, key_buffer);
	}
	port_free(key_buffer);
	return err;
}

/* A process that takes a dead owner's lock on a sealed map counts a repair, but skips the scan. */
static bool may_have_dead_writer(const struct rm_control *ctl)
{
	/* That process sets these in this order, and clears each only after it has set the next. */
	return smp_load_acquire(&ctl->gate.word) || smp_load_acquire(&ctl->gate.dirty) ||
	       READ_ONCE(ctl->totals.repairs);
}

int rm_upgrade_verify(const struct rm_table *target, const struct rm_table *source, bool sealed)
{
	struct rowmap_audit audit;
	int err;

	/* A save of the sealed source has its epoch as a sequence, so later changes need a later one. */
	if (!sealed) {
		rm_note_moment(target);
		target->ctl->history.epoch++;
	}
	rm_recount_room(target);
	err = rm_check(target, &audit);
	if (err == -EUCLEAN && may_have_dead_writer(source->ctl))
		err = rm_repair(target, source->ctl->gate.settled_rows) ?: rm_check(target, &audit);
	return err;
}

static bool is_vector_zero(const struct rm_table *t, u32 row)
{
	const u8 *vector = rm_at(t, RM_VECTORS, row);

	return !vector[0] && !memcmp(vector, vector + 1, t->column[RM_VECTORS].bytes - 1);
}

static void zero_element(const struct rm_table *t, enum rm_column_id column, u32 row)
{
	rm_copy_in(t, rm_offset(t, column, row), NULL, t->column[column].bytes);
}

/* A reserved row keeps its vector even after an erase, since it may have been written since. */
static void convert_row(const struct rm_table *t, u32 row)
{
	if (!rm_is_live(t, row))
		zero_element(t, RM_PAYLOADS, row);
	if (!rm_has(t, RM_VECTORS))
		return;
	if (rm_is_erased(t, row)) {
		zero_element(t, RM_VECTORS, row);
		zero_element(t, RM_STATES, row);
	} else if (!rm_vector_was_set(t, row) && !is_vector_zero(t, row)) {
		rm_stamp_vector(t, row);
	}
}

void rm_upgrade_finish(const struct rm_table *target, const struct rm_table *source)
{
	u32 row;

	for (row = 0; row < rm_vector_rows(source); row++)
		convert_row(target, row);
	/* The last vector that was written may be an erased id's. */
	if (target->journal)
		memset(rm_journal(target)->copy, 0, target->column[RM_VECTORS].bytes);
	/* The metadata was written again, unchanged. */
	target->ctl->lineage.notes_epoch = source->ctl->lineage.notes_epoch;
}
