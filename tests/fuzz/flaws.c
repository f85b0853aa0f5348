// SPDX-License-Identifier: MIT
/* The mistakes that a caller can make in any request. */
#include <errno.h>

#include "call.h"

static uint32_t below(struct call *call, uint32_t bound)
{
	return random_below(&call->subject->random, bound);
}

static uint64_t any_bit(struct call *call, uint32_t bits)
{
	return 1ULL << below(call, bits);
}

/* Null, unmapped, not canonical, the kernel's, and about to wrap. */
static uint64_t bad_address(struct call *call)
{
	const uint64_t addresses[] = {
		0, (uintptr_t)call->subject->ids_pen.end, 1ULL << 63, 0xffffffff81000000, -2ULL,
	};

	return addresses[below(call, COUNT_OF(addresses))];
}

static int unknown_op(struct call *call)
{
	uint32_t i, last = 0;

	for (i = 0; i < command_count; i++)
		last = commands[i].op > last ? commands[i].op : last;
	/* With no arguments, which any command accepts, so that one missing from the table shows. */
	call->request = (struct rowmap_request){ .tag = call->request.tag };
	if (below(call, 8))
		call->request.op = last + (below(call, 2) ? 1 : any_bit(call, 32));
	return EINVAL;
}

static int unknown_flag(struct call *call)
{
	const uint32_t flag = any_bit(call, 32) & ~call->command->flags;

	call->request.flags |= flag;
	return flag ? EINVAL : 0;
}

static int padding(struct call *call)
{
	if (below(call, 4))
		call->request.reserved[below(call, COUNT_OF(call->request.reserved))] =
			any_bit(call, 64);
	else
		call->request.pad = any_bit(call, 32);
	return EINVAL;
}

static int unused_field(struct call *call)
{
	const struct command *command = call->command;
	struct rowmap_request *request = &call->request;
	__u64 *const fields[] = { &request->count, &request->ids,   &request->rows,
				  &request->data,  &request->bytes, &request->value };
	const bool used[] = { command->uses & USES_COUNT,
			      command->uses & USES_IDS,
			      command->uses & USES_ROWS,
			      command->data_in || command->data_out || command->uses & USES_BYTES,
			      command->uses & USES_BYTES,
			      command->uses & USES_VALUE };
	uint32_t i = below(call, COUNT_OF(fields));

	if (used[i])
		return 0;
	*fields[i] = any_bit(call, 64);
	return EINVAL;
}

static int wrong_mode(struct call *call)
{
	call->fd = call->command->only_reads ? call->subject->write_only : call->subject->read_only;
	return EBADF;
}

static int wrong_ioctl(struct call *call)
{
	call->by_ring = false;
	call->ioctl ^= any_bit(call, 32);
	return ENOTTY;
}

static int stale_tag(struct call *call)
{
	call->by_ring = true;
	call->cmd_op ^= any_bit(call, 32);
	return ESTALE;
}

static int sqe_padding(struct call *call)
{
	call->by_ring = true;
	call->sqe_reserved = any_bit(call, 64);
	return EINVAL;
}

static int bad_request(struct call *call)
{
	/* Not 0, which stands for the pen. */
	call->address = bad_address(call) ?: (uintptr_t)call->subject->request_pen.end - 8;
	return EFAULT;
}

static int spoil(struct call *call, __u64 *pointer, struct pen *pen, bool written)
{
	if (!*pointer || !pen->bytes)
		return 0;
	if (below(call, 2)) {
		*pointer = bad_address(call);
	} else if (written && below(call, 2)) {
		*pointer = (uintptr_t)call->subject->unwritable;
	} else {
		/* It now runs over the last canary, and into the unmapped page. */
		*pointer += 8 * (1 + below(call, pen->bytes / 8 + 1));
		pen->bytes = pen->end - pen->start;
	}
	return EFAULT;
}

static int bad_ids(struct call *call)
{
	return spoil(call, &call->request.ids, &call->subject->ids_pen, false);
}

static int bad_rows(struct call *call)
{
	return spoil(call, &call->request.rows, &call->subject->rows_pen,
		     !(call->command->uses & READS_ROWS));
}

static int bad_data(struct call *call)
{
	struct rowmap_request *request = &call->request;
	int due;

	/* A cut writes no more of its room than it needs. */
	if (request->op == ROWMAP_OP_CUT) {
		request->data = bad_address(call);
		return EFAULT;
	}
	due = spoil(call, &request->data, &call->subject->data_pen, call->command->data_out);
	/* A batch may have no records, so there a null pointer only contradicts their size. */
	return due && !request->data && call->command->uses & USES_IDS ? EINVAL : due;
}

static int count_too_large(struct call *call)
{
	/* With records, the count is held against them first. */
	if (!(call->command->uses & (USES_IDS | USES_ROWS)) || call->request.bytes)
		return 0;
	call->request.count += any_bit(call, 64);
	return EFAULT;
}

const struct flaw flaws[] = {
	{ "an op that commands.c does not list", unknown_op, false },
	{ "an unknown flag", unknown_flag, false },
	{ "padding that is not zero", padding, false },
	{ "a field that the command does not use", unused_field, false },
	{ "a descriptor of the wrong mode", wrong_mode, false },
	{ "another ioctl number", wrong_ioctl, false },
	{ "a stale tag", stale_tag, false },
	{ "an SQE's padding that is not zero", sqe_padding, false },
	{ "a bad pointer to the request", bad_request, false },
	{ "a bad pointer to the ids", bad_ids, true },
	{ "a bad pointer to the rows", bad_rows, true },
	{ "a bad pointer to the data", bad_data, true },
	{ "a count past the arrays' end", count_too_large, true },
};
const uint32_t flaw_count = COUNT_OF(flaws);
