/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Changing a map. Unless it says otherwise, a call takes the gate, and up to RM_CHUNK ids. */
#ifndef ROWMAP_CORE_WRITE_H
#define ROWMAP_CORE_WRITE_H

#include "core/rows/record.h"
#include "core/table/lookup.h"

struct rm_chunk {
	const u64 *ids;
	s32 *rows;
	const struct rm_records *records; /* or NULL */
	struct rm_scratch *s;
	u64 changed; /* ids that were new, or that went, are added to this */
	u32 n;
	u32 flags; /* of the request */
	bool misses; /* the chunk before mostly did */
	/* A lookup for use outside the gate. The module has none: it cannot read a retired buffer. */
	const struct rm_lookup *direct;
};

/* Fill a chunk's rows, and return how many ids were found. Inside the gate, unless it is direct. */
static inline u32 rm_look_up(const struct rm_table *t, struct rm_chunk *c)
{
	const struct rm_lookup *lookup = c->direct ? c->direct : &rm_lookup_portable;
	u32 found = c->n < RM_FEW ? lookup->few(t, c->ids, c->n, c->rows) :
				    lookup->chunk(t, c->ids, c->n, c->rows, c->s, c->misses);

	c->misses = rm_mostly_misses(found, c->n);
	return found;
}

#define RM_GLANCE 8U

/*
 * Is any of a few ids, spread over @n, present? A lookup finds an id much faster than a claim does,
 * but is wasted on a chunk of new ones. In the module, this too is for inside the gate.
 */
static inline bool rm_glance(const struct rm_table *t, const struct rm_lookup *lookup,
			     const u64 *ids, u32 n)
{
	u64 few[RM_GLANCE];
	s32 rows[RM_GLANCE];
	u32 i;

	for (i = 0; i < RM_GLANCE; i++)
		few[i] = ids[i * n / RM_GLANCE];
	return lookup->few_misses(t, few, RM_GLANCE, rows);
}

static inline const struct rm_origin *rm_origin(const struct rm_table *t)
{
	/* Pairs with set_origin(). */
	return &t->ctl->lineage.origin[smp_load_acquire(&t->ctl->current_origin) & 1];
}

/* Is a delta or a transaction in progress, or was its owner killed? */
static inline bool rm_is_incomplete(const struct rm_table *t)
{
	return rm_origin(t)->pending.sequence || READ_ONCE(t->ctl->transaction.sequence) & 1;
}

static inline bool rm_is_replica(const struct rm_table *t)
{
	return rm_origin(t)->done.flags & ROWMAP_ORIGIN_REPLICA;
}

/* The flags of a request that is part of a load, a delta or a transaction. */
#define RM_OWNER_FLAGS (ROWMAP_REQUEST_REPLAY | ROWMAP_REQUEST_IMPORT)

/* Why a request with @flags may not change the contents, or 0. Outside the gate this is a hint. */
static inline int rm_refusal(const struct rm_table *t, u32 flags)
{
	if (rm_is_sealed(t))
		return -EROFS;
	if (!(flags & RM_OWNER_FLAGS) && (rm_is_replica(t) || rm_origin(t)->pending.sequence ||
					  READ_ONCE(t->ctl->transaction.kind)))
		return -EREMOTE;
	return 0;
}

/* No request has this flag. Counting uses gives out no row, so a stale handle may do it. */
#define RM_ONLY_COUNTS (1U << 31)

/* Enter the gate, unless the write would be refused. */
static inline int rm_enter_to_write(const struct rm_table *t, int mode, u32 flags)
{
	int err = flags & (RM_OWNER_FLAGS | RM_ONLY_COUNTS) ? 0 : port_check_name(t->port);

	if (!err)
		err = port_enter(t->port, mode);
	if (err)
		return err;
	err = rm_refusal(t, flags);
	if (err)
		port_leave(t->port, mode);
	return err;
}

/* Fills the chunk's rows. After a failure, an id that is present may still have -1. */
int rm_assign(const struct rm_table *t, struct rm_chunk *c);

/* The same for those of a chunk's ids whose row is -1. Each is a use, if uses are counted. */
int rm_assign_rest(const struct rm_table *t, struct rm_chunk *c);

/* Give ids their exact rows. On a failure, c->n is cut to how many are in. */
int rm_put(const struct rm_table *t, struct rm_chunk *c);

/* Free the chunk's rows; its ids are their generations. */
int rm_vacate(const struct rm_table *t, struct rm_chunk *c);

/* Write the @entries of a ROWMAP_OP_VECTORS. */
int rm_write_vectors(const struct rm_table *t, const struct rowmap_request *request,
		     const u8 *entries);

/* Run a ROWMAP_OP_SWAP, whose data are the @bytes at @entries. */
int rm_swap_vectors(const struct rm_table *t, struct rm_chunk *c, const u8 *entries, u64 bytes);

/* Inside the gate: would a lookup of @id still give @row, or is that a row for unknown ids? */
bool rm_may_update(const struct rm_table *t, u32 row, u64 id);

/* Adds the ids that were present to *@erased. */
int rm_erase(const struct rm_table *t, const u64 *ids, u32 n, struct rm_scratch *s, u64 *erased);

/* With the gate held alone: erase @n ids, store their rows or -1, and add to *@erased. */
int rm_erase_in_gate(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows, u64 *erased);

#endif
