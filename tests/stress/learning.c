// SPDX-License-Identifier: MIT
/*
 * The roles on a map that evicts and learns. No id keeps its row there, so they are judged by what
 * travels with one: its payload is the id, and one float of its vector is never updated. Another
 * float, of the row for unknown ids, counts steps.
 */
#include <errno.h>
#include <string.h>

#include "crew.h"

enum {
	TRAINED,
	CONSTANT,
	COUNTED
};

#define EXACT_FLOATS (1U << 24)
#define MAX_STEPS 16

static void expect(struct worker *w, const char *what, ssize_t result)
{
	if (result < 0)
		fail(w, "%s failed: %s", what, rowmap_strerror((int)result));
}

static ssize_t step(struct worker *w, const uint64_t *ids, size_t n, int which)
{
	const int64_t offsets[] = { 0, (int64_t)n };
	const struct rowmap_bags bags = {
		.size = sizeof(bags), .ids = ids, .count = n, .offsets = offsets, .bags = 1
	};
	float gradient[LEARNING_DIM] = { 0 };

	gradient[which] = -1;
	return which == TRAINED ? rowmap_adagrad(w->via->map, &bags, gradient, 1, 0) :
				  rowmap_sgd(w->via->map, &bags, gradient, 1);
}

static void count_steps(struct worker *w)
{
	const uint64_t n = random_size(&w->random, MAX_STEPS);
	uint64_t strangers[MAX_STEPS];

	if (__atomic_load_n(&w->trial->steps_begun, __ATOMIC_SEQ_CST) > EXACT_FLOATS / 2)
		return;
	for (size_t i = 0; i < n; i++)
		strangers[i] = random_next(&w->random);
	__atomic_add_fetch(&w->trial->steps_begun, n, __ATOMIC_SEQ_CST);
	expect(w, "a counted step", step(w, strangers, n, COUNTED));
	__atomic_add_fetch(&w->trial->steps_done, n, __ATOMIC_SEQ_CST);
}

static void train(struct worker *w)
{
	struct batch *b = &w->batch;
	struct rowmap_batch keys = { .size = sizeof(keys), .values = b->ids, .payloads = b->ids };
	ssize_t added;

	choose_batch(w);
	keys.count = b->n;
	light_fuse(w);
	added = rowmap_assign_batch(w->via->map, &keys, b->rows);
	/* Racing batches spare each other's ids, and together may need more rows than there are. */
	if (added != -E2BIG)
		expect(w, "an assign", added);
	expect(w, "an update", step(w, b->ids, b->n, TRAINED));
	count_steps(w);
	cut_fuse(w, 0);
}

static void evict(struct worker *w)
{
	struct batch *b = &w->batch;
	const enum rowmap_evict policy = ROWMAP_EVICT_LRU + random_below(&w->random, 3);

	choose_batch(w);
	light_fuse(w);
	expect(w, "a touch", rowmap_touch(w->via->map, b->ids, b->n));
	expect(w, "an eviction",
	       rowmap_evict(w->via->map, policy, 0, random_size(&w->random, 100), b->ids, b->rows));
	cut_fuse(w, 0);
}

/* The vector counts only if the id had its row, in one generation, before and after it was read. */
static void judge_vector(struct worker *w, const struct rowmap_matrix *m, uint32_t i)
{
	const struct batch *b = &w->batch;
	uint64_t seen = 0, known = 0;
	uint32_t before, after;
	int32_t first, last;

	rowmap_generations(w->via->map, &b->rows[i], 1, &before);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	rowmap_find(w->via->map, &b->ids[i], 1, &first);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	memcpy(&seen, &m->data[b->rows[i] * m->stride + CONSTANT], sizeof(float));
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	rowmap_find(w->via->map, &b->ids[i], 1, &last);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	rowmap_generations(w->via->map, &b->rows[i], 1, &after);
	if (first != b->rows[i] || last != first || before != after)
		return;
	if (!__atomic_compare_exchange_n(&w->trial->ledger[b->index[i]], &known, seen, false,
					 __ATOMIC_RELAXED, __ATOMIC_RELAXED) &&
	    known != seen)
		fail(w, "id %#lx has another's vector in row %d", b->ids[i], first);
}

static uint32_t judge_batch(struct worker *w)
{
	static __thread uint64_t payloads[MAX_BATCH];
	const uint64_t least = __atomic_load_n(&w->trial->steps_done, __ATOMIC_SEQ_CST);
	struct batch *b = &w->batch;
	struct rowmap_matrix m;
	ssize_t found = rowmap_find_payloads(w->via->map, b->ids, b->n, b->rows, payloads);
	uint64_t most;
	float steps;

	expect(w, "a lookup", found);
	expect(w, "mapping the vectors", rowmap_vectors(w->via->map, &m));
	for (uint32_t i = 0; i < b->n; i++) {
		if (payloads[i] != (b->rows[i] < 0 ? 0 : b->ids[i]))
			fail(w, "id %#lx has the payload %#lx", b->ids[i], payloads[i]);
		if (b->rows[i] >= 0 && i < 64)
			judge_vector(w, &m, i);
	}
	__atomic_load(&m.data[COUNTED], &steps, __ATOMIC_SEQ_CST);
	most = __atomic_load_n(&w->trial->steps_begun, __ATOMIC_SEQ_CST);
	if (steps < (float)least || steps > (float)most)
		fail(w, "%.0f steps show, but %lu to %lu were taken", steps, least, most);
	return found;
}

static void serve(struct worker *w)
{
	choose_batch(w);
	light_fuse(w);
	cut_fuse(w, judge_batch(w));
}

const struct role *learning_role(const struct role *role)
{
	static const struct role trainer = { "trainer", true, train };
	static const struct role evictor = { "evictor", true, evict };
	static const struct role server = { "server", false, serve };

	if (role == &writer)
		return &trainer;
	if (role == &eraser)
		return &evictor;
	return role == &reader ? &server : role;
}

void judge_learning(struct worker *w)
{
	struct rowmap_stats stats = { .struct_size = sizeof(stats) };
	uint64_t found = 0;

	expect(w, "the last check", via_check(w));
	for (uint32_t i = 0; i < IDS; found += judge_batch(w))
		for (w->batch.n = 0; i < IDS && w->batch.n < MAX_BATCH; i++)
			add_to_batch(w, i);
	expect(w, "describing the map", rowmap_stat(w->via->map, &stats));
	if (stats.size != found || !stats.evictions || !w->trial->steps_done)
		fail(w, "the size is %lu, with %lu ids present, %lu evictions and %lu steps",
		     stats.size, found, stats.evictions, w->trial->steps_done);
}
