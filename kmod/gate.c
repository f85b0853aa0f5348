// SPDX-License-Identifier: GPL-2.0-only
/*
 * The gate. No user memory is touched inside it and no signal is handled there, so whoever is inside
 * comes out soon, whatever happens to its process.
 */
#include <linux/delay.h>

#include "core/image/contract.h"

#define SPINS 1000

int port_enter(struct rm_port *port, int mode)
{
	struct rw_semaphore *gate = &port->gate;

	if (mode & RM_TRY)
		return (mode & RM_ALONE ? down_write_trylock(gate) : down_read_trylock(gate)) ?
			       0 :
			       -EBUSY;
	return mode & RM_ALONE ? down_write_killable(gate) : down_read_killable(gate);
}

void port_leave(struct rm_port *port, int mode)
{
	if (mode & RM_ALONE)
		up_write(&port->gate);
	else
		up_read(&port->gate);
}

/* Sleeps in the end, since the other writer may be a task of lower priority on this processor. */
bool port_await_writer(u32 spins)
{
	if (spins < SPINS)
		cpu_relax();
	else
		usleep_range(10, 50);
	return true;
}
