/* SPDX-License-Identifier: MIT */
/* What pooling and updating share. */
#ifndef ROWMAP_VECTORS_H
#define ROWMAP_VECTORS_H

#include "codec/codec.h"
#include "write/vector-writer.h"

/* Ids whose rows are looked up at once, and stay in the first-level cache until they are used. */
#define RM_BAG_CHUNK 2048

/* Vectors of any type: the map's, a caller's matrix, or copies. */
struct rm_vectors {
	const u8 *data;
	size_t stride; /* in bytes, as is the next */
	size_t bytes; /* of one */
	size_t dim;
	u32 dtype;
};

/* The map's, or -ENOTSUP. */
int rm_own_vectors(const struct rm_table *t, struct rm_vectors *v);

/* The same, if the handle may change them. */
int rm_writable_vectors(struct rowmap *map, struct rm_vectors *v);

/* For @n rows: @rows, or with NULL those from @first_row on. -EBADR if the type cannot hold a value. */
int rm_check_values(const struct rm_vectors *v, const s32 *rows, u32 first_row, size_t n,
		    const float *vectors);
int rm_stage_vectors(struct rm_vector_writer *writer, const s32 *rows, u32 first_row, size_t n,
		     const float *vectors);

/* Copy and check a caller's bags. Without offsets, bags is set to count. */
int rm_read_bags(struct rowmap_bags *bags, const struct rowmap_bags *user_bags);

static __always_inline size_t rm_bag_start(const struct rowmap_bags *bags, size_t bag)
{
	return bags->offsets ? (size_t)bags->offsets[bag] : bag;
}

/* 0, or -EDOM if a row is not in @matrix or, for NULL, has no memory in the map. */
int rm_check_rows(const struct rm_table *t, const struct rowmap_matrix *matrix, const s32 *rows,
		  size_t n);

#define RM_MAX_ROWS_AHEAD 32

/* Enough rows ahead that up to 256 cache lines are in flight. */
static inline u32 rm_rows_ahead(size_t bytes)
{
	return max_t(size_t, min_t(size_t, 16384 / bytes, RM_MAX_ROWS_AHEAD), 2);
}

/* The start of a long vector is enough: the processor follows on by itself. */
static __always_inline void rm_prefetch_bytes(const u8 *start, size_t bytes)
{
	const u8 *line, *end = start + min_t(size_t, bytes, 2048);

	for (line = start - (uintptr_t)start % RM_LINE; line < end; line += RM_LINE)
		rm_prefetch(line);
}

static __always_inline const u8 *rm_vector_at(const struct rm_vectors *v, s32 row)
{
	return v->data + max(row, 0) * v->stride;
}

#endif
