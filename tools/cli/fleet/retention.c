// SPDX-License-Identifier: MIT
/*
 * While there is room, a follower is waited for as long as --retain says. Room runs out at the limit
 * on bytes, or when Redis is full. Deltas then pause, and one of three things ends the pause.
 *
 * - The slowest follower moves on. Since changes merge meanwhile, a fleet that is slower than the
 *   leader gets fewer and larger deltas, none much larger than a base, and so keeps up.
 * - Another follower is up to date, and so is waiting. The slowest is then given up on at once.
 * - Nobody moves for as long as a base may take to load, so all are given up on.
 *
 * A follower that is loading a base looks like a dead one, and may be given up on every time. But
 * only a live one asks again. That second base is favoured: the others do wait for it, though for no
 * more than a tenth of the time, in case the follower is simply too slow.
 *
 * A delta older than --retain is kept only for a base that precedes it. That base expires at the same
 * age if the leader has erased or evicted any key since, which bounds how long Redis has such keys.
 */
#include "retention.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define RECENT_MS 10000 /* in which a follower that has signed off can come back */
#define SHORT_PATIENCE_MS 500
#define LONG_PATIENCE_MS 30000
#define SLOW_LOAD_BYTES_PER_MS 10000
#define FAVOUR_SHARE 10
#define MIN_DELTA_BYTES 4096 /* add_delta.lua pads to this */

struct kept_delta {
	uint64_t sequence;
	uint64_t sent_bytes; /* of all deltas up to and including this one */
	uint64_t saved_ms;
};

void retention_reset(struct retention *r, uint64_t floor, uint64_t now)
{
	r->stream = (struct survey){ .head = floor, .floor = floor };
	r->count = r->sent_bytes = r->trimmed_bytes = 0;
	r->surveyed_ms = r->moved_ms = now;
	r->full = false;
}

void retention_free(struct retention *r)
{
	free(r->deltas);
}

bool retention_add_delta(struct retention *r, uint64_t sequence, uint64_t bytes, uint64_t saved_ms)
{
	if (r->count == r->room) {
		struct kept_delta *more = reallocarray(r->deltas, 2 * r->room + 64, sizeof(*more));

		if (!more)
			return false;
		r->deltas = more;
		r->room = 2 * r->room + 64;
	}
	r->sent_bytes += MAX(bytes, MIN_DELTA_BYTES);
	r->deltas[r->count++] = (struct kept_delta){ sequence, r->sent_bytes, saved_ms };
	r->head_start_ms = 0;
	return true;
}

static uint64_t long_patience(const struct retention *r)
{
	return LONG_PATIENCE_MS + MAX(r->base_bytes, retention_bytes(r)) / SLOW_LOAD_BYTES_PER_MS;
}

bool retention_add_base(struct retention *r, uint64_t bytes, uint64_t now)
{
	bool favoured;

	r->base_bytes = bytes;
	favoured =
		r->failed_ms && now - r->failed_ms < long_patience(r) && now >= r->next_favour_ms;
	r->favoured_until_ms = favoured ? now + 2 * long_patience(r) : 0;
	r->failed_ms = 0;
	return favoured;
}

uint64_t retention_bytes(const struct retention *r)
{
	return r->sent_bytes - r->trimmed_bytes;
}

bool retention_has_room(const struct retention *r)
{
	return !r->full && retention_bytes(r) <= r->max_bytes;
}

static void forget_up_to(struct retention *r, uint64_t floor)
{
	size_t gone = 0;

	while (gone < r->count && r->deltas[gone].sequence <= floor)
		r->trimmed_bytes = r->deltas[gone++].sent_bytes;
	if (!gone)
		return;
	r->count -= gone;
	memmove(r->deltas, r->deltas + gone, r->count * sizeof(*r->deltas));
}

/* A base may be newer than the last delta, and no follower counts as further than that. */
static bool slowest_is_on_base(const struct survey *s)
{
	return s->base && s->slowest == MIN(s->base, s->head);
}

static bool is_favoured(const struct retention *r, uint64_t now)
{
	return r->stream.base && now < r->favoured_until_ms;
}

void retention_observe(struct retention *r, struct survey stream, uint64_t now)
{
	const struct survey before = r->stream, *s = &r->stream;
	const uint64_t elapsed = now - r->surveyed_ms;
	const bool paused = !retention_has_room(r);
	bool awaits_us;

	r->stream = stream;
	r->surveyed_ms = now;
	forget_up_to(r, s->floor);
	awaits_us = s->slowest == s->head || (slowest_is_on_base(s) && !s->base_is_whole);
	if (s->slowest != before.slowest || (awaits_us && !r->full))
		r->moved_ms = now;
	if (paused && before.fastest < s->head)
		r->head_start_ms += elapsed;
	if (is_favoured(r, now) && slowest_is_on_base(s) && (paused || !s->base_is_whole))
		r->next_favour_ms = MAX(r->next_favour_ms, now) + FAVOUR_SHARE * elapsed;
}

/* The last delta that is at least @age_ms old, or that leaves more than @bytes with those after it. */
static uint64_t last_beyond(const struct retention *r, uint64_t now, uint64_t age_ms,
			    uint64_t bytes)
{
	uint64_t sequence = r->stream.floor, before = r->trimmed_bytes;

	for (size_t i = 0; i < r->count; i++) {
		if (now - r->deltas[i].saved_ms < age_ms && r->sent_bytes - before <= bytes)
			break;
		sequence = r->deltas[i].sequence;
		before = r->deltas[i].sent_bytes;
	}
	return sequence;
}

static uint64_t patience(const struct retention *r, uint64_t now)
{
	const struct survey *s = &r->stream;

	if (s->fastest < s->head ||
	    (is_favoured(r, now) && slowest_is_on_base(s) && s->base_is_whole))
		return long_patience(r);
	/* If the fastest needed long, then one that is nearly as fast is no laggard. */
	return MIN(SHORT_PATIENCE_MS + r->head_start_ms * 3 / 2, long_patience(r));
}

/* Half of the bytes go at once, or each of many dead followers would cause a pause of its own. */
static void give_up_on_slowest(struct retention *r, struct cuts *cuts, uint64_t now)
{
	const struct survey *s = &r->stream;
	uint64_t horizon = last_beyond(r, now, UINT64_MAX, retention_bytes(r) / 2);

	horizon = MIN(MAX(horizon, s->slowest + 1), s->fastest > s->slowest ? s->fastest : s->head);
	if (s->slowest < MIN(s->base, s->head))
		horizon = MIN(horizon, s->base);
	else
		cuts->doomed_base = s->base;
	cuts->horizon = MAX(cuts->horizon, horizon);
	cuts->oldest = MAX(cuts->oldest, horizon);
	r->moved_ms = now;
}

bool retention_is_expired(const struct retention *r, uint64_t saved_ms, uint64_t erase_version,
			  uint64_t now)
{
	/* Another publisher's clock may be ahead, in a time namespace. The age then wraps around. */
	return (!saved_ms || erase_version != r->erase_version) && now - saved_ms >= r->retain_ms;
}

/* A favoured base is exempt, or a follower that needs longer than retain_ms would never load one. */
static bool is_base_expired(const struct retention *r, uint64_t now)
{
	const struct survey *s = &r->stream;

	return s->base && s->base_is_whole && !is_favoured(r, now) &&
	       retention_is_expired(r, s->base_saved_ms, s->base_erase_version, now);
}

struct cuts retention_decide(struct retention *r, uint64_t now)
{
	const struct survey *s = &r->stream;
	struct cuts cuts = {
		.horizon = last_beyond(r, now, r->retain_ms, UINT64_MAX),
		.recent = last_beyond(r, now, MIN(r->retain_ms, RECENT_MS), UINT64_MAX),
		.oldest = last_beyond(r, now, UINT64_MAX, r->full ? 0 : r->max_bytes / 2),
	};

	if (is_favoured(r, now))
		cuts.horizon = MIN(cuts.horizon, s->base);
	if (!retention_has_room(r) && now - r->moved_ms > patience(r, now))
		give_up_on_slowest(r, &cuts, now);
	if (slowest_is_on_base(s) && (cuts.doomed_base || cuts.horizon > s->base))
		r->failed_ms = now;
	if (is_base_expired(r, now)) {
		cuts.doomed_base = s->base;
		r->failed_ms = now;
	}
	return cuts;
}
