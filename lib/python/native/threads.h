/* SPDX-License-Identifier: MIT */
/* Sharing a long call's work with helper threads, which never touch Python. */
#ifndef ROWMAP_PYTHON_THREADS_H
#define ROWMAP_PYTHON_THREADS_H

#include <stdbool.h>
#include <stddef.h>

/* The ids in a grain of lookups: some 10 microseconds of work, and one chunk of the library's. */
#define GRAIN_IDS 2048

struct work {
	/* Does the units from @first to @end, and returns 0 or a negative errno value. */
	int (*run)(const void *arg, size_t first, size_t end);
	const void *arg;
	size_t units;
	size_t grain; /* every piece starts at a multiple of this many units */
};

/* Whether other Python threads should run meanwhile. */
static inline bool is_long(const struct work *work)
{
	return 4 * work->units >= work->grain;
}

/* How many of @threads would have enough to do to be worth waking. */
static inline size_t useful_threads(const struct work *work, size_t threads)
{
	const size_t most = threads > 1 ? work->units / (4 * work->grain) : 1;

	return most > threads ? threads : most ? most : 1;
}

/*
 * Do @work on up to @threads threads, of which the caller's is one, and return the error of any
 * piece. With one thread there is one piece. If no helper can be started, the caller does it all.
 */
int share_work(const struct work *work, size_t threads);

#endif
