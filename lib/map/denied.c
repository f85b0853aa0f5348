// SPDX-License-Identifier: MIT
/* The kernel does not say which check failed, so the checks are repeated one by one. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "denied.h"
#include "messages.h"

static bool is_denied(const char *path, int access)
{
	return access && faccessat(AT_FDCWD, path, access, AT_EACCESS) && errno == EACCES;
}

/* Returns whether the process lacks part of @access to @path. If so, it sets the cause of @err. */
static bool report_missing_access(int err, const char *path, int access)
{
	const bool lacks_read = is_denied(path, access & R_OK);
	const bool lacks_write = is_denied(path, access & W_OK);
	const char *permission = lacks_write ? "write" : "search";
	struct stat st;

	if (!(lacks_read || lacks_write || is_denied(path, access & X_OK)) || stat(path, &st))
		return false;
	if (lacks_read)
		permission = lacks_write ? "read and write" : "read";
	rm_keep_cause(
		err,
		"permission denied: uid %u lacks %s permission on %s%.250s, which has mode %04o, owner %u and group %u (%s)",
		geteuid(), permission, S_ISDIR(st.st_mode) ? "directory " : "", path,
		st.st_mode & 07777, st.st_uid, st.st_gid,
		S_ISDIR(st.st_mode) ?
			"have its owner grant that with chmod or chgrp, or use another directory" :
			"have its owner grant that with chmod or chgrp, or create it with a mode that does");
	return true;
}

static bool report_unsearchable_ancestor(int err, const char *path)
{
	char ancestor[PATH_MAX];

	if (report_missing_access(err, *path == '/' ? "/" : ".", X_OK))
		return true;
	for (const char *end = path; *end && (end = strchr(end + 1, '/'));) {
		snprintf(ancestor, sizeof(ancestor), "%.*s", (int)(end - path), path);
		if (report_missing_access(err, ancestor, X_OK))
			return true;
	}
	return false;
}

static bool report_sticky_directory(int err, const char *directory, const char *path)
{
	struct stat directory_st, st;

	if (stat(directory, &directory_st) || !(directory_st.st_mode & S_ISVTX) ||
	    lstat(path, &st) || st.st_uid == geteuid())
		return false;
	rm_keep_cause(
		err,
		"permission denied: uid %u cannot replace or remove %.250s, which has mode %04o, owner %u and group %u, because its directory is sticky (run as its owner, or use a directory without the sticky bit)",
		geteuid(), path, st.st_mode & 07777, st.st_uid, st.st_gid);
	return true;
}

static int report_unknown_denial(int err, const char *path)
{
	return rm_fail(
		err,
		"permission denied: uid %u cannot access %.250s (check the targets of symbolic links, file attributes and security policies)",
		geteuid(), path);
}

int rm_fail_file_access(const char *path, int access)
{
	const int err = -errno;

	if (err != -EACCES && err != -EPERM)
		return rm_fail_file();
	if (report_unsearchable_ancestor(err, path) || report_missing_access(err, path, access))
		return err;
	return report_unknown_denial(err, path);
}

int rm_fail_entry_access(const char *path)
{
	const int err = -errno;
	char copy[PATH_MAX];
	const char *directory;

	if (err != -EACCES && err != -EPERM)
		return rm_fail_file();
	snprintf(copy, sizeof(copy), "%s", path);
	directory = dirname(copy);
	if (report_unsearchable_ancestor(err, path) ||
	    report_missing_access(err, directory, W_OK) ||
	    report_sticky_directory(err, directory, path))
		return err;
	return report_unknown_denial(err, path);
}
