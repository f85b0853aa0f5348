// SPDX-License-Identifier: MIT
/* One writer grows a map from empty, while one reader asks for ids that it has acknowledged. */
#include <stdatomic.h>
#include <sys/param.h>
#include <unistd.h>

#include "../bench.h"

#define CALL 1024
#define MAX_CALLS (1 << 20)
/* A reader that a resize overtakes may fault a few pages of the released buffer back in. */
#define ONE_BUFFER 1.05

enum figure {
	FALSE_MISSES,
	READER_MEDIAN,
	READER_TAIL,
	READER_IDLE_TAIL,
	READER_WORST,
	WRITER_MEDIAN,
	WRITER_TAIL,
	WRITER_WORST,
	MEMORY,
	FIGURES,
};

static const char *const labels[FIGURES] = {
	"false misses, in all rounds",	  "reader, median", "reader, 99.9th percentile",
	"reader, 99.9th on the idle map", "reader, worst",  "writer, median",
	"writer, 99.9th percentile",	  "writer, worst",  "MiB afterwards",
};

/* An even sample of the calls' microseconds: all of them, unless there are over MAX_CALLS. */
struct latencies {
	size_t calls;
	double worst;
	double sample[MAX_CALLS];
};

/* In shared memory. */
struct job {
	struct table table;
	uint64_t n;
	atomic_bool reading, dismissed;
	_Alignas(64) _Atomic uint64_t acknowledged;
	_Alignas(64) uint64_t false_misses;
	struct latencies reader, writer;
};

static void timed_call(const struct job *job, batch_fn call, const uint64_t *ids, size_t n,
		       int32_t *rows, struct latencies *latencies)
{
	double start = now();
	ssize_t ret = call(job->table.impl, ids, n, rows);
	double micros = (now() - start) * 1e6;
	size_t place = latencies->calls++;

	must(ret, job->table.name);
	if (place >= MAX_CALLS)
		place = uniform(place, place + 1);
	if (place < MAX_CALLS)
		latencies->sample[place] = micros;
	latencies->worst = fmax(latencies->worst, micros);
}

static double percentile(struct latencies *latencies, double q)
{
	return quantile(latencies->sample, MIN(latencies->calls, MAX_CALLS), q);
}

static void forget(struct latencies *latencies)
{
	latencies->calls = 0;
	latencies->worst = 0;
}

static void write_all(void *arg, unsigned int index)
{
	struct job *job = arg;
	uint64_t ids[CALL];
	int32_t rows[CALL];

	(void)index;
	while (!job->reading)
		sched_yield();
	for (uint64_t first = 0; first < job->n; first += CALL) {
		size_t n = MIN(CALL, job->n - first);

		for (size_t i = 0; i < n; i++)
			ids[i] = id_at(PATTERN_RANDOM, first + i);
		timed_call(job, job->table.kind->assign, ids, n, rows, &job->writer);
		for (size_t i = 0; i < n; i++)
			if ((uint64_t)rows[i] != first + i)
				errx(1, "%s gave wrong answers to its writer", job->table.name);
		job->acknowledged = first + n;
	}
}

static void read_once(struct job *job)
{
	uint64_t known = job->acknowledged, ids[CALL], indexes[CALL];
	int32_t rows[CALL];

	for (size_t i = 0; i < CALL; i++)
		indexes[i] = uniform(job->reader.calls * CALL + i, known);
	/* The newest id is the likeliest to be missed. */
	indexes[0] = known - 1;
	for (size_t i = 0; i < CALL; i++)
		ids[i] = id_at(PATTERN_RANDOM, indexes[i]);
	timed_call(job, job->table.kind->lookup, ids, CALL, rows, &job->reader);
	for (size_t i = 0; i < CALL; i++) {
		if (rows[i] == -1)
			job->false_misses++;
		else if ((uint64_t)rows[i] != indexes[i])
			errx(1, "%s gave wrong answers to its reader", job->table.name);
	}
}

static void read_while_growing(void *arg, unsigned int index)
{
	struct job *job = arg;

	(void)index;
	job->reading = true;
	while (!job->acknowledged)
		sched_yield();
	do
		read_once(job);
	while (job->acknowledged < job->n);
}

/* The first stretch maps the pages, which a new process does not have yet. */
static void read_idle_map(void *arg, unsigned int index)
{
	static const double stretches[] = { 1, 8 };
	struct job *job = arg;

	(void)index;
	for (size_t i = 0; i < ARRAY_SIZE(stretches); i++) {
		double end = now() + stretches[i] * options.seconds;

		forget(&job->reader);
		do
			read_once(job);
		while (now() < end);
	}
}

/* Map the pages of a buffer that will be replaced, then make no more calls. */
static void read_and_doze(void *arg, unsigned int index)
{
	struct job *job = arg;
	struct probe probe = { job->table.kind->lookup, job->table.impl, CALL, false };

	(void)index;
	while (job->acknowledged < job->n / 3)
		usleep(20000);
	checked(&job->table, time_sequence(&probe, PATTERN_RANDOM, 0, MIN(job->n / 3, 8UL * CALL)));
	while (!job->dismissed)
		usleep(20000);
}

/* Returns the final capacity, or 0 for a peer. */
static uint64_t grow(struct job *job, enum who who, double *result)
{
	struct worker reader = { .run = read_while_growing, .arg = job, .index = 0 };
	struct worker writer = { .run = write_all, .arg = job, .index = 1 };
	struct worker dozer = { .run = read_and_doze, .arg = job, .index = 1 };
	struct rowmap_stats stats = { 0 };

	job->table = table_create(who, (struct table_spec){ .concurrent = true });
	job->reading = job->dismissed = false;
	job->acknowledged = job->false_misses = 0;
	forget(&job->reader);
	forget(&job->writer);

	worker_start(&dozer, &job->table);
	worker_start(&reader, &job->table);
	worker_start(&writer, &job->table);
	worker_join(&writer);
	worker_join(&reader);
	if (BIT(who) & LAYOUTS) {
		map_settle(&job->table);
		stats = map_stats(&job->table);
	}
	job->dismissed = true;
	worker_join(&dozer);

	result[MEMORY] = stats.bytes ? (double)stats.bytes * 0x1p-20 : NAN;
	result[READER_MEDIAN] = percentile(&job->reader, 0.5);
	result[READER_TAIL] = percentile(&job->reader, 0.999);
	result[READER_WORST] = job->reader.worst;
	result[WRITER_MEDIAN] = percentile(&job->writer, 0.5);
	result[WRITER_TAIL] = percentile(&job->writer, 0.999);
	result[WRITER_WORST] = job->writer.worst;

	reader.run = read_idle_map;
	worker_start(&reader, &job->table);
	worker_join(&reader);
	result[READER_IDLE_TAIL] = percentile(&job->reader, 0.999);
	result[FALSE_MISSES] = (double)job->false_misses;
	table_destroy(&job->table);
	return stats.capacity;
}

/* One buffer's memory is that of a map with the same capacity and ids, which never grew. */
static double one_buffer(enum who who, uint64_t capacity, uint64_t n)
{
	struct footprint memory;
	struct table table =
		table_build(who, (struct table_spec){ .capacity = capacity }, n, &memory);

	table_destroy(&table);
	return memory.bytes * 0x1p-20;
}

static void judge(uint64_t n, double results[FIGURES][CONTENDERS], const double *presized)
{
	/* Of boost's two worst stalls, the shorter makes the harder target. */
	double stall = fmin(results[READER_WORST][BOOST], results[WRITER_WORST][BOOST]);
	const double *tail = results[READER_TAIL], *idle = results[READER_IDLE_TAIL];

	target(n, 0, AT_MOST, 0, results[FALSE_MISSES][ROWMAP], "growing: false misses");
	target(n, 0, AT_MOST, 4, tail[ROWMAP] / idle[ROWMAP],
	       "growing: reader's 99.9th percentile / on the idle map");
	target(n, 0, AT_MOST, 0.01, results[WRITER_TAIL][ROWMAP] / stall,
	       "growing: writer's 99.9th percentile / boost's worst stall");
	target(n, 0, AT_MOST, ONE_BUFFER, results[MEMORY][ROWMAP] / presized[ROWMAP],
	       "grown: memory with an idle reader / one buffer's");
}

void growth_suite(uint64_t n)
{
	unsigned int set = runners(LAYOUTS | BIT(BOOST), n >= LARGE ? BIT(SEPARATE) : 0);
	unsigned int rounds = costly_rounds(n);
	double samples[FIGURES][CONTENDERS][MAX_ROUNDS + 1], results[FIGURES][CONTENDERS];
	double misses[CONTENDERS] = { 0 }, presized[CONTENDERS];
	struct job *job = shared_alloc(sizeof(*job));
	uint64_t capacities[CONTENDERS] = { 0 };

	heading(n, "Growth under load", "Microseconds for a call of 1,024 ids.");
	job->n = n;
	for (unsigned int round = first_round(n); round <= rounds; round++) {
		for_each_who(who, set) {
			double result[FIGURES];

			capacities[who] = grow(job, who, result);
			for (enum figure figure = 0; figure < FIGURES; figure++)
				samples[figure][who][round] = result[figure];
			misses[who] += result[FALSE_MISSES];
		}
	}
	shared_free(job, sizeof(*job));

	columns("figure", set);
	for (enum figure figure = 0; figure < FIGURES; figure++) {
		clear_figures(results[figure], CONTENDERS);
		for_each_who(who, set)
			results[figure][who] = figure == FALSE_MISSES ?
						       misses[who] :
						       median(samples[figure][who] + 1, rounds);
		figures(results[figure], set, "%s", labels[figure]);
	}
	clear_figures(presized, CONTENDERS);
	for_each_who(who, set & LAYOUTS)
		presized[who] = one_buffer(who, capacities[who], n);
	figures(presized, set, "MiB of one buffer and the ids");
	if (n == LARGE)
		judge(n, results, presized);
	if (best_of(misses, set) > 0)
		errx(1, "acknowledged ids were missed, which are wrong answers");
}
