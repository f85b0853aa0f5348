// SPDX-License-Identifier: GPL-2.0-only
/* Growing and shrinking: rows stay, and memory goes. */
#include "support/harness.h"

#define N 20000UL

MAP_FIXTURE(resize);

FIXTURE_VARIANT(resize)
{
	enum rowmap_layout layout;
};

FIXTURE_VARIANT_ADD(resize, separate){ ROWMAP_LAYOUT_SEPARATE };
FIXTURE_VARIANT_ADD(resize, packed){ ROWMAP_LAYOUT_PACKED };

/* With no grace period. */
static struct rowmap *filled_map(const char *name, enum rowmap_layout layout, size_t capacity)
{
	struct rowmap *map = create_map(
		name, OPTIONS(.capacity = capacity, .layout = layout, .flags = ROWMAP_HAS_GRACE));

	REQUIRE(assign_range(map, 0, N) == N);
	return map;
}

TEST_F(resize, a_map_grows_by_itself_up_to_max_rows)
{
	self->map =
		create_map("m", OPTIONS(.capacity = 1, .max_rows = N, .layout = variant->layout));
	for (size_t first = 0; first < N; first += 100) {
		ASSERT_EQ(100, assign_range(self->map, first, 100));
	}
	EXPECT_EQ(N, count_in_place(self->map, 0, N));
	EXPECT_EQ(-E2BIG, assign_range(self->map, N, 1));
	EXPECT_LE(N, stats_of(self->map).capacity);
	/* By doubling, and not a little at a time. */
	EXPECT_GE(16, stats_of(self->map).resizes);
}

TEST_F(resize, a_presized_map_takes_its_capacity_without_one)
{
	self->map = filled_map("m", variant->layout, N);
	EXPECT_EQ(0, stats_of(self->map).resizes);
	EXPECT_EQ(0, stats_of(self->map).resizing);
}

TEST_F(resize, shrinking_below_the_size_is_refused)
{
	self->map = filled_map("m", variant->layout, 2 * N);
	EXPECT_EQ(-ERANGE, rowmap_resize(self->map, N - 1));
	EXPECT_EQ(-ERANGE, rowmap_resize(self->map, 0));
	EXPECT_EQ(2 * N, stats_of(self->map).capacity);
	EXPECT_EQ(0, rowmap_resize(self->map, N));
	EXPECT_EQ(N, stats_of(self->map).capacity);
	EXPECT_EQ(1, stats_of(self->map).resizes);
	EXPECT_EQ(N, count_in_place(self->map, 0, N));

	EXPECT_EQ(N - 10, erase_range(self->map, 0, N - 10));
	EXPECT_EQ(0, rowmap_resize(self->map, 10));
	EXPECT_EQ(10, count_in_place(self->map, 0, N));
	EXPECT_EQ(0, report_of(self->map).erased_slots);
}

TEST_F(resize, a_capacity_past_max_rows_means_max_rows)
{
	self->map = create_map("m", OPTIONS(.max_rows = 5000, .layout = variant->layout));
	EXPECT_EQ(0, rowmap_resize(self->map, UINT64_MAX));
	EXPECT_EQ(5000, stats_of(self->map).capacity);
}

/* The reader has touched every page of the old buffer, and does nothing more until the end. */
TEST_F(resize, afterwards_one_buffer_has_memory_though_a_reader_is_idle)
{
	uint64_t *step = shared_memory(sizeof(*step)), small, large;
	pid_t reader;

	self->map = filled_map("m", variant->layout, N);
	small = stats_of(self->map).bytes;
	EXPECT_EQ(0, rowmap_resize(self->map, 20 * N));
	large = stats_of(self->map).bytes;
	EXPECT_LT(small + 19 * N * 16, large);
	reader = spawn();
	if (!reader) {
		struct rowmap *map = open_map("m", O_RDONLY);

		EXPECT_EQ(N, count_in_place(map, 0, N));
		count_up(step);
		await_count(step, 2);
		EXPECT_EQ(N, count_in_place(map, 0, N));
		_exit(0);
	}
	await_count(step, 1);
	EXPECT_EQ(0, rowmap_resize(self->map, 20 * N));
	EXPECT_EQ(large, stats_of(self->map).bytes);
	EXPECT_EQ(0, rowmap_resize(self->map, N));
	EXPECT_EQ(small, stats_of(self->map).bytes);
	count_up(step);
	EXPECT_EQ(0, await(reader));
	EXPECT_EQ(small, stats_of(self->map).bytes);
}

/* With no grace period, an id that is erased and assigned again has the row of another. */
TEST_F(resize, writes_after_any_step_reach_the_new_buffer)
{
	unsigned int steps;

	self->map = filled_map("m", variant->layout, N);
	for (steps = 1; begin_resize(self->map, (2 + steps % 2) * N, steps); steps++) {
		const uint64_t *ids = nth_ids(2UL * steps, 2);
		int32_t rows[2];

		EXPECT_EQ(2, rowmap_erase(self->map, ids, 2));
		EXPECT_EQ(2 * steps, assign_one(self->map, ids[1]));
		EXPECT_EQ(2 * steps + 1, assign_one(self->map, steps));
		EXPECT_EQ(0, rowmap_check(self->map, NULL));
		rowmap_close(open_map("m", O_RDWR));
		EXPECT_EQ(steps, stats_of(self->map).resizes);
		EXPECT_EQ(0, stats_of(self->map).resizing);
		EXPECT_EQ(1, rowmap_lookup(self->map, ids, 2, rows));
		EXPECT_ROWS(rows, -1, 2 * steps);
		EXPECT_EQ(2 * steps + 1, row_of(self->map, steps));
	}
	EXPECT_LT(4, steps);
	EXPECT_EQ(N - 2UL * (steps - 1), count_in_place(self->map, 0, N));
}

TEST_F(resize, an_interrupted_one_ends_though_no_new_id_comes)
{
	self->map = filled_map("m", variant->layout, N);
	ASSERT_TRUE(begin_resize(self->map, 2 * N, 1));
	rowmap_close(open_map("m", O_RDONLY));
	EXPECT_EQ(1, stats_of(self->map).resizing);
	for (int calls = 0; calls < 100; calls++) {
		ASSERT_EQ(0, assign_range(self->map, 0, 1));
	}
	EXPECT_EQ(0, stats_of(self->map).resizing);
	EXPECT_EQ(2 * N, stats_of(self->map).capacity);
}

TEST_F(resize, a_second_one_follows_the_first)
{
	self->map = filled_map("m", variant->layout, N);
	ASSERT_TRUE(begin_resize(self->map, 3 * N, 2));
	EXPECT_EQ(0, rowmap_resize(self->map, 2 * N));
	EXPECT_EQ(2 * N, stats_of(self->map).capacity);
	EXPECT_EQ(N, count_in_place(self->map, 0, N));
}

TEST_F(resize, new_ids_overtake_a_shrink)
{
	self->map = filled_map("m", variant->layout, 4 * N);
	ASSERT_TRUE(begin_resize(self->map, N, 1));
	EXPECT_EQ(N, assign_range(self->map, N, N));
	EXPECT_EQ(2 * N, count_in_place(self->map, 0, 2 * N));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

TEST_F(resize, a_reader_never_misses_meanwhile)
{
	uint64_t *passes = shared_memory(sizeof(*passes));
	pid_t reader;

	self->map = filled_map("m", variant->layout, N);
	reader = spawn();
	while (!reader) {
		REQUIRE(count_in_place(self->map, 0, N) == N);
		count_up(passes);
	}
	await_count(passes, 1);
	for (size_t i = 0; i < scaled(160); i++) {
		EXPECT_EQ(0, rowmap_resize(self->map, N + random_below(N)));
	}
	EXPECT_EQ(-SIGKILL, kill_and_await(reader));
}

struct progress {
	uint64_t done, total, calls, setbacks;
};

static int record_progress(void *arg, uint64_t done, uint64_t total)
{
	struct progress *p = arg;

	p->setbacks += done > total || done * p->total < p->done * total;
	p->done = done;
	p->total = total;
	p->calls++;
	return 0;
}

TEST_F(resize, progress_only_rises_and_reaches_its_total)
{
	struct progress progress = {};

	self->map = filled_map("m", variant->layout, 4 * N);
	EXPECT_EQ(0, rowmap_resize_progress(self->map, 8 * N, record_progress, &progress));
	EXPECT_LT(4, progress.calls);
	EXPECT_EQ(0, progress.setbacks);
	EXPECT_EQ(progress.total, progress.done);
}

MAP_TEST_MAIN
