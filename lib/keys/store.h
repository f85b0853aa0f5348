/* SPDX-License-Identifier: MIT */
/* Writing keys a chunk at a time, with records where the map wants more than their ids. */
#ifndef ROWMAP_STORE_H
#define ROWMAP_STORE_H

#include "write/write.h"

#define RM_KEY_CHUNK 1024

/* One call's writes. The caller sets the members up to n, and the rest start as zeros. */
struct rm_store {
	struct rowmap *map;
	/* The bytes of the call's key @position, which need last only until the next is asked for. */
	const u8 *(*key_at)(void *source, size_t position, size_t *length);
	void *source;
	const u8 *payloads; /* by position, or NULL */
	/* The chunk. Without positions, its keys follow each other from first on. */
	const u64 *ids;
	const size_t *positions;
	size_t first;
	u32 n;

	int err; /* the first; no chunk is written after it */
	struct rm_assign_call call; /* a put uses its added_count too */
	size_t earlier_capacity;
	size_t done; /* keys that a put has dealt with */
	u8 *records;
};

void rm_store_begin(struct rm_store *s);
/* After a failure this still finds the rows of the keys that are present. */
void rm_store_assign(struct rm_store *s, s32 *rows);
void rm_store_put(struct rm_store *s, const s32 *rows);
/* Returns how many keys were new, or the error. */
ssize_t rm_store_end(struct rm_store *s);

#endif
