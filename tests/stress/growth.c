// SPDX-License-Identifier: GPL-2.0-only
/* Vectors that grow: beside stores, under kills, and when memory runs out. */
#include "support/serving.h"

MAP_FIXTURE(growth);

static struct rowmap_matrix matrix_of(struct rowmap *map)
{
	struct rowmap_matrix matrix;

	REQUIRE(rowmap_vectors(map, &matrix) >= 0);
	return matrix;
}

TEST_F(growth, memory_follows_the_rows_and_no_vector_moves)
{
	enum {
		DIM = 4096,
		COUNT = 1500
	};
	struct rowmap *plain = create_map("plain", NULL), *reader;
	struct rowmap_matrix early, seen;

	self->map = create_map("m", OPTIONS(.dim = DIM));
	reader = open_map("m", O_RDONLY);
	/* All that it has more is the journal, which has room for one vector. */
	EXPECT_GE(stats_of(plain).bytes + 64 * KIB, stats_of(self->map).bytes);
	EXPECT_EQ(0, matrix_of(self->map).rows);
	EXPECT_EQ(1, assign_range(self->map, 0, 1));
	early = matrix_of(self->map);
	seen = matrix_of(reader);
	set_value(self->map, 0, DIM - 1, 5);
	EXPECT_GT(MIB, stats_of(self->map).bytes);

	EXPECT_EQ(COUNT - 1, assign_range(self->map, 1, COUNT - 1));
	EXPECT_TRUE(matrix_of(self->map).data == early.data && matrix_of(reader).rows == COUNT);
	set_value(self->map, COUNT - 1, DIM - 1, 6);
	EXPECT_TRUE(seen.data[DIM - 1] == 5 && seen.data[(size_t)COUNT * DIM - 1] == 6);
	EXPECT_GT(sizeof(float) * DIM * COUNT + 7 * MIB, stats_of(self->map).bytes);
	rowmap_close(reader);
	rowmap_close(plain);
}

/* The first extent grows page by page, while a process counts in it. */
TEST_F(growth, no_store_is_lost_meanwhile)
{
	for (size_t round = 0; round < scaled(40) + 10; round++) {
		struct rowmap *map = create_map("m", OPTIONS(.dim = 64));
		uint64_t *begun = shared_memory(2 * sizeof(*begun)), *grown = begun + 1;
		pid_t counter;

		ASSERT_EQ(1, assign_range(map, 0, 1));
		counter = spawn();
		if (!counter) {
			const volatile float *count = matrix_of(map).data;

			count_up(begun);
			for (uint32_t n = 0; !__atomic_load_n(grown, __ATOMIC_RELAXED); n++) {
				REQUIRE(*count == (float)n);
				set_value(map, 0, 0, (float)(n + 1));
			}
			_exit(0);
		}
		await_count(begun, 1);
		ASSERT_EQ(9000, assign_range(map, 1, 9000));
		count_up(grown);
		ASSERT_EQ(0, await(counter));
		rowmap_close(map);
		ASSERT_EQ(0, rowmap_destroy("m"));
	}
}

#define KILL_DIM 8192
#define KILL_BATCH 8
#define KILL_IDS 1024 /* of each writer, in one map */
#define WRITERS 2

/* A vector of one value, which every type holds. */
static float value_for(uint64_t n)
{
	return (float)(n % 200 + 1);
}

/* Gives ids their rows and then their vectors, from where the last one in this place got to. */
static pid_t start_grower(uint64_t *done, uint64_t first)
{
	static float vectors[KILL_BATCH][KILL_DIM];
	const pid_t pid = spawn();
	struct rowmap *map;

	if (pid)
		return pid;
	map = open_map("m", O_RDWR);
	while (*done < KILL_IDS) {
		uint64_t ids[KILL_BATCH];
		int32_t rows[KILL_BATCH];

		for (size_t i = 0; i < KILL_BATCH; i++) {
			ids[i] = nth_id(first + *done + i);
			for (size_t d = 0; d < KILL_DIM; d++)
				vectors[i][d] = value_for(first + *done + i);
		}
		REQUIRE(rowmap_assign(map, ids, KILL_BATCH, rows) >= 0);
		REQUIRE(!rowmap_set_vectors(map, rows, KILL_BATCH, vectors[0]));
		__atomic_add_fetch(done, KILL_BATCH, __ATOMIC_RELEASE);
	}
	pause();
	_exit(1);
}

static bool has_its_vector(struct rowmap *map, uint64_t n)
{
	static float out[KILL_DIM];

	return rowmap_pool(map, BAGS(.ids = IDS(nth_id(n)), .count = 1), NULL, out) == 1 &&
	       out[0] == value_for(n) && out[KILL_DIM - 1] == value_for(n);
}

/* Fill one map, killing a writer every few batches. Returns the kills. */
static size_t grow_under_kills(CHECKS, struct rowmap *map)
{
	uint64_t *done = shared_memory(WRITERS * sizeof(*done));
	pid_t writers[WRITERS];
	size_t kills = 0;

	for (size_t w = 0; w < WRITERS; w++)
		writers[w] = start_grower(&done[w], w * KILL_IDS);
	for (size_t w = 0; done[0] + done[1] < (uint64_t)WRITERS * KILL_IDS;
	     w = ++kills % WRITERS) {
		const uint64_t before = __atomic_load_n(&done[w], __ATOMIC_ACQUIRE);

		await_count(&done[w], before < KILL_IDS ? before + 1 : before);
		usleep(random_below(500));
		EXPECT_EQ(-SIGKILL, kill_and_await(writers[w]));
		/* Before any repair. */
		EXPECT_TRUE(has_its_vector(map, w * KILL_IDS + done[w] - 1));
		writers[w] = start_grower(&done[w], w * KILL_IDS);
	}
	for (size_t w = 0; w < WRITERS; w++) {
		EXPECT_EQ(-SIGKILL, kill_and_await(writers[w]));
	}
	return kills;
}

TEST_F(growth, killed_writers_lose_no_vector)
{
	const struct rowmap_options *kinds[] = {
		OPTIONS(.dim = KILL_DIM, .optimizer = ROWMAP_OPTIMIZER_NONE),
		OPTIONS(.dim = KILL_DIM, .dtype = ROWMAP_DTYPE_INT8),
	};
	size_t kills = 0, repairs = 0;

	/* On shm, until enough of the kills have struck inside the gate, where a map grows. */
	for (size_t round = 0; round < 2 || (!on_module() && (kills < 100 || repairs < 20));
	     round++) {
		struct rowmap *map = create_map("m", kinds[round % 2]);

		kills += grow_under_kills(_metadata, map);
		ASSERT_EQ(0, rowmap_check(map, NULL));
		ASSERT_EQ(WRITERS * KILL_IDS, stats_of(map).size);
		for (uint64_t n = 0; n < (uint64_t)WRITERS * KILL_IDS; n++) {
			ASSERT_TRUE(has_its_vector(map, n));
		}
		repairs += report_of(map).repairs;
		rowmap_close(map);
		ASSERT_EQ(0, rowmap_destroy("m"));
	}
	TH_LOG("%zu kills, %zu repairs", kills, repairs);
}

/* Its first float is the row's number. */
static size_t fill_until_refused(struct rowmap *map, int *refusal)
{
	size_t n = 0;

	while ((*refusal = assign_one(map, nth_id(n))) == (int)n) {
		set_value(map, (int32_t)n, 0, (float)n);
		n++;
	}
	return n;
}

TEST_F(growth, an_assign_fails_without_memory_and_the_map_is_whole)
{
	size_t n;
	int refusal;

	NEEDS_TMPFS("size=24m");
	self->map = create_map("m", OPTIONS(.dim = 1024, .optimizer = ROWMAP_OPTIMIZER_ADAM));
	n = fill_until_refused(self->map, &refusal);
	EXPECT_EQ(-ENOSPC, refusal);
	EXPECT_LE(1000, n);
	EXPECT_EQ(-ENOSPC, rowmap_set_vectors(self->map, ROWS(100000), 1, vector_of(self->map, 0)));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
	EXPECT_EQ(n, count_in_place(self->map, 0, n + 1));
	for (size_t row = 0; row < n; row++) {
		ASSERT_TRUE(vector_of(self->map, (int32_t)row)[0] == (float)row);
	}
}

/* 64 GiB is far more than a guest has, so it is refused before anything is taken. */
TEST_F(growth, a_row_that_memory_cannot_reach_is_refused)
{
	const int32_t far = 1 << 24;
	int err;

	if (!on_module()) {
		NEEDS_TMPFS("size=24m");
	}
	self->map =
		create_map("m", OPTIONS(.dim = 1024, .max_rows = far + 1, .flags = ROWMAP_GROW));
	EXPECT_EQ(1, assign_range(self->map, 0, 1));
	err = (int)rowmap_put(self->map, IDS(5), 1, &far);
	EXPECT_EQ(on_module() ? -ENOMEM : -ENOSPC, err);
	EXPECT_EQ(1, assign_one(self->map, 5));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

MAP_TEST_MAIN
