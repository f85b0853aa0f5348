/* SPDX-License-Identifier: MIT */
/*
 * Rings: prepare batches, submit them, reap their results.
 *
 * With the module a batch is an io_uring command. On shm, and where io_uring is forbidden,
 * rowmap_ring_submit() runs the batches itself, with the same results. Batches run in the order
 * prepared unless the ring is ROWMAP_RING_ASYNC. A batch's arrays are the ring's until it is reaped.
 *
 * A ring belongs to one thread, and must be destroyed before its map is closed. After fork() the
 * child's calls on it fail with -ECHILD, except rowmap_ring_destroy().
 */
#ifndef ROWMAP_H
#error "include <rowmap.h>"
#endif

struct rowmap_ring;

#define ROWMAP_RING_SQPOLL (1U << 0) /* a kernel thread polls, so submitting is no system call */
#define ROWMAP_RING_ASYNC (1U << 1) /* batches overlap in kernel threads, in no set order */
#define ROWMAP_RING_MAX_DEPTH 4096

struct rowmap_ring_options {
	size_t size;
	uint32_t depth; /* batches prepared and not yet reaped; by default 64 */
	uint32_t flags;
};

struct rowmap_completion {
	void *user; /* as given when the batch was prepared */
	ssize_t result; /* what the direct call would return */
};

/* @opts may be NULL. Fails with -EINVAL or -ENOMEM. */
int rowmap_ring_create(struct rowmap *map, const struct rowmap_ring_options *opts,
		       struct rowmap_ring **ring);

/* Wait for submitted batches, drop the others, and free the ring, which may be NULL. */
void rowmap_ring_destroy(struct rowmap_ring *ring);

/* Each returns 0, or -EBUSY if depth batches are waiting to be reaped. */
int rowmap_ring_prep_lookup(struct rowmap_ring *ring, const uint64_t *ids, size_t n, int32_t *rows,
			    void *user);
int rowmap_ring_prep_assign(struct rowmap_ring *ring, const uint64_t *ids, size_t n, int32_t *rows,
			    void *user);
int rowmap_ring_prep_erase(struct rowmap_ring *ring, const uint64_t *ids, size_t n, void *user);

/* With the module this batch always runs in a kernel thread, so that submitting does not wait. */
int rowmap_ring_prep_touch(struct rowmap_ring *ring, const uint64_t *ids, size_t n, void *user);

/* Start the prepared batches, and return how many. */
int rowmap_ring_submit(struct rowmap_ring *ring);

/*
 * Store up to @most completions, and return how many. Waits for @least of them, or for all that are
 * submitted if those are fewer. Returns -EINTR if a signal arrives before the first.
 */
int rowmap_ring_reap(struct rowmap_ring *ring, struct rowmap_completion *done, unsigned int most,
		     unsigned int least);

/* A descriptor, owned by the ring, that polls readable while there is a completion to reap. */
int rowmap_ring_fd(struct rowmap_ring *ring);

/* 1 if batches travel through io_uring, 0 if rowmap_ring_submit() runs them. */
int rowmap_ring_is_uring(const struct rowmap_ring *ring);

/*
 * Batches on the caller's own io_uring. Each helper fills @sqe; set its user_data afterwards, and
 * keep @cmd and the arrays until the completion. On shm the batch runs at once and @sqe is a no-op.
 * Add IOSQE_ASYNC to a linked @sqe: Linux 6.12 may otherwise reread a reused slot, which the module
 * refuses with -ESTALE.
 */
struct io_uring_sqe;

struct rowmap_command {
	uint64_t opaque[16];
};

void rowmap_prep_lookup(struct io_uring_sqe *sqe, struct rowmap_command *cmd, struct rowmap *map,
			const uint64_t *ids, size_t n, int32_t *rows);
void rowmap_prep_assign(struct io_uring_sqe *sqe, struct rowmap_command *cmd, struct rowmap *map,
			const uint64_t *ids, size_t n, int32_t *rows);
void rowmap_prep_erase(struct io_uring_sqe *sqe, struct rowmap_command *cmd, struct rowmap *map,
		       const uint64_t *ids, size_t n);
void rowmap_prep_touch(struct io_uring_sqe *sqe, struct rowmap_command *cmd, struct rowmap *map,
		       const uint64_t *ids, size_t n);

/* Finish a batch, given its completion's res. Returns what the direct call would. */
ssize_t rowmap_command_result(struct rowmap_command *cmd, int res);
