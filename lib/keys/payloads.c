// SPDX-License-Identifier: MIT
/*
 * Reading payloads with no lock. A row's generation changes before its payload, and its id is
 * published after. An erase removes the id before it zeroes the payload. So a copy is whole if the id had
 * the row after the generation was read and after the copy, and the generation still stood then.
 */
#include "core/rows/rows.h"
#include "map/map.h"

#define CHUNK 256

static u32 generation_of(const struct rm_table *t, s32 row)
{
	return (u32)row < t->max_rows ? READ_ONCE(*(u32 *)rm_at(t, RM_GENERATIONS, row)) : 0;
}

/* False if a row changed hands meanwhile. */
static bool try_chunk(struct rowmap *map, const u64 *ids, u32 n, s32 *rows, u8 *to, size_t *found)
{
	const struct rm_table *t = &map->table;
	const size_t bytes = t->config.payload_bytes;
	u32 i, generations[CHUNK];
	s32 again[CHUNK], last[CHUNK];

	*found = rowmap_find(map, ids, n, rows);
	for (i = 0; i < n; i++) {
		generations[i] = generation_of(t, rows[i]);
		if ((u32)rows[i] < t->max_rows)
			rm_prefetch(rm_at(t, RM_PAYLOADS, rows[i]));
	}
	/* This and the next pair with publish(). */
	smp_rmb();
	rowmap_find(map, ids, n, again);
	smp_rmb();
	for (i = 0; i < n; i++) {
		if ((u32)rows[i] < t->max_rows)
			memcpy(to + i * bytes, rm_at(t, RM_PAYLOADS, rows[i]), bytes);
		else
			memset(to + i * bytes, 0, bytes);
	}
	/* These pair with rm_clear_row() and rm_start_row(). */
	smp_rmb();
	rowmap_find(map, ids, n, last);
	smp_rmb();
	for (i = 0; i < n; i++)
		if (rows[i] >= 0 && (again[i] != rows[i] || last[i] != rows[i] ||
				     generation_of(t, rows[i]) != generations[i]))
			return false;
	return true;
}

ssize_t rowmap_find_payloads(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows,
			     void *payloads)
{
	const size_t bytes = map->table.config.payload_bytes;
	size_t done = 0, total = 0, found;
	u32 most = CHUNK;

	if (!bytes)
		return rm_fail_feature("payload_bytes");
	while (done < n) {
		u32 count = min_t(size_t, n - done, most);

		if (!try_chunk(map, ids + done, count, rows + done, (u8 *)payloads + done * bytes,
			       &found)) {
			/* A shorter try is less often overtaken. */
			most = (most + 1) / 2;
			continue;
		}
		done += count;
		total += found;
	}
	return total;
}
