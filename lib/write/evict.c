// SPDX-License-Identifier: MIT
/*
 * Evicting for an assign when every id in the map has been used since the call began. The core protects
 * a call's ids by their time of use, which also covers the ids of other writers. Only the caller knows
 * which rows are its own, so the victims are chosen here. This ranks every row, but is rare.
 */
#include "core/admin/admin.h"
#include "core/usage/usage.h"
#include "core/write/id-set.h"
#include "write.h"

#define VICTIM_CHUNK 512

static void protect_rows(u64 *bitmap, u32 row_limit, const s32 *rows, size_t count)
{
	size_t i;

	for (i = 0; i < count; i++)
		if ((u32)rows[i] < row_limit)
			bitmap[rows[i] / 64] |= 1ULL << rows[i] % 64;
}

/* Returns how many rows are outside the @bitmap, up to @needed_count, or an error. */
static int evict_ranked_rows(struct rowmap *map, const struct rm_ranking *ranking,
			     const u64 *bitmap, u32 needed_count)
{
	struct rowmap_request request = { .op = ROWMAP_OP_EVICT,
					  .flags = ROWMAP_REQUEST_BY_AGE,
					  .value = UINT64_MAX };
	u32 i, candidate_count = 0, victim_count = 0;
	u64 ids[VICTIM_CHUNK];
	s32 rows[VICTIM_CHUNK];

	for (i = 0; i < ranking->count && candidate_count < min(needed_count, VICTIM_CHUNK); i++) {
		const s32 row = ranking->best[i].row;

		if (bitmap[row / 64] >> row % 64 & 1)
			continue;
		candidate_count++;
		victim_count += rowmap_reverse(map, &row, 1, &ids[victim_count], NULL);
	}
	return rm_run_batch(map, &request, ids, victim_count, rows) ?: (int)candidate_count;
}

static int evict_unprotected(struct rowmap *map, const struct rm_assign_call *call, const s32 *rows,
			     size_t row_count, u32 needed_count)
{
	const struct rm_table *t = &map->table;
	struct rm_ranking ranking = {
		.policy = t->config.evict,
		.before = UINT64_MAX,
		.want = min_t(u64, call->earlier_count + row_count, t->max_rows),
	};
	u64 *bitmap = calloc(t->max_rows / 64 + 1, sizeof(*bitmap));
	int result = -ENOMEM;

	ranking.best = malloc(ranking.want * sizeof(*ranking.best));
	if (bitmap && ranking.best) {
		protect_rows(bitmap, t->max_rows, call->earlier_rows, call->earlier_count);
		protect_rows(bitmap, t->max_rows, rows, row_count);
		rm_rank(t, &ranking);
		result = evict_ranked_rows(map, &ranking, bitmap, needed_count);
	}
	free(ranking.best);
	free(bitmap);
	return result;
}

/* Returns how many different ids are admitted and have no row. */
static noinline_for_stack u32 count_needed_rows(const struct rm_table *t, const u64 *ids, s32 *rows,
						u32 count)
{
	struct rm_scratch scratch;
	const struct rm_id_set set = rm_id_set_init(t, ids, 4 * count, &scratch);
	u32 i, needed_count = 0;

	for (i = 0; i < count; i++) {
		if (rows[i] != -1)
			continue;
		if (rm_is_admitted(t, ids[i]))
			needed_count += rm_id_set_add(&set, i);
		else
			rows[i] = RM_NOT_ADMITTED;
	}
	return needed_count;
}

void rm_end_retries(s32 *rows, u32 count)
{
	u32 i;

	for (i = 0; i < count; i++)
		rows[i] = max(rows[i], -1);
}

int rm_evict_for_call(struct rowmap *map, const struct rm_assign_call *call, const u64 *chunk_ids,
		      u32 chunk_count, s32 *rows, size_t row_count)
{
	const struct rm_table *t = &map->table;
	const u64 eviction_count = rm_evictions(t);
	struct rm_summary summary;
	u32 needed_count;
	int result;

	/* An evicted row would have to wait, and so be of no use to this call. */
	rm_summarize(t, &summary);
	if (!t->config.evict || t->config.grace_ms || summary.holding)
		return rm_explain_refusal(map, -E2BIG);
	needed_count = count_needed_rows(t, chunk_ids, rows + row_count - chunk_count, chunk_count);
	if (!needed_count)
		return 0;
	result = evict_unprotected(map, call, rows, row_count, needed_count);
	if (result)
		return min(result, 0);
	/* The ranking may have met rows between two ids. */
	if (rm_evictions(t) != eviction_count || rm_rows_available(t, 1))
		return 0;
	return rm_explain_refusal(map, -E2BIG);
}
