// SPDX-License-Identifier: MIT
/* The notes are replaced whole, into the copy that is not current. Any writer may have put anything there. */
#include "core/rows/unknown.h"
#include "notes.h"

_Static_assert(sizeof(struct rm_notes) + sizeof(struct rowmap_field) == RM_NOTES_BYTES(1),
	       "the core leaves room for just these");

typedef int (*write_fn)(struct rowmap *map, const struct rm_notes *notes, u64 version, u32 flags);

static int send_notes(struct rowmap *map, const void *data, u64 bytes, u64 version, u32 flags)
{
	struct rowmap_request request = {
		.op = ROWMAP_OP_NOTES,
		.flags = flags,
		.data = (uintptr_t)data,
		.bytes = bytes,
		.value = version,
	};

	return rm_run(map, &request);
}

/* For notes whose rows for unknown ids are as they were. */
static int write_text(struct rowmap *map, const struct rm_notes *notes, u64 version, u32 flags)
{
	return send_notes(map, notes, map->table.notes_bytes, version, flags);
}

static int by_first(const void *a, const void *b)
{
	const u32 x = ((const struct rowmap_range *)a)->first;
	const u32 y = ((const struct rowmap_range *)b)->first;

	return (x > y) - (x < y);
}

/* Fill the zeroed @ranges as the core wants them. Returns how many there are, or -EDOM. */
static int list_ranges(const struct rm_table *t, const struct rm_notes *notes,
		       struct rowmap_range *ranges)
{
	u32 i, n = 0, merged = 0;

	for (i = 0; i < rm_field_count(t); i++) {
		const struct rowmap_field *field = &notes->fields[i];
		const u64 end = (u64)field->unknown_first + field->unknown_count;

		if (end > t->max_rows)
			return -EDOM;
		if (field->unknown_count)
			ranges[n++] =
				(struct rowmap_range){ field->unknown_first, field->unknown_count };
	}
	qsort(ranges, n, sizeof(*ranges), by_first);
	for (i = 0; i < n; i++) {
		struct rowmap_range *last = merged ? &ranges[merged - 1] : NULL;

		if (last && ranges[i].first < rm_range_end(last))
			last->count =
				max(rm_range_end(last), rm_range_end(&ranges[i])) - last->first;
		else
			ranges[merged++] = ranges[i];
	}
	memset(ranges + merged, 0, (n - merged) * sizeof(*ranges));
	return merged;
}

int rm_write_notes(struct rowmap *map, const struct rm_notes *notes, u64 version, u32 flags)
{
	const struct rm_table *t = &map->table;
	const u64 bytes = t->notes_bytes + rm_ranges_bytes(t);
	u8 *data = calloc(1, bytes);
	struct rowmap_range *ranges;
	int n, err;

	if (!data)
		return -ENOMEM;
	ranges = mempcpy(data, notes, t->notes_bytes);
	n = list_ranges(t, notes, ranges);
	err = n < 0 ? n : send_notes(map, data, bytes, version, flags);
	free(data);
	return err;
}

static int edit_notes(struct rowmap *map, rm_edit_fn edit, const void *arg, write_fn write)
{
	struct rm_notes *notes = malloc(map->table.notes_bytes);
	int err;

	if (!notes)
		return -ENOMEM;
	do {
		u64 version = rm_read_notes(&map->table, notes, 0, map->table.notes_bytes);

		err = edit(&map->table, notes, arg);
		if (!err)
			err = write(map, notes, version, 0);
	} while (err == -EALREADY);
	free(notes);
	return err;
}

int rm_edit_notes(struct rowmap *map, rm_edit_fn edit, const void *arg)
{
	return edit_notes(map, edit, arg, write_text);
}

int rm_edit_unknown(struct rowmap *map, rm_edit_fn edit, const void *arg)
{
	return edit_notes(map, edit, arg, rm_write_notes);
}

struct meta_edit {
	struct rowmap_meta pair;
	bool remove;
};

struct rowmap_meta *rm_find_meta_pair(struct rm_notes *notes, const char *key)
{
	struct rowmap_meta *pair;

	for (pair = notes->meta; pair < notes->meta + ROWMAP_MAX_META; pair++)
		if (!pair->key[0] || !strncmp(pair->key, key, sizeof(pair->key)))
			return pair;
	return NULL;
}

static int edit_meta(const struct rm_table *t, struct rm_notes *notes, const void *arg)
{
	const struct meta_edit *edit = arg;
	struct rowmap_meta *pair = rm_find_meta_pair(notes, edit->pair.key);
	struct rowmap_meta *last = &notes->meta[ROWMAP_MAX_META - 1];

	(void)t;
	if (!pair)
		return edit->remove ? 0 : -EMLINK;
	if (edit->remove) {
		memmove(pair, pair + 1, (last - pair) * sizeof(*pair));
		memset(last, 0, sizeof(*last));
	} else {
		*pair = edit->pair;
	}
	return 0;
}

int rowmap_set_meta(struct rowmap *map, const char *key, const char *value)
{
	struct meta_edit edit = { .remove = !value };
	size_t key_length = strnlen(key, ROWMAP_MAX_META_KEY + 1);
	size_t value_length = value ? strnlen(value, ROWMAP_MAX_META_VALUE + 1) : 0;

	if (!key_length)
		return rm_fail(-EINVAL, "the key of a pair may not be empty");
	if (key_length > ROWMAP_MAX_META_KEY || value_length > ROWMAP_MAX_META_VALUE)
		return rm_fail(-EMSGSIZE, "a pair's key may have %d bytes, and its value %d",
			       ROWMAP_MAX_META_KEY, ROWMAP_MAX_META_VALUE);
	memcpy(edit.pair.key, key, key_length);
	if (value)
		memcpy(edit.pair.value, value, value_length);
	return rm_edit_notes(map, edit_meta, &edit);
}

int rowmap_get_meta(struct rowmap *map, struct rowmap_meta pairs[ROWMAP_MAX_META])
{
	int n;

	rm_read_notes(&map->table, pairs, 0, ROWMAP_MAX_META * sizeof(*pairs));
	for (n = 0; n < ROWMAP_MAX_META && pairs[n].key[0]; n++) {
		pairs[n].key[ROWMAP_MAX_META_KEY] = '\0';
		pairs[n].value[ROWMAP_MAX_META_VALUE] = '\0';
	}
	return n;
}
