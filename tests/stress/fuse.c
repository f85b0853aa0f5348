// SPDX-License-Identifier: MIT
/* Timers that bring a worker the fate that the supervisor chose, at any instruction of a call. */
#include <sched.h>
#include <signal.h>

#include "crew.h"
#include "map/map.h"

/* About the longest call, even under emulation. */
#define LONGEST_FUSE_US 2000
/* Leaves the worker time to run between two ticks. */
#define SHORTEST_TICK_US 30

/* A token starts with its value. Were that to change, the trial would fail for lack of repairs. */
static bool holds_gate(const struct rowmap *map)
{
	u32 token = READ_ONCE(*(const u32 *)map->port.token);

	return token && READ_ONCE(map->table.ctl->gate.word) >> 1 == token;
}

static void tick(int signal, siginfo_t *info, void *context)
{
	const struct worker *w = info->si_value.sival_ptr;
	struct trial *trial = w->trial;
	int saved_errno = errno;

	(void)signal;
	(void)context;
	if (READ_ONCE(trial->fate[w->number]) != POISE || !holds_gate(w->via->map))
		return;
	timer_settime(w->via->timer, 0, &(struct itimerspec){}, NULL);
	__atomic_store_n(&trial->poised, true, __ATOMIC_SEQ_CST);
	while (READ_ONCE(trial->poised))
		sched_yield();
	errno = saved_errno;
}

void light_fuse(struct worker *w)
{
	const struct sigaction action = { .sa_sigaction = tick,
					  .sa_flags = SA_SIGINFO | SA_RESTART };
	const int fate = READ_ONCE(w->trial->fate[w->number]);
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL,
				  .sigev_signo = fate,
				  .sigev_value.sival_ptr = w };
	struct itimerspec fuse = {};

	w->via->lit = fate;
	if (!fate)
		return;
	fuse.it_value.tv_nsec = 1000L * random_size(&w->random, LONGEST_FUSE_US);
	if (fate == POISE) {
		fuse.it_interval.tv_nsec = fuse.it_value.tv_nsec + 1000L * SHORTEST_TICK_US;
		event.sigev_signo = SIGUSR1;
	}
	if (sigaction(SIGUSR1, &action, NULL) ||
	    timer_create(CLOCK_MONOTONIC, &event, &w->via->timer) ||
	    timer_settime(w->via->timer, 0, &fuse, NULL))
		fail(w, "cannot set a timer");
}

ssize_t cut_fuse(struct worker *w, ssize_t result)
{
	if (w->via->lit)
		timer_delete(w->via->timer);
	return result;
}
