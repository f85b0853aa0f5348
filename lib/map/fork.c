// SPDX-License-Identifier: MIT
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fork.h"
#include "names.h"

/*
 * gVisor has no MADV_WIPEONFORK. There the child's handler wipes the blocks that are listed, which
 * serves fork() but not a bare clone().
 */
struct block {
	LIST_ENTRY(block) link;
	size_t bytes; /* 0 if it is not listed */
	max_align_t memory[];
};

static LIST_HEAD(, block) blocks;
static LIST_HEAD(, rm_private_fd) private_fds;
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_once = PTHREAD_ONCE_INIT;

void *rm_alloc_unforked(size_t bytes)
{
	struct block *block = mmap(NULL, sizeof(*block) + bytes, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (block == MAP_FAILED)
		return NULL;
	if (madvise(block, sizeof(*block) + bytes, MADV_WIPEONFORK)) {
		rm_block_forks();
		block->bytes = bytes;
		LIST_INSERT_HEAD(&blocks, block, link);
		rm_allow_forks();
	}
	return block->memory;
}

void rm_free_unforked(void *memory, size_t bytes)
{
	struct block *block = (struct block *)memory - 1;

	if (block->bytes) {
		rm_block_forks();
		LIST_REMOVE(block, link);
		rm_allow_forks();
	}
	munmap(block, sizeof(*block) + bytes);
}

int rm_open_private_fd(struct rm_private_fd *private_fd, int fd, int flags)
{
	rm_block_forks();
	private_fd->fd = rm_reopen(fd, flags);
	if (private_fd->fd >= 0)
		LIST_INSERT_HEAD(&private_fds, private_fd, link);
	rm_allow_forks();
	return private_fd->fd < 0 ? -1 : 0;
}

void rm_close_private_fd(struct rm_private_fd *private_fd)
{
	rm_block_forks();
	if (private_fd->fd >= 0) {
		LIST_REMOVE(private_fd, link);
		close(private_fd->fd);
	}
	rm_allow_forks();
}

static void lock(void)
{
	pthread_mutex_lock(&fork_lock);
}

void rm_allow_forks(void)
{
	pthread_mutex_unlock(&fork_lock);
}

static void start_child(void)
{
	for (struct block *block = LIST_FIRST(&blocks); block; block = LIST_NEXT(block, link))
		memset(block->memory, 0, block->bytes);
	for (struct rm_private_fd *entry; (entry = LIST_FIRST(&private_fds)); entry->fd = -1) {
		LIST_REMOVE(entry, link);
		close(entry->fd);
	}
	rm_allow_forks();
}

static void register_handlers(void)
{
	pthread_atfork(lock, rm_allow_forks, start_child);
}

void rm_block_forks(void)
{
	pthread_once(&fork_once, register_handlers);
	lock();
}
