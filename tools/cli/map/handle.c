// SPDX-License-Identifier: MIT
#include "handle.h"

#include <string.h>
#include <strings.h>

static struct handle command_handle;

int restat(struct handle *handle)
{
	handle->stats = (struct rowmap_stats){ .struct_size = sizeof(handle->stats) };
	return rowmap_stat(handle->map, &handle->stats);
}

int try_open_handle(struct handle *handle, const char *name, int flags)
{
	int err = rowmap_open(name, flags, &handle->map);

	handle->name = name;
	if (!err) {
		err = restat(handle);
		if (err)
			rowmap_close(handle->map);
	}
	if (err)
		handle->map = NULL;
	return err;
}

int open_handle(struct handle *handle, const char *name, int flags)
{
	int err = try_open_handle(handle, name, flags);

	return err ? fail_map(flags == O_RDWR ? "write to" : "open", name, err) : EXIT_SUCCESS;
}

struct handle *command_map(const char *name, int flags)
{
	if (open_handle(&command_handle, name, flags))
		exit(EXIT_FAILURE);
	return &command_handle;
}

void close_command_map(void)
{
	rowmap_close(command_handle.map);
}

struct rowmap_field field_info(const struct handle *handle, uint32_t field)
{
	struct rowmap_field info = { 0 };

	rowmap_get_field(handle->map, (int)field, &info);
	if (!*info.name)
		snprintf(info.name, sizeof(info.name), "%u", field);
	return info;
}

int find_field(const struct handle *handle, struct text name)
{
	struct rowmap_field info;
	int alike = -1, matches = 0;
	uint64_t number;

	name = text_trim(name);
	for (int i = 0; i < (int)handle->stats.fields && name.len; i++) {
		if (rowmap_get_field(handle->map, i, &info) || strlen(info.name) != name.len)
			continue;
		if (!memcmp(info.name, name.bytes, name.len))
			return i;
		if (!strncasecmp(info.name, name.bytes, name.len)) {
			alike = i;
			matches++;
		}
	}
	if (matches)
		return matches == 1 ? alike : -1;
	return !parse_unsigned(name, 10, &number) && number < handle->stats.fields ? (int)number :
										     -1;
}

int field_argument(const struct handle *handle, const char *name)
{
	uint32_t fields = handle->stats.fields;
	int field;

	if (!name && fields <= 1)
		return 0;
	field = name ? find_field(handle, text_of(name)) : -1;
	if (field >= 0)
		return field;
	if (!name)
		fail("map %s has %u fields (choose one with --field)", quoted(handle->name).s,
		     fields);
	else
		fail("map %s has no field %s (%s)", quoted(handle->name).s, quoted(name).s,
		     fields ? "'rowmap stat' lists its fields" : "it was created without --fields");
	return -1;
}
