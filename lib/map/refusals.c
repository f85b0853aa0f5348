// SPDX-License-Identifier: MIT
/* Why the core refused a request. It gives only a number, and the map's state tells the rest. */
#include <inttypes.h>

#include "core/admin/admin.h"
#include "core/rows/keystore.h"
#include "core/rows/rows.h"
#include "core/rows/unknown.h"
#include "core/write/write.h"
#include "map.h"

static int explain_full(const struct rm_table *t)
{
	struct rm_summary s;
	u32 skipped;

	rm_summarize(t, &s);
	skipped = s.next_row - min(s.size, s.next_row) - s.free_rows;
	if (s.held_rows)
		return rm_fail(
			-E2BIG,
			"the map is full at max_rows %u, with %u freed rows held back (release them)",
			t->max_rows, s.held_rows);
	if (s.free_rows && t->config.grace_ms)
		return rm_fail(
			-E2BIG,
			"the map is full at max_rows %u, with %u freed rows in their grace period of %u ms (try again after it)",
			t->max_rows, s.free_rows, t->config.grace_ms);
	if (t->config.evict && s.size)
		return rm_fail(
			-E2BIG,
			"the map is full at max_rows %u, and evicts no id whose row the same call returns (assign fewer at once)",
			t->max_rows);
	if (skipped)
		return rm_fail(
			-E2BIG,
			"the map is full at max_rows %u, of which %u are reserved, for unknown ids, or were passed over by a put (load it with a higher max_rows)",
			t->max_rows, skipped);
	return rm_fail(
		-E2BIG,
		"the map is full at max_rows %u (erase some ids, or load it with a higher max_rows)",
		t->max_rows);
}

int rm_explain_no_space(const struct rowmap *map)
{
	const char *slash = strrchr(map->path, '/');

	return rm_fail(
		-ENOSPC,
		"no space left in %.*s (free some or enlarge it: mount -o remount,size=..., or Docker's --shm-size)",
		slash ? (int)(slash - map->path) : 0, map->path);
}

int rm_explain_incomplete(const struct rowmap *map)
{
	switch (rm_get_transaction_kind(&map->table)) {
	case ROWMAP_TRANSACTION_RESTORE:
		return rm_fail(-EREMOTE, "a restore of the map was interrupted (run it again)");
	case ROWMAP_TRANSACTION_IMPORT:
	case ROWMAP_TRANSACTION_IMPORT_VECTORS:
		return rm_fail(
			-EREMOTE,
			"an import into the map was interrupted (run the same import again, or restore a snapshot)");
	default:
		return rm_fail(-EREMOTE, "the map has a delta half applied (apply it again)");
	}
}

int rm_explain_put(const struct rm_table *t, s32 row, int err)
{
	if (err != -EDOM && err != -EADDRINUSE) {
		rm_forget_cause();
		return err;
	}
	if (err == -EDOM)
		return rm_fail(err, "row %d is negative, or not below max_rows %u", row,
			       t->max_rows);
	return rm_fail(
		err, "the row is taken: %s",
		(u32)row < rm_next_row(t) && rm_is_live(t, row) ? "it has another id" :
		rm_serves_unknown_ids(t, row) ? "it is one of several for unknown ids" :
						"it was freed during a hold (release it first)");
}

int rm_explain_refusal(const struct rowmap *map, int err)
{
	switch (-err) {
	case EBADF:
		return rm_fail(err, "the map is open read-only (open it for writing)");
	case EROFS:
		return rm_fail(
			err,
			"the map is sealed (build a new version, and swap it in with 'rowmap load --replace')");
	case EREMOTE:
		if (rm_is_replica(&map->table))
			return rm_fail(err,
				       "the map is a replica (write to the map that it follows)");
		return rm_explain_incomplete(map);
	case ESTALE:
		return rm_fail(
			err,
			"the handle is stale: %s was removed or is now another map, so writes would be lost (open it again)",
			map->path);
	case EPROTONOSUPPORT:
		return rm_fail(
			err,
			"the map has layout 1, which can only be read and saved (run 'rowmap upgrade' on it)");
	case E2BIG:
		return explain_full(&map->table);
	case ENOSPC:
		if (rm_keystore_is_full(&map->table))
			return rm_fail(
				err,
				"the map keeps as many bytes of keys as it can (erase some, or create it to drop keys)");
		return rm_explain_no_space(map);
	case ETIMEDOUT:
	case EINTR:
		/* The gate has said for whom it waited. */
		return err;
	default:
		rm_forget_cause();
		return err;
	}
}

int rm_explain_request(const struct rowmap *map, const struct rowmap_request *request, int err)
{
	const u32 op = request->op;

	if (op == ROWMAP_OP_PUT && (err == -EDOM || err == -EADDRINUSE) &&
	    request->done < request->count)
		return rm_explain_put(&map->table,
				      ((const s32 *)rm_pointer(request->rows))[request->done], err);
	if (err == -ENOTSUP && (op == ROWMAP_OP_TOUCH || op == ROWMAP_OP_EVICT))
		return rm_fail_feature("counts");
	if (err == -EINVAL && op == ROWMAP_OP_RELEASE)
		return rm_fail(err,
			       "this map has not given out the ticket %" PRIu64
			       " (a ticket does not outlast a load)",
			       (u64)request->value);
	return rm_explain_refusal(map, err);
}
