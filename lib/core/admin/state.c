// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The state of a map as a whole: starting it, summing it up, and the commands that change no id.
 * Each of those is a few stores, with the gate held alone.
 */
#include "admin.h"
#include "core/image/columns.h"
#include "core/rows/rows.h"
#include "core/rows/unknown.h"
#include "core/table/resize.h"
#include "core/write/write.h"
#include "ranges.h"

static u32 first_rows(const struct rm_table *t)
{
	/* Vectors that do not grow are one array to their users, who may touch any part of it. */
	if (t->config.dim)
		return rm_grows(t) ? 0 : t->max_rows;
	return min(t->config.capacity + t->config.reserved_rows, t->max_rows);
}

int rm_format(struct rm_table *t, struct rm_port *port, const struct rowmap_config *config)
{
	u32 buckets = rm_buckets_for(t->packed, config->capacity);
	u32 rows = first_rows(t);
	u64 log_bytes = t->log_entries * sizeof(struct rm_eviction);
	int err;

	err = port_afford(port, rm_buffer_bytes(t, buckets) + rm_columns_bytes(t, rows) +
					config->sketch_bytes + log_bytes);
	if (err)
		return err;
	err = port_populate(port, 0, RM_PAGE + (rm_is_narrow(t) ? 0 : rm_journal_bytes(t)));
	if (err < 0)
		return err;

	rm_attach(t, port);
	t->ctl->history.epoch = 1;
	t->ctl->usage.clock = 1;
	/* A first writer whose clock is wrong then has something to be judged by. */
	rm_take_ticks(t, 0);
	err = rm_back_store(t, t->sketch, 0, config->sketch_bytes);
	if (!err)
		err = rm_back_store(t, t->log, 0, log_bytes);
	if (!err && rm_is_narrow(t))
		err = rm_back_store(t, t->journal, 0, rm_journal_bytes(t));
	if (!err)
		err = rm_back_rows(t, rows);
	if (!err)
		err = rm_skip_rows(t, config->reserved_rows);
	if (!err)
		err = rm_start_table(t);
	if (err)
		return err;
	t->ctl->gate.settled_rows = rm_next_row(t);
	t->ctl->header = rm_header_for(config);
	return 0;
}

void rm_summarize(const struct rm_table *t, struct rm_summary *s)
{
	const struct rm_control *ctl = t->ctl;
	u32 free_rows, released;

	s->capacity = rm_capacity(t, &s->resizes);
	s->size = READ_ONCE(ctl->ids.size);
	s->next_row = rm_next_row(t);
	free_rows = READ_ONCE(ctl->rows.free);
	s->free_rows = min(free_rows, s->next_row - min(s->size, s->next_row));
	s->holding = READ_ONCE(ctl->reuse.holding);
	released = READ_ONCE(ctl->reuse.released);
	s->held_rows = s->holding ? s->free_rows - min(released, s->free_rows) : 0;
	s->huge_extents = (u64)READ_ONCE(ctl->resize.huge[0]) + READ_ONCE(ctl->resize.huge[1]) +
			  READ_ONCE(ctl->totals.huge_columns);
	s->notes_epoch = READ_ONCE(ctl->lineage.notes_epoch);
	s->feed = ctl->lineage.feed;
}

/* Two of every second moment are kept, two of every fourth, and so on: older ones lie further apart. */
void rm_note_moment(const struct rm_table *t)
{
	struct rm_moments *moments = &t->ctl->moments;
	const u64 n = ++moments->count;
	const u32 level = __builtin_ctzll(n | 1ULL << (RM_MOMENTS / 2 - 1));
	struct rm_moment *moment = &moments->kept[2 * level + (n >> (level + 1) & 1)];

	WRITE_ONCE(moment->epoch, 0);
	/* Pairs with the barrier in rm_time_at(): a later time is not taken for the old epoch's. */
	smp_wmb();
	WRITE_ONCE(moment->time, rm_clock(t));
	/* Pairs with the acquire in rm_time_at(). */
	smp_store_release(&moment->epoch, rm_epoch(t));
}

u64 rm_time_at(const struct rm_table *t, u64 epoch)
{
	u64 latest = 0;
	u32 i;

	for (i = 0; i < RM_MOMENTS; i++) {
		const struct rm_moment *moment = &t->ctl->moments.kept[i];
		/* Pairs with the release in rm_note_moment(). */
		const u64 its = smp_load_acquire(&moment->epoch), time = READ_ONCE(moment->time);

		/* Pairs with the barrier in rm_note_moment(). */
		smp_rmb();
		if (its && its <= epoch && READ_ONCE(moment->epoch) == its)
			latest = max(latest, time);
	}
	return latest;
}

static u64 hold(const struct rm_table *t)
{
	struct rm_control *ctl = t->ctl;

	rm_relink(t);
	if (!ctl->reuse.holding)
		WRITE_ONCE(ctl->reuse.released, ctl->rows.free);
	WRITE_ONCE(ctl->reuse.holding, 1);
	return ctl->reuse.freed;
}

/* The queue is first in, first out, so the rows freed since the ticket are its last ones. */
static int release(const struct rm_table *t, u64 ticket)
{
	struct rm_control *ctl = t->ctl;
	u32 held;

	if (!~ticket) {
		WRITE_ONCE(ctl->reuse.holding, 0);
		return 0;
	}
	if (ticket > ctl->reuse.freed)
		return -EINVAL;
	rm_relink(t);
	held = min_t(u64, ctl->reuse.freed - ticket, ctl->rows.free);
	WRITE_ONCE(ctl->reuse.released, max(ctl->reuse.released, ctl->rows.free - held));
	return 0;
}

static int set_notes(const struct rm_table *t, const struct rowmap_request *request,
		     const void *notes)
{
	struct rm_control *ctl = t->ctl;
	const u64 version = ctl->history.notes_version, unknown = ctl->unknown;
	const struct rowmap_range *ranges = notes + t->notes_bytes;
	const bool has_ranges = request->bytes == t->notes_bytes + rm_ranges_bytes(t);
	int err;

	if (request->bytes != t->notes_bytes && !has_ranges)
		return -EINVAL;
	if (request->value != version)
		return -EALREADY;
	err = version ? 0 : rm_back_store(t, t->notes, 0, 2ULL * t->notes_bytes);
	if (!err && has_ranges)
		err = rm_prepare_unknown(t, ranges, request->flags & ROWMAP_REQUEST_REPLAY);
	if (err)
		return err;
	WRITE_ONCE(ctl->lineage.notes_epoch, ctl->history.epoch);
	/* Pairs with rm_read_notes(): whoever sees this copy change sees that it is no longer current. */
	smp_wmb();
	memcpy(rm_notes(t, version + 1), notes, t->notes_bytes);
	if (has_ranges)
		rm_switch_unknown(t, ranges);
	/* Pairs with rm_notes_version(). */
	smp_store_release(&ctl->history.notes_version, version + 1);
	if (has_ranges)
		rm_finish_unknown(t, unknown);
	return 0;
}

static int set_origin(const struct rm_table *t, const struct rowmap_origin *origin)
{
	struct rm_control *ctl = t->ctl;
	const u32 next = !(ctl->current_origin & 1);
	struct rm_origin state = *rm_origin(t);
	const u32 replica = (state.done.flags | origin->flags) & ROWMAP_ORIGIN_REPLICA;

	if (origin->flags & ~(ROWMAP_ORIGIN_BEGIN | ROWMAP_ORIGIN_REPLICA) || origin->pad ||
	    !origin->sequence)
		return -EINVAL;
	if (ctl->transaction.kind)
		return -EREMOTE;
	if (origin->flags & ROWMAP_ORIGIN_BEGIN) {
		/* Only here, with writers shut out, is it certain that the delta overrides none. */
		if (!state.pending.sequence && ctl->rows.fingerprint != state.fingerprint)
			return -ENOTEMPTY;
		state.pending = *origin;
	} else {
		state = (struct rm_origin){
			.done = *origin,
			.fingerprint = ctl->rows.fingerprint,
			.epoch = ctl->history.epoch,
		};
		rm_note_moment(t);
		WRITE_ONCE(ctl->history.epoch, ctl->history.epoch + 1);
	}
	state.done.flags = replica;
	ctl->lineage.origin[next] = state;
	/* Pairs with rm_origin(). */
	smp_store_release(&ctl->current_origin, next);
	return 0;
}

static int count_adam_step(const struct rm_table *t, struct rowmap_request *request)
{
	u64 *steps = rm_get_adam_steps(t);

	if (!rm_has(t, RM_STEPS))
		return -EOPNOTSUPP;
	if (request->flags & ROWMAP_REQUEST_REPLAY)
		request->result = request->value;
	else
		request->result = steps ? *steps + 1 : 1;
	if (steps)
		WRITE_ONCE(*steps, request->result);
	return 0;
}

static int change(const struct rm_table *t, struct rowmap_request *request, const void *data)
{
	const u32 op = request->op;
	int err = rm_refusal(t, op == ROWMAP_OP_ORIGIN ? ROWMAP_REQUEST_REPLAY : request->flags);

	if (op == ROWMAP_OP_FEED) {
		t->ctl->lineage.feed = *(const struct rowmap_feed *)data;
		return 0;
	}
	if (err)
		return op == ROWMAP_OP_SEAL && err == -EROFS ? 0 : err;

	switch (op) {
	case ROWMAP_OP_SKIP:
		return request->count > t->max_rows ? -EDOM : rm_skip_rows(t, request->count);
	case ROWMAP_OP_GROW:
		return request->count > t->max_rows ? -EDOM : rm_need_rows(t, request->count);
	case ROWMAP_OP_HOLD:
		request->result = hold(t);
		return 0;
	case ROWMAP_OP_RELEASE:
		return release(t, request->value);
	case ROWMAP_OP_NOTES:
		if (!request->flags)
			err = port_check_name(t->port);
		return err ?: set_notes(t, request, data);
	case ROWMAP_OP_ADAM_STEP:
		return count_adam_step(t, request);
	case ROWMAP_OP_ERAS:
		t->ctl->eras = *(const struct rowmap_eras *)data;
		return 0;
	case ROWMAP_OP_ORIGIN:
		return set_origin(t, data);
	default:
		rm_end_standby(t);
		/* Pairs with rm_is_sealed(). */
		smp_store_release(&t->ctl->table.sealed, 1);
		return 0;
	}
}

int rm_change_state(const struct rm_table *t, struct rowmap_request *request, const void *data)
{
	int err = port_enter(t->port, RM_ALONE);

	if (err)
		return err;
	err = change(t, request, data);
	port_leave(t->port, RM_ALONE);
	return err;
}
