// SPDX-License-Identifier: MIT
#include "describe.h"

#include "map/settings.h"

/* In percent. Any long stream has a few ids that come back after any window. */
#define TOO_MANY_LATE 10

static json_t *uuid_to_json(const uint8_t *uuid)
{
	struct shown hex = show_hex(uuid, 16);

	return json_sprintf("%.8s-%.4s-%.4s-%.4s-%s", hex.s, hex.s + 8, hex.s + 12, hex.s + 16,
			    hex.s + 20);
}

static json_t *fingerprint_to_json(uint64_t fingerprint)
{
	return json_sprintf("%016" PRIx64, fingerprint);
}

json_t *unknown_to_json(const struct rowmap_field *field)
{
	if (field->unknown_count > 1)
		return json_sprintf("%u+%u", field->unknown_first, field->unknown_count);
	return field->unknown_count ? json_sprintf("%u", field->unknown_first) : json_string("-1");
}

static json_t *name_to_json(const struct rowmap_field *field)
{
	return bytes_to_json(field->name);
}

static json_t *each_field(struct rowmap *map, uint32_t fields,
			  json_t *(*describe)(const struct rowmap_field *field))
{
	json_t *array = json_array();
	struct rowmap_field info;

	for (int i = 0; i < (int)fields && !rowmap_get_field(map, i, &info); i++)
		json_array_append_new(array, describe(&info));
	return array;
}

static json_t *meta_to_json(struct rowmap *map)
{
	struct rowmap_meta pairs[ROWMAP_MAX_META];
	json_t *object = json_object();
	int n = rowmap_get_meta(map, pairs);

	for (int i = 0; i < n; i++) {
		json_t *key = bytes_to_json(pairs[i].key);

		json_object_set_new(object, json_string_value(key), bytes_to_json(pairs[i].value));
		json_decref(key);
	}
	return object;
}

json_t *snapshot_to_json(const struct rowmap_snapshot *info)
{
	const struct member members[] = {
		{ "kind", json_string(info->base_sequence ? "delta" : "snapshot") },
		{ "version", count_to_json(info->version) },
		{ "uuid", uuid_to_json(info->uuid) },
		{ "sequence", count_to_json(info->sequence) },
		{ "base_uuid", info->base_sequence ? uuid_to_json(info->base_uuid) : json_null() },
		{ "base_sequence", count_to_json(info->base_sequence) },
		{ "time", count_to_json(info->time_ns / 1000000000) },
		{ "keys", json_string(keys_names[info->keys]) },
		{ "fields", count_to_json(info->fields) },
		{ "dim", count_to_json(info->dim) },
		{ "dtype", json_string(dtype_names[info->dtype]) },
		{ "optimizer", json_string(optimizer_names[info->optimizer]) },
		{ "size", count_to_json(info->size) },
		{ "next_row", count_to_json(info->next_row) },
		{ "max_rows", count_to_json(info->max_rows) },
		{ "fingerprint", fingerprint_to_json(info->fingerprint) },
		{ "bytes", count_to_json(info->bytes) },
	};

	return make_object(members, ARRAY_SIZE(members));
}

/* What is known of the processes that use the map. Returns 0, or -1 if out of memory. */
static int show_workers(json_t *object, struct rowmap *map)
{
	struct rowmap_holder holder = { .struct_size = sizeof(holder) };
	uint64_t hits, misses;
	const bool held = rowmap_holder(map, &holder) > 0;
	const bool reported = rowmap_reported_lookups(map, &hits, &misses) > 0;
	const struct member members[] = {
		{ "holder", held ? json_string(holder.text) : json_null() },
		{ "holder_pid", holder.pid ? json_integer(holder.pid) : json_null() },
		{ "holder_stopped", held ? json_boolean(holder.stopped) : json_null() },
		{ "lookups", reported ? count_to_json(hits + misses) : json_null() },
		{ "unknown_lookups", reported ? count_to_json(misses) : json_null() },
	};

	return json_object_update_new(object, make_object(members, ARRAY_SIZE(members)));
}

json_t *stats_to_json(const struct handle *handle)
{
	const struct rowmap_stats *stats = &handle->stats;
	struct rowmap *map = handle->map;
	double taken = (double)(stats->max_rows - stats->rows_left);
	/* These only keep their places in the order. A setting that has none comes last. */
	json_t *const setting = json_null();
	const struct member members[] = {
		{ "path", bytes_to_json(stats->path) },
		{ "backend", json_string(backend_names[stats->backend]) },
		{ "uuid", uuid_to_json(stats->uuid) },
		{ "mode", json_sprintf("%04o", stats->mode) },
		{ "keys", setting },
		{ "layout", json_string(layout_names[stats->layout]) },
		/* A string, since most readers of JSON would round it to 53 bits. */
		{ "seed", json_sprintf("%" PRIu64, stats->seed) },
		{ "size", count_to_json(stats->size) },
		{ "capacity", count_to_json(stats->capacity) },
		{ "max_rows", count_to_json(stats->max_rows) },
		{ "next_row", count_to_json(stats->next_row) },
		{ "free_rows", count_to_json(stats->free_rows) },
		{ "reserved_rows", setting },
		{ "skipped_rows", count_to_json(stats->skipped_rows) },
		{ "rows_left", count_to_json(stats->rows_left) },
		{ "percent_full", json_real(100 * taken / (double)stats->max_rows) },
		{ "grace_ms", setting },
		{ "resizes", count_to_json(stats->resizes) },
		{ "resizing", json_boolean(stats->resizing) },
		{ "bytes", count_to_json(stats->bytes) },
		{ "huge_bytes", count_to_json(stats->huge_bytes) },
		{ "simd", json_string(stats->simd) },
		{ "fingerprint", fingerprint_to_json(stats->fingerprint) },
		{ "sealed", json_boolean(stats->sealed) },
		{ "incomplete", json_boolean(stats->incomplete) },
		{ "keeps_keys", json_boolean(stats->keeps_keys) },
		{ "fields", setting },
		{ "field_names", each_field(map, stats->fields, name_to_json) },
		{ "unknown", each_field(map, stats->fields ? stats->fields : 1, unknown_to_json) },
		{ "meta", meta_to_json(map) },
		{ "dim", setting },
		{ "dtype", setting },
		{ "optimizer", setting },
		{ "grow", setting },
		{ "payload_bytes", setting },
		{ "counts", setting },
		{ "generations", setting },
		{ "admit_after", setting },
		{ "admit_window", count_to_json(stats->admit_window) },
		{ "admit_late_percent", count_to_json(stats->admit_late_percent) },
		{ "sketch_too_small", json_boolean(stats->admit_late_percent >= TOO_MANY_LATE) },
		{ "evict", setting },
		{ "evictions", count_to_json(stats->evictions) },
		{ "holding", json_boolean(stats->holding) },
		{ "held_rows", count_to_json(stats->held_rows) },
		{ "replica", json_boolean(stats->replica) },
		{ "origin_uuid",
		  stats->origin_sequence ? uuid_to_json(stats->origin_uuid) : json_null() },
		{ "origin_sequence", count_to_json(stats->origin_sequence) },
		{ "role", json_string(role_names[stats->role]) },
		{ "connected", stats->role ? json_boolean(stats->connected) : json_null() },
		{ "lag_ms", stats->role ? count_to_json(stats->lag_ms) : json_null() },
	};
	json_t *object = make_object(members, ARRAY_SIZE(members));

	if (!show_settings(object, stats) && !show_workers(object, map))
		return object;
	json_decref(object);
	return NULL;
}
