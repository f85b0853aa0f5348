// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <rowmap.h>

#include "messages.h"
#include "wait.h"

/* An ordinary wait is over sooner, and so costs the program nothing. */
#define ASK_MS 10

#define IN_REQUEST 1

static rowmap_wait_fn on_wait;

/* 0 outside a request; else IN_REQUEST, or the error with which it gave up a wait. */
static __thread int request_state __attribute__((tls_model("initial-exec")));

static __thread bool is_uninterruptible __attribute__((tls_model("initial-exec")));

void rm_set_uninterruptible(bool value)
{
	is_uninterruptible = value;
}

rowmap_wait_fn rowmap_on_wait(rowmap_wait_fn fn)
{
	return __atomic_exchange_n(&on_wait, fn, __ATOMIC_ACQ_REL);
}

int rm_begin_request(void)
{
	const int outer = request_state;

	request_state = IN_REQUEST;
	return outer;
}

void rm_end_request(int outer)
{
	request_state = outer;
}

u64 rm_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

static int judge(struct rm_wait *wait)
{
	const rowmap_wait_fn ask = smp_load_acquire(&on_wait);
	const struct rm_patience *patience = wait->patience;
	const int64_t timeout_ms = patience ? READ_ONCE(patience->timeout_ms) : ROWMAP_NO_TIMEOUT;
	int answer;

	/* Strictly, since both readings of the clock are rounded down. */
	if (timeout_ms >= 0 && wait->waited_ms > (u64)timeout_ms)
		return -ETIMEDOUT;
	if (!ask || wait->waited_ms < wait->asked_ms + ASK_MS)
		return 0;
	wait->asked_ms = wait->waited_ms;
	answer = ask(patience ? patience->map : NULL, wait->waited_ms);
	return answer && answer != -ETIMEDOUT ? -EINTR : answer;
}

int rm_keep_waiting(struct rm_wait *wait)
{
	const u64 now = rm_now_ms();
	int err;

	if (is_uninterruptible)
		return 0;
	if (request_state < 0)
		return request_state;
	if (!wait->since_ms)
		wait->since_ms = now;
	wait->waited_ms = now - wait->since_ms;
	err = judge(wait);
	if (err && request_state)
		request_state = err;
	return err;
}

int rm_fail_wait(const struct rm_wait *wait, int err, const char *whom, const char *advice)
{
	/* It ended at once, and the cause of the wait before it stands. */
	if (!wait->since_ms)
		return err;
	return rm_fail(err, "%s after %" PRIu64 " ms of waiting for %s (%s)",
		       err == -EINTR ? "interrupted" : "timed out", wait->waited_ms, whom, advice);
}
