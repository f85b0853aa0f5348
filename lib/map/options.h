/* SPDX-License-Identifier: MIT */
/* What callers pass and get: structs that start with their size, and a map's settings in them. */
#ifndef ROWMAP_OPTIONS_H
#define ROWMAP_OPTIONS_H

#include <rowmap.h>

#include "core/image/image.h"

/* Copy a caller's struct that starts with its size, or NULL, into the library's idea of it. */
int rm_copy_sized_in(void *ours, size_t our_size, const void *theirs);
int rm_copy_sized_out(void *theirs, const void *ours, size_t our_size);

/* For RM_SETTINGS(), between two structs that `to` and `from` point to. A float goes as its bits. */
#define RM_COPY_SETTING(member, ...)                                                          \
	_Static_assert(sizeof(to->member) == sizeof(from->member), "a setting has one size"); \
	memcpy(&to->member, &from->member, sizeof(to->member));

int rm_make_config(const struct rowmap_options *opts, struct rowmap_config *config);

/* Of a sketch whose size was left to the library. */
#define RM_LEAST_SKETCH (1U << 20)

#endif
