// SPDX-License-Identifier: MIT
/* create, set, seal, resize and destroy: a map as a whole. */
#include <errno.h>
#include <unistd.h>

#include "map/settings.h"

static int run_create(int argc, char **argv)
{
	const struct option *options = with_settings(FROM_NOTHING, OPTIONS(NOTE_OPTIONS));
	struct settings settings = { 0 };
	struct handle handle;
	int option, status;

	while ((option = next_option(argc, argv, options)) != -1)
		take_setting(&settings, option, optarg);
	handle.name = operands(argc, argv, 1, 1)[0];
	check_settings(&settings);

	status = create_unnamed(&settings, &handle) || finish_unnamed(&settings, &handle, 0);
	rowmap_close(handle.map);
	return status;
}

const struct command create_command = {
	.name = "create",
	.synopsis = "NAME [OPTION...]",
	.summary = "Make an empty map",
	.help = "",
	.more_help = print_create_help,
	.run = run_create,
};

static int run_set(int argc, char **argv)
{
	const struct option *options = OPTIONS(NOTE_OPTIONS);
	struct settings settings = { 0 };
	const char *name;
	int option;

	while ((option = next_option(argc, argv, options)) != -1)
		take_setting(&settings, option, optarg);
	name = operands(argc, argv, 1, 1)[0];
	if (!settings.n_notes)
		usage_error("give --unknown or --meta");
	return apply_notes(&settings, command_map(name, O_RDWR));
}

const struct command set_command = {
	.name = "set",
	.synopsis = "NAME OPTION...",
	.summary = "Change a map's policy for unknown keys, or its notes",
	.help = NOTE_HELP,
	.run = run_set,
};

static int run_seal(int argc, char **argv)
{
	const struct handle *handle =
		command_map(plain_operands(argc, argv, 1, 1, NULL)[0], O_RDWR);
	int err = handle->stats.sealed ? 0 : rowmap_seal(handle->map);

	return err ? fail_map("seal", handle->name, err) : EXIT_SUCCESS;
}

const struct command seal_command = {
	.name = "seal",
	.synopsis = "NAME",
	.summary = "Refuse every later write to a map",
	.help = "There is no way back, except to save the map and load it again.\n",
	.run = run_seal,
};

/* Closing the map would finish the resize, which is the wait that the user has just declined. */
static _Noreturn void leave_unfinished(const char *name, const struct rowmap_stats *stats,
				       int percent)
{
	if (stats->resizing)
		fail("interrupted with %d%% of the resize left: map %s keeps every row, and may hold two buffers until the next write or 'rowmap resize' finishes it",
		     100 - percent, quoted(name).s);
	else
		fail("interrupted: map %s keeps every row, and has capacity %" PRIu64
		     " with no resize under way",
		     quoted(name).s, stats->capacity);
	_exit(EXIT_FAILURE);
}

static int fail_resize(const char *name, const struct rowmap_stats *stats, uint64_t capacity,
		       int err)
{
	if (err != -ERANGE)
		return fail_map("resize", name, err);
	return fail("cannot resize map %s to %" PRIu64 ": it holds %" PRIu64
		    " ids (ask for at least %" PRIu64 "%s)",
		    quoted(name).s, capacity, stats->size, stats->size ? stats->size : 1,
		    stats->size ? ", or erase some first" : "");
}

static int run_resize(int argc, char **argv)
{
	char **args = plain_operands(argc, argv, 2, 2, NULL);
	uint64_t capacity = number_argument("CAPACITY", args[1], 0, ROWMAP_MAX_ROWS);
	struct handle *handle = command_map(args[0], O_RDWR);
	struct progress progress;
	int err;

	progress_start(&progress, "resizing");
	err = rowmap_resize_progress(handle->map, capacity, progress_update, &progress);
	progress_end(&progress, !err);

	rowmap_stat(handle->map, &handle->stats);
	if (err == -ECANCELED)
		leave_unfinished(args[0], &handle->stats, progress.percent);
	if (err)
		return fail_resize(args[0], &handle->stats, capacity, err);
	if (capacity > handle->stats.max_rows)
		remark("the capacity stops at max_rows, %" PRIu64, handle->stats.max_rows);
	return EXIT_SUCCESS;
}

const struct command resize_command = {
	.name = "resize",
	.synopsis = "NAME CAPACITY",
	.summary = "Grow or shrink a map while it is in use",
	.help = "CAPACITY counts ids, and must be at least the map's size. Every id keeps its row.\n"
		"Shows progress on a terminal. Ctrl-C is safe: the next write finishes the resize.\n",
	.run = run_resize,
};

static int run_destroy(int argc, char **argv)
{
	const char *name = plain_operands(argc, argv, 1, 1, NULL)[0];
	int err = rowmap_destroy(name);

	return err ? fail_map("destroy", name, err) : EXIT_SUCCESS;
}

const struct command destroy_command = {
	.name = "destroy",
	.synopsis = "NAME",
	.summary = "Remove a map",
	.help = "Processes that have it open carry on, and its memory goes with the last of them.\n"
		"A file that is not a map is left alone.\n",
	.run = run_destroy,
};
