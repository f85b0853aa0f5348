/* SPDX-License-Identifier: MIT */
/* Writing vectors and optimizer states by row, through a staging buffer for ROWMAP_OP_VECTORS. */
#ifndef ROWMAP_VECTOR_WRITER_H
#define ROWMAP_VECTOR_WRITER_H

#include "core/rows/vector.h"
#include "write.h"

/* Enough to make a command cheap, and little enough to stay in the cache and keep the gate free. */
#define RM_STAGING_BYTES (256U << 10)

/* How many entries of @entry_bytes to stage for one command. */
static inline u32 rm_get_staging_capacity(size_t entry_bytes)
{
	return min_t(size_t, max_t(size_t, RM_STAGING_BYTES / entry_bytes, 1), ROWMAP_MAX_RECORDS);
}

struct rm_vector_writer {
	struct rowmap *map;
	u32 flags; /* of the command */
	u32 parts; /* ROWMAP_PART_* */
	/* The rest is set by rm_vector_writer_open(). */
	u8 *entries;
	u32 entry_bytes;
	u32 capacity;
	u32 count;
};

/* Let the first @row_count rows have memory. */
int rm_need_vectors(struct rowmap *map, u64 row_count);

/* For about @expected_count rows. Close it after a failure too. */
int rm_vector_writer_open(struct rm_vector_writer *writer, size_t expected_count);

/* Store in *@parts where to put those of @row. If the buffer is full, this flushes it first. */
int rm_vector_writer_add(struct rm_vector_writer *writer, u32 row, u8 **parts);

/* The same for parts that are all zeros. */
int rm_vector_writer_add_zeros(struct rm_vector_writer *writer, u32 row);

int rm_vector_writer_flush(struct rm_vector_writer *writer);
void rm_vector_writer_close(struct rm_vector_writer *writer);

#endif
