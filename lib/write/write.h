/* SPDX-License-Identifier: MIT */
/* Changing a map through a handle, for the features that do. */
#ifndef ROWMAP_WRITE_H
#define ROWMAP_WRITE_H

#include "lookup/lookup.h"

/* One call's assign, which may send its ids in several parts. It starts as zeros. */
struct rm_assign_call {
	u64 keep_from; /* ids that were used after this time are not evicted */
	size_t added_count;
	/* On a map that evicts: the rows that the earlier parts were given. */
	s32 *earlier_rows;
	size_t earlier_count;
};

/* As rowmap_assign(), but no id gets an unknown's row. */
int rm_assign_ids(struct rowmap *map, struct rm_assign_call *call, const u64 *ids, size_t n,
		  s32 *rows);

/* Complete an assign that stopped with -E2BIG after @done ids, counting no use again. */
int rm_resume_assign(struct rowmap *map, struct rm_assign_call *call, const u64 *ids, size_t n,
		     s32 *rows, size_t done);

/* The row of an id that must not be sent again, since that would count as another sighting. */
#define RM_NOT_ADMITTED (-2)

/*
 * After -E2BIG: the core evicts no id that was used during the call, by any writer. Evict such ids,
 * except the call's own, for those @chunk_ids that have no row. Theirs are the last of the call's
 * @rows. Returns 0 if the ids whose row is still -1 should be sent again, or an error.
 */
int rm_evict_for_call(struct rowmap *map, const struct rm_assign_call *call, const u64 *chunk_ids,
		      u32 chunk_count, s32 *rows, size_t row_count);

/* Replace each RM_NOT_ADMITTED by -1. */
void rm_end_retries(s32 *rows, u32 count);

/*
 * Answer for as many of up to RM_CHUNK ids as an assign can without a command, and leave the others
 * at -1. Returns how many.
 */
u32 rm_assign_present(struct rowmap *map, const u64 *ids, u32 n, s32 *rows);

void rm_refuse_rows(s32 *rows, size_t n);

/* After an assign that did not fail, an id with no row is one that is not admitted yet. */
static inline void rm_finish_assign(struct rowmap *map, const u64 *ids, size_t n, s32 *rows)
{
	if (map->table.config.admit_after)
		rm_give_unknown(map, ids, n, rows);
}

#endif
