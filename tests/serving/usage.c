// SPDX-License-Identifier: GPL-2.0-only
/* Counts, admission, eviction and holding rows back. */
#include "support/serving.h"

MAP_FIXTURE(usage);

TEST_F(usage, racing_reports_lose_no_count_and_lookups_add_none)
{
	enum {
		WORKERS = 3,
		REPEATS = 500
	};
	const size_t rounds = scaled(400);
	static const uint64_t ids[REPEATS];
	pid_t workers[WORKERS];

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_COUNTS));
	EXPECT_EQ(0, assign_one(self->map, 0));
	for (int w = 0; w < WORKERS; w++) {
		struct rowmap_completion done;
		struct rowmap_ring *ring;

		workers[w] = spawn();
		if (workers[w])
			continue;
		REQUIRE(!rowmap_ring_create(self->map, NULL, &ring));
		for (size_t i = 0; i < rounds; i++) {
			REQUIRE(!rowmap_ring_prep_touch(ring, ids, REPEATS, NULL) &&
				rowmap_ring_submit(ring) == 1);
			REQUIRE(rowmap_touch(self->map, ids, REPEATS) == REPEATS &&
				!row_of(self->map, 0));
			REQUIRE(rowmap_ring_reap(ring, &done, 1, 1) == 1 && done.result == REPEATS);
		}
		_exit(0);
	}
	for (int w = 0; w < WORKERS; w++) {
		EXPECT_EQ(0, await(workers[w]));
	}
	EXPECT_EQ(1 + rounds * 2 * WORKERS * REPEATS, count_of(self->map, 0));
}

/* Each batch has ids that are present, ids that repeat, and ids that another is just assigning. */
TEST_F(usage, racing_assigns_count_each_id_given_once)
{
	enum {
		WORKERS = 3,
		STEP = 50,
		OVERLAP = 4
	};
	const size_t n = scaled(2000) * STEP;
	const uint64_t *all = nth_ids(0, n);
	int32_t *rows = new_rows(n);
	pid_t workers[WORKERS];
	size_t wrong = 0;

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_COUNTS));
	for (int w = 0; w < WORKERS; w++) {
		uint64_t ids[2 * OVERLAP * STEP];
		int32_t answers[2 * OVERLAP * STEP];

		workers[w] = spawn();
		for (size_t first = 0; !workers[w] && first < n; first += STEP) {
			for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
				ids[i] = all[(first + i / 2) % n];
			REQUIRE(rowmap_assign(self->map, ids, ARRAY_SIZE(ids), answers) >= 0);
		}
		if (!workers[w])
			_exit(0);
	}
	for (int w = 0; w < WORKERS; w++) {
		EXPECT_EQ(0, await(workers[w]));
	}
	ASSERT_EQ(n, rowmap_find(self->map, all, n, rows));
	for (size_t i = 0; i < n; i++)
		wrong += count_of(self->map, rows[i]) != (uint64_t)2 * OVERLAP * WORKERS;
	EXPECT_EQ(0, wrong);
}

TEST_F(usage, an_id_that_gets_in_is_counted_wherever_it_stands_in_the_batch)
{
	int32_t rows[4];

	self->map =
		create_map("m", OPTIONS(.max_rows = 2, .admit_after = 2, .flags = ROWMAP_COUNTS));
	EXPECT_EQ(1, rowmap_assign(self->map, IDS(1, 2, 1, 3), 4, rows));
	EXPECT_ROWS(rows, 0, -1, 0, -1);
	EXPECT_EQ(-E2BIG, rowmap_assign(self->map, IDS(2, 3, 2, 1), 4, rows));
	EXPECT_ROWS(rows, 1, -1, 1, 0);
	EXPECT_EQ(3, count_of(self->map, 0));
	EXPECT_EQ(2, count_of(self->map, 1));
}

TEST_F(usage, an_id_is_admitted_at_its_nth_sighting)
{
	self->map = create_map("m", OPTIONS(.admit_after = 3));
	EXPECT_EQ(0, assign_range(self->map, 0, 1000));
	EXPECT_EQ(0, rowmap_touch(self->map, nth_ids(0, 500), 500));
	EXPECT_EQ(500, assign_range(self->map, 0, 1000));
	EXPECT_EQ(500, count_in_place(self->map, 0, 1000));
}

/* 1 is the oldest, 2 the least recently used, and 3 the least often. */
TEST_F(usage, each_policy_has_its_victim_on_demand_and_at_the_limit)
{
	const uint64_t victims[] = {
		[ROWMAP_EVICT_AGE] = 1, [ROWMAP_EVICT_LRU] = 2, [ROWMAP_EVICT_LFU] = 3
	};

	for (uint32_t i = 0; i < 6; i++) {
		const enum rowmap_evict policy = ROWMAP_EVICT_LRU + i / 2;
		struct rowmap *map = create_map(
			"m", OPTIONS(.max_rows = 3, .evict = policy, .flags = ROWMAP_UNNAMED));
		uint64_t id, cursor = 0;
		int32_t row;

		REQUIRE(assign_one(map, 1) == 0 && assign_one(map, 2) == 1);
		REQUIRE(rowmap_touch(map, IDS(2, 2), 2) == 2 && assign_one(map, 3) == 2);
		REQUIRE(rowmap_touch(map, IDS(1), 1) == 1);
		EXPECT_EQ(0, rowmap_evict(map, policy, 3600000, 1, &id, &row));
		if (i % 2) {
			EXPECT_EQ(1, rowmap_evict(map, policy, 0, 1, &id, &row));
			EXPECT_EQ(victims[policy], id);
		}
		EXPECT_EQ(victims[policy] - 1, assign_one(map, 4));
		EXPECT_EQ(1, rowmap_evictions(map, &cursor, 1, &id, &row));
		EXPECT_EQ(victims[policy], id);
		EXPECT_EQ(victims[policy] - 1, row);
		rowmap_close(map);
	}
}

TEST_F(usage, an_evicted_row_starts_afresh_and_its_holder_can_tell)
{
	const struct rowmap_bags *b = BAGS(.ids = IDS('B'), .count = 1);
	uint32_t before, after;

	self->map = create_map("m", OPTIONS(.max_rows = 1, .dim = 1, .evict = ROWMAP_EVICT_LRU));
	EXPECT_EQ(0, assign_one(self->map, 'A'));
	EXPECT_EQ(2, rowmap_touch(self->map, IDS('A', 'A'), 2));
	EXPECT_EQ(1, rowmap_adagrad(self->map, BAGS(.ids = IDS('A'), .count = 1), (float[]){ 9 }, 1,
				    0));
	EXPECT_EQ(0, rowmap_generations(self->map, ROWS(0), 1, &before));
	EXPECT_EQ(0, assign_one(self->map, 'B'));
	EXPECT_EQ(0, rowmap_generations(self->map, ROWS(0), 1, &after));
	EXPECT_NE(before, after);
	EXPECT_EQ(1, count_of(self->map, 0));
	EXPECT_TRUE(*vector_of(self->map, 0) == 0);
	EXPECT_EQ(1, rowmap_adagrad(self->map, b, (float[]){ 2 }, 1, 0));
	EXPECT_TRUE(*vector_of(self->map, 0) == -1);
}

TEST_F(usage, a_batch_never_evicts_an_id_that_it_has_answered_for)
{
	const size_t n = 5000;
	int32_t *rows = new_rows(n + 1);

	self->map = create_map("m", OPTIONS(.max_rows = n, .evict = ROWMAP_EVICT_LFU));
	EXPECT_EQ(n, assign_range(self->map, 0, n));
	EXPECT_EQ(n / 2, rowmap_assign(self->map, nth_ids(n / 2, n), n, rows));
	EXPECT_EQ(n, rowmap_find(self->map, nth_ids(n / 2, n), n, rows));
	EXPECT_EQ(-E2BIG, rowmap_assign(self->map, nth_ids(3 * n, n + 1), n + 1, rows));
	EXPECT_EQ(1, count_equal(rows, n + 1, -1));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

TEST_F(usage, an_id_in_a_reserved_row_is_never_evicted)
{
	uint64_t ids[3];
	int32_t rows[3];

	self->map = create_map(
		"m", OPTIONS(.max_rows = 3, .reserved_rows = 1, .evict = ROWMAP_EVICT_LRU));
	EXPECT_EQ(1, rowmap_put(self->map, IDS(100), 1, ROWS(0)));
	for (uint64_t id = 0; id < 5; id++) {
		EXPECT_EQ(1 + id % 2, assign_one(self->map, id));
	}
	EXPECT_EQ(2, rowmap_evict(self->map, ROWMAP_EVICT_AGE, 0, 3, ids, rows));
	EXPECT_EQ(0, row_of(self->map, 100));
}

TEST_F(usage, held_rows_wait_for_their_ticket)
{
	uint64_t ticket;

	self->map = create_map("m", OPTIONS(.max_rows = 2, .flags = ROWMAP_HAS_GRACE));
	EXPECT_EQ(2, assign_range(self->map, 0, 2));
	EXPECT_EQ(0, rowmap_hold(self->map, &ticket));
	EXPECT_EQ(1, erase_range(self->map, 0, 1));
	EXPECT_EQ(0, rowmap_hold(self->map, &ticket));
	EXPECT_EQ(1, erase_range(self->map, 1, 1));
	EXPECT_EQ(-E2BIG, assign_one(self->map, 7));
	EXPECT_EQ(0, rowmap_release(self->map, ticket));
	EXPECT_EQ(0, assign_one(self->map, 7));
	EXPECT_EQ(-E2BIG, assign_one(self->map, 8));
	EXPECT_EQ(1, stats_of(self->map).held_rows);
	EXPECT_EQ(0, rowmap_release(self->map, ROWMAP_END_HOLD));
	EXPECT_EQ(1, assign_one(self->map, 8));
}

MAP_TEST_MAIN
