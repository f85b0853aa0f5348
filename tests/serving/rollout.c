// SPDX-License-Identifier: GPL-2.0-only
/* Start-up, sealing, and swapping one version for another. */
#include "support/serving.h"

#define WORKERS 16
#define N 1000

MAP_FIXTURE(rollout);

/* Version v gives nth_id(i) the row v * N + i, and says so. */
static struct saved make_version(int version)
{
	struct rowmap *map =
		create_map("stage", OPTIONS(.flags = ROWMAP_UNNAMED, .reserved_rows = version * N));
	struct saved s;

	REQUIRE(assign_range(map, 0, N) == N &&
		!rowmap_set_meta(map, "version", version ? "1" : "0"));
	s = save(map, NULL);
	rowmap_close(map);
	return s;
}

static int hang(void *loaders, uint64_t done, uint64_t total)
{
	(void)total;
	if (!done)
		return 0;
	count_up(loaders);
	return pause();
}

static int note_work(void *worked, uint64_t done, uint64_t total)
{
	(void)done, (void)total;
	*(bool *)worked = true;
	return 0;
}

TEST_F(rollout, sixteen_workers_race_and_the_one_loading_is_killed)
{
	const struct saved s = make_version(0), other = make_version(1);
	uint64_t *counts = shared_memory(3 * sizeof(*counts));
	uint64_t *hung = &counts[0], *started = &counts[1], *loaders = &counts[2];
	pid_t workers[WORKERS];

	workers[0] = spawn();
	if (!workers[0])
		_exit(rowmap_load_fd("m", s.fd,
				     LOAD(.flags = ROWMAP_IF_ABSENT, .progress = hang, .arg = hung),
				     NULL));
	await_count(hung, 1);
	for (int i = 1; i < WORKERS; i++) {
		bool worked = false;

		workers[i] = spawn();
		if (workers[i])
			continue;
		count_up(started);
		REQUIRE(!rowmap_load_fd(
			"m", s.fd,
			LOAD(.flags = ROWMAP_IF_ABSENT, .progress = note_work, .arg = &worked),
			&self->map));
		if (worked)
			count_up(loaders);
		_exit(count_in_place(self->map, 0, N) != N || rowmap_stale(self->map));
	}
	await_count(started, WORKERS - 1);
	EXPECT_EQ(-ENOENT, try_open("m", O_RDONLY));
	EXPECT_EQ(-SIGKILL, kill_and_await(workers[0]));
	for (int i = 1; i < WORKERS; i++) {
		EXPECT_EQ(0, await(workers[i]));
	}
	EXPECT_EQ(1, *loaders);
	EXPECT_EQ(-EEXIST, rowmap_load_fd("m", other.fd, LOAD(.flags = ROWMAP_IF_ABSENT), NULL));
}

/* A request is many calls, and all must answer for the version that the map names. */
static void serve(uint64_t *requests)
{
	struct rowmap_meta meta[ROWMAP_MAX_META];
	struct rowmap *map = open_map("m", O_RDONLY);
	const uint64_t *ids = nth_ids(0, N);
	int32_t rows[N];

	for (;;) {
		size_t version;

		if (rowmap_stale(map)) {
			rowmap_close(map);
			map = open_map("m", O_RDONLY);
		}
		REQUIRE(rowmap_get_meta(map, meta) == 1);
		version = meta[0].value[0] - '0';
		for (size_t i = 0; i < N; i += 100)
			rowmap_lookup(map, ids + i, 100, rows + i);
		REQUIRE(count_ascending(rows, N, version * N) == N);
		count_up(&requests[version]);
	}
}

TEST_F(rollout, out_and_back_under_load_with_no_request_mixing_versions)
{
	const struct saved versions[] = { make_version(0), make_version(1) };
	uint64_t(*requests)[2] = shared_memory(3 * sizeof(*requests));
	pid_t workers[3];

	ASSERT_EQ(0, rowmap_load_fd("m", versions[0].fd, LOAD(.flags = ROWMAP_SEAL), NULL));
	for (int i = 0; i < 3; i++)
		if (!(workers[i] = spawn()))
			serve(requests[i]);
	for (int turn = 1; turn <= 20; turn++) {
		ASSERT_EQ(0, rowmap_load_fd("m", versions[turn % 2].fd,
					    LOAD(.flags = ROWMAP_SEAL | ROWMAP_REPLACE), NULL));
		for (int i = 0; i < 3; i++)
			await_count(&requests[i][turn % 2],
				    __atomic_load_n(&requests[i][turn % 2], __ATOMIC_RELAXED) + 2);
	}
	for (int i = 0; i < 3; i++) {
		EXPECT_EQ(-SIGKILL, kill_and_await(workers[i]));
	}
}

VIA_FIXTURE(seal);

TEST_F(seal, refuses_every_write_through_a_handle_that_was_open)
{
	struct rowmap_matrix m;
	int32_t row;

	self->map = create_map("m", OPTIONS(.max_rows = 9, .dim = 1, .flags = ROWMAP_COUNTS));
	EXPECT_EQ(0, assign_one(self->map, 1));
	EXPECT_EQ(0, rowmap_seal(self->map));
	EXPECT_EQ(-EROFS, RUN(ASSIGN, IDS(2), 1, &row));
	EXPECT_EQ(-EROFS, RUN(ERASE, IDS(1), 1, NULL));
	EXPECT_EQ(-EROFS, rowmap_put(self->map, IDS(2), 1, ROWS(5)));
	EXPECT_EQ(-EROFS, rowmap_evict(self->map, ROWMAP_EVICT_AGE, 0, 1, &(uint64_t){ 0 }, &row));
	EXPECT_EQ(-EROFS, rowmap_set_meta(self->map, "a", "b"));
	EXPECT_EQ(-EROFS, rowmap_set_unknown(self->map, 0, 5, 1));
	EXPECT_EQ(-EROFS,
		  rowmap_sgd(self->map, BAGS(.ids = IDS(1), .count = 1), (float[]){ 1 }, 1));
	EXPECT_EQ(0, rowmap_vectors(self->map, &m));
	EXPECT_EQ(1, RUN(LOOKUP, IDS(1), 1, &row));
	EXPECT_EQ(1, save(self->map, NULL).info.size);
}

MAP_TEST_MAIN
