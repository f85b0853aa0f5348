/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The blocks of linux/rowmap.h, both ways: describing rows that have changed, and reading that. */
#ifndef ROWMAP_CORE_BLOCKS_H
#define ROWMAP_CORE_BLOCKS_H

#include "core/rows/record.h"

/* As `since`: no vector has changed after it. */
#define RM_NO_VECTORS (~0ULL)

struct rm_dump {
	u64 after; /* as in struct rowmap_cut */
	u64 since;
	u64 cut; /* a block marked later than this epoch is left out */
	bool vectors_too; /* also describe a block in which only vectors changed */
	bool uses_too; /* and the rows of other blocks that were used after this time: */
	u64 used_after;
	u64 use_bytes; /* what those have taken */
	/* By row, the generation of the id that an earlier block gave it, or 0. Kept up to date. */
	u32 *known;
	u32 known_rows;
	bool skip_known; /* leave out the rows that still have those ids */
	u32 row; /* where to go on */
	u32 end;
	u8 *out;
	u64 room;
	u64 used;
};

/* The most that one block of this map can take. */
u64 rm_max_block_bytes(const struct rm_table *t);

/* Append blocks. Returns 0 at the end, 1 if the next does not fit, or an error. Takes no lock. */
int rm_dump(const struct rm_table *t, struct rm_dump *d);

/* The rows that a dump would describe of the block at @first, which has @mark. */
struct rowmap_block rm_choose_rows(const struct rm_table *t, const struct rm_dump *d, u32 first,
				   u64 mark);

/*
 * Write those rows after d->used, as they are now, and leave their length in block->bytes. They count
 * only if the caller finds that they stood still, and keeps them. Returns as rm_dump() does.
 */
int rm_draft_block(const struct rm_table *t, const struct rm_dump *d, struct rowmap_block *block);

/* End the epoch, and describe what changed into the @room bytes after @cut. Takes the gate. */
int rm_cut(const struct rm_table *t, struct rowmap_cut *cut, u64 room, bool *is_incomplete);

/* What a cut would say of the map now. For a sealed map that needs no gate. */
void rm_describe(const struct rm_table *t, struct rowmap_cut *cut);

/* A block, checked, with its parts found. */
struct rm_block {
	struct rowmap_block head;
	const u8 *ids;
	const u8 *generations;
	const u8 *records[RM_BLOCK_ROWS + 1];
	const u8 *vectors;
};

/* Read the block at @data, within @room bytes. Returns 0 or -EBADE. */
int rm_parse_block(const struct rm_table *t, const u8 *data, u32 room, struct rm_block *b);

/* Of its live row number @index. */
static inline u64 rm_block_id(const struct rm_block *b, u32 index)
{
	u64 id;

	memcpy(&id, b->ids + index * sizeof(id), sizeof(id));
	return id;
}

static inline struct rm_record rm_block_record(const struct rm_table *t, const struct rm_block *b,
					       u32 index)
{
	struct rm_record record = {};

	if (rm_rows_have_more(t))
		rm_parse_record(t, b->records[index], b->vectors - b->records[index], true,
				&record);
	return record;
}

#endif
