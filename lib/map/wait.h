/* SPDX-License-Identifier: MIT */
/* How long to wait for another process: a handle's timeout, and the program's own say. */
#ifndef ROWMAP_WAIT_H
#define ROWMAP_WAIT_H

#include "port.h"

/* One wait. It starts zeroed, but for the patience of the handle that waits, if there is one. */
struct rm_wait {
	struct rm_patience *patience;
	u64 since_ms;
	u64 asked_ms;
	u64 waited_ms;
};

/* Ask between naps. Returns 0, -ETIMEDOUT or -EINTR. The program's code may run, and even fork. */
int rm_keep_waiting(struct rm_wait *wait);

/* Keep the cause of a wait for @whom that ended with @err, and return that. */
int rm_fail_wait(const struct rm_wait *wait, int err, const char *whom, const char *advice);

/*
 * A request may enter the gate again after a failure, to tidy up. So within one, the waits that follow
 * one that was given up end at once. Pass what the first of these returns to the second.
 */
int rm_begin_request(void);
void rm_end_request(int outer);

/* While this is set, the calling thread's waits ignore timeouts and the program's own say. */
void rm_set_uninterruptible(bool value);

u64 rm_now_ms(void);

#endif
