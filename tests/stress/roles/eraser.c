// SPDX-License-Identifier: MIT
/* Erases a run of the ids that are its own, and draws the others to them. */
#include "../ledger.h"

_Static_assert(!(IDS % ERASERS) && MAX_BATCH <= IDS / ERASERS, "a run has only its own ids, once");

/* Little while the map is far from full, so that it comes to be large and to run out of rows. */
static uint32_t appetite(struct worker *w)
{
	uint64_t size, next_row;

	via_counts(w, &size, &next_row);
	return size < IDS / 2 - 100 ? 8 : MAX_BATCH;
}

static void turn(struct worker *w)
{
	uint32_t first = random_below(&w->random, IDS / ERASERS) * ERASERS;
	uint32_t i, n = random_size(&w->random, appetite(w));
	ssize_t erased;

	for (i = 0; i < n; i++)
		add_to_batch(w, first + i * ERASERS + w->number);
	ledger_open_erase(w);
	erased = via_erase(w, &w->batch);
	if (erased < 0)
		fail(w, "erasing %u ids returned %zd", n, erased);
	ledger_close_erase(w, erased);
	w->net_added -= erased;
	__atomic_store_n(&w->trial->hot, first, __ATOMIC_RELAXED);
}

const struct role eraser = { "eraser", true, turn };
