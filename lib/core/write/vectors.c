// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Writing vectors and optimizer states, as opaque bytes. rows/vector.h has the orderings. */
#include "core/image/columns.h"
#include "core/rows/unknown.h"
#include "core/rows/vector.h"
#include "write.h"

#define PREFETCH_DISTANCE 8
#define KNOWN_PARTS (ROWMAP_PART_VECTOR | ROWMAP_PART_STATE)

struct vector_entries {
	const u8 *data;
	u32 count;
	u32 entry_bytes;
	u32 vector_bytes; /* 0 if the entries lack this part, as for the next */
	u32 state_bytes;
	bool skips_erased_rows;
};

static u32 get_entry_row(const struct vector_entries *entries, u32 index)
{
	u32 row;

	memcpy(&row, entries->data + (u64)index * entries->entry_bytes, sizeof(row));
	return row;
}

static void prefetch_row(const struct rm_table *t, u32 row)
{
	const u32 bytes = min(t->column[RM_VECTORS].bytes, 512U);
	u32 offset;

	for (offset = 0; offset < bytes; offset += RM_LINE)
		rm_prefetch(port_at(t->memory, rm_offset(t, RM_VECTORS, row) + offset));
	rm_prefetch(rm_at(t, RM_STAMPS, row));
	rm_prefetch(rm_mark_of(t, row));
}

static void write_entry(const struct rm_table *t, const struct vector_entries *entries, u32 index)
{
	const u8 *parts = entries->data + (u64)index * entries->entry_bytes + sizeof(u32);
	const u32 row = get_entry_row(entries, index);

	/* A late write must not bring an erased id's vector back. */
	if (entries->skips_erased_rows && rm_is_erased(t, row))
		return;
	if (entries->vector_bytes) {
		memcpy(rm_journal(t)->copy, parts, entries->vector_bytes);
		rm_replace_vector(t, row);
	} else if (rm_is_live(t, row) || rm_vector_was_set(t, row)) {
		/* Any other row has no state, and a stamp would count as a vector of zeros. */
		rm_stamp_vector(t, row);
	}
	rm_copy_in(t, rm_offset(t, RM_STATES, row), parts + entries->vector_bytes,
		   entries->state_bytes);
}

static int write_entries(const struct rm_table *t, const struct vector_entries *entries)
{
	u32 i, highest_row = 0;
	int err;

	for (i = 0; i < entries->count; i++)
		highest_row = max(highest_row, get_entry_row(entries, i));
	err = highest_row < t->max_rows ? rm_need_rows(t, highest_row + 1) : -EDOM;
	for (i = 0; !err && i < entries->count; i++) {
		if (i + PREFETCH_DISTANCE < entries->count)
			prefetch_row(t, get_entry_row(entries, i + PREFETCH_DISTANCE));
		write_entry(t, entries, i);
	}
	return err;
}

int rm_write_vectors(const struct rm_table *t, const struct rowmap_request *request, const u8 *data)
{
	const u64 parts = request->value;
	struct vector_entries entries = {
		.data = data,
		.vector_bytes = parts & ROWMAP_PART_VECTOR ? t->column[RM_VECTORS].bytes : 0,
		.state_bytes = parts & ROWMAP_PART_STATE ? t->column[RM_STATES].bytes : 0,
		.skips_erased_rows = !(request->flags & ROWMAP_REQUEST_REPLAY),
	};
	int err;

	if (!rm_has(t, RM_VECTORS))
		return -EOPNOTSUPP;
	entries.entry_bytes = sizeof(u32) + entries.vector_bytes + entries.state_bytes;
	entries.count = request->bytes / entries.entry_bytes;
	if (parts & ~(u64)KNOWN_PARTS || entries.entry_bytes == sizeof(u32) ||
	    request->bytes % entries.entry_bytes || entries.count > ROWMAP_MAX_RECORDS)
		return -EINVAL;
	err = rm_enter_to_write(t, RM_ALONE, request->flags);
	if (err)
		return err;
	err = write_entries(t, &entries);
	port_leave(t->port, RM_ALONE);
	return err;
}

bool rm_may_update(const struct rm_table *t, u32 row, u64 id)
{
	return row < rm_next_row(t) &&
	       ((rm_is_live(t, row) && *rm_cell(t, row) == id) || rm_serves_unknown_ids(t, row));
}

static bool element_equals(const struct rm_table *t, enum rm_column_id column, u32 row,
			   const u8 *expected)
{
	const u64 offset = rm_offset(t, column, row), bytes = t->column[column].bytes;
	const u64 first_bytes = rm_bytes_in_extent(offset, bytes);

	if (first_bytes && memcmp(port_at(t->memory, offset), expected, first_bytes))
		return false;
	return first_bytes == bytes || !memcmp(port_at(t->memory, offset + first_bytes),
					       expected + first_bytes, bytes - first_bytes);
}

/* One float at a time, so that no reader sees a torn one. */
static void store_floats(const struct rm_table *t, enum rm_column_id column, u32 row,
			 const u32 *values)
{
	u64 offset = rm_offset(t, column, row), bytes = t->column[column].bytes;

	while (bytes) {
		const u64 span = rm_bytes_in_extent(offset, bytes);
		u32 *target = port_at(t->memory, offset);
		const u32 *end = target + span / sizeof(u32);

		for (; target < end; target++, values++)
			WRITE_ONCE(*target, *values);
		offset += span;
		bytes -= span;
	}
}

/* False if the row differs from the entry's expected bytes. */
static bool swap_row(const struct rm_table *t, u32 row, const u8 *entry)
{
	const u8 *replacement = entry + rm_vector_bytes(t);
	const u32 state_offset = t->column[RM_VECTORS].bytes;

	if (!element_equals(t, RM_VECTORS, row, entry) ||
	    !element_equals(t, RM_STATES, row, entry + state_offset))
		return false;
	rm_stamp_vector(t, row);
	store_floats(t, RM_VECTORS, row, (const u32 *)replacement);
	store_floats(t, RM_STATES, row, (const u32 *)(replacement + state_offset));
	return true;
}

int rm_swap_vectors(const struct rm_table *t, struct rm_chunk *c, const u8 *entries, u64 bytes)
{
	const u64 entry_bytes = 2 * rm_vector_bytes(t);
	int err;
	u32 i;

	if (!rm_has(t, RM_VECTORS) || rm_is_narrow(t))
		return -EOPNOTSUPP;
	if (bytes != c->n * entry_bytes)
		return -EINVAL;
	err = rm_enter_to_write(t, RM_ALONE, 0);
	if (err)
		return err;
	for (i = 0; i < c->n; i++) {
		const u32 later_row = c->rows[min(i + PREFETCH_DISTANCE, c->n - 1)];

		if (later_row < rm_next_row(t)) {
			rm_prefetch(rm_cell(t, later_row));
			rm_prefetch(rm_at(t, RM_STAMPS, later_row));
		}
		if (!rm_may_update(t, c->rows[i], c->ids[i]) ||
		    swap_row(t, c->rows[i], entries + i * entry_bytes))
			c->rows[i] = -1;
	}
	port_leave(t->port, RM_ALONE);
	return 0;
}
