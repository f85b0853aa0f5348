/* SPDX-License-Identifier: MIT */
/* The library's errors in words: what failed, on what, and what to do next. */
#ifndef CLI_ERROR_H
#define CLI_ERROR_H

#include "output.h"

/* Each fail_ function prints one line, as fail() does, and returns EXIT_FAILURE. */

/* "cannot @verb map @name", with the cause of the library's @err and what to do about it. */
int fail_map(const char *verb, const char *name, int err);

/* The same, for a map that does not exist yet, so that its place depends on @backend. */
int fail_create(const char *name, enum rowmap_backend backend, int err);

/* Of rowmap_list(). */
int fail_list(int err);

/* "cannot @verb @file", for a snapshot or a delta. */
int fail_file(const char *verb, const char *file, int err);

/* That cause and advice alone. */
struct shown explain(const char *name, enum rowmap_backend backend, int err);

#endif
