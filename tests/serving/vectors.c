// SPDX-License-Identifier: GPL-2.0-only
/* Vectors, pooling and updates. tests/python/test_torch.py holds the same against PyTorch. */
#include "support/serving.h"

#define OFFSETS(...) ((const int64_t[]){ __VA_ARGS__ })

MAP_FIXTURE(vectors);

/* Small whole numbers, so that any order of adding gives the same sum. */
TEST_F(vectors, pooling_is_exact_in_every_dimension)
{
	enum {
		ROWS = 50,
		COUNT = 3000,
		BAGS = 6,
		MAX_DIM = 140
	};
	const int64_t offsets[BAGS + 1] = { 0, 0, 1, 4, 4, 2900, COUNT };
	static float matrix[ROWS][MAX_DIM], weights[COUNT], wanted[BAGS][MAX_DIM];
	static uint64_t ids[COUNT];

	self->map = create_map("m", NULL);
	EXPECT_EQ(ROWS, assign_range(self->map, 0, ROWS));
	for (size_t i = 0; i < (size_t)ROWS * MAX_DIM; i++)
		matrix[i / MAX_DIM][i % MAX_DIM] = (float)random_below(100);
	for (int64_t i = 0, bag = 0; i < COUNT; i++) {
		const uint64_t row = random_below(ROWS + 10);

		ids[i] = nth_id(row);
		weights[i] = (float)random_below(5) - 2;
		while (offsets[bag + 1] <= i)
			bag++;
		for (size_t d = 0; row < ROWS && d < MAX_DIM; d++)
			wanted[bag][d] += weights[i] * matrix[row][d];
	}
	for (size_t dim = 1; dim <= MAX_DIM; dim += on_module() ? 23 : 1) {
		float *out = malloc(BAGS * dim * sizeof(*out));
		ssize_t found =
			rowmap_pool(self->map,
				    BAGS(.ids = ids, .count = COUNT, .offsets = offsets,
					 .bags = BAGS, .weights = weights),
				    &(struct rowmap_matrix){ matrix[0], ROWS, dim, MAX_DIM }, out);

		EXPECT_LT(COUNT / 2, found);
		for (size_t i = 0; i < BAGS * dim; i++)
			REQUIRE(out[i] == wanted[i / dim][i % dim]);
		free(out);
	}
}

TEST_F(vectors, bad_bags_and_missing_features_are_refused)
{
	float out[2] = { 7, 7 }, one = 1;

	self->map = create_map("m", NULL);
	EXPECT_EQ(2, assign_range(self->map, 0, 2));
	EXPECT_EQ(-ENOTSUP, rowmap_pool(self->map, BAGS(.ids = IDS(1), .count = 1), NULL, out));
	EXPECT_EQ(-EINVAL, rowmap_pool(self->map,
				       BAGS(.ids = IDS(1), .count = 1, .offsets = OFFSETS(0, 2, 1),
					    .bags = 2),
				       &(struct rowmap_matrix){ &one, 1, 1, 1 }, out));
	EXPECT_TRUE(out[0] == 7 && out[1] == 7);
	EXPECT_EQ(-EDOM, rowmap_pool(self->map, BAGS(.ids = IDS(nth_id(1)), .count = 1),
				     &(struct rowmap_matrix){ &one, 1, 1, 1 }, out));
}

TEST_F(vectors, a_new_one_depends_only_on_its_id_and_the_seed)
{
	const struct rowmap_options *opts =
		OPTIONS(.max_rows = 9, .dim = 1000, .init_scale = 0.5F, .init_seed = 3);
	struct rowmap *other;
	float sum = 0, squares = 0;

	self->map = create_map("m", opts);
	use_shm();
	other = create_map("other", opts);
	EXPECT_EQ(0, assign_one(self->map, 7));
	EXPECT_EQ(0, assign_one(other, 8));
	EXPECT_EQ(1, assign_one(other, 7));
	for (size_t i = 0; i < 1000; i++) {
		const float x = vector_of(self->map, 0)[i];

		REQUIRE(x == vector_of(other, 1)[i] && x != vector_of(other, 0)[i] &&
			x * x <= 0.25F);
		sum += x;
		squares += x * x;
	}
	EXPECT_TRUE(sum * sum < 30 * 30 && squares > 70 && squares < 97);
	rowmap_close(other);
}

TEST_F(vectors, a_reader_sees_writes_and_cannot_make_any)
{
	struct rowmap *reader;
	struct rowmap_matrix m;

	self->map = create_map("m", OPTIONS(.max_rows = 9, .dim = 2));
	reader = open_map("m", O_RDONLY);
	EXPECT_EQ(0, rowmap_vectors(reader, &m));
	set_value(self->map, 8, 1, 5);
	EXPECT_TRUE(vector_of(reader, 8)[1] == 5);
	EXPECT_EQ(-1, mprotect((void *)m.data, 4096, PROT_READ | PROT_WRITE));
	EXPECT_EQ(-EBADF,
		  rowmap_sgd(reader, BAGS(.ids = IDS(1), .count = 1), (float[]){ 1, 1 }, 1));
	EXPECT_EQ(-EDOM, rowmap_set_vectors(self->map, ROWS(9), 1, (float[]){ 1, 1 }));
	rowmap_close(reader);
}

/* Each id's vector is its own, and a writer keeps passing the rows on with no grace period. */
TEST_F(vectors, pooling_never_gives_the_vector_of_a_rows_next_owner)
{
	enum {
		N = 64,
		DIM = 2048
	};
	static float wanted[N], out[N][DIM];
	uint64_t *first = shared_memory(sizeof(*first));
	struct rowmap *twin;
	pid_t writer;

	self->map = create_map("m", OPTIONS(.max_rows = N, .dim = DIM, .init_scale = 1,
					    .evict = ROWMAP_EVICT_AGE));
	twin = create_map("twin", OPTIONS(.max_rows = N, .dim = 1, .init_scale = 1,
					  .evict = ROWMAP_EVICT_AGE));
	writer = spawn();
	if (!writer)
		for (;; count_up(first))
			assign_one(self->map, *first + N);
	for (size_t round = 0; round < scaled(3000); round++) {
		const uint64_t start = __atomic_load_n(first, __ATOMIC_RELAXED);
		uint64_t ids[N];
		int32_t rows[N];

		for (size_t i = 0; i < N; i++)
			ids[i] = start + N - i;
		rowmap_pool(self->map, BAGS(.ids = ids, .count = N), NULL, out[0]);
		REQUIRE(rowmap_erase(twin, ids, N) >= 0 && rowmap_assign(twin, ids, N, rows) == N);
		rowmap_pool(twin, BAGS(.ids = ids, .count = N), NULL, wanted);
		for (size_t i = 0; i < N; i++)
			REQUIRE(out[i][0] == wanted[i] || out[i][0] == 0);
	}
	EXPECT_EQ(-SIGKILL, kill_and_await(writer));
	rowmap_close(twin);
}

/* One long bag, of which some id loses its row during every pass. */
TEST_F(vectors, pooling_ends_however_fast_ids_move)
{
	enum {
		N = 512,
		DIM = 4096
	};
	const size_t count = scaled(200000);
	uint64_t *moves = shared_memory(sizeof(*moves));
	uint64_t *ids = malloc(count * sizeof(*ids));
	static float out[DIM];
	pid_t writer;

	self->map = create_map("m", OPTIONS(.max_rows = N, .dim = DIM, .evict = ROWMAP_EVICT_AGE));
	for (size_t i = 0; i < count; i++)
		ids[i] = i % (N + 1);
	writer = spawn();
	if (!writer)
		for (;; count_up(moves))
			assign_one(self->map, *moves % (N + 1));
	await_count(moves, 2 * N);
	/* A writer that is fast enough leaves none found. */
	EXPECT_LE(0, rowmap_pool(self->map,
				 BAGS(.ids = ids, .count = count, .offsets = OFFSETS(0, count),
				      .bags = 1),
				 NULL, out));
	EXPECT_EQ(-SIGKILL, kill_and_await(writer));
	free(ids);
}

TEST_F(vectors, racing_updaters_lose_no_step)
{
	enum {
		WORKERS = 3,
		REPEATS = 1000
	};
	const size_t rounds = scaled(2000);
	static const uint64_t ids[REPEATS];
	uint64_t *ready = shared_memory(sizeof(*ready));
	pid_t workers[WORKERS];

	self->map = create_map("m", OPTIONS(.max_rows = 2, .dim = 3, .reserved_rows = 1));
	EXPECT_EQ(1, assign_one(self->map, 0));
	for (int w = 0; w < WORKERS; w++) {
		workers[w] = spawn();
		if (workers[w])
			continue;
		count_up(ready);
		await_count(ready, WORKERS);
		for (size_t i = 0; i < rounds; i++)
			rowmap_sgd(self->map,
				   BAGS(.ids = ids, .count = REPEATS,
					.offsets = OFFSETS(0, REPEATS), .bags = 1),
				   (float[]){ 1, 1, 1 }, -1);
		_exit(0);
	}
	for (int w = 0; w < WORKERS; w++) {
		EXPECT_EQ(0, await(workers[w]));
	}
	for (int i = 0; i < 3; i++) {
		EXPECT_EQ(rounds * WORKERS * REPEATS, (size_t)vector_of(self->map, 1)[i]);
	}
}

MAP_TEST_MAIN
