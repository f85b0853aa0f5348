// SPDX-License-Identifier: MIT
#include "error.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>

static struct shown directory_of(struct shown path)
{
	return say("%s", dirname(path.s));
}

static struct shown explain_missing(const char *name, struct shown path)
{
	const char *dir = getenv("ROWMAP_DIR");

	if (!strchr(name, '/') && !(dir && *dir))
		path = say("%s.rowmap in /dev/rowmap or /dev/shm", show(name).s);
	return say(
		"no such map: there is no %s (see 'rowmap list', or make it with 'rowmap create')",
		path.s);
}

static struct shown path_of(const char *name, enum rowmap_backend backend)
{
	char path[ROWMAP_MAX_PATH];

	return show(rowmap_path(name, backend, path) ? name : path);
}

struct shown explain(const char *name, enum rowmap_backend backend, int err)
{
	const struct shown cause = show(rowmap_cause(err)), path = path_of(name, backend);

	if (strcmp(cause.s, rowmap_strerror(err)) != 0)
		return cause;
	switch (-err) {
	case ENOENT:
		return explain_missing(name, path);
	case EILSEQ:
		return say(
			"bad name (it must not be empty, \".\" or \"..\", or have a control character)");
	case ENAMETOOLONG:
		if (strchr(name, '/') || strlen(name) <= ROWMAP_MAX_NAME)
			return say("the path is too long (the limit is %d bytes)",
				   ROWMAP_MAX_PATH - 1);
		return say("the name is too long (the limit is %d bytes)", ROWMAP_MAX_NAME);
	case ENOTUNIQ:
		return say(
			"both /dev/rowmap and /dev/shm have a map of this name (give its path, or set ROWMAP_DIR)");
	case EBADMSG:
		return say("%s is not a map (see 'rowmap list')", path.s);
	case EPROTONOSUPPORT:
		return say(
			"%s has another layout version, or a feature that rowmap %s lacks (use the release that made it, or destroy it and create it again)",
			path.s, rowmap_version());
	case EUCLEAN:
		return say("%s is damaged (destroy it and create it again)", path.s);
	case EMEDIUMTYPE:
		return say(
			"%s is on a filesystem that cannot hold a map (use a tmpfs such as /dev/shm, or /dev/rowmap)",
			path.s);
	case ENOMEM:
		return say(
			"out of memory (free some, or raise this process's or its cgroup's limit)");
	case ECANCELED:
		return say("interrupted");
	default:
		return say("%s: %s", path.s, rowmap_strerror(err));
	}
}

int fail_map(const char *verb, const char *name, int err)
{
	return fail("cannot %s map %s: %s", verb, quoted(name).s,
		    explain(name, ROWMAP_BACKEND_AUTO, err).s);
}

static struct shown explain_create(const char *name, enum rowmap_backend backend, int err)
{
	struct shown path, dir;

	/* The library's cause names the missing permission. */
	if (err == -EACCES || err == -EPERM)
		return explain(name, backend, err);
	path = path_of(name, backend);
	dir = directory_of(path);
	switch (-err) {
	case EEXIST:
		return say("%s already exists (choose another name, or 'rowmap destroy' it first)",
			   path.s);
	case ENOENT:
		return say("there is no directory %s (make it, or set ROWMAP_DIR to another)",
			   dir.s);
	case ENODEV:
		return say(
			"the kernel module is not loaded (insmod rowmap.ko, or use --backend shm)");
	case EMEDIUMTYPE:
		if (backend != ROWMAP_BACKEND_AUTO)
			return say(
				"%s is not on %s, which --backend %s needs (choose another directory)",
				dir.s,
				backend == ROWMAP_BACKEND_SHM ? "tmpfs" : "the module's filesystem",
				backend_names[backend]);
		break;
	}
	return explain(name, backend, err);
}

int fail_create(const char *name, enum rowmap_backend backend, int err)
{
	return fail("cannot create map %s: %s", quoted(name).s,
		    explain_create(name, backend, err).s);
}

static const char *explain_file(int err)
{
	switch (-err) {
	case ENOEXEC:
		return "it is not a snapshot (make one with 'rowmap save'; for a vocabulary, use 'rowmap import')";
	case EBADE:
		return "it is truncated or altered (copy or save it again)";
	case ENOPROTOOPT:
		return "its format is newer than this release (upgrade rowmap)";
	case ESPIPE:
		return "it is a pipe, and a snapshot is verified before it is used (copy it to a file)";
	default:
		return rowmap_cause(err);
	}
}

int fail_file(const char *verb, const char *file, int err)
{
	return fail("cannot %s %s: %s", verb, show(file).s, show(explain_file(err)).s);
}

int fail_list(int err)
{
	const char *dir = getenv("ROWMAP_DIR");

	return fail("cannot list the maps in %s: %s",
		    dir && *dir ? show(dir).s : "/dev/rowmap and /dev/shm",
		    show(rowmap_cause(err)).s);
}
