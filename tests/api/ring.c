// SPDX-License-Identifier: GPL-2.0-only
/* Rings: the same calls give the same results, however the batches travel. */
#include <liburing.h>
#include <poll.h>
#include <sys/syscall.h>

#include "support/harness.h"

#define DEPTH 16U
#define BATCH 300UL
#define N (DEPTH * BATCH)

FIXTURE(ring)
{
	struct rowmap *map;
	struct rowmap_ring *ring;
	uint64_t *ids;
	int32_t *rows;
	size_t descriptors;
};

FIXTURE_VARIANT(ring)
{
	uint32_t flags;
	int setup_error; /* of io_uring_setup() */
};

FIXTURE_VARIANT_ADD(ring, plain){ 0, 0 };
FIXTURE_VARIANT_ADD(ring, async){ ROWMAP_RING_ASYNC, 0 };
FIXTURE_VARIANT_ADD(ring, sqpoll){ ROWMAP_RING_SQPOLL, 0 };
/* As under Docker's default seccomp profile. */
FIXTURE_VARIANT_ADD(ring, forbidden){ ROWMAP_RING_SQPOLL, EPERM };

FIXTURE_SETUP(ring)
{
	start_afresh();
	if (variant->setup_error)
		forbid_syscall(SYS_io_uring_setup, variant->setup_error);
	self->descriptors = count_descriptors();
	self->map = create_map("m", NULL);
	self->ids = nth_ids(0, N);
	self->rows = new_rows(N);
	ASSERT_EQ(0, rowmap_ring_create(self->map,
					RING_OPTIONS(.depth = DEPTH, .flags = variant->flags),
					&self->ring));
	ASSERT_EQ(on_module() && !variant->setup_error, rowmap_ring_is_uring(self->ring));
}

FIXTURE_TEARDOWN(ring)
{
	rowmap_ring_destroy(self->ring);
	rowmap_close(self->map);
	EXPECT_EQ(self->descriptors, count_descriptors());
	EXPECT_FALSE(has_leaked());
}

/* Assign the @i-th batch of the fixture's ids. Its completion carries its rows. */
static int prep_batch(FIXTURE_DATA(ring) * self, size_t i)
{
	int32_t *rows = self->rows + i * BATCH;

	return rowmap_ring_prep_assign(self->ring, self->ids + i * BATCH, BATCH, rows, rows);
}

TEST_F(ring, many_batches_are_in_flight_and_each_completes_once)
{
	struct rowmap_completion done[DEPTH + 1];
	int32_t *looked_up = new_rows(N);
	uint32_t seen = 0;

	for (size_t i = 0; i < DEPTH; i++) {
		EXPECT_EQ(0, prep_batch(self, i));
	}
	EXPECT_EQ(-EBUSY, prep_batch(self, 0));
	EXPECT_EQ(0, stats_of(self->map).size);
	EXPECT_EQ(DEPTH, rowmap_ring_submit(self->ring));
	EXPECT_EQ(-EBUSY, prep_batch(self, 0));
	ASSERT_EQ(DEPTH, rowmap_ring_reap(self->ring, done, DEPTH + 1, DEPTH + 1));
	for (size_t i = 0; i < DEPTH; i++) {
		EXPECT_EQ(BATCH, done[i].result);
		seen |= 1U << ((int32_t *)done[i].user - self->rows) / BATCH;
	}
	EXPECT_EQ((1U << DEPTH) - 1, seen);
	EXPECT_EQ(N, rowmap_lookup(self->map, self->ids, N, looked_up));
	EXPECT_EQ(0, memcmp(looked_up, self->rows, N * sizeof(*looked_up)));
	EXPECT_EQ(N, stats_of(self->map).next_row);
	if (!(variant->flags & ROWMAP_RING_ASYNC)) {
		EXPECT_EQ(N, count_ascending(self->rows, N, 0));
	}
}

/* Each batch depends on the one before, and the queues wrap many times. */
TEST_F(ring, batches_run_in_order_or_if_async_once_reaped)
{
	const unsigned int at_once = variant->flags & ROWMAP_RING_ASYNC ? 1 : 4;
	struct rowmap_completion done[4];
	int32_t rows[3];

	for (uint64_t id = 0; id < 3UL * DEPTH; id++) {
		for (unsigned int i = 0; i < 4; i++) {
			unsigned int n = i + 1;

			if (i == 0)
				rowmap_ring_prep_assign(self->ring, &id, 1, &rows[0], NULL);
			else if (i == 2)
				rowmap_ring_prep_erase(self->ring, &id, 1, NULL);
			else
				rowmap_ring_prep_lookup(self->ring, &id, 1, &rows[n / 2], NULL);
			if (n % at_once)
				continue;
			ASSERT_EQ(at_once, rowmap_ring_submit(self->ring));
			ASSERT_EQ(at_once,
				  rowmap_ring_reap(self->ring, done + n - at_once, at_once, 4));
		}
		EXPECT_ROWS(rows, id, id, -1);
		EXPECT_TRUE(done[0].result == 1 && done[1].result == 1 && done[2].result == 1 &&
			    done[3].result == 0);
	}
}

TEST_F(ring, its_descriptor_is_readable_while_there_is_a_completion)
{
	struct pollfd watch = { rowmap_ring_fd(self->ring), POLLIN, 0 };
	struct rowmap_completion done;

	EXPECT_EQ(0, rowmap_ring_submit(self->ring));
	EXPECT_EQ(0, prep_batch(self, 0));
	EXPECT_EQ(0, prep_batch(self, 1));
	EXPECT_EQ(0, rowmap_ring_reap(self->ring, &done, 1, 1));
	EXPECT_EQ(0, poll(&watch, 1, 0));
	EXPECT_EQ(2, rowmap_ring_submit(self->ring));
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(1, poll(&watch, 1, -1));
		EXPECT_EQ(1, rowmap_ring_reap(self->ring, &done, 1, 0));
	}
	EXPECT_EQ(0, poll(&watch, 1, 0));
}

TEST_F(ring, destroying_it_finishes_submitted_batches_and_drops_the_rest)
{
	for (size_t i = 0; i < DEPTH - 1; i++) {
		EXPECT_EQ(0, prep_batch(self, i));
	}
	EXPECT_EQ(DEPTH - 1, rowmap_ring_submit(self->ring));
	EXPECT_EQ(0, prep_batch(self, DEPTH - 1));
	rowmap_ring_destroy(self->ring);
	self->ring = NULL;
	EXPECT_EQ(N - BATCH, stats_of(self->map).size);
}

TEST_F(ring, a_forked_child_is_refused_and_takes_nothing_from_the_parent)
{
	struct rowmap_completion done;

	EXPECT_EQ(0, prep_batch(self, 0));
	EXPECT_EQ(1, rowmap_ring_submit(self->ring));
	IN_CHILD {
		EXPECT_EQ(-ECHILD, prep_batch(self, 1));
		EXPECT_EQ(-ECHILD, rowmap_ring_submit(self->ring));
		EXPECT_EQ(-ECHILD, rowmap_ring_reap(self->ring, &done, 1, 1));
		EXPECT_EQ(-ECHILD, rowmap_ring_fd(self->ring));
		rowmap_ring_destroy(self->ring);
	}
	EXPECT_EQ(1, rowmap_ring_reap(self->ring, &done, 1, 1));
	EXPECT_EQ(BATCH, done.result);
	EXPECT_EQ(BATCH, count_ascending(self->rows, BATCH, 0));
}

MAP_FIXTURE(options);

TEST_F(options, out_of_range_are_refused)
{
	struct rowmap_ring *ring;

	self->map = create_map("m", NULL);
	EXPECT_EQ(-EINVAL, rowmap_ring_create(self->map, RING_OPTIONS(.flags = 1U << 31), &ring));
	EXPECT_EQ(-EINVAL,
		  rowmap_ring_create(self->map, RING_OPTIONS(.depth = ROWMAP_RING_MAX_DEPTH + 1),
				     &ring));
	EXPECT_EQ(0, rowmap_ring_create(self->map, RING_OPTIONS(.depth = ROWMAP_RING_MAX_DEPTH),
					&ring));
	rowmap_ring_destroy(ring);
}

MAP_FIXTURE(own_uring);

/* Submit what is prepared, and store the outcome of each entry under its user_data. */
static void run_entries(struct io_uring *uring, int *res)
{
	for (int left = io_uring_submit(uring); left > 0; left--) {
		struct io_uring_cqe *cqe;

		REQUIRE(!io_uring_wait_cqe(uring, &cqe));
		res[cqe->user_data] = cqe->res;
		io_uring_cqe_seen(uring, cqe);
	}
}

TEST_F(own_uring, batches_link_with_the_callers_other_entries)
{
	struct rowmap_command assign, lookup;
	int32_t rows[3], sent[2], received[2];
	struct io_uring_sqe *sqes[3];
	struct io_uring uring;
	int ends[2], res[3];

	self->map = create_map("m", NULL);
	ASSERT_EQ(0, pipe(ends));
	ASSERT_EQ(0, io_uring_queue_init(4, &uring, 0));
	for (int i = 0; i < 3; i++)
		sqes[i] = io_uring_get_sqe(&uring);
	rowmap_prep_assign(sqes[0], &assign, self->map, IDS(7, 9, 7), 3, rows);
	rowmap_prep_lookup(sqes[1], &lookup, self->map, IDS(9, 8), 2, sent);
	io_uring_prep_write(sqes[2], ends[1], sent, sizeof(sent), 0);
	for (int i = 0; i < 3; i++) {
		sqes[i]->user_data = i;
		sqes[i]->flags |= IOSQE_ASYNC | (i < 2 ? IOSQE_IO_LINK : 0);
	}
	run_entries(&uring, res);
	EXPECT_EQ(2, rowmap_command_result(&assign, res[0]));
	EXPECT_EQ(1, rowmap_command_result(&lookup, res[1]));
	ASSERT_EQ(sizeof(sent), res[2]);
	EXPECT_EQ(sizeof(received), read(ends[0], received, sizeof(received)));
	EXPECT_ROWS(received, 1, -1);
	io_uring_queue_exit(&uring);
}

/* On shm the batch has run before its entry is cancelled. Either way the result tells the truth. */
TEST_F(own_uring, a_batch_behind_a_failed_link_still_fills_its_rows)
{
	struct rowmap_command assign;
	struct io_uring_sqe *sqe;
	struct io_uring uring;
	int32_t row = 99;
	int res[2];

	self->map = create_map("m", NULL);
	ASSERT_EQ(0, io_uring_queue_init(2, &uring, 0));
	sqe = io_uring_get_sqe(&uring);
	io_uring_prep_read(sqe, -1, res, 1, 0);
	sqe->user_data = 0;
	sqe->flags |= IOSQE_IO_LINK;
	sqe = io_uring_get_sqe(&uring);
	rowmap_prep_assign(sqe, &assign, self->map, IDS(7), 1, &row);
	sqe->user_data = 1;
	sqe->flags |= IOSQE_ASYNC;
	run_entries(&uring, res);
	EXPECT_EQ(on_module() ? -ECANCELED : 1, rowmap_command_result(&assign, res[1]));
	EXPECT_EQ(row_of(self->map, 7), row);
	io_uring_queue_exit(&uring);
}

MAP_TEST_MAIN
