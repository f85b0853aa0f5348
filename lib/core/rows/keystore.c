// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/image/columns.h"
#include "keystore.h"
#include "marks.h"

#define ROWS_PER_YIELD 65536

static u32 used_pieces(const struct rm_table *t)
{
	/* Pairs with take_piece(): these have memory. */
	u32 pieces = smp_load_acquire(&t->ctl->keystore.used);

	return min(pieces, t->max_pieces);
}

/* NULL unless @link leads to a piece. */
static struct rm_piece *follow(const struct rm_table *t, u32 link)
{
	if (!link || link > used_pieces(t))
		return NULL;
	return port_at(t->memory, t->pieces + (link - 1) * sizeof(struct rm_piece));
}

/* Copy the key to @to, or else compare it with @with. */
static bool walk(const struct rm_table *t, u64 ref, u8 *to, const u8 *with)
{
	u32 done, length = rm_key_length(ref), link = ref;

	for (done = 0; done < length; done += RM_PIECE_ROOM) {
		const struct rm_piece *piece = follow(t, link);
		u32 n = min_t(u32, length - done, RM_PIECE_ROOM);

		if (!piece || (with && memcmp(with + done, piece->bytes, n)))
			return false;
		if (to)
			memcpy(to + done, piece->bytes, n);
		link = READ_ONCE(piece->next);
	}
	return true;
}

bool rm_read_key(const struct rm_table *t, u64 ref, u8 *bytes)
{
	return walk(t, ref, bytes, NULL);
}

bool rm_key_equals(const struct rm_table *t, u64 ref, const u8 *bytes, u32 length)
{
	return rm_key_length(ref) == length && walk(t, ref, NULL, bytes);
}

int rm_reserve_pieces(const struct rm_table *t, u32 pieces)
{
	struct rm_control *ctl = t->ctl;
	u64 had = min(ctl->keystore.backed, t->max_pieces);
	u64 need = (u64)used_pieces(t) + pieces - min(pieces, ctl->keystore.free);
	int err;

	if (need <= had)
		return 0;
	if (need > t->max_pieces)
		return -ENOSPC;
	need = min_t(u64, rm_grown(had, need, RM_EXTENT / RM_PIECE_BYTES), t->max_pieces);
	err = rm_back_store(t, t->pieces, had * RM_PIECE_BYTES, need * RM_PIECE_BYTES);
	if (!err)
		WRITE_ONCE(ctl->keystore.backed, need);
	return err;
}

/* Returns a link, which only damage can make 0. */
static u32 take_piece(const struct rm_table *t)
{
	struct rm_control *ctl = t->ctl;
	u32 link = ctl->keystore.head;
	const struct rm_piece *piece = follow(t, link);

	if (piece) {
		ctl->keystore.head = piece->next;
		ctl->keystore.free--;
		return link;
	}
	link = used_pieces(t) + 1;
	if (link > min(ctl->keystore.backed, t->max_pieces))
		return 0;
	/* Pairs with used_pieces(). */
	smp_store_release(&ctl->keystore.used, link);
	return link;
}

static void give_back(const struct rm_table *t, u32 link, struct rm_piece *piece)
{
	memset(piece->bytes, 0, sizeof(piece->bytes));
	WRITE_ONCE(piece->next, t->ctl->keystore.head);
	t->ctl->keystore.head = link;
	t->ctl->keystore.free++;
}

void rm_store_key(const struct rm_table *t, u32 row, const u8 *bytes, u32 length)
{
	u32 done, first = 0, *link = &first;

	for (done = 0; done < length; done += RM_PIECE_ROOM) {
		struct rm_piece *piece;

		WRITE_ONCE(*link, take_piece(t));
		piece = follow(t, *link);
		if (!piece)
			return;
		memcpy(piece->bytes, bytes + done, min_t(u32, length - done, RM_PIECE_ROOM));
		link = &piece->next;
	}
	/* Release: a writer that dies here leaves no reference to half a key. */
	smp_store_release((u64 *)rm_at(t, RM_KEY_REFS, row), (u64)length << 32 | first);
}

void rm_drop_key(const struct rm_table *t, u32 row)
{
	u64 ref = rm_key_ref(t, row);
	u32 left = rm_pieces_for(rm_key_length(ref)), link = ref;

	WRITE_ONCE(*(u64 *)rm_at(t, RM_KEY_REFS, row), 0);
	for (; left && follow(t, link); left--) {
		struct rm_piece *piece = follow(t, link);
		u32 next = piece->next;

		give_back(t, link, piece);
		link = next;
	}
}

/* Note @count pieces from @link on in @seen. False if one is out of range or was seen before. */
static bool see_chain(const struct rm_table *t, u64 *seen, u32 link, u32 count)
{
	for (; count; count--) {
		const struct rm_piece *piece = follow(t, link);

		if (!piece || seen[link / 64] >> link % 64 & 1)
			return false;
		seen[link / 64] |= 1ULL << link % 64;
		link = piece->next;
	}
	return true;
}

static int see_keys(const struct rm_table *t, u32 rows, u64 *seen, __u64 *faults, bool mend)
{
	u32 row;

	for (row = 0; row < rows; row++) {
		int err = row % ROWS_PER_YIELD ? 0 : port_yield();
		u64 ref = rm_key_ref(t, row);

		if (err)
			return err;
		if (!ref || (rm_is_live(t, row) &&
			     see_chain(t, seen, ref, rm_pieces_for(rm_key_length(ref)))))
			continue;
		++*faults;
		if (mend)
			WRITE_ONCE(*(u64 *)rm_at(t, RM_KEY_REFS, row), 0);
	}
	return 0;
}

int rm_audit_keys(const struct rm_table *t, u32 rows, struct rowmap_audit *audit, bool mend)
{
	__u64 *faults = &audit->faults[ROWMAP_AUDIT_KEY_STORE];
	u32 link, pieces = used_pieces(t);
	u64 *seen = port_zalloc((pieces / 64 + 1) * sizeof(u64));
	int err;

	if (!seen)
		return -ENOMEM;
	err = see_keys(t, rows, seen, faults, mend);
	if (!err && mend) {
		t->ctl->keystore.head = 0;
		t->ctl->keystore.free = 0;
	}
	if (!err && !see_chain(t, seen, t->ctl->keystore.head, t->ctl->keystore.free))
		++*faults;
	for (link = pieces; !err && link; link--) {
		if (!(link % ROWS_PER_YIELD))
			err = port_yield();
		if (seen[link / 64] >> link % 64 & 1)
			continue;
		++*faults;
		if (mend)
			give_back(t, link, follow(t, link));
	}
	port_free(seen);
	return err;
}
