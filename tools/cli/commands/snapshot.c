// SPDX-License-Identifier: MIT
/* save, inspect, load and apply: snapshots and deltas. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "formats/describe.h"
#include "map/settings.h"

static int fail_save(const char *name, const char *file, const char *since, int err)
{
	switch (-err) {
	case EXDEV:
		return fail("%s was not taken from map %s (save it whole, without --since)",
			    show(since).s, quoted(name).s);
	case EAGAIN:
		return fail("writers changed map %s faster than it could be saved (try again)",
			    quoted(name).s);
	case EBADF:
		return fail("cannot write to standard output: %s", write_error(EBADF));
	case EUCLEAN:
	case ECANCELED:
	case EINTR:
	case ETIMEDOUT:
	case ENOMEM:
		return fail_map("save", name, err);
	default:
		return fail_file("write", file, err);
	}
}

static int save_map(const char *name, const char *file, const char *since, uint64_t flags,
		    uint32_t mode)
{
	struct rowmap_snapshot base = { .struct_size = sizeof(base) };
	struct progress progress;
	struct rowmap_save_options opts = {
		.size = sizeof(opts),
		.since = since ? &base : NULL,
		.progress = progress_update,
		.arg = &progress,
		.flags = flags,
		.mode = mode,
	};
	int err = since ? rowmap_inspect(since, &base) : 0;
	const struct handle *handle;

	if (err)
		return fail_file("read", since, err);
	handle = command_map(name, O_RDONLY);
	progress_start(&progress, "saving");
	err = strcmp(file, "-") ? rowmap_save(handle->map, file, &opts, NULL) :
				  rowmap_save_fd(handle->map, STDOUT_FILENO, &opts, NULL);
	progress_end(&progress, !err);
	return err ? fail_save(name, file, since, err) : EXIT_SUCCESS;
}

static int run_save(int argc, char **argv)
{
	const struct option *options =
		OPTIONS(VALUE("since", 's'), FLAG("drop-state", 'd'), VALUE("mode", 'm'));
	const char *since = NULL;
	uint32_t mode = 0;
	uint64_t flags = 0;
	char **args;
	int option;

	while ((option = next_option(argc, argv, options)) != -1)
		if (option == 'd')
			flags = ROWMAP_DROP_STATE;
		else if (option == 'm')
			mode = mode_argument(optarg);
		else
			since = optarg;
	args = operands(argc, argv, 2, 2);
	if (!strcmp(args[1], "-") && isatty(STDOUT_FILENO))
		usage_error("a snapshot is not text: redirect it, or name a file");
	return save_map(args[0], args[1], since, flags, mode);
}

const struct command save_command = {
	.name = "save",
	.synopsis = "NAME FILE [--since EARLIER] [--drop-state] [--mode OCTAL]",
	.summary = "Write a snapshot of a map, while it is in use",
	.help = "FILE is replaced atomically and durably; - is standard output.\n\n"
		"  --since EARLIER   write a delta: what has changed after that snapshot or delta\n"
		"  --drop-state      leave out the optimizer's state, which servers do not need\n"
		"  --mode OCTAL      FILE's permissions (no more widely readable than the map)\n",
	.run = run_save,
};

static int run_inspect(int argc, char **argv)
{
	struct rowmap_snapshot info = { .struct_size = sizeof(info) };
	bool json = false;
	const char *file = plain_operands(argc, argv, 1, 1, &json)[0];
	int err = rowmap_inspect(file, &info);

	return err ? fail_file("read", file, err) : print_object(snapshot_to_json(&info), json);
}

const struct command inspect_command = {
	.name = "inspect",
	.synopsis = "FILE [--json]",
	.summary = "Describe a snapshot or a delta",
	.help = "Reads only the two ends of FILE; load and apply verify all of it.\n\n"
		"  --json   print one JSON object\n",
	.run = run_inspect,
};

static int fail_present(const char *name, const struct rowmap_snapshot *info,
			const struct rowmap_load_options *opts)
{
	const uint32_t dtype = opts->flags & ROWMAP_HAS_DTYPE ? opts->dtype : info->dtype;
	struct shown difference = say("a different vocabulary");
	struct handle present;

	if (!try_open_handle(&present, name, O_RDONLY) &&
	    present.stats.fingerprint == info->fingerprint)
		difference = present.stats.dim && info->dim && present.stats.dtype != dtype ?
				     say("%s vectors, not %s", dtype_names[present.stats.dtype],
					 dtype_names[dtype]) :
				     say("the same keys, but other vectors, payloads or settings");
	rowmap_close(present.map);
	return fail("map %s holds %s (swap it with --replace)", quoted(name).s, difference.s);
}

static int fail_load(const char *name, const char *file, const struct rowmap_snapshot *info,
		     const struct rowmap_load_options *opts, int err)
{
	if (err == -EBADE)
		return fail_file("load", file, err);
	if (err == -ENOLINK)
		return fail(
			"%s is a delta (load the snapshot that it follows, then 'rowmap apply' it)",
			show(file).s);
	if (err == -EDOM)
		return fail("%s needs %" PRIu64 " rows, more than --max-rows %" PRIu64,
			    show(file).s, info->next_row, opts->max_rows);
	if (err == -EEXIST && opts->flags & ROWMAP_IF_ABSENT)
		return fail_present(name, info, opts);
	if (err == -EEXIST)
		return fail(
			"map %s already exists (swap it with --replace, or keep it with --if-absent)",
			quoted(name).s);
	return fail_create(name, opts->backend, err);
}

static int load_file(const char *name, const char *file, const struct settings *settings,
		     uint32_t flags)
{
	struct rowmap_snapshot info = { .struct_size = sizeof(info) };
	struct progress progress;
	struct rowmap_load_options opts = load_options(settings, flags);
	int err = rowmap_inspect(file, &info);

	if (err)
		return fail_file("load", file, err);
	opts.progress = progress_update;
	opts.arg = &progress;
	progress_start(&progress, "loading");
	err = rowmap_load(name, file, &opts, NULL);
	progress_end(&progress, !err);
	return err ? fail_load(name, file, &info, &opts, err) : EXIT_SUCCESS;
}

static int run_load(int argc, char **argv)
{
	const struct option *options =
		with_settings(FROM_SNAPSHOT, OPTIONS(FLAG("replace", ROWMAP_REPLACE),
						     FLAG("if-absent", ROWMAP_IF_ABSENT),
						     FLAG("replica", ROWMAP_REPLICA), SEAL_OPTION));
	struct settings settings = { 0 };
	uint32_t flags = 0;
	char **args;
	int option;

	while ((option = next_option(argc, argv, options)) != -1)
		if (option < SET_UNKNOWN)
			flags |= option;
		else
			take_setting(&settings, option, optarg);
	args = operands(argc, argv, 2, 2);
	if (flags & ROWMAP_REPLACE && flags & ROWMAP_IF_ABSENT)
		usage_error("give either --replace or --if-absent");
	return load_file(args[0], args[1], &settings, flags);
}

const struct command load_command = {
	.name = "load",
	.synopsis = "NAME FILE [OPTION...]",
	.summary = "Make a map from a snapshot",
	.help = "The map appears whole or not at all.\n\n"
		"  --if-absent                succeed if the map is there with this vocabulary; of\n"
		"                             many that race, one does the work\n"
		"  --replace                  swap it for any map of the name; open handles keep theirs\n"
		"  --seal                     refuse every later write\n"
		"  --replica                  refuse every later write but 'rowmap apply'\n"
		"  --capacity N               ids that fit before it first grows (the snapshot's size)\n"
		"  --max-rows N               the hard limit on rows (the saved map's)\n",
	.more_help = print_load_help,
	.run = run_load,
};

static int fail_apply(const char *name, const char *file, int err)
{
	const struct shown said = explain(name, ROWMAP_BACKEND_AUTO, err);
	struct rowmap_snapshot info = { .struct_size = sizeof(info) };
	int unreadable = rowmap_inspect(file, &info);
	const char *cause;

	if (unreadable || err == -EBADE)
		return fail_file("apply", file, unreadable ? unreadable : err);
	if (!info.base_sequence)
		cause = "it is a whole snapshot (use 'rowmap load --replace')";
	else if (err == -ENOLINK)
		return fail(
			"cannot apply %s to map %s: %s (compare 'rowmap inspect' with 'rowmap stat')",
			show(file).s, quoted(name).s, said.s);
	else if (err == -ENOTEMPTY)
		cause = "the map has changes of its own (load it again, with --replica)";
	else if (err == -EDOM)
		cause = "it has rows past the map's max_rows (load it again, with a larger --max-rows)";
	else if (err == -EBUSY)
		cause = "another process is applying one";
	else
		cause = said.s;
	return fail("cannot apply %s to map %s: %s", show(file).s, quoted(name).s, cause);
}

static int run_apply(int argc, char **argv)
{
	char **args = plain_operands(argc, argv, 2, INT_MAX, NULL);
	const struct handle *handle = command_map(args[0], O_RDWR);
	int err = 0;

	while (!err && *++args)
		err = rowmap_apply(handle->map, *args);
	return err ? fail_apply(handle->name, *args, err) : EXIT_SUCCESS;
}

const struct command apply_command = {
	.name = "apply",
	.synopsis = "NAME DELTA...",
	.summary = "Bring a loaded map up to date with deltas",
	.help = "Takes the files in order, while others read the map. One that the map already has\n"
		"changes nothing.\n",
	.run = run_apply,
};
