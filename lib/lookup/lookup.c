// SPDX-License-Identifier: MIT
/* Direct lookups: cut a batch into chunks for the best version of core/table/passes.h. */
#include "core/rows/rows.h"
#include "lookup.h"
#include "simd/simd.h"

int rowmap_set_simd(struct rowmap *map, const char *name)
{
	const struct rm_lookup *lookup = rm_find_lookup(name);

	if (!lookup)
		return rm_fail(
			-ENOTSUP,
			"this processor has no lookup called \"%.32s\" (every one has \"portable\")",
			name);
	map->lookup = lookup;
	return 0;
}

static __always_inline u32 lookup_few(const struct rowmap *map, const u64 *ids, u32 n, s32 *rows,
				      bool *misses)
{
	bool expected = READ_ONCE(*misses);
	u32 found = expected ? rm_get_lookup(map)->few_misses(&map->table, ids, n, rows) :
			       rm_get_lookup(map)->few(&map->table, ids, n, rows);

	/* Short calls differ often, so one in 64 counts, or threads would fight over the line. */
	if (unlikely(rm_mostly_misses(found, n) != expected) && n && !(*ids * RM_HASH_MUL1 >> 58))
		WRITE_ONCE(*misses, !expected);
	return found;
}

u32 rm_lookup_chunk(const struct rowmap *map, const u64 *ids, u32 n, s32 *rows,
		    struct rm_scratch *s, bool *misses)
{
	bool expected;
	u32 found;

	if (n < RM_FEW)
		return lookup_few(map, ids, n, rows, misses);
	expected = READ_ONCE(*misses);
	found = rm_get_lookup(map)->chunk(&map->table, ids, n, rows, s, expected);
	/* Stored only on a change, so that threads do not fight over the handle's cache line. */
	if (rm_mostly_misses(found, n) != expected)
		WRITE_ONCE(*misses, !expected);
	return found;
}

/* Apart, so that a call for a few ids does not pay for this frame. */
static __attribute__((noinline)) ssize_t lookup_chunks(struct rowmap *map, const u64 *ids, size_t n,
						       s32 *rows)
{
	struct rm_scratch scratch;
	size_t done, found = 0;

	for (done = 0; done < n; done += RM_SPAN)
		found += rm_lookup_chunk(map, ids + done, min_t(size_t, n - done, RM_SPAN),
					 rows + done, &scratch, &map->lookups_miss);
	return found;
}

static __always_inline size_t find(struct rowmap *map, const u64 *ids, size_t n, s32 *rows)
{
	if (n < RM_FEW)
		return lookup_few(map, ids, n, rows, &map->lookups_miss);
	return lookup_chunks(map, ids, n, rows);
}

ssize_t rowmap_find(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows)
{
	return find(map, ids, n, rows);
}

ssize_t rowmap_lookup(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows)
{
	return rm_finish_lookup(map, ids, n, rows, find(map, ids, n, rows));
}

#define REVERSE_CHUNK 1024

/* A cell is only a candidate, until looking it up leads back to its row. */
static size_t reverse_chunk(struct rowmap *map, const s32 *rows, size_t n, u64 *ids, u8 *found)
{
	const struct rm_table *t = &map->table;
	u32 next_row = rm_next_row(t);
	s32 back[REVERSE_CHUNK];
	size_t i, count = 0;

	for (i = 0; i < n; i++)
		ids[i] = (u32)rows[i] < next_row ? READ_ONCE(*rm_cell(t, rows[i])) : 0;
	rowmap_find(map, ids, n, back);
	for (i = 0; i < n; i++) {
		bool live = rows[i] >= 0 && back[i] == rows[i];

		ids[i] = live ? ids[i] : 0;
		if (found)
			found[i] = live;
		count += live;
	}
	return count;
}

ssize_t rowmap_reverse(struct rowmap *map, const int32_t *rows, size_t n, uint64_t *ids,
		       uint8_t *found)
{
	size_t done, count = 0;

	for (done = 0; done < n; done += REVERSE_CHUNK)
		count += reverse_chunk(map, rows + done, min_t(size_t, n - done, REVERSE_CHUNK),
				       ids + done, found ? found + done : NULL);
	return count;
}
