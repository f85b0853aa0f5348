/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The control page: all the state of a map that is not in an array. Each part names the file that
 * owns it, which states its invariants. Code outside the core calls that file, and never reads this
 * struct.
 *
 * A member that moves needs a new RM_LAYOUT_VERSION and a migration.
 */
#ifndef ROWMAP_CORE_CONTROL_H
#define ROWMAP_CORE_CONTROL_H

#include <linux/rowmap.h>

#include "contract.h"

/* image/image.c. Fixed at creation. The first two members keep their place in every layout. */
struct rm_header {
	u64 magic;
	u32 layout_version;
	u32 read_features;
	u32 write_features;
	u32 sum;
	struct rowmap_config config;
};

/* table/table.h. What a lookup reads. */
struct rm_table_state {
	u64 version; /* completed resizes; its low bit is the live buffer */
	u32 buckets[2];
	u32 zero_row; /* the row word of id 0, whose key would look like an empty slot */
	u32 sealed;
};

/* admin/state.c. */
struct rm_history {
	u64 notes_version; /* times the notes were replaced; its low bit is the current copy */
	u64 epoch; /* from 1; a change is marked with it, and a cut ends it */
};

/* write/. */
struct rm_ids {
	u32 size;
	u32 room; /* new ids that may come in before the counts must be looked at */
};

/* rows/rows.c. */
struct rm_row_supply {
	u32 next; /* every row that was ever given out is below this */
	u32 backed; /* rows whose columns have memory */
	u32 head; /* of the queue of free rows: a row plus one, or 0 */
	u32 tail;
	u32 free;
	u32 unlinked; /* the free rows are in no queue, which is rebuilt when one is wanted */
	u64 fingerprint;
};

/* table/resize.c. The arrays are by buffer. */
struct rm_resize_state {
	u32 phase;
	u32 cursor;
	u32 capacity[2];
	u32 used[2]; /* slots with a key, whether or not it has a row */
	u32 huge[2]; /* extents that are one huge page */
};

/* admin/state.c reports these, and nothing depends on them. */
struct rm_totals {
	u32 huge_columns;
	u32 repairs;
};

/* rows/rows.c. Which rows without an id may be given out. */
struct rm_reuse {
	u32 skipped_end; /* no row from here on was passed over */
	u32 holding;
	u32 released; /* while holding: how many rows at the queue's head may be reused */
	u64 freed; /* rows ever queued, which numbers them for tickets */
};

/* usage/. */
struct rm_usage_state {
	u64 clock; /* the last time given to a use: the map's time, made to rise strictly */
	u64 evictions;
};

/* rows/keystore.c. All count pieces. */
struct rm_keystore {
	u32 used; /* ever */
	u32 backed;
	u32 free;
	u32 head; /* a link to the first free one */
};

/* The snapshot or delta that the contents last matched. */
struct rm_origin {
	struct rowmap_origin done;
	struct rowmap_origin pending; /* the delta that is half applied, if it has a sequence */
	u64 fingerprint; /* the map's own, at that time */
	u64 epoch;
};

/* admin/state.c. What ties the map to its snapshots and its stream. */
struct rm_lineage {
	struct rm_origin origin[2];
	u64 notes_epoch;
	struct rowmap_feed feed;
};

/* The shm backend's gate.c. The core itself only starts it. */
struct rm_gate {
	u32 word;
	u32 unused;
	u32 dirty; /* an owner died, and no repair has finished since */
	u32 settled_rows; /* the next row when the gate was last left, or a repair ended */
	u32 tokens; /* how many writers have taken */
	u32 is_starting_rows; /* the owner gives rows their first ids, and erases none */
};

#define RM_SIGNPOSTS 256

/* rows/rows.c. Hints for finding a row in the queue. */
struct rm_signposts {
	u32 count;
	u32 passed; /* rows queued since the last one */
	struct rm_signpost {
		u32 link;
		u32 freed_ms; /* tells this stay in the queue from the row's later ones */
	} posts[RM_SIGNPOSTS];
};

/* rows/uses.c. What the map's time is ahead of each of the host's clocks, modulo 2^64. */
struct rm_leads {
	u64 wall;
	u64 uptime; /* 0 until a writer has set it */
};

#define RM_WATCHED 32

/* usage/sketch.c. */
struct rm_admission {
	u64 arrivals; /* sightings that found their line without their id */
	u32 late; /* a bit for each watched id that came back after it was forgotten */
	u32 watched[RM_WATCHED];
};

#define RM_MOMENTS 32

/* admin/state.c. The map's time at the end of some past epochs. */
struct rm_moments {
	u64 count;
	struct rm_moment {
		u64 epoch;
		u64 time;
	} kept[RM_MOMENTS];
};

/* admin/transaction.c. */
struct rm_transaction {
	u64 identity;
	u32 kind; /* enum rowmap_transaction_kind, or 0 if none has begun */
	u32 owns_standby; /* the spare buffer has memory only for this transaction */
	u64 sequence; /* rises when one starts to write and when it commits, so it is odd between */
};

struct rm_control {
	struct rm_header header;

	/* What lookups read, away from the lines that each write dirties. */
	struct rm_table_state table __aligned(128);
	struct rm_history history;

	struct rm_ids ids __aligned(128);
	struct rm_row_supply rows;
	struct rm_resize_state resize;
	struct rm_totals totals;
	struct rm_reuse reuse;
	struct rm_usage_state usage;
	u32 unused[3];
	struct rm_keystore keystore;
	/* Of lineage.origin. The other is written first, so that a kill leaves one whole. */
	u32 current_origin;
	struct rm_lineage lineage;

	struct rm_gate gate __aligned(128);

	struct rm_signposts signposts __aligned(128);

	struct rm_leads leads __aligned(64);
	/* table/resize.c. Both buffers keep the memory for this capacity, unless it is 0. */
	u32 standby;
	struct rm_moments moments;
	struct rowmap_eras eras; /* rows/uses.c */
	struct rm_admission admission;
	/* rows/unknown.c. How often its ranges were replaced, above 32 bits of how many there are. */
	u64 unknown;

	/* The rest is zero in layout 1. */
	struct rm_transaction transaction;
	u32 tombstone_row; /* table/table.h. The row word of the id RM_TOMBSTONE */
	u32 probe_penalty; /* table/resize.c. Counts as used slots of the live buffer */
	u64 erase_count; /* rows/rows.c. Rises at least once for each id that is erased */
	u64 sketch_seed_mask; /* usage/sketch.c. The sketch's seed, XOR the table's */
};

/* Add to a counter that writers share. */
static inline void rm_add(u32 *counter, u32 n)
{
	u32 old;

	if (!n)
		return;
	do
		old = READ_ONCE(*counter);
	while (cmpxchg(counter, old, old + n) != old);
}

/* Take up to @want from one, and return how much that was. */
static inline u32 rm_take(u32 *counter, u32 want)
{
	u32 old, n;

	do {
		old = READ_ONCE(*counter);
		n = min(old, want);
	} while (n && cmpxchg(counter, old, old - n) != old);
	return n;
}

#endif
