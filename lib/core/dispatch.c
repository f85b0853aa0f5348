// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/admin/admin.h"
#include "dispatch.h"
#include "core/admin/blocks.h"
#include "core/table/resize.h"
#include "core/usage/usage.h"

_Static_assert(ROWMAP_MAX_RECORDS <= RM_CHUNK, "a batch with records is one chunk");

static int look_up(struct rm_call *call)
{
	int found;

	/* An assign that gave up waiting for the gate must still answer for the ids that are present. */
	if (call->chunk.direct)
		return rm_look_up(call->t, &call->chunk);
	found = port_enter(call->t->port, RM_SHARED);
	if (found)
		return found;
	found = rm_look_up(call->t, &call->chunk);
	port_leave(call->t->port, RM_SHARED);
	return found;
}

static int run_lookup(struct rm_call *call)
{
	int found = look_up(call);

	call->chunk.changed += max(found, 0);
	return min(found, 0);
}

static int run_assign(struct rm_call *call)
{
	const struct rm_table *t = call->t;
	struct rm_chunk *c = &call->chunk;
	int found;

	if (!call->refusal) {
		if (!call->request->value)
			call->request->value = rm_clock(t);
		call->refusal = rm_tracks_use(t) ?
					rm_assign_tracked(t, c, call->request->value + 1 ?: ~0ULL) :
					rm_assign(t, c);
		if (!call->refusal)
			return 0;
	}
	/* Ids that are present get their rows even when an earlier one was refused. */
	found = look_up(call);
	return min(found, 0);
}

static int run_erase(struct rm_call *call)
{
	struct rm_chunk *c = &call->chunk;

	return rm_erase(call->t, c->ids, c->n, c->s, &c->changed);
}

static int run_put(struct rm_call *call)
{
	int err = rm_put(call->t, &call->chunk);

	if (err)
		call->request->done += call->chunk.n;
	return err;
}

static int run_vacate(struct rm_call *call)
{
	return rm_vacate(call->t, &call->chunk);
}

static int run_touch(struct rm_call *call)
{
	return rm_touch(call->t, &call->chunk);
}

static int run_evict(struct rm_call *call)
{
	return rm_evict(call->t, &call->chunk, call->request->value,
			call->request->flags & ROWMAP_REQUEST_BY_AGE);
}

static int run_resize(struct rm_call *call)
{
	u64 version = 0;
	int err = rm_resize(call->t, call->request->count, &version);

	call->request->result = version;
	return err;
}

static int run_step(struct rm_call *call)
{
	int ret = rm_step(call->t);

	call->request->result = ret > 0;
	return min(ret, 0);
}

static int run_check(struct rm_call *call)
{
	memset(call->data, 0, sizeof(struct rowmap_audit));
	call->data_written = sizeof(struct rowmap_audit);
	return rm_check(call->t, call->data);
}

static int run_cut(struct rm_call *call)
{
	struct rowmap_cut *cut = call->data;
	bool is_incomplete = false;
	int err = rm_cut(call->t, cut, call->request->bytes - sizeof(*cut), &is_incomplete);

	call->request->result = is_incomplete;
	if (!err)
		call->data_written = sizeof(*cut) + (~cut->bytes ? cut->bytes : 0);
	return err;
}

static int run_vectors(struct rm_call *call)
{
	return rm_write_vectors(call->t, call->request, call->data);
}

static int run_swap(struct rm_call *call)
{
	return rm_swap_vectors(call->t, &call->chunk, call->data, call->request->bytes);
}

static int run_begin(struct rm_call *call)
{
	return rm_begin_transaction(call->t, call->data);
}

static int run_commit(struct rm_call *call)
{
	return rm_commit_transaction(call->t);
}

static int run_sketch(struct rm_call *call)
{
	return rm_write_sketch(call->t, call->data, call->request->bytes);
}

static int run_state(struct rm_call *call)
{
	return rm_change_state(call->t, call->request, call->data);
}

#define BATCH (RM_USES_COUNT | RM_USES_IDS)
#define SIZED_DATA (RM_READS_DATA | RM_USES_BYTES)
#define RECORDS (SIZED_DATA | RM_HAS_RECORDS)

static const struct rm_op ops[] = {
	[ROWMAP_OP_FORMAT] = { .uses = RM_READS_DATA, .data_bytes = sizeof(struct rowmap_config) },
	[ROWMAP_OP_LOOKUP] = { .run = run_lookup, .uses = BATCH | RM_WRITES_ROWS },
	[ROWMAP_OP_ASSIGN] = { .run = run_assign,
			       .uses = BATCH | RM_WRITES_ROWS | RECORDS | RM_USES_VALUE,
			       .max_bytes = ROWMAP_MAX_RECORD_BYTES },
	[ROWMAP_OP_ERASE] = { .run = run_erase, .uses = BATCH },
	[ROWMAP_OP_RESIZE] = { .run = run_resize, .uses = RM_USES_COUNT },
	[ROWMAP_OP_STEP] = { .run = run_step },
	[ROWMAP_OP_CHECK] = { .run = run_check,
			      .uses = RM_WRITES_DATA,
			      .data_bytes = sizeof(struct rowmap_audit) },
	[ROWMAP_OP_PUT] = { .run = run_put,
			    .uses = BATCH | RM_READS_ROWS | RECORDS,
			    .flags = RM_OWNER_FLAGS | ROWMAP_REQUEST_KEEP_VECTORS,
			    .max_bytes = ROWMAP_MAX_RECORD_BYTES },
	[ROWMAP_OP_VACATE] = { .run = run_vacate,
			       .uses = BATCH | RM_READS_ROWS,
			       .flags = ROWMAP_REQUEST_REPLAY },
	[ROWMAP_OP_TOUCH] = { .run = run_touch, .uses = BATCH },
	[ROWMAP_OP_EVICT] = { .run = run_evict,
			      .uses = BATCH | RM_WRITES_ROWS | RM_USES_VALUE,
			      .flags = ROWMAP_REQUEST_BY_AGE },
	[ROWMAP_OP_SKIP] = { .run = run_state,
			     .uses = RM_USES_COUNT,
			     .flags = ROWMAP_REQUEST_REPLAY },
	[ROWMAP_OP_HOLD] = { .run = run_state },
	[ROWMAP_OP_RELEASE] = { .run = run_state, .uses = RM_USES_VALUE },
	[ROWMAP_OP_NOTES] = { .run = run_state,
			      .uses = SIZED_DATA | RM_USES_VALUE,
			      .flags = RM_OWNER_FLAGS,
			      .max_bytes = RM_NOTES_BYTES(RM_MAX_FIELDS) +
					   RM_MAX_FIELDS * sizeof(struct rowmap_range) },
	[ROWMAP_OP_CUT] = { .run = run_cut,
			    .uses = SIZED_DATA | RM_WRITES_DATA,
			    .data_bytes = sizeof(struct rowmap_cut),
			    .max_bytes = ROWMAP_MAX_CUT_BYTES },
	[ROWMAP_OP_ORIGIN] = { .run = run_state,
			       .uses = RM_READS_DATA,
			       .data_bytes = sizeof(struct rowmap_origin) },
	[ROWMAP_OP_FEED] = { .run = run_state,
			     .uses = RM_READS_DATA,
			     .data_bytes = sizeof(struct rowmap_feed) },
	[ROWMAP_OP_SEAL] = { .run = run_state },
	[ROWMAP_OP_ERAS] = { .run = run_state,
			     .uses = RM_READS_DATA,
			     .flags = ROWMAP_REQUEST_REPLAY,
			     .data_bytes = sizeof(struct rowmap_eras) },
	[ROWMAP_OP_GROW] = { .run = run_state,
			     .uses = RM_USES_COUNT | RM_NEEDS_COUNT,
			     .flags = ROWMAP_REQUEST_REPLAY },
	[ROWMAP_OP_VECTORS] = { .run = run_vectors,
				.uses = SIZED_DATA | RM_USES_VALUE,
				.data_bytes = sizeof(u32),
				.flags = RM_OWNER_FLAGS,
				.max_bytes = ROWMAP_MAX_RECORD_BYTES },
	[ROWMAP_OP_SWAP] = { .run = run_swap,
			     .uses = BATCH | RM_READS_ROWS | RM_WRITES_ROWS | SIZED_DATA,
			     .data_bytes = sizeof(u32),
			     .max_bytes = ROWMAP_MAX_RECORD_BYTES },
	[ROWMAP_OP_ADAM_STEP] = { .run = run_state,
				  .uses = RM_USES_VALUE,
				  .flags = ROWMAP_REQUEST_REPLAY },
	[ROWMAP_OP_BEGIN] = { .run = run_begin,
			      .uses = RM_READS_DATA,
			      .data_bytes = sizeof(struct rowmap_transaction) },
	[ROWMAP_OP_COMMIT] = { .run = run_commit },
	[ROWMAP_OP_SKETCH] = { .run = run_sketch,
			       .uses = SIZED_DATA,
			       .data_bytes = sizeof(struct rowmap_sketch),
			       .max_bytes = ROWMAP_MAX_RECORD_BYTES },
};

static bool sets_unused_field(const struct rowmap_request *r, u32 uses)
{
	return (r->count && !(uses & RM_USES_COUNT)) || (r->ids && !(uses & RM_USES_IDS)) ||
	       (r->rows && !(uses & (RM_READS_ROWS | RM_WRITES_ROWS))) ||
	       (r->data && !(uses & (RM_READS_DATA | RM_WRITES_DATA))) ||
	       (r->value && !(uses & RM_USES_VALUE)) || r->pad || r->reserved[0] || r->reserved[1];
}

const struct rm_op *rm_op_for(const struct rowmap_request *request)
{
	const u32 count = ARRAY_SIZE(ops);
	const struct rm_op *op;

	if (!request->op || request->op >= count)
		return NULL;
	op = &ops[array_index_nospec(request->op, count)];
	if (request->flags & ~op->flags || sets_unused_field(request, op->uses) ||
	    request->bytes > op->max_bytes)
		return NULL;
	if ((op->uses & RM_USES_BYTES && request->bytes < op->data_bytes) ||
	    (op->uses & RM_NEEDS_COUNT && !request->count))
		return NULL;
	if (op->uses & RM_USES_IDS &&
	    (!request->data != !request->bytes ||
	     (request->data && (!request->count || request->count > ROWMAP_MAX_RECORDS))))
		return NULL;
	return op;
}

static int run_empty_batch(struct rm_call *call)
{
	const u32 op = call->request->op;

	if (op == ROWMAP_OP_LOOKUP)
		return 0;
	if (op == ROWMAP_OP_TOUCH && !rm_tracks_use(call->t))
		return -EOPNOTSUPP;
	rm_advance(call->t, 0);
	return rm_refusal(call->t, call->chunk.flags);
}

int rm_dispatch(const struct rm_op *op, struct rm_call *call)
{
	struct rowmap_request *request = call->request;
	struct rm_chunk *c = &call->chunk;
	int err;

	if (!(op->uses & RM_USES_IDS))
		return op->run(call);
	c->flags = request->flags;
	if (!c->n)
		return run_empty_batch(call);
	if (request->data && op->uses & RM_HAS_RECORDS) {
		err = rm_index_records(call->t, call->data, request->bytes, c->n,
				       c->flags & ROWMAP_REQUEST_REPLAY, call->records);
		if (err)
			return err;
		c->records = call->records;
	}
	err = op->run(call);
	request->result = c->changed;
	return err;
}
