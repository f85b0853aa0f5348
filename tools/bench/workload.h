/* SPDX-License-Identifier: MIT */
/*
 * The ids that benchmarks store and ask for. A table of n ids is filled with id_at(0) to
 * id_at(n - 1) in that order, so an id's index is its row and every answer is known beforehand.
 */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <stddef.h>
#include <stdint.h>

#define MIN_IDS 1024
#define BLOCK 65536 /* ids between two readings of the clock, and the largest batch */

enum pattern {
	PATTERN_RANDOM,
	PATTERN_COUNTER,
	PATTERN_STRIDE,
	PATTERN_TIMESTAMP,
	PATTERNS,
};

enum workload {
	WORKLOAD_PRESENT,
	WORKLOAD_ZIPF,
	WORKLOAD_CRITEO,
	WORKLOAD_ABSENT,
	WORKLOADS,
};

extern const char *const pattern_names[PATTERNS];
extern const char *const workload_names[WORKLOADS];

/* Queries with their right answers. Each reader goes on where the last one stopped. */
struct stream {
	uint64_t *ids;
	int32_t *rows;
	size_t length; /* whole blocks */
	size_t next;
};

/* Distinct indexes give distinct ids. */
uint64_t id_at(enum pattern pattern, uint64_t index);

/* The @draw'th of a fixed sequence of uniform numbers below @bound. */
uint64_t uniform(uint64_t draw, uint64_t bound);

/* Queries for a table of @n ids, at least MIN_IDS. Returns 0 or -ENOMEM. */
int stream_init(struct stream *stream, enum workload workload, enum pattern pattern, uint64_t n);
void stream_free(struct stream *stream);

#endif
