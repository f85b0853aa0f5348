// SPDX-License-Identifier: MIT
/* Adding the keys, vectors and metadata of a staging map to a map that others use, as one transaction. */
#include "codec/codec.h"
#include "core/rows/keystore.h"
#include "core/rows/unknown.h"
#include "core/write/write.h"
#include "map/transaction.h"
#include "write/vector-writer.h"

#define MAX_RECORD_BYTES (sizeof(u32) + RM_MAX_KEY_BYTES + RM_MAX_PAYLOAD)

/* Live rows of the source, in rising order. */
struct row_chunk {
	u32 count;
	u64 ids[RM_CHUNK];
	s32 rows[RM_CHUNK];
};

struct map_import {
	struct rm_transaction_owner owner;
	const struct rm_table *t;
	const struct rm_table *source;
	struct rm_notes *notes; /* to give the map, or NULL if they stay as they are */
	struct rm_vector_writer writer;
	s32 conflict_row;
	u32 first_held_link;
	struct row_chunk chunk;
	s32 current_rows[RM_CHUNK]; /* of the chunk's ids, in the map */
	struct row_chunk puts;
	u32 record_bytes;
	u8 key[RM_MAX_KEY_BYTES];
	u8 records[RM_STAGING_BYTES + MAX_RECORD_BYTES];
};

static int check_shapes(const struct rowmap_config *map, const struct rowmap_config *source)
{
	if (source->keys != map->keys || source->fields != map->fields)
		return rm_fail(-EXDEV,
			       "the source has another kind of key or other fields than the map");
	if (source->payload_bytes && source->payload_bytes != map->payload_bytes)
		return rm_fail(-EXDEV, "the source has payload_bytes %u, and the map %u",
			       source->payload_bytes, map->payload_bytes);
	if (source->dim && (source->dim != map->dim || source->dtype != map->dtype))
		return rm_fail(-EXDEV,
			       "the source has %s vectors of dim %u, and the map %s of dim %u",
			       rm_dtype_name(source->dtype), source->dim, rm_dtype_name(map->dtype),
			       map->dim);
	return 0;
}

static int visit_chunks(struct map_import *import, int (*visit)(struct map_import *import))
{
	const u32 end = rm_next_row(import->source);
	struct row_chunk *chunk = &import->chunk;
	u32 row = 0;
	int err = 0;

	while (!err && row < end) {
		for (chunk->count = 0; row < end && chunk->count < RM_CHUNK; row++) {
			chunk->ids[chunk->count] = *rm_cell(import->source, row);
			chunk->rows[chunk->count] = (s32)row;
			chunk->count += rm_is_live(import->source, row);
		}
		rowmap_find(import->owner.map, chunk->ids, chunk->count, import->current_rows);
		err = visit(import);
	}
	return err;
}

static u64 get_key_ref(const struct rm_table *t, u32 row)
{
	return rm_has(t, RM_KEY_REFS) ? rm_key_ref(t, row) : 0;
}

static int check_present_key(struct map_import *import, u32 row, u32 current_row)
{
	const u64 ref = get_key_ref(import->source, row);
	const u64 current_ref = get_key_ref(import->t, current_row);

	if (ref && current_ref && rm_read_key(import->source, ref, import->key) &&
	    !rm_key_equals(import->t, current_ref, import->key, rm_key_length(ref)))
		return -EKEYREJECTED;
	return current_row == row ? 0 : -EALREADY;
}

static int check_new_key(struct map_import *import, u32 row)
{
	const struct rm_table *t = import->t;
	struct rowmap_transaction *plan = &import->owner.plan;

	if (row >= t->max_rows)
		return -EDOM;
	if (row < rm_next_row(t) && (rm_is_live(t, row) || rm_unknown_kind(t, row) & RM_BUCKET ||
				     rm_is_held(t, row, &import->first_held_link)))
		return -EADDRINUSE;
	plan->row_count = max(plan->row_count, row + 1);
	plan->insert_count++;
	if (rm_has(t, RM_KEY_REFS))
		plan->key_fragment_count +=
			rm_pieces_for(rm_key_length(get_key_ref(import->source, row)));
	return 0;
}

static int check_chunk(struct map_import *import)
{
	u32 i;

	for (i = 0; i < import->chunk.count; i++) {
		const s32 row = import->chunk.rows[i], current_row = import->current_rows[i];
		const int err = current_row < 0 ? check_new_key(import, row) :
						  check_present_key(import, row, current_row);

		if (err) {
			import->conflict_row = row;
			return rm_explain_put(import->t, row, err);
		}
	}
	return 0;
}

static int merge_notes(struct map_import *import, const struct rm_notes *source)
{
	const struct rm_table *t = import->t;
	u32 i;

	for (i = 0; i < ROWMAP_MAX_META && source->meta[i].key[0]; i++) {
		struct rowmap_meta *pair = rm_find_meta_pair(import->notes, source->meta[i].key);

		if (!pair)
			return -EMLINK;
		*pair = source->meta[i];
	}
	for (i = 0; i < rm_field_count(t); i++) {
		const u32 first = source->fields[i].unknown_first,
			  count = source->fields[i].unknown_count;
		const int err = rm_check_unknown_rows(t, first, count);

		if (err)
			return err;
		if (!count)
			continue;
		import->notes->fields[i].unknown_first = first;
		import->notes->fields[i].unknown_count = count;
		import->owner.plan.row_count = max(import->owner.plan.row_count, first + count);
	}
	return 0;
}

static int prepare_notes(struct map_import *import)
{
	const u32 bytes = import->t->notes_bytes;
	struct rm_notes *source;

	if (!rm_notes_version(import->source))
		return 0;
	import->notes = malloc(2ULL * bytes);
	if (!import->notes)
		return -ENOMEM;
	source = (struct rm_notes *)((u8 *)import->notes + bytes);
	rm_read_notes(import->t, import->notes, 0, bytes);
	rm_read_notes(import->source, source, 0, bytes);
	return merge_notes(import, source);
}

static bool has_vector(const struct map_import *import, u32 row)
{
	return rm_has(import->source, RM_VECTORS) && rm_vector_was_set(import->source, row);
}

static void add_put(struct map_import *import, u32 index)
{
	const struct rm_table *source = import->source;
	const u32 row = import->chunk.rows[index], payload_bytes = import->t->config.payload_bytes;
	u8 *record = import->records + import->record_bytes;

	import->puts.ids[import->puts.count] = import->chunk.ids[index];
	import->puts.rows[import->puts.count++] = (s32)row;
	if (rm_has(import->t, RM_KEY_REFS)) {
		const u64 ref = get_key_ref(source, row);
		const u32 length = rm_key_length(ref);

		record = mempcpy(record, &length, sizeof(length));
		rm_read_key(source, ref, record);
		record += length;
	}
	if (rm_has(source, RM_PAYLOADS))
		memcpy(record, rm_at(source, RM_PAYLOADS, row), payload_bytes);
	else
		memset(record, 0, payload_bytes);
	import->record_bytes = record + payload_bytes - import->records;
}

static int flush_puts(struct map_import *import, bool with_vectors)
{
	struct row_chunk *puts = &import->puts;
	struct rowmap_request request = {
		.op = ROWMAP_OP_PUT,
		.flags = ROWMAP_REQUEST_IMPORT | (with_vectors ? ROWMAP_REQUEST_KEEP_VECTORS : 0),
		.data = import->record_bytes ? (uintptr_t)import->records : 0,
		.bytes = import->record_bytes,
	};
	const u32 count = puts->count;

	puts->count = 0;
	import->record_bytes = 0;
	return count ? rm_run_batch(import->owner.map, &request, puts->ids, count, puts->rows) : 0;
}

/* Put the chunk's new keys that have vectors in the source, or those that do not. */
static int put_new_keys(struct map_import *import, bool with_vectors)
{
	int err = 0;
	u32 i;

	for (i = 0; !err && i < import->chunk.count; i++) {
		if (import->current_rows[i] >= 0 ||
		    has_vector(import, import->chunk.rows[i]) != with_vectors)
			continue;
		add_put(import, i);
		if (import->record_bytes >= RM_STAGING_BYTES)
			err = flush_puts(import, with_vectors);
	}
	return err ?: flush_puts(import, with_vectors);
}

/* Vectors come first, so that no key is visible without its own. */
static int write_chunk(struct map_import *import)
{
	int err = 0;
	u8 *vector;
	u32 i;

	for (i = 0; !err && i < import->chunk.count; i++) {
		if (!has_vector(import, import->chunk.rows[i]))
			continue;
		err = rm_vector_writer_add(&import->writer, import->chunk.rows[i], &vector);
		rm_copy_vector(import->source, import->chunk.rows[i], vector);
	}
	if (!err)
		err = rm_vector_writer_flush(&import->writer);
	return err ?: put_new_keys(import, true) ?: put_new_keys(import, false);
}

/* With other writers excluded. */
static int check_and_write(void *arg)
{
	struct map_import *import = arg;
	int err = visit_chunks(import, check_chunk) ?: prepare_notes(import);

	if (!err)
		err = rm_transaction_reserve(&import->owner) ?: visit_chunks(import, write_chunk);
	if (!err && import->notes)
		err = rm_write_notes(import->owner.map, import->notes, rm_notes_version(import->t),
				     ROWMAP_REQUEST_IMPORT);
	return err;
}

ssize_t rowmap_import(struct rowmap *map, struct rowmap *source, int32_t *conflict_row)
{
	struct map_import *import = calloc(1, sizeof(*import));
	ssize_t result;

	if (conflict_row)
		*conflict_row = -1;
	if (!import)
		return -ENOMEM;
	import->owner.map = map;
	import->owner.plan.kind = ROWMAP_TRANSACTION_IMPORT;
	import->owner.plan.identity = rm_fingerprint(&source->table);
	import->t = &map->table;
	import->source = &source->table;
	import->writer = (struct rm_vector_writer){ .map = map,
						    .flags = ROWMAP_REQUEST_REPLAY,
						    .parts = ROWMAP_PART_VECTOR };
	import->conflict_row = -1;
	result = check_shapes(&map->table.config, &source->table.config);
	if (!result)
		result = rm_vector_writer_open(&import->writer, RM_CHUNK) ?:
				 rm_transaction_run(&import->owner, check_and_write, import);
	if (!result)
		result = (ssize_t)import->owner.plan.insert_count;
	if (conflict_row)
		*conflict_row = import->conflict_row;
	rm_vector_writer_close(&import->writer);
	free(import->notes);
	free(import);
	return result;
}
