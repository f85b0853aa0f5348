// SPDX-License-Identifier: MIT
/* The roles' way to a map through the public calls. A worker with a ring uses it for most batches. */
#include <errno.h>

#include "crew.h"

static bool by_ring(struct worker *w)
{
	return w->via->ring && !one_in(&w->random, 4);
}

static ssize_t complete(struct worker *w, int prepared)
{
	struct rowmap_completion done;
	int ret = prepared ?: rowmap_ring_submit(w->via->ring);

	if (ret != 1)
		fail(w, "submitting a batch returned %d", ret);
	/* Being stopped and continued interrupts the wait. */
	do
		ret = rowmap_ring_reap(w->via->ring, &done, 1, 1);
	while (ret == -EINTR);
	if (ret != 1)
		fail(w, "reaping a batch returned %d", ret);
	return cut_fuse(w, done.result);
}

ssize_t via_lookup(struct worker *w, struct batch *b)
{
	light_fuse(w);
	if (by_ring(w))
		return complete(w, rowmap_ring_prep_lookup(w->via->ring, b->ids, b->n, b->rows, b));
	return cut_fuse(w, rowmap_lookup(w->via->map, b->ids, b->n, b->rows));
}

ssize_t via_assign(struct worker *w, struct batch *b)
{
	light_fuse(w);
	if (by_ring(w))
		return complete(w, rowmap_ring_prep_assign(w->via->ring, b->ids, b->n, b->rows, b));
	return cut_fuse(w, rowmap_assign(w->via->map, b->ids, b->n, b->rows));
}

ssize_t via_erase(struct worker *w, struct batch *b)
{
	light_fuse(w);
	if (by_ring(w))
		return complete(w, rowmap_ring_prep_erase(w->via->ring, b->ids, b->n, b));
	return cut_fuse(w, rowmap_erase(w->via->map, b->ids, b->n));
}

int via_resize(struct worker *w, uint64_t capacity)
{
	light_fuse(w);
	return cut_fuse(w, rowmap_resize(w->via->map, capacity));
}

int via_check(struct worker *w)
{
	struct rowmap_report report = { .struct_size = sizeof(report) };
	int kind, err = rowmap_check(w->via->map, &report);

	for (kind = 0; kind < ROWMAP_FAULT_KINDS; kind++)
		if (report.faults[kind])
			printf("# %lu %s\n", report.faults[kind], rowmap_fault_name(kind));
	return err;
}

void via_counts(struct worker *w, uint64_t *size, uint64_t *next_row)
{
	struct rowmap_stats stats = { .struct_size = sizeof(stats) };
	int err = rowmap_stat(w->via->map, &stats);

	if (err)
		fail(w, "cannot describe the map: %s", rowmap_strerror(err));
	*size = stats.size;
	*next_row = stats.next_row;
}
