// SPDX-License-Identifier: MIT
#include "core/usage/usage.h"
#include "map/ids.h"
#include "store.h"

#define RECORD_BUFFER (256U << 10)

_Static_assert(RM_KEY_CHUNK <= ROWMAP_MAX_RECORDS && RECORD_BUFFER <= ROWMAP_MAX_RECORD_BYTES,
	       "a chunk's records fit one request");

static bool needs_records(const struct rm_store *s)
{
	u64 all = 0;
	u32 i;

	for (i = 0; i < s->n; i++)
		all |= s->ids[i];
	return s->payloads || (all & RM_HASHED && rm_has(&s->map->table, RM_KEY_REFS));
}

/* Append the record of the chunk's key @i to the *@used bytes. False if it does not fit. */
static bool pack_record(const struct rm_store *s, u32 i, u64 *used)
{
	const size_t position = s->positions ? s->positions[i] : s->first + i;
	const size_t payload = s->map->table.config.payload_bytes;
	const bool keeps = rm_has(&s->map->table, RM_KEY_REFS);
	size_t length = 0;
	const u8 *key =
		keeps && s->ids[i] & RM_HASHED ? s->key_at(s->source, position, &length) : NULL;
	const u32 kept = length;
	u8 *to = s->records + *used;

	if (*used + sizeof(kept) + kept + payload > RECORD_BUFFER)
		return false;
	if (keeps)
		to = mempcpy(to, &kept, sizeof(kept));
	if (key)
		to = mempcpy(to, key, kept);
	if (s->payloads)
		memcpy(to, s->payloads + position * payload, payload);
	else
		memset(to, 0, payload);
	*used = to + payload - s->records;
	return true;
}

/*
 * Send the chunk's keys with their records: all, or with @only_absent those whose row is -1. What
 * the command makes of the rows goes back to @out, if given.
 */
static int send_records(struct rm_store *s, const struct rowmap_request *command, const s32 *rows,
			bool only_absent, s32 *out)
{
	s32 sent_rows[RM_KEY_CHUNK];
	u64 sent_ids[RM_KEY_CHUNK];
	u16 from[RM_KEY_CHUNK];
	u32 i = 0, j;
	int err = 0, refusal = 0;

	if (!s->records)
		s->records = malloc(RECORD_BUFFER);
	if (!s->records)
		return -ENOMEM;
	while (!err && i < s->n) {
		struct rowmap_request request = *command;
		u64 bytes = 0;
		u32 n = 0;

		for (; i < s->n; i++) {
			if (only_absent && rows[i] != -1)
				continue;
			if (!pack_record(s, i, &bytes))
				break;
			sent_ids[n] = s->ids[i];
			sent_rows[n] = rows[i];
			from[n++] = i;
		}
		/* Only a key that grew after its batch was checked fits no request. */
		if (!n)
			return i < s->n ? -EMSGSIZE : 0;
		request.data = (uintptr_t)s->records;
		request.bytes = bytes;
		err = rm_run_batch(s->map, &request, sent_ids, n, sent_rows);
		for (j = 0; out && j < n; j++)
			out[from[j]] = sent_rows[j];
		s->call.added_count += request.result;
		s->done += request.done;
		/* The other keys must still be found and counted. */
		if (err == -E2BIG && out) {
			refusal = err;
			err = 0;
		}
	}
	return err ?: refusal;
}

static int assign_chunk(struct rm_store *s, s32 *rows)
{
	const struct rowmap_request command = { .op = ROWMAP_OP_ASSIGN,
						.value = s->call.keep_from };
	int err;

	if (!needs_records(s))
		return rm_assign_ids(s->map, &s->call, s->ids, s->n, rows);
	if (rm_assign_present(s->map, s->ids, s->n, rows) == s->n)
		return 0;
	do
		err = send_records(s, &command, rows, true, rows);
	while (err == -E2BIG &&
	       !(err = rm_evict_for_call(s->map, &s->call, s->ids, s->n, rows, s->n)));
	rm_end_retries(rows, s->n);
	/* Ids that are present get their rows even when an earlier one was refused. */
	if (err)
		rowmap_find(s->map, s->ids, s->n, rows);
	return err;
}

static int remember_rows(struct rm_store *s, const s32 *rows)
{
	struct rm_assign_call *call = &s->call;
	const size_t count = call->earlier_count + s->n;

	if (count > s->earlier_capacity) {
		s32 *grown = reallocarray(call->earlier_rows, 2 * count, sizeof(*rows));

		if (!grown)
			return -ENOMEM;
		call->earlier_rows = grown;
		s->earlier_capacity = 2 * count;
	}
	memcpy(call->earlier_rows + call->earlier_count, rows, s->n * sizeof(*rows));
	call->earlier_count = count;
	return 0;
}

void rm_store_begin(struct rm_store *s)
{
	s->err = rm_why_not_write(s->map);
	s->call.keep_from = rm_clock(&s->map->table);
}

void rm_store_assign(struct rm_store *s, s32 *rows)
{
	if (s->err)
		rowmap_find(s->map, s->ids, s->n, rows);
	else
		s->err = assign_chunk(s, rows);
	if (!s->err && s->n && s->map->table.config.evict)
		s->err = remember_rows(s, rows);
	if (!s->err)
		rm_finish_assign(s->map, s->ids, s->n, rows);
}

void rm_store_put(struct rm_store *s, const s32 *rows)
{
	struct rowmap_request request = { .op = ROWMAP_OP_PUT };

	if (needs_records(s)) {
		s->err = send_records(s, &request, rows, false, NULL);
		return;
	}
	s->err = rm_run_batch(s->map, &request, s->ids, s->n, rows);
	s->call.added_count += request.result;
	s->done += request.done;
}

ssize_t rm_store_end(struct rm_store *s)
{
	free(s->call.earlier_rows);
	free(s->records);
	return s->err ? s->err : (ssize_t)s->call.added_count;
}
