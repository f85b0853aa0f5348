/* SPDX-License-Identifier: MIT */
/*
 * A trial: workers in several roles use one map, and hold every answer against a ledger of what
 * was acknowledged. stress.c runs the roles as processes on the library, and races.c as threads on
 * the core.
 */
#ifndef STRESS_TRIAL_H
#define STRESS_TRIAL_H

#include <sys/types.h>

#include "support/random.h"

#define IDS 24000 /* more than one step of a resize copies */
#define MAX_BATCH 2500 /* more than one chunk */
#define MAX_WORKERS 16
#define ERASERS 2 /* the workers with the first numbers */

struct scenario {
	const char *name;
	bool packed;
	uint32_t max_rows; /* at most 2 * IDS; below IDS, some ids are refused */
	uint32_t grace_ms;
	bool learns; /* the map evicts and has vectors, and the roles are those of learning.c */
};

extern const struct scenario scenarios[4];

/* In memory that all workers share. */
struct trial {
	const struct scenario *scenario;
	uint64_t seed; /* of the map's hash too */
	bool failed;
	uint32_t hot; /* where workers are drawn to, so that they meet on the same ids */
	uint64_t turns[MAX_WORKERS];
	int fate[MAX_WORKERS]; /* a signal to take in the middle of a call, or POISE */
	bool poised; /* a worker is holding still inside the gate */
	uint64_t refusals; /* assigns that ran out of rows */
	uint64_t steps_begun, steps_done;
	uint64_t ids[IDS];
	uint64_t ledger[IDS];
	uint32_t holder[2 * IDS]; /* for each row, the index of the id last seen with it */
};

struct batch {
	uint32_t n;
	uint32_t index[MAX_BATCH]; /* into the trial's ids */
	uint64_t ids[MAX_BATCH];
	int32_t rows[MAX_BATCH];
	uint64_t before[MAX_BATCH]; /* the ledger's entries when the call began */
};

struct worker {
	struct trial *trial;
	const struct role *role;
	uint32_t number;
	uint64_t random;
	int64_t net_added; /* by the counts that its calls returned; void once rows have run out */
	struct via *via;
	struct batch batch;
};

struct role {
	const char *name;
	bool writes;
	void (*turn)(struct worker *w);
};

extern const struct role reader, writer, eraser, resizer;

/* Each runner has its own way to the map. These return what the public calls do. */
ssize_t via_lookup(struct worker *w, struct batch *b);
ssize_t via_assign(struct worker *w, struct batch *b);
ssize_t via_erase(struct worker *w, struct batch *b);
int via_resize(struct worker *w, uint64_t capacity);
int via_check(struct worker *w);
void via_counts(struct worker *w, uint64_t *size, uint64_t *next_row);

struct trial *new_trial(const struct scenario *scenario, uint64_t seed);
void make_ids(uint64_t ids[IDS], uint64_t seed);

void take_turn(struct worker *w);
uint64_t turns_taken(const struct trial *trial, uint32_t number);

void add_to_batch(struct worker *w, uint32_t index);
/* Fill the worker's batch with any ids, some of them more than once. */
void choose_batch(struct worker *w);
/* Look up the worker's batch, and judge the answer. Returns how many ids were found. */
uint32_t read_batch(struct worker *w);

/* With every other worker gone, hold the whole map against the ledger. Returns its size. */
uint64_t judge_map(struct worker *w);

/* End the process, and with it the trial. */
__attribute__((noreturn, format(printf, 2, 3))) void fail(const struct worker *w,
							  const char *format, ...);

#endif
