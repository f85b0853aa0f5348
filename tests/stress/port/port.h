/* SPDX-License-Identifier: MIT */
/*
 * The core's port for threads of one process, run as the module runs it: real atomics, and a gate
 * that writers share. Put this folder before lib/ on the include path, and build lib/core/ again.
 *
 * The guard is that of lib/port/port.h, so a file that includes this one first never sees the other.
 */
#ifndef ROWMAP_PORT_H
#define ROWMAP_PORT_H

#include <pthread.h>
#include <sched.h>

#include "port/primitives.h"

/* ThreadSanitizer must be told that these races are meant. */
#undef data_race
#define data_race(x) READ_ONCE(x)

struct rm_table;
struct rowmap_config;

struct rm_memory {
	char *base;
};

struct rm_port {
	struct rm_memory memory;
	u64 image_bytes;
	u32 *backed; /* for each extent, the bytes that have memory */
	u64 held; /* their sum */
	pthread_rwlock_t gate;
};

/* Make an empty map in private memory, and attach @t to it. A failure leaves nothing to destroy. */
int port_create(struct rm_port *port, struct rm_table *t, const struct rowmap_config *config);
void port_destroy(struct rm_port *port);

static inline struct rm_memory port_memory(const struct rm_port *port)
{
	return port->memory;
}

static __always_inline void *port_at(struct rm_memory memory, u64 offset)
{
	return memory.base + offset;
}

/* A test may name a function here that delays a thread just where another could overtake it. */
#ifdef PORT_PREEMPT
void PORT_PREEMPT(void);
#else
#define PORT_PREEMPT() ((void)0)
#endif

#define cmpxchg(p, old, new) (PORT_PREEMPT(), __sync_val_compare_and_swap(p, old, new))

static __always_inline void port_or_release(u64 *word, u64 bits)
{
	PORT_PREEMPT();
	__atomic_fetch_or(word, bits, __ATOMIC_RELEASE);
}

static inline int port_check_name(const struct rm_port *port)
{
	(void)port;
	return 0;
}

static inline bool port_await_writer(u32 spins)
{
	if (spins < 1000)
		cpu_relax();
	else
		sched_yield();
	return true;
}

#endif
