// SPDX-License-Identifier: MIT
/* Bytes an id of presized tables, and what more processes add to rowmap's. */
#include "../bench.h"

#define PROCESSES 4

/* In shared memory. */
struct job {
	struct table table;
	uint64_t n;
	double private_bytes[PROCESSES];
};

static ssize_t there_and_back(void *map, const uint64_t *ids, size_t n, int32_t *rows)
{
	uint64_t back[n];
	ssize_t ret = rowmap_lookup(map, ids, n, rows);

	must(rowmap_reverse(map, rows, n, back, NULL), "reverse lookup");
	for (size_t i = 0; i < n; i++)
		if (back[i] != ids[i])
			errx(1, "rowmap gave wrong answers in reverse");
	return ret;
}

static void attach(void *arg, unsigned int index)
{
	struct job *job = arg;
	struct probe probe = { there_and_back, map_of(&job->table), 1024, false };
	double before = private_memory().bytes;

	checked(&job->table, time_sequence(&probe, PATTERN_RANDOM, 0, job->n));
	job->private_bytes[index] = private_memory().bytes - before;
}

/* The map, and all that its readers took for themselves while they read every id and row. */
static double attached_bytes(struct job *job)
{
	struct worker workers[PROCESSES];
	double bytes = 0;

	for (unsigned int i = 0; i < PROCESSES; i++) {
		workers[i] = (struct worker){ .run = attach, .arg = job, .index = i };
		worker_start(&workers[i], &job->table);
	}
	for (unsigned int i = 0; i < PROCESSES; i++) {
		worker_join(&workers[i]);
		bytes += job->private_bytes[i];
	}
	return bytes + (double)map_stats(&job->table).bytes;
}

void memory_suite(uint64_t n)
{
	unsigned int set = runners(LAYOUTS | PEERS, n >= LARGE ? SLOW_PEERS : 0);
	struct job *job = shared_alloc(sizeof(*job));
	double alone[CONTENDERS], together[CONTENDERS];

	heading(n, "Memory",
		"Resident bytes an id, presized. rowmap's include reverse lookup. A peer has none,\n"
		"and needs a copy in each process.");
	clear_figures(together, CONTENDERS);
	job->n = n;
	for_each_who(who, set) {
		struct footprint memory;

		job->table = table_build(who, (struct table_spec){ .capacity = n }, n, &memory);
		alone[who] = memory.bytes / (double)n;
		together[who] = BIT(who) & LAYOUTS ? attached_bytes(job) / (double)n :
						     alone[who] * PROCESSES;
		table_destroy(&job->table);
	}
	shared_free(job, sizeof(*job));

	columns("processes", set);
	figures(alone, set, "1");
	figures(together, set, "%d", PROCESSES);
	if (n >= SMALL)
		target(n, 0, AT_MOST, 28, together[ROWMAP],
		       "bytes an id, presized, with %d processes attached", PROCESSES);
}
