// SPDX-License-Identifier: GPL-2.0-only
/* On shm, a writer inherits the gate from the dead. These are deaths that random kills seldom show. */
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "support/serving.h"
#include "map/map.h"

#define NOBODYS_TOKEN 1000000U
#define DOOMED_ID 8

static struct rowmap *dying_eraser;

/* An erase reads the clock after it has forgotten its ids, and before it queues their rows. */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	if (dying_eraser && row_of(dying_eraser, DOOMED_ID) < 0)
		raise(SIGKILL);
	return syscall(SYS_clock_gettime, clock_id, tp);
}

/* Leave the map as a writer does who is killed with only port_leave() left to run. */
static void assign_and_die(struct rowmap *map, u64 id)
{
	struct rm_gate *gate = &map->table.ctl->gate;
	u32 settled_rows = gate->settled_rows;

	REQUIRE(assign_one(map, id) >= 0);
	gate->settled_rows = settled_rows;
	gate->word = NOBODYS_TOKEN << 1;
}

MAP_FIXTURE(heirs);

TEST_F(heirs, two_deaths_do_not_cut_a_grace_period_short)
{
	pid_t heir;

	use_shm();
	self->map = create_map("m", OPTIONS(.grace_ms = ROWMAP_MAX_GRACE_MS));
	assign_and_die(self->map, DOOMED_ID);
	ASSERT_EQ(0, row_of(self->map, DOOMED_ID));

	heir = spawn();
	if (!heir) {
		dying_eraser = self->map;
		_exit(rowmap_erase(self->map, &(uint64_t){ DOOMED_ID }, 1));
	}
	ASSERT_EQ(-SIGKILL, await(heir));

	EXPECT_EQ(1, assign_one(self->map, DOOMED_ID + 1));
	EXPECT_EQ(2, report_of(self->map).repairs);
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

/* Kill a put of a hashed key to row 0 just after it has written to @column. */
static void kill_put(struct rowmap *map, enum rm_column_id column)
{
	pid_t child = spawn();

	if (!child) {
		REQUIRE(!rowmap_check(map, NULL) && !ptrace(PTRACE_TRACEME, 0, 0, 0) &&
			!raise(SIGSTOP));
		_exit(rowmap_put_batch(
			map, BATCH(.count = 1, .bytes = "a hashed key", .offsets = ROWS(0, 12)),
			ROWS(0), NULL));
	}
	while (waitpid(child, NULL, 0) == child &&
	       !READ_ONCE(*(u32 *)rm_at(&map->table, column, 0)))
		REQUIRE(!ptrace(PTRACE_SINGLESTEP, child, 0, 0));
	REQUIRE(kill_and_await(child) == -SIGKILL);
}

TEST_F(heirs, a_killed_put_leaves_nothing_in_its_row)
{
	const enum rm_column_id columns[] = { RM_GENERATIONS, RM_KEY_REFS };

	use_shm();
	for (size_t i = 0; i < 2; i++) {
		struct rowmap *map =
			create_map("m", OPTIONS(.keys = ROWMAP_KEYS_STRING, .max_rows = 4, .dim = 1,
						.flags = ROWMAP_UNNAMED));
		int32_t row;

		set_value(map, 0, 0, 3);
		kill_put(map, columns[i]);
		EXPECT_EQ(1, rowmap_put(map, IDS(rowmap_string_id("ab", 2)), 1, ROWS(0)));
		EXPECT_EQ(1, rowmap_assign_strings(map, "another key", ROWS(0, 11), 1, &row));
		EXPECT_EQ(0, rowmap_check(map, NULL));
		EXPECT_TRUE(*vector_of(map, 0) == 3);
		rowmap_close(map);
	}
}

MAP_TEST_MAIN
