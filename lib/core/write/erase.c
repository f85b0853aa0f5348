// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Erasing clears the row word and replaces the key by a tombstone, which probes pass as they did the
 * key. Freeing the row zeroes the rest of the id's data. It holds the gate alone: no claim is open, and
 * no copy is half done.
 */
#include "core/table/resize.h"
#include "core/rows/rows.h"
#include "eviction-log.h"
#include "slots.h"
#include "write.h"

static void charge_probe(const struct rm_table *t, const struct rm_view *v, u32 bucket, u64 id)
{
	const u32 home = rm_home(v, rm_hash(v->seed, id));

	rm_charge_probe(t, bucket >= home ? bucket - home : bucket + v->buckets - home);
}

/* Returns how many ids it dealt with: all, unless the map is damaged. */
static __always_inline u32 clear_words(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows,
				       bool packed)
{
	const struct rm_view v = rm_view_as(t, rm_live(t), packed);
	struct rm_place places[RM_IN_FLIGHT];
	const struct rm_search search = { ids, NULL, places, n };
	const u32 next_row = rm_next_row(t);
	u32 i;

	rm_start_search(&v, &search);
	for (i = 0; i < n; i++) {
		struct rm_place at = rm_next_place(&v, &search, i);
		u32 *word = NULL;
		int lane = -1;

		if (unlikely(rm_is_sentinel(ids[i])))
			word = rm_get_sentinel_word(t, ids[i]);
		else
			lane = rm_find_lane(&v, &at.bucket, at.tag, ids[i]);
		if (lane >= 0)
			word = &rm_rows(&v, at.bucket)[lane];
		rows[i] = rm_load_row(word);
		if (rows[i] >= 0) {
			if ((u32)rows[i] >= next_row)
				break;
			WRITE_ONCE(*word, 0);
			rm_prefetch(rm_cell(t, rows[i]));
			rm_prefetch(rm_mark_of(t, rows[i]));
		}
		/* Also without a row: an assign or a put that failed may have left the key. */
		if (lane >= 0) {
			rm_write_tombstone(&v, at.bucket, lane);
			charge_probe(t, &v, at.bucket, ids[i]);
		}
	}
	return i;
}

/* Only for the ids that were present. Until the flip, no lookup reads the target. */
static noinline_for_stack void clear_copies(const struct rm_table *t, const u64 *ids, u32 n,
					    const s32 *rows)
{
	const struct rm_view target = rm_spare_view(t);
	struct rm_place places[RM_IN_FLIGHT];
	const struct rm_search search = { ids, NULL, places, n };
	u32 i;

	rm_start_search(&target, &search);
	for (i = 0; i < n; i++) {
		struct rm_place at = rm_next_place(&target, &search, i);
		int lane;

		if (rows[i] < 0 || rm_is_sentinel(ids[i]))
			continue;
		lane = rm_find_lane(&target, &at.bucket, at.tag, ids[i]);
		if (lane < 0)
			continue;
		WRITE_ONCE(rm_rows(&target, at.bucket)[lane], 0);
		rm_write_tombstone(&target, at.bucket, lane);
	}
}

int rm_erase_in_gate(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows, u64 *erased)
{
	const u32 done = t->packed ? clear_words(t, ids, n, rows, true) :
				     clear_words(t, ids, n, rows, false);
	u32 i, now_ms, count = 0;
	u64 print = 0;

	if (t->ctl->resize.phase == RM_COPY)
		clear_copies(t, ids, done, rows);
	/* No lookup finds these rows from here on, so their grace period is never cut short. */
	smp_mb();
	now_ms = port_now_ms();
	for (i = 0; i < done; i++) {
		if (rows[i] < 0)
			continue;
		rm_free_row(t, rows[i], now_ms);
		print -= rm_pair_print(ids[i], rows[i]);
		count++;
	}
	for (; i < n; i++)
		rows[i] = -1;
	WRITE_ONCE(t->ctl->ids.size, t->ctl->ids.size - count);
	rm_add_print(t, print);
	if (rm_has(t, RM_USES))
		rm_count_erased(t, count);
	*erased += count;
	return done < n ? -EUCLEAN : 0;
}

int rm_erase(const struct rm_table *t, const u64 *ids, u32 n, struct rm_scratch *s, u64 *erased)
{
	int err = rm_enter_to_write(t, RM_ALONE, 0);
	u64 count = 0;

	if (err)
		return err;
	rm_relink(t);
	err = rm_erase_in_gate(t, ids, n, (s32 *)s->list, &count);
	rm_redact_evictions(t, ids, n, s);
	port_leave(t->port, RM_ALONE);

	*erased += count;
	rm_advance(t, count);
	return err ?: rm_finish_retiring(t);
}

static int vacate_row(const struct rm_table *t, u32 row, u32 generation, u64 *erased)
{
	int err = row < t->max_rows ? rm_skip_rows(t, row + 1) : -EDOM;
	u64 cell;
	s32 freed;

	if (err)
		return err;
	cell = *rm_cell(t, row);
	rm_mark(t, row, 0);
	if (rm_is_live(t, row))
		err = rm_erase_in_gate(t, &cell, 1, &freed, erased);
	else if (!cell) /* No worker has had it from this map, so it has no grace period to wait. */
		rm_free_row(t, row, port_now_ms() - t->config.grace_ms - 1);
	/* The row may have had an id that this map never saw, with a vector that it did. */
	if (generation > rm_generation(t, row) && rm_has(t, RM_VECTORS) &&
	    rm_vector_was_set(t, row))
		rm_clear_row(t, row);
	if (rm_has(t, RM_GENERATIONS))
		WRITE_ONCE(*(u32 *)rm_at(t, RM_GENERATIONS, row), generation);
	return err;
}

int rm_vacate(const struct rm_table *t, struct rm_chunk *c)
{
	int err = rm_enter_to_write(t, RM_ALONE, c->flags);
	u32 i;

	if (err)
		return err;
	for (i = 0; !err && i < c->n; i++)
		err = vacate_row(t, c->rows[i], c->ids[i], &c->changed);
	port_leave(t->port, RM_ALONE);
	rm_advance(t, c->n);
	return err ?: rm_finish_retiring(t);
}
