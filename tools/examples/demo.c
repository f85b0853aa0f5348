// SPDX-License-Identifier: MIT
/*
 * Worker processes map the same click-log batches through one map, each starting at a different
 * batch, so that they race to give new ids their rows. Then every answer is compared.
 */
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <rowmap.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 4
#define FEATURES 26
#define BATCH_IDS ((size_t)2048 * FEATURES)
/* About 600,000 distinct ids: both buffers of the last resize fit a /dev/shm of 64 MiB. */
#define BATCHES 80
#define ALL_IDS (BATCHES * BATCH_IDS)
#define LOOKUP_PASSES 10
#define MIB (1024.0 * 1024)

/* How many values each categorical column has in Criteo's Kaggle data set. */
static const double cardinalities[FEATURES] = {
	1460,  583,  10131227, 2202608, 305, 24,     12517,   633,    3,
	93145, 5683, 8351593,  3194,	27,  14992,  5461306, 10,     5652,
	2173,  4,    7046547,  18,	15,  286181, 105,     142572,
};

/* What a worker hands back. It is only for the final comparison: the map needs none of it. */
struct answers {
	int error;
	uint64_t new_ids;
	uint64_t changed_batches;
	int32_t rows[BATCHES][BATCH_IDS];
};

typedef int job_fn(struct rowmap *map, int worker, struct answers *answers);

static char name[32];
static uint64_t ids[BATCHES][BATCH_IDS];

/* A value's frequency falls as 1/rank. Its id is a 32-bit hash, below its column's number. */
static void draw_ids(void)
{
	unsigned short seed[3] = { 1, 2, 3 };

	for (size_t i = 0; i < ALL_IDS; i++) {
		uint64_t feature = i % FEATURES;
		uint32_t rank = (uint32_t)pow(cardinalities[feature] + 1, erand48(seed));

		ids[i / BATCH_IDS][i % BATCH_IDS] = feature << 32 | (uint32_t)(rank * 2654435761U);
	}
}

static int assign_all(struct rowmap *map, int worker, struct answers *answers)
{
	for (int i = 0; i < BATCHES; i++) {
		int batch = (i + worker * BATCHES / WORKERS) % BATCHES;
		ssize_t added = rowmap_assign(map, ids[batch], BATCH_IDS, answers->rows[batch]);

		if (added < 0)
			return (int)added;
		answers->new_ids += added;
	}
	return 0;
}

static int look_up_all(struct rowmap *map, int worker, struct answers *answers)
{
	static int32_t rows[BATCH_IDS];

	for (int i = 0; i < LOOKUP_PASSES * BATCHES; i++) {
		int batch = (i + worker * BATCHES / WORKERS) % BATCHES;

		rowmap_lookup(map, ids[batch], BATCH_IDS, rows);
		answers->changed_batches += memcmp(rows, answers->rows[batch], sizeof(rows)) != 0;
	}
	return 0;
}

/* Each worker opens the map by name, as an unrelated process would. */
static _Noreturn void work(job_fn *job, int flags, int worker, struct answers *answers)
{
	struct rowmap *map;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	answers->error = rowmap_open(name, flags, &map);
	if (!answers->error) {
		answers->error = job(map, worker, answers);
		rowmap_close(map);
	}
	_exit(answers->error != 0);
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Run @job, which maps every id @passes times, in all the workers at once. */
static int run_workers(const char *label, job_fn *job, int flags, int passes,
		       struct answers *answers)
{
	double start = now(), millions = (double)ALL_IDS * WORKERS * passes / 1e6;
	int status, err = 0;

	for (int i = 0; i < WORKERS && !err; i++) {
		pid_t pid = fork();

		if (!pid)
			work(job, flags, i, &answers[i]);
		if (pid < 0)
			err = -errno;
	}
	while (wait(&status) > 0)
		if (status)
			err = -EINTR;
	for (int i = 0; i < WORKERS; i++)
		if (answers[i].error)
			err = answers[i].error;
	if (!err)
		printf("%s  %4.0f million ids at %.1f million ids per second\n", label, millions,
		       millions / (now() - start));
	return err;
}

/* Returns what is wrong, or NULL. */
static const char *find_disagreement(struct rowmap *map, const struct rowmap_stats *stats,
				     const struct answers *answers)
{
	static uint64_t owners[BATCH_IDS];
	uint64_t new_ids = 0;

	for (int i = 0; i < WORKERS; i++) {
		if (memcmp(answers[i].rows, answers[0].rows, sizeof(answers->rows)) != 0)
			return "two workers got different rows for one id";
		if (answers[i].changed_batches)
			return "an id's row changed after it was assigned";
		new_ids += answers[i].new_ids;
	}
	for (int i = 0; i < BATCHES; i++)
		if (rowmap_reverse(map, answers->rows[i], BATCH_IDS, owners, NULL) != BATCH_IDS ||
		    memcmp(owners, ids[i], sizeof(owners)) != 0)
			return "a row does not lead back to its id";
	if (new_ids != stats->size)
		return "an id was new to two workers, or to none";
	return stats->next_row == stats->size ? NULL : "the rows have gaps";
}

static int fail(const char *what, int err)
{
	char path[ROWMAP_MAX_PATH] = "";

	rowmap_path(name, ROWMAP_BACKEND_AUTO, path);
	fprintf(stderr, "demo: cannot %s the map in %s: %s\n", what, dirname(path),
		err == -EINTR ? "a worker was killed" : rowmap_strerror(err));
	if (err == -ENOSPC)
		fputs("It needs 40 MiB free there. Make room, or set ROWMAP_DIR to a larger tmpfs.\n",
		      stderr);
	if (err == -EACCES || err == -EPERM)
		fputs("Run it as root, or set ROWMAP_DIR=/dev/shm.\n", stderr);
	return EXIT_FAILURE;
}

static int demonstrate(struct rowmap *map, struct answers *answers)
{
	struct rowmap_stats stats = { .struct_size = sizeof(stats) };
	const char *problem;
	int err;

	rowmap_stat(map, &stats);
	printf("%d worker processes map batches of %zu samples x %d features through\n"
	       "%s (%s backend, %s lookups)\n\n",
	       WORKERS, BATCH_IDS / FEATURES, FEATURES, stats.path,
	       stats.backend == ROWMAP_BACKEND_KERNEL ? "kernel" : "shm", stats.simd);
	err = run_workers("assign", assign_all, O_RDWR, 1, answers);
	if (err)
		return fail("fill", err);
	err = run_workers("lookup", look_up_all, O_RDONLY, LOOKUP_PASSES, answers);
	if (err)
		return fail("read", err);

	rowmap_stat(map, &stats);
	problem = find_disagreement(map, &stats, answers);
	if (problem) {
		fprintf(stderr, "demo: %s\n", problem);
		return EXIT_FAILURE;
	}
	printf("\nAll workers agree on the rows of %" PRIu64
	       " distinct ids, with no gaps, after %" PRIu64 " resizes.\n"
	       "They share %.1f MiB (%.1f MiB in huge pages); a copy each would take %.1f MiB.\n",
	       stats.size, stats.resizes, (double)stats.bytes / MIB, (double)stats.huge_bytes / MIB,
	       (double)stats.bytes * WORKERS / MIB);
	return EXIT_SUCCESS;
}

int main(void)
{
	struct answers *answers = mmap(NULL, WORKERS * sizeof(*answers), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sigset_t all, before;
	struct rowmap *map;
	int err, status;

	if (answers == MAP_FAILED) {
		perror("demo: cannot allocate the workers' answers");
		return EXIT_FAILURE;
	}
	setlinebuf(stdout);
	draw_ids();
	snprintf(name, sizeof(name), "demo-%d", getpid());

	/* Ctrl-C stops the workers at once, and this process only when the map is gone. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	err = rowmap_create(name, NULL, &map);
	if (err)
		return fail("create", err);
	status = demonstrate(map, answers);
	rowmap_close(map);
	err = rowmap_destroy(name);
	if (err)
		status = fail("remove", err);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return status;
}
