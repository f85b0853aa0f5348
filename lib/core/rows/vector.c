// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The module may not use the floating-point unit, so floats are bits here. */
#include "core/image/columns.h"
#include "marks.h"
#include "vector.h"

#define GOLDEN 0x9e3779b97f4a7c15ULL
#define SIGN 0x80000000U
#define FRACTION 0xffffffU /* of a random number: how far from zero to the scale a value lies */

static u32 mantissa_of(u32 bits)
{
	return (bits & 0x7fffff) | 0x800000;
}

/* The float @mantissa * 2^(@exponent - 150), rounded down. The mantissa has 24 bits or more. */
static u32 make_float(u64 mantissa, u32 exponent)
{
	const u32 excess = 40 - __builtin_clzll(mantissa);

	return (exponent + excess) << 23 | (mantissa >> excess & 0x7fffff);
}

/* Uniform between minus and plus @scale. */
static u32 random_float(u32 random, u32 scale)
{
	const u64 product = (u64)(random & FRACTION) * mantissa_of(scale);

	return product ? (random & SIGN) | make_float(product, (scale >> 23) - 24) : 0;
}

/* The same value, to the nearest of 256 from minus to plus the scale. */
static u8 random_level(u32 random)
{
	const u64 one = FRACTION + 1;
	const u64 from_bottom =
		random & SIGN ? one - (random & FRACTION) : one + (random & FRACTION);

	return (255 * from_bottom + one) >> 25;
}

static u64 seed_for(const struct rm_table *t, u64 id)
{
	return rm_mix(id + rm_mix(t->config.init_seed + GOLDEN));
}

static u32 random_at(u64 seed, u32 i)
{
	return rm_mix(seed + (i + 1) * GOLDEN);
}

static void first_levels(const struct rm_table *t, u64 seed, u8 *to)
{
	const u32 scale = t->config.init_scale;
	/* Twice the scale over 255, and minus the scale. */
	const u32 range[] = { make_float(((u64)mantissa_of(scale) << 17) / 255, (scale >> 23) - 16),
			      scale | SIGN };
	u32 i;

	for (i = 0; i < t->config.dim; i++)
		to[i] = random_level(random_at(seed, i));
	memcpy(to + i, range, sizeof(range));
}

static void first_floats(const struct rm_table *t, u64 seed, u8 *to)
{
	const u32 dtype = t->config.dtype;
	u32 i;

	for (i = 0; i < t->config.dim; i++) {
		const u32 bits = random_float(random_at(seed, i), t->config.init_scale);
		const u16 half = dtype == RM_FLOAT16 ? rm_to_float16(bits) : rm_to_bfloat16(bits);

		if (dtype == RM_FLOAT32)
			memcpy(to + i * sizeof(bits), &bits, sizeof(bits));
		else
			memcpy(to + i * sizeof(half), &half, sizeof(half));
	}
}

void rm_first_vector(const struct rm_table *t, u64 id, u8 *to)
{
	memset(to, 0, rm_vector_bytes(t));
	if (t->config.init_scale && t->config.dtype == RM_INT8)
		first_levels(t, seed_for(t, id), to);
	else if (t->config.init_scale)
		first_floats(t, seed_for(t, id), to);
}

void rm_stamp_vector(const struct rm_table *t, u32 row)
{
	const u64 epoch = t->ctl->history.epoch;
	u64 *own = rm_at(t, RM_STAMPS, row);
	int id;

	if (rm_is_narrow(t))
		WRITE_ONCE(*own, epoch << RM_BLOCK_ROWS | (*own & RM_BLOCK_MASK) | rm_row_bit(row));
	else
		WRITE_ONCE(*own, epoch);
	for (id = RM_STAMPS_64; id <= RM_GROUP_STAMPS; id++) {
		u64 *shared = rm_at(t, id, row);

		/* A store would take the cache line from the other writers. */
		if (READ_ONCE(*shared) != epoch)
			WRITE_ONCE(*shared, epoch);
	}
}

/* Float by float, since the row may cross from one extent to the next. */
static void start_in_place(const struct rm_table *t, u32 row, u64 id)
{
	const u64 start = rm_offset(t, RM_VECTORS, row), seed = seed_for(t, id);
	const u32 scale = t->config.init_scale;
	u32 i;

	if (!scale)
		rm_copy_in(t, start, NULL, t->column[RM_VECTORS].bytes);
	for (i = 0; scale && i < t->config.dim; i++)
		*(u32 *)port_at(t->memory, start + i * sizeof(u32)) =
			random_float(random_at(seed, i), scale);
	rm_copy_in(t, rm_offset(t, RM_STATES, row), NULL, t->column[RM_STATES].bytes);
	rm_stamp_vector(t, row);
}

void rm_start_vector(const struct rm_table *t, u32 row, u64 id)
{
	/* A chunk may start 512 MiB of vectors. The row is taken, so a dying writer goes on too. */
	port_yield();
	if (!rm_is_narrow(t)) {
		start_in_place(t, row, id);
		return;
	}
	rm_first_vector(t, id, rm_journal(t)->copy);
	rm_replace_vector(t, row);
}

bool rm_vector_was_set(const struct rm_table *t, u32 row)
{
	const u64 own = READ_ONCE(*(u64 *)rm_at(t, RM_STAMPS, row));

	return rm_is_narrow(t) ? own & rm_row_bit(row) : own;
}

static void finish(const struct rm_table *t, u32 row, u64 odd_turn)
{
	struct rm_journal *journal = rm_journal(t);

	rm_copy_in(t, rm_offset(t, RM_VECTORS, row), journal->copy, t->column[RM_VECTORS].bytes);
	/* Row is whole. */
	smp_store_release(&journal->turn, odd_turn + 1);
	/* Turn first. */
	smp_wmb();
	/* The copy must not outlive the row's vector, but an upgrade may be reading it. */
	if (!t->needs_upgrade)
		memset(journal->copy, 0, t->column[RM_VECTORS].bytes);
}

void rm_replace_vector(const struct rm_table *t, u32 row)
{
	struct rm_journal *journal = rm_journal(t);
	const u64 turn = journal->turn | 1;

	rm_stamp_vector(t, row);
	WRITE_ONCE(journal->rows[turn / 2 % RM_JOURNAL_ROWS], row);
	/* Copy is whole. */
	smp_store_release(&journal->turn, turn);
	/* Logged first. */
	smp_wmb();
	finish(t, row, turn);
}

void rm_clear_vector(const struct rm_table *t, u32 row)
{
	/* A chunk may erase 512 MiB of vectors. The id is gone, so a dying writer goes on too. */
	port_yield();
	memset(rm_journal(t)->copy, 0, t->column[RM_VECTORS].bytes);
	rm_replace_vector(t, row);
	rm_copy_in(t, rm_offset(t, RM_STATES, row), NULL, t->column[RM_STATES].bytes);
}

int rm_undo_initial_vector(const struct rm_table *t, u32 row, u64 id)
{
	const u64 bytes = rm_vector_bytes(t);
	u64 *stamp = rm_at(t, RM_STAMPS, row);
	u8 *buffer = port_zalloc(2 * bytes);

	if (!buffer)
		return -ENOMEM;
	rm_first_vector(t, id, buffer);
	rm_read_vector(t, row, buffer + bytes);
	if (!memcmp(buffer, buffer + bytes, bytes))
		WRITE_ONCE(*stamp, rm_is_narrow(t) ? *stamp & ~(u64)rm_row_bit(row) : 0);
	if (!rm_vector_was_set(t, row))
		rm_copy_in(t, rm_offset(t, RM_VECTORS, row), NULL, t->column[RM_VECTORS].bytes);
	port_free(buffer);
	return 0;
}

/* The row that is being written at @turn, if any. */
static bool is_writing(const struct rm_table *t, u64 turn, u32 *row)
{
	*row = READ_ONCE(rm_journal(t)->rows[turn / 2 % RM_JOURNAL_ROWS]);
	return turn & 1;
}

void rm_mend_vector(const struct rm_table *t)
{
	u32 row;

	if (t->journal && is_writing(t, rm_journal_turn(t), &row) && row < rm_vector_rows(t))
		finish(t, row, rm_journal_turn(t));
}

struct watch {
	u32 row;
	bool replaced;
};

static void watch_row(void *arg, u32 row)
{
	struct watch *watch = arg;

	watch->replaced |= row == watch->row;
}

/* Fails only if a writer has got further meanwhile. */
static bool read_whole(const struct rm_table *t, u32 row, u8 *to)
{
	const u32 bytes = t->column[RM_VECTORS].bytes;
	const u64 turn = rm_journal_turn(t);
	struct watch watch = { .row = row };
	u32 written;

	if (is_writing(t, turn, &written) && written == row) {
		memcpy(to, rm_journal(t)->copy, bytes);
		/* Turn first. */
		smp_rmb();
		return READ_ONCE(rm_journal(t)->turn) == turn;
	}
	rm_copy_out(t, to, rm_offset(t, RM_VECTORS, row), bytes);
	return rm_each_replaced(t, turn, watch_row, &watch) && !watch.replaced;
}

void rm_copy_vector(const struct rm_table *t, u32 row, u8 *to)
{
	if (!t->journal)
		rm_copy_out(t, to, rm_offset(t, RM_VECTORS, row), t->column[RM_VECTORS].bytes);
	while (t->journal && !read_whole(t, row, to))
		cpu_relax();
}

void rm_read_vector(const struct rm_table *t, u32 row, u8 *to)
{
	rm_copy_vector(t, row, to);
	rm_copy_out(t, to + t->column[RM_VECTORS].bytes, rm_offset(t, RM_STATES, row),
		    t->column[RM_STATES].bytes);
}
