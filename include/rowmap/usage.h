/* SPDX-License-Identifier: MIT */
/* Bounded vocabularies. Each call fails with -ENOTSUP on a map created without what it needs. */
#ifndef ROWMAP_H
#error "include <rowmap.h>"
#endif

/*
 * Count one use of each id, and return how many were present. An absent one counts towards its
 * admission. Needs counts or admit_after.
 */
ssize_t rowmap_touch(struct rowmap *map, const uint64_t *ids, size_t n);

/* Times are nanoseconds since the Unix epoch. */
struct rowmap_usage {
	uint64_t count; /* of uses since the id got its row */
	uint64_t seen_ns; /* the last of them */
	uint64_t born_ns; /* when it got its row */
};

/* Describe each row, with zeros if it has no id. Takes no lock. */
int rowmap_usage(struct rowmap *map, const int32_t *rows, size_t n, struct rowmap_usage *usage);

/*
 * How many times each row has been given to an id; 0 for a row out of range. It has changed by the
 * time the new id is visible. Takes no lock.
 */
int rowmap_generations(struct rowmap *map, const int32_t *rows, size_t n, uint32_t *generations);

/* Store the @most used ids, hottest first. Returns how many, or -ENOMEM. Takes no lock. */
ssize_t rowmap_top(struct rowmap *map, size_t most, uint64_t *ids, int32_t *rows, uint64_t *counts);

/*
 * Erase the first @most ids in the order of @policy, store them with their rows, and return how
 * many. Only ids last used at least @min_age_ms ago qualify, or for ROWMAP_EVICT_AGE, ids that have
 * had their rows so long. One that is used during the call is spared, except by ROWMAP_EVICT_AGE.
 * One in a reserved row always is. Fails with -ENOMEM if there is no memory to rank @most.
 */
ssize_t rowmap_evict(struct rowmap *map, enum rowmap_evict policy, uint64_t min_age_ms, size_t most,
		     uint64_t *ids, int32_t *rows);

/*
 * On a map that evicts by itself: store up to @most of its evictions, from number *@cursor on,
 * advance that, and return how many. Start at 0, or at the evictions of rowmap_stat(). Takes no lock.
 *
 * The map remembers the last max_rows evictions, or 2^20 if that is less. If some are gone, *@cursor
 * moves to the oldest that is left, and the call fails with -EOVERFLOW. The evictions of an id that
 * rowmap_erase() has since been given are left out.
 */
ssize_t rowmap_evictions(struct rowmap *map, uint64_t *cursor, size_t most, uint64_t *ids,
			 int32_t *rows);

#define ROWMAP_END_HOLD UINT64_MAX

/*
 * From now on, a row that is freed is neither assigned nor put until it is released. The hold is the map's, and
 * outlives the caller. Call it again at any time for a new *@ticket.
 */
int rowmap_hold(struct rowmap *map, uint64_t *ticket);

/* Release the rows freed before @ticket was taken. ROWMAP_END_HOLD releases all, and holds no more. */
int rowmap_release(struct rowmap *map, uint64_t ticket);
