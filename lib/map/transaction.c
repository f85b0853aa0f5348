// SPDX-License-Identifier: MIT
/*
 * The transaction lock is an OFD lock on one byte of the map's file, so others can tell a running owner
 * from a dead one. Without OFD locks it is flock() on the directory, and a writer does not wait.
 */
#include <unistd.h>

#include "core/admin/admin.h"
#include "core/write/write.h"
#include "names.h"
#include "transaction.h"
#include "turns.h"

/* Past the bytes of a map's file that the shm gate locks. */
#define LOCK_BYTE (1LL << 32)

static struct flock describe_lock(short type)
{
	return (struct flock){ .l_type = type, .l_start = LOCK_BYTE, .l_len = 1 };
}

static int pause_for_owner(struct rm_wait *wait)
{
	const int err = rm_await_turn(wait);

	return err ? rm_fail_wait(wait, err, "a restore, an import or a delta",
				  "'lslocks' lists it") :
		     0;
}

static int lock_byte(struct rowmap *map, int fd, bool should_wait)
{
	struct rm_wait wait = { .patience = &map->port.patience };
	struct flock lock = describe_lock(F_WRLCK);
	int err = 0;

	while (!err && fcntl(fd, F_OFD_SETLK, &lock)) {
		if (errno != EAGAIN)
			return rm_fail_file();
		err = should_wait ? pause_for_owner(&wait) :
				    rm_fail(-EBUSY, "another call is applying a file to the map");
	}
	return err;
}

int rm_transaction_lock_acquire(struct rowmap *map, bool should_wait, struct rm_private_fd *lock)
{
	int err = map->writable ? rm_refusal(&map->table, RM_OWNER_FLAGS) : -EBADF;

	lock->fd = -1;
	if (!err)
		err = map->table.needs_upgrade ? -EPROTONOSUPPORT : port_check_name(&map->port);
	if (err)
		return rm_explain_refusal(map, err);
	if (!rm_has_ofd_locks(map->port.fd)) {
		lock->fd = rm_take_folder_turn(map->path, &map->port.patience);
		return min(lock->fd, 0);
	}
	if (rm_open_private_fd(lock, map->port.fd, O_RDWR))
		return rm_fail_file();
	err = lock_byte(map, lock->fd, should_wait);
	if (err)
		rm_close_private_fd(lock);
	return err;
}

void rm_transaction_lock_release(struct rowmap *map, struct rm_private_fd *lock)
{
	struct flock unlock = describe_lock(F_UNLCK);

	if (!rm_has_ofd_locks(map->port.fd)) {
		rm_end_turn(lock->fd);
		return;
	}
	/* Closing would not do, while a child of vfork() has the descriptor. */
	fcntl(lock->fd, F_OFD_SETLK, &unlock);
	rm_close_private_fd(lock);
}

static bool has_live_owner(const struct rowmap *map)
{
	struct flock lock = describe_lock(F_RDLCK);

	return !fcntl(map->port.fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

int rm_wait_until_complete(struct rowmap *map)
{
	const struct rm_table *t = &map->table;
	struct rm_wait wait = { .patience = &map->port.patience };
	int err = 0;

	while (!err && rm_is_incomplete(t)) {
		/* The owner may have finished, and another begun, around the first test. */
		if (!has_live_owner(map) && rm_is_incomplete(t) && !has_live_owner(map))
			return rm_is_incomplete(t) ? -EREMOTE : 0;
		err = pause_for_owner(&wait);
	}
	return err;
}

static int send_commit(struct rowmap *map)
{
	struct rowmap_request request = { .op = ROWMAP_OP_COMMIT };

	return rm_run(map, &request);
}

int rm_end_unwritten_transaction(struct rowmap *map)
{
	if (rm_get_transaction_sequence(&map->table) & 1)
		return rm_explain_incomplete(map);
	return rm_get_transaction_kind(&map->table) ? send_commit(map) : 0;
}

int rm_wait_for_transaction(struct rowmap *map)
{
	struct rm_wait wait = { .patience = &map->port.patience };
	struct rm_private_fd lock;
	int err = 0;

	while (!err && rm_refusal(&map->table, 0) == -EREMOTE) {
		if (rm_is_replica(&map->table))
			return -EREMOTE;
		if (has_live_owner(map)) {
			err = pause_for_owner(&wait);
		} else if (rm_is_incomplete(&map->table)) {
			err = rm_wait_until_complete(map);
		} else if (rm_get_transaction_kind(&map->table)) {
			err = rm_transaction_lock_acquire(map, true, &lock);
			if (err)
				break;
			err = rm_end_unwritten_transaction(map);
			rm_transaction_lock_release(map, &lock);
		}
	}
	return err;
}

static int send_begin(struct rm_transaction_owner *owner, bool will_write)
{
	struct rowmap_transaction plan = owner->plan;
	struct rowmap_request request = { .op = ROWMAP_OP_BEGIN, .data = (uintptr_t)&plan };

	plan.will_write = will_write;
	return rm_run(owner->map, &request);
}

static int begin_transaction(struct rm_transaction_owner *owner)
{
	struct rowmap_request step = { .op = ROWMAP_OP_STEP };

	/*
	 * An incomplete one stays the earlier owner's until this one is sure to complete it. The step
	 * takes the gate, and so repairs what that owner left half written.
	 */
	if (rm_get_transaction_sequence(&owner->map->table) & 1)
		return rm_run(owner->map, &step);
	return send_begin(owner, false);
}

int rm_transaction_reserve(struct rm_transaction_owner *owner)
{
	struct rowmap_request step = { .op = ROWMAP_OP_STEP };
	int err = send_begin(owner, true);

	while (err == -EBUSY) {
		do
			err = rm_run(owner->map, &step);
		while (!err && step.result);
		err = err ?: send_begin(owner, true);
	}
	if (!err)
		rm_set_uninterruptible(true);
	return err;
}

static int end_transaction(struct rm_transaction_owner *owner, int err)
{
	int commit_err = 0;

	rm_set_uninterruptible(true);
	if (!err)
		rm_finish_resize(owner->map);
	if (!err || !rm_is_incomplete(&owner->map->table))
		commit_err = send_commit(owner->map);
	rm_set_uninterruptible(false);
	return err ?: commit_err;
}

int rm_transaction_run(struct rm_transaction_owner *owner, int (*run)(void *arg), void *arg)
{
	const bool should_wait = owner->plan.kind != ROWMAP_TRANSACTION_RESTORE;
	struct rm_private_fd lock;
	int err = rm_transaction_lock_acquire(owner->map, should_wait, &lock);

	if (err)
		return err;
	err = begin_transaction(owner) ?: end_transaction(owner, run(arg));
	rm_transaction_lock_release(owner->map, &lock);
	return err;
}
