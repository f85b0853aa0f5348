// SPDX-License-Identifier: MIT
#include "workload.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define COLUMNS 26
#define CRITEO_IDS 33762577.0
/* Before a stream of this length repeats, it has touched up to a gigabyte of cache lines. */
#define MAX_BLOCKS 256
/* Above any table's size, so multiplying by it permutes the indexes. */
#define PRIME 2654435761U

const char *const pattern_names[PATTERNS] = { "random", "counter", "stride", "timestamp" };
const char *const workload_names[WORKLOADS] = { "present", "zipf", "criteo", "absent" };

/* Distinct values in each categorical column of Criteo's Kaggle data, fewest first. */
static const uint32_t criteo_values[COLUMNS] = {
	3,     4,      10,     15,	18,	 24,	  27,	   105,	     305,
	583,   633,    1460,   2173,	3194,	 5652,	  5683,	   12517,    14992,
	93145, 142572, 286181, 2202608, 5461306, 7046547, 8351593, 10131227,
};

/* A run of ranks from which one feature draws. */
struct column {
	uint64_t first;
	double log_span;
};

/* SplitMix64's output function, a bijection. */
static uint64_t scramble(uint64_t x)
{
	x = (x + 1) * 0x9e3779b97f4a7c15;
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

uint64_t id_at(enum pattern pattern, uint64_t index)
{
	switch (pattern) {
	case PATTERN_COUNTER:
		return index;
	case PATTERN_STRIDE:
		return index << 20;
	case PATTERN_TIMESTAMP: /* nanoseconds, of events about a millisecond apart */
		return 1700000000000000000 + index * 1000000 + scramble(index) % 1000 * 1000;
	default:
		return scramble(index);
	}
}

uint64_t uniform(uint64_t draw, uint64_t bound)
{
	return (unsigned __int128)scramble(~draw) * bound >> 64;
}

/* Share @n ids among the columns. In a smaller table, only the largest columns give way. */
static void split_like_criteo(struct column *columns, uint64_t n)
{
	double scale = fmax(1, (double)n / CRITEO_IDS);
	uint64_t used = 0;

	for (int i = 0; i < COLUMNS; i++) {
		uint64_t share = (n - used) / (COLUMNS - i);
		double values = fmin(floor(criteo_values[i] * scale), (double)share);

		columns[i] = (struct column){ used, log(values + 1) };
		used += (uint64_t)values;
	}
}

/*
 * Zipf's law with exponent 1, in its continuous form: rank k has weight log(1 + 1/k). Ranks are
 * scattered over the indexes, or the hot ids would be the first stored and have the best slots.
 */
static uint64_t zipf(uint64_t draw, const struct column *column, uint64_t n)
{
	double u = (double)uniform(draw, 1ULL << 40) * 0x1p-40;
	uint64_t rank = column->first + (uint64_t)exp(u * column->log_span);

	return rank * PRIME % n;
}

int stream_init(struct stream *stream, enum workload workload, enum pattern pattern, uint64_t n)
{
	struct column whole = { 0, log((double)n + 1) }, columns[COLUMNS];
	size_t blocks = 4 * n / BLOCK + 1;

	stream->length = (blocks < MAX_BLOCKS ? blocks : MAX_BLOCKS) * BLOCK;
	stream->next = 0;
	stream->ids = malloc(stream->length * sizeof(*stream->ids));
	stream->rows = malloc(stream->length * sizeof(*stream->rows));
	if (!stream->ids || !stream->rows) {
		stream_free(stream);
		return -ENOMEM;
	}

	split_like_criteo(columns, n);
	for (size_t i = 0; i < stream->length; i++) {
		uint64_t index;

		if (workload == WORKLOAD_PRESENT)
			index = uniform(i, n);
		else if (workload == WORKLOAD_ZIPF)
			index = zipf(i, &whole, n);
		else if (workload == WORKLOAD_CRITEO)
			index = zipf(i, &columns[i % COLUMNS], n);
		else
			index = n + i;
		stream->ids[i] = id_at(pattern, index);
		stream->rows[i] = index < n ? (int32_t)index : -1;
	}
	return 0;
}

void stream_free(struct stream *stream)
{
	free(stream->ids);
	free(stream->rows);
}
