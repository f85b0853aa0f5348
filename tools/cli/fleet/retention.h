/* SPDX-License-Identifier: MIT */
/* What a publisher keeps in Redis, and whom it waits for. This only decides; trim.lua acts. */
#ifndef FLEET_RETENTION_H
#define FLEET_RETENTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The stream, as trim.lua last saw it. The first five members are sequences. */
struct survey {
	uint64_t head, floor;
	uint64_t slowest, fastest; /* among the followers; the head if there are none */
	uint64_t base; /* 0 if there is none */
	bool base_is_whole, base_is_wanted;
	uint64_t base_saved_ms, base_erase_version; /* 0 if the stream does not record them */
};

/* What trim.lua is to do next. All are sequences. */
struct cuts {
	uint64_t horizon; /* followers before this are no longer waited for */
	uint64_t recent; /* the deltas after this are kept even if no follower needs them */
	uint64_t
		oldest; /* none up to this is kept unless a follower needs it, whatever else says so */
	uint64_t doomed_base;
};

struct retention {
	uint64_t retain_ms, max_bytes;
	uint64_t erase_version; /* the leader's, now */
	struct survey stream;
	bool full; /* Redis has just refused a write for lack of memory */

	struct kept_delta *deltas; /* those after the floor, in order */
	size_t count, room;
	uint64_t sent_bytes, trimmed_bytes;

	uint64_t surveyed_ms;
	uint64_t moved_ms; /* when the slowest follower last gave no cause for worry */
	uint64_t head_start_ms; /* how long the fastest was waited for, since room ran out */

	uint64_t base_bytes;
	uint64_t failed_ms; /* when a base was last taken from under a follower */
	uint64_t favoured_until_ms, next_favour_ms;
};

/* For a stream that has just been claimed. Its deltas are then to be added. */
void retention_reset(struct retention *r, uint64_t floor, uint64_t now);
void retention_free(struct retention *r);

/* False for lack of memory. */
bool retention_add_delta(struct retention *r, uint64_t sequence, uint64_t bytes, uint64_t saved_ms);

/* True if this base is to go out with no deltas in between. */
bool retention_add_base(struct retention *r, uint64_t bytes, uint64_t now);

void retention_observe(struct retention *r, struct survey stream, uint64_t now);
struct cuts retention_decide(struct retention *r, uint64_t now);

/* Whether a file is older than retain_ms, and may contain a key that was erased since its save. */
bool retention_is_expired(const struct retention *r, uint64_t saved_ms, uint64_t erase_version,
			  uint64_t now);

uint64_t retention_bytes(const struct retention *r);

/* If not, changes wait on the leader, where they merge, and no delta is to be taken. */
bool retention_has_room(const struct retention *r);

#endif
