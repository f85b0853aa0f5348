// SPDX-License-Identifier: GPL-2.0-only
/* What snapshots and deltas hold, and what is refused. */
#include <limits.h>
#include <sched.h>

#include "support/serving.h"

#include "map/map.h"

MAP_FIXTURE(snapshot);

TEST_F(snapshot, extreme_ids_survive_into_another_backend_and_layout)
{
	const uint64_t ids[] = { 0, INT64_MAX, 1ULL << 63, UINT64_MAX - 1, UINT64_MAX };
	struct rowmap *copy;
	struct saved s;
	int32_t rows[5];

	self->map = create_map("m", NULL);
	EXPECT_EQ(5, rowmap_assign(self->map, ids, 5, rows));
	EXPECT_EQ(0, rowmap_resize(self->map, 5000));
	s = save(self->map, NULL);
	use_shm();
	ASSERT_EQ(0, rowmap_load_fd("copy", s.fd, LOAD(.layout = ROWMAP_LAYOUT_SEPARATE), &copy));
	EXPECT_EQ(5, rowmap_lookup(copy, ids, 5, rows));
	EXPECT_ROWS(rows, 0, 1, 2, 3, 4);
	EXPECT_EQ(stats_of(self->map).fingerprint, stats_of(copy).fingerprint);
	rowmap_close(copy);
}

TEST_F(snapshot, loads_under_a_limit_that_holds_its_rows_and_no_other)
{
	struct saved s;

	self->map = create_map("m", NULL);
	EXPECT_EQ(1000, assign_range(self->map, 0, 1000));
	s = save(self->map, NULL);
	rowmap_close(self->map);
	ASSERT_EQ(0, rowmap_load_fd("n", s.fd, LOAD(.max_rows = 4096), &self->map));
	EXPECT_EQ(-EDOM,
		  rowmap_load_fd("n", s.fd, LOAD(.max_rows = 512, .flags = ROWMAP_REPLACE), NULL));
	EXPECT_EQ(0, rowmap_stale(self->map));
	EXPECT_EQ(1000, count_in_place(self->map, 0, 1000));
	EXPECT_EQ(4096, stats_of(self->map).max_rows);
}

TEST_F(snapshot, any_cut_or_changed_byte_is_refused_and_leaves_nothing)
{
	struct saved s;

	self->map = create_map("m", NULL);
	EXPECT_EQ(20, assign_range(self->map, 0, 20));
	s = save(self->map, NULL);
	for (off_t at = (off_t)s.info.bytes - 1; at >= 0; at--) {
		unsigned char byte;
		int err;

		REQUIRE(pread(s.fd, &byte, 1, at) == 1 &&
			pwrite(s.fd, &(char){ (char)(byte ^ 4) }, 1, at) == 1);
		err = rowmap_load_fd("n", s.fd, NULL, NULL);
		ASSERT_TRUE(err == -EBADE || (at < 12 && (err == -ENOEXEC || err == -ENOPROTOOPT)));
		REQUIRE(pwrite(s.fd, &byte, 1, at) == 1);
	}
	EXPECT_EQ(0, rowmap_load_fd("whole", s.fd, NULL, NULL));
	for (off_t length = (off_t)s.info.bytes - 1; length >= 8; length--) {
		REQUIRE(!ftruncate(s.fd, length));
		ASSERT_EQ(-EBADE, rowmap_load_fd("n", s.fd, NULL, NULL));
	}
	EXPECT_EQ(-ENOENT, try_open("n", O_RDONLY));
}

static int give_way(void *arg, uint64_t done, uint64_t total)
{
	(void)arg, (void)done, (void)total;
	return usleep(1000);
}

/* The writer slides a window along the ids, so every true state is one run of them. */
TEST_F(snapshot, is_a_state_that_the_map_had_while_writers_run)
{
	const size_t window = scaled(200000), stride = 100;
	uint64_t *strides = shared_memory(sizeof(*strides)),
		 *ids = shared_memory((window + stride) * 8);
	int32_t *rows = new_rows(window + stride);
	pid_t writer;

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE));
	for (size_t i = 0; i < window + stride; i++)
		rows[i] = (int32_t)(ids[i] = i);
	ASSERT_EQ(window, rowmap_put(self->map, ids, window, rows));
	for (writer = spawn(); !writer; count_up(strides)) {
		const uint64_t first = *strides * stride;

		for (uint64_t i = first; i < first + stride; i++)
			REQUIRE(assign_one(self->map, i + window) >= 0 &&
				rowmap_erase(self->map, &i, 1) == 1);
	}
	for (int i = 1; i <= 8; i++) {
		struct saved s = { .fd = memfd_create("saved", 0) };
		uint8_t *found = shared_memory(window + stride);
		uint64_t least = UINT64_MAX, most = 0, size;
		struct rowmap *copy;

		await_count(strides, i);
		ASSERT_EQ(0,
			  rowmap_save_fd(self->map, s.fd,
					 SIZED(rowmap_save_options, .progress = give_way), NULL));
		copy = load("copy", &s, ROWMAP_REPLACE);
		size = rowmap_reverse(copy, rows, window + stride, ids, found);
		for (size_t j = 0; j < window + stride; j++) {
			least = found[j] && ids[j] < least ? ids[j] : least;
			most = found[j] && ids[j] > most ? ids[j] : most;
		}
		EXPECT_TRUE(size == window || size == window + 1);
		EXPECT_EQ(size, most - least + 1);
		EXPECT_EQ(0, rowmap_check(copy, NULL));
		rowmap_close(copy);
	}
	EXPECT_EQ(-SIGKILL, kill_and_await(writer));
}

/* Never make these files again: every later release must read them as they are. */
TEST_F(snapshot, of_format_1_still_loads)
{
	const char *top = getenv("top_srcdir");
	struct rowmap_meta meta[ROWMAP_MAX_META];
	struct rowmap_field field;
	struct rowmap_usage usage;
	char path[PATH_MAX], key[32];
	uint16_t payloads[4];
	uint64_t ids[4];
	int32_t rows[4];

	snprintf(path, sizeof(path), "%s/tests/serving/data/format-1.rms", top ? top : ".");
	ASSERT_EQ(0, rowmap_load("m", path, NULL, &self->map));
	EXPECT_EQ(0, rowmap_batch_ids(self->map,
				      BATCH(.count = 4, .bytes = "OsloLinuxRio de JaneiroPlan 9",
					    .offsets = ROWS(0, 4, 9, 23, 29)),
				      ids));
	EXPECT_EQ(3, rowmap_find_payloads(self->map, ids, 4, rows, payloads));
	EXPECT_ROWS(rows, 3, 4, 5, -1);
	EXPECT_EQ(0, memcmp(payloads, (uint16_t[]){ 30, 40, 50, 0 }, sizeof(payloads)));
	EXPECT_EQ(14, rowmap_id_string(self->map, ids[2], key, sizeof(key)));
	EXPECT_EQ(0, memcmp(key, "Rio de Janeiro", 14));
	EXPECT_TRUE(vector_of(self->map, 5)[1] == 5.5F && vector_of(self->map, 0)[0] == -1);
	EXPECT_EQ(0, rowmap_usage(self->map, rows, 1, &usage));
	EXPECT_EQ(3, usage.count);
	EXPECT_EQ(0, rowmap_get_field(self->map, 1, &field));
	EXPECT_STREQ("os", field.name);
	EXPECT_EQ(1, rowmap_get_meta(self->map, meta));
	EXPECT_STREQ("7", meta[0].value);
	EXPECT_EQ(0, rowmap_lookup(self->map, &ids[3], 1, rows));
	EXPECT_EQ(1, rows[0]);
	EXPECT_EQ(0x8bad194ae30e2c98, stats_of(self->map).fingerprint);

	snprintf(path, sizeof(path), "%s/tests/serving/data/format-1.delta", top ? top : ".");
	ASSERT_EQ(0, rowmap_apply(self->map, path));
	EXPECT_EQ(3, rowmap_find(self->map, ids, 4, rows));
	EXPECT_ROWS(rows, -1, 4, 5, 6);
	EXPECT_TRUE(vector_of(self->map, 4)[0] == 9);
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

MAP_FIXTURE(delta);

TEST_F(delta, carries_evictions_reused_rows_and_vectors)
{
	struct saved base, first, second;
	struct rowmap *replica;
	uint32_t generation;
	uint64_t id;
	int32_t row;

	self->map = create_map("m", OPTIONS(.max_rows = 2, .dim = 1, .evict = ROWMAP_EVICT_LRU));
	EXPECT_EQ(2, assign_range(self->map, 0, 2));
	base = save(self->map, NULL);
	replica = load("replica", &base, ROWMAP_REPLICA);
	EXPECT_EQ(0, save(self->map, &base).info.changes);
	EXPECT_EQ(1, rowmap_evict(self->map, ROWMAP_EVICT_AGE, 0, 1, &id, &row));
	first = save(self->map, &base);
	EXPECT_EQ(row, assign_one(self->map, 7));
	EXPECT_EQ(2, rowmap_sgd(self->map, BAGS(.ids = IDS(7, nth_id(1)), .count = 2),
				(float[]){ 1, 2 }, -1));
	second = save(self->map, &first);

	EXPECT_EQ(-ENOLINK, rowmap_apply_fd(replica, second.fd));
	EXPECT_EQ(-EXDEV, rowmap_apply_fd(self->map, first.fd));
	EXPECT_EQ(0, rowmap_apply_fd(replica, first.fd));
	EXPECT_EQ(-1, row_of(replica, id));
	EXPECT_EQ(0, rowmap_apply_fd(replica, second.fd));
	EXPECT_EQ(0, rowmap_apply_fd(replica, second.fd));
	EXPECT_EQ(0, rowmap_apply_fd(replica, first.fd));
	EXPECT_EQ(row, row_of(replica, 7));
	EXPECT_TRUE(*vector_of(replica, 0) == 1 && *vector_of(replica, 1) == 2);
	EXPECT_EQ(0, rowmap_generations(replica, &row, 1, &generation));
	EXPECT_EQ(2, generation);
	EXPECT_EQ(-EREMOTE, assign_one(replica, 8));
	rowmap_close(replica);
}

TEST_F(delta, is_refused_at_the_gate_by_a_map_with_changes_of_its_own)
{
	struct rowmap_origin origin = { .sequence = 9, .flags = ROWMAP_ORIGIN_BEGIN };
	struct rowmap_request begin = { .op = ROWMAP_OP_ORIGIN, .data = (uintptr_t)&origin };
	struct rowmap *copy;
	struct saved base;

	self->map = create_map("m", NULL);
	base = save(self->map, NULL);
	copy = load("copy", &base, 0);
	EXPECT_EQ(0, assign_one(copy, 5));
	EXPECT_EQ(-ENOTEMPTY, rm_run(copy, &begin));
	EXPECT_EQ(1, assign_one(copy, 6));
	rowmap_close(copy);
}

TEST_F(delta, grows_with_the_changes_and_not_with_the_map)
{
	const size_t n = scaled(400000);
	struct saved base;

	self->map = create_map("m", NULL);
	EXPECT_EQ(n, assign_range(self->map, 0, n));
	base = save(self->map, NULL);
	EXPECT_EQ(1, erase_range(self->map, n / 2, 1));
	EXPECT_EQ(1, assign_range(self->map, n, 1));
	EXPECT_GT(1024, save(self->map, &base).info.bytes);
}

TEST_F(delta, cut_short_by_a_kill_is_finished_by_repeating_it)
{
	const size_t n = scaled(100000);
	struct saved last, next;
	struct rowmap *replica;

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE));
	EXPECT_EQ(n, assign_range(self->map, 0, n));
	last = save(self->map, NULL);
	replica = load("replica", &last, ROWMAP_REPLICA);
	for (size_t i = 0; i < 5; i++, last = next) {
		const uint64_t before = stats_of(replica).fingerprint;
		pid_t applier;

		/* Half of the ids stay, but move to other rows. */
		ASSERT_EQ(n, erase_range(self->map, i * n / 2, n));
		ASSERT_EQ(n, assign_range(self->map, (i + 1) * n / 2, n));
		next = save(self->map, &last);
		applier = spawn();
		if (!applier)
			_exit(-rowmap_apply_fd(replica, next.fd));
		while (stats_of(replica).fingerprint == before)
			sched_yield();
		usleep(random_below(2000));
		kill_and_await(applier);
		ASSERT_EQ(0, rowmap_apply_fd(replica, next.fd));
		ASSERT_EQ(stats_of(self->map).fingerprint, stats_of(replica).fingerprint);
		ASSERT_EQ(0, rowmap_check(replica, NULL));
	}
	rowmap_close(replica);
}

MAP_TEST_MAIN
