// SPDX-License-Identifier: MIT
/* Atomic output: the one way in which a snapshot or an export gets to its path. */
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "denied.h"
#include "map.h"
#include "names.h"
#include "permissions.h"

struct rowmap_output {
	int fd;
	int directory_fd; /* -1 for a FIFO or a device, which is written directly */
	char *path; /* absolute, with symbolic links resolved */
	char *directory;
	mode_t mode;
	struct rm_permissions *source;
	struct rm_staging staging;
};

static int check_mode(u32 mode)
{
	return mode > 0777 ? rm_fail(-EINVAL, "mode is %#o; expected at most 0777", mode) : 0;
}

static int check_not_map(const char *path)
{
	const int is_map = rowmap_is_map(path);

	if (is_map <= 0)
		return is_map;
	return rm_fail(-EEXIST,
		       "the file is a map, which the output would replace (choose another file)");
}

static int open_directory(struct rowmap_output *output)
{
	char copy[ROWMAP_MAX_PATH];

	snprintf(copy, sizeof(copy), "%s", output->path);
	output->directory = strdup(dirname(copy));
	if (!output->directory)
		return -ENOMEM;
	output->directory_fd = open(output->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return output->directory_fd < 0 ? rm_fail_file_access(output->directory, R_OK) : 0;
}

static int open_regular_file(struct rowmap_output *output, const struct rowmap *map)
{
	struct stat st;
	int err = check_not_map(output->path);

	if (!err)
		err = open_directory(output);
	if (!err)
		err = rm_sources_add(&output->source, map->port.fd);
	if (err)
		return err;
	if (fstat(map->port.fd, &st))
		return rm_fail_file();
	output->fd = rm_open_unnamed(output->path, output->mode ? output->mode : st.st_mode & 0666,
				     &output->staging);
	return output->fd < 0 ? rm_fail_entry_access(output->path) : 0;
}

static int open_path(struct rowmap_output *output, const struct rowmap *map, const char *path)
{
	struct stat st;
	const bool exists = !stat(path, &st);

	if (!exists && (errno != ENOENT || !*path))
		return rm_fail_file_access(path, F_OK);
	if (exists && !S_ISREG(st.st_mode)) {
		output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
		return output->fd < 0 ? rm_fail_file_access(path, W_OK) : 0;
	}
	output->path = exists ? realpath(path, NULL) : rm_absolute(path);
	return output->path ? open_regular_file(output, map) : rm_fail_file_access(path, F_OK);
}

int rowmap_output_open(struct rowmap *map, const char *path, uint32_t mode,
		       struct rowmap_output **out)
{
	struct rowmap_output *output;
	int err = check_mode(mode);

	*out = NULL;
	if (err)
		return err;
	output = malloc(sizeof(*output));
	if (!output)
		return -ENOMEM;
	*output = (struct rowmap_output){
		.fd = -1, .directory_fd = -1, .mode = mode, .staging = RM_NO_STAGING
	};
	err = open_path(output, map, path);
	if (err) {
		rowmap_output_discard(output);
		return err;
	}
	*out = output;
	return output->fd;
}

/* Some filesystems cannot sync a file or a directory, and fail with EINVAL. */
static int sync_descriptor(int fd)
{
	return fsync(fd) && errno != EINVAL ? rm_fail_file() : 0;
}

static int set_permissions(const struct rowmap_output *output)
{
	struct stat st;

	if (stat(output->path, &st))
		return rm_permissions_derive(output->fd, output->directory, output->source,
					     output->mode);
	return rm_permissions_inherit(output->fd, output->path, output->source, output->mode);
}

static int replace_path(const struct rowmap_output *output)
{
	int err = set_permissions(output);

	if (!err)
		err = sync_descriptor(output->fd);
	/* A map may have taken the name while the file was written. */
	if (!err)
		err = check_not_map(output->path);
	if (!err && rm_replace(output->fd, &output->staging, output->path))
		err = rm_fail_entry_access(output->path);
	return err ? err : sync_descriptor(output->directory_fd);
}

int rowmap_output_commit(struct rowmap_output *output)
{
	const int err = output->directory_fd < 0 ? 0 : replace_path(output);

	rowmap_output_discard(output);
	return err;
}

void rowmap_output_discard(struct rowmap_output *output)
{
	if (!output)
		return;
	if (output->fd >= 0)
		close(output->fd);
	rm_staging_close(&output->staging, true);
	if (output->directory_fd >= 0)
		close(output->directory_fd);
	rm_sources_free(output->source);
	free(output->directory);
	free(output->path);
	free(output);
}

int rowmap_output_restrict(struct rowmap *map, int fd, uint32_t mode)
{
	struct rm_permissions *source = NULL;
	struct stat st;
	int err = check_mode(mode);

	if (err)
		return err;
	if (fstat(fd, &st))
		return rm_fail_file();
	/* A file with other contents, such as a log, has readers of its own. */
	if (!S_ISREG(st.st_mode) || st.st_size || (geteuid() && st.st_uid != geteuid()))
		return 0;
	if (mode)
		return rm_permissions_set_mode(fd, mode);
	err = rm_sources_add(&source, map->port.fd);
	if (!err)
		err = rm_permissions_restrict(fd, source);
	rm_sources_free(source);
	return err;
}
