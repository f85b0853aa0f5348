// SPDX-License-Identifier: GPL-2.0-only
/* Several processes or threads on one map. tests/stress does this at random, and for longer. */
#include <pthread.h>

#include "support/harness.h"

#define SEED 0x5eed
#define RACERS 8
#define COLLIDING 200
#define BATCH 2500

struct racer {
	struct rowmap *map;
	enum via via;
	const uint64_t *ids;
	size_t n;
	size_t start; /* the batch that it begins with */
	int32_t *rows;
	uint64_t *ready;
	uint64_t *added;
};

static void *race(void *arg)
{
	const struct racer *r = arg;

	count_up(r->ready);
	await_count(r->ready, RACERS);
	for (size_t done = 0; done < r->n; done += BATCH) {
		size_t at = (r->start * BATCH + done) % r->n;
		ssize_t added = run_via(r->via, ASSIGN, r->map, r->ids + at, BATCH, r->rows + at);

		REQUIRE(added >= 0);
		*r->added += added;
	}
	return NULL;
}

/* Racers go in pairs, so that some meet on the same ids while others are elsewhere. */
static void line_up(struct racer *racers, struct rowmap *map, enum via via)
{
	const uint64_t *colliding = colliding_ids(SEED, COLLIDING);
	uint64_t *ready = shared_memory(sizeof(*ready));
	size_t n = scaled(100000);
	uint64_t *ids = nth_ids(0, n);

	for (size_t i = 0; i < COLLIDING; i++)
		ids[i * (n / COLLIDING)] = colliding[i];
	for (size_t i = 0; i < RACERS; i++)
		racers[i] = (struct racer){
			map, via, ids, n, i / 2, new_rows(n), ready, shared_memory(sizeof(uint64_t))
		};
}

static void expect_agreement(CHECKS, const struct racer *racers)
{
	size_t n = racers->n, added = 0;
	uint64_t *back = shared_memory(n * sizeof(*back));

	for (size_t i = 0; i < RACERS; i++) {
		EXPECT_EQ(0, memcmp(racers->rows, racers[i].rows, n * sizeof(int32_t)));
		added += *racers[i].added;
	}
	EXPECT_EQ(n, added);
	EXPECT_EQ(n, stats_of(racers->map).next_row);
	EXPECT_EQ(n, rowmap_reverse(racers->map, racers->rows, n, back, NULL));
	EXPECT_EQ(0, memcmp(racers->ids, back, n * sizeof(*back)));
	EXPECT_EQ(0, rowmap_check(racers->map, NULL));
}

VIA_FIXTURE(racing);

TEST_F(racing, eight_processes_agree_and_leave_no_gaps)
{
	struct racer racers[RACERS];
	pid_t children[RACERS];

	self->map = create_map("m", OPTIONS(.seed = SEED));
	line_up(racers, self->map, variant->via);
	for (size_t i = 0; i < RACERS; i++) {
		children[i] = spawn();
		if (children[i])
			continue;
		if (i % 2)
			racers[i].map = open_map("m", O_RDWR);
		race(&racers[i]);
		_exit(0);
	}
	for (size_t i = 0; i < RACERS; i++) {
		EXPECT_EQ(0, await(children[i]));
	}
	expect_agreement(_metadata, racers);
}

TEST_F(racing, so_do_eight_threads_with_one_handle)
{
	struct racer racers[RACERS];
	pthread_t threads[RACERS];

	self->map = create_map("m", OPTIONS(.seed = SEED));
	line_up(racers, self->map, variant->via);
	for (size_t i = 0; i < RACERS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, race, &racers[i]));
	for (size_t i = 0; i < RACERS; i++)
		REQUIRE(!pthread_join(threads[i], NULL));
	expect_agreement(_metadata, racers);
}

MAP_FIXTURE(process);

/* A table that reused A's slot at once could give B a slot on each side of it. */
TEST_F(process, two_assign_b_while_a_third_erases_a_which_collides)
{
	const size_t n = 200;
	const uint64_t *a = colliding_ids(SEED, 2 * n), *b = a + n;
	int32_t *rows[2] = { new_rows(n), new_rows(n) };
	uint64_t *arrived = shared_memory(sizeof(*arrived));
	pid_t children[3];

	self->map = create_map("m", OPTIONS(.seed = SEED, .flags = ROWMAP_HAS_GRACE));
	ASSERT_EQ(n, rowmap_assign(self->map, a, n, new_rows(n)));
	for (size_t c = 0; c < 3; c++) {
		children[c] = spawn();
		if (children[c])
			continue;
		for (size_t i = 0; i < n; i++) {
			count_up(arrived);
			await_count(arrived, 3 * (i + 1));
			if (c < 2)
				rows[c][i] = assign_one(self->map, b[i]);
			else
				REQUIRE(rowmap_erase(self->map, &a[i], 1) == 1);
		}
		_exit(0);
	}
	for (size_t c = 0; c < 3; c++) {
		EXPECT_EQ(0, await(children[c]));
	}
	EXPECT_EQ(0, memcmp(rows[0], rows[1], n * sizeof(int32_t)));
	EXPECT_EQ(n, rowmap_lookup(self->map, b, n, rows[1]));
	EXPECT_EQ(0, memcmp(rows[0], rows[1], n * sizeof(int32_t)));
	EXPECT_EQ(n, stats_of(self->map).size);
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

TEST_F(process, a_child_that_closes_its_handle_leaves_the_parents_working)
{
	self->map = create_map("m", NULL);
	EXPECT_EQ(100, assign_range(self->map, 0, 100));
	IN_CHILD {
		rowmap_close(self->map);
	}
	IN_CHILD {
		EXPECT_EQ(5000, assign_range(self->map, 100, 5000));
		rowmap_close(self->map);
	}
	EXPECT_EQ(5000, assign_range(self->map, 5100, 5000));
	EXPECT_EQ(10100, count_in_place(self->map, 0, 10100));
	EXPECT_EQ(0, report_of(self->map).repairs);
}

TEST_F(process, a_child_carries_on_after_its_parent_has_closed_the_handle)
{
	uint64_t *closed = shared_memory(sizeof(*closed));
	struct rowmap *map = create_map("m", NULL);
	pid_t child = spawn();

	if (!child) {
		await_count(closed, 1);
		_exit(assign_range(map, 0, 5000) != 5000);
	}
	rowmap_close(map);
	count_up(closed);
	EXPECT_EQ(0, await(child));
	self->map = open_map("m", O_RDONLY);
	EXPECT_EQ(5000, count_in_place(self->map, 0, 5000));
}

/* Start a child that assigns batch after batch, from the map's size on, and counts those done. */
static pid_t start_writer(struct rowmap *map, uint64_t *batches)
{
	uint64_t first = stats_of(map).size;
	pid_t child;

	*batches = 0;
	child = spawn();
	for (; !child; first += BATCH) {
		REQUIRE(assign_range(map, first, BATCH) == BATCH);
		count_up(batches);
	}
	await_count(batches, 2);
	return child;
}

TEST_F(process, a_writer_killed_mid_batch_loses_nothing_acknowledged)
{
	uint64_t *batches = shared_memory(sizeof(*batches));

	for (int round = 0; round < 5; round++) {
		struct rowmap *map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE));
		size_t acknowledged;

		EXPECT_EQ(-SIGKILL, kill_and_await(start_writer(map, batches)));
		acknowledged = *batches * BATCH;
		EXPECT_EQ(acknowledged, count_in_place(map, 0, acknowledged));
		EXPECT_LT(0, assign_range(map, acknowledged, 2UL * BATCH));
		EXPECT_EQ(acknowledged + 2UL * BATCH, stats_of(map).size);
		EXPECT_EQ(0, stats_of(map).free_rows);
		EXPECT_EQ(0, rowmap_check(map, NULL));
		rowmap_close(map);
		EXPECT_EQ(0, rowmap_destroy("m"));
	}
}

TEST_F(process, a_stopped_writer_delays_no_lookup_and_on_the_module_no_one)
{
	uint64_t *batches = shared_memory(sizeof(*batches));
	pid_t writer;

	self->map = create_map("m", NULL);
	writer = start_writer(self->map, batches);
	ASSERT_EQ(0, kill(writer, SIGSTOP));
	ASSERT_EQ(writer, waitpid(writer, NULL, WUNTRACED));
	EXPECT_EQ(*batches * BATCH, count_in_place(self->map, 0, *batches * BATCH));
	if (on_module()) {
		EXPECT_LE(0, assign_one(self->map, 7));
		EXPECT_EQ(1, rowmap_erase(self->map, IDS(7), 1));
		EXPECT_EQ(0, rowmap_resize(self->map, stats_of(self->map).size));
	}
	EXPECT_EQ(-SIGKILL, kill_and_await(writer));
}

MAP_TEST_MAIN
