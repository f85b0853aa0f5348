/* SPDX-License-Identifier: MIT */
/*
 * A port for timing the core in user space, with what it costs in the module: each address comes
 * from two levels of extents, atomics are locked, and the gate is a read-write lock.
 *
 * The guard is that of lib/port/port.h, so a file that includes this one first never sees the other.
 */
#ifndef ROWMAP_PORT_H
#define ROWMAP_PORT_H

#include <pthread.h>

#include "port/primitives.h"

#define EXTENT_SHIFT 21
#define GROUP_EXTENTS 64

/* Of the same size as the module's. */
struct rm_extent {
	char *address;
	u64 bytes;
};

struct rm_memory {
	struct rm_extent **groups;
};

struct rm_port {
	struct rm_memory memory;
	pthread_rwlock_t gate __aligned(64);
};

static inline struct rm_memory port_memory(const struct rm_port *port)
{
	return port->memory;
}

static __always_inline struct rm_extent *extent_at(struct rm_memory memory, u64 offset)
{
	u64 index = offset >> EXTENT_SHIFT;

	return &memory.groups[index / GROUP_EXTENTS][index % GROUP_EXTENTS];
}

static __always_inline void *port_at(struct rm_memory memory, u64 offset)
{
	return extent_at(memory, offset)->address + offset % (1ULL << EXTENT_SHIFT);
}

#define cmpxchg(p, old, new) __sync_val_compare_and_swap(p, old, new)
#define port_or_release(word, bits) __atomic_fetch_or(word, bits, __ATOMIC_RELEASE)

static inline int port_check_name(const struct rm_port *port)
{
	(void)port;
	return 0;
}

static inline bool port_await_writer(u32 spins)
{
	(void)spins;
	cpu_relax();
	return true;
}

#endif
