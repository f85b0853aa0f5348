// SPDX-License-Identifier: MIT
/*
 * An unnamed file needs a temporary name in two cases. Its creator holds a lock meanwhile, and
 * whoever next creates a file in that directory removes every temporary name that is not locked.
 *
 * - link() cannot replace a name. The file is linked as INCOMING_PREFIX and renamed. The lock is on
 *   the file itself.
 * - gVisor, NFS and most FUSE filesystems have no O_TMPFILE. The file is created in a private
 *   staging directory. The lock is on a second file there: flock() on a map is its writer lock in
 *   gVisor, and NFS does not show a directory's lock to other hosts. Forked children share the lock,
 *   so it ends when an O_TMPFILE file would.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "names.h"
#include "unnamed.h"

#define INCOMING_PREFIX ".rowmap-incoming-"
#define STAGING_PREFIX ".rowmap-unnamed-"
#define DATA_NAME "data"
#define LOCK_NAME "lock"
#define MAX_ATTEMPTS 100

struct sibling_path {
	char text[ROWMAP_MAX_PATH + 64];
};

static struct sibling_path get_sibling_path(const char *path, const char *name)
{
	struct sibling_path sibling;
	char copy[ROWMAP_MAX_PATH];

	snprintf(copy, sizeof(copy), "%s", path);
	snprintf(sibling.text, sizeof(sibling.text), "%s/%s", dirname(copy), name);
	return sibling;
}

static int open_directory(int parent_fd, const char *name)
{
	return openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void close_descriptors(struct rm_staging *staging)
{
	if (staging->lock_fd >= 0)
		close(staging->lock_fd);
	if (staging->directory_fd >= 0)
		close(staging->directory_fd);
	staging->lock_fd = -1;
	staging->directory_fd = -1;
}

/* Returns 0 or an errno value: EAGAIN if another process has locked or removed the directory. */
static int lock_staging(int parent_fd, const char *name, struct rm_staging *staging)
{
	struct stat locked, named;

	*staging = RM_NO_STAGING;
	staging->directory_fd = open_directory(parent_fd, name);
	if (staging->directory_fd >= 0)
		staging->lock_fd = openat(staging->directory_fd, LOCK_NAME,
					  O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (staging->lock_fd < 0)
		return errno == ENOENT ? EAGAIN : errno;
	if (flock(staging->lock_fd, LOCK_EX | LOCK_NB))
		return errno == EAGAIN ? EAGAIN : ENOLCK;
	/* The previous lock owner may have unlinked the lock file after it was opened here. */
	if (fstat(staging->lock_fd, &locked) ||
	    fstatat(staging->directory_fd, LOCK_NAME, &named, 0))
		return EAGAIN;
	return locked.st_ino == named.st_ino ? 0 : EAGAIN;
}

static void unlink_staged_files(const struct rm_staging *staging)
{
	unlinkat(staging->directory_fd, DATA_NAME, 0);
	unlinkat(staging->directory_fd, LOCK_NAME, 0);
}

static void remove_orphaned_staging(int parent_fd, const char *name)
{
	struct rm_staging staging;
	const int error = lock_staging(parent_fd, name, &staging);

	if (!error)
		unlink_staged_files(&staging);
	/* Before rmdir(): NFS keeps a name for an unlinked file while it is open. */
	close_descriptors(&staging);
	if (!error)
		unlinkat(parent_fd, name, AT_REMOVEDIR);
}

static void remove_orphaned_incoming(int parent_fd, const char *name)
{
	const int fd = openat(parent_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return;
	if (!flock(fd, LOCK_EX | LOCK_NB)) {
		unlinkat(parent_fd, name, 0);
		flock(fd, LOCK_UN);
	}
	close(fd);
}

static void remove_orphans_at(int base_fd, const char *directory)
{
	const int fd = open_directory(base_fd, directory);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!entries) {
		if (fd >= 0)
			close(fd);
		return;
	}
	while ((entry = readdir(entries)))
		if (!strncmp(entry->d_name, STAGING_PREFIX, strlen(STAGING_PREFIX)))
			remove_orphaned_staging(fd, entry->d_name);
		else if (!strncmp(entry->d_name, INCOMING_PREFIX, strlen(INCOMING_PREFIX)))
			remove_orphaned_incoming(fd, entry->d_name);
	closedir(entries);
}

void rm_remove_orphans(const char *path)
{
	remove_orphans_at(AT_FDCWD, get_sibling_path(path, ".").text);
}

static int open_staged(const char *path, mode_t mode, struct rm_staging *staging)
{
	struct sibling_path directory = get_sibling_path(path, STAGING_PREFIX "XXXXXX");
	int error, fd = -1;

	if (!mkdtemp(directory.text))
		return -1;
	error = lock_staging(AT_FDCWD, directory.text, staging);
	snprintf(staging->name, sizeof(staging->name), "%s", strrchr(directory.text, '/') + 1);
	/* On a filesystem without locks, no other process can lock the directory to remove it. */
	if (!error || error == ENOLCK) {
		fd = openat(staging->directory_fd, DATA_NAME, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC,
			    mode);
		error = errno;
	}
	if (fd >= 0)
		return fd;
	rm_staging_close(staging, true);
	rmdir(directory.text);
	errno = error;
	return -1;
}

int rm_open_unnamed(const char *path, mode_t mode, struct rm_staging *staging)
{
	int fd;

	*staging = RM_NO_STAGING;
	rm_remove_orphans(path);
	fd = open(get_sibling_path(path, ".").text, O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
	/* A kernel that does not know O_TMPFILE fails with EISDIR. */
	if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
		return fd;
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		fd = open_staged(path, mode, staging);
		if (fd >= 0 || errno != EAGAIN)
			break;
	}
	return fd;
}

static int link_and_rename(int fd, const char *path)
{
	struct sibling_path incoming;
	char name[48];
	struct stat st;
	int error;

	if (fstat(fd, &st))
		return -1;
	snprintf(name, sizeof(name), INCOMING_PREFIX "%jx", (uintmax_t)st.st_ino);
	incoming = get_sibling_path(path, name);
	flock(fd, LOCK_SH);
	error = rm_link(fd, incoming.text) ? errno : 0;
	if (!error && rename(incoming.text, path)) {
		error = errno;
		unlink(incoming.text);
	}
	flock(fd, LOCK_UN);
	errno = error;
	return error ? -1 : 0;
}

int rm_replace(int fd, const struct rm_staging *staging, const char *path)
{
	if (staging->directory_fd >= 0)
		return renameat(staging->directory_fd, DATA_NAME, AT_FDCWD, path);
	if (!rm_link(fd, path))
		return 0;
	return errno == EEXIST ? link_and_rename(fd, path) : -1;
}

void rm_staging_close(struct rm_staging *staging, bool remove)
{
	int parent_fd;

	if (staging->directory_fd < 0)
		return;
	if (remove)
		unlink_staged_files(staging);
	parent_fd = open_directory(staging->directory_fd, "..");
	close_descriptors(staging);
	if (parent_fd < 0)
		return;
	if (remove)
		unlinkat(parent_fd, staging->name, AT_REMOVEDIR);
	remove_orphans_at(parent_fd, ".");
	close(parent_fd);
}
