/* SPDX-License-Identifier: MIT */
/* Direct lookups, for the layers that build on them. */
#ifndef ROWMAP_LOOKUP_H
#define ROWMAP_LOOKUP_H

#include "map/notes.h"

/* Look up 1 to RM_SPAN ids, guided by and updating *@misses. */
u32 rm_lookup_chunk(const struct rowmap *map, const u64 *ids, u32 n, s32 *rows,
		    struct rm_scratch *s, bool *misses);

/* Replace each -1 by what the map gives that unknown id. */
void rm_give_unknown(struct rowmap *map, const u64 *ids, size_t n, s32 *rows);

/* May @count rows from @first on become rows for unknown ids? 0 or -EADDRINUSE. */
int rm_check_unknown_rows(const struct rm_table *t, u32 first, u32 count);

/* What makes a search a lookup. Returns @found. */
static __always_inline size_t rm_finish_lookup(struct rowmap *map, const u64 *ids, size_t n,
					       s32 *rows, size_t found)
{
	rm_tally(&map->tallies, found, n - found);
	if (unlikely(rm_notes_version(&map->table)) && found < n)
		rm_give_unknown(map, ids, n, rows);
	return found;
}

#endif
