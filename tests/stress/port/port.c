// SPDX-License-Identifier: MIT
/* Only what has been populated is writable, so a store to memory that the module lacks is fatal. */
#include <sys/mman.h>

#include "port.h"

#include "core/admin/admin.h"

int port_enter(struct rm_port *port, int mode)
{
	pthread_rwlock_t *gate = &port->gate;

	if (mode & RM_TRY)
		return mode & RM_ALONE ? -pthread_rwlock_trywrlock(gate) :
					 -pthread_rwlock_tryrdlock(gate);
	return mode & RM_ALONE ? -pthread_rwlock_wrlock(gate) : -pthread_rwlock_rdlock(gate);
}

void port_leave(struct rm_port *port, int mode)
{
	(void)mode;
	pthread_rwlock_unlock(&port->gate);
}

int port_afford(struct rm_port *port, u64 bytes)
{
	(void)port;
	(void)bytes;
	return 0;
}

static void set_backed(struct rm_port *port, u64 offset, u32 bytes)
{
	u32 *backed = &port->backed[offset / RM_EXTENT];

	port->held = port->held - *backed + bytes;
	*backed = bytes;
}

int port_populate(struct rm_port *port, u64 offset, u64 bytes)
{
	void *start = port_at(port->memory, offset);
	bool huge = bytes == RM_EXTENT && !madvise(start, bytes, MADV_HUGEPAGE);

	if (mprotect(start, bytes, PROT_READ | PROT_WRITE) ||
	    madvise(start, bytes, MADV_POPULATE_WRITE))
		return -ENOMEM;
	set_backed(port, offset, max(bytes, port->backed[offset / RM_EXTENT]));
	return huge;
}

bool port_retire(struct rm_port *port, u64 offset, u64 bytes)
{
	void *start = port_at(port->memory, offset);
	u64 end = offset + bytes;

	if (mprotect(start, bytes, PROT_READ) || madvise(start, bytes, MADV_DONTNEED))
		abort();
	for (; offset < end; offset += RM_EXTENT)
		set_backed(port, offset, 0);
	return true;
}

/* Aligned, for huge pages. */
static char *map_image(u64 bytes)
{
	char *base, *range = mmap(NULL, bytes + RM_EXTENT, PROT_READ,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (range == MAP_FAILED)
		return NULL;
	base = range + (-(uintptr_t)range & (RM_EXTENT - 1));
	if (base > range)
		munmap(range, base - range);
	munmap(base + bytes, range + RM_EXTENT - base);
	return base;
}

int port_create(struct rm_port *port, struct rm_table *t, const struct rowmap_config *config)
{
	int err = rm_plan(t, config);

	if (err)
		return err;
	*port = (struct rm_port){
		.memory.base = map_image(t->bytes),
		.image_bytes = t->bytes,
		.backed = calloc(t->bytes / RM_EXTENT, sizeof(*port->backed)),
		/* As with the kernel's semaphore, one who waits to be alone holds newcomers back. */
		.gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
	};
	err = port->memory.base && port->backed ? rm_format(t, port, config) : -ENOMEM;
	if (err)
		port_destroy(port);
	return err;
}

void port_destroy(struct rm_port *port)
{
	if (port->memory.base)
		munmap(port->memory.base, port->image_bytes);
	free(port->backed);
	pthread_rwlock_destroy(&port->gate);
}
