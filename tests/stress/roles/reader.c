// SPDX-License-Identifier: MIT
#include "../ledger.h"

uint32_t read_batch(struct worker *w)
{
	struct batch *b = &w->batch;
	uint32_t i, rows = 0;
	ssize_t found;

	ledger_open_lookup(w);
	found = via_lookup(w, b);
	for (i = 0; i < b->n; i++)
		rows += b->rows[i] >= 0;
	if (found != rows)
		fail(w, "a lookup returned %zd, with %u rows", found, rows);
	ledger_close_lookup(w);
	return rows;
}

static void turn(struct worker *w)
{
	choose_batch(w);
	read_batch(w);
}

const struct role reader = { "reader", false, turn };
