/* SPDX-License-Identifier: MIT */
/* Changes to a map as a whole: deltas, restores and imports. core/admin/transaction.c has the design. */
#ifndef ROWMAP_TRANSACTION_H
#define ROWMAP_TRANSACTION_H

#include "fork.h"
#include "map.h"

/*
 * Only the owner of this lock may make such a change. Returns 0 and sets up @lock, or an error: -EBUSY
 * if another call has the lock, unless @should_wait.
 */
int rm_transaction_lock_acquire(struct rowmap *map, bool should_wait, struct rm_private_fd *lock);
void rm_transaction_lock_release(struct rowmap *map, struct rm_private_fd *lock);

/* With the lock: end a transaction whose owner died before it wrote. -EREMOTE if it had written. */
int rm_end_unwritten_transaction(struct rowmap *map);

/* Returns 0 once no change is incomplete, or -EREMOTE if its owner is dead. */
int rm_wait_until_complete(struct rowmap *map);

/*
 * The same after a write has been refused with -EREMOTE, which is final for a replica. A transaction
 * whose owner died before it wrote anything is ended.
 */
int rm_wait_for_transaction(struct rowmap *map);

struct rm_transaction_owner {
	struct rowmap *map;
	/* The caller sets kind and identity, and later the counts. */
	struct rowmap_transaction plan;
};

/*
 * Take the lock, exclude other writers, and call @run with @arg. It checks what it is to do, calls
 * rm_transaction_reserve(), and then writes. Writers are admitted again unless it fails in that last
 * part. A restore fails with -EBUSY where an import waits for the lock.
 */
int rm_transaction_run(struct rm_transaction_owner *owner, int (*run)(void *arg), void *arg);

/* Reserve memory for the plan. From here on no wait times out, since the change cannot be undone. */
int rm_transaction_reserve(struct rm_transaction_owner *owner);

#endif
