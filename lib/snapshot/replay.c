// SPDX-License-Identifier: MIT
/*
 * Replaying a frame takes two passes, since workers may be reading the map. The first takes away each
 * id that is to lose its row. The second writes vectors, and then puts ids. So no row ever has two
 * ids, and an id loses its row before that has another's vector. Both skip what is already so,
 * and can be repeated.
 */
#include "core/rows/keystore.h"
#include "core/rows/record.h"
#include "core/rows/rows.h"
#include "notes.h"
#include "replay.h"
#include "usage-state.h"
#include "write/write.h"

/* Ids and rows on their way to one command. */
struct list {
	u32 n;
	u64 ids[ROWMAP_MAX_RECORDS];
	s32 rows[ROWMAP_MAX_RECORDS];
};

struct replay {
	struct rowmap *map;
	const struct rm_table *t;
	struct rm_file *file;
	rowmap_progress_fn progress;
	void *arg;
	bool restoring; /* the map may have any ids already, and other columns than the file */
	const u16 *displaced; /* if so, as for rm_replay_over() */
	struct rm_intake *intake;
	struct list arrivals; /* ids that may still have another row */
	struct list vacates; /* with generations for ids */
	struct list puts;
	u32 record_bytes;
	u8 records[ROWMAP_MAX_RECORD_BYTES];
};

static int send_list(struct replay *r, enum rowmap_op op, struct list *list, u32 record_bytes)
{
	const bool has_vectors = op == ROWMAP_OP_PUT && r->file->header.dim;
	struct rowmap_request request = {
		.op = op,
		.flags = ROWMAP_REQUEST_REPLAY | (has_vectors ? ROWMAP_REQUEST_KEEP_VECTORS : 0),
		.data = record_bytes ? (uintptr_t)r->records : 0,
		.bytes = record_bytes,
	};
	int err = list->n ? rm_run_batch(r->map, &request, list->ids, list->n, list->rows) : 0;

	list->n = 0;
	return err == -EALREADY || err == -EADDRINUSE || err == -EKEYREJECTED ? -EBADE : err;
}

static int send_vacates(struct replay *r)
{
	return send_list(r, ROWMAP_OP_VACATE, &r->vacates, 0);
}

static int send_puts(struct replay *r)
{
	u32 record_bytes = r->record_bytes;
	int err = rm_vector_writer_flush(&r->intake->writer);

	r->record_bytes = 0;
	return err ? err : send_list(r, ROWMAP_OP_PUT, &r->puts, record_bytes);
}

static int vacate(struct replay *r, u32 row, u32 generation)
{
	struct list *list = &r->vacates;

	list->ids[list->n] = generation;
	list->rows[list->n++] = row;
	return list->n == ROWMAP_MAX_RECORDS ? send_vacates(r) : 0;
}

static u32 live_now(const struct rm_table *t, u32 first)
{
	return first < rm_next_row(t) ? rm_live_rows(t, first) : 0;
}

static u32 generation_now(const struct rm_table *t, u32 row)
{
	return row < rm_next_row(t) ? rm_generation(t, row) : 0;
}

static int vacate_arrivals(struct replay *r)
{
	struct list *list = &r->arrivals;
	int err = 0;
	u32 i;

	rowmap_find(r->map, list->ids, list->n, list->rows);
	for (i = 0; !err && i < list->n; i++)
		if ((u32)list->rows[i] < rm_next_row(r->t))
			err = vacate(r, list->rows[i], rm_generation(r->t, list->rows[i]));
	list->n = 0;
	return err;
}

bool rm_restore_keeps_row(const struct rm_intake *intake, const struct rm_block *b, u32 index,
			  u32 row)
{
	const struct rm_table *t = &intake->map->table;
	const u8 *payload = rm_block_record(&intake->shape, b, index).payload;

	if (row >= rm_next_row(t) || !rm_is_live(t, row) ||
	    *rm_cell(t, row) != rm_block_id(b, index))
		return false;
	return !payload || !memcmp(rm_at(t, RM_PAYLOADS, row), payload, t->config.payload_bytes);
}

/* An id that left and came back to the same row has a new generation, and perhaps a new payload. */
static bool is_unchanged(const struct replay *r, const struct rm_block *b, u32 index, u32 row)
{
	const struct rm_record record = rm_block_record(&r->intake->shape, b, index);
	const struct rm_table *t = r->t;

	if (r->restoring)
		return rm_restore_keeps_row(r->intake, b, index, row);
	return *rm_cell(t, row) == rm_block_id(b, index) &&
	       rm_generation(t, row) == rm_generation_in(&record) &&
	       (!rm_has(t, RM_KEY_REFS) || rm_key_length(rm_key_ref(t, row)) == record.key_length);
}

static int displace(struct replay *r, const struct rm_block *b)
{
	const u32 occupied = live_now(r->t, b->head.first_row);
	u32 rows = b->head.live | b->head.free, index = 0;
	int err = 0;

	if (r->restoring && occupied)
		rows |= b->head.vectors & r->displaced[b->head.first_row / RM_BLOCK_ROWS];
	for (; !err && rows; rows &= rows - 1) {
		const u32 bit = rows & -rows, row = b->head.first_row + __builtin_ctz(rows);
		const bool live = b->head.live & bit;

		index += live;
		if (live && occupied & bit && is_unchanged(r, b, index - 1, row))
			continue;
		if (occupied & bit)
			err = vacate(r, row, rm_generation(r->t, row));
		if (live)
			r->arrivals.ids[r->arrivals.n++] = rm_block_id(b, index - 1);
		if (!err && r->arrivals.n == ROWMAP_MAX_RECORDS)
			err = vacate_arrivals(r);
	}
	return err;
}

static int free_rows(struct replay *r, const struct rm_block *b)
{
	const u32 bytes = r->intake->shape.column[RM_GENERATIONS].bytes;
	const u8 *from = b->generations;
	int err = 0;
	u32 rows;

	for (rows = b->head.free; !err && rows; rows &= rows - 1, from += bytes) {
		const u32 row = b->head.first_row + __builtin_ctz(rows);
		u32 generation = 0;

		memcpy(&generation, from, bytes);
		err = vacate(r, row, max(generation, r->restoring ? generation_now(r->t, row) : 0));
	}
	return err;
}

/* Rows join the free list in the order in which they are first freed. The blocks have the rest. */
static int order_free_rows(struct replay *r, const u8 *data, u32 bytes)
{
	int err = bytes % sizeof(u32) || r->file->header.base_sequence ? -EBADE : 0;
	u32 offset, row;

	for (offset = 0; !err && offset < bytes; offset += sizeof(row)) {
		memcpy(&row, data + offset, sizeof(row));
		if (row >= r->file->end.next_row)
			err = -EBADE;
		else if (!(live_now(r->t, row) & rm_row_bit(row)))
			err = vacate(r, row, generation_now(r->t, row));
	}
	return err ?: send_vacates(r);
}

static bool was_used(const struct replay *r, const struct rm_block *b, u32 index, u32 row)
{
	const struct rm_record record = rm_block_record(&r->intake->shape, b, index);
	struct rm_use use;

	return rm_has(r->t, RM_USES) && rm_has_later_use(r->t, row, &record, &use);
}

static void append(struct replay *r, const void *bytes, u32 length)
{
	if (bytes)
		memcpy(r->records + r->record_bytes, bytes, length);
	r->record_bytes += length;
}

/* The most that add_record() makes up for one row. */
#define MADE_UP_BYTES (2 * sizeof(u32) + 3 * sizeof(u64))

/* With the parts that the map has. Those that the file lacks are as for a new id. */
static void add_record(struct replay *r, const struct rm_block *b, u32 index, u32 row)
{
	const struct rm_record record = rm_block_record(&r->intake->shape, b, index);
	const u64 unused[] = { 0, r->file->end.time_ns, r->file->end.time_ns };
	const struct rm_table *t = r->t;
	u32 generation = rm_generation_in(&record);

	/* Those who keep weights by row rely on a new id having a higher generation. */
	if (r->restoring)
		generation = max(generation, generation_now(t, row) + 1);
	if (rm_has(t, RM_KEY_REFS)) {
		append(r, &record.key_length, sizeof(record.key_length));
		append(r, record.key, record.key_length);
	}
	append(r, record.payload, t->config.payload_bytes);
	append(r, &generation, t->column[RM_GENERATIONS].bytes);
	if (rm_has(t, RM_USES))
		append(r, record.usage ? record.usage : (const u8 *)unused, sizeof(unused));
}

static int fill(struct replay *r, const struct rm_block *b, u32 occupied)
{
	const u64 most_bytes = b->vectors - b->generations + RM_BLOCK_ROWS * MADE_UP_BYTES;
	struct list *puts = &r->puts;
	u32 rows, n, index = 0;
	int err = free_rows(r, b);

	/* Freeing a row zeroes its vector, so it must come before one that the row is to keep. */
	if (!err && b->head.free & b->head.vectors)
		err = send_vacates(r);
	/* A key that the snapshot does not name keeps its vector. */
	if (!err)
		err = rm_take_vectors(r->intake, b, r->restoring ? occupied & ~b->head.live : 0);
	if (!err && (puts->n + RM_BLOCK_ROWS > ROWMAP_MAX_RECORDS ||
		     r->record_bytes + most_bytes > ROWMAP_MAX_RECORD_BYTES))
		err = send_puts(r);
	if (err)
		return err;
	for (n = puts->n, rows = b->head.live; rows; rows &= rows - 1, index++) {
		const u32 row = b->head.first_row + __builtin_ctz(rows);

		if (occupied & rows & -rows && !was_used(r, b, index, row))
			continue;
		puts->ids[n] = rm_block_id(b, index);
		puts->rows[n++] = row;
		if (rm_rows_have_more(r->t))
			add_record(r, b, index, row);
	}
	puts->n = n;
	return 0;
}

static int fill_new(struct replay *r, const struct rm_block *b)
{
	return fill(r, b, 0);
}

static int fill_changed(struct replay *r, const struct rm_block *b)
{
	return fill(r, b, live_now(r->t, b->head.first_row));
}

bool rm_block_fits_file(const struct rm_file *file, const struct rowmap_block *b)
{
	return !((b->live | b->free) & ~rm_rows_below(b->first_row, file->end.next_row)) &&
	       !(b->vectors & ~rm_rows_below(b->first_row, file->header.max_rows));
}

static int run_pass(struct replay *r, const u8 *data, u32 bytes,
		    int (*visit)(struct replay *r, const struct rm_block *b))
{
	u64 least_row = 0;
	struct rm_block b;
	u32 used;
	int err;

	for (used = 0; used < bytes; used += b.head.bytes) {
		err = rm_parse_block(&r->intake->shape, data + used, bytes - used, &b);
		if (err || b.head.first_row < least_row || !rm_block_fits_file(r->file, &b.head))
			return -EBADE;
		err = visit(r, &b);
		if (err)
			return err;
		least_row = b.head.first_row + 1ULL;
	}
	err = vacate_arrivals(r);
	if (!err)
		err = send_vacates(r);
	return err ? err : send_puts(r);
}

static int skip_rows(struct rowmap *map, const struct rm_file *file)
{
	struct rowmap_request skip = {
		.op = ROWMAP_OP_SKIP,
		.flags = ROWMAP_REQUEST_REPLAY,
		.count = file->end.next_row,
	};

	return rm_run(map, &skip);
}

static int replay_frame(void *arg, enum rm_frame_type type, const u8 *data, u32 bytes)
{
	struct replay *r = arg;
	int err = -EBADE;

	if (type == RM_FRAME_ROWS && !r->file->header.base_sequence && !r->restoring) {
		err = run_pass(r, data, bytes, fill_new);
	} else if (type == RM_FRAME_CHANGES || (type == RM_FRAME_ROWS && r->restoring)) {
		err = run_pass(r, data, bytes, displace);
		if (!err)
			err = run_pass(r, data, bytes, fill_changed);
	} else if (type == RM_FRAME_NOTES && bytes == r->t->notes_bytes) {
		/* First, or rows that the file passes over could become free here. */
		err = skip_rows(r->map, r->file) ?: rm_replay_notes(r->map, data);
	} else if (type == RM_FRAME_STEPS) {
		err = rm_take_steps(r->intake, data, bytes);
	} else if (type == RM_FRAME_ERAS) {
		err = rm_replay_eras(r->map, data, bytes);
	} else if (type == RM_FRAME_FREE_LIST) {
		err = order_free_rows(r, data, bytes);
	} else if (type == RM_FRAME_SKETCH) {
		err = rm_replay_sketch(r->map, r->file, data, bytes);
	}
	if (!err && r->progress && r->progress(r->arg, r->file->offset, r->file->bytes))
		err = -ECANCELED;
	return err;
}

static int run(struct rm_intake *intake, struct rm_file *file, const u16 *displaced,
	       rowmap_progress_fn progress, void *arg)
{
	/* Not cleared: most of it is for records, which a plain map never touches. */
	struct replay *r = malloc(sizeof(*r));
	int err;

	if (!r)
		return -ENOMEM;
	memset(r, 0, offsetof(struct replay, records));
	r->map = intake->map;
	r->t = &r->map->table;
	r->file = file;
	r->progress = progress;
	r->arg = arg;
	r->restoring = displaced;
	r->displaced = displaced;
	r->intake = intake;
	err = rm_read_frames(file, replay_frame, r) ?: skip_rows(r->map, file);
	free(r);
	/* Earlier versions have the vectors of erased ids. A restore may follow a killed import. */
	if (!err && (file->header.version < 3 || displaced))
		err = rm_clear_erased_vectors(intake);
	return err;
}

int rm_replay_over(struct rm_intake *intake, struct rm_file *file, const u16 *displaced)
{
	return run(intake, file, displaced, NULL, NULL);
}

int rm_replay(struct rm_intake *intake, struct rm_file *file, rowmap_progress_fn progress,
	      void *arg)
{
	int err = run(intake, file, NULL, progress, arg);
	struct rowmap_cut now;

	rm_describe(&intake->map->table, &now);
	if (!err && (now.size != file->end.size || now.fingerprint != file->end.fingerprint))
		err = -ENOTEMPTY;
	return err;
}
