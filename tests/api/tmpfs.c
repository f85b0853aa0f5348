// SPDX-License-Identifier: GPL-2.0-only
/* shm in a small tmpfs, such as a container's: ENOSPC, never SIGBUS, and no id lost. */
#include <alloca.h>
#include <setjmp.h>
#include <sys/mman.h>

#include "support/harness.h"

MAP_FIXTURE(tmpfs);

TEST_F(tmpfs, of_64_mib_refuses_a_map_of_256_and_holds_26_empty_ones)
{
	NEEDS_TMPFS("size=64m");
	EXPECT_EQ(-ENOSPC, try_create("m", OPTIONS(.capacity = 11000000)));
	EXPECT_EQ(-ENOENT, try_open("m", O_RDONLY));
	EXPECT_EQ(64 * MIB, free_bytes());
	for (char name[] = "a"; *name <= 'z'; ++*name) {
		EXPECT_EQ(0, try_create(name, NULL));
	}
	EXPECT_LT(64 * MIB - 512UL * getpagesize(), free_bytes());
}

TEST_F(tmpfs, that_is_full_refuses_new_ids_until_there_is_room)
{
	const size_t n = 20000;
	int32_t *rows = new_rows(n);
	size_t size;
	int hoarded;

	NEEDS_TMPFS("size=2m");
	self->map = create_map("m", OPTIONS(.capacity = 3000));
	hoarded = hoard();
	EXPECT_EQ(-ENOSPC, try_create("other", NULL));
	EXPECT_EQ(-ENOSPC, rowmap_assign(self->map, nth_ids(0, n), n, rows));
	size = stats_of(self->map).size;
	EXPECT_LE(3000, size);
	EXPECT_EQ(size, count_ascending(rows, size, 0));
	EXPECT_EQ(n - size, count_equal(rows + size, n - size, -1));

	EXPECT_EQ(-ENOSPC, rowmap_resize(self->map, n));
	EXPECT_EQ(0, assign_range(self->map, 0, size));
	EXPECT_EQ(1, erase_range(self->map, 0, 1));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
	IN_CHILD {
		EXPECT_EQ(size - 1, count_in_place(open_map("m", O_RDWR), 0, n));
	}
	close(hoarded);
	EXPECT_EQ(n - size, assign_range(self->map, 1, n - 1));
	EXPECT_EQ(n - 1, count_in_place(self->map, 0, n));
}

TEST_F(tmpfs, that_fills_during_a_resize_ends_it_and_gets_its_memory_back)
{
	uint64_t bytes;

	NEEDS_TMPFS("size=12m");
	self->map = create_map("m", OPTIONS(.capacity = 5000));
	EXPECT_EQ(5000, assign_range(self->map, 0, 5000));
	bytes = stats_of(self->map).bytes;
	ASSERT_TRUE(begin_resize(self->map, 500000, 1));
	EXPECT_LT(bytes, stats_of(self->map).bytes);
	hoard();
	EXPECT_EQ(-ENOSPC, rowmap_resize(self->map, 500000));
	EXPECT_EQ(0, stats_of(self->map).resizing);
	EXPECT_EQ(bytes, stats_of(self->map).bytes);
	EXPECT_EQ(5000, count_in_place(self->map, 0, 5000));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

static struct rowmap *overtaking_map;
static uint64_t *trapped_ids;

/* Runs in the middle of a lookup, which then goes on in a buffer that has been freed. */
static void resize_and_fill_tmpfs(int number)
{
	(void)number;
	REQUIRE(!rowmap_resize(overtaking_map, 300000));
	hoard();
	REQUIRE(!mprotect(trapped_ids, getpagesize(), PROT_READ));
}

TEST_F(tmpfs, that_is_full_does_not_kill_a_lookup_that_a_resize_overtakes)
{
	const size_t counts[] = { 1, 8, 500 };

	NEEDS_TMPFS("size=32m");
	for (size_t i = 0; i < 3; i++) {
		IN_CHILD {
			struct rowmap *reader;
			int32_t rows[500];

			overtaking_map = create_map("m", OPTIONS(.capacity = 200000));
			ASSERT_EQ(500, assign_range(overtaking_map, 0, 500));
			reader = open_map("m", O_RDONLY);
			trapped_ids = memcpy(shared_memory(getpagesize()), nth_ids(0, 500), 4000);
			sigaction(SIGSEGV,
				  &(struct sigaction){ .sa_handler = resize_and_fill_tmpfs }, NULL);
			REQUIRE(!mprotect(trapped_ids, getpagesize(), PROT_NONE));
			EXPECT_EQ(counts[i], rowmap_lookup(reader, trapped_ids, counts[i], rows));
			EXPECT_EQ(counts[i], count_ascending(rows, counts[i], 0));
			EXPECT_EQ(1, stats_of(reader).resizes);
			EXPECT_EQ(0, rowmap_destroy("m"));
		}
	}
}

static void exit_with_signal_number(int number)
{
	_exit(number);
}

/* Truncating the live buffer away is damage, which must not be retried for ever. */
TEST_F(tmpfs, passes_any_other_bus_error_to_the_previous_action)
{
	NEEDS_TMPFS("size=2m");
	for (int has_handler = 0; has_handler < 2; has_handler++) {
		const pid_t child = spawn();

		if (!child) {
			struct rowmap *map;

			crash_quietly();
			signal(SIGBUS, has_handler ? exit_with_signal_number : SIG_DFL);
			map = create_map("m", NULL);
			REQUIRE(!truncate(path_of("m"), getpagesize()));
			_exit(row_of(map, 7));
		}
		EXPECT_EQ(has_handler ? SIGBUS : -SIGBUS, await(child));
		EXPECT_EQ(0, unlink(path_of("m")));
	}
}

static sigjmp_buf recovery_point;

static void jump_to_recovery_point(int number)
{
	siglongjmp(recovery_point, number);
}

static void ignore_signal(int number)
{
	(void)number;
}

/* Reads past the end of a file, with @stack_bytes more of the stack in use. */
static int cause_bus_error(size_t stack_bytes)
{
	volatile char *stack = alloca(stack_bytes + 1);
	const volatile char *page =
		mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);

	*stack = *page;
	return *stack;
}

TEST_F(tmpfs, lets_another_handler_recover_and_be_removed)
{
	pid_t child;

	NEEDS_TMPFS("size=2m");
	child = spawn();
	if (!child) {
		struct sigaction saved_action;

		crash_quietly();
		signal(SIGBUS, jump_to_recovery_point);
		rowmap_install_fault_handler();
		if (!sigsetjmp(recovery_point, 1))
			_exit(1 + cause_bus_error(0));
		if (!sigsetjmp(recovery_point, 1))
			_exit(1 + cause_bus_error(64 * KIB));
		/* As Python's faulthandler does, whose handler only returns once it is disabled. */
		sigaction(SIGBUS, &(struct sigaction){ .sa_handler = ignore_signal },
			  &saved_action);
		rowmap_install_fault_handler();
		sigaction(SIGBUS, &saved_action, NULL);
		alarm(10);
		_exit(sigsetjmp(recovery_point, 1) ? 0 : 1 + cause_bus_error(0));
	}
	EXPECT_EQ(0, await(child));
}

MAP_TEST_MAIN
