// SPDX-License-Identifier: MIT
/*
 * A consistent cut of a map that is being written, in the way that a virtual machine is migrated. The
 * saver ends an epoch and reads the blocks outside the gate. It repeats that for what has changed,
 * until the rest is small enough to be copied inside the gate, by the last cut.
 *
 * A file may be slower than the writers. Three things let the rounds shrink all the same:
 *
 * Only changed rows: the saver knows the generation that it last wrote for each row, so a row does
 *	not drag its block's other fifteen along.
 * In memory: once a round to the file is not much shorter than the last, rounds go to a spool.
 * No vectors: neither the spool nor the last cut has them. Each is read when its id is written out.
 *	If the id has gone by then, it gets the vector that it started with. That is one that it had
 *	during the save, since rm_rescue() has already written every id that is older than the save.
 */
#include "churn.h"
#include "convert.h"
#include "core/rows/rows.h"
#include "core/admin/admin.h"
#include "map/transaction.h"
#include "notes.h"
#include "rounds.h"
#include "usage-state.h"

/* Small enough to stay in the second-level cache from the map to the checksum to the kernel. */
#define FRAME_BYTES (256U << 10)

/* What a cut may copy with writers waiting, until they prove too busy for that. */
#define FIRST_ROOM (1U << 20)
#define MAX_ROOM (ROWMAP_MAX_CUT_BYTES - sizeof(struct rowmap_cut))
#define MAX_ROUNDS 64

/* A cut does not copy the notes. So it is taken again if they change before they are read. */
#define MAX_RETAKES 4

/* A cut in the middle of a delta, a restore or an import shows no state that is worth saving. */
static int send_cut(struct rm_rounds *r, u64 since, u64 room)
{
	struct rowmap_request request = { .op = ROWMAP_OP_CUT,
					  .data = (uintptr_t)r->cut,
					  .bytes = sizeof(*r->cut) + room };
	int err;

	do {
		err = rm_wait_until_complete(r->s->map);
		if (err)
			return err == -EREMOTE ? rm_explain_incomplete(r->s->map) : err;
		*r->cut = (struct rowmap_cut){ .after = r->d.after, .since = since };
		r->s->file.end.time_ns = port_wall_ns();
		if (r->s->map->writable)
			err = rm_run(r->s->map, &request);
		else
			rm_describe(r->t, r->cut);
	} while (!err && request.result);
	return err;
}

static int take_cut(struct rm_rounds *r, u64 since, u64 room)
{
	int err;

	r->d.after = r->d.cut;
	if (!r->cut || room > r->room) {
		free(r->cut);
		r->cut = malloc(sizeof(*r->cut) + room);
		r->room = room;
	}
	err = r->cut ? send_cut(r, since, room) : -ENOMEM;
	if (err)
		return err;
	r->d.cut = r->cut->epoch;
	r->d.row = 0;
	r->d.end = r->cut->next_row;
	r->bytes = 0;
	return 0;
}

/* The blocks that changed between the last two cuts, unless they have changed again. */
static int run_round(struct rm_rounds *r)
{
	int more, err;

	do {
		more = rm_dump(r->t, &r->d);
		err = more < 0 ? more : rm_end_frame(r);
	} while (more && !err);
	return err;
}

static int add_block(struct rm_rounds *r, const u8 *data, u32 bytes)
{
	int err = r->d.used + bytes > r->d.room ? rm_end_frame(r) : 0;

	if (err)
		return err;
	memcpy(r->d.out + r->d.used, data, bytes);
	r->d.used += bytes;
	return 0;
}

static int write_blocks(struct rm_rounds *r, const u8 *blocks, u64 bytes, bool bare, bool news)
{
	u64 done, length;
	int err = 0;

	for (done = 0; !err && done < bytes; done += length) {
		length = ((const struct rowmap_block *)(blocks + done))->bytes;
		err = bare ? rm_add_vectors(r, blocks + done, length, news) :
			     add_block(r, blocks + done, length);
	}
	return err ? err : rm_end_frame(r);
}

/* The spool, and then the last cut. They are @bare if they lack their vectors. */
static int write_rest(struct rm_rounds *r, bool bare)
{
	const struct rm_reel *reel;
	int err = 0;

	r->spooling = false;
	for (reel = r->spool; !err && reel; reel = reel->next)
		err = write_blocks(r, reel->blocks, reel->bytes, bare, false);
	return err ? err : write_blocks(r, (const u8 *)(r->cut + 1), r->cut->bytes, bare, true);
}

static int catch_up(struct rm_rounds *r)
{
	const bool vectors = rm_has(r->t, RM_VECTORS);
	u64 room = FIRST_ROOM, last = r->bytes;
	int round, retakes = 0;

	r->d.skip_known = true;
	for (round = 0; round < MAX_ROUNDS; round++) {
		/* If the first try fits, vectors and all, the rows need not be gone through again. */
		int err = take_cut(r, round ? RM_NO_VECTORS : r->s->since, room);

		if (err)
			return err;
		if (~r->cut->bytes && (rm_copy_notes(r) || retakes++ == MAX_RETAKES))
			return write_rest(r, vectors && round);
		r->d.since = r->spooling ? RM_NO_VECTORS : r->s->since;
		err = vectors && !round ? rm_rescue(r) : run_round(r);
		if (err)
			return err;
		if (r->bytes >= last / 2 && r->spooling)
			room = min_t(u64, 2 * room, MAX_ROOM);
		/* The first round may have left nearly all to the second. */
		if (round && (r->bytes >= last / 2 || r->bytes < FIRST_ROOM))
			r->spooling = true;
		last = r->bytes;
	}
	return -EAGAIN;
}

static int first_round(struct rm_rounds *r)
{
	const struct rm_save *s = r->s;
	const u64 uses_since = s->opts.uses_since ? s->opts.uses_since : s->since;
	struct rm_dump *d = &r->d;
	int err;

	/* Rows that come later fill their blocks in order, so knowing them would save little. */
	if (rm_has(r->t, RM_GENERATIONS) && s->map->writable) {
		d->known_rows = rm_round_up(d->end, RM_BLOCK_ROWS);
		d->known = calloc(d->known_rows + 1ULL, sizeof(*d->known));
		if (!d->known)
			return -ENOMEM;
	}
	if (s->since && uses_since != ROWMAP_NO_USES && rm_has(r->t, RM_USES)) {
		d->used_after = rm_time_at(r->t, uses_since);
		d->uses_too = d->used_after < rm_clock(r->t);
	}
	d->after = s->since;
	d->since = s->since;
	d->vectors_too = true;
	if (rm_has(r->t, RM_VECTORS))
		d->end = rm_vector_rows(r->t);
	err = run_round(r);
	d->vectors_too = false;
	d->uses_too = false;
	if (s->opts.use_bytes)
		*s->opts.use_bytes = d->use_bytes;
	return err;
}

static void free_rounds(struct rm_rounds *r)
{
	while (r->spool) {
		struct rm_reel *next = r->spool->next;

		free(r->spool);
		r->spool = next;
	}
	r->spool_end = &r->spool;
	free(r->d.known);
	r->d = (struct rm_dump){ .out = r->d.out, .room = r->d.room };
}

/* A cut waits for a transaction that is writing. */
static u64 get_next_complete_sequence(const struct rm_table *t)
{
	return rm_round_up(rm_get_transaction_sequence(t), 2);
}

/*
 * A restore or an import changes vectors without marks, so the rounds would leave some from before it
 * and some from after. They are run again if the transaction @sequence has moved.
 */
static int write_rows(struct rm_rounds *r, u64 sequence)
{
	int attempt, err = first_round(r) ?: catch_up(r);

	for (attempt = 0; !err && rm_has(r->t, RM_VECTORS); attempt++) {
		/* The vectors were read first. A transaction's writes follow a release of the gate. */
		smp_rmb();
		if (rm_get_transaction_sequence(r->t) == sequence)
			break;
		if (attempt == MAX_RETAKES)
			return rm_fail(-EAGAIN,
				       "restores or imports kept changing the map during the save");
		free_rounds(r);
		r->is_repeating = true;
		sequence = get_next_complete_sequence(r->t);
		err = take_cut(r, r->s->since, 0) ?: first_round(r) ?: catch_up(r);
	}
	return err;
}

static int write_file(struct rm_rounds *r)
{
	const u64 sequence = get_next_complete_sequence(r->t);
	struct rm_file *file = &r->s->file;
	int err = take_cut(r, r->s->since, 0);

	if (err)
		return err;
	file->header.sequence = r->cut->epoch;
	err = rm_write_header(file);
	if (!err && !r->s->since)
		err = rm_save_free_list(file, r->t);
	if (!err)
		err = write_rows(r, sequence);
	if (!err)
		err = rm_save_notes(r);
	if (!err)
		err = rm_write_steps(file, r->t);
	if (!err && !r->s->since && !(r->s->opts.flags & ROWMAP_DROP_STATE))
		err = rm_save_sketch(file, r->t);
	if (err)
		return err;
	file->end.last_cut = r->cut->epoch;
	file->end.fingerprint = r->cut->fingerprint;
	file->end.size = r->cut->size;
	file->end.next_row = r->cut->next_row;
	return rm_write_frame(file, RM_FRAME_END, &file->end, sizeof(file->end));
}

int rm_write_file(struct rm_save *s)
{
	struct rm_rounds r = { s, s->t, .spool_end = &r.spool };
	int err;

	r.d.room = max_t(u64, rm_max_block_bytes(s->t), FRAME_BYTES);
	r.d.out = malloc(r.d.room);
	r.notes = malloc(s->t->notes_bytes);
	err = r.d.out && r.notes ? write_file(&r) : -ENOMEM;
	free_rounds(&r);
	free(r.notes);
	free(r.d.out);
	free(r.cut);
	return err;
}
