// SPDX-License-Identifier: MIT
/*
 * Surviving a read of a retired buffer on shm.
 *
 * A resize punches the old buffer out of the file while a lookup may still be in it: readers announce
 * themselves to no one. tmpfs allocates a page even to read a hole, and raises SIGBUS if it is full.
 * Such a lookup would have been repeated anyway, since the version has moved. So the handler jumps back
 * to its start. Any other SIGBUS goes to the action that was installed before.
 */
#include <setjmp.h>
#include <signal.h>

#include "fork.h"
#include "map.h"

struct fault_guard {
	const struct rm_table *t;
	u64 version;
	sigjmp_buf restart;
};

static __thread struct fault_guard *volatile active_guard
	__attribute__((tls_model("initial-exec")));

/*
 * Each installation has its own entry point and previous action. A handler that was installed between
 * two of them forwards to the earlier one, or restores it, so no cycle can form.
 */
#define MAX_INSTALLATIONS 4
static struct sigaction previous_actions[MAX_INSTALLATIONS];
static unsigned int installation_count;

static bool is_in_retired_buffer(const struct fault_guard *guard, const siginfo_t *info)
{
	const struct rm_table *t = guard->t;
	const u64 offset = (uintptr_t)info->si_addr - (uintptr_t)t->memory.base;

	return info->si_code == BUS_ADRERR && offset >= t->buffer[0].keys &&
	       offset < t->buffer[1].end && rm_read_retry(t, guard->version);
}

static void forward_signal(struct sigaction *previous, int number, siginfo_t *info, void *context)
{
	struct sigaction action = *previous;

	if (action.sa_handler == SIG_IGN && info->si_code <= 0)
		return;
	if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
		signal(number, SIG_DFL);
		raise(number);
		return;
	}
	if (action.sa_flags & SA_RESETHAND)
		previous->sa_handler = SIG_DFL;
	if (!(action.sa_flags & SA_NODEFER))
		sigaddset(&action.sa_mask, number);
	pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
	if (action.sa_flags & SA_SIGINFO)
		action.sa_sigaction(number, info, context);
	else
		action.sa_handler(number);
}

#define DEFINE_HANDLER(index)                                                            \
	static void handle_bus_error_##index(int number, siginfo_t *info, void *context) \
	{                                                                                \
		struct fault_guard *guard = active_guard;                                \
                                                                                         \
		if (guard && is_in_retired_buffer(guard, info))                          \
			siglongjmp(guard->restart, 1);                                   \
		forward_signal(&previous_actions[index], number, info, context);         \
	}

DEFINE_HANDLER(0)
DEFINE_HANDLER(1)
DEFINE_HANDLER(2)
DEFINE_HANDLER(3)

static void (*const handlers[MAX_INSTALLATIONS])(int, siginfo_t *, void *) = {
	handle_bus_error_0,
	handle_bus_error_1,
	handle_bus_error_2,
	handle_bus_error_3,
};

static void install_over(const struct sigaction *current)
{
	/* With SA_NODEFER the jump need not restore the signal mask, which would be a system call. */
	struct sigaction action = { .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK | SA_RESTART };
	unsigned int i;

	for (i = 0; i < installation_count; i++)
		if (current->sa_sigaction == handlers[i])
			return;
	for (i = 0; i < installation_count; i++)
		if (current->sa_handler == previous_actions[i].sa_handler)
			break;
	if (i == MAX_INSTALLATIONS)
		return;
	installation_count += i == installation_count;
	previous_actions[i] = *current;
	action.sa_sigaction = handlers[i];
	sigaction(SIGBUS, &action, NULL);
}

void rowmap_install_fault_handler(void)
{
	struct sigaction current;

	rm_block_forks();
	if (!sigaction(SIGBUS, NULL, &current))
		install_over(&current);
	rm_allow_forks();
}

/* A macro, since a function that calls sigsetjmp() cannot be inlined. Lookups nest in signal handlers. */
#define RUN_GUARDED(t, member, ...)                                               \
	({                                                                        \
		struct fault_guard guard_, *const outer_ = active_guard;          \
		u32 found_;                                                       \
                                                                                  \
		sigsetjmp(guard_.restart, 0);                                     \
		guard_.t = (t);                                                   \
		guard_.version = rm_read_begin(t);                                \
		active_guard = &guard_;                                           \
		found_ = (t)->port->patience.map->lookup->member(t, __VA_ARGS__); \
		active_guard = outer_;                                            \
		found_;                                                           \
	})

static u32 look_up_few(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows)
{
	return RUN_GUARDED(t, few, ids, n, rows);
}

static u32 look_up_few_misses(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows)
{
	return RUN_GUARDED(t, few_misses, ids, n, rows);
}

static u32 look_up_chunk(const struct rm_table *t, const u64 *ids, u32 n, s32 *rows,
			 struct rm_scratch *scratch, bool misses)
{
	return RUN_GUARDED(t, chunk, ids, n, rows, scratch, misses);
}

const struct rm_lookup rm_lookup_guarded = {
	.few = look_up_few,
	.few_misses = look_up_few_misses,
	.chunk = look_up_chunk,
};
