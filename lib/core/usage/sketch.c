// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A count-min sketch of the ids that have no row. An id has four counters in a cache line, one in
 * each quarter, and only the least of them rise.
 *
 * An endless stream would fill any sketch, and then admit everything. So lines come in pairs, and a
 * hand goes round the pairs, emptying the older line of each. A sighting adds one to the better of
 * its two counts, and stores that in the newer line. It thus outlasts a whole round of the hand,
 * which is the window. The hand moves only for ids that are new to their line.
 */
#include "core/rows/uses.h"
#include "usage.h"

#define DEPTH 4
#define WIDTH (RM_LINE / DEPTH)

/* For each round of the hand. With more, over 1% of ids would seem to have been seen before. */
#define IDS_PER_PAIR 4

_Static_assert(2 * RM_LINE / IDS_PER_PAIR == RM_SKETCH_PER_ID, "the window is one round");

/* Watching an id for so many windows shows a sketch that is nearly so many times too small. */
#define WINDOWS_WATCHED 64

static u32 pairs(const struct rm_table *t)
{
	return t->config.sketch_bytes / RM_LINE / 2;
}

static u8 *line_at(const struct rm_table *t, u64 line)
{
	return port_at(t->memory, t->sketch + line * RM_LINE);
}

static u64 hash_of(const struct rm_table *t, u64 id)
{
	return rm_mix(id ^ t->seed ^ t->ctl->sketch_seed_mask);
}

static u32 own_line(const struct rm_table *t, u64 hash)
{
	return (hash >> 32) * 2 * pairs(t) >> 32;
}

void rm_prefetch_sighting(const struct rm_table *t, u64 id)
{
	const u32 line = own_line(t, hash_of(t, id));

	rm_prefetch(line_at(t, line));
	rm_prefetch(line_at(t, line ^ 1));
}

/* In its even rounds the hand empties the odd lines, which then take the sightings. */
static u32 newer_line(const struct rm_table *t, u32 pair, u64 steps)
{
	return 2 * pair + ((steps / pairs(t) + (pair < steps % pairs(t))) & 1);
}

static u32 counter_of(u64 hash, u32 i)
{
	return i * WIDTH + (hash >> 4 * i) % WIDTH;
}

static u32 count_in(const u8 *line, u64 hash)
{
	u32 i, least = RM_MAX_ADMIT_AFTER;

	for (i = 0; i < DEPTH; i++)
		least = min_t(u32, least, line[counter_of(hash, i)]);
	return least;
}

static void raise_to(u8 *line, u64 hash, u32 count)
{
	u32 i;

	for (i = 0; i < DEPTH; i++)
		line[counter_of(hash, i)] = max_t(u32, line[counter_of(hash, i)], count);
}

static void count_arrival(const struct rm_table *t)
{
	struct rm_admission *a = &t->ctl->admission;
	const u64 steps = a->arrivals / IDS_PER_PAIR;
	const u64 steps_watched = (u64)pairs(t) * WINDOWS_WATCHED / RM_WATCHED;

	if ((a->arrivals + 1) % IDS_PER_PAIR) {
		a->arrivals++;
		return;
	}
	memset(line_at(t, newer_line(t, steps % pairs(t), steps) ^ 1), 0, RM_LINE);
	a->arrivals++;
	if (steps % steps_watched == steps_watched - 1) {
		const u32 class = steps / steps_watched % RM_WATCHED;

		a->watched[class] = 0;
		WRITE_ONCE(a->late, a->late & ~(1U << class));
	}
}

/*
 * The id with the highest hash in each class is watched, which makes a fair sample. An odd print
 * stands for one that got in, and so says nothing more about the sketch.
 */
static void watch(const struct rm_table *t, u64 hash, u32 before, bool admitted)
{
	struct rm_admission *a = &t->ctl->admission;
	const u64 other = rm_mix(hash);
	const u32 class = other % RM_WATCHED, print = other >> 32 & ~1U;

	if (likely(print < a->watched[class]))
		return;
	if (print > a->watched[class])
		WRITE_ONCE(a->late, a->late & ~(1U << class));
	else if (!before)
		WRITE_ONCE(a->late, a->late | 1U << class);
	a->watched[class] = print | admitted;
}

bool rm_sight(const struct rm_table *t, u64 id)
{
	const u64 hash = hash_of(t, id);
	const u32 own = own_line(t, hash), enough = t->config.admit_after;
	const u32 newer = newer_line(t, own / 2, t->ctl->admission.arrivals / IDS_PER_PAIR);
	const u32 lately = count_in(line_at(t, newer), hash);
	const u32 before = max(lately, count_in(line_at(t, newer ^ 1), hash));
	const u32 count = min(before + 1, enough);

	watch(t, hash, before, count == enough);
	/* Enough in the older line is stored anew, since a touch gives the id no row. */
	if (lately >= enough)
		return true;
	raise_to(line_at(t, newer), hash, count);
	if (!lately)
		count_arrival(t);
	return count == enough;
}

bool rm_is_admitted(const struct rm_table *t, u64 id)
{
	const u64 hash = hash_of(t, id);
	const u32 own = own_line(t, hash), enough = t->config.admit_after;

	return !enough || count_in(line_at(t, own), hash) >= enough ||
	       count_in(line_at(t, own ^ 1), hash) >= enough;
}

struct rowmap_sketch rm_describe_sketch(const struct rm_table *t)
{
	return (struct rowmap_sketch){
		.seed = t->seed ^ READ_ONCE(t->ctl->sketch_seed_mask),
		.arrival_count = READ_ONCE(t->ctl->admission.arrivals),
	};
}

int rm_write_sketch(const struct rm_table *t, const struct rowmap_sketch *part, u64 bytes)
{
	const u64 counter_count = bytes - sizeof(*part);
	int err;

	if (part->offset >= t->config.sketch_bytes ||
	    counter_count > t->config.sketch_bytes - part->offset)
		return -EINVAL;
	err = rm_enter_to_write(t, RM_ALONE, ROWMAP_REQUEST_REPLAY);
	if (err)
		return err;
	WRITE_ONCE(t->ctl->sketch_seed_mask, t->seed ^ part->seed);
	WRITE_ONCE(t->ctl->admission.arrivals, part->arrival_count);
	rm_copy_in(t, t->sketch + part->offset, part + 1, counter_count);
	port_leave(t->port, RM_ALONE);
	return 0;
}

u32 rm_percent_late(const struct rm_table *t)
{
	const u32 late = READ_ONCE(t->ctl->admission.late);

	return (hweight16(late & 0xffff) + hweight16(late >> 16)) * 100 / RM_WATCHED;
}
