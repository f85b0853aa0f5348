// SPDX-License-Identifier: GPL-2.0-only
/* On shm: waiting for a writer that has stopped in the gate, giving up, and naming it. */
#include <sched.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "map/map.h"
#include "support/harness.h"

MAP_FIXTURE(waiting);

static volatile sig_atomic_t alarms;
static unsigned int asked;
static pid_t stopped;

static pid_t stop_in_gate(struct rowmap *map)
{
	const pid_t child = spawn();
	int status;

	if (!child) {
		REQUIRE(!port_enter(&map->port, RM_ALONE));
		raise(SIGSTOP);
		port_leave(&map->port, RM_ALONE);
		_exit(0);
	}
	REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	return child;
}

static struct rowmap_holder holder_of(struct rowmap *map)
{
	struct rowmap_holder holder = { .struct_size = sizeof(holder) };

	REQUIRE(rowmap_holder(map, &holder) == !!holder.text[0]);
	return holder;
}

static void expect_timeout(CHECKS, const struct rowmap_options *opts)
{
	struct rowmap *map = create_map("m", opts);
	const size_t n = 5000;
	const uint64_t *ids = nth_ids(0, n);
	int32_t *rows = new_rows(n);
	uint64_t start;
	char name[32];

	ASSERT_EQ(2, rowmap_put(map, IDS(ids[1], ids[n - 1]), 2, (int32_t[]){ 0, 1 }));
	stopped = stop_in_gate(map);
	rowmap_set_timeout(map, 20);
	start = now_ms();
	EXPECT_EQ(-ETIMEDOUT, rowmap_assign(map, ids, n, rows));
	EXPECT_LE(20, now_ms() - start);
	snprintf(name, sizeof(name), "process %d (", stopped);
	EXPECT_TRUE(!!strstr(rowmap_cause(-ETIMEDOUT), name));
	EXPECT_EQ(n - 2, count_equal(rows, n, -1));
	EXPECT_EQ(0, rows[1]);
	EXPECT_EQ(1, rows[n - 1]);

	kill(stopped, SIGCONT);
	EXPECT_EQ(0, await(stopped));
	EXPECT_LE(0, rowmap_assign(map, ids, n, rows));
	EXPECT_EQ(0, rowmap_check(map, NULL));
	EXPECT_EQ(0, report_of(map).repairs);
	rowmap_close(map);
	rowmap_destroy("m");
}

TEST_F(waiting, a_timeout_fills_the_rows_and_names_the_holder)
{
	expect_timeout(_metadata, NULL);
	expect_timeout(_metadata, OPTIONS(.max_rows = 9000, .evict = ROWMAP_EVICT_LRU));
	expect_timeout(_metadata, OPTIONS(.admit_after = 2));
}

TEST_F(waiting, every_write_times_out)
{
	struct rowmap *reader;
	uint64_t id;
	int32_t row;

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_COUNTS));
	ASSERT_EQ(5000, assign_range(self->map, 0, 5000));
	ASSERT_TRUE(begin_resize(self->map, 1000000, 1));
	reader = open_map("m", O_RDONLY);
	stopped = stop_in_gate(self->map);
	rowmap_set_timeout(self->map, 0);
	rowmap_set_timeout(reader, 0);
	EXPECT_EQ(-ETIMEDOUT, erase_range(self->map, 0, 1));
	EXPECT_EQ(-ETIMEDOUT, rowmap_put(self->map, IDS(1), 1, (int32_t[]){ 6000 }));
	EXPECT_EQ(-ETIMEDOUT, rowmap_evict(self->map, ROWMAP_EVICT_LRU, 0, 1, &id, &row));
	EXPECT_EQ(-ETIMEDOUT, rowmap_resize(self->map, 9000));
	EXPECT_EQ(-ETIMEDOUT, rowmap_check(self->map, NULL));
	EXPECT_EQ(-ETIMEDOUT, rowmap_set_meta(self->map, "a", "b"));
	EXPECT_EQ(-ETIMEDOUT, rowmap_hold(self->map, NULL));
	EXPECT_EQ(-ETIMEDOUT, rowmap_seal(self->map));
	EXPECT_EQ(-ETIMEDOUT, rowmap_save(reader, "/dev/null", NULL, NULL));
	rowmap_close(reader);

	/* Closing would wait for good, to finish the resize. */
	rowmap_set_timeout(self->map, ROWMAP_NO_TIMEOUT);
	rowmap_close(self->map);
	self->map = open_map("m", O_RDWR);

	/* A dead holder is no reason to give up, however short the timeout. */
	kill_and_await(stopped);
	EXPECT_STREQ("", holder_of(self->map).text);
	rowmap_set_timeout(self->map, 0);
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
	EXPECT_EQ(5000, count_in_place(self->map, 0, 5000));
}

static void on_alarm(int number)
{
	(void)number;
	if (++alarms == 20)
		kill(stopped, SIGCONT);
}

TEST_F(waiting, a_signal_alone_ends_no_wait)
{
	const struct itimerval often = { { 0, 2000 }, { 0, 2000 } };

	self->map = create_map("m", NULL);
	IN_CHILD {
		stopped = stop_in_gate(self->map);
		sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
		setitimer(ITIMER_REAL, &often, NULL);
		EXPECT_EQ(0, assign_one(self->map, 7));
		EXPECT_LE(20, alarms);
	}
}

static int refuse_third(struct rowmap *map, uint64_t waited_ms)
{
	REQUIRE(holder_of(map).pid == stopped && waited_ms >= 10);
	return ++asked == 3 ? -EINTR : 0;
}

/* This assign enters the gate again after its failure, and must not start another wait. */
TEST_F(waiting, the_program_may_end_a_wait)
{
	self->map = create_map("m", OPTIONS(.max_rows = 9, .evict = ROWMAP_EVICT_LRU));
	stopped = stop_in_gate(self->map);
	EXPECT_TRUE(!rowmap_on_wait(refuse_third));
	EXPECT_EQ(-EINTR, assign_one(self->map, 7));
	EXPECT_EQ(3, asked);
	EXPECT_TRUE(!!strstr(rowmap_cause(-EINTR), "which is stopped"));
	EXPECT_TRUE(rowmap_on_wait(NULL) == refuse_third);
	kill_and_await(stopped);
}

TEST_F(waiting, one_who_gives_up_strands_no_other)
{
	pid_t patient;

	self->map = create_map("m", NULL);
	stopped = stop_in_gate(self->map);
	patient = spawn();
	if (!patient)
		_exit(assign_one(self->map, 7));
	rowmap_set_timeout(self->map, 10);
	EXPECT_EQ(-ETIMEDOUT, assign_one(self->map, 8));
	kill(stopped, SIGCONT);
	EXPECT_EQ(0, await(stopped));
	EXPECT_EQ(0, await(patient));
	EXPECT_EQ(1, assign_one(self->map, 8));
}

static bool enter_pid_namespace(void)
{
	return !unshare(CLONE_NEWPID) || !unshare(CLONE_NEWUSER | CLONE_NEWPID);
}

static bool may_enter_pid_namespace(void)
{
	const pid_t child = spawn();

	if (!child)
		_exit(enter_pid_namespace());
	return await(child);
}

TEST_F(waiting, a_holder_in_a_container_is_named_as_the_host_knows_it)
{
	uint64_t *in_gate = shared_memory(sizeof(*in_gate));
	struct rowmap_holder holder;

	if (!may_enter_pid_namespace())
		SKIP(return, "this user may not make a PID namespace");
	self->map = create_map("m", NULL);
	IN_CHILD {
		REQUIRE(enter_pid_namespace());
		stopped = fork();
		if (!stopped) {
			REQUIRE(!port_enter(&self->map->port, RM_ALONE));
			count_up(in_gate);
			pause();
		}
		await_count(in_gate, 1);
		holder = holder_of(self->map);
		kill_and_await(stopped);
		EXPECT_EQ(stopped, holder.pid);
		EXPECT_EQ(0, holder.stopped);
		EXPECT_TRUE(!!strstr(holder.text, "number 1 in its own PID namespace"));
	}
}

TEST_F(waiting, a_holder_outside_a_container_gets_no_pid_of_the_containers)
{
	if (!may_enter_pid_namespace())
		SKIP(return, "this user may not make a PID namespace");
	self->map = create_map("m", NULL);
	stopped = stop_in_gate(self->map);
	IN_CHILD {
		pid_t inner;

		REQUIRE(enter_pid_namespace());
		inner = fork();
		if (!inner) {
			const struct rowmap_holder holder = holder_of(self->map);

			_exit(holder.pid || !strstr(holder.text, "another PID namespace"));
		}
		EXPECT_EQ(0, await(inner));
	}
	kill_and_await(stopped);
}

MAP_TEST_MAIN
