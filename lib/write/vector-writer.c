// SPDX-License-Identifier: MIT
#include "vector-writer.h"

int rm_need_vectors(struct rowmap *map, u64 row_count)
{
	struct rowmap_request request = { .op = ROWMAP_OP_GROW, .count = row_count };

	return row_count <= rm_vector_rows(&map->table) ? 0 : rm_run(map, &request);
}

int rm_vector_writer_open(struct rm_vector_writer *writer, size_t expected_count)
{
	const struct rm_column *columns = writer->map->table.column;

	writer->entry_bytes = sizeof(u32) +
			      (writer->parts & ROWMAP_PART_VECTOR ? columns[RM_VECTORS].bytes : 0) +
			      (writer->parts & ROWMAP_PART_STATE ? columns[RM_STATES].bytes : 0);
	writer->capacity = min_t(size_t, max_t(size_t, expected_count, 1),
				 rm_get_staging_capacity(writer->entry_bytes));
	writer->count = 0;
	writer->entries = malloc((size_t)writer->capacity * writer->entry_bytes);
	return writer->entries ? 0 : -ENOMEM;
}

int rm_vector_writer_flush(struct rm_vector_writer *writer)
{
	struct rowmap_request request = {
		.op = ROWMAP_OP_VECTORS,
		.flags = writer->flags,
		.data = (uintptr_t)writer->entries,
		.bytes = (u64)writer->count * writer->entry_bytes,
		.value = writer->parts,
	};

	writer->count = 0;
	return request.bytes ? rm_run(writer->map, &request) : 0;
}

int rm_vector_writer_add(struct rm_vector_writer *writer, u32 row, u8 **parts)
{
	const int err = writer->count == writer->capacity ? rm_vector_writer_flush(writer) : 0;
	u8 *entry = writer->entries + (size_t)writer->count++ * writer->entry_bytes;

	memcpy(entry, &row, sizeof(row));
	*parts = entry + sizeof(row);
	return err;
}

int rm_vector_writer_add_zeros(struct rm_vector_writer *writer, u32 row)
{
	u8 *parts;
	const int err = rm_vector_writer_add(writer, row, &parts);

	memset(parts, 0, writer->entry_bytes - sizeof(row));
	return err;
}

void rm_vector_writer_close(struct rm_vector_writer *writer)
{
	free(writer->entries);
}
