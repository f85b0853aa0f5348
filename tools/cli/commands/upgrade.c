// SPDX-License-Identifier: MIT
#include <limits.h>

#include "base/args.h"
#include "base/error.h"

static int upgrade_map(const char *name)
{
	char path[ROWMAP_MAX_PATH];
	const int result = rowmap_upgrade(name);

	if (result < 0)
		return fail_map("upgrade", name, result);
	if (result && !rowmap_path(name, ROWMAP_BACKEND_AUTO, path))
		remark("upgraded map %s, which is now %s", quoted(name).s, show(path).s);
	return EXIT_SUCCESS;
}

static int run_upgrade(int argc, char **argv)
{
	int status = EXIT_SUCCESS;

	for (char **name = plain_operands(argc, argv, 1, INT_MAX, NULL); *name; name++)
		if (upgrade_map(*name))
			status = EXIT_FAILURE;
	return status;
}

const struct command upgrade_command = {
	.name = "upgrade",
	.synopsis = "NAME...",
	.summary = "Make maps of an earlier release writable by this one",
	.help = "Copies each map to the current layout, and gives the copy its name. A map of the\n"
		"earlier release's module moves to /dev/shm. Processes that have the old map open can\n"
		"still read it, and their writes fail. Run it as the map's owner, or as root.\n"
		"A map that has the current layout is left alone. If it is interrupted, run it again.\n",
	.run = run_upgrade,
};
