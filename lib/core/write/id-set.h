/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A set of some of a chunk's ids, in the chunk's scratch memory. */
#ifndef ROWMAP_CORE_ID_SET_H
#define ROWMAP_CORE_ID_SET_H

#include "core/table/table.h"

#define RM_ID_SET_MAX_SLOTS (4 * RM_CHUNK)

struct rm_id_set {
	const u64 *ids;
	u16 *slots; /* an index into @ids plus one, or 0 */
	u32 slot_count; /* more than the ids that are added */
	u64 seed;
};

static inline struct rm_id_set rm_id_set_init(const struct rm_table *t, const u64 *ids,
					      u32 slot_count, struct rm_scratch *scratch)
{
	_Static_assert(sizeof(*scratch) >= RM_ID_SET_MAX_SLOTS * sizeof(u16), "the slots fit");
	memset(scratch, 0, slot_count * sizeof(u16));
	return (struct rm_id_set){ ids, (u16 *)scratch, slot_count, t->seed };
}

/* The slot that has @id, or else the empty one for it. */
static __always_inline u16 *rm_id_set_find(const struct rm_id_set *set, u64 id)
{
	u32 slot = (rm_hash(set->seed, id) >> 32) * set->slot_count >> 32;

	while (set->slots[slot] && set->ids[set->slots[slot] - 1] != id)
		slot = slot + 1 < set->slot_count ? slot + 1 : 0;
	return &set->slots[slot];
}

/* Add the id at @index, and return whether it is new to the set. */
static __always_inline bool rm_id_set_add(const struct rm_id_set *set, u32 index)
{
	u16 *slot = rm_id_set_find(set, set->ids[index]);
	const bool is_new = !*slot;

	*slot = index + 1;
	return is_new;
}

#endif
