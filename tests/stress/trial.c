// SPDX-License-Identifier: MIT
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "trial.h"

const struct scenario scenarios[] = {
	{ "separate", false, 2 * IDS, 0, false },
	{ "packed", true, 2 * IDS, 0, false },
	{ "separate, short of rows", false, IDS / 2, 1, false },
	{ "packed, short of rows", true, IDS / 2, 0, false },
};

struct trial *new_trial(const struct scenario *scenario, uint64_t seed)
{
	struct trial *trial = mmap(NULL, sizeof(*trial), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (trial == MAP_FAILED) {
		perror("mmap");
		exit(1);
	}
	trial->scenario = scenario;
	trial->seed = seed;
	make_ids(trial->ids, seed);
	return trial;
}

void fail(const struct worker *w, const char *format, ...)
{
	char message[256];
	va_list args;

	/* First, since a kill may come before the exit. */
	__atomic_store_n(&w->trial->failed, true, __ATOMIC_SEQ_CST);
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	dprintf(STDOUT_FILENO, "# %s %u: %s\n", w->role->name, w->number, message);
	_exit(1);
}

uint64_t turns_taken(const struct trial *trial, uint32_t number)
{
	return __atomic_load_n(&trial->turns[number], __ATOMIC_RELAXED);
}

void take_turn(struct worker *w)
{
	w->batch.n = 0;
	w->role->turn(w);
	__atomic_add_fetch(&w->trial->turns[w->number], 1, __ATOMIC_RELAXED);
}

void add_to_batch(struct worker *w, uint32_t index)
{
	struct batch *b = &w->batch;

	b->index[b->n] = index % IDS;
	b->ids[b->n] = w->trial->ids[index % IDS];
	/* No answer, so one that is left out shows. */
	b->rows[b->n++] = INT32_MIN;
}

void choose_batch(struct worker *w)
{
	uint32_t i, n = random_size(&w->random, MAX_BATCH);
	uint32_t first = __atomic_load_n(&w->trial->hot, __ATOMIC_RELAXED);
	bool scatter = one_in(&w->random, 2);

	if (one_in(&w->random, 2))
		first = random_below(&w->random, IDS);
	for (i = 0; i < n; i++)
		add_to_batch(w, first + (scatter ? random_below(&w->random, 2 * n) : i));
}

uint64_t judge_map(struct worker *w)
{
	uint64_t found = 0, size, next_row;
	uint32_t i = 0;
	int err = via_check(w);

	if (err)
		fail(w, "the last check returned %d", err);
	while (i < IDS) {
		for (w->batch.n = 0; i < IDS && w->batch.n < MAX_BATCH; i++)
			add_to_batch(w, i);
		found += read_batch(w);
	}
	via_counts(w, &size, &next_row);
	if (size != found)
		fail(w, "the size is %lu, but %lu ids are present", size, found);
	/* With no grace period, a fresh row is taken only when every older one is in use. */
	if (!w->trial->scenario->grace_ms && next_row > IDS)
		fail(w, "%u ids have used up %lu rows", IDS, next_row);
	return size;
}
