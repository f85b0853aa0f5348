// SPDX-License-Identifier: MIT
/* Bringing a whole snapshot into a map that exists, and that others may have open. */
#include <unistd.h>

#include "core/rows/unknown.h"
#include "map/notes.h"
#include "map/transaction.h"
#include "replay.h"

/* What a first pass over the file finds. Each array has a mask of rows for each block of the map. */
struct survey {
	struct rm_transaction_owner owner;
	struct rm_intake intake;
	struct rm_file *file;
	u32 block_count;
	u16 *live; /* in the file */
	u16 *saved; /* the file has their vectors */
	u16 *freed; /* by the last frame that has them */
	u16 *displaced; /* their ids are needed in other rows */
	struct rm_notes *notes; /* that the map is to have */
	bool file_has_notes;
};

static int judge(const struct rm_table *t, const struct rm_file *file)
{
	const struct rm_file_header *h = &file->header;
	const struct rowmap_config *c = &t->config;

	if (h->base_sequence)
		return rm_fail(-ENOLINK, "the file is a delta, not a whole snapshot (apply it)");
	if (h->keys != c->keys)
		return rm_fail(-EXDEV, "the snapshot has another kind of key than the map");
	if (h->fields != c->fields)
		return rm_fail(-EXDEV, "the snapshot has %u fields, and the map %u", h->fields,
			       c->fields);
	if (h->payload_bytes != c->payload_bytes)
		return rm_fail(-EXDEV, "the snapshot has payloads of %u bytes, and the map of %u",
			       h->payload_bytes, c->payload_bytes);
	if (h->dim && h->dim != c->dim)
		return rm_fail(-EXDEV, "the snapshot has vectors of dim %u, and the map has dim %u",
			       h->dim, c->dim);
	if (file->end.next_row > t->max_rows)
		return rm_fail(-EDOM, "the snapshot needs %u rows, and the map's max_rows is %u",
			       file->end.next_row, t->max_rows);
	return 0;
}

static void mark_displaced_rows(struct survey *s, const u64 *ids, u32 count)
{
	s32 rows[RM_BLOCK_ROWS];
	u32 i;

	rowmap_find(s->intake.map, ids, count, rows);
	for (i = 0; i < count; i++)
		if ((u32)rows[i] / RM_BLOCK_ROWS < s->block_count)
			s->displaced[rows[i] / RM_BLOCK_ROWS] |= rm_row_bit(rows[i]);
}

/* An earlier frame may have changed the rows of a frame of changes, so all of its ids count. */
static void count_inserts(struct survey *s, enum rm_frame_type type, const struct rm_block *b)
{
	struct rowmap_transaction *plan = &s->owner.plan;
	u32 rows, index = 0, count = 0;
	u64 ids[RM_BLOCK_ROWS];

	for (rows = b->head.live; rows; rows &= rows - 1, index++) {
		const u32 row = b->head.first_row + __builtin_ctz(rows);

		if (!rm_restore_keeps_row(&s->intake, b, index, row))
			ids[count++] = rm_block_id(b, index);
		else if (type == RM_FRAME_ROWS)
			continue;
		plan->insert_count++;
		if (rm_has(&s->intake.map->table, RM_KEY_REFS))
			plan->key_fragment_count += rm_pieces_for(
				rm_block_record(&s->intake.shape, b, index).key_length);
	}
	if (count)
		mark_displaced_rows(s, ids, count);
}

static int survey_block(void *arg, enum rm_frame_type type, const struct rm_block *b)
{
	struct survey *s = arg;
	const u32 first = b->head.first_row, max_rows = s->intake.map->table.max_rows;
	const u32 vector_rows = b->head.vectors & rm_rows_below(first, max_rows);

	if (!rm_block_fits_file(s->file, &b->head))
		return -EBADE;
	if (vector_rows)
		s->owner.plan.row_count =
			max(s->owner.plan.row_count, first + 32 - __builtin_clz(vector_rows));
	if (first / RM_BLOCK_ROWS < s->block_count) {
		s->live[first / RM_BLOCK_ROWS] |= b->head.live;
		s->saved[first / RM_BLOCK_ROWS] |= b->head.vectors;
		s->freed[first / RM_BLOCK_ROWS] &= ~b->head.live;
		s->freed[first / RM_BLOCK_ROWS] |= b->head.free;
	}
	count_inserts(s, type, b);
	return 0;
}

static void survey_notes(void *arg, const void *notes)
{
	struct survey *s = arg;

	memcpy(s->notes, notes, s->intake.map->table.notes_bytes);
	s->file_has_notes = true;
}

/* A file's keys agree with its own notes, and the map's keys with the map's. */
static bool has_unexpected_key(const struct survey *s, u32 row)
{
	const struct rm_table *t = &s->intake.map->table;
	const u32 block = row / RM_BLOCK_ROWS, bit = rm_row_bit(row);

	if (!s->file_has_notes)
		return s->live[block] & ~s->freed[block] & bit;
	return row < rm_next_row(t) && rm_is_live(t, row) &&
	       !((s->live[block] | s->freed[block] | s->displaced[block]) & bit);
}

/* Unknown ids would share the row of such a key. */
static int check_unknown_rows(const struct survey *s)
{
	const struct rm_table *t = &s->intake.map->table;
	u32 i, row;

	for (i = 0; i < rm_field_count(t); i++) {
		const struct rowmap_field *field = &s->notes->fields[i];
		const u64 end = min_t(u64, (u64)field->unknown_first + field->unknown_count,
				      (u64)s->block_count * RM_BLOCK_ROWS);

		for (row = max(field->unknown_first, t->config.reserved_rows);
		     field->unknown_count > 1 && row < end; row++)
			if (has_unexpected_key(s, row))
				return rm_fail(
					-EADDRINUSE,
					"row %u would have a key, and also be one of several rows for unknown ids",
					row);
	}
	return 0;
}

/* A file leaves out the vectors that were never written. In the map, they may have been since. */
static bool has_later_vector(const struct survey *s, u32 row, bool with_key)
{
	const struct rm_table *t = &s->intake.map->table;
	const u32 block = row / RM_BLOCK_ROWS, bit = rm_row_bit(row);

	if (s->saved[block] & bit || !rm_vector_was_set(t, row))
		return false;
	if (with_key)
		return s->live[block] & bit;
	return !rm_is_live(t, row) &&
	       (row < t->config.reserved_rows || rm_serves_unknown_ids(t, row));
}

/* Of the file's rows @with_key, before those are visible, or of its padding and unknown ids' rows. */
static int clear_later_vectors(struct survey *s, bool with_key)
{
	const u32 end = s->file->header.dim ? s->file->end.next_row : 0;
	int err = 0;
	u32 row;

	for (row = 0; !err && row < end; row++)
		if (has_later_vector(s, row, with_key))
			err = rm_vector_writer_add_zeros(&s->intake.writer, row);
	return err ?: rm_vector_writer_flush(&s->intake.writer);
}

static int survey_file(struct survey *s)
{
	const struct rm_table *t = &s->intake.map->table;
	const struct rm_file_visitor visitor = { survey_block, survey_notes, s };

	s->owner.plan.row_count = s->file->end.next_row;
	s->block_count = max(rm_next_row(t), s->file->end.next_row) / RM_BLOCK_ROWS + 1;
	s->live = calloc(4ULL * s->block_count, sizeof(*s->live));
	s->notes = malloc(t->notes_bytes);
	if (!s->live || !s->notes)
		return -ENOMEM;
	s->saved = s->live + s->block_count;
	s->freed = s->saved + s->block_count;
	s->displaced = s->freed + s->block_count;
	rm_read_notes(t, s->notes, 0, t->notes_bytes);
	return rm_check_file(&s->intake, s->file, &visitor) ?: check_unknown_rows(s);
}

/* With other writers excluded. */
static int survey_and_replay(void *arg)
{
	struct survey *s = arg;
	int err = survey_file(s) ?: rm_transaction_reserve(&s->owner);

	if (!err)
		err = clear_later_vectors(s, true);
	if (!err)
		err = rm_replay_over(&s->intake, s->file, s->displaced);
	if (!err)
		err = clear_later_vectors(s, false);
	free(s->notes);
	free(s->live);
	return err;
}

static int restore_file(struct rowmap *map, struct rm_file *file)
{
	struct survey s = { .owner = { .map = map, .plan = { .kind = ROWMAP_TRANSACTION_RESTORE } },
			    .file = file };
	int err = judge(&map->table, file) ?: rm_open_intake(&s.intake, map, file);

	if (!err)
		err = rm_transaction_run(&s.owner, survey_and_replay, &s);
	rm_close_intake(&s.intake);
	return err;
}

int rowmap_restore_fd(struct rowmap *map, int fd)
{
	struct rm_file file;

	return rm_open_file(&file, fd) ?: restore_file(map, &file);
}

int rowmap_restore(struct rowmap *map, const char *path)
{
	const int fd = rm_open_to_read(path);
	int err;

	if (fd < 0)
		return fd;
	err = rowmap_restore_fd(map, fd);
	close(fd);
	return err;
}
