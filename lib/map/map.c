// SPDX-License-Identifier: MIT
/* The life of a handle: create, map, name, open, close, destroy. */
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/admin/admin.h"
#include "denied.h"
#include "gate.h"
#include "map.h"
#include "names.h"
#include "permissions.h"
#include "simd/simd.h"

static const struct rm_backend *backend_on(const struct statfs *fs)
{
	if (fs->f_type == rm_kernel_backend.fs_magic)
		return &rm_kernel_backend;
	return fs->f_type == rm_shm_backend.fs_magic ? &rm_shm_backend : NULL;
}

static struct rowmap *new_handle(const char *path, bool writable)
{
	struct rowmap *map = aligned_alloc(_Alignof(struct rowmap), sizeof(*map));

	if (!map)
		return NULL;
	memset(map, 0, sizeof(*map));
	map->path = rm_absolute(path);
	if (!map->path) {
		free(map);
		return NULL;
	}
	map->lookup = rm_find_lookup(NULL);
	map->writable = writable;
	map->port.table = &map->table;
	map->port.fd = -1;
	map->staging = RM_NO_STAGING;
	map->port.patience = (struct rm_patience){ .map = map, .timeout_ms = ROWMAP_NO_TIMEOUT };
	rm_start_reporter(&map->reporter, &map->tallies, map->path);
	return map;
}

static void free_handle(struct rowmap *map)
{
	rm_end_reporter(&map->reporter);
	rm_gate_detach(&map->port);
	rm_unmap_vector_view(map);
	if (map->port.memory.base)
		munmap(map->port.memory.base, map->table.bytes);
	if (map->port.fd >= 0)
		close(map->port.fd);
	rm_staging_close(&map->staging, false);
	rm_sources_free(map->sources);
	free(map->path);
	free(map);
}

static int hand_over(struct rowmap *map, int err, struct rowmap **out)
{
	if (err)
		free_handle(map);
	else
		*out = map;
	return err;
}

/* For a system call on @path. The library has good words of its own for some of its errors. */
static int fail_path(const char *verb, const char *path)
{
	const int number = errno;

	if (number != ENOENT && number != EEXIST && number != ENOLCK)
		return rm_fail_system("cannot %s %s", verb, path);
	rm_forget_cause();
	return -number;
}

static bool is_permission_error(int number)
{
	return number == EACCES || number == EPERM;
}

/* For a system call that adds, replaces or removes the directory entry @path. */
static int fail_entry(const char *verb, const char *path)
{
	return is_permission_error(errno) ? rm_fail_entry_access(path) : fail_path(verb, path);
}

static int fail_directory(const char *dir, const char *path)
{
	if (is_permission_error(errno))
		return rm_fail_entry_access(path);
	if (errno != ENOENT)
		return fail_path("create a map in", dir);
	return rm_fail(-ENOENT, "there is no directory %s (make it, or set ROWMAP_DIR to another)",
		       dir);
}

/* On tmpfs, going past this limit would be SIGXFSZ. */
static int check_file_size(const struct rowmap *map)
{
	struct rlimit limit;

	if (map->backend != &rm_shm_backend || getrlimit(RLIMIT_FSIZE, &limit) ||
	    map->table.bytes <= limit.rlim_cur)
		return 0;
	return rm_fail(
		-EFBIG,
		"with max_rows %u the map's sparse file has a size of %" PRIu64
		" MiB, past this process's limit (raise 'ulimit -f', or give a lower max_rows)",
		map->table.max_rows, map->table.bytes >> 20);
}

/* Open a file with no name in the directory of the handle's path. */
static int open_unnamed(struct rowmap *map, const struct rowmap_options *opts)
{
	char copy[ROWMAP_MAX_PATH];
	const char *dir;
	struct statfs fs;

	snprintf(copy, sizeof(copy), "%s", map->path);
	dir = dirname(copy);
	if (statfs(dir, &fs))
		return fail_directory(dir, map->path);
	map->backend = backend_on(&fs);
	if (!map->backend || (opts->backend && opts->backend != map->backend->id))
		return -EMEDIUMTYPE;

	map->port.fd = rm_open_unnamed(map->path, RM_PRIVATE_MODE, &map->staging);
	return map->port.fd < 0 ? fail_directory(dir, map->path) : 0;
}

/* A generous max_rows must not spend the filesystem on a sketch that nobody asked for. */
static int fit_sketch(struct rowmap *map, struct rowmap_config *config)
{
	while (config->sketch_bytes > RM_LEAST_SKETCH &&
	       port_afford(&map->port, 4ULL * config->sketch_bytes))
		config->sketch_bytes =
			max_t(u32, rm_round_up(config->sketch_bytes / 2, RM_PAGE), RM_LEAST_SKETCH);
	return rm_plan(&map->table, config);
}

static int set_initial_mode(const struct rowmap *map)
{
	return fchmod(map->port.fd, map->requested_mode ? map->requested_mode : RM_PRIVATE_MODE);
}

/* Format the open, unnamed file of a handle whose table is planned. */
static int format_file(struct rowmap *map, const struct rowmap_config *config)
{
	struct stat st;
	const int err = check_file_size(map) ?: map->backend->format(map, config);

	if (err)
		return err == -ENOSPC ? rm_explain_no_space(map) : err;
	if (set_initial_mode(map) || fstat(map->port.fd, &st))
		return -errno;
	map->device = st.st_dev;
	map->inode = st.st_ino;
	map->unnamed = true;
	return 0;
}

static int build(struct rowmap *map, const struct rowmap_options *opts)
{
	struct rowmap_config config;
	struct stat st;
	int err;

	err = rm_make_config(opts, &config);
	if (!err)
		err = rm_plan(&map->table, &config);
	if (err)
		return err;
	/* The link is what decides; this only saves building a large map in vain. */
	if (!(opts->flags & ROWMAP_UNNAMED) && !lstat(map->path, &st))
		return -EEXIST;

	err = open_unnamed(map, opts);
	if (!err && !opts->sketch_bytes)
		err = fit_sketch(map, &config);
	map->requested_mode = opts->mode;
	if (!err)
		err = format_file(map, &config);
	return err || opts->flags & ROWMAP_UNNAMED ? err : rowmap_link(map, 0);
}

static int create_at(const char *path, const struct rowmap_options *opts, struct rowmap **out)
{
	struct rowmap *map = new_handle(path, true);

	return map ? hand_over(map, build(map, opts), out) : -ENOMEM;
}

int rm_create_unnamed(const char *path, const struct rowmap_config *config, struct rowmap **out)
{
	const struct rowmap_options opts = { .backend = ROWMAP_BACKEND_SHM };
	struct rowmap *map = new_handle(path, true);
	int err;

	if (!map)
		return -ENOMEM;
	err = rm_plan(&map->table, config) ?: open_unnamed(map, &opts) ?: format_file(map, config);
	return hand_over(map, err, out);
}

int rowmap_create(const char *name, const struct rowmap_options *user_opts, struct rowmap **out)
{
	char path[ROWMAP_MAX_PATH], shm_path[ROWMAP_MAX_PATH];
	struct rowmap_options opts;
	int err;

	*out = NULL;
	rm_forget_cause();
	err = rm_copy_sized_in(&opts, sizeof(opts), user_opts);
	if (!err)
		err = rm_path_for_create(name, opts.backend, path);
	if (err == -EPERM)
		return rm_fail(
			err,
			"the module's filesystem is not mounted, and only root may mount it (or choose the backend shm)");
	if (err)
		return err;
	err = create_at(path, &opts, out);
	/* An upgrade of the packages leaves the earlier release's module loaded. */
	if (err == -EPROTONOSUPPORT && opts.backend == ROWMAP_BACKEND_AUTO &&
	    !rowmap_path(name, ROWMAP_BACKEND_SHM, shm_path) && strcmp(shm_path, path) != 0)
		return create_at(shm_path, &opts, out);
	return err;
}

/* Open a file and read its header. O_NONBLOCK, since the name may turn out to be a FIFO. */
static int open_header(const char *path, int flags, struct rm_header *header, struct stat *st,
		       int *fd)
{
	ssize_t got;

	*fd = open(path, flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (*fd < 0 && is_permission_error(errno))
		return rm_fail_file_access(path, flags == O_RDWR ? R_OK | W_OK : R_OK);
	if (*fd < 0)
		return errno == EISDIR ? -EBADMSG : fail_path("open", path);
	if (fstat(*fd, st))
		return -errno;
	if (!S_ISREG(st->st_mode))
		return -EBADMSG;
	memset(header, 0, sizeof(*header));
	got = pread(*fd, header, sizeof(*header), 0);
	return got < 0 ? -errno : rm_check_header(header, flags == O_RDWR);
}

static int attach(struct rowmap *map, const char *path)
{
	struct rm_header header;
	struct statfs fs;
	struct stat st = {};
	int err;

	err = open_header(path, map->writable ? O_RDWR : O_RDONLY, &header, &st, &map->port.fd);
	/* Name the map in the message, not its link in /proc. */
	if (err == -EACCES && strcmp(path, map->path)) {
		errno = EACCES;
		return rm_fail_file_access(map->path, map->writable ? R_OK | W_OK : R_OK);
	}
	if (!err)
		err = rm_plan(&map->table, &header.config);
	if (err)
		return err;
	if ((u64)st.st_size != map->table.bytes)
		return rm_fail(
			-EUCLEAN,
			"%s is damaged: something has truncated it or added to it (destroy it and create it again)",
			map->path);
	/* io_uring would otherwise treat commands on it as ones that must not wait. */
	if (fcntl(map->port.fd, F_SETFL, 0) || fstatfs(map->port.fd, &fs))
		return -errno;
	map->backend = backend_on(&fs);
	if (!map->backend)
		return rm_fail(
			-EMEDIUMTYPE,
			"%s is a copy of a map, on a filesystem that cannot hold a map (move maps with 'rowmap save' and 'rowmap load')",
			map->path);
	map->device = st.st_dev;
	map->inode = st.st_ino;
	map->had_name = st.st_nlink;

	err = map->backend->attach(map);
	return err ? err : rm_check_state(&map->table);
}

int rowmap_open(const char *name, int flags, struct rowmap **out)
{
	char path[ROWMAP_MAX_PATH];
	struct rowmap *map;
	int err;

	*out = NULL;
	rm_forget_cause();
	flags &= ~O_CLOEXEC;
	if (flags != O_RDONLY && flags != O_RDWR)
		return rm_fail(-EINVAL,
			       "a map is opened with O_RDONLY or O_RDWR, and no other flag");
	err = rowmap_path(name, ROWMAP_BACKEND_AUTO, path);
	if (err)
		return err;
	map = new_handle(path, flags == O_RDWR);
	return map ? hand_over(map, attach(map, path), out) : -ENOMEM;
}

int rm_open_again(const struct rowmap *other, int flags, struct rowmap **out)
{
	struct rm_fd_path path = rm_path_of(other->port.fd);
	struct rowmap *map = new_handle(other->path, flags == O_RDWR);

	if (!map)
		return -ENOMEM;
	rowmap_set_timeout(map, READ_ONCE(other->port.patience.timeout_ms));
	return hand_over(map, attach(map, path.text), out);
}

void rowmap_close(struct rowmap *map)
{
	if (!map)
		return;
	/* Whoever has just declined to wait is on the way out. */
	if (!map->port.patience.gave_up)
		rm_finish_resize(map);
	free_handle(map);
}

/* 0 if @path is a map, even one that cannot be opened; -EBADMSG if it is some other file. */
static int expect_map(const char *path)
{
	struct rm_header header;
	struct stat st;
	int fd, err = open_header(path, O_RDONLY, &header, &st, &fd);

	if (fd >= 0)
		close(fd);
	return err == -EPROTONOSUPPORT || err == -EUCLEAN ? 0 : err;
}

int rowmap_is_map(const char *path)
{
	struct statfs fs;
	struct stat st;
	int err;

	/* Opening a device or a FIFO could disturb it. */
	if (stat(path, &st) || !S_ISREG(st.st_mode))
		return 0;
	err = expect_map(path);
	if (err == -EACCES || err == -EPERM)
		return st.st_size && !(st.st_size % RM_EXTENT) && !statfs(path, &fs) &&
		       backend_on(&fs);
	if (err == -EBADMSG || err == -ENOENT)
		return 0;
	return err ? err : 1;
}

int rowmap_destroy(const char *name)
{
	char path[ROWMAP_MAX_PATH];
	int err = rowmap_path(name, ROWMAP_BACKEND_AUTO, path);
	struct stat status;
	bool is_marked;

	if (!err)
		err = expect_map(path);
	if (err)
		return err;
	is_marked = !lstat(path, &status) && S_ISREG(status.st_mode) &&
		    !chmod(path, status.st_mode | RM_DESTROYED_BIT);
	err = unlink(path) ? fail_entry("remove", path) : 0;
	if (err && is_marked)
		chmod(path, status.st_mode);
	if (err)
		return err;
	rm_remove_orphans(path);
	rm_remove_reports(path);
	return 0;
}

int rowmap_add_source(struct rowmap *map, int fd)
{
	return rm_sources_add(&map->sources, fd);
}

static int replace(struct rowmap *map)
{
	int err = expect_map(map->path);

	if (!err)
		err = rm_permissions_inherit(map->port.fd, map->path, map->sources,
					     map->requested_mode);
	if (err && err != -ENOENT)
		return err;
	if (!rm_replace(map->port.fd, &map->staging, map->path))
		return 0;
	err = fail_entry("replace", map->path);
	/* The caller may link it again, when there is no map to inherit from. */
	set_initial_mode(map);
	return err;
}

int rowmap_link(struct rowmap *map, unsigned int flags)
{
	int err;

	if (flags & ~ROWMAP_REPLACE)
		return rm_fail(-EINVAL, "a link takes no flag but ROWMAP_REPLACE");
	if (!map->unnamed)
		return rm_fail(
			-EINVAL,
			"the map has its name already (only one that was created unnamed is linked)");
	rm_finish_resize(map);
	if (flags & ROWMAP_REPLACE)
		err = replace(map);
	else
		err = rm_link(map->port.fd, map->path) ? fail_entry("link", map->path) : 0;
	map->unnamed = err;
	map->had_name = !err;
	if (!err)
		rm_staging_close(&map->staging, true);
	return err;
}

/* The name is asked, not a flag in the old map, which a killed replacer or mv(1) would not set. */
int rowmap_stale(struct rowmap *map)
{
	struct stat st;

	if (stat(map->path, &st))
		return errno == ENOENT || errno == ENOTDIR ? 1 : -errno;
	return st.st_dev != map->device || st.st_ino != map->inode;
}
