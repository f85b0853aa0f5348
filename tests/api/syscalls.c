// SPDX-License-Identifier: GPL-2.0-only
/* How many system calls a batch takes, counted by tracing the process that sends it. */
#include <sys/ptrace.h>

#include "support/harness.h"

#define BATCH 1024UL
#define BATCHES 32UL
#define AT_ONCE 8U
#define N (BATCH * BATCHES)

struct job {
	struct rowmap *map;
	enum op op;
	const struct rowmap_ring_options *ring_options; /* NULL for direct calls */
	const uint64_t *ids;
	int32_t *rows;
};

static void send_directly(const struct job *job)
{
	for (size_t at = 0; at < N; at += BATCH)
		REQUIRE(run_via(VIA_DIRECT, job->op, job->map, job->ids + at, BATCH,
				job->rows + at) >= 0);
}

/* Completions are polled for, as a program that uses SQPOLL would. */
static void send_on_ring(const struct job *job, struct rowmap_ring *ring)
{
	struct rowmap_completion done;

	for (size_t at = 0; at < N;) {
		for (unsigned int i = 0; i < AT_ONCE; i++, at += BATCH)
			REQUIRE(!(job->op == LOOKUP ? rowmap_ring_prep_lookup :
						      rowmap_ring_prep_assign)(
				ring, job->ids + at, BATCH, job->rows + at, NULL));
		REQUIRE(rowmap_ring_submit(ring) == AT_ONCE);
		for (unsigned int left = AT_ONCE; left;)
			left -= rowmap_ring_reap(ring, &done, 1, 0);
	}
}

static void run_traced(const struct job *job, volatile bool *counting)
{
	struct rowmap_completion done;
	struct rowmap_ring *ring;

	REQUIRE(!ptrace(PTRACE_TRACEME, 0, NULL, NULL) && !raise(SIGSTOP));
	/* A first write claims the child's place at an shm gate, and a first submit wakes the poller. */
	REQUIRE(!rowmap_ring_create(job->map, job->ring_options, &ring));
	REQUIRE(!rowmap_ring_prep_erase(ring, IDS(0), 1, NULL) && rowmap_ring_submit(ring) == 1);
	REQUIRE(rowmap_ring_reap(ring, &done, 1, 1) == 1);
	*counting = true;
	if (job->ring_options)
		send_on_ring(job, ring);
	else
		send_directly(job);
	*counting = false;
	_exit(0);
}

/* The system calls that BATCHES batches take, which must give ids from @first on their rows. */
static size_t count_calls(struct rowmap *map, enum op op, uint64_t first,
			  const struct rowmap_ring_options *ring_options)
{
	const struct job job = { map, op, ring_options, nth_ids(first, N), new_rows(N) };
	bool *counting = shared_memory(sizeof(*counting));
	pid_t child = spawn();
	size_t stops = 0;
	int status;

	if (!child)
		run_traced(&job, counting);
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		REQUIRE(WSTOPSIG(status) == SIGTRAP || WSTOPSIG(status) == SIGSTOP);
		stops += *counting;
		REQUIRE(!ptrace(PTRACE_SYSCALL, child, NULL, NULL));
	}
	REQUIRE(!status && count_ascending(job.rows, N, first) == N);
	/* One on the way in and one on the way out. */
	return stops / 2;
}

static struct rowmap *filled_map(void)
{
	struct rowmap *map = create_map("m", OPTIONS(.capacity = 2 * N));

	REQUIRE(assign_range(map, 0, N) == N);
	return map;
}

MAP_FIXTURE(calls);

TEST_F(calls, none_for_direct_lookups_even_during_a_resize)
{
	self->map = filled_map();
	EXPECT_EQ(0, count_calls(self->map, LOOKUP, 0, NULL));
	ASSERT_TRUE(begin_resize(self->map, 4 * N, 4));
	EXPECT_EQ(0, count_calls(self->map, LOOKUP, 0, NULL));
}

TEST_F(calls, none_for_assigning_known_ids)
{
	self->map = filled_map();
	EXPECT_EQ(0, count_calls(self->map, ASSIGN, 0, NULL));
}

/* One checks that the map still has its name. */
TEST_F(calls, two_a_batch_for_new_ids_on_the_module_and_one_on_shm)
{
	self->map = filled_map();
	EXPECT_EQ(on_module() ? 2 * BATCHES : BATCHES, count_calls(self->map, ASSIGN, N, NULL));
}

TEST_F(calls, one_a_submit_on_the_modules_ring_and_one_a_batch_on_shm)
{
	self->map = filled_map();
	EXPECT_EQ(on_module() ? BATCHES / AT_ONCE : BATCHES,
		  count_calls(self->map, ASSIGN, N, RING_OPTIONS()));
}

/* A process that is kept from running for a second finds the poller asleep, and has to wake it. */
TEST_F(calls, none_with_sqpoll)
{
	for (enum op op = LOOKUP; op <= ASSIGN; op++) {
		const size_t expected = op == ASSIGN && !on_module() ? BATCHES : 0;
		size_t calls = SIZE_MAX;

		for (int tries = 0; calls != expected && tries < 3; tries++) {
			struct rowmap *map = filled_map();

			calls = count_calls(map, op, op == ASSIGN ? N : 0,
					    RING_OPTIONS(.flags = ROWMAP_RING_SQPOLL));
			rowmap_close(map);
			EXPECT_EQ(0, rowmap_destroy("m"));
		}
		EXPECT_EQ(expected, calls);
	}
}

MAP_TEST_MAIN
