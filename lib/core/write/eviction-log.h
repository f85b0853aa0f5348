/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A ring of the last evictions, which readers follow without a lock. */
#ifndef ROWMAP_CORE_EVICTION_LOG_H
#define ROWMAP_CORE_EVICTION_LOG_H

#include "core/table/table.h"

/* The row of an entry whose id was later erased on request. */
#define RM_REDACTED_ROW (~0ULL)

/* How many evictions there have been. The log has the last of them. */
static inline u64 rm_evictions(const struct rm_table *t)
{
	/* Pairs with the release in rm_log_evictions(). */
	return smp_load_acquire(&t->ctl->usage.evictions);
}

/* An eviction's @slot is its number modulo the log's entries. */
static inline struct rm_eviction *rm_log_entry(const struct rm_table *t, u32 slot)
{
	return port_at(t->memory, t->log + slot * sizeof(struct rm_eviction));
}

/* These need the gate held alone. */

/* Count and log those of @n @ids whose row is not negative. */
void rm_log_evictions(const struct rm_table *t, const u64 *ids, const s32 *rows, u32 n);

/* Remove @n @ids from the log, in one pass over it. */
void rm_redact_evictions(const struct rm_table *t, const u64 *ids, u32 n,
			 struct rm_scratch *scratch);

#endif
