/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What concerns a map as a whole. */
#ifndef ROWMAP_CORE_ADMIN_H
#define ROWMAP_CORE_ADMIN_H

#include "core/table/table.h"

/* state.c */

/* Turn the untouched memory of @port into an empty map, and attach @t to it. */
int rm_format(struct rm_table *t, struct rm_port *port, const struct rowmap_config *config);

struct rm_summary {
	u64 resizes;
	u64 huge_extents;
	u64 notes_epoch; /* in which the notes last changed */
	struct rowmap_feed feed;
	u32 size;
	u32 capacity;
	u32 next_row;
	u32 free_rows;
	u32 held_rows;
	bool holding;
};

/* Takes no lock, so while writers run the counts may be moments apart. */
void rm_summarize(const struct rm_table *t, struct rm_summary *summary);

/* Run one of the commands that change no id: such as hold, notes, origin and seal. */
int rm_change_state(const struct rm_table *t, struct rowmap_request *request, const void *data);

/* With the gate held alone, and the epoch about to end: remember the map's time. */
void rm_note_moment(const struct rm_table *t);

/* The map's time when @epoch ended, or an earlier one. Takes no lock. */
u64 rm_time_at(const struct rm_table *t, u64 epoch);

/* The copy of the notes that goes with @version. Both lie in one extent. */
static inline void *rm_notes(const struct rm_table *t, u64 version)
{
	return port_at(t->memory, t->notes + version % 2 * t->notes_bytes);
}

/* 0 until the notes are first set. They have no memory before. */
static inline u64 rm_notes_version(const struct rm_table *t)
{
	/* Pairs with the release in set_notes(). */
	return smp_load_acquire(&t->ctl->history.notes_version);
}

/* Copy a part of the notes, and return their version. Takes no lock. */
static __always_inline u64 rm_read_notes(const struct rm_table *t, void *to, u64 offset, u64 bytes)
{
	u64 version;

	do {
		version = rm_notes_version(t);
		if (version)
			memcpy(to, (const u8 *)rm_notes(t, version) + offset, bytes);
		else
			memset(to, 0, bytes);
		/* Pairs with the barrier in set_notes(). */
		smp_rmb();
	} while (rm_notes_version(t) != version);
	return version;
}

/* transaction.c. These take the gate. */

int rm_begin_transaction(const struct rm_table *t, const struct rowmap_transaction *transaction);
int rm_commit_transaction(const struct rm_table *t);

/* It differs after a transaction that wrote. Takes no lock. */
static inline u64 rm_get_transaction_sequence(const struct rm_table *t)
{
	return READ_ONCE(t->ctl->transaction.sequence);
}

/* The kind of the one that has begun and not committed, or 0. Takes no lock. */
static inline u32 rm_get_transaction_kind(const struct rm_table *t)
{
	return READ_ONCE(t->ctl->transaction.kind);
}

/* audit.c */

/* Are an attached image's changing members in range? Safe beside writers. */
int rm_check_state(const struct rm_table *t);

/* Take the gate, verify every invariant and fill @audit. -EUCLEAN if any is broken. */
int rm_check(const struct rm_table *t, struct rowmap_audit *audit);

/*
 * Mend what a writer that died inside the gate left half done; the caller has inherited the gate.
 * Rows from @settled_rows on were taken by that writer. Safe to run again if it is cut short.
 */
int rm_repair(const struct rm_table *t, u32 settled_rows);

/* For a port whose gate lies in the image. */
static inline struct rm_gate *rm_gate_of(const struct rm_table *t)
{
	return &t->ctl->gate;
}

#endif
