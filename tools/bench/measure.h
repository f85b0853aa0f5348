/* SPDX-License-Identifier: MIT */
/* Timed loops. Making ids and checking answers happen while the clock is stopped. */
#ifndef BENCH_MEASURE_H
#define BENCH_MEASURE_H

#include <stdbool.h>
#include <sys/types.h>

#include "workload.h"

/* Fill @rows for @ids. Returns a negative errno value on failure. */
typedef ssize_t (*batch_fn)(void *table, const uint64_t *ids, size_t n, int32_t *rows);

struct probe {
	batch_fn call;
	void *table;
	size_t batch; /* ids a call, at most BLOCK */
	bool unchecked;
};

struct timing {
	double seconds;
	uint64_t ids;
	uint64_t wrong;
	int err; /* of the call that ended the loop */
};

/* Query for about @seconds, after a quarter as long again to get the caches back. */
struct timing time_lookups(const struct probe *probe, struct stream *stream, double seconds);

/* Present the ids of indexes @first to @end - 1, each of which should get its index as its row. */
struct timing time_sequence(const struct probe *probe, enum pattern pattern, uint64_t first,
			    uint64_t end);

/* Million ids a second. */
double rate_of(struct timing timing);

double now(void);

/* Both sort @values, and give NAN if there are none. */
double quantile(double *values, size_t n, double q);
double median(double *values, size_t n);

#endif
