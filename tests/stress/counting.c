// SPDX-License-Identifier: GPL-2.0-only
/*
 * On shm, uses are counted outside the gate. Each test holds one writer still at one point, and lets
 * another overtake it there. These are the orderings of core/rows/uses.h.
 */
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "support/serving.h"
#include "core/admin/admin.h"
#include "core/rows/rows.h"
#include "core/rows/uses.h"
#include "map/map.h"

#define OLD_ID 1
#define NEW_ID 2
#define SLEEPERS 1U /* in the gate's word */
#define STEPS_IN_A_START 12

static struct rowmap *other; /* a second handle, with a mapping of its own */
static void (*at_clock)(void), (*at_store)(void);
static void *trapped_page;

/* A writer reads the clock after its lookup, and before it looks at a count. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	void (*overtake)(void) = at_clock;

	at_clock = NULL;
	if (overtake)
		overtake();
	return syscall(SYS_clock_gettime, clock_id, tp);
}

static void trapped(int signal)
{
	(void)signal;
	REQUIRE(!mprotect(trapped_page, RM_PAGE, PROT_READ | PROT_WRITE));
	at_store();
	at_store = NULL;
}

/* Run @overtake just before the first store to the page of @address. */
static void trap_store(void *address, void (*overtake)(void))
{
	const struct sigaction action = { .sa_handler = trapped, .sa_flags = SA_RESETHAND };

	at_store = overtake;
	trapped_page = (char *)address - (uintptr_t)address % getpagesize();
	REQUIRE(!sigaction(SIGSEGV, &action, NULL) && !mprotect(trapped_page, RM_PAGE, PROT_READ));
}

/* Of two rows, with OLD_ID in the first. */
static struct rowmap *start(enum rowmap_evict policy)
{
	struct rowmap *map;

	use_shm();
	map = create_map("m", OPTIONS(.max_rows = 2, .evict = policy));
	other = open_map("m", O_RDWR);
	REQUIRE(assign_one(map, OLD_ID) == 0);
	return map;
}

static void give_row_away(void)
{
	REQUIRE(rowmap_erase(other, IDS(OLD_ID), 1) == 1 && assign_one(other, NEW_ID) == 0);
}

static void evict_old_id(void)
{
	uint64_t id;
	int32_t row;

	REQUIRE(rowmap_evict(other, ROWMAP_EVICT_LRU, 0, 1, &id, &row) == 1 && id == OLD_ID);
}

static void use_old_id(void)
{
	REQUIRE(assign_one(other, OLD_ID) == 0);
}

static void seal(void)
{
	REQUIRE(!rowmap_seal(other));
}

static void die(void)
{
	raise(SIGKILL);
}

static void stop(void)
{
	raise(SIGSTOP);
}

MAP_FIXTURE(counting);

TEST_F(counting, goes_on_while_another_writer_has_the_gate)
{
	const struct rowmap_batch *keys =
		BATCH(.count = 1, .bytes = "a hashed key", .offsets = ROWS(0, 12));
	int32_t row;

	use_shm();
	self->map = create_map("m", OPTIONS(.keys = ROWMAP_KEYS_STRING, .flags = ROWMAP_COUNTS));
	ASSERT_EQ(1, rowmap_assign_batch(self->map, keys, &row));
	ASSERT_EQ(0, port_enter(&self->map->port, RM_ALONE));
	EXPECT_EQ(0, rowmap_assign_batch(self->map, keys, &row));
	EXPECT_EQ(0, assign_one(self->map, rowmap_string_id(keys->bytes, 12)));
	EXPECT_EQ(1, rowmap_touch(self->map, IDS(rowmap_string_id(keys->bytes, 12), 5), 2));
	port_leave(&self->map->port, RM_ALONE);
	EXPECT_EQ(4, count_of(self->map, 0));
}

TEST_F(counting, passes_over_a_row_that_changed_hands_after_the_lookup)
{
	self->map = start(ROWMAP_EVICT_LRU);
	at_clock = give_row_away;
	EXPECT_EQ(1, assign_one(self->map, OLD_ID));
	EXPECT_EQ(1, count_of(self->map, 0));
	EXPECT_EQ(1, count_of(self->map, 1));
}

TEST_F(counting, or_just_before_the_count)
{
	self->map = start(ROWMAP_EVICT_LRU);
	trap_store(rm_use_of(&self->map->table, 0), give_row_away);
	EXPECT_EQ(1, assign_one(self->map, OLD_ID));
	EXPECT_EQ(1, count_of(self->map, 0));
	EXPECT_EQ(1, count_of(self->map, 1));
}

static pid_t stopped_counter(struct rowmap *map)
{
	pid_t child = spawn();

	if (!child) {
		trap_store(rm_use_of(&map->table, 0), stop);
		_exit(rowmap_touch(map, IDS(OLD_ID), 1) < 0);
	}
	REQUIRE(waitpid(child, NULL, WUNTRACED) == child);
	return child;
}

/* Stop an assign of NEW_ID so many instructions after its first store to the first row's use. */
static pid_t stopped_starter(struct rowmap *map, int steps)
{
	const struct rm_table *t = &map->table;
	const u64 born = *rm_birth_of(t, 0), seen = rm_use_of(t, 0)->seen;
	pid_t child = spawn();

	if (!child) {
		REQUIRE(!ptrace(PTRACE_TRACEME, 0, 0, 0));
		at_clock = stop;
		_exit(assign_one(map, NEW_ID));
	}
	while (waitpid(child, NULL, 0) == child && ((READ_ONCE(*rm_birth_of(t, 0)) == born &&
						     READ_ONCE(rm_use_of(t, 0)->seen) == seen) ||
						    steps--))
		REQUIRE(!ptrace(PTRACE_SINGLESTEP, child, 0, 0));
	return child;
}

TEST_F(counting, or_while_the_row_is_being_started)
{
	for (int steps = 0; steps < STEPS_IN_A_START; steps++) {
		struct rowmap *map = start(ROWMAP_EVICT_LRU);
		const pid_t counter = stopped_counter(map);
		siginfo_t end = {};
		pid_t starter;

		ASSERT_EQ(1, rowmap_erase(map, IDS(OLD_ID), 1));
		starter = stopped_starter(map, steps);
		kill(counter, SIGCONT);
		while (!end.si_pid && !(READ_ONCE(rm_gate_of(&map->table)->word) & SLEEPERS))
			REQUIRE(!usleep(100) &&
				!waitid(P_PID, counter, &end, WEXITED | WNOHANG | WNOWAIT));
		REQUIRE(!ptrace(PTRACE_DETACH, starter, 0, 0));
		ASSERT_EQ(0, await(starter));
		ASSERT_EQ(0, await(counter));
		EXPECT_EQ(1, count_of(map, 0));
		rowmap_close(other);
		rowmap_close(map);
		rowmap_destroy("m");
	}
}

TEST_F(counting, never_answers_with_the_row_of_an_id_evicted_before_its_count)
{
	self->map = start(ROWMAP_EVICT_LRU);
	at_clock = evict_old_id;
	EXPECT_EQ(0, assign_one(self->map, OLD_ID));
	EXPECT_EQ(0, row_of(self->map, OLD_ID));
	EXPECT_EQ(1, count_of(self->map, 0));
}

TEST_F(counting, spares_a_victim_that_is_already_chosen)
{
	for (enum rowmap_evict policy = ROWMAP_EVICT_LRU; policy <= ROWMAP_EVICT_AGE; policy++) {
		struct rowmap *map = start(policy);

		ASSERT_EQ(1, assign_one(map, 7));
		trap_store(rm_use_of(&map->table, 0), use_old_id);
		EXPECT_EQ(1, assign_one(map, NEW_ID));
		EXPECT_EQ(2, count_of(map, 0));
		rowmap_close(other);
		rowmap_close(map);
		rowmap_destroy("m");
	}
}

TEST_F(counting, also_on_demand)
{
	uint64_t id;
	int32_t row;

	self->map = start(ROWMAP_EVICT_LRU);
	trap_store(rm_use_of(&self->map->table, 0), use_old_id);
	EXPECT_EQ(0, rowmap_evict(self->map, ROWMAP_EVICT_LRU, 0, 1, &id, &row));
	EXPECT_EQ(2, count_of(self->map, 0));
}

TEST_F(counting, takes_up_an_id_whose_evictor_was_killed)
{
	struct rowmap_usage usage;
	pid_t evictor;

	self->map = start(ROWMAP_EVICT_LRU);
	ASSERT_EQ(1, assign_one(self->map, 7));
	evictor = spawn();
	if (!evictor) {
		trap_store(port_at(self->map->table.memory, rm_live_view(&self->map->table).rows),
			   die);
		_exit(assign_one(self->map, NEW_ID));
	}
	ASSERT_EQ(-SIGKILL, await(evictor));
	ASSERT_EQ(RM_LEAVING, rm_use_of(&self->map->table, 0)->seen);
	EXPECT_EQ(0, rowmap_usage(self->map, ROWS(0), 1, &usage));
	EXPECT_EQ(usage.born_ns, usage.seen_ns);

	EXPECT_EQ(0, assign_one(self->map, OLD_ID));
	EXPECT_EQ(2, count_of(self->map, 0));
	EXPECT_EQ(1, assign_one(self->map, NEW_ID));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

TEST_F(counting, evicts_on_after_a_kill_among_many_victims)
{
	const size_t rows = 10000, victims = 32, batch = 256;
	const struct rm_table *t;
	pid_t evictor;

	use_shm();
	self->map = create_map(
		"m", OPTIONS(.capacity = rows, .max_rows = rows, .evict = ROWMAP_EVICT_LRU));
	t = &self->map->table;
	ASSERT_EQ(rows, assign_range(self->map, 0, rows));
	evictor = spawn();
	if (!evictor) {
		REQUIRE(!mprotect(port_at(t->memory, t->buffer[0].keys),
				  t->buffer[1].end - t->buffer[0].keys, PROT_READ));
		crash_quietly();
		_exit(assign_range(self->map, rows, victims) < 0);
	}
	ASSERT_EQ(-SIGSEGV, await(evictor));
	EXPECT_EQ(batch, assign_range(self->map, rows, batch));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

TEST_F(counting, ends_at_a_seal)
{
	self->map = start(ROWMAP_EVICT_LRU);
	at_clock = seal;
	EXPECT_EQ(-EROFS, rowmap_touch(self->map, IDS(OLD_ID), 1));
	EXPECT_EQ(1, count_of(self->map, 0));
}

/* The clock is ahead of the wall's, as after loading another host's snapshot. */
TEST_F(counting, gives_racing_writers_different_times)
{
	self->map = start(ROWMAP_EVICT_LRU);
	ASSERT_EQ(1, assign_one(self->map, 7));
	rm_wind_clock(&self->map->table, 2 * port_wall_ns(), 0);
	trap_store(self->map->table.ctl, use_old_id);
	EXPECT_EQ(1, assign_one(self->map, 7));
	EXPECT_LT(rm_use_of(&self->map->table, 0)->seen, rm_use_of(&self->map->table, 1)->seen);
}

MAP_TEST_MAIN
