// SPDX-License-Identifier: MIT
#include <string.h>
#include <unistd.h>

#include "base/args.h"
#include "base/wait.h"
#include "map/handle.h"

extern const struct command apply_command, assign_command, bench_command, check_command,
	create_command, destroy_command, erase_command, evict_command, evictions_command,
	explain_command, export_command, export_vectors_command, follow_command, hold_command,
	import_command, import_vectors_command, inspect_command, list_command, load_command,
	lookup_command, metrics_command, pool_command, publish_command, put_command,
	release_command, resize_command, reverse_command, save_command, seal_command, set_command,
	stat_command, top_command, touch_command, update_command, upgrade_command;

/* NULL parts the groups of the help. */
/* clang-format off */
static const struct command *const commands[] = {
	&create_command, &assign_command, &lookup_command, &reverse_command, &erase_command,
	&resize_command, &upgrade_command, &destroy_command, NULL,
	&stat_command, &list_command, &explain_command, &check_command, &metrics_command,
	&bench_command, NULL,
	&import_command, &export_command, &put_command, &set_command, &seal_command,
	&save_command, &load_command, &inspect_command, NULL,
	&import_vectors_command, &export_vectors_command, &pool_command, &update_command,
	&touch_command, &top_command, &evict_command, &evictions_command, &hold_command,
	&release_command, NULL,
	&apply_command, &publish_command, &follow_command,
};
/* clang-format on */

static void print_help(FILE *out)
{
	fputs("Usage: rowmap COMMAND [ARGUMENT...]\n"
	      "Share one map from sparse ids to dense rows among the processes of a host.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (commands[i])
			fprintf(out, "  %-15s %s\n", commands[i]->name, commands[i]->summary);
		else
			fputc('\n', out);
	fputs("\nA map's NAME is a path if it has a slash. Any other is NAME.rowmap in $ROWMAP_DIR\n"
	      "if that is set, else in /dev/rowmap (the kernel module) or /dev/shm.\n\n"
	      "Every command takes --timeout DURATION: how long to wait for another writer's turn.\n"
	      "'rowmap COMMAND --help' describes a command; 'rowmap --version' prints the version.\n"
	      "Exit status: 0 for success, 1 for a failure, 2 for wrong usage.\n",
	      out);
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (commands[i] && !strcmp(name, commands[i]->name))
			return commands[i];
	usage_error("unknown %s %s", *name == '-' ? "option" : "command", quoted(name).s);
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--version")) {
		printf("rowmap %s\n", rowmap_version());
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		if (argc > 2)
			print_command_help(find_command(argv[2]));
		else
			print_help(stdout);
		return EXIT_SUCCESS;
	}
	current_command = find_command(argv[1]);
	return current_command->run(argc - 1, argv + 1);
}

/*
 * If standard output were closed, a map would be opened in its place and have rows printed over it.
 * Each stand-in is opened the wrong way round, so that using it still fails.
 */
static int reserve_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
			return -1;
	return 0;
}

int main(int argc, char **argv)
{
	int status;

	if (reserve_standard_descriptors() || check_output())
		return EXIT_FAILURE;
	watch_waits();
	status = dispatch(argc, argv);
	close_command_map();
	return flush_output() ? EXIT_FAILURE : status;
}
