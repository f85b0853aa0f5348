/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Bounded vocabularies: counts, admission and eviction. */
#ifndef ROWMAP_CORE_USAGE_H
#define ROWMAP_CORE_USAGE_H

#include "core/image/columns.h"
#include "core/write/eviction-log.h"
#include "core/write/write.h"

/* Must the map see every id of an assign, and not only the absent ones? */
static inline bool rm_tracks_use(const struct rm_table *t)
{
	return rm_has(t, RM_USES) || t->config.admit_after;
}

/* usage.c. These take the gate as they need it. */

/* Assign a chunk on such a map. No id that was used at the time @keep_from or later is evicted. */
int rm_assign_tracked(const struct rm_table *t, struct rm_chunk *c, u64 keep_from);
int rm_touch(const struct rm_table *t, struct rm_chunk *c);

/* An assign's first half: count the ids that are surely present, fill their rows, and say how many. */
int rm_count_present(const struct rm_table *t, struct rm_chunk *c);

/* sketch.c. With the gate held alone: count a sighting, and say whether @id has had enough. */
bool rm_sight(const struct rm_table *t, u64 id);

/* Whether @id has had enough sightings, or needs none. Counts nothing, and takes no lock. */
bool rm_is_admitted(const struct rm_table *t, u64 id);
void rm_prefetch_sighting(const struct rm_table *t, u64 id);

/* The state that goes with the sketch's counters in a snapshot. Takes no lock. */
struct rowmap_sketch rm_describe_sketch(const struct rm_table *t);

/* Run a ROWMAP_OP_SKETCH, whose data are @bytes long. Takes the gate. */
int rm_write_sketch(const struct rm_table *t, const struct rowmap_sketch *part, u64 bytes);

/* About how many of the waiting ids came back only after they were forgotten. Takes no lock. */
u32 rm_percent_late(const struct rm_table *t);

/* evict.c */

/* The lower, the sooner an id goes. */
struct rm_rank {
	u64 major; /* the count or the birth, if the policy goes by one */
	u64 seen;
};

struct rm_candidate {
	struct rm_rank rank;
	u32 row;
};

struct rm_ranking {
	enum rm_policy policy;
	bool hottest; /* for RM_LFU: the reverse order */
	bool by_birth; /* for RM_OLDEST: @before is about an id's birth, not its last use */
	u64 before;
	struct rm_candidate *best; /* room for @want */
	u32 want;
	/* The rest starts as zeros. */
	u32 count;
	struct rm_rank bar;
	bool is_heap;
	bool first_come; /* any rows under the bar will do */
};

/* Find the first r->want live rows of all, in order. Takes no lock, so the caller confirms them. */
void rm_rank(const struct rm_table *t, struct rm_ranking *r);

/* Evict those of a chunk's ids that are from @before, and store their rows. Takes the gate. */
int rm_evict(const struct rm_table *t, struct rm_chunk *c, u64 before, bool by_birth);

/* With the gate held alone, evict up to @want ids by the map's policy. */
int rm_evict_some(const struct rm_table *t, u32 want, u64 keep_from, struct rm_scratch *s);

#endif
