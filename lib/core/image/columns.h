/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The memory of the columns and the stores. It only ever grows. */
#ifndef ROWMAP_CORE_COLUMNS_H
#define ROWMAP_CORE_COLUMNS_H

#include "image.h"

/* How many of the @bytes from @offset on lie in its extent. */
static inline u64 rm_bytes_in_extent(u64 offset, u64 bytes)
{
	return min_t(u64, bytes, RM_EXTENT - offset % RM_EXTENT);
}

/* Copy bytes that may cross from one extent to the next. With @from NULL, write zeros. */
void rm_copy_in(const struct rm_table *t, u64 offset, const void *from, u64 bytes);
void rm_copy_out(const struct rm_table *t, void *to, u64 offset, u64 bytes);

/* For one byte or more. */
static inline bool rm_is_zero(const u8 *data, size_t bytes)
{
	return !*data && !memcmp(data, data + 1, bytes - 1);
}

/* The rest need the gate held alone. If one fails, it gives back the extents that it added. */

/* Let the window at @start, which had memory for @had bytes, have it for @bytes. */
int rm_back_store(const struct rm_table *t, u64 start, u64 had, u64 bytes);

/* Give memory to the columns of the first @rows rows. */
int rm_back_rows(const struct rm_table *t, u32 rows);

/* The same if they lack it, and to some more. -E2BIG past max_rows. */
int rm_need_rows(const struct rm_table *t, u64 rows);

/* Double while an array is small, then add @step, which is an extent's worth, at a time. */
static inline u64 rm_grown(u64 had, u64 need, u64 step)
{
	return max(need, min(2 * had, rm_round_up(need, step)));
}

#endif
