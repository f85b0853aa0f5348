// SPDX-License-Identifier: MIT
/* explain and put: one key, from the command line. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/args.h"
#include "formats/describe.h"
#include "map/keys.h"

static bool has_row(const struct handle *handle, const struct key *key)
{
	static struct keys keys;
	int32_t row;

	keys.n = 0;
	return !keys_append(&keys, key) && !keys_to_ids(&keys, handle) &&
	       rowmap_find(handle->map, keys.ids, 1, &row) > 0;
}

/* The usual reasons why a key that should be there is not. */
static json_t *near_miss(const struct handle *handle, const struct key *key, const char *typed)
{
	struct key other = *key;
	struct shown lower = say("%s", typed);

	for (other.field = 0; other.field < handle->stats.fields; other.field++)
		if (has_row(handle, &other))
			return bytes_to_json(
				say("field %s has this key", field_info(handle, other.field).name)
					.s);
	other = *key;
	if (handle->stats.keys != ROWMAP_KEYS_STRING) {
		unsigned int base = handle->stats.keys == ROWMAP_KEYS_HEX ? 10 : 16;

		if (!parse_unsigned(text_of(typed), base, &other.value) && has_row(handle, &other))
			return json_sprintf("the map has this key read as %s",
					    base == 10 ? "decimal" : "hexadecimal");
		return json_null();
	}
	other.text = text_trim(key->text);
	if (has_row(handle, &other))
		return json_string("the map has this key without the spaces around it");
	for (char *at = lower.s; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	other.text = text_of(lower.s);
	return has_row(handle, &other) ? json_string("the map has this key in lower case") :
					 json_null();
}

static json_t *why_absent(const struct rowmap_stats *stats)
{
	if (stats->replica)
		return json_string("it is not in this replica, which only its leader adds to");
	if (stats->sealed)
		return json_string("it is not in the map, which is sealed");
	if (!stats->rows_left && !stats->evict)
		return json_sprintf("it is not in the map, which is full at max_rows %" PRIu64,
				    stats->max_rows);
	if (stats->admit_after)
		return json_sprintf("it has been seen fewer than %u times, or has been erased",
				    stats->admit_after);
	if (stats->evictions)
		return json_string("it was never assigned, or has been evicted or erased");
	return json_string("it was never assigned, or has been erased");
}

static json_t *payload_of(const struct handle *handle, uint64_t id)
{
	uint8_t payload[ROWMAP_MAX_PAYLOAD];
	int32_t row;

	if (rowmap_find_payloads(handle->map, &id, 1, &row, payload) <= 0)
		return json_null();
	return json_string(show_hex(payload, handle->stats.payload_bytes).s);
}

static json_t *count_if(bool known, uint64_t count)
{
	return known ? count_to_json(count) : json_null();
}

static json_t *describe_key(const struct handle *handle, const struct keys *keys, const char *typed,
			    int32_t row, int32_t served)
{
	const struct rowmap_stats *stats = &handle->stats;
	struct key key = keys_at(keys, 0);
	struct rowmap_field field = field_info(handle, key.field);
	bool hashed = (stats->fields || stats->keys == ROWMAP_KEYS_STRING) && keys->ids[0] >> 63;
	struct rowmap_usage usage = { 0 };
	uint32_t generation = 0;
	bool counted = row >= 0 && !rowmap_usage(handle->map, &row, 1, &usage);
	bool numbered = row >= 0 && !rowmap_generations(handle->map, &row, 1, &generation);
	const struct member members[] = {
		{ "key", bytes_to_json(typed) },
		{ "read_as", json_string(keys_names[stats->keys]) },
		{ "field", stats->fields ? bytes_to_json(field.name) : json_null() },
		{ "id", json_sprintf("%" PRIu64, keys->ids[0]) },
		{ "id_hex", json_sprintf("0x%016" PRIx64, keys->ids[0]) },
		{ "hashed", json_boolean(hashed) },
		{ "row", count_if(row >= 0, row) },
		{ "no_row", row < 0 ? why_absent(stats) : json_null() },
		{ "hint", row < 0 ? near_miss(handle, &key, typed) : json_null() },
		{ "unknown", row < 0 ? unknown_to_json(&field) : json_null() },
		{ "lookup_gives", json_integer(served) },
		{ "collides_with",
		  collides(handle, keys, 0) ?
			  json_string(escape(id_text(handle, keys->ids[0], ""), true).s) :
			  json_null() },
		{ "generation", count_if(numbered, generation) },
		{ "count", count_if(counted, usage.count) },
		{ "last_seen", count_if(counted, usage.seen_ns / 1000000000) },
		{ "assigned", count_if(counted, usage.born_ns / 1000000000) },
		{ "payload", payload_of(handle, keys->ids[0]) },
	};

	return make_object(members, ARRAY_SIZE(members));
}

static int explain_key(const struct handle *handle, const char *typed, const char *field, bool json)
{
	const struct keys *keys = keys_of_argument(handle, typed, field);
	int32_t row, served;
	ssize_t result;

	if (!keys)
		return EXIT_FAILURE;
	result = rowmap_find(handle->map, keys->ids, 1, &row);
	if (result >= 0)
		result = rowmap_lookup(handle->map, keys->ids, 1, &served);
	if (result < 0)
		return fail_map("look up a key in", handle->name, (int)result);
	return print_object(describe_key(handle, keys, typed, row, served), json);
}

static int run_explain(int argc, char **argv)
{
	const struct option *options = OPTIONS(VALUE("field", 'f'), FLAG("json", 'j'));
	const char *field = NULL;
	bool json = false;
	int option;
	char **args;

	while ((option = next_option(argc, argv, options)) != -1)
		if (option == 'f')
			field = optarg;
		else
			json = true;
	args = operands(argc, argv, 2, 2);
	return explain_key(command_map(args[0], O_RDONLY), args[1], field, json);
}

const struct command explain_command = {
	.name = "explain",
	.synopsis = "NAME KEY [OPTION...]",
	.summary = "Show a key's id and row, or why it has none",
	.help = "Write -- before a KEY that starts with a dash. Times are seconds since 1970.\n\n"
		"  --field NAME   the key's field\n"
		"  --json         print one JSON object\n",
	.run = run_explain,
};

static bool parse_payload(const char *hex, uint8_t *payload, size_t size)
{
	size_t digits = strlen(hex);
	uint64_t byte;

	if (digits % 2 || digits / 2 > size)
		return false;
	for (size_t i = 0; i < digits; i += 2) {
		if (parse_unsigned((struct text){ hex + i, 2 }, 16, &byte))
			return false;
		payload[i / 2] = byte;
	}
	return true;
}

static int put_key(const struct handle *handle, const struct keys *keys, int32_t row,
		   const char *hex)
{
	struct rowmap_batch batch = keys_batch(keys, handle);
	uint8_t payload[ROWMAP_MAX_PAYLOAD] = { 0 };
	ssize_t result;

	if (hex && !parse_payload(hex, payload, handle->stats.payload_bytes))
		return fail(
			"--payload must be pairs of hex digits, for at most the map's %u payload bytes",
			handle->stats.payload_bytes);
	batch.payloads = hex ? payload : NULL;
	result = rowmap_put_batch(handle->map, &batch, &row, NULL);
	if (result < 0)
		return fail("cannot put a key in map %s: %s", quoted(handle->name).s,
			    explain_conflict(handle, keys, 0, row, (int)result).s);
	if (!result && hex)
		remark("the key was there already, and keeps the payload that it had");
	return EXIT_SUCCESS;
}

static int run_put(int argc, char **argv)
{
	const struct option *options = OPTIONS(VALUE("field", 'f'), VALUE("payload", 'p'));
	const char *field = NULL, *payload = NULL;
	const struct handle *handle;
	struct keys *keys;
	int option;
	char **args;
	int32_t row;

	while ((option = next_option(argc, argv, options)) != -1)
		*(option == 'f' ? &field : &payload) = optarg;
	args = operands(argc, argv, 3, 3);
	row = (int32_t)number_argument("ROW", args[2], 0, ROWMAP_MAX_ROWS);
	handle = command_map(args[0], O_RDWR);
	keys = keys_of_argument(handle, args[1], field);
	return keys ? put_key(handle, keys, row, payload) : EXIT_FAILURE;
}

const struct command put_command = {
	.name = "put",
	.synopsis = "NAME KEY ROW [OPTION...]",
	.summary = "Give one key an exact row",
	.help = "Fails if the key has another row, or the row another key. Write -- before a KEY that\n"
		"starts with a dash.\n\n"
		"  --field NAME    the key's field\n"
		"  --payload HEX   bytes to store with it, padded with zeros\n",
	.run = run_put,
};
