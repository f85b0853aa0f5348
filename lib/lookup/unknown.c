// SPDX-License-Identifier: MIT
/* The rows that absent ids get, which a map keeps for each field in its notes. */
#include "core/rows/rows.h"
#include "lookup.h"
#include "map/ids.h"

void rm_give_unknown(struct rowmap *map, const u64 *ids, size_t n, s32 *rows)
{
	const struct rm_table *t = &map->table;
	u32 field = 0, range[2]; /* first, count */
	size_t i;

	rm_read_notes(t, range, rm_field_offset(0), sizeof(range));
	if (!t->config.fields && !range[1])
		return;
	for (i = 0; i < n; i++) {
		if (rows[i] >= 0)
			continue;
		if (t->config.fields) {
			field = rm_id_field(t, ids[i]);
			if (field >= t->config.fields)
				continue;
			rm_read_notes(t, range, rm_field_offset(field), sizeof(range));
		}
		if (range[1] && (u64)range[0] + range[1] <= t->max_rows)
			rows[i] = range[0] + ((rm_mix(ids[i]) >> 32) * range[1] >> 32);
	}
}

static int edit_unknown(const struct rm_table *t, struct rm_notes *notes, const void *arg)
{
	const struct rm_field_edit *edit = arg;
	u32 i;

	for (i = 0; i < rm_field_count(t); i++) {
		if (edit->field != ROWMAP_ALL_FIELDS && edit->field != (int)i)
			continue;
		notes->fields[i].unknown_first = edit->to.unknown_first;
		notes->fields[i].unknown_count = edit->to.unknown_count;
	}
	return 0;
}

/* A vocabulary may list its one row for unknown words, and reserved rows are for such uses. */
int rm_check_unknown_rows(const struct rm_table *t, u32 first, u32 count)
{
	const u32 end = min(first + count, rm_next_row(t));
	u32 row;

	for (row = max(first, t->config.reserved_rows); row < end; row++) {
		if (rm_is_live(t, row) && count > 1)
			return rm_fail(
				-EADDRINUSE,
				"the row is taken: row %u has an id, which only a single row for unknown ids may (choose reserved rows, or rows past next_row)",
				row);
		if (!rm_is_live(t, row) && READ_ONCE(*rm_cell(t, row)) && rm_must_wait(t, row))
			return rm_fail(
				-EADDRINUSE,
				"the row is taken: row %u was freed, and is held or in its grace period (wait, or choose another)",
				row);
	}
	return 0;
}

int rowmap_set_unknown(struct rowmap *map, int field, uint32_t first, uint32_t count)
{
	const struct rm_table *t = &map->table;
	const struct rm_field_edit edit = { field, { count ? first : 0, count, "" } };

	if (field != ROWMAP_ALL_FIELDS && !rm_has_field(t, field))
		return rm_fail_field(field);
	if (count && (u64)first + count > t->max_rows)
		return rm_fail(-EDOM, "the rows for unknown ids are not all below max_rows %u",
			       t->max_rows);
	return rm_check_unknown_rows(t, first, count) ?: rm_edit_unknown(map, edit_unknown, &edit);
}
