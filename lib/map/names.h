/* SPDX-License-Identifier: MIT */
/* From a map's name to its file. */
#ifndef ROWMAP_NAMES_H
#define ROWMAP_NAMES_H

#include <rowmap.h>
#include <stdbool.h>

/* As rowmap_path(), and mount the module's filesystem if the map is to go there. */
int rm_path_for_create(const char *name, enum rowmap_backend backend, char path[ROWMAP_MAX_PATH]);

/* The paths of @name in /dev/rowmap and /dev/shm. False for a path, or if $ROWMAP_DIR is set. */
bool rm_get_default_paths(const char *name, char *kernel_path, char *shm_path);

/* A copy of @path, to be freed, that means the same after chdir(). */
char *rm_absolute(const char *path);

struct rm_fd_path {
	char text[48];
};

struct rm_fd_path rm_path_of(int fd);

/*
 * Open again what @fd refers to, or give it a name. Each returns as the system call does, but with
 * ENOMEDIUM if /proc is not mounted.
 */
int rm_reopen(int fd, int flags);
int rm_link(int fd, const char *path);

#endif
