// SPDX-License-Identifier: GPL-2.0-only
/* Writes reach their own row and all count, beside racing, stopped and stale writers. */
#include "support/serving.h"

#define DIM 256
#define ID_COUNT 64

static float ones[ID_COUNT][DIM];

static void stop_process(pid_t pid)
{
	REQUIRE(!kill(pid, SIGSTOP) && waitpid(pid, NULL, WUNTRACED) == pid);
}

/* Returns a child that adds one to the vectors of the first ids, until *@should_exit is set. */
static pid_t start_updater(struct rowmap *map, uint64_t *call_count, const uint64_t *should_exit)
{
	const uint64_t *ids = nth_ids(0, ID_COUNT);
	const pid_t pid = spawn();

	if (pid)
		return pid;
	for (; !__atomic_load_n(should_exit, __ATOMIC_RELAXED); count_up(call_count))
		REQUIRE(rowmap_sgd(map, BAGS(.ids = ids, .count = ID_COUNT), ones[0], -1) >= 0);
	_exit(0);
}

FIXTURE(updates)
{
	struct rowmap *map;
};

FIXTURE_SETUP(updates)
{
	start_afresh();
	for (size_t i = 0; i < (size_t)ID_COUNT * DIM; i++)
		ones[i / DIM][i % DIM] = 1;
}

FIXTURE_TEARDOWN(updates)
{
	rowmap_close(self->map);
	EXPECT_FALSE(has_leaked());
}

static void run_adam(struct rowmap *map, size_t step_count, double lr)
{
	const struct rowmap_step *step =
		SIZED(rowmap_step, .optimizer = ROWMAP_OPTIMIZER_ADAM, .lr = lr, .eps = 1,
		      .beta1 = 0.99999, .beta2 = 0.99999);

	while (step_count--)
		REQUIRE(rowmap_update(map, BAGS(.ids = IDS(7), .count = 1), ones[0], step) == 1);
}

/* With equal gradients the moments depend only on the number of steps. One last step shows them. */
TEST_F(updates, that_race_give_adam_the_moments_of_a_sequence)
{
	const struct rowmap_options *options =
		OPTIONS(.dim = DIM, .optimizer = ROWMAP_OPTIMIZER_ADAM);
	const size_t step_count = scaled(30000);
	struct rowmap *sequential = create_map("sequential", options);
	pid_t workers[3];

	self->map = create_map("m", options);
	ASSERT_EQ(0, assign_one(self->map, 7) | assign_one(sequential, 7));
	for (size_t i = 0; i < 3; i++) {
		workers[i] = spawn();
		if (!workers[i]) {
			run_adam(self->map, step_count, 0);
			_exit(0);
		}
	}
	ASSERT_EQ(0, await(workers[0]) | await(workers[1]) | await(workers[2]));
	run_adam(sequential, 3 * step_count, 0);
	run_adam(sequential, 1, 1);
	run_adam(self->map, 1, 1);
	for (size_t i = 0; i < DIM; i++) {
		ASSERT_TRUE(vector_of(self->map, 0)[i] == vector_of(sequential, 0)[i]);
	}
	EXPECT_TRUE(*vector_of(sequential, 0) < 0);
	rowmap_close(sequential);
}

TEST_F(updates, that_are_paused_never_reach_a_rows_next_id)
{
	uint64_t *call_count = shared_memory(2 * sizeof(*call_count));
	size_t overtaken_count = 0;
	pid_t updater;

	self->map = create_map(
		"m", OPTIONS(.max_rows = ID_COUNT, .dim = DIM, .flags = ROWMAP_HAS_GRACE));
	updater = start_updater(self->map, call_count, call_count + 1);
	while (overtaken_count < scaled(400)) {
		ASSERT_LE(0, assign_range(self->map, 0, ID_COUNT));
		await_count(call_count, *call_count + 2);
		stop_process(updater);
		/* On shm it may be stopped inside the gate, where its rows cannot change owner. */
		if (rowmap_holder(self->map,
				  &(struct rowmap_holder){ .struct_size = sizeof(size_t) })) {
			ASSERT_EQ(0, kill(updater, SIGCONT));
			continue;
		}
		ASSERT_EQ(ID_COUNT, erase_range(self->map, 0, ID_COUNT));
		ASSERT_EQ(ID_COUNT, assign_range(self->map, ID_COUNT, ID_COUNT));
		ASSERT_EQ(0, kill(updater, SIGCONT));
		await_count(call_count, *call_count + 2);
		for (int32_t row = 0; row < ID_COUNT; row++) {
			ASSERT_TRUE(!vector_of(self->map, row)[0] &&
				    !vector_of(self->map, row)[DIM - 1]);
		}
		ASSERT_EQ(ID_COUNT, erase_range(self->map, ID_COUNT, ID_COUNT));
		overtaken_count++;
	}
	EXPECT_EQ(-SIGKILL, kill_and_await(updater));
}

/* With the module, the other updater never times out. */
TEST_F(updates, beside_a_stopped_updater_all_count)
{
	uint64_t *call_count = shared_memory(2 * sizeof(*call_count)), own_count = 0;
	pid_t updater;

	self->map = create_map("m", OPTIONS(.dim = DIM));
	ASSERT_EQ(ID_COUNT, assign_range(self->map, 0, ID_COUNT));
	updater = start_updater(self->map, call_count, call_count + 1);
	rowmap_set_timeout(self->map, 0);
	for (size_t round = 0; round < scaled(200); round++) {
		ssize_t result;

		await_count(call_count, *call_count + 1);
		stop_process(updater);
		result = rowmap_sgd(self->map, BAGS(.ids = nth_ids(0, ID_COUNT), .count = ID_COUNT),
				    ones[0], -1);
		ASSERT_TRUE(result == ID_COUNT || (result == -ETIMEDOUT && !on_module()));
		own_count += result > 0;
		ASSERT_EQ(0, kill(updater, SIGCONT));
	}
	count_up(call_count + 1);
	ASSERT_EQ(0, await(updater));
	for (size_t i = 0; i < (size_t)ID_COUNT * DIM; i++) {
		ASSERT_EQ(*call_count + own_count, (uint64_t)vector_of(self->map, 0)[i]);
	}
}

TEST_F(updates, cannot_be_made_through_a_view)
{
	pid_t writer;

	self->map = create_map("m", OPTIONS(.dim = 1, .max_rows = 1));
	writer = spawn();
	if (!writer) {
		crash_quietly();
		*(volatile float *)vector_of(self->map, 0) = 1;
		_exit(0);
	}
	EXPECT_EQ(-SIGSEGV, await(writer));
	EXPECT_TRUE(!*vector_of(self->map, 0));
}

TEST_F(updates, by_put_take_released_rows_but_no_held_one)
{
	uint64_t ticket;

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE));
	ASSERT_EQ(6, assign_range(self->map, 0, 6));
	ASSERT_EQ(1, erase_range(self->map, 5, 1));
	ASSERT_EQ(0, rowmap_hold(self->map, NULL));
	ASSERT_EQ(2, erase_range(self->map, 2, 2));
	EXPECT_EQ(-EADDRINUSE, rowmap_put(self->map, IDS(7), 1, ROWS(2)));
	EXPECT_TRUE(!!strstr(rowmap_cause(-EADDRINUSE), "hold"));
	ASSERT_EQ(0, rowmap_hold(self->map, &ticket));
	ASSERT_EQ(2, erase_range(self->map, 0, 2));
	ASSERT_EQ(0, rowmap_release(self->map, ticket));
	EXPECT_EQ(-EADDRINUSE, rowmap_put(self->map, IDS(7), 1, ROWS(0)));
	EXPECT_EQ(-EADDRINUSE, rowmap_put(self->map, IDS(7), 1, ROWS(1)));
	EXPECT_EQ(3, rowmap_put(self->map, IDS(7, 8, 9), 3, ROWS(3, 5, 2)));
	EXPECT_EQ(6, assign_one(self->map, 10));
}

/* The other writer uses every id again and again, so none looks older than the call. */
TEST_F(updates, by_other_writers_never_make_an_evicting_map_full)
{
	const size_t max_rows = 4000, batch_size = 2500;
	int32_t *rows = new_rows(batch_size);
	uint64_t *ids = shared_memory(max_rows * sizeof(*ids));
	bool *is_taken = shared_memory(max_rows);
	pid_t toucher;

	self->map = create_map("m", OPTIONS(.max_rows = max_rows, .evict = ROWMAP_EVICT_LRU));
	ASSERT_EQ(max_rows, assign_range(self->map, 0, max_rows));
	toucher = spawn();
	if (!toucher) {
		int32_t *all_rows = new_rows(max_rows);

		for (size_t row = 0; row < max_rows; row++)
			all_rows[row] = (int32_t)row;
		while (rowmap_reverse(self->map, all_rows, max_rows, ids, NULL) >= 0)
			rowmap_touch(self->map, ids, max_rows);
	}
	for (size_t round = 2; round < scaled(400); round++) {
		ASSERT_EQ(batch_size,
			  run_via(round % 2 ? VIA_DIRECT : VIA_RING, ASSIGN, self->map,
				  nth_ids(round * batch_size, batch_size), batch_size, rows));
		memset(is_taken, 0, max_rows);
		for (size_t i = 0; i < batch_size; i++) {
			REQUIRE(rows[i] >= 0 && !is_taken[rows[i]]);
			is_taken[rows[i]] = true;
		}
	}
	EXPECT_EQ(-SIGKILL, kill_and_await(toucher));
}

TEST_F(updates, by_other_writers_never_make_one_sighting_count_twice)
{
	const int32_t all_rows[] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	size_t admitted_count = 0;
	uint64_t ids[8];
	int32_t rows[8];
	pid_t toucher;

	self->map = create_map("m", OPTIONS(.max_rows = 8, .evict = ROWMAP_EVICT_LRU,
					    .admit_after = 2, .sketch_bytes = 16 * MIB));
	toucher = spawn();
	while (!toucher && rowmap_reverse(self->map, all_rows, 8, ids, NULL) >= 0)
		rowmap_touch(self->map, ids, 8);
	for (size_t round = 0; round < scaled(20000); round++) {
		for (size_t i = 0; i < 8; i++)
			ids[i] = nth_id(8 * round + i);
		ASSERT_EQ(0, rowmap_touch(self->map, ids, 4));
		ASSERT_LE(4, rowmap_assign(self->map, ids, 8, rows));
		for (size_t i = 4; i < 8; i++) {
			REQUIRE(rows[i] >= -1);
			admitted_count += rows[i] >= 0;
		}
	}
	/* The sketch itself admits a few by collision. */
	EXPECT_GT(20, admitted_count);
	EXPECT_EQ(-SIGKILL, kill_and_await(toucher));
}

TEST_F(updates, through_a_ring_count_a_use_once_when_the_map_is_full)
{
	struct rowmap_usage usage;
	int32_t rows[2];

	self->map = create_map("m", OPTIONS(.max_rows = 1, .evict = ROWMAP_EVICT_LRU));
	ASSERT_EQ(0, assign_one(self->map, 1));
	EXPECT_EQ(-E2BIG, run_via(VIA_RING, ASSIGN, self->map, IDS(1, 3), 2, rows));
	EXPECT_TRUE(rows[0] == 0 && rows[1] == -1);
	ASSERT_EQ(0, rowmap_usage(self->map, rows, 1, &usage));
	EXPECT_EQ(2, usage.count);
}

/* The repeated id is admitted in the second chunk, and every resident id is in the first. */
TEST_F(updates, through_a_ring_count_a_sighting_once_when_the_map_is_full)
{
	const size_t count = 6000;
	uint64_t *ids = memcpy(shared_memory(count * sizeof(*ids)), nth_ids(0, count),
			       count * sizeof(*ids));
	int32_t *rows = new_rows(count);

	self->map = create_map("m", OPTIONS(.max_rows = 1, .evict = ROWMAP_EVICT_LRU,
					    .admit_after = 2, .sketch_bytes = 4 * MIB));
	ASSERT_EQ(-1, assign_one(self->map, ids[0]));
	ASSERT_EQ(0, assign_one(self->map, ids[0]));
	ids[3000] = ids[1];
	ids[count - 1] = ids[0];
	EXPECT_EQ(-E2BIG, run_via(VIA_RING, ASSIGN, self->map, ids, count, rows));
	for (size_t i = 0; i < count; i++)
		REQUIRE(rows[i] == (ids[i] == ids[0] ? 0 : -1));
	EXPECT_EQ(-1, assign_one(self->map, ids[5000]));
	EXPECT_EQ(0, assign_one(self->map, ids[2500]));
}

VIA_FIXTURE(stale);

static void expect_stale(CHECKS, struct rowmap *map, enum via via)
{
	int32_t row;

	EXPECT_EQ(-ESTALE, run_via(via, ASSIGN, map, IDS(9), 1, &row));
	EXPECT_EQ(-1, row);
	EXPECT_EQ(-ESTALE, run_via(via, ERASE, map, IDS(7), 1, NULL));
	EXPECT_EQ(-ESTALE, rowmap_put(map, IDS(9), 1, ROWS(5)));
	EXPECT_EQ(-ESTALE, rowmap_set_vectors(map, ROWS(0), 1, (float[]){ 1 }));
	EXPECT_EQ(-ESTALE, rowmap_sgd(map, BAGS(.ids = IDS(7), .count = 1), (float[]){ 1 }, 1));
	EXPECT_EQ(-ESTALE, rowmap_set_meta(map, "key", "value"));
	EXPECT_EQ(-ESTALE, rowmap_restore_fd(map, save(map, NULL).fd));
	EXPECT_EQ(1, run_via(via, LOOKUP, map, IDS(7), 1, &row));
	EXPECT_EQ(1, rowmap_touch(map, IDS(7), 1));
}

TEST_F(stale, handles_refuse_writes)
{
	for (int cause = 0; cause < 3; cause++) {
		struct rowmap *map = create_map("m", OPTIONS(.dim = 1, .flags = ROWMAP_COUNTS));
		struct saved snapshot = save(map, NULL);

		ASSERT_EQ(0, assign_one(map, 7));
		if (cause == 0) {
			ASSERT_EQ(0, unlink(path_of("m")));
		} else if (cause == 1) {
			rowmap_close(load("m", &snapshot, ROWMAP_REPLACE));
		} else {
			ASSERT_EQ(0, rowmap_destroy("m"));
			EXPECT_EQ(1, run_via(variant->via, ASSIGN, map, IDS(8), 1, new_rows(1)));
			ASSERT_EQ(0, try_create("m", NULL));
		}
		expect_stale(_metadata, map, variant->via);
		rowmap_close(map);
		rowmap_destroy("m");
	}
}

MAP_TEST_MAIN
