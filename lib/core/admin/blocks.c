// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Describing rows while others write them. A block that is read outside the gate counts only if it has
 * not been marked since the last cut, so it is true of that cut. lib/snapshot/rounds.c makes a whole
 * state of such blocks.
 */
#include "admin.h"
#include "core/image/columns.h"
#include "blocks.h"
#include "core/rows/keystore.h"
#include "core/rows/record.h"
#include "core/rows/rows.h"
#include "core/rows/unknown.h"
#include "core/write/write.h"

#define GROUP_ROWS (1U << RM_GROUP_ROWS_SHIFT)

/* A block being written. Once it is full, appending only counts. */
struct writer {
	const struct rm_table *t;
	u8 *out;
	u64 room;
	u64 used;
	bool broken; /* a key's chain, which only a race or damage can be */
};

u64 rm_max_block_bytes(const struct rm_table *t)
{
	/* The columns of a row take no less than its share of a block. */
	u64 key = rm_has(t, RM_KEY_REFS) ? RM_MAX_KEY_BYTES : 0;

	return sizeof(struct rowmap_block) + RM_BLOCK_ROWS * (rm_columns_bytes(t, 1) + key);
}

/* Where @bytes may go, or NULL. */
static __always_inline u8 *append(struct writer *w, u64 bytes)
{
	w->used += bytes;
	return w->used <= w->room ? w->out + w->used - bytes : NULL;
}

/* For a column whose elements, if the map has it, are @bytes long and never cross an extent. */
static __always_inline void append_element(struct writer *w, enum rm_column_id id, u32 row,
					   u32 bytes)
{
	u8 *to = rm_has(w->t, id) ? append(w, bytes) : NULL;

	if (to)
		memcpy(to, rm_at(w->t, id, row), bytes);
}

static __always_inline void append_ids(struct writer *w, u32 first, u32 live)
{
	const u64 *cells = rm_cell(w->t, first);
	u8 *to;

	if (likely(live == RM_BLOCK_MASK)) {
		to = append(w, RM_BLOCK_ROWS * sizeof(u64));
		if (to)
			memcpy(to, cells, RM_BLOCK_ROWS * sizeof(u64));
		return;
	}
	for (; live; live &= live - 1) {
		to = append(w, sizeof(u64));
		if (to)
			memcpy(to, &cells[__builtin_ctz(live)], sizeof(u64));
	}
}

static void append_record(struct writer *w, u32 row)
{
	if (rm_has(w->t, RM_KEY_REFS)) {
		u64 ref = rm_key_ref(w->t, row);
		u32 length = rm_key_length(ref);
		u8 *to = append(w, sizeof(length) + length);

		if (to) {
			memcpy(to, &length, sizeof(length));
			w->broken |= !rm_read_key(w->t, ref, to + sizeof(length));
		}
	}
	if (rm_has(w->t, RM_PAYLOADS)) {
		u8 *to = append(w, w->t->config.payload_bytes);

		if (to)
			rm_copy_out(w->t, to, rm_offset(w->t, RM_PAYLOADS, row),
				    w->t->config.payload_bytes);
	}
	append_element(w, RM_GENERATIONS, row, sizeof(u32));
	append_element(w, RM_USES, row, sizeof(struct rm_use));
	append_element(w, RM_BIRTHS, row, sizeof(u64));
}

static void append_the_rest(struct writer *w, const struct rowmap_block *block)
{
	u32 rows, padding;
	u8 *to;

	for (rows = block->free; rows; rows &= rows - 1)
		append_element(w, RM_GENERATIONS, block->first_row + __builtin_ctz(rows),
			       sizeof(u32));
	for (rows = block->live; rows; rows &= rows - 1)
		append_record(w, block->first_row + __builtin_ctz(rows));
	for (rows = block->vectors; rows; rows &= rows - 1) {
		to = append(w, rm_vector_bytes(w->t));
		if (to)
			rm_read_vector(w->t, block->first_row + __builtin_ctz(rows), to);
	}
	padding = -w->used % sizeof(u64);
	to = append(w, padding);
	if (to)
		memset(to, 0, padding);
}

/*
 * A reserved row, or one for unknown ids, is never free. But the reader must be told that its id went,
 * and its generation.
 */
static bool counts_as_free(const struct rm_table *t, const struct rm_dump *d, u32 row)
{
	if (row < t->config.reserved_rows)
		return d->after || rm_generation(t, row);
	return READ_ONCE(*rm_cell(t, row)) || rm_unknown_kind(t, row) & RM_VACATED;
}

static u32 free_rows(const struct rm_table *t, const struct rm_dump *d, u32 first, u32 others)
{
	u32 rows = 0;

	for (; others; others &= others - 1)
		if (counts_as_free(t, d, first + __builtin_ctz(others)))
			rows |= others & -others;
	return rows;
}

static u64 stamp_of(const struct rm_table *t, enum rm_column_id id, u32 row)
{
	return READ_ONCE(*(u64 *)rm_at(t, id, row));
}

/* One that was never written is left out, or the reader would take its zeros for a vector. */
static u32 changed_narrow(const struct rm_table *t, const struct rm_dump *d, u32 first)
{
	const u64 stamp = stamp_of(t, RM_STAMPS, first);

	return rm_mark_epoch(stamp) > d->since ? stamp & RM_BLOCK_MASK : 0;
}

/* In layout 1, a vector that was stored through a view has no stamp. */
static u32 get_nonzero_vectors(const struct rm_table *t, u32 first)
{
	const u32 bytes = t->column[RM_VECTORS].bytes;
	u32 i, rows = 0;

	for (i = 0; i < RM_BLOCK_ROWS && first + i < rm_next_row(t); i++)
		rows |= (u32)!rm_is_zero(rm_at(t, RM_VECTORS, first + i), bytes) << i;
	return rows;
}

/* A whole snapshot has the vector of every @live row. */
static u32 changed_floats(const struct rm_table *t, const struct rm_dump *d, u32 first, u32 live)
{
	u32 i, rows = d->since ? 0 : live;

	if (unlikely(t->needs_upgrade) && !d->since)
		rows |= get_nonzero_vectors(t, first);
	if (stamp_of(t, RM_STAMPS_64, first) <= d->since)
		return rows;
	for (i = 0; i < RM_BLOCK_ROWS && first + i < t->max_rows; i++)
		rows |= (u32)(stamp_of(t, RM_STAMPS, first + i) > d->since) << i;
	return rows;
}

static u32 get_erased_rows(const struct rm_table *t, u32 first, u32 free)
{
	u32 rows = 0;

	for (; free; free &= free - 1)
		if (rm_is_erased(t, first + __builtin_ctz(free)))
			rows |= free & -free;
	return rows;
}

static u32 used_rows(const struct rm_table *t, u32 first, u32 live, u64 after)
{
	const struct rm_use *uses = rm_use_of(t, first);
	u32 i, rows = 0;

	/* Elements past max_rows are in the last one's page. */
	for (i = 1; live && i <= RM_BLOCK_ROWS; i++)
		rows += rows + (READ_ONCE(uses[RM_BLOCK_ROWS - i].seen) > after);
	return rows & live;
}

static u32 known_rows(const struct rm_table *t, const struct rm_dump *d, u32 first, u32 live)
{
	const u32 *generations = rm_at(t, RM_GENERATIONS, first);
	u32 i, rows = 0;

	for (i = RM_BLOCK_ROWS; live && i--;)
		rows += rows + ((d->known[first + i] != 0) &
				(d->known[first + i] == READ_ONCE(generations[i])));
	return rows & live;
}

static __always_inline struct rowmap_block choose_rows(const struct rm_table *t,
						       const struct rm_dump *d, u32 first, u64 mark)
{
	const u32 rows = rm_rows_below(first, rm_next_row(t));
	const bool marked = rm_mark_epoch(mark) > d->after;
	struct rowmap_block block = { .first_row = first };

	if (marked) {
		block.live = mark & rows;
		block.free = free_rows(t, d, first, ~mark & rows);
	} else if (d->uses_too) {
		block.live = used_rows(t, first, mark & rows, d->used_after);
	}
	if (rm_has(t, RM_VECTORS) && d->since != RM_NO_VECTORS && (marked || d->vectors_too))
		block.vectors = (rm_is_narrow(t) ? changed_narrow(t, d, first) :
						   changed_floats(t, d, first, mark & rows)) &
				~get_erased_rows(t, first, block.free);
	if (d->skip_known && first < d->known_rows) {
		const u32 known = known_rows(t, d, first, block.live);

		block.live &= ~known;
		block.vectors &= ~known;
	}
	return block;
}

struct rowmap_block rm_choose_rows(const struct rm_table *t, const struct rm_dump *d, u32 first,
				   u64 mark)
{
	return choose_rows(t, d, first, mark);
}

static __always_inline int draft_block(const struct rm_table *t, const struct rm_dump *d,
				       struct rowmap_block *block)
{
	struct writer w = { .t = t, .out = d->out + d->used, .room = d->room - d->used };

	append(&w, sizeof(*block));
	append_ids(&w, block->first_row, block->live);
	if (rm_rows_have_more(t)) {
		struct writer rest = w;

		append_the_rest(&rest, block);
		w = rest;
	}
	if (w.used > w.room)
		return 1;
	block->bytes = w.used;
	memcpy(w.out, block, sizeof(*block));
	return w.broken ? -EUCLEAN : 0;
}

int rm_draft_block(const struct rm_table *t, const struct rm_dump *d, struct rowmap_block *block)
{
	return draft_block(t, d, block);
}

static void note_known(struct rm_dump *d, const struct rowmap_block *block, const u32 *generations)
{
	u32 rows;

	for (rows = block->live | block->free; rows; rows &= rows - 1)
		d->known[block->first_row + __builtin_ctz(rows)] =
			block->live & rows & -rows ? generations[__builtin_ctz(rows)] : 0;
}

static __always_inline int dump_block(const struct rm_table *t, struct rm_dump *d, u32 first)
{
	const u64 mark = READ_ONCE(*rm_mark_of(t, first));
	struct rowmap_block block;
	u32 generations[RM_BLOCK_ROWS];
	bool noted;
	int ret;

	if (rm_mark_epoch(mark) > d->cut)
		return 0;
	block = choose_rows(t, d, first, mark);
	if (!(block.live | block.free | block.vectors))
		return 0;
	ret = draft_block(t, d, &block);
	noted = first < d->known_rows && block.live | block.free;
	if (noted)
		memcpy(generations, rm_at(t, RM_GENERATIONS, first), sizeof(generations));
	/* Pairs with rm_mark(). */
	smp_rmb();
	if (READ_ONCE(*rm_mark_of(t, first)) != mark)
		return 0;
	if (ret)
		return ret;
	if (noted)
		note_known(d, &block, generations);
	if (rm_mark_epoch(mark) <= d->after && block.live)
		d->use_bytes += block.bytes - (block.vectors ? sizeof(block) : 0) -
				hweight16(block.vectors) * rm_vector_bytes(t);
	d->used += block.bytes;
	return 0;
}

static bool group_changed(const struct rm_table *t, const struct rm_dump *d, u32 row)
{
	if (d->uses_too || stamp_of(t, RM_GROUP_MARKS, row) > d->after)
		return true;
	return d->vectors_too && rm_has(t, RM_VECTORS) &&
	       (!d->since || stamp_of(t, RM_GROUP_STAMPS, row) > d->since);
}

/* Scattered changes leave most blocks of most groups as they were. */
static u32 skip_unchanged(const struct rm_table *t, const struct rm_dump *d, u32 end)
{
	u32 row = d->row;

	if (d->uses_too || (d->vectors_too && rm_has(t, RM_VECTORS)))
		return row;
	while (row < end && rm_mark_epoch(READ_ONCE(*rm_mark_of(t, row))) <= d->after)
		row += RM_BLOCK_ROWS;
	return row;
}

int rm_dump(const struct rm_table *t, struct rm_dump *d)
{
	while (d->row < d->end) {
		u32 end = min_t(u64, rm_round_up(d->row + 1ULL, GROUP_ROWS), d->end);

		if (!group_changed(t, d, d->row)) {
			d->row = end;
			continue;
		}
		for (; (d->row = skip_unchanged(t, d, end)) < end; d->row += RM_BLOCK_ROWS) {
			int ret = dump_block(t, d, d->row);

			if (ret)
				return ret;
		}
		if (port_yield())
			return -EINTR;
	}
	return 0;
}

void rm_describe(const struct rm_table *t, struct rowmap_cut *cut)
{
	cut->epoch = READ_ONCE(t->ctl->history.epoch);
	cut->bytes = 0;
	cut->fingerprint = READ_ONCE(t->ctl->rows.fingerprint);
	cut->size = READ_ONCE(t->ctl->ids.size);
	cut->next_row = rm_next_row(t);
}

int rm_cut(const struct rm_table *t, struct rowmap_cut *cut, u64 room, bool *is_incomplete)
{
	struct rm_dump d = {
		.after = cut->after,
		.since = cut->since,
		.out = (u8 *)(cut + 1),
		.room = room,
	};
	int ret = port_enter(t->port, RM_ALONE);

	if (ret)
		return ret;
	rm_describe(t, cut);
	d.cut = cut->epoch;
	d.end = cut->next_row;
	/* Only a save's first cut asks for no blocks, and only that is ever a delta's base. */
	if (!room)
		rm_note_moment(t);
	/* A sealed map's epoch stands still, for those who save it without a cut. */
	WRITE_ONCE(t->ctl->history.epoch, cut->epoch + !t->ctl->table.sealed);
	*is_incomplete = rm_is_incomplete(t);
	ret = room ? rm_dump(t, &d) : 1;
	port_leave(t->port, RM_ALONE);
	cut->bytes = ret ? ~0ULL : d.used;
	return min(ret, 0);
}

int rm_parse_block(const struct rm_table *t, const u8 *data, u32 room, struct rm_block *b)
{
	const struct rowmap_block *head = &b->head;
	u64 used = sizeof(*head);
	int i, live;

	if (room < sizeof(*head))
		return -EBADE;
	memcpy(&b->head, data, sizeof(*head));
	if (head->first_row % RM_BLOCK_ROWS || head->bytes > room || head->pad ||
	    head->live & head->free || (head->vectors && !rm_has(t, RM_VECTORS)))
		return -EBADE;

	live = hweight16(head->live);
	used += live * sizeof(u64);
	used += (u64)hweight16(head->free) * t->column[RM_GENERATIONS].bytes;
	if (used > head->bytes)
		return -EBADE;
	b->ids = data + sizeof(*head);
	b->generations = b->ids + live * sizeof(u64);
	for (i = 0; i < live && rm_rows_have_more(t); i++) {
		struct rm_record record;
		int bytes = rm_parse_record(t, data + used, head->bytes - used, true, &record);

		if (bytes < 0)
			return -EBADE;
		b->records[i] = data + used;
		used += bytes;
	}
	b->vectors = data + used;
	b->records[live] = b->vectors;
	used += hweight16(head->vectors) * rm_vector_bytes(t);
	return rm_round_up(used, sizeof(u64)) == head->bytes ? 0 : -EBADE;
}
