/* SPDX-License-Identifier: MIT */
/* The owner, group, mode and ACL of a file that is derived from other files. */
#ifndef ROWMAP_PERMISSIONS_H
#define ROWMAP_PERMISSIONS_H

#include <stdint.h>
#include <sys/types.h>

#define RM_PRIVATE_MODE 0600

/* A file with a longer ACL is treated as accessible to its owner only. */
#define RM_MAX_ACL_ENTRIES 128

/* The layout of an entry in the system.posix_acl_access attribute. */
struct rm_acl_entry {
	uint16_t tag;
	uint16_t bits;
	uint32_t id;
};

/*
 * A file without an ACL has three entries. There is no mask entry: @bits are the effective ones.
 * The entries for the owner and the owning group have the file's uid and gid as their @id.
 */
struct rm_permissions {
	struct rm_permissions *next; /* in a list of sources */
	unsigned int entry_count;
	struct rm_acl_entry entries[RM_MAX_ACL_ENTRIES];
};

/* Each function that returns an int returns 0, or a negative errno with its cause set. */

/* Prepend the permissions of @fd to @sources. Only a regular file is added. */
int rm_sources_add(struct rm_permissions **sources, int fd);
void rm_sources_free(struct rm_permissions *sources);

/*
 * For the next two, no other user may be able to open @fd yet. A non-zero @mode is applied as it is.
 * Otherwise, a user who cannot read one of the sources gets no access.
 */

/* @fd is a new file, created with the mode of @source. It takes the source's owner, group and ACL. */
int rm_permissions_derive(int fd, const char *directory, const struct rm_permissions *source,
			  mode_t mode);

/* @fd is about to replace @path, and takes its owner, group, mode and ACL. */
int rm_permissions_inherit(int fd, const char *path, const struct rm_permissions *sources,
			   mode_t mode);

/* As fchmod(), but succeeds on a filesystem whose mount options fix the mode. */
int rm_permissions_set_mode(int fd, mode_t mode);

/* Remove from @fd the access of every user who cannot read @source. */
int rm_permissions_restrict(int fd, const struct rm_permissions *source);

/* Let the readers of @path, and nobody else, read @fd. Its owner stays, and alone may write it. */
int rm_permissions_share(int fd, const char *path);

#endif
