// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/image/columns.h"
#include "keystore.h"
#include "marks.h"
#include "record.h"

int rm_parse_record(const struct rm_table *t, const u8 *bytes, u64 room, bool replay,
		    struct rm_record *record)
{
	const u32 payload = t->column[RM_PAYLOADS].bytes;
	const u32 generation = replay ? t->column[RM_GENERATIONS].bytes : 0;
	const u32 usage = replay ? t->column[RM_USES].bytes + t->column[RM_BIRTHS].bytes : 0;
	u32 length = 0, key_end = 0;

	if (rm_has(t, RM_KEY_REFS)) {
		if (room < sizeof(length))
			return -EINVAL;
		memcpy(&length, bytes, sizeof(length));
		key_end = sizeof(length) + length;
	}
	if (length > RM_MAX_KEY_BYTES || key_end + payload + generation + usage > room)
		return -EINVAL;
	*record = (struct rm_record){
		.key = length ? bytes + sizeof(length) : NULL,
		.key_length = length,
		.payload = payload ? bytes + key_end : NULL,
		.generation = generation ? bytes + key_end + payload : NULL,
		.usage = usage ? bytes + key_end + payload + generation : NULL,
	};
	return key_end + payload + generation + usage;
}

int rm_index_records(const struct rm_table *t, const u8 *bytes, u32 length, u32 n, bool replay,
		     struct rm_records *records)
{
	u32 i, start = 0;

	records->bytes = bytes;
	records->replay = replay;
	for (i = 0; i < n; i++) {
		struct rm_record record;
		int size = rm_parse_record(t, bytes + start, length - start, replay, &record);

		if (size < 0)
			return size;
		records->starts[i] = start;
		start += size;
	}
	records->starts[n] = start;
	return start == length ? 0 : -EINVAL;
}

struct rm_record rm_record_at(const struct rm_table *t, const struct rm_records *records, u32 i)
{
	struct rm_record record = {};

	if (records)
		rm_parse_record(t, records->bytes + records->starts[i],
				records->starts[i + 1] - records->starts[i], records->replay,
				&record);
	return record;
}

static void restore_use(const struct rm_table *t, u32 row, const u8 *saved)
{
	u64 state[3]; /* count, seen, born */

	memcpy(state, saved, sizeof(state));
	rm_wind_clock(t, state[1], 0);
	rm_start_use(t, row, state[0], state[1], state[2]);
}

void rm_start_row(const struct rm_table *t, u32 row, const struct rm_record *record, u64 tick,
		  u32 uses)
{
	if (rm_has(t, RM_GENERATIONS)) {
		u32 *column = rm_at(t, RM_GENERATIONS, row);
		u32 generation = *column + 1;

		if (record->generation)
			memcpy(&generation, record->generation, sizeof(generation));
		WRITE_ONCE(*column, generation);
		/* Pairs with rowmap_find_payloads(): whoever sees the rest change sees this too. */
		smp_wmb();
	}
	if (record->key)
		rm_store_key(t, row, record->key, record->key_length);
	if (rm_has(t, RM_PAYLOADS))
		rm_copy_in(t, rm_offset(t, RM_PAYLOADS, row), record->payload,
			   t->config.payload_bytes);
	if (record->usage)
		restore_use(t, row, record->usage);
	else if (rm_has(t, RM_USES))
		rm_start_use(t, row, uses, tick, tick);
}
