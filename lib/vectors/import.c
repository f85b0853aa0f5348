// SPDX-License-Identifier: MIT
/* Writing a matrix of any size into consecutive rows, as one transaction. */
#include "map/transaction.h"
#include "vectors.h"

#define CHUNK_FLOATS (4 * ROWMAP_MAX_DIM)

struct matrix_import {
	struct rm_transaction_owner owner;
	struct rm_vectors vectors;
	struct rm_vector_writer writer;
	rowmap_read_vectors_fn read;
	void *arg;
	float *chunk;
	u32 first_row;
	u32 row_count;
};

/* Read the whole matrix, and either check or write its values. */
static int read_chunks(struct matrix_import *import, bool should_write)
{
	const size_t chunk_rows = CHUNK_FLOATS / import->vectors.dim;
	size_t index, count;
	int err = 0;

	for (index = 0; !err && index < import->row_count; index += count) {
		const u32 row = import->first_row + index;

		count = min_t(size_t, import->row_count - index, chunk_rows);
		if (import->read(import->arg, index, count, import->chunk) != count)
			return rm_fail(-ECANCELED, "the callback did not supply vector %zu", index);
		err = should_write ?
			      rm_stage_vectors(&import->writer, NULL, row, count, import->chunk) :
			      rm_check_values(&import->vectors, NULL, row, count, import->chunk);
	}
	return err ?: rm_vector_writer_flush(&import->writer);
}

static int reserve_and_write(void *arg)
{
	struct matrix_import *import = arg;

	import->owner.plan.row_count = import->first_row + import->row_count;
	return rm_transaction_reserve(&import->owner) ?: read_chunks(import, true);
}

int rowmap_import_vectors(struct rowmap *map, size_t first_row, size_t row_count,
			  rowmap_read_vectors_fn read, void *arg)
{
	const struct rm_table *t = &map->table;
	struct matrix_import import = {
		.owner = { .map = map,
			   .plan = { .kind = ROWMAP_TRANSACTION_IMPORT_VECTORS,
				     .identity = (u64)first_row << 32 | row_count } },
		.writer = { .map = map,
			    .flags = ROWMAP_REQUEST_IMPORT,
			    .parts = ROWMAP_PART_VECTOR },
		.read = read,
		.arg = arg,
		.first_row = first_row,
		.row_count = row_count,
	};
	int err = rm_own_vectors(t, &import.vectors);

	if (err)
		return err;
	if (first_row > t->max_rows || row_count > t->max_rows - first_row)
		return rm_fail(-EDOM, "%zu rows from row %zu exceed max_rows %u", row_count,
			       first_row, t->max_rows);
	import.chunk = malloc(CHUNK_FLOATS * sizeof(float));
	err = import.chunk ? rm_vector_writer_open(&import.writer, row_count) : -ENOMEM;
	if (!err)
		err = read_chunks(&import, false) ?:
			      rm_transaction_run(&import.owner, reserve_and_write, &import);
	rm_vector_writer_close(&import.writer);
	free(import.chunk);
	return err;
}
