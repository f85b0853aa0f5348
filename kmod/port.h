/* SPDX-License-Identifier: GPL-2.0-only */
/* The core's port for the module: an image made of extents, and writers that run in parallel. */
#ifndef ROWMAP_PORT_H
#define ROWMAP_PORT_H

#include <linux/atomic.h>
#include <linux/bitops.h>
#include <linux/minmax.h>
#include <linux/nospec.h>
#include <linux/rwsem.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/timekeeping.h>

#define RM_EXTENT_SHIFT 21

/* An image is mostly holes, so its extents are listed in groups that are made on first use. */
#define RM_GROUP_SHIFT 6
#define RM_GROUP_EXTENTS BIT(RM_GROUP_SHIFT)

/* No memory, one huge page, or small pages under one vmap(). */
struct rm_extent {
	void *address;
	struct rm_small_pages *small;
};

struct rm_memory {
	struct rm_extent **groups;
};

struct rm_port {
	/* Changed with the gate held alone and extents_lock held for writing; read under either. */
	struct rm_memory memory;
	struct inode *inode;
	u64 bytes;
	/* Not the gate, for which a reader's page fault must not wait. */
	struct rw_semaphore extents_lock;
	struct rw_semaphore gate ____cacheline_aligned;
};

static inline struct rm_memory port_memory(const struct rm_port *port)
{
	return port->memory;
}

static __always_inline void *port_at(struct rm_memory memory, u64 offset)
{
	u64 index = offset >> RM_EXTENT_SHIFT;
	const struct rm_extent *group = memory.groups[index >> RM_GROUP_SHIFT];

	return group[index % RM_GROUP_EXTENTS].address + offset % BIT(RM_EXTENT_SHIFT);
}

static __always_inline void port_or_release(u64 *word, u64 bits)
{
	atomic64_fetch_or_release(bits, (atomic64_t *)word);
}

static __always_inline bool port_swap(u64 *word, u64 old, u64 new)
{
	return cmpxchg(word, old, new) == old;
}

/* Every use is counted inside the gate, so the row stays its id's between the two steps. */
static __always_inline bool port_count(u64 *pair, u64 old, u64 new)
{
	if (!port_swap(&pair[1], old, new))
		return false;
	atomic64_inc((atomic64_t *)pair);
	return true;
}

bool port_await_writer(u32 spins);

/* A name is user space's concern. request.c sends it the batches that could not look. */
static inline int port_check_name(const struct rm_port *port)
{
	return 0;
}

static inline int port_yield(void)
{
	cond_resched();
	return fatal_signal_pending(current) ? -EINTR : 0;
}

static inline u32 port_now_ms(void)
{
	return ktime_to_ms(ktime_get());
}

static inline u64 port_uptime_ns(void)
{
	return ktime_get_boottime_ns();
}

static inline u64 port_wall_ns(void)
{
	return ktime_get_real_ns();
}

static inline u64 port_page_bytes(void)
{
	return PAGE_SIZE;
}

void *port_zalloc(u64 bytes);
void port_free(void *memory);

#endif
