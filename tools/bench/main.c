// SPDX-License-Identifier: MIT
/* rowmap beside its peers. docs/performance.md describes the method. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"

static const struct suite {
	const char *name;
	void (*run)(uint64_t n);
	uint64_t sizes[5]; /* by default; ended by 0 */
	uint64_t around; /* by default, sizes up to this are run with their neighbours */
	const char *summary;
} suites[] = {
	{ "lookup", lookup_suite, { TINY, SMALL, LARGE, VAST }, LARGE, "each workload and batch" },
	{ "assign", assign_suite, { SMALL, LARGE }, SMALL, "new ids, presized and growing" },
	{ "known", known_suite, { SMALL, LARGE }, 0, "assigns of present ids, beside lookups" },
	{ "evict", evict_suite, { SMALL }, 0, "new ids into a full map, and its hit rate" },
	{ "memory", memory_suite, { SMALL, LARGE }, 0, "bytes an id, presized" },
	{ "processes", processes_suite, { SMALL, LARGE }, 0, "one and two readers, and writers" },
	{ "growth", growth_suite, { LARGE }, 0, "latency while a map grows" },
	{ "patterns", patterns_suite, { SMALL }, 0, "counters, strides and timestamps as ids" },
};

struct options options = {
	.workloads = BIT(WORKLOAD_PRESENT) | BIT(WORKLOAD_ZIPF) | BIT(WORKLOAD_ABSENT),
	.rounds = 5,
	.costly_rounds = 3,
	.seconds = 0.025,
};

static unsigned int chosen_suites = BIT(ARRAY_SIZE(suites)) - 1;
static struct list sizes;
static bool around;
static const char *chart;

static void help(void)
{
	puts("Usage: rowmap-bench [OPTION]...\n"
	     "Time rowmap beside other maps, and print Markdown. Commas separate a LIST.\n\n"
	     "  --suites LIST      of those below (default: all)\n"
	     "  --sizes LIST       ids in a table; targets are set at 20k, 1M, 25M and 100M\n"
	     "  --around           add to each size three that are next to a doubling\n"
	     "  --contenders LIST  rowmap, separate, avx512, module, module-separate, limit,\n"
	     "                     abseil, boost, dpdk, cuckoo, std. Those named run at every size;\n"
	     "                     by default, those that decide no target skip the costly sizes\n"
	     "  --workloads LIST   present, zipf, absent, criteo (default: the first three)\n"
	     "  --batches LIST     ids a call, from 1 to 65536; targets are set at 1024 and 65536\n"
	     "  --rounds N         counted rounds (default: 5, or 3 where each is costly)\n"
	     "  --ms N             milliseconds of one measurement (default: 25)\n"
	     "  --simd NAME        rowmap's version of lookup (default: avx2, or else the best)\n"
	     "  --chart FILE       draw the lookup suite as SVG\n\n"
	     "Suites:");
	for (size_t i = 0; i < ARRAY_SIZE(suites); i++)
		printf("  %-17s  %s\n", suites[i].name, suites[i].summary);
}

static uint64_t parse_number(const char *option, const char *text, uint64_t min, uint64_t max)
{
	char *end;
	double value = strtod(text, &end);

	if (*end && strchr("kKmM", *end))
		value *= strchr("kK", *end++) ? 1e3 : 1e6;
	if (*end || value != floor(value) || value < (double)min || value > (double)max)
		errx(2, "--%s: \"%s\" is not a whole number from %" PRIu64 " to %" PRIu64, option,
		     text, min, max);
	return (uint64_t)value;
}

static struct list parse_numbers(const char *option, char *text, uint64_t min, uint64_t max)
{
	struct list list = { 0 };

	while (text) {
		if (list.n == MAX_LIST)
			errx(2, "--%s: more than %d values", option, MAX_LIST);
		list.values[list.n++] = parse_number(option, strsep(&text, ","), min, max);
	}
	return list;
}

/* The set that @text names, of those @names whose bits are in @allowed. */
static unsigned int parse_names(const char *option, char *text, const char *const *names,
				unsigned int allowed)
{
	unsigned int set = 0;

	while (text) {
		const char *word = strsep(&text, ",");
		unsigned int found = 0;

		for (unsigned int i = 0; allowed >> i; i++)
			if (allowed & BIT(i) && !strcasecmp(word, names[i]))
				found = BIT(i);
		if (!found)
			errx(2, "--%s: there is no \"%s\" (see --help)", option, word);
		set |= found;
	}
	return set;
}

static unsigned int parse_suites(char *text)
{
	const char *names[ARRAY_SIZE(suites)];

	for (size_t i = 0; i < ARRAY_SIZE(suites); i++)
		names[i] = suites[i].name;
	return parse_names("suites", text, names, BIT(ARRAY_SIZE(suites)) - 1);
}

static void choose_contenders(const char *option, char *text)
{
	options.named = true;
	options.contenders = parse_names(option, text, contender_keys, BIT(CONTENDERS) - 1);
	for_each_who(who, options.contenders)
		if (!contenders[who])
			errx(2, "--%s: configure did not find %s", option, contender_names[who]);
}

static void apply_option(int letter, const char *name, char *value)
{
	switch (letter) {
	case 's':
		chosen_suites = parse_suites(value);
		break;
	case 'n':
		sizes = parse_numbers(name, value, MIN_IDS, ROWMAP_MAX_ROWS);
		break;
	case 'a':
		around = true;
		break;
	case 'p':
		choose_contenders(name, value);
		break;
	case 'w':
		options.workloads = parse_names(name, value, workload_names, BIT(WORKLOADS) - 1);
		break;
	case 'b':
		options.batches = parse_numbers(name, value, 1, BLOCK);
		break;
	case 'r':
		options.rounds = options.costly_rounds = parse_number(name, value, 1, MAX_ROUNDS);
		break;
	case 'm':
		options.seconds = (double)parse_number(name, value, 1, 60000) * 1e-3;
		break;
	case 'v':
		options.simd = value;
		break;
	case 'c':
		chart = value;
		break;
	case 'h':
		help();
		exit(0);
	default:
		errx(2, "see --help");
	}
}

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "suites", required_argument, NULL, 's' },
		{ "sizes", required_argument, NULL, 'n' },
		{ "around", no_argument, NULL, 'a' },
		{ "contenders", required_argument, NULL, 'p' },
		{ "workloads", required_argument, NULL, 'w' },
		{ "batches", required_argument, NULL, 'b' },
		{ "rounds", required_argument, NULL, 'r' },
		{ "ms", required_argument, NULL, 'm' },
		{ "simd", required_argument, NULL, 'v' },
		{ "chart", required_argument, NULL, 'c' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int letter, index = 0;

	for_each_who(who, ~BIT(MODULE_SEPARATE))
		if (contenders[who])
			options.contenders |= BIT(who);
	while ((letter = getopt_long(argc, argv, "", known, &index)) != -1)
		apply_option(letter, known[index].name, optarg);
	if (optind < argc)
		errx(2, "unexpected argument \"%s\" (see --help)", argv[optind]);
	if (!options.simd && simd_exists("avx2"))
		options.simd = "avx2";
	if (!options.named && !simd_exists("avx512"))
		options.contenders &= ~BIT(AVX512);
}

static void describe_run(void)
{
	struct table table = table_create(ROWMAP, (struct table_spec){ 0 });
	struct rowmap_stats stats = map_stats(&table);

	describe_machine();
	printf("rowmap %s, backend %s, %s layout, %s lookups. Medians of %u rounds of %.0f ms.\n",
	       rowmap_version(), stats.backend == ROWMAP_BACKEND_KERNEL ? "kernel" : "shm",
	       stats.layout == ROWMAP_LAYOUT_PACKED ? "packed" : "separate", stats.simd,
	       options.rounds, options.seconds * 1e3);
	table_destroy(&table);
	for_each_who(who, PEERS & ~options.contenders)
		printf("%s is left out: %s.\n", contender_names[who],
		       contenders[who] ? "not chosen" : "configure did not find it");
}

static void run_size(const struct suite *suite, uint64_t n, bool neighbours)
{
	suite->run(n);
	for (unsigned int i = 0; neighbours && i < NEIGHBOURS; i++)
		suite->run(MIN(MAX(neighbour(n, i), MIN_IDS), ROWMAP_MAX_ROWS));
}

static void run_suite(const struct suite *suite)
{
	double start = now();

	for (size_t i = 0; i < sizes.n; i++)
		run_size(suite, sizes.values[i], around);
	for (size_t i = 0; !sizes.n && suite->sizes[i]; i++)
		run_size(suite, suite->sizes[i], around || suite->sizes[i] <= suite->around);
	fprintf(stderr, "\n(%s took %.0f s)\n", suite->name, now() - start);
}

int main(int argc, char **argv)
{
	/* Rows appear as they are measured, and a forked worker inherits no pending output. */
	setvbuf(stdout, NULL, _IOLBF, 0);
	parse_options(argc, argv);
	describe_run();
	for (size_t i = 0; i < ARRAY_SIZE(suites); i++)
		if (chosen_suites & BIT(i))
			run_suite(&suites[i]);
	print_summary();
	print_targets();
	if (chart)
		chart_write(chart);
	return 0;
}
