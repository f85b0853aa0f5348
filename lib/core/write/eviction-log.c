// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "eviction-log.h"
#include "id-set.h"

#define ENTRIES_PER_YIELD 65536

void rm_log_evictions(const struct rm_table *t, const u64 *ids, const s32 *rows, u32 n)
{
	u64 number = t->ctl->usage.evictions;
	u32 i, slot = t->log_entries ? number % t->log_entries : 0;

	for (i = 0; i < n; i++) {
		if (rows[i] < 0)
			continue;
		if (t->log_entries) {
			/* Pairs with rowmap_evictions(): an entry seen overwritten is seen counted. */
			smp_wmb();
			WRITE_ONCE(rm_log_entry(t, slot)->id, ids[i]);
			WRITE_ONCE(rm_log_entry(t, slot)->row, rows[i]);
			slot = slot + 1 < t->log_entries ? slot + 1 : 0;
		}
		/* Pairs with rowmap_evictions() too: the entry comes first. */
		smp_store_release(&t->ctl->usage.evictions, ++number);
	}
}

void rm_redact_evictions(const struct rm_table *t, const u64 *ids, u32 n,
			 struct rm_scratch *scratch)
{
	const u32 entry_count = min_t(u64, t->ctl->usage.evictions, t->log_entries);
	struct rm_id_set set;
	u32 i;

	if (!entry_count)
		return;
	set = rm_id_set_init(t, ids, RM_ID_SET_MAX_SLOTS, scratch);
	for (i = 0; i < n; i++)
		rm_id_set_add(&set, i);
	for (i = 0; i < entry_count; i++) {
		struct rm_eviction *entry = rm_log_entry(t, i);

		if (!(i % ENTRIES_PER_YIELD))
			port_yield();
		if (likely(!*rm_id_set_find(&set, entry->id)))
			continue;
		WRITE_ONCE(entry->row, RM_REDACTED_ROW);
		/* Pairs with rowmap_evictions(): whoever sees the id cleared sees that row. */
		smp_store_release(&entry->id, 0);
	}
}
