// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Changing which rows are for unknown ids. rows/unknown.c says what holds for them. */
#include "core/image/columns.h"
#include "core/rows/rows.h"
#include "core/rows/unknown.h"
#include "ranges.h"

#define ROWS_PER_YIELD 65536
#define WASTE_SHARE 8

/*
 * The cell of a free row on its way to being skipped. If the writer dies, a repair finds the row lost,
 * and frees it or skips it by the ranges that are current then.
 */
#define TAKEN_OUT 1

static u64 next_state(const struct rm_table *t, u32 count)
{
	return ((t->ctl->unknown >> 32) + 1) << 32 | count;
}

static u32 count_used(const struct rm_table *t, const struct rowmap_range *ranges)
{
	u32 n = 0;

	while (n < rm_max_ranges(t) && ranges[n].count)
		n++;
	return n;
}

static int yield_at(u32 row)
{
	return row % ROWS_PER_YIELD ? 0 : port_yield();
}

static int check_buckets(const struct rm_table *t, const struct rowmap_range *range)
{
	const u32 end = min(range->first + range->count, rm_next_row(t));
	int err = 0;
	u32 row;

	for (row = max(range->first, t->config.reserved_rows); !err && row < end; row++)
		err = rm_is_live(t, row) ? -EADDRINUSE : yield_at(row);
	return err;
}

static int check_ranges(const struct rm_table *t, const struct rowmap_range *ranges, bool replay)
{
	const u32 n = count_used(t, ranges);
	u64 end = 0;
	int err = 0;
	u32 i;

	for (i = n; i < rm_max_ranges(t); i++)
		if (ranges[i].first || ranges[i].count)
			return -EINVAL;
	for (i = 0; !err && i < n; i++) {
		if (ranges[i].first < end)
			return -EINVAL;
		end = (u64)ranges[i].first + ranges[i].count;
		if (end > t->max_rows)
			return -EDOM;
		if (!replay && ranges[i].count > 1)
			err = check_buckets(t, &ranges[i]);
	}
	return err ? err : rm_need_rows(t, end);
}

/* Take the free rows of @range out of the queue. Returns whether it is vacated. */
static bool take_out(const struct rm_table *t, const struct rowmap_range *range)
{
	u32 row, steps = rm_seizing_steps(t);
	bool vacated = false;

	for (row = range->first; row < rm_range_end(range); row++) {
		yield_at(row);
		vacated |= !!(rm_unknown_kind(t, row) & RM_VACATED);
		if (rm_is_live(t, row) || !*rm_cell(t, row))
			continue;
		vacated = true;
		rm_mark(t, row, 0);
		rm_seize_row(t, row, &steps);
		WRITE_ONCE(*rm_cell(t, row), TAKEN_OUT);
	}
	return vacated;
}

/*
 * The fresh rows below a range are passed over, since a program may use those for padding, unless that
 * would waste much of the map, or most of what is left of it.
 */
static int pass_over(const struct rm_table *t, const struct rowmap_range *range)
{
	const u32 end = range->first + range->count;
	const u32 gap = range->first - min(range->first, rm_next_row(t));
	const bool wasteful = gap > max(t->max_rows / WASTE_SHARE, 1U) || gap > t->max_rows - end;
	const int err = wasteful ? rm_free_fresh_rows(t, range->first) : 0;

	return err ? err : rm_skip_rows(t, end);
}

int rm_prepare_unknown(const struct rm_table *t, const struct rowmap_range *ranges, bool replay)
{
	const u64 had = 2ULL * t->notes_bytes;
	const u32 n = count_used(t, ranges);
	int err = check_ranges(t, ranges, replay);
	u32 i;

	if (!err && n)
		err = rm_back_store(t, t->notes, had, had + 2 * rm_ranges_bytes(t));
	for (i = 0; !err && i < n; i++)
		err = pass_over(t, &ranges[i]);
	/* Or a repair would take the last of these rows for ones that nobody has seen. */
	WRITE_ONCE(t->ctl->gate.settled_rows, rm_next_row(t));
	if (err)
		return err;

	/* Pairs with rm_search_unknown(): whoever sees this copy change sees that it is not current. */
	smp_wmb();
	/* The module has no repair, so from here on even a dying writer goes on. */
	for (i = 0; i < n; i++) {
		struct rowmap_range *copy = &rm_ranges(t, next_state(t, n))[i];
		const bool vacated = take_out(t, &ranges[i]);

		WRITE_ONCE(copy->first, ranges[i].first);
		WRITE_ONCE(copy->count, ranges[i].count | (vacated ? RM_RANGE_VACATED : 0));
	}
	return 0;
}

void rm_switch_unknown(const struct rm_table *t, const struct rowmap_range *ranges)
{
	/* Pairs with rm_search_unknown(). */
	smp_store_release(&t->ctl->unknown, next_state(t, count_used(t, ranges)));
}

/* In the vacated ranges of @state, free or skip each row that has this @cell and no id. */
static void settle_rows(const struct rm_table *t, u64 state, u64 cell)
{
	const struct rowmap_range *ranges = rm_ranges(t, state);
	const u32 now_ms = port_now_ms();
	u32 i, row;

	for (i = 0; i < rm_range_count(t, state); i++) {
		const u32 end = ranges[i].count & RM_RANGE_VACATED ?
					min_t(u64, rm_range_end(&ranges[i]), rm_next_row(t)) :
					0;

		for (row = max(ranges[i].first, t->config.reserved_rows); row < end; row++) {
			yield_at(row);
			if (!rm_is_live(t, row) && *rm_cell(t, row) == cell &&
			    (cell || !rm_unknown_kind(t, row)))
				rm_free_row(t, row, now_ms);
		}
	}
}

void rm_finish_unknown(const struct rm_table *t, u64 old_state)
{
	settle_rows(t, t->ctl->unknown, TAKEN_OUT);
	settle_rows(t, old_state, 0);
}
