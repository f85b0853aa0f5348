/* SPDX-License-Identifier: MIT */
/* An open map, and its fields as users name them. */
#ifndef CLI_HANDLE_H
#define CLI_HANDLE_H

#include "base/error.h"

/* An open map, under the name that the user gave. */
struct handle {
	const char *name;
	struct rowmap *map;
	struct rowmap_stats stats;
};

/* The map that the command works on. Exits if it cannot be opened; main() closes it. */
struct handle *command_map(const char *name, int flags);
void close_command_map(void);

/* Open and describe another, for the caller to close. Returns the library's error. */
int try_open_handle(struct handle *handle, const char *name, int flags);

/* The same, but it prints its error, and returns an exit status. */
int open_handle(struct handle *handle, const char *name, int flags);

/* Read handle->stats anew. Returns the library's error. */
int restat(struct handle *handle);

/* A field by name, in any letter case, or by number. -1 if there is none. */
int find_field(const struct handle *handle, struct text name);

/* The field that --field names; @name may be NULL where there is no choice. -1 after an error. */
int field_argument(const struct handle *handle, const char *name);

/* Its name, or its number if it has none. */
struct rowmap_field field_info(const struct handle *handle, uint32_t field);

#endif
