// SPDX-License-Identifier: GPL-2.0-only
/* Restores and imports are all or nothing, and a loaded map behaves as the saved one did. */
#include <sched.h>

#include "core/admin/admin.h"
#include "map/map.h"
#include "support/serving.h"

#define DIM 4
#define NO_GRACE ROWMAP_HAS_GRACE

/* The ids from number @first on have rows from @first_row on, and vectors that start with their number. */
static struct rowmap *build_map(const char *name, uint64_t first, size_t count, int32_t first_row,
				const struct rowmap_options *options)
{
	struct rowmap *map = create_map(name, options);
	float(*vectors)[DIM] = shared_memory(count * sizeof(*vectors));
	int32_t *rows = new_rows(count);

	for (size_t i = 0; i < count; i++) {
		rows[i] = first_row + (int32_t)i;
		vectors[i][0] = (float)(first + i + 1);
	}
	REQUIRE(rowmap_put(map, nth_ids(first, count), count, rows) == (ssize_t)count);
	REQUIRE(!rowmap_set_vectors(map, rows, count, vectors[0]));
	return map;
}

/* How many of those ids are present. Each must have its own vector. */
static size_t count_with_vectors(struct rowmap *map, uint64_t first, size_t count)
{
	size_t found = 0;

	for (size_t i = first; i < first + count; i++) {
		float vector[DIM];

		if (rowmap_pool(map, BAGS(.ids = IDS(nth_id(i)), .count = 1), NULL, vector)) {
			REQUIRE(vector[0] == (float)(i + 1));
			found++;
		}
	}
	return found;
}

MAP_FIXTURE(transactions);

/* Each round frees one more page, until the restore or the import has enough. */
TEST_F(transactions, that_lack_memory_change_nothing)
{
	const size_t count = 30000, step_bytes = 64 * KIB;
	struct rowmap *source;
	struct saved snapshot;

	NEEDS_TMPFS("size=32m");
	source = build_map("source", 1000, count, 100, OPTIONS(.dim = DIM));
	snapshot = save(source, NULL);
	for (int is_import = 0; is_import < 2; is_import++) {
		struct rowmap *map =
			build_map("m", 0, 100, is_import ? 0 : 100, OPTIONS(.dim = DIM));
		const uint64_t fingerprint = stats_of(map).fingerprint;
		const int filler = hoard();
		size_t failure_count = 0;
		ssize_t result;

		while ((result = is_import ? rowmap_import(map, source, NULL) :
					     rowmap_restore_fd(map, snapshot.fd)) == -ENOSPC) {
			ASSERT_EQ(fingerprint, stats_of(map).fingerprint);
			ASSERT_EQ(100, count_with_vectors(map, 0, 100));
			ASSERT_EQ(0, stats_of(map).incomplete);
			ASSERT_EQ(0, ftruncate(filler, lseek(filler, 0, SEEK_END) - step_bytes));
			failure_count++;
		}
		EXPECT_EQ(is_import ? count : 0, result);
		EXPECT_LT(10, failure_count);
		EXPECT_EQ(count, count_with_vectors(map, 1000, count));
		EXPECT_EQ(0, rowmap_check(map, NULL));
		close(filler);
		rowmap_close(map);
		ASSERT_EQ(0, rowmap_destroy("m"));
	}
	rowmap_close(source);
}

/* The tombstones and the new ids together exceed any capacity, so the table is rebuilt twice. */
TEST_F(transactions, replace_every_key_of_a_full_map)
{
	const size_t count = scaled(40000);
	const struct rowmap_options *options = OPTIONS(.dim = DIM, .max_rows = count);
	struct rowmap *source = build_map("source", count, count, 0, options);

	self->map = build_map("m", 0, count, 0, options);
	EXPECT_EQ(0, rowmap_restore_fd(self->map, save(source, NULL).fd));
	EXPECT_EQ(count, count_with_vectors(self->map, 0, 2 * count));
	EXPECT_EQ(stats_of(source).fingerprint, stats_of(self->map).fingerprint);
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
	rowmap_close(source);
}

static ssize_t run_change(struct rowmap *map, struct rowmap *source, int snapshot_fd)
{
	return snapshot_fd < 0 ? rowmap_import(map, source, NULL) :
				 rowmap_restore_fd(map, snapshot_fd);
}

/* Returns a child that is stopped with only some of the @source's keys in the new map "m". */
static pid_t stop_in_change(struct rowmap **map, struct rowmap *source, int snapshot_fd)
{
	for (;;) {
		pid_t child;

		*map = create_map("m", OPTIONS(.dim = source->table.config.dim));
		child = spawn();
		if (!child)
			_exit(run_change(*map, source, snapshot_fd) < 0);
		while (!stats_of(*map).size)
			sched_yield();
		usleep(random_below(1000));
		REQUIRE(!kill(child, SIGSTOP));
		REQUIRE(!waitid(P_PID, child, &(siginfo_t){}, WSTOPPED | WEXITED | WNOWAIT));
		if (stats_of(*map).size < stats_of(source).size)
			return child;
		kill_and_await(child);
		rowmap_close(*map);
		REQUIRE(!rowmap_destroy("m"));
	}
}

TEST_F(transactions, that_are_killed_close_the_map_until_they_are_run_again)
{
	const size_t count = scaled(400000);
	struct rowmap *source = build_map("source", 0, count, 0, OPTIONS(.dim = DIM));
	struct rowmap *other = build_map("other", count, 1, (int32_t)count, OPTIONS(.dim = DIM));
	const int snapshot_fds[] = { -1, save(source, NULL).fd };

	for (size_t i = 0; i < 2; i++) {
		struct rowmap *map;
		const pid_t child = stop_in_change(&map, source, snapshot_fds[i]);

		rowmap_set_timeout(map, 20);
		EXPECT_EQ(-ETIMEDOUT, assign_one(map, 7));
		EXPECT_EQ(-SIGKILL, kill_and_await(child));
		EXPECT_GT(count, count_with_vectors(map, 0, count));
		EXPECT_EQ(-EREMOTE, assign_one(map, 7));
		EXPECT_TRUE(!!strstr(rowmap_cause(-EREMOTE), "interrupted"));
		EXPECT_EQ(-EREMOTE, erase_range(map, 0, 1));
		EXPECT_EQ(-EREMOTE, rowmap_save(map, "/dev/null", NULL, NULL));
		EXPECT_EQ(-EREMOTE, rowmap_import(map, other, NULL));
		EXPECT_EQ(1, stats_of(map).incomplete);

		EXPECT_LE(0, run_change(map, source, snapshot_fds[i]));
		EXPECT_EQ(count, count_with_vectors(map, 0, count));
		EXPECT_EQ(count, assign_one(map, 7));
		EXPECT_EQ(0, rowmap_check(map, NULL));
		rowmap_close(map);
		ASSERT_EQ(0, rowmap_destroy("m"));
	}
	rowmap_close(other);
	rowmap_close(source);
}

/* A kill may come between any two stores of a put, and the next run must not see a conflict. */
TEST_F(transactions, can_be_run_again_wherever_they_were_killed)
{
	const size_t count = scaled(100000);
	struct rowmap *source = create_map("source", NULL);

	ASSERT_EQ(count, assign_range(source, 0, count));
	for (size_t round = 0; round < scaled(120); round++) {
		struct rowmap *map;

		kill_and_await(stop_in_change(&map, source, -1));
		ASSERT_LE(0, rowmap_import(map, source, NULL));
		EXPECT_EQ(stats_of(source).fingerprint, stats_of(map).fingerprint);
		rowmap_close(map);
		ASSERT_EQ(0, rowmap_destroy("m"));
	}
	rowmap_close(source);
}

TEST_F(transactions, that_are_killed_before_they_write_leave_the_map_open)
{
	const size_t count = scaled(400000);
	struct rowmap *source = build_map("source", 0, count, 0, OPTIONS(.dim = DIM));

	self->map = build_map("m", count, 1, (int32_t)count - 1, OPTIONS(.dim = DIM));
	for (int32_t i = 0; i < 2; i++) {
		do {
			const pid_t child = spawn();

			while (!child && rowmap_import(self->map, source, NULL) == -EADDRINUSE)
				;
			REQUIRE(child);
			while (!rm_get_transaction_kind(&self->map->table))
				sched_yield();
			kill_and_await(child);
		} while (!rm_get_transaction_kind(&self->map->table));
		EXPECT_EQ(0, stats_of(self->map).incomplete);
		EXPECT_EQ(1 + i, save(self->map, NULL).info.size);
		if (i)
			EXPECT_EQ(-EADDRINUSE, rowmap_import(self->map, source, NULL));
		EXPECT_EQ(count + i, assign_one(self->map, 7 + i));
	}
	rowmap_close(source);
}

TEST_F(transactions, make_writers_and_savers_wait)
{
	const size_t count = scaled(400000);
	struct rowmap *source = build_map("source", 0, count, 0, OPTIONS(.dim = DIM));
	const pid_t importer = stop_in_change(&self->map, source, -1);
	pid_t writer, saver;

	writer = spawn();
	if (!writer)
		_exit(run_via(VIA_RING, ASSIGN, self->map, IDS(7), 1, new_rows(1)) != 1);
	saver = spawn();
	if (!saver)
		_exit(save(self->map, NULL).info.size < count);
	usleep(50000);
	EXPECT_EQ(-1, row_of(self->map, 7));
	EXPECT_EQ(0, kill(importer, SIGCONT));
	EXPECT_EQ(0, await(importer) | await(writer) | await(saver));
	EXPECT_EQ(count, row_of(self->map, 7));
	rowmap_close(source);
}

TEST_F(transactions, an_import_with_a_conflict_changes_nothing)
{
	struct rowmap *source = build_map("source", 0, 5000, 0, OPTIONS(.dim = DIM));
	int32_t row;

	self->map = build_map("m", 9000, 1, 4999, OPTIONS(.dim = DIM));
	EXPECT_EQ(-EADDRINUSE, rowmap_import(self->map, source, &row));
	EXPECT_EQ(4999, row);
	ASSERT_EQ(0, rowmap_hold(self->map, NULL));
	ASSERT_EQ(1, erase_range(self->map, 9000, 1));
	EXPECT_EQ(-EADDRINUSE, rowmap_import(self->map, source, &row));
	EXPECT_TRUE(!stats_of(self->map).size && !*vector_of(self->map, 0));
	ASSERT_EQ(0, rowmap_release(self->map, ROWMAP_END_HOLD));
	EXPECT_EQ(5000, rowmap_import(self->map, source, &row));
	EXPECT_EQ(5000, count_with_vectors(self->map, 0, 5000));
	rowmap_close(source);
}

/* Supplies ones, and fails at the call that *@arg counts down to. */
static size_t read_ones(void *arg, size_t index, size_t count, float *vectors)
{
	(void)index;
	for (size_t i = 0; i < count * DIM; i++)
		vectors[i] = 1;
	return --*(int *)arg ? count : 0;
}

TEST_F(transactions, an_import_of_vectors_is_complete_or_closes_the_map)
{
	const size_t count = 2 * ROWMAP_MAX_DIM; /* two calls in each pass */

	self->map = build_map("m", 0, 1, 0, OPTIONS(.dim = DIM));
	set_value(self->map, 0, 0, 9);
	EXPECT_EQ(-ECANCELED, rowmap_import_vectors(self->map, 0, count, read_ones, &(int){ 2 }));
	EXPECT_TRUE(*vector_of(self->map, 0) == 9 && !stats_of(self->map).incomplete);
	EXPECT_EQ(-ECANCELED, rowmap_import_vectors(self->map, 0, count, read_ones, &(int){ 4 }));
	EXPECT_EQ(-EREMOTE, assign_one(self->map, 7));
	EXPECT_EQ(-EREMOTE, rowmap_import_vectors(self->map, 0, 1, read_ones, &(int){ 9 }));
	EXPECT_EQ(0, rowmap_import_vectors(self->map, 0, count, read_ones, &(int){ 9 }));
	EXPECT_EQ(1, assign_one(self->map, 7));
	EXPECT_TRUE(*vector_of(self->map, 0) == 1 && *vector_of(self->map, 1) == 1);
}

/* Imports ones over all rows, once, when the save has written some of them. */
static int import_during_save(void *arg, uint64_t done, uint64_t total)
{
	struct rowmap *map = arg;

	if (done && done < total && *vector_of(map, 1) != 1)
		REQUIRE(!rowmap_import_vectors(map, 0, stats_of(map).size, read_ones, &(int){ 0 }));
	return 0;
}

TEST_F(transactions, are_wholly_in_a_save_that_they_overlap)
{
	const size_t count = 50000;
	const int fd = memfd_create("snapshot", 0);
	struct rowmap *copies[2];
	struct saved snapshot = { .fd = fd };

	self->map = build_map("m", 0, count, 0, OPTIONS(.dim = DIM));
	ASSERT_EQ(0, rowmap_save_fd(self->map, fd,
				    &(struct rowmap_save_options){
					    .size = sizeof(struct rowmap_save_options),
					    .progress = import_during_save,
					    .arg = self->map },
				    NULL));
	copies[0] = load("loaded", &snapshot, 0);
	copies[1] = build_map("restored", 1, count, 0, OPTIONS(.dim = DIM));
	ASSERT_EQ(0, rowmap_restore_fd(copies[1], fd));
	for (size_t i = 0; i < 2; i++) {
		for (int32_t row = 0; row < (int32_t)count; row++)
			REQUIRE(*vector_of(copies[i], row) == 1);
		EXPECT_EQ(stats_of(self->map).fingerprint, stats_of(copies[i]).fingerprint);
		rowmap_close(copies[i]);
	}
}

/* In the second pass, which has the lock: leaves a child that lives until the pipe is closed. */
static size_t fork_and_die(void *arg, size_t index, size_t count, float *vectors)
{
	static int call_count;
	const int *pipe_fds = arg;

	if (call_count++) {
		if (!fork() && !close(pipe_fds[1]))
			_exit((int)read(pipe_fds[0], vectors, 1));
		_exit(0);
	}
	return read_ones(&(int){ 0 }, index, count, vectors);
}

TEST_F(transactions, are_not_kept_locked_by_a_child_of_their_dead_owner)
{
	int pipe_fds[2];
	pid_t owner;

	self->map = build_map("m", 0, 1, 0, OPTIONS(.dim = DIM));
	rowmap_set_timeout(self->map, 2000);
	ASSERT_EQ(0, pipe(pipe_fds));
	owner = spawn();
	if (!owner)
		_exit(rowmap_import_vectors(self->map, 0, 1, fork_and_die, pipe_fds) ?: 1);
	EXPECT_EQ(0, await(owner));
	EXPECT_EQ(0, rowmap_import_vectors(self->map, 0, 1, read_ones, &(int){ 0 }));
	close(pipe_fds[1]);
}

TEST_F(transactions, a_killed_put_keeps_vectors_that_were_set_before)
{
	const size_t count = scaled(100000);
	const uint64_t *ids = nth_ids(0, count);
	int32_t *rows = new_rows(count);

	for (size_t i = 0; i < count; i++)
		rows[i] = (int32_t)i;
	for (size_t round = 0; round < scaled(60); round++) {
		struct rowmap *map = build_map("m", count, 1, (int32_t)count, OPTIONS(.dim = DIM));
		pid_t child;

		ASSERT_EQ(0, rowmap_import_vectors(map, 0, count, read_ones, &(int){ 0 }));
		child = spawn();
		if (!child)
			_exit(rowmap_put(map, ids, count, rows) < 0);
		while (stats_of(map).size == 1)
			sched_yield();
		usleep(random_below(500));
		kill_and_await(child);
		ASSERT_LE(0, rowmap_put(map, ids, count, rows));
		for (size_t i = 0; i < count; i++)
			REQUIRE(*vector_of(map, rows[i]) == 1);
		rowmap_close(map);
		ASSERT_EQ(0, rowmap_destroy("m"));
	}
}

TEST_F(transactions, a_restore_keeps_what_it_does_not_name_and_raises_generations)
{
	struct rowmap *source = build_map("source", 100, 1, 2, OPTIONS(.dim = DIM));
	uint32_t generation;

	self->map = build_map("m", 0, 4, 0, OPTIONS(.dim = DIM));
	set_value(source, 1, 0, -1);
	EXPECT_EQ(0, rowmap_restore_fd(self->map, save(source, NULL).fd));
	EXPECT_EQ(3, count_with_vectors(self->map, 0, 4));
	EXPECT_EQ(1, count_with_vectors(self->map, 100, 1));
	EXPECT_EQ(0, rowmap_generations(self->map, ROWS(2), 1, &generation));
	EXPECT_EQ(2, generation);
	rowmap_close(source);
}

TEST_F(transactions, a_restore_puts_no_key_in_a_row_that_unknown_ids_share)
{
	struct rowmap *with_key = build_map("with_key", 0, 1, 1, OPTIONS(.dim = DIM));

	self->map = create_map("m", OPTIONS(.dim = DIM));
	ASSERT_EQ(0, rowmap_set_unknown(self->map, 0, 0, 3));
	EXPECT_EQ(-EADDRINUSE, rowmap_restore_fd(self->map, save(with_key, NULL).fd));
	EXPECT_EQ(0, stats_of(self->map).size);
	EXPECT_EQ(-EADDRINUSE, rowmap_restore_fd(with_key, save(self->map, NULL).fd));
	EXPECT_EQ(-1, row_of(with_key, 7));
	rowmap_close(with_key);
}

TEST_F(transactions, a_loaded_map_continues_as_the_saved_one)
{
	struct rowmap *maps[2];
	struct saved snapshot;

	self->map = create_map(
		"m", OPTIONS(.dim = DIM, .init_scale = 1, .admit_after = 2, .flags = NO_GRACE));
	ASSERT_EQ(3, rowmap_put(self->map, IDS(1, 2, 3), 3, ROWS(1, 2, 3)));
	ASSERT_EQ(2, rowmap_erase(self->map, IDS(3, 1), 2));
	ASSERT_EQ(-1, assign_one(self->map, 7));
	snapshot = save(self->map, NULL);
	maps[0] = self->map;
	maps[1] = load("loaded", &snapshot, 0);
	for (size_t i = 0; i < 2; i++) {
		EXPECT_EQ(3, assign_one(maps[i], 7));
		EXPECT_EQ(1, rowmap_put(maps[i], IDS(9), 1, ROWS(0)));
	}
	EXPECT_TRUE(*vector_of(maps[0], 0) && *vector_of(maps[0], 0) == *vector_of(maps[1], 0));
	rowmap_close(maps[1]);
}

MAP_TEST_MAIN
