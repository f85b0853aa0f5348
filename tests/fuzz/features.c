// SPDX-License-Identifier: MIT
/* Arguments for maps with kept keys, payloads, vectors, counts, eviction and admission. */
#include <errno.h>
#include <rowmap.h>
#include <string.h>
#include <unistd.h>

#include "call.h"

#define MAX_KEY 100
#define MAX_PAYLOAD 24
#define REPLAY_STATE (sizeof(uint32_t) + 3 * sizeof(uint64_t))
#define MAX_RECORD (sizeof(uint32_t) + MAX_KEY + MAX_PAYLOAD + REPLAY_STATE)
#define MAX_FIELDS 4
#define META_BYTES (ROWMAP_MAX_META * sizeof(struct rowmap_meta))
#define MAX_NOTES_BYTES \
	(META_BYTES + MAX_FIELDS * (sizeof(struct rowmap_field) + sizeof(struct rowmap_range)))
#define NOTES_VERSION_OFFSET 152 /* in the control page */

void choose_features(struct subject *s)
{
	uint64_t *random = &s->random;
	struct rowmap_config *config = &s->features;

	*config = (struct rowmap_config){ 0 };
	s->has_features = one_in(random, 2);
	if (!s->has_features)
		return;
	config->max_rows = 100 + random_below(random, IDS);
	config->capacity = random_size(random, config->max_rows);
	config->flags = ROWMAP_CONFIG_GENERATIONS | random_below(random, 8);
	config->keys = ROWMAP_KEYS_STRING;
	config->fields = random_below(random, MAX_FIELDS + 1);
	config->reserved_rows = random_below(random, 40);
	config->payload_bytes = random_below(random, MAX_PAYLOAD + 1);
	config->dim = random_below(random, 20);
	if (config->dim) {
		config->flags |= one_in(random, 2) ? ROWMAP_CONFIG_GROW : 0;
		config->dtype = one_in(random, 2) ? random_below(random, 4) : 0;
		config->optimizer = config->dtype ? ROWMAP_OPTIMIZER_NONE : random_below(random, 3);
		config->init_scale = one_in(random, 2) ? 0x3f800000 : 0;
	}
	config->evict = config->flags & ROWMAP_CONFIG_COUNTS ? random_below(random, 4) : 0;
	config->admit_after = random_below(random, 3);
	config->sketch_bytes = config->admit_after ? 4096 : 0;
}

static void set_data(struct call *call, const void *data, size_t bytes)
{
	struct subject *s = call->subject;

	call->request.data = fill_pen(&s->data_pen, bytes, &s->random);
	call->request.bytes = bytes;
	memcpy(s->data_pen.start, data, bytes);
}

static size_t record_tail(const struct call *call)
{
	const struct rowmap_config *config = &call->subject->features;
	size_t state = config->flags & ROWMAP_CONFIG_COUNTS ? REPLAY_STATE : sizeof(uint32_t);

	return config->payload_bytes + (call->request.flags & ROWMAP_REQUEST_REPLAY ? state : 0);
}

void fill_records(struct call *call)
{
	static unsigned char records[PEN_BYTES];
	struct subject *s = call->subject;
	size_t bytes = 0;
	uint32_t i;

	if (!s->has_features || !call->n || call->n > PEN_BYTES / 2 / MAX_RECORD)
		return;
	for (i = 0; i < call->n; i++) {
		uint32_t length = 0;
		size_t end;

		if (s->features.flags & ROWMAP_CONFIG_KEEP_KEYS) {
			length = s->ids[call->index[i]] % (MAX_KEY + 1);
			memcpy(records + bytes, &length, sizeof(length));
			bytes += sizeof(length);
		}
		memset(records + bytes, 'k', length);
		bytes += length;
		for (end = bytes + record_tail(call); bytes < end; bytes++)
			records[bytes] = random_next(&s->random);
	}
	if (bytes > 1 && one_in(&s->random, 8)) {
		bytes += one_in(&s->random, 2) ? 1 : -1;
		call->due = EINVAL;
	}
	if (bytes)
		set_data(call, records, bytes);
}

/* Mostly the row that the id has, or else one of its own, so that a put gets past its first id. */
void fill_rows(struct call *call)
{
	struct subject *s = call->subject;
	uint32_t i;

	for (i = 0; i < call->n; i++) {
		int32_t row = s->rows[call->index[i]];

		if (row < 0)
			row = (int32_t)call->index[i];
		if (one_in(&s->random, 1024))
			row = one_in(&s->random, 2) ? -1 : INT32_MAX;
		memcpy(s->rows_pen.start + i * sizeof(row), &row, sizeof(row));
	}
}

void fill_put(struct call *call)
{
	fill_rows(call);
	fill_records(call);
}

static uint32_t field_count(const struct call *call)
{
	return call->subject->features.fields ?: 1;
}

static size_t notes_bytes(const struct call *call)
{
	return META_BYTES + field_count(call) * sizeof(struct rowmap_field);
}

/* Random notes, and then @ranges if there are any. */
static void set_notes(struct call *call, const struct rowmap_range *ranges)
{
	const size_t ranges_bytes = field_count(call) * sizeof(*ranges);
	uint64_t *random = &call->subject->random, data[MAX_NOTES_BYTES / sizeof(uint64_t)];
	size_t i, bytes = notes_bytes(call) + (ranges ? ranges_bytes : 0);

	for (i = 0; i < COUNT_OF(data); i++)
		data[i] = any_number(random);
	/* No field names rows for unknown ids, so that a lookup through the mapping is the module's. */
	for (i = 0; i < field_count(call); i++)
		data[(META_BYTES + i * sizeof(struct rowmap_field)) / sizeof(*data)] = 0;
	if (ranges)
		memcpy((char *)data + notes_bytes(call), ranges, ranges_bytes);
	if (one_in(random, 8))
		bytes = 1 + random_below(random, sizeof(data));
	if (bytes != notes_bytes(call) + (ranges ? ranges_bytes : 0)) {
		/* Neither of the lengths that are right. */
		bytes -= bytes == notes_bytes(call) || bytes == notes_bytes(call) + ranges_bytes;
		call->due = EINVAL;
	}
	set_data(call, data, bytes);
	if (one_in(random, 8) || pread(call->subject->read_only, &call->request.value,
				       sizeof(call->request.value), NOTES_VERSION_OFFSET) <= 0)
		call->request.value = random_below(random, 3);
}

void fill_notes(struct call *call)
{
	set_notes(call, NULL);
}

/* Mostly short ranges that are in order and in the map, among rows of every kind. */
void fill_notes_and_ranges(struct call *call)
{
	const uint32_t n = field_count(call), max_rows = call->subject->features.max_rows ?: IDS;
	uint64_t *random = &call->subject->random, end = 0;
	struct rowmap_range ranges[MAX_FIELDS] = { 0 };
	bool ended = false;
	uint32_t i;

	for (i = 0; i < n && !one_in(random, 8); i++) {
		struct rowmap_range *range = &ranges[i];

		range->first = end + random_size(random, max_rows / n) - 1;
		range->count = one_in(random, 2) ? 1 : random_size(random, 100);
		if (one_in(random, 16))
			range->first = any_number(random);
		if (one_in(random, 16))
			range->count = any_number(random);
		ended |= !range->count;
		if (ended ? range->first || range->count : range->first < end)
			call->due = EINVAL;
		end = (uint64_t)range->first + range->count;
	}
	set_notes(call, ranges);
}

void fill_cut(struct call *call)
{
	static struct {
		struct rowmap_cut cut;
		unsigned char blocks[PEN_BYTES / 2];
	} data;
	uint64_t *random = &call->subject->random;

	data.cut.after = one_in(random, 4) ? any_number(random) : random_below(random, 8);
	data.cut.since = one_in(random, 4) ? any_number(random) : random_below(random, 8);
	set_data(call, &data, sizeof(data.cut) + random_size(random, sizeof(data.blocks)) - 1);
}

void fill_origin(struct call *call)
{
	uint64_t *random = &call->subject->random;
	const struct rowmap_origin origin = {
		.sequence = any_number(random),
		.last_cut = any_number(random),
		.flags = random_below(random, 5),
	};

	memcpy(call->subject->data_pen.start, &origin, sizeof(origin));
	if (!origin.sequence || origin.flags & ~(ROWMAP_ORIGIN_BEGIN | ROWMAP_ORIGIN_REPLICA))
		call->due = EINVAL;
}

void fill_grow(struct call *call)
{
	call->request.count += !call->request.count;
}

static size_t get_state_bytes(const struct rowmap_config *config)
{
	if (config->optimizer == ROWMAP_OPTIMIZER_ADAM)
		return 2 * sizeof(float) * config->dim;
	return config->optimizer == ROWMAP_OPTIMIZER_ADAGRAD ? sizeof(float) : 0;
}

void fill_vectors(struct call *call)
{
	static unsigned char entries[PEN_BYTES / 2];
	uint64_t *random = &call->subject->random;
	const struct rowmap_config *config = &call->subject->features;
	const uint64_t parts =
		get_state_bytes(config) ? 1 + random_below(random, 3) : ROWMAP_PART_VECTOR;
	const size_t each =
		sizeof(uint32_t) + (parts & ROWMAP_PART_STATE ? get_state_bytes(config) : 0) +
		(parts & ROWMAP_PART_VECTOR ? rowmap_vector_bytes(config->dtype, config->dim) : 0);
	size_t i, bytes = random_size(random, sizeof(entries) / 256) * each;

	call->request.value = parts;
	for (i = 0; i < bytes; i++)
		entries[i] = random_next(random);
	for (i = 0; i < bytes; i += each) {
		const uint32_t row = one_in(random, 1024) ?
					     any_number(random) :
					     random_below(random, config->max_rows + 1);

		memcpy(entries + i, &row, sizeof(row));
	}
	if (one_in(random, 8)) {
		bytes++;
		call->due = EINVAL;
	}
	set_data(call, entries, bytes);
}

/* Most vectors are zeros, so expecting those makes many swaps succeed. */
void fill_swap(struct call *call)
{
	static unsigned char entries[PEN_BYTES / 2];
	uint64_t *random = &call->subject->random;
	const struct rowmap_config *config = &call->subject->features;
	const size_t row_bytes = sizeof(float) * (config->dim ?: 1) + get_state_bytes(config);
	size_t i, bytes = 2 * row_bytes * call->n;

	fill_rows(call);
	if (!bytes || bytes > sizeof(entries) || call->n > ROWMAP_MAX_RECORDS ||
	    one_in(random, 8)) {
		bytes = 2 * row_bytes + 1;
		call->due = EINVAL;
	}
	for (i = 0; i < bytes; i++)
		entries[i] = i / row_bytes % 2 ? random_next(random) : 0;
	set_data(call, entries, bytes);
}

void fill_transaction(struct call *call)
{
	uint64_t *random = &call->subject->random;
	const struct rowmap_transaction transaction = {
		.identity = random_below(random, 2),
		.insert_count = any_number(random),
		.key_fragment_count = one_in(random, 2) ? any_number(random) : 0,
		.row_count = any_number(random),
		.kind = random_below(random, 5),
		.will_write = random_below(random, 3),
	};

	memcpy(call->subject->data_pen.start, &transaction, sizeof(transaction));
	if (!transaction.kind || transaction.kind > ROWMAP_TRANSACTION_IMPORT_VECTORS ||
	    transaction.will_write > 1)
		call->due = EINVAL;
}

void fill_sketch(struct call *call)
{
	static struct {
		struct rowmap_sketch header;
		unsigned char counters[2048];
	} part;
	uint64_t *random = &call->subject->random;
	const size_t counter_count = random_below(random, sizeof(part.counters));
	const uint64_t sketch_bytes = call->subject->features.sketch_bytes;

	part.header = (struct rowmap_sketch){ random_next(random), random_next(random),
					      any_number(random) };
	if (part.header.offset >= sketch_bytes || part.header.offset + counter_count > sketch_bytes)
		call->due = EINVAL;
	set_data(call, &part, sizeof(part.header) + counter_count);
}
