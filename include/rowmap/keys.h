/* SPDX-License-Identifier: MIT */
/* Keys as a model has them: strings, many features in one map, exact rows and unknown ids. */
#ifndef ROWMAP_H
#error "include <rowmap.h>"
#endif

#define ROWMAP_MAX_KEY 65535 /* bytes in a key that the map keeps */
#define ROWMAP_MAX_FIELD_NAME 55 /* bytes */
#define ROWMAP_ALL_FIELDS (-1)

/*
 * Give ids[i] the row rows[i], and return how many were new. A pair that the map already has is no
 * conflict. The row may be reserved, or erased: its grace period is not waited for. Rows that are
 * passed over stay unused until they are put. On a failure, the pairs before the bad one are in.
 *
 * -EALREADY    the id has another row
 * -EADDRINUSE  the row has another id, is held, or is one of several for unknown ids
 * -EDOM        the row is negative, or not below max_rows
 * -ENOSPC, -ENOMEM, -EUCLEAN  as for rowmap_assign()
 */
ssize_t rowmap_put(struct rowmap *map, const uint64_t *ids, size_t n, const int32_t *rows);

/*
 * Put all the keys of @source into @map, or none, and return how many were new. @source is usually a
 * ROWMAP_UNNAMED map, and must not change meanwhile. Each key brings its payload, and its vector if that
 * was ever written; no key is visible before its vector. The meta pairs and the rows for unknown ids of
 * @source are set too. If the caller is killed, @map refuses writes and saves until the same keys are
 * imported again, or a snapshot is restored.
 *
 * Errors are those of rowmap_put_batch(), for the row of @source that *@conflict_row gets if it is not
 * NULL. It gets -1 for those of rowmap_set_unknown() and rowmap_set_meta(), and for:
 *
 * -EXDEV  the two differ in their kind of key or fields, or @source has other payloads or vectors
 */
ssize_t rowmap_import(struct rowmap *map, struct rowmap *source, int32_t *conflict_row);

/*
 * A batch of keys: strings for a ROWMAP_KEYS_STRING map, else values. String i is the bytes from
 * offsets[i] to offsets[i + 1], as in Arrow's string and large string arrays.
 *
 * On a map with fields, the keys are a matrix in row-major order, and key i belongs to the field
 * fields[i % columns]. Without @fields, the columns are all the map's fields in order.
 */
struct rowmap_batch {
	size_t size;
	size_t count;
	const uint64_t *values;
	const void *bytes;
	const int32_t *offsets; /* count + 1 of these, or of offsets64 */
	const int64_t *offsets64;
	const uint32_t *fields;
	size_t columns;
	const void *payloads; /* payload_bytes for each key, stored if it is new; else zeros */
};

/*
 * Store the id of each key, for any call that takes ids. With fields, a value below 2^48 or a
 * string of up to 5 bytes is exact; any other is hashed, and its id depends on the number of fields.
 *
 * This and the four calls below check the whole batch before they do anything:
 *
 * -EPROTOTYPE  strings for a map of numbers, or the reverse
 * -ECHRNG      a field that the map does not have, or a count that is no multiple of the columns
 * -EINVAL      offsets that are negative or go backwards
 * -EMSGSIZE    a key to be kept is longer than ROWMAP_MAX_KEY
 */
int rowmap_batch_ids(struct rowmap *map, const struct rowmap_batch *batch, uint64_t *ids);

/* As the calls for ids. Only these give a map the bytes of its keys, and its payloads. */
ssize_t rowmap_lookup_batch(struct rowmap *map, const struct rowmap_batch *batch, int32_t *rows);
ssize_t rowmap_assign_batch(struct rowmap *map, const struct rowmap_batch *batch, int32_t *rows);
ssize_t rowmap_erase_batch(struct rowmap *map, const struct rowmap_batch *batch);

/*
 * *@done, if given, is how many keys are in. Also fails with -EKEYREJECTED if the map keeps another
 * key with the same id: a hash collision.
 */
ssize_t rowmap_put_batch(struct rowmap *map, const struct rowmap_batch *batch, const int32_t *rows,
			 size_t *done);

/* Short forms, for a string map with no fields or a matrix of all its fields. */
ssize_t rowmap_lookup_strings(struct rowmap *map, const void *bytes, const int32_t *offsets,
			      size_t n, int32_t *rows);
ssize_t rowmap_assign_strings(struct rowmap *map, const void *bytes, const int32_t *offsets,
			      size_t n, int32_t *rows);

/* The field that an id belongs to; 0 on a map with none. */
uint32_t rowmap_id_field(struct rowmap *map, uint64_t id);

/*
 * From an id back to its key. Takes no lock. An id that holds its whole key need not be in the map.
 * A string's first @room bytes go to @bytes, with no NUL after them, and its length is returned.
 *
 * -ENODATA     the id is hashed, and absent or without a kept key
 * -EPROTOTYPE  the map's keys are of the other kind
 */
int rowmap_id_value(struct rowmap *map, uint64_t id, uint64_t *value);
ssize_t rowmap_id_string(struct rowmap *map, uint64_t id, void *bytes, size_t room);

/*
 * As rowmap_find(), and copy each id's payload, or zeros if it is absent. A payload is written
 * before its row is visible and never changes. Takes no lock. -ENOTSUP if the map has none.
 */
ssize_t rowmap_find_payloads(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows,
			     void *payloads);

/*
 * Choose what lookups give an absent id of @field, or of ROWMAP_ALL_FIELDS: with @count 0, -1; with
 * 1, the row @first; with more, one of that many rows from @first on, by a hash of the id that is
 * the same on every host.
 *
 * While a field has them, no assign gives these rows out. A single one may have an id, which is
 * never evicted. Rows below them that were never used are passed over, as by rowmap_put(). But they
 * go to new ids if they outnumber the rows above, or both one row and an eighth of max_rows.
 *
 * -ECHRNG      the map has no such field; one without fields has field 0
 * -EDOM        the rows are not all below max_rows
 * -EADDRINUSE  one of the rows was freed, and may not be reused yet; or one of several has an id
 */
int rowmap_set_unknown(struct rowmap *map, int field, uint32_t first, uint32_t count);

/* Name a field. -ECHRNG, -EMSGSIZE if the name is too long, or -EEXIST if another field has it. */
int rowmap_set_field_name(struct rowmap *map, int field, const char *name);

struct rowmap_field {
	uint32_t unknown_first;
	uint32_t unknown_count;
	char name[ROWMAP_MAX_FIELD_NAME + 1];
};

/* Takes no lock. Fails with -ECHRNG. */
int rowmap_get_field(struct rowmap *map, int field, struct rowmap_field *info);
