// SPDX-License-Identifier: MIT
#include "measure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define CACHED_STREAM (128UL * BLOCK) /* that of a table of two million ids */

double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void time_block(const struct probe *probe, const uint64_t *ids, const int32_t *right,
		       size_t n, struct timing *timing)
{
	int32_t rows[BLOCK];
	ssize_t ret = 0;
	double start;

	/* Neither a row nor -1, so that an answer left unwritten is a wrong one. */
	memset(rows, 0x80, n * sizeof(*rows));
	start = now();
	for (size_t i = 0; i < n && ret >= 0; i += probe->batch)
		ret = probe->call(probe->table, ids + i, MIN(probe->batch, n - i), rows + i);
	timing->seconds += now() - start;
	timing->ids += n;

	if (ret < 0)
		timing->err = (int)ret;
	else if (!probe->unchecked && memcmp(rows, right, n * sizeof(*rows)) != 0)
		for (size_t i = 0; i < n; i++)
			timing->wrong += rows[i] != right[i];
}

static void query_until(const struct probe *probe, struct stream *stream, double end,
			struct timing *timing)
{
	do {
		time_block(probe, stream->ids + stream->next, stream->rows + stream->next, BLOCK,
			   timing);
		stream->next = (stream->next + BLOCK) % stream->length;
	} while (!timing->err && now() < end);
}

struct timing time_lookups(const struct probe *probe, struct stream *stream, double seconds)
{
	struct probe long_calls = { probe->call, probe->table, BLOCK, probe->unchecked };
	struct timing timing = { 0 };

	/* A slow contender needs more than its time to read a small table back into the cache. */
	while (stream->length <= CACHED_STREAM && timing.ids < stream->length / 2 &&
	       timing.seconds < 2 * seconds && !timing.err)
		query_until(&long_calls, stream, 0, &timing);
	query_until(probe, stream, now() + seconds / 4, &timing);
	timing.seconds = 0;
	timing.ids = 0;
	query_until(probe, stream, now() + seconds, &timing);
	return timing;
}

struct timing time_sequence(const struct probe *probe, enum pattern pattern, uint64_t first,
			    uint64_t end)
{
	struct timing timing = { 0 };
	uint64_t ids[BLOCK];
	int32_t right[BLOCK];

	for (; first < end && !timing.err; first += BLOCK) {
		size_t n = MIN(BLOCK, end - first);

		for (size_t i = 0; i < n; i++) {
			ids[i] = id_at(pattern, first + i);
			right[i] = (int32_t)(first + i);
		}
		time_block(probe, ids, right, n, &timing);
	}
	return timing;
}

double rate_of(struct timing timing)
{
	return (double)timing.ids / timing.seconds * 1e-6;
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double quantile(double *values, size_t n, double q)
{
	double place = q * ((double)n - 1);

	if (!n)
		return NAN;
	qsort(values, n, sizeof(*values), ascending);
	return (values[(size_t)floor(place)] + values[(size_t)ceil(place)]) / 2;
}

double median(double *values, size_t n)
{
	return quantile(values, n, 0.5);
}
