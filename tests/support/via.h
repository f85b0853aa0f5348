/* SPDX-License-Identifier: MIT */
/* One batch, through each way into the library. */
#ifndef ROWMAP_TESTS_VIA_H
#define ROWMAP_TESTS_VIA_H

#include <rowmap.h>

enum via {
	VIA_DIRECT,
	VIA_RING,
	VIA_OWN_URING
};
enum op {
	LOOKUP,
	ASSIGN,
	ERASE
};

/* Returns as the direct call does. ERASE ignores @rows. */
ssize_t run_via(enum via via, enum op op, struct rowmap *map, const uint64_t *ids, size_t n,
		int32_t *rows);

#endif
