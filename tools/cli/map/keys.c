// SPDX-License-Identifier: MIT
#include "keys.h"

#include <errno.h>
#include <string.h>

#define BATCH_BYTES (1 << 20)

static bool has_strings(const struct handle *handle)
{
	return handle->stats.keys == ROWMAP_KEYS_STRING;
}

void *grow(void *array, size_t *room, size_t n, size_t item_bytes)
{
	if (n < *room)
		return array;
	array = reallocarray(array, 2 * n + 1, item_bytes);
	if (array)
		*room = 2 * n + 1;
	return array;
}

void keys_free(struct keys *keys)
{
	free(keys->bytes);
}

bool keys_full(const struct keys *keys, size_t more)
{
	return keys->n + more > BATCH_KEYS || keys->offsets[keys->n] > BATCH_BYTES;
}

int keys_append(struct keys *keys, const struct key *key)
{
	size_t start = keys->offsets[keys->n], end = start + key->text.len;
	char *bytes = grow(keys->bytes, &keys->room, end, 1);

	if (!bytes)
		return -ENOMEM;
	keys->bytes = bytes;
	if (key->text.len)
		memcpy(keys->bytes + start, key->text.bytes, key->text.len);
	keys->values[keys->n] = key->value;
	keys->fields[keys->n] = key->field;
	keys->offsets[++keys->n] = (int32_t)end;
	return 0;
}

struct key keys_at(const struct keys *keys, size_t i)
{
	return (struct key){
		.field = keys->fields[i],
		.value = keys->values[i],
		.text = { keys->bytes + keys->offsets[i], keys->offsets[i + 1] - keys->offsets[i] },
	};
}

int keys_add_cell(struct keys *keys, const struct handle *handle, struct reader *reader,
		  const struct cell *cell, uint32_t field)
{
	struct key key = { .field = field };

	if (has_strings(handle))
		key.text = cell->text;
	else if (cell_to_number(reader, cell, handle->stats.keys, &key.value))
		return -1;
	if (key.text.len > ROWMAP_MAX_KEY && handle->stats.keeps_keys && handle->stats.writable)
		return source_fail(
			&reader->source, cell->line,
			"the key has %zu bytes, and a map keeps at most %d (give one key a line, or JSON to 'rowmap import --format json'; if a key is this long, create the map with --drop-keys)",
			key.text.len, ROWMAP_MAX_KEY);
	keys->lines[keys->n] = cell->line;
	return keys_append(keys, &key) ? source_fail(&reader->source, 0, "out of memory") : 0;
}

struct keys *keys_of_argument(const struct handle *handle, const char *text, const char *field)
{
	static const struct format format;
	static struct keys keys;
	struct cell cell = { .text = text_of(text) };
	int number = field_argument(handle, field), err;
	struct reader reader;

	if (number < 0)
		return NULL;
	if (!has_strings(handle))
		cell.text = text_trim(cell.text);
	reader_init(&reader, -1, "KEY", &format);
	if (keys_add_cell(&keys, handle, &reader, &cell, number)) {
		fail("%s", reader.source.error);
		return NULL;
	}
	err = keys_to_ids(&keys, handle);
	if (err)
		fail_map("make a key for", handle->name, err);
	return err ? NULL : &keys;
}

struct rowmap_batch keys_slice(const struct keys *keys, const struct handle *handle, size_t first,
			       size_t n)
{
	struct rowmap_batch batch = { .size = sizeof(batch), .count = n };

	if (has_strings(handle)) {
		batch.bytes = keys->bytes;
		batch.offsets = keys->offsets + first;
	} else {
		batch.values = keys->values + first;
	}
	if (handle->stats.fields && n) {
		batch.fields = keys->fields + first;
		batch.columns = n;
	}
	return batch;
}

struct rowmap_batch keys_batch(const struct keys *keys, const struct handle *handle)
{
	return keys_slice(keys, handle, 0, keys->n);
}

int keys_to_ids(struct keys *keys, const struct handle *handle)
{
	struct rowmap_batch batch = keys_batch(keys, handle);

	return rowmap_batch_ids(handle->map, &batch, keys->ids);
}

int key_of_id(const struct handle *handle, uint64_t id, struct key *key)
{
	static char bytes[ROWMAP_MAX_KEY];
	ssize_t len;

	*key = (struct key){ .field = rowmap_id_field(handle->map, id), .text.bytes = bytes };
	if (!has_strings(handle))
		return rowmap_id_value(handle->map, id, &key->value);
	len = rowmap_id_string(handle->map, id, bytes, sizeof(bytes));
	if (len < 0)
		return (int)len;
	key->text.len = len;
	return 0;
}

struct text key_text(const struct handle *handle, const struct key *key, int digits)
{
	static char text[24];

	if (has_strings(handle))
		return key->text;
	if (handle->stats.keys == ROWMAP_KEYS_HEX)
		snprintf(text, sizeof(text), "%0*" PRIx64, digits, key->value);
	else
		snprintf(text, sizeof(text), "%" PRIu64, key->value);
	return text_of(text);
}

struct text id_text(const struct handle *handle, uint64_t id, const char *unfit)
{
	static char text[24];
	struct key key;

	if (!key_of_id(handle, id, &key) && !text_has_any(key.text, unfit))
		return key_text(handle, &key, 1);
	snprintf(text, sizeof(text), "0x%016" PRIx64, id);
	return text_of(text);
}

bool collides(const struct handle *handle, const struct keys *keys, size_t i)
{
	struct key mine = keys_at(keys, i), kept;

	if (!is_kept(handle, keys->ids[i]) || key_of_id(handle, keys->ids[i], &kept))
		return false;
	return mine.value != kept.value || mine.text.len != kept.text.len ||
	       memcmp(mine.text.bytes, kept.text.bytes, mine.text.len) != 0;
}

struct shown explain_conflict(const struct handle *handle, const struct keys *keys, size_t i,
			      int32_t row, int err)
{
	struct key key = keys_at(keys, i);
	struct shown name = quote(key_text(handle, &key, 1));
	uint64_t id = keys->ids[i];
	int32_t other = -1;
	uint8_t found;

	switch (-err) {
	case EKEYREJECTED:
		return say("hash collision: %s has the same id as %s", name.s,
			   quote(id_text(handle, id, "")).s);
	case EALREADY:
		rowmap_find(handle->map, &id, 1, &other);
		return say("%s cannot have row %d, since it has row %d", name.s, row, other);
	case EADDRINUSE:
		rowmap_reverse(handle->map, &row, 1, &id, &found);
		return found ? say("%s cannot have row %d, which belongs to %s", name.s, row,
				   quote(id_text(handle, id, "")).s) :
			       say("%s cannot have row %d, which is %s", name.s, row,
				   handle->stats.holding ?
					   "held, or one of several for unknown keys" :
					   "one of several for unknown keys");
	case EDOM:
		return say("%s cannot have row %d, which is not below max_rows %" PRIu64, name.s,
			   row, handle->stats.max_rows);
	default:
		return explain(handle->name, ROWMAP_BACKEND_AUTO, err);
	}
}

void print_key(const struct handle *handle, uint64_t id, const char *unfit)
{
	if (handle->stats.fields)
		printf("%s\t", show(field_info(handle, rowmap_id_field(handle->map, id)).name).s);
	print_text(id_text(handle, id, unfit));
}
