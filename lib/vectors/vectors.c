// SPDX-License-Identifier: MIT
/* Reaching, reading and writing vectors by row, and checking what is asked of them. */
#include "core/rows/rows.h"
#include "vectors.h"

#define READ_AHEAD 8

int rm_own_vectors(const struct rm_table *t, struct rm_vectors *v)
{
	*v = (struct rm_vectors){
		.data = rm_at(t, RM_VECTORS, 0),
		.stride = t->column[RM_VECTORS].bytes,
		.bytes = t->column[RM_VECTORS].bytes,
		.dim = t->config.dim,
		.dtype = t->config.dtype,
	};
	return v->dim ? 0 : rm_fail_feature("dim");
}

int rm_writable_vectors(struct rowmap *map, struct rm_vectors *v)
{
	return rm_own_vectors(&map->table, v) ?: rm_why_not_write(map);
}

static size_t visible_rows(const struct rm_table *t)
{
	return rm_grows(t) ? rm_next_row(t) : t->max_rows;
}

int rowmap_vectors(struct rowmap *map, struct rowmap_matrix *matrix)
{
	const struct rm_table *t = &map->table;
	struct rm_vectors v;
	const void *view;
	int err = rm_own_vectors(t, &v);

	if (err)
		return err;
	if (rm_is_narrow(t))
		return rm_fail(
			-ENOTSUP,
			"the vectors are %s, not float32 (use rowmap_get_vectors() or rowmap_raw_vectors())",
			rm_dtype_name(v.dtype));
	err = rm_map_vector_view(map, &view);
	if (!err)
		*matrix = (struct rowmap_matrix){ view, visible_rows(t), v.dim, v.dim };
	return err;
}

int rowmap_raw_vectors(struct rowmap *map, struct rowmap_raw *out)
{
	const struct rm_table *t = &map->table;
	const u64 *steps = rm_get_adam_steps(t);
	struct rowmap_raw raw;
	struct rm_vectors v;
	const void *view;
	int err = rm_own_vectors(t, &v) ?: rm_map_vector_view(map, &view);

	if (err)
		return err;
	raw = (struct rowmap_raw){
		.data = view,
		.rows = visible_rows(t),
		.dim = v.dim,
		.bytes = v.bytes,
		.steps = steps ? READ_ONCE(*steps) : 0,
		.dtype = v.dtype,
	};
	return rm_copy_sized_out(out, &raw, sizeof(raw));
}

/* A caller's rows, or with NULL the first ones. */
static u32 nth_row(const s32 *rows, size_t i)
{
	return rows ? (u32)rows[i] : i;
}

/* Returns the row after the highest, or -EDOM. */
static ssize_t end_of_rows(const struct rm_table *t, const s32 *rows, size_t n)
{
	size_t i, end = rows ? 0 : n;

	for (i = 0; rows && i < n; i++)
		end = max_t(size_t, end, (u32)rows[i] + 1ULL);
	if (end > t->max_rows)
		return rm_fail(-EDOM, "a row is negative, or not below max_rows %u", t->max_rows);
	return end;
}

/* Each vector goes to @raw as it is. With @floats, @raw has room for only one, and they get all. */
static void read_rows(const struct rm_table *t, const struct rm_vectors *v, const s32 *rows,
		      size_t n, u8 *raw, float *floats)
{
	const u32 backed = rm_vector_rows(t);
	size_t i;

	for (i = 0; i < n; i++) {
		u8 *to = floats ? raw : raw + i * v->bytes;

		if (rows && i + READ_AHEAD < n)
			rm_prefetch_bytes(rm_vector_at(v, rows[i + READ_AHEAD]), v->bytes);
		if (nth_row(rows, i) < backed)
			rm_copy_vector(t, nth_row(rows, i), to);
		else
			memset(to, 0, v->bytes);
		if (floats)
			rm_decode(v->dtype, raw, v->dim, floats + i * v->dim);
	}
}

int rowmap_get_raw_vectors(struct rowmap *map, const int32_t *rows, size_t n, void *raw)
{
	struct rm_vectors v;
	int err = rm_own_vectors(&map->table, &v);

	if (err || end_of_rows(&map->table, rows, n) < 0)
		return err ?: -EDOM;
	read_rows(&map->table, &v, rows, n, raw, NULL);
	return 0;
}

int rowmap_get_vectors(struct rowmap *map, const int32_t *rows, size_t n, float *vectors)
{
	struct rm_vectors v;
	int err = rm_own_vectors(&map->table, &v);
	u8 *one;

	if (err || end_of_rows(&map->table, rows, n) < 0)
		return err ?: -EDOM;
	if (v.dtype == RM_FLOAT32 || !n)
		return rowmap_get_raw_vectors(map, rows, n, vectors);
	one = malloc(v.bytes);
	if (!one)
		return -ENOMEM;
	read_rows(&map->table, &v, rows, n, one, vectors);
	free(one);
	return 0;
}

int rm_stage_vectors(struct rm_vector_writer *writer, const s32 *rows, u32 first_row, size_t n,
		     const float *vectors)
{
	const struct rowmap_config *config = &writer->map->table.config;
	int err = 0;
	size_t i;
	u8 *target;

	for (i = 0; !err && i < n; i++) {
		err = rm_vector_writer_add(writer, first_row + nth_row(rows, i), &target);
		rm_encode(config->dtype, vectors + i * config->dim, config->dim, target);
	}
	return err;
}

int rm_check_values(const struct rm_vectors *v, const s32 *rows, u32 first_row, size_t n,
		    const float *vectors)
{
	int err = 0;
	size_t i;

	for (i = 0; !err && v->dtype != RM_FLOAT32 && i < n; i++)
		err = rm_check_fit(v->dtype, vectors + i * v->dim, v->dim,
				   first_row + nth_row(rows, i));
	return err;
}

int rowmap_set_vectors(struct rowmap *map, const int32_t *rows, size_t n, const float *vectors)
{
	struct rm_vector_writer writer = { .map = map, .parts = ROWMAP_PART_VECTOR };
	struct rm_vectors v;
	const ssize_t end = rm_writable_vectors(map, &v) ?: end_of_rows(&map->table, rows, n);
	int err;

	if (end <= 0 || !vectors)
		return min_t(ssize_t, end, 0);
	err = rm_check_values(&v, rows, 0, n, vectors) ?: rm_need_vectors(map, end);
	if (!err)
		err = rm_vector_writer_open(&writer, n) ?:
			      rm_stage_vectors(&writer, rows, 0, n, vectors);
	if (!err)
		err = rm_vector_writer_flush(&writer);
	rm_vector_writer_close(&writer);
	return err;
}

int rowmap_reset_optimizer(struct rowmap *map, const int32_t *rows, size_t n)
{
	const struct rm_table *t = &map->table;
	struct rm_vector_writer writer = { .map = map, .parts = ROWMAP_PART_STATE };
	struct rm_vectors v;
	const ssize_t end = rm_writable_vectors(map, &v) ?: end_of_rows(t, rows, n);
	size_t i;
	int err;

	if (end <= 0 || !rm_has(t, RM_STATES))
		return min_t(ssize_t, end, 0);
	err = rm_vector_writer_open(&writer, n);
	for (i = 0; !err && i < n; i++)
		if (nth_row(rows, i) < rm_vector_rows(t))
			err = rm_vector_writer_add_zeros(&writer, nth_row(rows, i));
	if (!err)
		err = rm_vector_writer_flush(&writer);
	rm_vector_writer_close(&writer);
	return err;
}

int rm_read_bags(struct rowmap_bags *bags, const struct rowmap_bags *user_bags)
{
	int err = rm_copy_sized_in(bags, sizeof(*bags), user_bags);
	bool falls = false;
	size_t i;

	if (err)
		return err;
	if (bags->mode > ROWMAP_POOL_MEAN || (bags->weights && bags->mode != ROWMAP_POOL_SUM) ||
	    bags->pad)
		return rm_fail(-EINVAL, "the mode must be sum or mean, and weights need sum");
	if (!bags->offsets) {
		bags->bags = bags->count;
		return 0;
	}
	for (i = 0; i < bags->bags; i++)
		falls |= bags->offsets[i + 1] < bags->offsets[i];
	if (falls || bags->offsets[0] || (size_t)bags->offsets[bags->bags] != bags->count)
		return rm_fail(-EINVAL, "the offsets must rise from 0 to the number of ids");
	return 0;
}

int rm_check_rows(const struct rm_table *t, const struct rowmap_matrix *matrix, const s32 *rows,
		  size_t n)
{
	s32 highest = -1;
	size_t i;

	for (i = 0; i < n; i++)
		highest = max(highest, rows[i]);
	/* A row has its memory before it has an id, so the lookup's loads must come first. */
	smp_rmb();
	if (highest < 0 || (size_t)highest < (matrix ? matrix->rows : rm_vector_rows(t)))
		return 0;
	return rm_fail(-EDOM, "an id's row, %d, is past the end of the matrix", highest);
}
