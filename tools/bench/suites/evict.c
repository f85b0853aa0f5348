// SPDX-License-Identifier: MIT
/*
 * A full map that evicts: its hit rate on a Zipf stream beside the exact policy's, and then the rate
 * at which it takes new ids beside a plain map's.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "../bench.h"

#define UNIVERSE 10 /* times as many ids as there are rows */
#define POLICIES 2
#define TIME_BITS 32

static const struct policy {
	const char *name;
	enum rowmap_evict evict;
} policies[POLICIES] = { { "LRU", ROWMAP_EVICT_LRU }, { "LFU", ROWMAP_EVICT_LFU } };

/*
 * The exact policy. An id's rank is the time of its last use, below its count for LFU. A use only
 * raises a rank, so the heap may keep an old one, which is put right when it comes to the top.
 */
struct exact {
	bool counts;
	uint64_t *ranks; /* by the id's index; 0 if it has no row */
	struct entry {
		uint64_t rank;
		uint32_t index;
	} * heap;
	size_t used, rows;
};

static void replace_top(struct exact *exact, uint32_t index)
{
	struct entry *heap = exact->heap, entry = { exact->ranks[index], index };
	size_t at = 0;

	for (size_t child; (child = 2 * at + 1) < exact->rows; at = child) {
		child += child + 1 < exact->rows && heap[child + 1].rank < heap[child].rank;
		if (entry.rank < heap[child].rank)
			break;
		heap[at] = heap[child];
	}
	heap[at] = entry;
}

/* Returns whether it was a hit. */
static bool use(struct exact *exact, uint32_t index, uint64_t time)
{
	uint64_t *ranks = exact->ranks, old = ranks[index];
	struct entry *top = exact->heap;

	ranks[index] = (exact->counts ? (old >> TIME_BITS) + 1 : 1) << TIME_BITS | time;
	if (old)
		return true;
	/* Newcomers' ranks rise, so in order of arrival they are a heap. */
	if (exact->used < exact->rows) {
		exact->heap[exact->used++] = (struct entry){ ranks[index], index };
		return false;
	}
	while (top->rank != ranks[top->index])
		replace_top(exact, top->index);
	ranks[top->index] = 0;
	replace_top(exact, index);
	return false;
}

/* Both hit rates are percentages of the stream's second half. NAN if the first left rows free. */
static double exact_hit_rate(const struct policy *policy, const struct stream *stream, uint64_t n)
{
	struct exact exact = { policy->evict == ROWMAP_EVICT_LFU,
			       calloc(UNIVERSE * n, sizeof(uint64_t)),
			       calloc(n, sizeof(struct entry)), 0, n };
	double hits = 0;

	if (!exact.ranks || !exact.heap)
		err(1, "simulating %s", policy->name);
	for (size_t i = 0; i < stream->length; i++) {
		if (i == stream->length / 2)
			hits = exact.used == n ? 0 : NAN;
		hits += use(&exact, stream->rows[i], i);
	}
	free(exact.ranks);
	free(exact.heap);
	return 200 * hits / (double)stream->length;
}

static double hit_rate(const struct table *table, const struct stream *stream)
{
	int32_t rows[LONG_BATCH], found[LONG_BATCH];
	double hits = 0;

	for (size_t i = 0; i < stream->length; i += LONG_BATCH) {
		const uint64_t *ids = stream->ids + i;
		ssize_t fresh = table->kind->assign(table->impl, ids, LONG_BATCH, rows);

		must(fresh, table->name);
		must(table->kind->lookup(table->impl, ids, LONG_BATCH, found), table->name);
		if (memcmp(rows, found, sizeof(rows)) != 0)
			errx(1, "%s gave wrong answers while it evicted", table->name);
		if (i >= stream->length / 2)
			hits += (double)(LONG_BATCH - fresh);
	}
	return 200 * hits / (double)stream->length;
}

/* As many new ids as there are rows, so that the time includes clearing out the evicted keys. */
static double new_id_rate(const struct table *table, uint64_t first, uint64_t n, size_t batch)
{
	/* Which rows they get is not known beforehand, but each must have taken one. */
	struct probe probe = { table->kind->assign, table->impl, batch, true };
	struct rowmap_stats before = map_stats(table), after;
	double rate =
		rate_of(checked(table, time_sequence(&probe, PATTERN_RANDOM, first, first + n)));

	after = map_stats(table);
	if (after.size + after.evictions != before.size + before.evictions + n)
		errx(1, "%s gave wrong answers: not every new id took a row", table->name);
	return rate;
}

static void measure_rates(const struct table *full, uint64_t n, size_t batch, uint64_t *unused)
{
	double samples[POLICIES][MAX_ROUNDS], plain[MAX_ROUNDS];
	unsigned int rounds = options.costly_rounds;

	for (unsigned int round = 0; round < rounds; round++) {
		struct table table = table_create(subject(), (struct table_spec){ .capacity = n });

		plain[round] = new_id_rate(&table, 0, n, batch);
		table_destroy(&table);
		for (size_t i = 0; i < POLICIES; i++, *unused += n)
			samples[i][round] = new_id_rate(&full[i], *unused, n, batch);
	}
	figure(median(plain, rounds), "plain, %zu", batch);
	for (size_t i = 0; i < POLICIES; i++) {
		figure(median(samples[i], rounds), "full, %s, %zu", policies[i].name, batch);
		target(n, batch, AT_LEAST, 0.2, median(samples[i], rounds) / median(plain, rounds),
		       "new ids, %s full by %s / plain", full->name, policies[i].name);
	}
}

static struct table fill(const struct policy *policy, uint64_t n)
{
	struct table table = table_create(
		subject(), (struct table_spec){ .capacity = n, .evict = policy->evict });
	struct stream stream = stream_of(WORKLOAD_ZIPF, PATTERN_RANDOM, UNIVERSE * n);
	double ours = hit_rate(&table, &stream), exact = exact_hit_rate(policy, &stream, n);

	stream_free(&stream);
	figure(ours, "*%s, %% of hits*", policy->name);
	figure(exact, "*exact %s, %% of hits*", policy->name);
	target(n, 0, AT_MOST, 2, exact - ours, "hit rate, points below exact %s", policy->name);
	/* The stream is too short to fill a large map. */
	new_id_rate(&table, UNIVERSE * n, n - map_stats(&table).size, LONG_BATCH);
	return table;
}

void evict_suite(uint64_t n)
{
	uint64_t unused = (UNIVERSE + 1) * n;
	struct table full[POLICIES];

	if (n > ROWMAP_MAX_ROWS / UNIVERSE)
		errx(2, "the evict suite takes at most %d ids", ROWMAP_MAX_ROWS / UNIVERSE);
	heading(n, "Eviction", "Million new ids a second, by one thread.");
	columns("map, batch", BIT(subject()));
	for (size_t i = 0; i < POLICIES; i++)
		full[i] = fill(&policies[i], n);
	/* A call never evicts its own ids, so it has to fit. */
	for (size_t i = 0; i < chosen_batches()->n; i++)
		measure_rates(full, n, MIN(chosen_batches()->values[i], n / 2), &unused);
	for (size_t i = 0; i < POLICIES; i++)
		table_destroy(&full[i]);
}
