// SPDX-License-Identifier: MIT
/* top, evict and evictions pick keys by their use; hold and release delay the reuse of rows. */
#include <errno.h>

#include "base/args.h"
#include "map/keys.h"

#define LIST_HELP "Each line has a row, a field if there are any, and a key, with tabs between.\n"

struct picked {
	size_t most;
	uint64_t *ids;
	uint64_t *counts;
	int32_t *rows;
};

static int make_room(struct picked *picked, uint64_t most, uint64_t limit)
{
	picked->most = most < limit ? most : limit;
	picked->ids = calloc(picked->most + 1, 2 * sizeof(uint64_t) + sizeof(int32_t));
	if (!picked->ids)
		return -ENOMEM;
	picked->counts = picked->ids + picked->most;
	picked->rows = (int32_t *)(picked->counts + picked->most);
	return 0;
}

static void print_picked(const struct handle *handle, const struct picked *picked, ssize_t n,
			 bool counts)
{
	for (ssize_t i = 0; i < n; i++) {
		if (counts)
			printf("%" PRIu64 "\t", picked->counts[i]);
		printf("%d\t", picked->rows[i]);
		print_key(handle, picked->ids[i], "\t\r\n");
		putchar('\n');
	}
}

static int finish(const struct handle *handle, struct picked *picked, const char *verb,
		  ssize_t result)
{
	free(picked->ids);
	return result < 0 ? fail_map(verb, handle->name, (int)result) : flush_output();
}

static int run_top(int argc, char **argv)
{
	const struct option *options = OPTIONS(VALUE("count", 'n'));
	const struct handle *handle;
	struct picked picked;
	uint64_t most = 10;
	ssize_t n;

	while (next_option(argc, argv, options) != -1)
		most = number_argument("--count", optarg, 1, ROWMAP_MAX_ROWS);
	handle = command_map(operands(argc, argv, 1, 1)[0], O_RDONLY);
	n = make_room(&picked, most, handle->stats.size);
	if (!n)
		n = rowmap_top(handle->map, picked.most, picked.ids, picked.rows, picked.counts);
	print_picked(handle, &picked, n, true);
	return finish(handle, &picked, "rank the keys of", n);
}

const struct command top_command = {
	.name = "top",
	.synopsis = "NAME [--count N]",
	.summary = "List the most used keys",
	.help = "Each line has a count, a row, a field if there are any, and a key, with tabs between.\n\n"
		"  --count N   how many (10)\n",
	.run = run_top,
};

struct eviction {
	enum rowmap_evict policy;
	uint64_t most;
	uint64_t age_ms;
};

static struct eviction parse_eviction(int argc, char **argv)
{
	const struct option *options =
		OPTIONS(VALUE("count", 'n'), VALUE("policy", 'p'), VALUE("older-than", 'o'));
	struct eviction eviction = { .most = ROWMAP_MAX_ROWS };
	bool limited = false;
	int option;

	while ((option = next_option(argc, argv, options)) != -1) {
		limited |= option != 'p';
		if (option == 'n')
			eviction.most = number_argument("--count", optarg, 1, ROWMAP_MAX_ROWS);
		else if (option == 'o')
			eviction.age_ms = duration_argument("--older-than", optarg, 36500);
		else
			eviction.policy = 1 + choice_argument("--policy", optarg, evict_names + 1);
	}
	if (!limited)
		usage_error("give --count or --older-than");
	return eviction;
}

static int run_evict(int argc, char **argv)
{
	struct eviction eviction = parse_eviction(argc, argv);
	const struct handle *handle = command_map(operands(argc, argv, 1, 1)[0], O_RDWR);
	struct picked picked;
	ssize_t n;

	if (!eviction.policy)
		eviction.policy = handle->stats.evict ? handle->stats.evict : ROWMAP_EVICT_LRU;
	n = make_room(&picked, eviction.most, handle->stats.size);
	if (!n)
		n = rowmap_evict(handle->map, eviction.policy, eviction.age_ms, picked.most,
				 picked.ids, picked.rows);
	print_picked(handle, &picked, n, false);
	return finish(handle, &picked, "evict from", n);
}

const struct command evict_command = {
	.name = "evict",
	.synopsis = "NAME [--count N] [--older-than DURATION] [--policy lru|lfu|age]",
	.summary = "Erase the least useful keys, and list them",
	.help = LIST_HELP
	"A hashed key's bytes go with it, so its id is printed, as 0x and 16 digits.\n\n"
	"  --count N               at most this many\n"
	"  --older-than DURATION   only those unused for so long; by age, assigned so long ago\n"
	"  --policy lru|lfu|age    first the least recently used, the least used or the oldest\n"
	"                          (the map's --evict, or lru)\n",
	.run = run_evict,
};

static int run_evictions(int argc, char **argv)
{
	const struct option *options = OPTIONS(VALUE("from", 'f'));
	const struct handle *handle;
	struct picked picked;
	uint64_t cursor = 0;
	ssize_t n;

	while (next_option(argc, argv, options) != -1)
		cursor = number_argument("--from", optarg, 0, UINT64_MAX);
	handle = command_map(operands(argc, argv, 1, 1)[0], O_RDONLY);
	n = make_room(&picked, BATCH_KEYS, BATCH_KEYS);
	while (n >= 0) {
		uint64_t from = cursor;

		n = rowmap_evictions(handle->map, &cursor, picked.most, picked.ids, picked.rows);
		print_picked(handle, &picked, n, false);
		if (n == -EOVERFLOW) {
			remark("the map has forgotten evictions %" PRIu64 " to %" PRIu64, from,
			       cursor - 1);
			n = 0;
		} else if (!n || cursor >= handle->stats.evictions) {
			break;
		}
	}
	return finish(handle, &picked, "list the evictions of", n);
}

const struct command evictions_command = {
	.name = "evictions",
	.synopsis = "NAME [--from N]",
	.summary = "List the keys that a map made with --evict has evicted",
	.help = LIST_HELP "\n  --from N   leave out the first N; 'rowmap stat' counts them\n",
	.run = run_evictions,
};

static int run_hold(int argc, char **argv)
{
	const struct handle *handle =
		command_map(plain_operands(argc, argv, 1, 1, NULL)[0], O_RDWR);
	uint64_t ticket;
	int err = rowmap_hold(handle->map, &ticket);

	if (err)
		return fail_map("hold the rows of", handle->name, err);
	printf("%" PRIu64 "\n", ticket);
	return flush_output();
}

const struct command hold_command = {
	.name = "hold",
	.synopsis = "NAME",
	.summary = "Keep freed rows from being reused until they are released",
	.help = "Prints a ticket for 'rowmap release'. Run it again at any time for a later one.\n",
	.run = run_hold,
};

static int run_release(int argc, char **argv)
{
	char **args = plain_operands(argc, argv, 1, 2, NULL);
	uint64_t ticket = ROWMAP_END_HOLD;
	const struct handle *handle;
	int err;

	if (args[1])
		ticket = number_argument("TICKET", args[1], 0, ROWMAP_END_HOLD - 1);
	handle = command_map(args[0], O_RDWR);
	err = rowmap_release(handle->map, ticket);
	return err ? fail_map("release the rows of", handle->name, err) : EXIT_SUCCESS;
}

const struct command release_command = {
	.name = "release",
	.synopsis = "NAME [TICKET]",
	.summary = "Let held rows be reused",
	.help = "Releases the rows freed before TICKET was taken. Without one, releases all and ends\n"
		"the hold.\n",
	.run = run_release,
};
