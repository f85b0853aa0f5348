/* SPDX-License-Identifier: MIT */
/* Vectors between a map and a file, which may differ in their type and their optimizer. */
#ifndef ROWMAP_SNAPSHOT_CONVERT_H
#define ROWMAP_SNAPSHOT_CONVERT_H

#include "core/admin/blocks.h"
#include "file.h"
#include "write/vector-writer.h"

/* A file's vectors on their way into a map. */
struct rm_intake {
	struct rowmap *map;
	struct rm_table shape; /* by which the file's blocks are parsed. It has no memory */
	struct rm_vector_writer writer; /* for a vector and its state */
	u32 file_version;
	float *floats;
};

/* Close it after a failure too. */
int rm_open_intake(struct rm_intake *in, struct rowmap *map, const struct rm_file *file);
void rm_close_intake(struct rm_intake *in);

/* Stage a block's vectors in the writer, but for the @skipped_rows. -EBADR if one does not fit. */
int rm_take_vectors(struct rm_intake *in, const struct rm_block *b, u32 skipped_rows);

typedef int (*rm_block_fn)(void *arg, enum rm_frame_type type, const struct rm_block *b);

struct rm_file_visitor {
	rm_block_fn visit_block;
	void (*visit_notes)(void *arg, const void *notes);
	void *arg;
};

/* Verify the whole file, and that the map could take all its vectors. @visitor may be NULL. */
int rm_check_file(struct rm_intake *in, struct rm_file *file,
		  const struct rm_file_visitor *visitor);

/* Zero the vectors and states that rows of erased ids still have. */
int rm_clear_erased_vectors(struct rm_intake *in);

/* Adam's count of steps, as a frame. */
int rm_write_steps(struct rm_file *file, const struct rm_table *t);
int rm_take_steps(struct rm_intake *in, const u8 *data, u32 bytes);

/* Take out of a map's @blocks the state that @file is not to have, and return their new length. */
u64 rm_drop_states(const struct rm_file *file, const struct rm_table *t, u8 *blocks, u64 bytes);

#endif
