// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A restore or an import is many commands, and has no undo log. It is all or nothing because all that
 * can fail comes first: its owner excludes other writers, checks for conflicts, and reserves memory.
 * If the owner is killed after that, the map stays closed to writers until the work is run again.
 */
#include "admin.h"
#include "core/image/columns.h"
#include "core/rows/keystore.h"
#include "core/rows/unknown.h"
#include "core/table/resize.h"
#include "core/write/write.h"

static int check_transaction(const struct rm_table *t, const struct rowmap_transaction *transaction)
{
	const struct rm_transaction *pending = &t->ctl->transaction;

	if (!transaction->kind || transaction->kind > ROWMAP_TRANSACTION_IMPORT_VECTORS ||
	    transaction->will_write > 1)
		return -EINVAL;
	if (transaction->row_count > t->max_rows)
		return -EDOM;
	if (rm_is_replica(t) || rm_origin(t)->pending.sequence)
		return -EREMOTE;
	if (pending->sequence & 1 && transaction->kind != ROWMAP_TRANSACTION_RESTORE &&
	    (pending->kind != transaction->kind || pending->identity != transaction->identity))
		return -EREMOTE;
	return transaction->insert_count && rm_resizing(t) ? -EBUSY : 0;
}

static int reserve_metadata(const struct rm_table *t)
{
	const u64 backed_bytes = rm_notes_version(t) ? 2ULL * t->notes_bytes : 0;

	return rm_back_store(t, t->notes, backed_bytes, 2 * (t->notes_bytes + rm_ranges_bytes(t)));
}

static int reserve_memory(const struct rm_table *t, const struct rowmap_transaction *transaction)
{
	int err;

	if (transaction->key_fragment_count > t->max_pieces)
		return -ENOSPC;
	err = rm_reserve_slots(t, transaction->insert_count);
	if (!err && transaction->kind != ROWMAP_TRANSACTION_IMPORT_VECTORS)
		err = reserve_metadata(t);
	if (!err)
		err = rm_reserve_pieces(t, transaction->key_fragment_count);
	return err ?: rm_need_rows(t, transaction->row_count);
}

int rm_begin_transaction(const struct rm_table *t, const struct rowmap_transaction *transaction)
{
	int err = port_check_name(t->port) ?: rm_enter_to_write(t, RM_ALONE, RM_OWNER_FLAGS);

	if (err)
		return err;
	err = check_transaction(t, transaction) ?: reserve_memory(t, transaction);
	if (!err) {
		WRITE_ONCE(t->ctl->transaction.identity, transaction->identity);
		WRITE_ONCE(t->ctl->transaction.kind, transaction->kind);
		WRITE_ONCE(t->ctl->transaction.sequence,
			   t->ctl->transaction.sequence | transaction->will_write);
	}
	port_leave(t->port, RM_ALONE);
	return err;
}

int rm_commit_transaction(const struct rm_table *t)
{
	int err = rm_enter_to_write(t, RM_ALONE, RM_OWNER_FLAGS);

	if (err)
		return err;
	if (t->ctl->transaction.owns_standby)
		rm_end_standby(t);
	WRITE_ONCE(t->ctl->transaction.owns_standby, 0);
	WRITE_ONCE(t->ctl->transaction.sequence, rm_round_up(t->ctl->transaction.sequence, 2));
	WRITE_ONCE(t->ctl->transaction.kind, 0);
	port_leave(t->port, RM_ALONE);
	return 0;
}
