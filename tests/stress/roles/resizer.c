// SPDX-License-Identifier: MIT
/* Grows the map, and shrinks it so tightly that the writers must grow it again. */
#include <errno.h>

#include "../trial.h"

static void turn(struct worker *w)
{
	uint64_t size, next_row;
	int err;

	via_counts(w, &size, &next_row);
	err = via_resize(w, size + random_size(&w->random, IDS));
	/* The writers may have passed that capacity meanwhile. */
	if (err && err != -ERANGE)
		fail(w, "a resize returned %d", err);
	err = one_in(&w->random, 8) ? via_check(w) : 0;
	if (err)
		fail(w, "a check returned %d", err);
}

const struct role resizer = { "resizer", true, turn };
