/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the core asks of the place where it runs. That place's port.h supplies the kernel's basic
 * types, atomics, barriers and mem*(), and the calls that must be inline:
 *
 *	struct rm_memory	how to reach the image; small enough to pass by value
 *	port_memory(port)	that, for a port
 *	port_at(memory, offset)	an address, good to the end of its extent
 *	port_or_release(p, bits)	set bits in a u64 that writers share
 *	port_swap(p, old, new)	replace a u64 if it is @old, and say so. Unlike cmpxchg(), this is
 *				atomic also against writers outside the gate
 *	port_count(pair, old, new)	the same for pair[1], and then add one to pair[0]. Where writers
 *				count outside the gate, the two are one step
 *	port_await_writer(spins)	pause for a writer in the gate; false if there can be none
 *	port_yield()		let others run during a long scan; 0, or an error that ends it
 *	port_check_name(port)	-ESTALE if the map has lost its name, else 0; may be out of line
 *	port_now_ms()		a monotonic clock, modulo 2^32
 *	port_uptime_ns()	the time since boot, which nobody sets
 *	port_wall_ns()		the time since the Unix epoch
 *	port_page_bytes()	the host's base page, in which memory is really taken
 *	port_zalloc(bytes), port_free(p)	working memory
 */
#ifndef ROWMAP_CORE_CONTRACT_H
#define ROWMAP_CORE_CONTRACT_H

#include "port.h"

/* The gate is the one lock. A port may make a shared entry exclusive too. */
#define RM_SHARED 0
#define RM_ALONE 1
#define RM_TRY 2 /* or-ed in: -EBUSY rather than wait */

int port_enter(struct rm_port *port, int mode);
void port_leave(struct rm_port *port, int mode);

/* Could @bytes more be had? This only fails early what would otherwise fail late. */
int port_afford(struct rm_port *port, u64 bytes);

/*
 * Give memory to the first @bytes of the extent at @offset, keeping what it holds. Addresses in it
 * may change. Returns 1 if it is now one huge page, 0, or an error. The gate is held alone.
 */
int port_populate(struct rm_port *port, u64 offset, u64 bytes);

/*
 * Free whole extents, which readers outside the gate then see as zeros. Returns false if the host
 * cannot, and they keep their contents. The gate is held alone.
 */
bool port_retire(struct rm_port *port, u64 offset, u64 bytes);

#endif
