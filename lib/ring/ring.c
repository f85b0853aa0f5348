// SPDX-License-Identifier: MIT
/*
 * Rings. A batch lives in a slot, which moves from the free queue to the prepared one, and then
 * either into io_uring or, having been run here, to the finished queue.
 */
#include <liburing.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/rows/uses.h"
#include "map/fork.h"
#include "write/write.h"

#define DEFAULT_DEPTH 64
#define KNOWN_FLAGS (ROWMAP_RING_SQPOLL | ROWMAP_RING_ASYNC)
#define SQPOLL_IDLE_MS 1000

/* One batch on its way, and what a struct rowmap_command holds. */
struct __attribute__((may_alias)) command {
	struct rowmap_request request;
	struct rowmap *map;
	union {
		ssize_t result; /* if it has run */
		u64 sent_time; /* the map's, if not */
	};
	bool has_run; /* in this process, so that no completion has anything to add */
};

struct slot {
	struct command cmd;
	void *user;
	struct slot *next;
};

struct queue {
	struct slot *head;
	struct slot *tail;
};

struct rowmap_ring {
	struct rowmap *map;
	bool *is_ours; /* false in a forked child, which shares the queues of the io_uring */
	bool is_uring;
	u32 flags;
	u32 in_flight;
	int event_fd; /* made when first asked for, so that only those who poll pay for it */
	struct queue free, prepared, finished;
	struct io_uring uring;
	struct slot slots[];
};

_Static_assert(sizeof(struct command) <= sizeof(struct rowmap_command), "a command must fit");

/* Differs between any two commands that could meet in one slot of a submission queue. */
static u32 next_tag(void)
{
	static u32 tag;

	return __atomic_add_fetch(&tag, 1, __ATOMIC_RELAXED);
}

static void command_init(struct command *cmd, struct rowmap *map, enum rowmap_op op, const u64 *ids,
			 size_t n, s32 *rows)
{
	*cmd = (struct command){
		.request = { .op = op, .count = n, .ids = (uintptr_t)ids, .rows = (uintptr_t)rows },
		.map = map,
	};
}

/* The module of a map with layout 1 would accept writes. */
static bool can_use_uring(const struct rowmap *map)
{
	return map->backend == &rm_kernel_backend && !map->table.needs_upgrade;
}

/* Either run it here, or make an SQE send it. */
static void command_run(struct command *cmd)
{
	const struct rowmap_request *request = &cmd->request;
	const u64 *ids = rm_pointer(request->ids);
	s32 *rows = rm_pointer(request->rows);

	if (request->op == ROWMAP_OP_LOOKUP)
		cmd->result = rowmap_lookup(cmd->map, ids, request->count, rows);
	else if (request->op == ROWMAP_OP_ASSIGN)
		cmd->result = rowmap_assign(cmd->map, ids, request->count, rows);
	else if (request->op == ROWMAP_OP_TOUCH)
		cmd->result = rowmap_touch(cmd->map, ids, request->count);
	else
		cmd->result = rowmap_erase(cmd->map, ids, request->count);
	cmd->has_run = true;
}

static void command_prep(struct command *cmd, struct io_uring_sqe *sqe)
{
	struct rowmap_sqe_cmd payload = { .request = (uintptr_t)&cmd->request };

	cmd->request.tag = next_tag();
	if (cmd->map->table.config.evict)
		cmd->sent_time = rm_clock(&cmd->map->table);
	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, cmd->map->port.fd, NULL, 0, 0);
	if (cmd->request.op == ROWMAP_OP_TOUCH)
		sqe->flags |= IOSQE_ASYNC;
	sqe->cmd_op = cmd->request.tag;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &payload, sizeof(payload));
}

/* The module knows nothing of unknown ids' rows, or of the handle's counts. */
static ssize_t finish(const struct command *cmd)
{
	const struct rowmap_request *request = &cmd->request;
	const u64 *ids = rm_pointer(request->ids);
	s32 *rows = rm_pointer(request->rows);

	if (request->op == ROWMAP_OP_LOOKUP)
		rm_finish_lookup(cmd->map, ids, request->count, rows, request->result);
	else if (request->op == ROWMAP_OP_ASSIGN)
		rm_finish_assign(cmd->map, ids, request->count, rows);
	return request->result;
}

/* A later command may have erased or evicted an id before this one is reaped. */
static bool has_current_rows(const struct command *cmd)
{
	const u64 *ids = rm_pointer(cmd->request.ids);
	const s32 *rows = rm_pointer(cmd->request.rows);
	s32 row;
	u64 i;

	for (i = 0; i < cmd->request.done; i++)
		if (rows[i] >= 0 && (!rowmap_find(cmd->map, &ids[i], 1, &row) || row != rows[i]))
			return false;
	return true;
}

/* The module evicts no id that another writer has used during the command. */
static ssize_t resume_assign(struct command *cmd)
{
	struct rowmap_request *request = &cmd->request;
	struct rm_assign_call call = { .keep_from = cmd->sent_time,
				       .added_count = request->result };
	const int err = rm_resume_assign(cmd->map, &call, rm_pointer(request->ids), request->count,
					 rm_pointer(request->rows), request->done);

	request->result = call.added_count;
	cmd->result = err ?: finish(cmd);
	cmd->has_run = true;
	return cmd->result;
}

static ssize_t command_result(struct command *cmd, int res)
{
	const struct rowmap_request *request = &cmd->request;
	bool can_evict_more;

	if (cmd->has_run)
		return cmd->result;
	if (res >= 0)
		return finish(cmd);
	can_evict_more = res == -E2BIG && cmd->map->table.config.evict;
	if (can_evict_more && has_current_rows(cmd))
		return resume_assign(cmd);
	/* A direct call checks the name, and waits for a transaction. */
	if (res == -EIDRM || res == -EREMOTE || can_evict_more) {
		const u64 changed_count = request->op == ROWMAP_OP_TOUCH ? 0 : request->result;

		command_run(cmd);
		cmd->result += cmd->result < 0 ? 0 : changed_count;
		return cmd->result;
	}
	/* A command that was cancelled or refused left its rows alone. Bad memory stays so. */
	if (request->rows && res != -EFAULT)
		rm_refuse_rows((s32 *)rm_pointer(request->rows) + request->done,
			       request->count - request->done);
	return rm_explain_request(cmd->map, request, res);
}

static void prep_sqe(struct io_uring_sqe *sqe, struct rowmap_command *opaque, struct rowmap *map,
		     enum rowmap_op op, const u64 *ids, size_t n, s32 *rows)
{
	struct command *cmd = (struct command *)opaque;

	command_init(cmd, map, op, ids, n, rows);
	if (can_use_uring(map)) {
		command_prep(cmd, sqe);
	} else {
		command_run(cmd);
		io_uring_prep_nop(sqe);
	}
}

void rowmap_prep_lookup(struct io_uring_sqe *sqe, struct rowmap_command *cmd, struct rowmap *map,
			const uint64_t *ids, size_t n, int32_t *rows)
{
	prep_sqe(sqe, cmd, map, ROWMAP_OP_LOOKUP, ids, n, rows);
}

void rowmap_prep_assign(struct io_uring_sqe *sqe, struct rowmap_command *cmd, struct rowmap *map,
			const uint64_t *ids, size_t n, int32_t *rows)
{
	prep_sqe(sqe, cmd, map, ROWMAP_OP_ASSIGN, ids, n, rows);
}

void rowmap_prep_erase(struct io_uring_sqe *sqe, struct rowmap_command *cmd, struct rowmap *map,
		       const uint64_t *ids, size_t n)
{
	prep_sqe(sqe, cmd, map, ROWMAP_OP_ERASE, ids, n, NULL);
}

void rowmap_prep_touch(struct io_uring_sqe *sqe, struct rowmap_command *cmd, struct rowmap *map,
		       const uint64_t *ids, size_t n)
{
	prep_sqe(sqe, cmd, map, ROWMAP_OP_TOUCH, ids, n, NULL);
}

ssize_t rowmap_command_result(struct rowmap_command *cmd, int res)
{
	return command_result((struct command *)cmd, res);
}

static void push(struct queue *queue, struct slot *slot)
{
	slot->next = NULL;
	if (queue->head)
		queue->tail->next = slot;
	else
		queue->head = slot;
	queue->tail = slot;
}

static struct slot *pop(struct queue *queue)
{
	struct slot *slot = queue->head;

	if (slot)
		queue->head = slot->next;
	return slot;
}

/* A seccomp filter, a sysctl or the kernel's configuration may rule io_uring out. */
static int start_uring(struct rowmap_ring *ring, u32 depth)
{
	struct io_uring_params params = {};
	int err;

	if (ring->flags & ROWMAP_RING_SQPOLL) {
		params.flags = IORING_SETUP_SQPOLL;
		params.sq_thread_idle = SQPOLL_IDLE_MS;
	}
	err = io_uring_queue_init_params(depth, &ring->uring, &params);
	ring->is_uring = !err;
	if (!err || err == -EPERM || err == -EACCES || err == -ENOSYS)
		return 0;
	errno = -err;
	return rm_fail_system("cannot set up an io_uring");
}

int rowmap_ring_create(struct rowmap *map, const struct rowmap_ring_options *user_opts,
		       struct rowmap_ring **out)
{
	struct rowmap_ring_options opts;
	struct rowmap_ring *ring;
	u32 depth, i;
	int err;

	*out = NULL;
	err = rm_copy_sized_in(&opts, sizeof(opts), user_opts);
	if (err)
		return err;
	if (opts.flags & ~KNOWN_FLAGS)
		return rm_fail(-EINVAL,
			       "the ring's options have a flag that this release does not know");
	if (opts.depth > ROWMAP_RING_MAX_DEPTH)
		return rm_fail(-EINVAL, "a ring's depth may be at most %d", ROWMAP_RING_MAX_DEPTH);
	depth = opts.depth ? opts.depth : DEFAULT_DEPTH;

	ring = calloc(1, sizeof(*ring) + depth * sizeof(ring->slots[0]));
	if (!ring)
		return -ENOMEM;
	ring->map = map;
	ring->flags = opts.flags;
	ring->event_fd = -1;
	for (i = 0; i < depth; i++)
		push(&ring->free, &ring->slots[i]);

	ring->is_ours = rm_alloc_unforked(sizeof(*ring->is_ours));
	if (!ring->is_ours) {
		err = -ENOMEM;
		goto err_free;
	}
	*ring->is_ours = true;
	err = can_use_uring(map) ? start_uring(ring, depth) : 0;
	if (err)
		goto err_unmap;
	*out = ring;
	return 0;

err_unmap:
	rm_free_unforked(ring->is_ours, sizeof(*ring->is_ours));
err_free:
	free(ring);
	return err;
}

void rowmap_ring_destroy(struct rowmap_ring *ring)
{
	struct rowmap_completion done;

	if (!ring)
		return;
	/* The kernel writes into the slots until each command is complete. */
	while (ring->in_flight) {
		int ret = rowmap_ring_reap(ring, &done, 1, 1);

		if (ret < 0 && ret != -EINTR)
			break;
	}
	if (ring->is_uring)
		io_uring_queue_exit(&ring->uring);
	if (ring->event_fd >= 0)
		close(ring->event_fd);
	rm_free_unforked(ring->is_ours, sizeof(*ring->is_ours));
	free(ring);
}

static int prep(struct rowmap_ring *ring, enum rowmap_op op, const u64 *ids, size_t n, s32 *rows,
		void *user)
{
	struct slot *slot;

	if (!*ring->is_ours)
		return -ECHILD;
	slot = pop(&ring->free);
	if (!slot)
		return rm_fail(-EBUSY, "the ring is full (reap a batch first)");
	command_init(&slot->cmd, ring->map, op, ids, n, rows);
	slot->user = user;
	push(&ring->prepared, slot);
	return 0;
}

int rowmap_ring_prep_lookup(struct rowmap_ring *ring, const uint64_t *ids, size_t n, int32_t *rows,
			    void *user)
{
	return prep(ring, ROWMAP_OP_LOOKUP, ids, n, rows, user);
}

int rowmap_ring_prep_assign(struct rowmap_ring *ring, const uint64_t *ids, size_t n, int32_t *rows,
			    void *user)
{
	return prep(ring, ROWMAP_OP_ASSIGN, ids, n, rows, user);
}

int rowmap_ring_prep_erase(struct rowmap_ring *ring, const uint64_t *ids, size_t n, void *user)
{
	return prep(ring, ROWMAP_OP_ERASE, ids, n, NULL, user);
}

int rowmap_ring_prep_touch(struct rowmap_ring *ring, const uint64_t *ids, size_t n, void *user)
{
	return prep(ring, ROWMAP_OP_TOUCH, ids, n, NULL, user);
}

static int submit_here(struct rowmap_ring *ring)
{
	struct slot *slot;
	int n = 0;

	for (; (slot = pop(&ring->prepared)); n++) {
		command_run(&slot->cmd);
		push(&ring->finished, slot);
	}
	if (n && ring->event_fd >= 0)
		eventfd_write(ring->event_fd, 1);
	return n;
}

static int submit_to_uring(struct rowmap_ring *ring)
{
	struct slot *slot;
	int n = 0, ret;

	for (; (slot = pop(&ring->prepared)); n++) {
		struct io_uring_sqe *sqe;

		/* A polling thread may post completions just before it frees their entries. */
		while (!(sqe = io_uring_get_sqe(&ring->uring)))
			io_uring_sqring_wait(&ring->uring);
		command_prep(&slot->cmd, sqe);
		io_uring_sqe_set_data(sqe, slot);
		if (ring->flags & ROWMAP_RING_ASYNC)
			sqe->flags |= IOSQE_ASYNC;
		ring->in_flight++;
	}
	/* Whatever the kernel does not take now stays queued, for the next submit or wait. */
	ret = io_uring_submit(&ring->uring);
	return ret < 0 ? ret : n;
}

int rowmap_ring_submit(struct rowmap_ring *ring)
{
	if (!*ring->is_ours)
		return -ECHILD;
	return ring->is_uring ? submit_to_uring(ring) : submit_here(ring);
}

static void complete(struct rowmap_ring *ring, struct slot *slot, int res,
		     struct rowmap_completion *done)
{
	done->user = slot->user;
	done->result = command_result(&slot->cmd, res);
	push(&ring->free, slot);
}

static int reap_here(struct rowmap_ring *ring, struct rowmap_completion *done, unsigned int most)
{
	unsigned int n;
	eventfd_t count;

	for (n = 0; n < most && ring->finished.head; n++)
		complete(ring, pop(&ring->finished), 0, &done[n]);
	if (n && !ring->finished.head && ring->event_fd >= 0)
		eventfd_read(ring->event_fd, &count);
	return (int)n;
}

static int reap_from_uring(struct rowmap_ring *ring, struct rowmap_completion *done,
			   unsigned int most, unsigned int least)
{
	unsigned int n = 0;

	while (n < most && ring->in_flight) {
		struct io_uring_cqe *cqe;
		int ret;

		if (!io_uring_peek_cqe(&ring->uring, &cqe)) {
			complete(ring, io_uring_cqe_get_data(cqe), cqe->res, &done[n++]);
			io_uring_cqe_seen(&ring->uring, cqe);
			ring->in_flight--;
			continue;
		}
		if (n >= least)
			break;
		ret = io_uring_submit_and_wait(&ring->uring, 1);
		if (ret < 0)
			return n ? (int)n : ret;
	}
	return (int)n;
}

int rowmap_ring_reap(struct rowmap_ring *ring, struct rowmap_completion *done, unsigned int most,
		     unsigned int least)
{
	if (!*ring->is_ours)
		return -ECHILD;
	return ring->is_uring ? reap_from_uring(ring, done, most, least) :
				reap_here(ring, done, most);
}

int rowmap_ring_fd(struct rowmap_ring *ring)
{
	if (!*ring->is_ours)
		return -ECHILD;
	if (ring->is_uring)
		return ring->uring.ring_fd;
	if (ring->event_fd < 0)
		ring->event_fd = eventfd(!!ring->finished.head, EFD_CLOEXEC | EFD_NONBLOCK);
	return ring->event_fd < 0 ? rm_fail_system("cannot make an eventfd") : ring->event_fd;
}

int rowmap_ring_is_uring(const struct rowmap_ring *ring)
{
	return ring->is_uring;
}
