// SPDX-License-Identifier: MIT
/* Sending a request to a handle's backend, and the checks that precede every write. */
#include <sys/stat.h>

#include "core/write/write.h"
#include "transaction.h"

/* Whether this thread's request has looked at the map's name. Once is enough. */
static __thread enum {
	NO_REQUEST,
	NAME_UNCHECKED,
	NAME_CHECKED
} name_state __attribute__((tls_model("initial-exec")));

static bool is_stale(const struct rowmap *map)
{
	struct stat status;

	if (!stat(map->path, &status))
		return status.st_dev != map->device || status.st_ino != map->inode;
	/* The path proves nothing now: the process may have changed its root or its user. */
	return !fstat(map->port.fd, &status) && !status.st_nlink &&
	       !(status.st_mode & RM_DESTROYED_BIT);
}

int port_check_name(const struct rm_port *port)
{
	const struct rowmap *map = port->patience.map;

	if (!map->had_name || name_state == NAME_CHECKED)
		return 0;
	if (is_stale(map))
		return -ESTALE;
	if (name_state == NAME_UNCHECKED)
		name_state = NAME_CHECKED;
	return 0;
}

/* These leave a map of layout 1 as its own release would, so that it can be saved and upgraded. */
static bool is_allowed_before_upgrade(u32 op)
{
	return op == ROWMAP_OP_CUT || op == ROWMAP_OP_STEP || op == ROWMAP_OP_CHECK ||
	       op == ROWMAP_OP_FEED || op == ROWMAP_OP_SEAL;
}

static int run_once(struct rowmap *map, struct rowmap_request *request)
{
	int outer, err;

	if (!map->writable)
		return -EBADF;
	if (unlikely(map->table.needs_upgrade) && !is_allowed_before_upgrade(request->op))
		return -EPROTONOSUPPORT;
	outer = rm_begin_request();
	name_state = NAME_UNCHECKED;
	err = map->backend->run(map, request);
	name_state = NO_REQUEST;
	rm_end_request(outer);
	return err;
}

/* An eviction writes its results over its input, and a transaction's owner would wait for itself. */
static bool can_repeat(const struct rowmap_request *request)
{
	return request->op == ROWMAP_OP_EVICT ?
		       !request->done :
		       request->op != ROWMAP_OP_BEGIN && request->op != ROWMAP_OP_ORIGIN;
}

int rm_run(struct rowmap *map, struct rowmap_request *request)
{
	int err = run_once(map, request);

	while (unlikely(err == -EREMOTE) && can_repeat(request)) {
		const u64 changed_count = request->op == ROWMAP_OP_TOUCH ? 0 : request->result;

		err = rm_wait_for_transaction(map);
		if (err)
			break;
		err = run_once(map, request);
		request->result += changed_count;
	}
	return unlikely(err) ? rm_explain_request(map, request, err) : 0;
}

int rm_why_not_write(struct rowmap *map)
{
	int err = map->writable ? rm_refusal(&map->table, 0) : -EBADF;

	if (unlikely(err == -EREMOTE))
		err = rm_wait_for_transaction(map);
	if (unlikely(map->table.needs_upgrade) && !err)
		err = -EPROTONOSUPPORT;
	return unlikely(err) ? rm_explain_refusal(map, err) : 0;
}

int rm_lock_for_write(struct rowmap *map)
{
	int err;

	do
		err = rm_enter_to_write(&map->table, RM_ALONE, 0);
	while (unlikely(err == -EREMOTE) && !(err = rm_wait_for_transaction(map)));
	return unlikely(err) ? rm_explain_refusal(map, err) : 0;
}
