// SPDX-License-Identifier: MIT
/* The calls that change a map, the same for both backends. */
#include <string.h>

#include "core/rows/marks.h"
#include "core/table/resize.h"
#include "core/usage/usage.h"
#include "write.h"

void rm_refuse_rows(s32 *rows, size_t n)
{
	if (n)
		memset(rows, 0xff, n * sizeof(*rows));
}

static int send_assign(struct rowmap *map, struct rm_assign_call *call, const u64 *ids, size_t n,
		       s32 *rows)
{
	struct rowmap_request request = { .op = ROWMAP_OP_ASSIGN, .value = call->keep_from };
	int err = rm_run_batch(map, &request, ids, n, rows);

	rm_refuse_rows(rows + request.done, n - request.done);
	call->added_count += request.result;
	return err;
}

/* Send those of up to RM_CHUNK ids whose row is -1. */
static int assign_misses(struct rowmap *map, struct rm_assign_call *call, const u64 *ids, u32 n,
			 s32 *rows)
{
	u64 new_ids[RM_CHUNK];
	s32 new_rows[RM_CHUNK];
	u16 indexes[RM_CHUNK];
	u32 i, count = 0;
	int err;

	for (i = 0; i < n; i++) {
		new_ids[count] = ids[i];
		indexes[count] = i;
		count += rows[i] == -1;
	}
	if (!count)
		return 0;
	err = send_assign(map, call, new_ids, count, new_rows);
	for (i = 0; i < count; i++)
		/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.ArraySubscript): all are set. */
		rows[indexes[i]] = new_rows[i];
	return err;
}

/* Such ids need the gate anyway, and their claims will find any that are present. */
static bool seem_new(const struct rowmap *map, const u64 *ids, u32 n)
{
	return n >= 8 * RM_GLANCE && READ_ONCE(map->assigns_miss) &&
	       !rm_glance(&map->table, rm_get_lookup(map), ids, n);
}

static noinline_for_stack u32 look_up_span(struct rowmap *map, const u64 *ids, u32 n, s32 *rows)
{
	struct rm_scratch scratch;

	return rm_lookup_chunk(map, ids, n, rows, &scratch, &map->assigns_miss);
}

/* Up to RM_SPAN ids. Only misses go near the gate. */
static int assign_span(struct rowmap *map, struct rm_assign_call *call, const u64 *ids, u32 n,
		       s32 *rows)
{
	const u32 found = seem_new(map, ids, n) ? 0 : look_up_span(map, ids, n, rows);
	int err = 0;
	u32 done;

	if (!found)
		return send_assign(map, call, ids, n, rows);
	for (done = 0; !err && found < n && done < n; done += RM_CHUNK)
		err = assign_misses(map, call, ids + done, min_t(u32, n - done, RM_CHUNK),
				    rows + done);
	return err;
}

static noinline_for_stack int assign_spans(struct rowmap *map, struct rm_assign_call *call,
					   const u64 *ids, size_t n, s32 *rows)
{
	int err = rm_why_not_write(map);
	size_t done = 0;

	while (!err && done < n) {
		const u32 count = min_t(size_t, n - done, RM_SPAN);

		err = assign_span(map, call, ids + done, count, rows + done);
		done += err ? 0 : count;
	}
	/* Ids that are present get their rows even when an earlier one was refused. */
	if (err && n)
		rowmap_find(map, ids + done, n - done, rows + done);
	/* If new ids stop coming in the middle of a resize, it must still come to an end. */
	if (!err && !call->added_count && rm_resizing(&map->table))
		send_assign(map, call, NULL, 0, rows);
	return err;
}

/* The ids before @done have their rows. With @was_refused, the next chunk has just got -E2BIG. */
static noinline_for_stack int assign_evicting(struct rowmap *map, struct rm_assign_call *call,
					      const u64 *ids, size_t n, s32 *rows, size_t done,
					      bool was_refused)
{
	size_t count;
	int err = 0;

	if (!call->keep_from)
		call->keep_from = rm_clock(&map->table);
	for (; !err && done < n; done += count, was_refused = false) {
		count = min_t(size_t, n - done, RM_CHUNK);
		err = was_refused ? -E2BIG : send_assign(map, call, ids + done, count, rows + done);
		if (likely(err != -E2BIG))
			continue;
		while (err == -E2BIG &&
		       !(err = rm_evict_for_call(map, call, ids + done, count, rows, done + count)))
			err = assign_misses(map, call, ids + done, count, rows + done);
		rm_end_retries(rows + done, count);
	}
	if (done < n)
		rowmap_find(map, ids + done, n - done, rows + done);
	return err;
}

int rm_resume_assign(struct rowmap *map, struct rm_assign_call *call, const u64 *ids, size_t n,
		     s32 *rows, size_t done)
{
	return assign_evicting(map, call, ids, n, rows, (done - 1) / RM_CHUNK * RM_CHUNK, true);
}

int rm_assign_ids(struct rowmap *map, struct rm_assign_call *call, const u64 *ids, size_t n,
		  s32 *rows)
{
	const struct rm_table *t = &map->table;

	if (!map->writable || rm_tracks_use(t))
		return map->writable && t->config.evict && n ?
			       assign_evicting(map, call, ids, n, rows, 0, false) :
			       send_assign(map, call, ids, n, rows);
	/* A call for a few ids costs what its instructions do, so the likeliest case goes first. */
	if (n < RM_FEW && !READ_ONCE(map->assigns_miss) && !rm_refusal(t, 0) && !rm_resizing(t) &&
	    !t->needs_upgrade && rm_get_lookup(map)->few(t, ids, n, rows) == n)
		return 0;
	return assign_spans(map, call, ids, n, rows);
}

u32 rm_assign_present(struct rowmap *map, const u64 *ids, u32 n, s32 *rows)
{
	struct rm_scratch scratch;
	struct rm_chunk chunk = { ids, rows, .s = &scratch, .n = n, .direct = rm_get_lookup(map) };
	int found;

	if (!rm_has(&map->table, RM_USES))
		return rowmap_find(map, ids, n, rows);
	found = map->backend == &rm_shm_backend ? rm_count_present(&map->table, &chunk) : -EPERM;
	if (found >= 0)
		return found;
	/* Only the module may write its counts. On shm, the command waits or explains the refusal. */
	rm_refuse_rows(rows, n);
	return 0;
}

ssize_t rowmap_assign(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows)
{
	struct rm_assign_call call = {};
	int err = rm_assign_ids(map, &call, ids, n, rows);

	if (err)
		return err;
	rm_finish_assign(map, ids, n, rows);
	return call.added_count;
}

static ssize_t run_counted(struct rowmap *map, enum rowmap_op op, const u64 *ids, size_t n,
			   const s32 *rows)
{
	struct rowmap_request request = { .op = op };
	int err = rm_run_batch(map, &request, ids, n, rows);

	return err ? err : (ssize_t)request.result;
}

ssize_t rowmap_put(struct rowmap *map, const uint64_t *ids, size_t n, const int32_t *rows)
{
	return run_counted(map, ROWMAP_OP_PUT, ids, n, rows);
}

ssize_t rowmap_erase(struct rowmap *map, const uint64_t *ids, size_t n)
{
	return run_counted(map, ROWMAP_OP_ERASE, ids, n, NULL);
}

ssize_t rowmap_touch(struct rowmap *map, const uint64_t *ids, size_t n)
{
	return run_counted(map, ROWMAP_OP_TOUCH, ids, n, NULL);
}
