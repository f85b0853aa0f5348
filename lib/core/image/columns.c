// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "columns.h"

#define ROWS_PER_PAGE (RM_PAGE / sizeof(u64))
#define ROWS_PER_EXTENT (RM_EXTENT / sizeof(u64))

void rm_copy_in(const struct rm_table *t, u64 offset, const void *from, u64 bytes)
{
	u64 done, n;

	for (done = 0; done < bytes; done += n) {
		n = rm_bytes_in_extent(offset + done, bytes - done);
		if (from)
			memcpy(port_at(t->memory, offset + done), (const u8 *)from + done, n);
		else
			memset(port_at(t->memory, offset + done), 0, n);
	}
}

void rm_copy_out(const struct rm_table *t, void *to, u64 offset, u64 bytes)
{
	u64 done, n;

	for (done = 0; done < bytes; done += n) {
		n = rm_bytes_in_extent(offset + done, bytes - done);
		memcpy((u8 *)to + done, port_at(t->memory, offset + done), n);
	}
}

/* Returns how many extents became huge, or an error. */
static int populate(const struct rm_table *t, u64 start, u64 had, u64 bytes)
{
	u64 offset, end = rm_backing_for(bytes);
	int huge = 0;

	had = rm_backing_for(had);
	for (offset = had / RM_EXTENT * RM_EXTENT; had < end && offset < end; offset += RM_EXTENT) {
		int ret =
			port_populate(t->port, start + offset, rm_bytes_in_extent(0, end - offset));

		if (ret < 0)
			return ret;
		huge += ret;
	}
	return huge;
}

/* After a failure, which may have come only when all the memory in reach was taken. */
static void unpopulate(const struct rm_table *t, u64 start, u64 had, u64 bytes)
{
	const u64 keep = rm_round_up(had, RM_EXTENT), end = rm_round_up(bytes, RM_EXTENT);

	if (keep < end)
		port_retire(t->port, start + keep, end - keep);
}

int rm_back_store(const struct rm_table *t, u64 start, u64 had, u64 bytes)
{
	int huge = populate(t, start, had, bytes);

	if (huge < 0) {
		unpopulate(t, start, had, bytes);
		return huge;
	}
	rm_add(&t->ctl->totals.huge_columns, huge);
	return 0;
}

/*
 * What a column is to have for @rows. Each extent of a growing map's vectors but the first is
 * allocated whole, which avoids copying it into a huge page later.
 */
static u64 column_backing(const struct rm_table *t, enum rm_column_id id, u32 rows)
{
	const u64 bytes = rm_column_bytes(t, id, rows);

	if (rm_grows(t) && id >= RM_VECTORS && bytes > RM_EXTENT)
		return rm_round_up(bytes, RM_EXTENT);
	return bytes;
}

int rm_back_rows(const struct rm_table *t, u32 rows)
{
	struct rm_control *ctl = t->ctl;
	const u32 unit = rm_grows(t) ? RM_BLOCK_ROWS : ROWS_PER_PAGE;
	u32 had = READ_ONCE(ctl->rows.backed), huge = 0;
	int id, err;

	rows = min_t(u64, rm_round_up(rows, unit), t->max_rows);
	if (rows <= had)
		return 0;
	err = port_afford(t->port, rm_columns_bytes(t, rows) - rm_columns_bytes(t, had));
	if (err)
		return err;
	for (id = 0; id < RM_COLUMNS; id++) {
		int ret = populate(t, t->column[id].start, column_backing(t, id, had),
				   column_backing(t, id, rows));

		if (ret < 0) {
			for (; id >= 0; id--)
				unpopulate(t, t->column[id].start, column_backing(t, id, had),
					   column_backing(t, id, rows));
			return ret;
		}
		huge += ret;
	}
	/* Pairs with rm_vector_rows(). */
	smp_store_release(&ctl->rows.backed, rows);
	rm_add(&ctl->totals.huge_columns, huge);
	return 0;
}

/* Vectors that grow do so by one extent at a time, and use as many of its blocks as are whole. */
static u64 rows_to_back(const struct rm_table *t, u64 had, u64 need)
{
	const u64 rows = rm_grown(had, need, ROWS_PER_EXTENT);
	u64 block, fit;

	if (!rm_grows(t))
		return rows;
	block = rm_column_bytes(t, RM_VECTORS, RM_BLOCK_ROWS);
	fit = rm_round_up(rm_round_up(need, RM_BLOCK_ROWS) / RM_BLOCK_ROWS * block, RM_EXTENT) /
	      block;
	return min(rows, fit * RM_BLOCK_ROWS);
}

int rm_need_rows(const struct rm_table *t, u64 rows)
{
	u32 had = READ_ONCE(t->ctl->rows.backed);

	if (rows > t->max_rows)
		return -E2BIG;
	if (rows <= had)
		return 0;
	return rm_back_rows(t, min_t(u64, rows_to_back(t, had, rows), t->max_rows));
}
