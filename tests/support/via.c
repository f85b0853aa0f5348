// SPDX-License-Identifier: MIT
#include <liburing.h>

#include "support.h"
#include "via.h"

static ssize_t run_directly(enum op op, struct rowmap *map, const uint64_t *ids, size_t n,
			    int32_t *rows)
{
	if (op == ERASE)
		return rowmap_erase(map, ids, n);
	return (op == LOOKUP ? rowmap_lookup : rowmap_assign)(map, ids, n, rows);
}

static ssize_t run_on_ring(enum op op, struct rowmap *map, const uint64_t *ids, size_t n,
			   int32_t *rows)
{
	struct rowmap_completion done;
	struct rowmap_ring *ring;

	REQUIRE(!rowmap_ring_create(map, RING_OPTIONS(.depth = 1), &ring));
	REQUIRE(rowmap_ring_is_uring(ring) == (stats_of(map).backend == ROWMAP_BACKEND_KERNEL));
	if (op == LOOKUP)
		REQUIRE(!rowmap_ring_prep_lookup(ring, ids, n, rows, NULL));
	else if (op == ASSIGN)
		REQUIRE(!rowmap_ring_prep_assign(ring, ids, n, rows, NULL));
	else
		REQUIRE(!rowmap_ring_prep_erase(ring, ids, n, NULL));
	REQUIRE(rowmap_ring_submit(ring) == 1);
	REQUIRE(rowmap_ring_reap(ring, &done, 1, 1) == 1);
	rowmap_ring_destroy(ring);
	return done.result;
}

static ssize_t run_on_own_uring(enum op op, struct rowmap *map, const uint64_t *ids, size_t n,
				int32_t *rows)
{
	struct rowmap_command cmd;
	struct io_uring_cqe *cqe;
	struct io_uring uring;
	ssize_t result;

	REQUIRE(!io_uring_queue_init(1, &uring, 0));
	if (op == LOOKUP)
		rowmap_prep_lookup(io_uring_get_sqe(&uring), &cmd, map, ids, n, rows);
	else if (op == ASSIGN)
		rowmap_prep_assign(io_uring_get_sqe(&uring), &cmd, map, ids, n, rows);
	else
		rowmap_prep_erase(io_uring_get_sqe(&uring), &cmd, map, ids, n);
	REQUIRE(io_uring_submit(&uring) == 1);
	REQUIRE(!io_uring_wait_cqe(&uring, &cqe));
	result = rowmap_command_result(&cmd, cqe->res);
	io_uring_queue_exit(&uring);
	return result;
}

ssize_t run_via(enum via via, enum op op, struct rowmap *map, const uint64_t *ids, size_t n,
		int32_t *rows)
{
	if (via == VIA_DIRECT)
		return run_directly(op, map, ids, n, rows);
	return (via == VIA_RING ? run_on_ring : run_on_own_uring)(op, map, ids, n, rows);
}
