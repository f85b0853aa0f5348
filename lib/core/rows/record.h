/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What an id brings to its row, and how a row starts. linux/rowmap.h gives a record's layout. */
#ifndef ROWMAP_CORE_RECORD_H
#define ROWMAP_CORE_RECORD_H

#include "uses.h"
#include "vector.h"

/* The parts of a record, which need not be aligned. One that it lacks is NULL. */
struct rm_record {
	const u8 *key;
	const u8 *payload;
	const u8 *generation;
	const u8 *usage;
	u32 key_length;
};

/* The records of a chunk, checked, with where each starts. */
struct rm_records {
	const u8 *bytes;
	bool replay;
	u32 starts[RM_CHUNK + 1];
};

/* Returns the length of the record at @bytes, or -EINVAL if it runs past @room. */
int rm_parse_record(const struct rm_table *t, const u8 *bytes, u64 room, bool replay,
		    struct rm_record *record);

/* -EINVAL unless @bytes are exactly @n records. */
int rm_index_records(const struct rm_table *t, const u8 *bytes, u32 length, u32 n, bool replay,
		     struct rm_records *records);

/* @records may be NULL, for a record with no parts. */
struct rm_record rm_record_at(const struct rm_table *t, const struct rm_records *records, u32 i);

/* 0 on a map without generations. */
static inline u32 rm_generation_in(const struct rm_record *record)
{
	u32 generation = 0;

	if (record->generation)
		memcpy(&generation, record->generation, sizeof(generation));
	return generation;
}

/* Does @record know of a use that a live row does not? *@use is then what the two know together. */
static inline bool rm_has_later_use(const struct rm_table *t, u32 row,
				    const struct rm_record *record, struct rm_use *use)
{
	struct rm_use own;

	if (!record->usage)
		return false;
	memcpy(use, record->usage, sizeof(*use));
	own.count = READ_ONCE(rm_use_of(t, row)->count);
	own.seen = READ_ONCE(rm_use_of(t, row)->seen);
	use->count = max(use->count, own.count);
	use->seen = max(use->seen, own.seen);
	return use->count != own.count || use->seen != own.seen;
}

/* Does a row have more than its cell? */
static inline bool rm_rows_have_more(const struct rm_table *t)
{
	return t->config.flags & (ROWMAP_CONFIG_KEEP_KEYS | ROWMAP_CONFIG_GENERATIONS);
}

/* Was the id of this row erased, with the row now waiting for another? Its data is then zero. */
static inline bool rm_is_erased(const struct rm_table *t, u32 row)
{
	return row < rm_next_row(t) && !rm_is_live(t, row) && READ_ONCE(*rm_cell(t, row)) &&
	       rm_generation(t, row);
}

/*
 * Must a row get an initial vector with its next id? Ask before rm_start_row(). A vector that was
 * written before the row ever had an id is meant for the first one.
 */
static inline bool rm_needs_initial_vector(const struct rm_table *t, u32 row)
{
	return rm_has(t, RM_VECTORS) &&
	       (rm_generation(t, row) || (t->config.init_scale && !rm_vector_was_set(t, row)));
}

/*
 * Before rm_start_row(), for a repair. By the cell it tells a row that never had an id from an erased
 * row, whose cell is 0 or a link, and by the @id an initial vector from one that a user has set.
 */
static inline void rm_record_first_id(const struct rm_table *t, u32 row, u64 id, bool needs_vector)
{
	if (!rm_has(t, RM_VECTORS) || rm_generation(t, row))
		return;
	if (!READ_ONCE(t->ctl->gate.is_starting_rows))
		WRITE_ONCE(t->ctl->gate.is_starting_rows, 1);
	WRITE_ONCE(*rm_cell(t, row), needs_vector ? id : RM_FREE - 1);
}

/*
 * Write all but the cell and the vector of a row that is marked, and not yet published. It is born at
 * @tick, with so many @uses. A record with a key needs the gate held alone, and its pieces reserved.
 */
void rm_start_row(const struct rm_table *t, u32 row, const struct rm_record *record, u64 tick,
		  u32 uses);

#endif
