// SPDX-License-Identifier: MIT
#include <dirent.h>
#include <errno.h>
#include <linux/rowmap.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "denied.h"
#include "names.h"

#define KERNEL_DIR "/dev/rowmap"
#define SHM_DIR "/dev/shm"
#define SUFFIX ".rowmap"
#define SUFFIX_LEN (sizeof(SUFFIX) - 1)

static const char *chosen_dir(void)
{
	const char *dir = secure_getenv("ROWMAP_DIR");

	return dir && *dir ? dir : NULL;
}

static bool is_mounted(void)
{
	struct statfs fs;

	return !statfs(KERNEL_DIR, &fs) && fs.f_type == ROWMAP_SUPER_MAGIC;
}

static bool module_is_loaded(void)
{
	return !access("/sys/module/rowmap", F_OK) || is_mounted();
}

/* All mounts show one filesystem, so creators that race here still agree. */
static int mount_filesystem(void)
{
	int err;

	if (is_mounted())
		return 0;
	if (mkdir(KERNEL_DIR, 0755) && errno != EEXIST)
		return errno == EACCES || errno == EROFS ? -EPERM : -errno;
	if (!mount("rowmap", KERNEL_DIR, "rowmap", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
		return 0;
	err = -errno;
	return is_mounted() ? 0 : err;
}

static int check_name(const char *name)
{
	const char *c;

	if (!*name || !strcmp(name, ".") || !strcmp(name, ".."))
		return -EILSEQ;
	if (strnlen(name, ROWMAP_MAX_NAME + 1) > ROWMAP_MAX_NAME)
		return -ENAMETOOLONG;
	for (c = name; *c; c++)
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			return -EILSEQ;
	return 0;
}

static int fits(int length)
{
	return length < ROWMAP_MAX_PATH ? 0 : -ENAMETOOLONG;
}

static int join(char *path, const char *dir, const char *name)
{
	return fits(snprintf(path, ROWMAP_MAX_PATH, "%s/%s" SUFFIX, dir, name));
}

/* A directory that may not be searched could hold the map, and guessing could split the workers. */
static int exists_in(char *path, const char *dir, const char *name)
{
	struct stat st;
	int err = join(path, dir, name);

	if (err)
		return err;
	if (!lstat(path, &st))
		return 1;
	if (errno == EACCES)
		return rm_fail_file_access(path, F_OK);
	return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
}

/* Returns 1 if @path is a new name in the module's own directory. */
static int resolve(const char *name, enum rowmap_backend backend, char *path)
{
	const char *dir = chosen_dir();
	int in_kernel, in_shm, err;
	bool kernel;

	if (strchr(name, '/'))
		return fits(snprintf(path, ROWMAP_MAX_PATH, "%s", name));
	err = check_name(name);
	if (err)
		return err;
	if (dir)
		return join(path, dir, name);

	in_kernel = exists_in(path, KERNEL_DIR, name);
	if (in_kernel < 0)
		return in_kernel;
	in_shm = exists_in(path, SHM_DIR, name);
	if (in_shm < 0)
		return in_shm;
	if (in_kernel && in_shm)
		return -ENOTUNIQ;
	if (in_kernel || in_shm)
		return join(path, in_kernel ? KERNEL_DIR : SHM_DIR, name);

	kernel = backend == ROWMAP_BACKEND_AUTO ? module_is_loaded() :
						  backend == ROWMAP_BACKEND_KERNEL;
	err = join(path, kernel ? KERNEL_DIR : SHM_DIR, name);
	return err ? err : kernel;
}

int rowmap_path(const char *name, enum rowmap_backend backend, char path[ROWMAP_MAX_PATH])
{
	int ret = resolve(name, backend, path);

	return ret < 0 ? ret : 0;
}

int rm_path_for_create(const char *name, enum rowmap_backend backend, char path[ROWMAP_MAX_PATH])
{
	int ret = resolve(name, backend, path);

	if (ret < 0)
		return ret;
	if (backend == ROWMAP_BACKEND_KERNEL && !module_is_loaded())
		return -ENODEV;
	return ret ? mount_filesystem() : 0;
}

bool rm_get_default_paths(const char *name, char *kernel_path, char *shm_path)
{
	return !strchr(name, '/') && !chosen_dir() && !join(kernel_path, KERNEL_DIR, name) &&
	       !join(shm_path, SHM_DIR, name);
}

static int has_suffix(const struct dirent *entry)
{
	size_t length = strlen(entry->d_name);

	return length > SUFFIX_LEN && !strcmp(entry->d_name + length - SUFFIX_LEN, SUFFIX);
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
	size_t a_length = strlen((*a)->d_name) - SUFFIX_LEN;
	size_t b_length = strlen((*b)->d_name) - SUFFIX_LEN;
	int order = memcmp((*a)->d_name, (*b)->d_name, a_length < b_length ? a_length : b_length);

	return order ? order : (int)a_length - (int)b_length;
}

static int list_dir(const char *dir, bool must_exist,
		    int (*visit)(void *arg, const char *name, const char *path), void *arg)
{
	char path[ROWMAP_MAX_PATH];
	struct dirent **entries;
	int i, n, ret = 0;

	n = scandir(dir, &entries, has_suffix, by_name);
	if (n < 0)
		return errno == ENOENT && !must_exist ? 0 : rm_fail_file_access(dir, R_OK);
	for (i = 0; i < n; i++) {
		char *name = entries[i]->d_name;

		name[strlen(name) - SUFFIX_LEN] = '\0';
		if (!ret)
			ret = join(path, dir, name);
		if (!ret)
			ret = visit(arg, name, path);
		free(entries[i]);
	}
	free(entries);
	return ret;
}

int rowmap_list(int (*visit)(void *arg, const char *name, const char *path), void *arg)
{
	const char *dir = chosen_dir();
	int ret;

	if (dir)
		return list_dir(dir, true, visit, arg);
	ret = list_dir(KERNEL_DIR, false, visit, arg);
	return ret ? ret : list_dir(SHM_DIR, false, visit, arg);
}

char *rm_absolute(const char *path)
{
	char *dir = *path == '/' ? NULL : getcwd(NULL, 0), *whole;

	if (!dir)
		return strdup(path);
	if (asprintf(&whole, "%s/%s", dir, path) < 0)
		whole = NULL;
	free(dir);
	return whole;
}

struct rm_fd_path rm_path_of(int fd)
{
	struct rm_fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/thread-self/fd/%d", fd);
	return path;
}

/* Passes on the @result of a call through @path, whose ENOENT would read as "no such map". */
static int blame_proc(int result, const struct rm_fd_path *path)
{
	struct stat st;

	if (result < 0 && errno == ENOENT)
		errno = lstat(path->text, &st) ? ENOMEDIUM : ENOENT;
	return result;
}

int rm_reopen(int fd, int flags)
{
	struct rm_fd_path path = rm_path_of(fd);

	return blame_proc(open(path.text, flags | O_CLOEXEC), &path);
}

int rm_link(int fd, const char *path)
{
	struct rm_fd_path from = rm_path_of(fd);

	return blame_proc(linkat(AT_FDCWD, from.text, AT_FDCWD, path, AT_SYMLINK_FOLLOW), &from);
}
