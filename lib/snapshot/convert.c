// SPDX-License-Identifier: MIT
#include "codec/codec.h"
#include "convert.h"
#include "core/image/columns.h"
#include "core/rows/record.h"

int rm_open_intake(struct rm_intake *in, struct rowmap *map, const struct rm_file *file)
{
	struct rowmap_config config = map->table.config;

	*in = (struct rm_intake){
		.map = map,
		.writer = { .map = map,
			    .flags = ROWMAP_REQUEST_REPLAY,
			    .parts = ROWMAP_PART_VECTOR | ROWMAP_PART_STATE },
		.file_version = file->header.version,
	};
	/* Only in a restore do the rows differ in more than their vectors' type. */
	if (!rm_same_shape(&config, &file->header)) {
		config.flags = file->header.flags;
		config.dim = file->header.dim;
		config.evict = file->header.evict;
	}
	config.dtype = file->header.dtype;
	config.optimizer = file->header.optimizer;
	config.init_scale = 0;
	if (rm_plan(&in->shape, &config))
		return -EBADE;
	if (!rm_has(&map->table, RM_VECTORS))
		return 0;
	in->floats = malloc(map->table.config.dim * sizeof(float));
	return in->floats ? rm_vector_writer_open(&in->writer, SIZE_MAX) : -ENOMEM;
}

void rm_close_intake(struct rm_intake *in)
{
	rm_vector_writer_close(&in->writer);
	free(in->floats);
}

/* A map with a lower max_rows than the saved one drops the vectors of rows that were never used. */
static u32 kept_rows(const struct rm_intake *in, const struct rm_block *b)
{
	return b->head.vectors & rm_rows_below(b->head.first_row, in->shape.max_rows);
}

static bool must_round(const struct rm_intake *in)
{
	const struct rm_table *t = &in->map->table;

	return rm_is_narrow(t) && t->config.dtype != in->shape.config.dtype;
}

/* Into in->floats. */
static int widen(struct rm_intake *in, const u8 *from, u32 row)
{
	const struct rowmap_config *file = &in->shape.config;

	rm_decode(file->dtype, from, file->dim, in->floats);
	return rm_check_fit(in->map->table.config.dtype, in->floats, file->dim, row);
}

static int take_vector(struct rm_intake *in, const u8 *from, u32 row)
{
	const struct rm_table *t = &in->map->table;
	const struct rowmap_config *file = &in->shape.config;
	const u32 vector_bytes = t->column[RM_VECTORS].bytes;
	int err = must_round(in) ? widen(in, from, row) : 0;
	u8 *to;

	if (err)
		return err;
	err = rm_vector_writer_add(&in->writer, row, &to);
	if (must_round(in))
		rm_encode(t->config.dtype, in->floats, t->config.dim, to);
	else if (rm_is_narrow(t))
		memcpy(to, from, vector_bytes);
	else
		rm_decode(file->dtype, from, file->dim, (float *)to);
	if (t->config.optimizer == file->optimizer)
		memcpy(to + vector_bytes, from + in->shape.column[RM_VECTORS].bytes,
		       t->column[RM_STATES].bytes);
	else
		memset(to + vector_bytes, 0, t->column[RM_STATES].bytes);
	return err;
}

/* Before version 3, a snapshot had zeros for each row whose vector was never set. */
static bool was_never_set(const struct rm_intake *in, const u8 *from, u32 row)
{
	const struct rm_table *t = &in->map->table;

	return in->file_version < 3 && rm_is_zero(from, rm_vector_bytes(&in->shape)) &&
	       (row >= rm_vector_rows(t) || !rm_vector_was_set(t, row));
}

int rm_take_vectors(struct rm_intake *in, const struct rm_block *b, u32 skipped_rows)
{
	const u8 *from = b->vectors;
	int err = 0;
	u32 rows;

	for (rows = kept_rows(in, b); !err && rows; rows &= rows - 1) {
		const u32 row = b->head.first_row + __builtin_ctz(rows);

		if (!(skipped_rows & rows & -rows) && !was_never_set(in, from, row))
			err = take_vector(in, from, row);
		from += rm_vector_bytes(&in->shape);
	}
	return err;
}

int rm_clear_erased_vectors(struct rm_intake *in)
{
	const struct rm_table *t = &in->map->table;
	const u32 end = rm_has(t, RM_VECTORS) ? rm_next_row(t) : 0;
	int err = 0;
	u32 row;

	for (row = 0; !err && row < end; row++)
		if (rm_is_erased(t, row) &&
		    !(rm_is_zero(rm_at(t, RM_VECTORS, row), t->column[RM_VECTORS].bytes) &&
		      (!rm_has(t, RM_STATES) ||
		       rm_is_zero(rm_at(t, RM_STATES, row), t->column[RM_STATES].bytes))))
			err = rm_vector_writer_add_zeros(&in->writer, row);
	return err ?: rm_vector_writer_flush(&in->writer);
}

static int check_block(struct rm_intake *in, const struct rm_block *b)
{
	const u8 *from = b->vectors;
	int err = 0;
	u32 rows;

	for (rows = kept_rows(in, b); !err && rows; rows &= rows - 1) {
		err = widen(in, from, b->head.first_row + __builtin_ctz(rows));
		from += rm_vector_bytes(&in->shape);
	}
	return err;
}

struct file_check {
	struct rm_intake *intake;
	const struct rm_file_visitor *visitor;
};

static int check_frame(void *arg, enum rm_frame_type type, const u8 *data, u32 bytes)
{
	const struct file_check *check = arg;
	const struct rm_file_visitor *visitor = check->visitor;
	struct rm_intake *in = check->intake;
	struct rm_block b;
	u32 used;

	if (visitor && type == RM_FRAME_NOTES && bytes == in->map->table.notes_bytes)
		visitor->visit_notes(visitor->arg, data);
	if (type > RM_FRAME_CHANGES || !(must_round(in) || visitor))
		return 0;
	for (used = 0; used < bytes; used += b.head.bytes) {
		int err = rm_parse_block(&in->shape, data + used, bytes - used, &b);

		if (!err && must_round(in))
			err = check_block(in, &b);
		if (!err && visitor)
			err = visitor->visit_block(visitor->arg, type, &b);
		if (err)
			return err;
	}
	return 0;
}

int rm_check_file(struct rm_intake *in, struct rm_file *file, const struct rm_file_visitor *visitor)
{
	return rm_read_frames(file, check_frame, &(struct file_check){ in, visitor });
}

int rm_write_steps(struct rm_file *file, const struct rm_table *t)
{
	const u64 *count = rm_get_adam_steps(t);
	const u64 steps = count ? READ_ONCE(*count) : 0;

	if (file->header.optimizer != RM_ADAM)
		return 0;
	return rm_write_frame(file, RM_FRAME_STEPS, &steps, sizeof(steps));
}

int rm_take_steps(struct rm_intake *in, const u8 *data, u32 bytes)
{
	struct rowmap_request request = { .op = ROWMAP_OP_ADAM_STEP,
					  .flags = ROWMAP_REQUEST_REPLAY };

	if (bytes != sizeof(request.value) || in->shape.config.optimizer != RM_ADAM)
		return -EBADE;
	memcpy(&request.value, data, bytes);
	return rm_has(&in->map->table, RM_STEPS) ? rm_run(in->map, &request) : 0;
}

/* @to is not after @from. Returns the block's new length. */
static u32 drop_from_block(const struct rm_table *t, const struct rm_block *b, const u8 *from,
			   u8 *to)
{
	const u32 each = t->column[RM_VECTORS].bytes;
	struct rowmap_block head = b->head;
	u32 used = b->vectors - from;
	int i;

	memmove(to, from, used);
	for (i = 0; i < hweight16(head.vectors); i++, used += each)
		memmove(to + used, b->vectors + i * rm_vector_bytes(t), each);
	head.bytes = rm_round_up(used, sizeof(u64));
	memset(to + used, 0, head.bytes - used);
	memcpy(to, &head, sizeof(head));
	return head.bytes;
}

u64 rm_drop_states(const struct rm_file *file, const struct rm_table *t, u8 *blocks, u64 bytes)
{
	u64 done, kept = 0;
	struct rm_block b;

	if (file->header.optimizer == t->config.optimizer)
		return bytes;
	/* The saver has just made them, so they parse. */
	for (done = 0; !rm_parse_block(t, blocks + done, bytes - done, &b); done += b.head.bytes)
		kept += drop_from_block(t, &b, blocks + done, blocks + kept);
	return kept;
}
