// SPDX-License-Identifier: MIT
/* The shm backend: the image in a tmpfs file, changed by the core running in this process. */
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/admin/admin.h"
#include "core/dispatch.h"
#include "gate.h"
#include "map.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

/* Not the C library's call, at which a thread could be cancelled inside the gate. */
static int allocate(const struct rm_port *port, int mode, u64 offset, u64 bytes)
{
	while (syscall(SYS_fallocate, port->fd, mode, offset, bytes)) {
		/* ENOTSUP would blame the map's options, not the host. */
		if (errno == EOPNOTSUPP || errno == ENOSYS)
			return -ENOSR;
		if (errno != EINTR)
			return errno == EDQUOT ? -ENOSPC : -errno;
	}
	return 0;
}

static int punch(const struct rm_port *port, u64 offset, u64 bytes)
{
	return allocate(port, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}

int port_afford(struct rm_port *port, u64 bytes)
{
	struct statfs fs;

	if (fstatfs(port->fd, &fs))
		return -errno;
	/* A tmpfs with no limit reports no blocks at all. */
	return fs.f_blocks && bytes > fs.f_bavail * fs.f_bsize ? -ENOSPC : 0;
}

/*
 * Collapsing an extent that has at least one page makes it a huge page for every process, whatever
 * the system's settings for tmpfs. Where that fails, small pages are allocated now: a full tmpfs
 * must be ENOSPC here, not SIGBUS at the first touch. With larger base pages an extent is less than
 * a huge page, and the kernel may report that it has collapsed all of none.
 */
static int back(const struct rm_port *port, u64 offset, u64 bytes)
{
	int err;

	if (bytes == RM_EXTENT && getpagesize() == RM_PAGE && !allocate(port, 0, offset, RM_PAGE)) {
		u8 *extent = port_at(port->memory, offset);

		/* Linux 6.1 reports failure, after succeeding, where there is no page table yet. */
		(void)READ_ONCE(*extent);
		if (!madvise(extent, RM_EXTENT, MADV_COLLAPSE))
			return 1;
	}
	err = allocate(port, 0, offset, bytes);
	/* One call maps them for much less than a fault each. Before Linux 5.14 it does nothing. */
	if (!err)
		madvise(port_at(port->memory, offset), bytes, MADV_POPULATE_WRITE);
	return err;
}

/* Past the end, since a spare buffer on standby must not lose its memory even for an instant. */
static bool can_punch(const struct rm_port *port)
{
	return !punch(port, port->table->bytes, RM_PAGE);
}

static bool in_spare_buffer(const struct rm_table *t, u64 offset)
{
	const struct rm_buffer *spare;

	/* The control page itself, of a new map. */
	if (!offset)
		return false;
	spare = &t->buffer[rm_spare(t)];
	return offset >= spare->keys && offset < spare->end;
}

/*
 * gVisor cannot punch holes, so the target of a failed resize keeps its memory there, and its ids. It
 * is cleared here, when a resize comes to use it again.
 */
int port_populate(struct rm_port *port, u64 offset, u64 bytes)
{
	const bool kept = in_spare_buffer(port->table, offset) && !can_punch(port);
	const int huge = back(port, offset, bytes);

	if (kept && huge >= 0)
		memset(port_at(port->memory, offset), 0, bytes);
	return huge;
}

bool port_retire(struct rm_port *port, u64 offset, u64 bytes)
{
	return !punch(port, offset, bytes);
}

static int run_chunks(const struct rm_op *op, struct rm_call *call, bool *misses)
{
	const bool missed = READ_ONCE(*misses);
	struct rowmap_request *request = call->request;
	struct rm_chunk *c = &call->chunk;
	struct rm_records records;
	struct rm_scratch scratch;
	s32 unwanted_rows[RM_CHUNK];
	int err = 0;

	c->s = &scratch;
	c->misses = missed;
	call->records = &records;
	while (!err && request->done < request->count) {
		c->n = min_t(u64, request->count - request->done, RM_CHUNK);
		c->ids = (const u64 *)rm_pointer(request->ids) + request->done;
		c->rows = request->rows ? (s32 *)rm_pointer(request->rows) + request->done :
					  unwanted_rows;
		err = rm_dispatch(op, call);
		if (!err)
			request->done += c->n;
	}
	/* Stored only on a change, so that threads do not fight over the handle's cache line. */
	if (c->misses != missed && request->count >= RM_FEW)
		WRITE_ONCE(*misses, !missed);
	*c = (struct rm_chunk){};
	call->records = NULL;
	return err ? err : call->refusal;
}

static int shm_run(struct rowmap *map, struct rowmap_request *request)
{
	const struct rm_op *op = rm_op_for(request);
	struct rm_call call = { &map->table, request, .data = rm_pointer(request->data) };

	if (!op || !op->run)
		return -EINVAL;
	request->result = 0;
	request->done = 0;
	if (!(op->uses & RM_USES_IDS && request->count))
		return rm_dispatch(op, &call);
	call.chunk.direct = rm_get_lookup(map);
	return run_chunks(op, &call, &map->assigns_miss);
}

static int shm_attach(struct rowmap *map)
{
	int err = rm_map_image(map, map->writable ? PROT_READ | PROT_WRITE : PROT_READ);

	if (err)
		return err;
	rm_attach(&map->table, &map->port);
	rowmap_install_fault_handler();
	return map->writable ? rm_gate_attach(&map->port) : 0;
}

static int shm_format(struct rowmap *map, const struct rowmap_config *config)
{
	int err;

	if (ftruncate(map->port.fd, map->table.bytes))
		return -errno;
	rowmap_install_fault_handler();
	err = rm_map_image(map, PROT_READ | PROT_WRITE);
	if (!err)
		err = rm_format(&map->table, &map->port, config);
	return err ? err : rm_gate_attach(&map->port);
}

const struct rm_backend rm_shm_backend = {
	.id = ROWMAP_BACKEND_SHM,
	.fs_magic = TMPFS_MAGIC,
	.format = shm_format,
	.attach = shm_attach,
	.run = shm_run,
};
