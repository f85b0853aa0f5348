/* SPDX-License-Identifier: MIT */
/* The core's port for the library: an image mapped flat, and one writer in the gate at a time. */
#ifndef ROWMAP_PORT_H
#define ROWMAP_PORT_H

#include "primitives.h"

struct rm_memory {
	char *base;
};

struct rm_port {
	struct rm_memory memory;
	const struct rm_table *table;
	struct rm_token *token; /* for shm writers: this process's identity in the gate */
	int fd;
	struct rm_patience {
		struct rowmap *map;
		int64_t timeout_ms;
		bool gave_up; /* its last wait */
	} patience; /* see map/wait.h */
};

static inline struct rm_memory port_memory(const struct rm_port *port)
{
	return port->memory;
}

static __always_inline void *port_at(struct rm_memory memory, u64 offset)
{
	/* As numbers, so that the compiler may add an array's start to the base outside a loop. */
	return (void *)((uintptr_t)memory.base + offset); /* NOLINT(performance-no-int-to-ptr) */
}

/* No other writer runs, so these need no locked instruction: only the order that readers rely on. */
#define cmpxchg(p, old, new)                       \
	({                                         \
		__typeof__(*(p)) seen_ = *(p);     \
		if (likely(seen_ == (old)))        \
			smp_store_release(p, new); \
		seen_;                             \
	})

static __always_inline void port_or_release(u64 *word, u64 bits)
{
	smp_store_release(word, *word | bits);
}

int port_check_name(const struct rm_port *port);

static inline bool port_await_writer(u32 spins)
{
	(void)spins;
	return false;
}

#endif
