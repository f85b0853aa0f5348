// SPDX-License-Identifier: GPL-2.0-only
/*
 * Requests, from ioctl and io_uring alike. Each is copied in once, and its arrays a chunk at a time
 * outside the gate, so a process that stalls in a page fault delays no one.
 */
#include <linux/uaccess.h>

#include "core/dispatch.h"
#include "map.h"
#include "pages.h"

static int run_format(struct inode *inode, const struct rowmap_request *request)
{
	struct rowmap_config config;

	if (copy_from_user(&config, u64_to_user_ptr(request->data), sizeof(config)))
		return -EFAULT;
	return rm_map_create(inode, &config);
}

static int run_chunks(const struct rm_op *op, struct rm_call *call, u64 *chunk_ids)
{
	struct rowmap_request *request = call->request;
	const u64 __user *ids = u64_to_user_ptr(request->ids);
	s32 __user *rows = u64_to_user_ptr(request->rows);
	struct rm_chunk *c = &call->chunk;
	int err;

	for (; request->done < request->count; request->done += c->n) {
		c->n = min_t(u64, request->count - request->done, RM_CHUNK);
		if (copy_from_user(chunk_ids, ids + request->done, c->n * sizeof(*ids)))
			return -EFAULT;
		if (op->uses & RM_READS_ROWS &&
		    copy_from_user(c->rows, rows + request->done, c->n * sizeof(*rows)))
			return -EFAULT;
		err = port_yield() ?: rm_dispatch(op, call);
		if (err)
			return err;
		if (op->uses & RM_WRITES_ROWS &&
		    copy_to_user(rows + request->done, c->rows, c->n * sizeof(*rows)))
			return -EFAULT;
		if (call->refusal == -E2BIG && call->stops_when_full) {
			request->done += c->n;
			break;
		}
	}
	return call->refusal;
}

static int run_batch(const struct rm_op *op, struct rm_call *call)
{
	u32 n = min_t(u64, call->request->count, RM_CHUNK);
	struct rm_chunk *c = &call->chunk;
	int err = -ENOMEM;
	u64 *ids;

	/* Apart, since each is small enough for the allocator's fast path, and the sum is not. */
	c->s = rm_alloc(sizeof(*c->s), RM_GFP);
	ids = rm_alloc(n * (sizeof(*c->ids) + sizeof(*c->rows)), RM_GFP);
	if (call->data)
		call->records = rm_alloc(sizeof(*call->records), RM_GFP);
	if (c->s && ids && (call->records || !call->data)) {
		c->ids = ids;
		c->rows = (s32 *)(ids + n);
		err = run_chunks(op, call, ids);
	}
	rm_free(call->records);
	rm_free(ids);
	rm_free(c->s);
	return err;
}

/* Of data that goes both ways, only the struct at its start is read. */
static int run_with_data(const struct rm_op *op, struct rm_call *call)
{
	const struct rowmap_request *request = call->request;
	void __user *data = u64_to_user_ptr(request->data);
	u64 bytes = op->uses & RM_USES_BYTES ? request->bytes : op->data_bytes;
	u64 bytes_in = op->uses & RM_WRITES_DATA ? op->data_bytes : bytes;
	int err;

	if (bytes) {
		call->data = rm_alloc(bytes, RM_GFP);
		if (!call->data)
			return -ENOMEM;
	}
	if (op->uses & RM_READS_DATA && copy_from_user(call->data, data, bytes_in))
		err = -EFAULT;
	else if (op->uses & RM_USES_IDS && request->count)
		err = run_batch(op, call);
	else
		err = rm_dispatch(op, call);
	if (copy_to_user(data, call->data, call->data_written))
		err = -EFAULT;
	rm_free(call->data);
	return err;
}

static bool is_unlinked(const struct rm_map *map, const struct inode *inode)
{
	/* Pairs with dir_link(). */
	return smp_load_acquire(&map->was_linked) && !READ_ONCE(inode->i_nlink);
}

static int run(struct file *file, struct rowmap_request *request, bool by_uring)
{
	const struct rm_op *op = rm_op_for(request);
	struct rm_map *map = rm_map_of(file_inode(file));
	struct rm_call call = { .request = request };
	bool missed;
	int err;

	if (!op)
		return -EINVAL;
	if (!(file->f_mode & (request->op == ROWMAP_OP_LOOKUP ? FMODE_READ : FMODE_WRITE)))
		return -EBADF;
	if (request->op == ROWMAP_OP_FORMAT)
		return run_format(file_inode(file), request);
	if (!map)
		return -EBADMSG;
	/* Another map may have the name by now, which only the caller can find out. */
	if (by_uring && (request->op == ROWMAP_OP_ASSIGN || request->op == ROWMAP_OP_ERASE) &&
	    is_unlinked(map, file_inode(file)))
		return -EIDRM;
	call.t = &map->table;
	call.stops_when_full = by_uring && map->table.config.evict;
	/* Whether the file's last batch mostly missed. Only a guess at the next, so threads may race. */
	missed = READ_ONCE(file->private_data);
	call.chunk.misses = missed;
	err = run_with_data(op, &call);
	if (call.chunk.misses != missed)
		WRITE_ONCE(file->private_data, call.chunk.misses ? map : NULL);
	return err;
}

int rm_run_request(struct file *file, struct rowmap_request __user *user, const u32 *tag)
{
	struct rowmap_request request;
	int err;

	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	/* This is some other command's request, so nothing may be written to it either. */
	if (tag && *tag != request.tag)
		return -ESTALE;

	request.result = 0;
	request.done = 0;
	err = run(file, &request, tag);
	if (put_user(request.result, &user->result) || put_user(request.done, &user->done))
		return -EFAULT;
	return err;
}
