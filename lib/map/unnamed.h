/* SPDX-License-Identifier: MIT */
/* A new file that gets its name only when it is complete: a map, a snapshot or an export. */
#ifndef ROWMAP_UNNAMED_H
#define ROWMAP_UNNAMED_H

#include <stdbool.h>
#include <sys/types.h>

/* Holds the file on a filesystem without O_TMPFILE. Both descriptors are -1 elsewhere. */
struct rm_staging {
	int directory_fd;
	int lock_fd;
	char name[24]; /* of the directory */
};

#define RM_NO_STAGING ((struct rm_staging){ .directory_fd = -1, .lock_fd = -1 })

/*
 * Returns the descriptor of a new file beside @path, or -1 with errno set. @mode is as for open().
 * No other user can open the file until rm_link() or rm_replace() names it.
 */
int rm_open_unnamed(const char *path, mode_t mode, struct rm_staging *staging);

/* Name the file @path, atomically replacing any file there. Returns 0, or -1 with errno set. */
int rm_replace(int fd, const struct rm_staging *staging, const char *path);

/*
 * Call this when the file has been named, and after it is closed. Without @remove, a file that is
 * still unnamed stays for as long as a forked process has it.
 */
void rm_staging_close(struct rm_staging *staging, bool remove);

/* Remove the temporary files that killed processes have left in the directory of @path. */
void rm_remove_orphans(const char *path);

#endif
