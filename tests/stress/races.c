// SPDX-License-Identifier: MIT
/* The roles as threads on the core, with writers in parallel. Built with ThreadSanitizer. */
#include <unistd.h>

#include "port/port.h"

#include "core/admin/admin.h"
#include "core/table/lookup.h"
#include "core/table/resize.h"
#include "core/rows/rows.h"
#include "core/usage/usage.h"
#include "trial.h"

#define DEFAULT_TURNS 100
#define COUNTERS 4
#define STALL_SECONDS 300

struct via {
	struct rm_scratch scratch;
};

static const struct role *const cast[] = {
	&eraser, &eraser, &writer, &writer, &writer, &writer, &reader, &reader, &resizer,
};

static struct rm_table table;
static bool over;
static __thread u64 *thread_random;

/* With few processors, threads would otherwise seldom meet inside a window of a few instructions. */
void preempt(void)
{
	if (thread_random && one_in(thread_random, 512))
		usleep(1);
}

ssize_t via_lookup(struct worker *w, struct batch *b)
{
	u32 i, found = 0;

	if (b->n < RM_FEW && one_in(&w->random, 2))
		return rm_lookup_portable.few_misses(&table, b->ids, b->n, b->rows);
	if (b->n < RM_FEW || one_in(&w->random, 4))
		return rm_lookup_portable.few(&table, b->ids, b->n, b->rows);
	for (i = 0; i < b->n; i += RM_CHUNK)
		found += rm_lookup_portable.chunk(&table, b->ids + i, min(b->n - i, RM_CHUNK),
						  b->rows + i, &w->via->scratch,
						  one_in(&w->random, 2));
	return found;
}

ssize_t via_assign(struct worker *w, struct batch *b)
{
	u64 added = 0;
	int err = 0;
	u32 i;

	for (i = 0; i < b->n; i += RM_CHUNK) {
		struct rm_chunk chunk = { b->ids + i, b->rows + i, .s = &w->via->scratch,
					  .n = min(b->n - i, RM_CHUNK) };

		err = rm_assign(&table, &chunk) ?: err;
		added += chunk.changed;
	}
	return err ?: (ssize_t)added;
}

ssize_t via_erase(struct worker *w, struct batch *b)
{
	u64 erased = 0;
	int err = 0;
	u32 i;

	for (i = 0; !err && i < b->n; i += RM_CHUNK)
		err = rm_erase(&table, b->ids + i, min(b->n - i, RM_CHUNK), &w->via->scratch,
			       &erased);
	return err ?: (ssize_t)erased;
}

int via_resize(struct worker *w, u64 capacity)
{
	u64 version;
	int ret = rm_resize(&table, capacity, &version);

	(void)w;
	if (ret && ret != -EBUSY)
		return ret;
	do
		ret = rm_step(&table);
	while (ret > 0);
	return ret;
}

int via_check(struct worker *w)
{
	struct rowmap_audit audit;

	(void)w;
	return rm_check(&table, &audit);
}

void via_counts(struct worker *w, u64 *size, u64 *next_row)
{
	(void)w;
	*size = READ_ONCE(table.ctl->ids.size);
	*next_row = rm_next_row(&table);
}

/* Writers are the slowest, and the others would take the processors and the gate from them. */
static bool is_ahead(const struct worker *w)
{
	u64 pace = turns_taken(w->trial, ERASERS);

	return turns_taken(w->trial, w->number) > (w->role == &reader ? 4 * pace : pace);
}

static void *work(void *arg)
{
	struct worker *w = arg;

	thread_random = &w->random;
	while (!READ_ONCE(over)) {
		take_turn(w);
		while (is_ahead(w) && !READ_ONCE(over))
			usleep(500);
	}
	return NULL;
}

static void run_threads(struct worker *workers, u64 turns)
{
	pthread_t threads[COUNT_OF(cast)];
	u32 i;

	over = false;
	for (i = 0; i < COUNT_OF(cast); i++)
		if (pthread_create(&threads[i], NULL, work, &workers[i]))
			fail(&workers[i], "no thread");
	for (i = 0; i < COUNT_OF(cast); i++)
		while (turns_taken(workers->trial, i) < turns / (cast[i] == &resizer ? 4 : 1))
			usleep(10000);
	while (workers->trial->scenario->max_rows < IDS &&
	       READ_ONCE(workers->trial->refusals) < turns / 4)
		usleep(10000);
	WRITE_ONCE(over, true);
	for (i = 0; i < COUNT_OF(cast); i++)
		pthread_join(threads[i], NULL);
}

static void run_trial(struct trial *trial, u64 turns)
{
	static struct worker workers[COUNT_OF(cast)];
	static struct via vias[COUNT_OF(cast)];
	const struct rowmap_config config = {
		.seed = trial->seed,
		.capacity = 1,
		.max_rows = trial->scenario->max_rows,
		.flags = trial->scenario->packed ? ROWMAP_CONFIG_PACKED : 0,
		.grace_ms = trial->scenario->grace_ms,
	};
	struct rm_port port;
	u64 size, net_added = 0, random = ~trial->seed;
	u32 i;

	for (i = 0; i < COUNT_OF(cast); i++)
		workers[i] = (struct worker){ .trial = trial,
					      .role = cast[i],
					      .number = i,
					      .random = random_next(&random),
					      .via = &vias[i] };
	if (port_create(&port, &table, &config))
		fail(workers, "no map");
	/* Short runs would otherwise end before the rows do. */
	while (config.max_rows < IDS && !trial->refusals)
		take_turn(&workers[ERASERS]);
	trial->turns[ERASERS] = 0;
	run_threads(workers, turns);

	size = judge_map(workers);
	for (i = 0; i < COUNT_OF(cast); i++)
		net_added += workers[i].net_added;
	if (config.max_rows >= IDS && net_added != size)
		fail(workers, "the calls counted %lu ids, but the map has %lu", net_added, size);
	printf("# %lu resizes, %lu refusals, %lu ids\n", table.ctl->table.version, trial->refusals,
	       size);
	port_destroy(&port);
}

static u64 uses[IDS];

static void *count_uses(void *arg)
{
	struct worker *w = arg;
	struct batch *b = &w->batch;
	u32 i;

	thread_random = &w->random;
	/* Few ids are new at any time, so that writers meet on them. */
	for (u32 first = 0; first < IDS; first += 40) {
		struct rm_chunk chunk = { b->ids, b->rows, .s = &w->via->scratch };

		for (b->n = 0, chunk.n = random_size(&w->random, 200); b->n < chunk.n;)
			add_to_batch(w, first + random_below(&w->random, 120));
		if (rm_assign_tracked(&table, &chunk, ~0ULL))
			fail(w, "an assign failed");
		for (i = 0; i < b->n; i++)
			__atomic_add_fetch(&uses[b->index[i]], 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

/* Writers that share the gate count, on a map that grows. */
static void run_counters(struct trial *trial)
{
	static struct worker workers[COUNTERS];
	static struct via vias[COUNTERS];
	const struct rowmap_config config = {
		.seed = trial->seed,
		.capacity = 1,
		.max_rows = IDS,
		.flags = ROWMAP_CONFIG_PACKED | ROWMAP_CONFIG_COUNTS | ROWMAP_CONFIG_GENERATIONS,
	};
	pthread_t threads[COUNTERS];
	struct rm_port port;
	u32 i;

	if (port_create(&port, &table, &config))
		abort();
	for (i = 0; i < COUNTERS; i++) {
		workers[i] = (struct worker){ trial, &writer, i, trial->seed + i, .via = &vias[i] };
		if (pthread_create(&threads[i], NULL, count_uses, &workers[i]))
			fail(&workers[i], "no thread");
	}
	for (i = 0; i < COUNTERS; i++)
		pthread_join(threads[i], NULL);
	for (i = 0; i < IDS; i++) {
		s32 row;
		u64 count = rm_lookup_portable.few(&table, &trial->ids[i], 1, &row) ?
				    rm_use_of(&table, row)->count :
				    0;

		if (count != uses[i])
			fail(workers, "%lu uses of an id were counted as %lu", uses[i], count);
	}
	if (via_check(workers))
		fail(workers, "the last check failed");
	port_destroy(&port);
}

/* usage: races [TURNS], the least that each worker takes in each scenario */
int main(int argc, char **argv)
{
	u64 seed, turns = argc > 1 ? strtoull(argv[1], NULL, 10) : DEFAULT_TURNS;
	u32 i;

	setlinebuf(stdout);
	printf("1..%zu\n", COUNT_OF(scenarios) + 1);
	seed = choose_seed();
	for (i = 0; i < COUNT_OF(scenarios); i++) {
		alarm(STALL_SECONDS + turns / 10);
		run_trial(new_trial(&scenarios[i], seed + i), turns);
		printf("ok %u - %s\n", i + 1, scenarios[i].name);
	}
	run_counters(new_trial(&scenarios[1], seed + i));
	printf("ok %u - counts\n", i + 1);
	return 0;
}

/* ThreadSanitizer reads its settings here. Without this it would go on to print "ok". */
const char *__tsan_default_options(void)
{
	return "halt_on_error=1";
}
