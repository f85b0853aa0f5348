// SPDX-License-Identifier: GPL-2.0-only
/* Erasing: when a row is given out again, and what endless churn costs. */
#include "support/harness.h"

#define SEED 0x5eed

VIA_FIXTURE(erase);

TEST_F(erase, rows_are_reused_oldest_first_and_before_fresh_ones)
{
	int32_t rows[4];

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE));
	EXPECT_EQ(4, RUN(ASSIGN, IDS(10, 0, 12, 13), 4, rows));
	EXPECT_EQ(2, RUN(ERASE, IDS(12, 10, 10, 99), 4, NULL));
	EXPECT_EQ(1, RUN(ERASE, IDS(0), 1, NULL));
	EXPECT_EQ(1, stats_of(self->map).size);
	EXPECT_EQ(3, stats_of(self->map).free_rows);
	EXPECT_EQ(4, RUN(ASSIGN, IDS(20, 12, 21, 22), 4, rows));
	EXPECT_ROWS(rows, 2, 0, 1, 4);
}

TEST_F(erase, but_not_within_the_grace_period_even_by_the_same_id)
{
	int32_t rows[2];

	self->map = create_map("m", OPTIONS(.max_rows = 3, .grace_ms = ROWMAP_MAX_GRACE_MS));
	EXPECT_EQ(2, RUN(ASSIGN, IDS(10, 11), 2, rows));
	EXPECT_EQ(2, RUN(ERASE, IDS(10, 11), 2, NULL));
	EXPECT_EQ(0, rowmap_resize(self->map, 3));
	EXPECT_EQ(-E2BIG, RUN(ASSIGN, IDS(10, 11), 2, rows));
	EXPECT_ROWS(rows, 2, -1);
}

TEST_F(erase, ids_that_probed_past_an_erased_one_are_still_found)
{
	const uint64_t *ids = colliding_ids(SEED, 100);
	int32_t rows[100];

	self->map = create_map("m", OPTIONS(.seed = SEED));
	EXPECT_EQ(100, RUN(ASSIGN, ids, 100, rows));
	EXPECT_EQ(50, RUN(ERASE, ids, 50, NULL));
	EXPECT_EQ(50, RUN(LOOKUP, ids, 100, rows));
	EXPECT_EQ(50, count_equal(rows, 50, -1));
	EXPECT_EQ(0, RUN(ASSIGN, ids + 50, 50, rows));
	EXPECT_EQ(50, count_ascending(rows, 50, 50));
}

MAP_FIXTURE(reuse);

/* The clock is read before the erase and after the reuse, so a slow machine cannot fail this. */
TEST_F(reuse, comes_once_the_grace_period_is_over)
{
	uint64_t start;
	int32_t row;

	self->map = create_map("m", OPTIONS(.max_rows = 1, .grace_ms = 150));
	EXPECT_EQ(0, assign_one(self->map, 10));
	/* The period runs from the erase, and not from the assign. */
	usleep(100000);
	start = now_ms();
	EXPECT_EQ(1, rowmap_erase(self->map, IDS(10), 1));
	while ((row = assign_one(self->map, 11)) == -E2BIG)
		usleep(500);
	EXPECT_EQ(0, row);
	EXPECT_LE(start + 150, now_ms());
}

TEST_F(reuse, can_be_told_by_whoever_held_the_row)
{
	int32_t row;
	uint64_t id;

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE));
	row = assign_one(self->map, 10);
	EXPECT_EQ(1, rowmap_erase(self->map, IDS(10), 1));
	EXPECT_EQ(0, rowmap_reverse(self->map, &row, 1, &id, NULL));
	EXPECT_EQ(row, assign_one(self->map, 11));
	EXPECT_EQ(1, rowmap_reverse(self->map, &row, 1, &id, NULL));
	EXPECT_EQ(11, id);
}

/* Rows are freed in scattered order. Between assigns, puts take some from anywhere in the queue. */
TEST_F(reuse, stays_oldest_first_when_puts_take_freed_rows)
{
	const size_t n = scaled(100000), rounds = n / 50;
	int32_t *queue = new_rows(n + rounds), *rows = new_rows(n);
	uint64_t *ids = nth_ids(0, n), next_id = n;
	size_t head = 0, tail = n, wrong = 0;

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE));
	ASSERT_EQ(n, assign_range(self->map, 0, n));
	for (size_t i = 0; i < n; i++) {
		queue[i] = (int32_t)(i * 7919 % n);
		ids[i] = nth_id(queue[i]);
	}
	ASSERT_EQ(n, rowmap_erase(self->map, ids, n));
	for (size_t round = 0; round < rounds; round++) {
		const size_t places[] = { head, tail - 1, head + random_below(tail - head) };
		const size_t place = places[round % 8 < 2 ? round % 8 : 2];

		if (queue[place] >= 0) {
			ASSERT_EQ(1,
				  rowmap_put(self->map, IDS(nth_id(next_id++)), 1, &queue[place]));
		}
		queue[place] = -1;
		while (queue[head] < 0)
			head++;
		wrong += assign_one(self->map, nth_id(next_id)) != queue[head];
		ASSERT_EQ(1, erase_range(self->map, next_id++, 1));
		queue[tail++] = queue[head++];
	}
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
	ASSERT_EQ(n, rowmap_assign(self->map, nth_ids(next_id, n), n, rows));
	for (size_t i = 0; head < tail; head++)
		wrong += queue[head] >= 0 && rows[i++] != queue[head];
	EXPECT_EQ(0, wrong);
}

TEST_F(reuse, loses_no_row_to_a_put_of_many_freed_ones)
{
	const size_t n = 20000;
	int32_t *rows = new_rows(n);

	self->map = create_map("m", OPTIONS(.max_rows = n, .flags = ROWMAP_HAS_GRACE));
	ASSERT_EQ(n, assign_range(self->map, 0, n));
	ASSERT_EQ(n, erase_range(self->map, 0, n));
	for (size_t i = 0; i < n / 2; i++)
		rows[i] = (int32_t)(i * 7919 % n);
	EXPECT_EQ(n / 2, rowmap_put(self->map, nth_ids(n, n / 2), n / 2, rows));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
	EXPECT_EQ(n / 2, assign_range(self->map, 2 * n, n / 2));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

TEST_F(reuse, of_a_held_row_does_not_follow_a_put_of_a_released_one)
{
	uint64_t ticket;

	self->map = create_map("m", OPTIONS(.max_rows = 3, .flags = ROWMAP_HAS_GRACE));
	ASSERT_EQ(3, assign_range(self->map, 0, 3));
	ASSERT_EQ(2, erase_range(self->map, 0, 2));
	ASSERT_EQ(0, rowmap_hold(self->map, &ticket));
	ASSERT_EQ(1, erase_range(self->map, 2, 1));
	EXPECT_EQ(1, rowmap_put(self->map, IDS(7), 1, (int32_t[]){ 1 }));
	EXPECT_EQ(0, assign_one(self->map, 8));
	EXPECT_EQ(-E2BIG, assign_one(self->map, 9));
}

/*
 * Replace all of @size ids, 40 times over. Speed is judged by what decides it: how far ids lie from
 * their home buckets, and how many resizes an id pays for.
 */
static void churn(CHECKS, struct rowmap *map, size_t size)
{
	const size_t batch = size / 20, turnovers = 40;
	/* A packed bucket has five slots, not eight, so more ids overflow at the same load. */
	const size_t at_home =
		stats_of(map).layout == ROWMAP_LAYOUT_PACKED ? size * 2 / 3 : size * 3 / 4;
	uint64_t first = 0, settled_bytes = 0;

	ASSERT_EQ(size, assign_range(map, 0, size));
	for (size_t turnover = 0; turnover < turnovers; turnover++) {
		struct rowmap_stats stats;

		for (size_t end = first + size; first < end; first += batch) {
			ASSERT_EQ(batch, erase_range(map, first, batch));
			ASSERT_EQ(batch, assign_range(map, first + size, batch));
		}
		rowmap_close(open_map("m", O_RDWR));
		stats = stats_of(map);
		if (turnover == 2)
			settled_bytes = stats.bytes;
		ASSERT_TRUE(turnover < 2 || stats.bytes == settled_bytes);
		ASSERT_EQ(size, stats.next_row);
		ASSERT_LT(at_home, report_of(map).probes[0]);
	}
	EXPECT_GE(2 * size, stats_of(map).capacity);
	EXPECT_GE(4 * turnovers, stats_of(map).resizes);
	EXPECT_EQ(0, rowmap_check(map, NULL));
}

static void churn_on_both_layouts(CHECKS, struct rowmap_options *opts, size_t size)
{
	const enum rowmap_layout layouts[] = { ROWMAP_LAYOUT_SEPARATE, ROWMAP_LAYOUT_PACKED };

	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		struct rowmap *map;

		opts->layout = layouts[i];
		map = create_map("m", opts);
		churn(_metadata, map, size);
		rowmap_close(map);
		REQUIRE(!rowmap_destroy("m"));
	}
}

TEST_F(reuse, churn_keeps_memory_and_probes_steady)
{
	size_t size = scaled(16000);

	churn_on_both_layouts(_metadata, OPTIONS(.capacity = size, .flags = ROWMAP_HAS_GRACE),
			      size);
}

TEST_F(reuse, also_in_a_map_that_is_full)
{
	size_t size = scaled(16000);

	churn_on_both_layouts(_metadata, OPTIONS(.max_rows = size, .flags = ROWMAP_HAS_GRACE),
			      size);
}

MAP_TEST_MAIN
