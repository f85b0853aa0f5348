// SPDX-License-Identifier: MIT
#include <errno.h>

#include "../ledger.h"

static void turn(struct worker *w)
{
	ssize_t added;
	bool full;

	choose_batch(w);
	ledger_open_assign(w);
	added = via_assign(w, &w->batch);
	full = added == -E2BIG && w->trial->scenario->max_rows < IDS;
	if (!full && (added < 0 || added > w->batch.n))
		fail(w, "assigning %u ids returned %zd", w->batch.n, added);
	if (full)
		__atomic_add_fetch(&w->trial->refusals, 1, __ATOMIC_RELAXED);
	ledger_close_assign(w, full);
	w->net_added += added;
}

const struct role writer = { "writer", true, turn };
