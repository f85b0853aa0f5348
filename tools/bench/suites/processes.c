// SPDX-License-Identifier: MIT
/* One and two workers on one table. boost and the module's core have threads for workers. */
#include <stdatomic.h>
#include <stdlib.h>

#include "../bench.h"

#define MAX_WORKERS 2

/* In shared memory. */
struct job {
	struct table table;
	struct stream stream;
	uint64_t n;
	unsigned int workers;
	atomic_uint ready;
	double rates[MAX_WORKERS];
	double starts[MAX_WORKERS], ends[MAX_WORKERS];
};

static void start_together(struct job *job)
{
	job->ready++;
	while (job->ready < job->workers)
		sched_yield();
}

static void read_ids(void *arg, unsigned int index)
{
	struct job *job = arg;
	struct stream stream = job->stream;
	struct lane lane = { .table = &job->table, .stream = &stream, .batch = BLOCK };

	/* Far apart, so that neither fetches the other's lines. */
	stream.next = index * (stream.length / BLOCK / MAX_WORKERS) * BLOCK;
	start_together(job);
	job->rates[index] = lane_rate(&lane, 2 * options.seconds);
}

static void write_ids(void *arg, unsigned int index)
{
	struct job *job = arg;
	/* Which rows racing writers get is not known beforehand: check_dense() judges them. */
	struct probe probe = { job->table.kind->assign, job->table.impl, BLOCK, true };

	start_together(job);
	job->starts[index] = now();
	checked(&job->table, time_sequence(&probe, PATTERN_RANDOM, job->n * index / job->workers,
					   job->n * (index + 1) / job->workers));
	job->ends[index] = now();
}

static void run_workers(struct job *job, unsigned int count, void (*run)(void *, unsigned int))
{
	struct worker workers[MAX_WORKERS];

	job->workers = count;
	job->ready = 0;
	for (unsigned int i = 0; i < count; i++) {
		workers[i] = (struct worker){ .run = run, .arg = job, .index = i };
		worker_start(&workers[i], &job->table);
	}
	for (unsigned int i = 0; i < count; i++)
		worker_join(&workers[i]);
}

struct census {
	const struct job *job;
	uint64_t *seen; /* a bit for each row */
};

static ssize_t count_rows(void *arg, const uint64_t *ids, size_t n, int32_t *rows)
{
	const struct census *census = arg;
	const struct table *table = &census->job->table;
	ssize_t ret = table->kind->lookup(table->impl, ids, n, rows);

	for (size_t i = 0; i < n; i++) {
		uint32_t row = rows[i];

		if (row >= census->job->n || census->seen[row / 64] >> row % 64 & 1)
			errx(1, "%s's writers left wrong answers: row %d", table->name, rows[i]);
		census->seen[row / 64] |= 1ULL << row % 64;
	}
	return ret;
}

static void check_dense(const struct job *job)
{
	struct census census = { job, calloc(job->n / 64 + 1, sizeof(uint64_t)) };
	struct probe probe = { count_rows, &census, BLOCK, true };

	if (!census.seen)
		err(1, "checking rows");
	checked(&job->table, time_sequence(&probe, PATTERN_RANDOM, 0, job->n));
	free(census.seen);
}

static double readers_rate(struct job *job, unsigned int count)
{
	run_workers(job, count, read_ids);
	return job->rates[0] + (count > 1 ? job->rates[1] : 0);
}

static double writers_rate(enum who who, uint64_t n, unsigned int count)
{
	struct job *job = shared_alloc(sizeof(*job));
	double start = now(), seconds;

	job->n = n;
	job->table = table_create(who, (struct table_spec){ .capacity = n, .concurrent = true });
	seconds = now() - start;
	run_workers(job, count, write_ids);
	seconds += fmax(job->ends[0], job->ends[count - 1]) -
		   fmin(job->starts[0], job->starts[count - 1]);
	if (count > 1)
		check_dense(job);
	table_destroy(&job->table);
	shared_free(job, sizeof(*job));
	return (double)n / seconds * 1e-6;
}

/* Readers of @tables, or writers of new ones if that is NULL. */
static void measure(struct job *job, unsigned int set, const struct table *tables,
		    double rates[MAX_WORKERS][CONTENDERS])
{
	unsigned int rounds = tables ? options.rounds : costly_rounds(job->n);
	double samples[MAX_WORKERS][CONTENDERS][MAX_ROUNDS + 1];

	for (unsigned int round = tables ? 0 : first_round(job->n); round <= rounds; round++) {
		for_each_who(who, set) {
			if (tables)
				job->table = tables[who];
			for (unsigned int i = 0; i < MAX_WORKERS; i++)
				samples[i][who][round] = tables ? readers_rate(job, i + 1) :
								  writers_rate(who, job->n, i + 1);
		}
	}
	for (unsigned int i = 0; i < MAX_WORKERS; i++) {
		clear_figures(rates[i], CONTENDERS);
		for_each_who(who, set)
			rates[i][who] = median(samples[i][who] + 1, rounds);
		figures(rates[i], set, "%s, %u", tables ? "present" : "new, presized", i + 1);
	}
}

void processes_suite(uint64_t n)
{
	unsigned int set = runners(LAYOUTS | MODULES | BIT(BOOST), n >= LARGE ? ~BIT(ROWMAP) : 0);
	struct job *job = shared_alloc(sizeof(*job));
	double rates[MAX_WORKERS][CONTENDERS];
	struct table tables[CONTENDERS];

	heading(n, "Processes",
		"Million ids a second in all. Only the library's workers are processes.");
	columns("ids, workers", set);
	job->n = n;
	job->stream = stream_of(WORKLOAD_PRESENT, PATTERN_RANDOM, n);
	for_each_who(who, set)
		tables[who] = table_build(who, lookup_spec(who, n), n, NULL);
	measure(job, set, tables, rates);
	if (n >= SMALL)
		target(n, 0, AT_LEAST, 1.8, rates[1][ROWMAP] / rates[0][ROWMAP],
		       "two reader processes / one");
	for_each_who(who, set)
		table_destroy(&tables[who]);
	stream_free(&job->stream);

	measure(job, set, NULL, rates);
	shared_free(job, sizeof(*job));
}
