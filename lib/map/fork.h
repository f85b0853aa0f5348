/* SPDX-License-Identifier: MIT */
#ifndef ROWMAP_FORK_H
#define ROWMAP_FORK_H

#include <stddef.h>
#include <sys/queue.h>

/* Zeroed memory that is zero again in the child of any fork, or NULL. Testing it is no system call. */
void *rm_alloc_unforked(size_t bytes);
void rm_free_unforked(void *memory, size_t bytes);

/* Keep other threads from forking while a descriptor is open that no child may inherit. */
void rm_block_forks(void);
void rm_allow_forks(void);

/* A descriptor that the child of a fork() closes, so that its locks end with this process. */
struct rm_private_fd {
	LIST_ENTRY(rm_private_fd) link;
	int fd;
};

/* Open the file of @fd again, with @flags. Returns 0, or -1 and sets errno. */
int rm_open_private_fd(struct rm_private_fd *private_fd, int fd, int flags);
void rm_close_private_fd(struct rm_private_fd *private_fd);

#endif
