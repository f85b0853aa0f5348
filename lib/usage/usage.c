// SPDX-License-Identifier: MIT
/* Reading counts, evicting on demand, and holding rows. */
#include <inttypes.h>

#include "core/rows/rows.h"
#include "core/usage/usage.h"
#include "write/write.h"

#define NS_PER_MS 1000000ULL

int rowmap_usage(struct rowmap *map, const int32_t *rows, size_t n, struct rowmap_usage *usage)
{
	const struct rm_table *t = &map->table;
	const u32 next_row = rm_next_row(t);
	const u64 lead = rm_time_lead(t);
	size_t i;

	if (!rm_has(t, RM_USES))
		return rm_fail_feature("counts");
	for (i = 0; i < n; i++) {
		const struct rm_use *use;
		u64 seen;

		usage[i] = (struct rowmap_usage){};
		if ((u32)rows[i] >= next_row || !rm_is_live(t, rows[i]))
			continue;
		use = rm_use_of(t, rows[i]);
		usage[i].count = READ_ONCE(use->count);
		usage[i].born_ns = READ_ONCE(*rm_birth_of(t, rows[i])) - lead;
		seen = READ_ONCE(use->seen);
		usage[i].seen_ns = seen == RM_LEAVING ? usage[i].born_ns : seen - lead;
	}
	return 0;
}

int rowmap_generations(struct rowmap *map, const int32_t *rows, size_t n, uint32_t *generations)
{
	const struct rm_table *t = &map->table;
	const u32 next_row = rm_next_row(t);
	size_t i;

	if (!rm_has(t, RM_GENERATIONS))
		return rm_fail_feature("generations");
	/* Pairs with publish(): the caller's lookup has seen the row. */
	smp_rmb();
	for (i = 0; i < n; i++)
		generations[i] = (u32)rows[i] < next_row ?
					 READ_ONCE(*(u32 *)rm_at(t, RM_GENERATIONS, rows[i])) :
					 0;
	return 0;
}

/*
 * Rank up to @most rows, and store those that still have their ids, with their @counts if those are
 * wanted. Returns how many.
 */
static ssize_t rank(struct rowmap *map, struct rm_ranking *r, size_t most, u64 *ids, s32 *rows,
		    u64 *counts)
{
	const u32 next_row = rm_next_row(&map->table);
	ssize_t n = 0;
	u32 i;

	r->want = min_t(size_t, most, next_row);
	r->best = malloc((r->want + 1ULL) * sizeof(*r->best));
	if (!r->best)
		return -ENOMEM;
	rm_rank(&map->table, r);
	for (i = 0; i < r->count; i++) {
		rows[n] = r->best[i].row;
		if (counts)
			counts[n] = ~r->best[i].rank.major;
		n += rowmap_reverse(map, &rows[n], 1, &ids[n], NULL);
	}
	free(r->best);
	return n;
}

ssize_t rowmap_top(struct rowmap *map, size_t most, uint64_t *ids, int32_t *rows, uint64_t *counts)
{
	struct rm_ranking r = { .policy = RM_LFU, .hottest = true, .before = UINT64_MAX };

	return rm_has(&map->table, RM_USES) ? rank(map, &r, most, ids, rows, counts) :
					      rm_fail_feature("counts");
}

/* The map's time before which a use is at least @age_ms old. */
static u64 time_limit(const struct rm_table *t, u64 age_ms)
{
	u64 now = port_wall_ns() + rm_time_lead(t);

	if (!age_ms)
		return rm_clock(t) + 1;
	return age_ms < now / NS_PER_MS ? now - age_ms * NS_PER_MS : 0;
}

ssize_t rowmap_evict(struct rowmap *map, enum rowmap_evict policy, uint64_t min_age_ms, size_t most,
		     uint64_t *ids, int32_t *rows)
{
	struct rm_ranking r = {
		.policy = (enum rm_policy)policy,
		.by_birth = policy == ROWMAP_EVICT_AGE,
		.before = time_limit(&map->table, min_age_ms),
	};
	struct rowmap_request request = {
		.op = ROWMAP_OP_EVICT,
		.flags = r.by_birth ? ROWMAP_REQUEST_BY_AGE : 0,
		.value = r.before,
	};
	int err = rm_why_not_write(map);
	size_t i, n = 0;
	ssize_t ranked;

	if (policy < ROWMAP_EVICT_LRU || policy > ROWMAP_EVICT_AGE)
		return rm_fail(-EINVAL, "the policy of an eviction must be LRU, LFU or by age");
	if (err || !rm_has(&map->table, RM_USES))
		return err ? err : rm_fail_feature("counts");
	ranked = rank(map, &r, most, ids, rows, NULL);
	if (ranked < 0)
		return ranked;
	err = rm_run_batch(map, &request, ids, ranked, rows);
	for (i = 0; i < request.done; i++) {
		ids[n] = ids[i];
		rows[n] = rows[i];
		n += rows[i] >= 0;
	}
	/* What did go must be reported, and the next call meets the error. */
	return err && !n ? err : (ssize_t)n;
}

/* The oldest eviction that is still in the log, and is not the one being overwritten. */
static u64 oldest_logged(const struct rm_table *t, u64 evictions)
{
	return evictions - min_t(u64, evictions, t->log_entries - 1);
}

ssize_t rowmap_evictions(struct rowmap *map, uint64_t *cursor, size_t most, uint64_t *ids,
			 int32_t *rows)
{
	const struct rm_table *t = &map->table;
	const u64 end = rm_evictions(t);
	size_t i, n = 0;
	u64 oldest;

	if (!t->log_entries)
		return rm_fail_feature("evict");
	if (*cursor > end)
		return rm_fail(-EINVAL,
			       "the cursor is past the map's %" PRIu64
			       " evictions (a loaded map counts from 0 again)",
			       end);
	for (i = 0; n < most && i < t->log_entries && *cursor + i < end; i++) {
		const struct rm_eviction *entry = rm_log_entry(t, (*cursor + i) % t->log_entries);

		/* Pairs with rm_redact_evictions(). */
		ids[n] = smp_load_acquire(&entry->id);
		rows[n] = READ_ONCE(entry->row);
		n += rows[n] != (s32)RM_REDACTED_ROW;
	}
	/* Pairs with the barrier in rm_log_evictions(). */
	smp_rmb();
	oldest = oldest_logged(t, rm_evictions(t));
	if (*cursor < oldest) {
		*cursor = oldest;
		return -EOVERFLOW;
	}
	*cursor += i;
	return n;
}

int rowmap_hold(struct rowmap *map, uint64_t *ticket)
{
	struct rowmap_request request = { .op = ROWMAP_OP_HOLD };
	int err = rm_run(map, &request);

	if (ticket)
		*ticket = request.result;
	return err;
}

int rowmap_release(struct rowmap *map, uint64_t ticket)
{
	struct rowmap_request request = { .op = ROWMAP_OP_RELEASE, .value = ticket };

	return rm_run(map, &request);
}
