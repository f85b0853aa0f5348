// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A row for unknown ids is live or skipped, and never free. So all that it takes to keep it from an
 * assign is what snapshots know too. The ranges here only say which live rows
 * may not be evicted, and become skipped when they are erased.
 *
 * They lie after the notes, in two copies as those do, and the control page names the current one.
 *
 * A delta has no word for a row that became skipped. It calls a vacated one free, and the reader's
 * own ranges, or the notes that follow, take it out of the supply again. When a vacated row is no
 * longer for unknown ids, it is freed, so that this stays true.
 */
#include "unknown.h"

static struct rowmap_range *find_range(const struct rm_table *t, u64 state, u32 row)
{
	u32 low = 0, high = rm_range_count(t, state);
	/* Without ranges the notes may have no memory, and so no address in the module. */
	struct rowmap_range *ranges = high ? rm_ranges(t, state) : NULL;

	while (low < high) {
		const u32 middle = (low + high) / 2;

		if (row < READ_ONCE(ranges[middle].first))
			high = middle;
		else if (row >= rm_range_end(&ranges[middle]))
			low = middle + 1;
		else
			return &ranges[middle];
	}
	return NULL;
}

/* The count, with its flag, of the range that has @row, or 0. */
static u32 read_range_count(const struct rm_table *t, u32 row)
{
	const struct rowmap_range *range;
	u64 state;
	u32 count;

	do {
		/* Pairs with rm_switch_unknown(). */
		state = smp_load_acquire(&t->ctl->unknown);
		range = find_range(t, state, row);
		count = range ? READ_ONCE(range->count) : 0;
		/* Pairs with the barrier in rm_prepare_unknown(). */
		smp_rmb();
	} while (READ_ONCE(t->ctl->unknown) != state);
	return count;
}

bool rm_serves_unknown_ids(const struct rm_table *t, u32 row)
{
	return read_range_count(t, row);
}

u32 rm_search_unknown(const struct rm_table *t, u32 row)
{
	const u32 count = read_range_count(t, row);

	if (!count || row < t->config.reserved_rows)
		return 0;
	return RM_UNKNOWN | ((count & ~RM_RANGE_VACATED) > 1 ? RM_BUCKET : 0) |
	       (count & RM_RANGE_VACATED ? RM_VACATED : 0);
}

void rm_vacate_unknown(const struct rm_table *t, u32 row)
{
	struct rowmap_range *range = find_range(t, t->ctl->unknown, row);

	if (range)
		WRITE_ONCE(range->count, range->count | RM_RANGE_VACATED);
	rm_note_skipped(t, row);
}
