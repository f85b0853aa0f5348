// SPDX-License-Identifier: MIT
/* One thread's lookups: every contender on every workload, and on every batch size. */
#include "../bench.h"

#define BYTES_PER_ID 44 /* of the largest tables, to refuse one that might not fit */

static const struct goal {
	uint64_t n;
	enum workload workload;
	enum who who;
	unsigned int rivals;
	double bound;
} goals[] = {
	{ TINY, WORKLOAD_PRESENT, ROWMAP, PEERS, 1.3 },
	{ TINY, WORKLOAD_ZIPF, ROWMAP, PEERS, 1.3 },
	{ SMALL, WORKLOAD_PRESENT, ROWMAP, PEERS, 2 },
	{ SMALL, WORKLOAD_ZIPF, ROWMAP, PEERS, 1.8 },
	{ SMALL, WORKLOAD_ABSENT, ROWMAP, PEERS, 1.5 },
	{ LARGE, WORKLOAD_PRESENT, ROWMAP, PEERS, 2.5 },
	{ LARGE, WORKLOAD_PRESENT, ROWMAP, BIT(ONE_LINE), 0.85 },
	{ LARGE, WORKLOAD_PRESENT, AVX512, PEERS, 3.5 },
	{ LARGE, WORKLOAD_PRESENT, MODULE, PEERS, 2 },
	{ LARGE, WORKLOAD_ZIPF, ROWMAP, PEERS, 2 },
	{ LARGE, WORKLOAD_ABSENT, ROWMAP, PEERS, 1.5 },
	{ VAST, WORKLOAD_PRESENT, ROWMAP, PEERS, 2 },
};

struct run {
	uint64_t n;
	unsigned int set;
	uint64_t table_bytes; /* rowmap's, which is how much the limit reads from */
	struct table tables[CONTENDERS];
	double mebibytes[CONTENDERS], huge_percent[CONTENDERS], load[CONTENDERS];
};

static void build(struct run *run, enum who who)
{
	struct table_spec spec = lookup_spec(who, run->n);
	struct footprint memory;

	if ((double)run->n * BYTES_PER_ID > available_memory())
		errx(1, "%s ids do not fit in memory for %s; choose other --sizes or --contenders",
		     size_name(run->n), contender_names[who]);
	spec.bytes = run->table_bytes;
	run->tables[who] = table_build(who, spec, run->n, &memory);
	run->mebibytes[who] = memory.bytes * 0x1p-20;
	run->huge_percent[who] = fmin(100, 100 * memory.huge_bytes / memory.bytes);
	run->load[who] = BIT(who) & LIBRARY ? map_load(&run->tables[who]) : NAN;
	/* A lookup never reads the column of ids by row. */
	if (who == ROWMAP)
		run->table_bytes = (uint64_t)memory.bytes - run->n * sizeof(uint64_t);
}

static void report(const struct run *run, enum workload workload, size_t batch, const double *rates)
{
	double ratios[CONTENDERS];

	for_each_who(who, run->set)
		ratios[who] = BIT(who) & PEERS ? NAN : rates[who] / best_of(rates, PEERS);
	figures(rates, run->set, "%s, %zu", workload_names[workload], batch);
	figures(ratios, run->set, "  *times the fastest peer*");
	for (const struct goal *goal = goals; goal < goals + ARRAY_SIZE(goals); goal++)
		if (goal->n == nominal(run->n) && goal->workload == workload)
			target(run->n, batch, AT_LEAST, goal->bound,
			       rates[goal->who] / best_of(rates, goal->rivals), "%s ids, %s / %s",
			       workload_names[workload], contender_names[goal->who],
			       goal->rivals == PEERS ? "fastest peer" : "one-line limit");
}

static bool is_neighbour(uint64_t n)
{
	return nominal(n) && nominal(n) != n;
}

static void measure(const struct run *run, enum workload workload, const struct list *batches)
{
	struct stream stream = stream_of(workload, PATTERN_RANDOM, run->n);
	double rates[CONTENDERS];

	clear_figures(rates, CONTENDERS);
	for (size_t i = 0; i < batches->n; i++) {
		struct lane lanes[CONTENDERS], *lane = lanes;

		/* The limit is what memory allows, so it always has long calls. */
		for_each_who(who, run->set)
			*lane++ = (struct lane){ &run->tables[who], &stream,
						 who == ONE_LINE ? BLOCK : batches->values[i],
						 false, 0 };
		race(lanes, lane - lanes);
		lane = lanes;
		for_each_who(who, run->set)
			rates[who] = lane++->rate;
		report(run, workload, batches->values[i], rates);
	}
	if (!is_neighbour(run->n))
		chart_add(run->n, workload, batches->values[batches->n - 1], rates);
	stream_free(&stream);
}

/* Those that decide no target at this size, and would make it slow. */
static unsigned int excused_at(uint64_t n)
{
	unsigned int extras = BIT(AVX512) | BIT(MODULE) | BIT(ONE_LINE);

	if (is_neighbour(n))
		return SLOW_PEERS | BIT(SEPARATE) | (nominal(n) == LARGE ? 0 : extras);
	if (n >= VAST)
		return SLOW_PEERS | BIT(SEPARATE) | BIT(AVX512) | BIT(MODULE);
	return n >= LARGE ? SLOW_PEERS : 0;
}

void lookup_suite(uint64_t n)
{
	static const struct list servers = { { 1, 16, 26, 64, 256, LONG_BATCH, BLOCK }, 7 };
	struct run run = { .n = n, .set = runners(~0U, excused_at(n)), .table_bytes = 16 * n };
	bool sweep = !options.batches.n && (n == TINY || n == LARGE);

	heading(n, "Lookups", "Million ids a second, by one thread.");
	for_each_who(who, run.set)
		build(&run, who);
	columns("ids, batch", run.set);
	for (enum workload workload = 0; workload < WORKLOADS; workload++)
		if (options.workloads & BIT(workload))
			measure(&run, workload,
				sweep && workload == WORKLOAD_PRESENT ? &servers :
									chosen_batches());
	figures(run.load, run.set, "*load*");
	figures(run.mebibytes, run.set, "*MiB*");
	figures(run.huge_percent, run.set, "*%% in huge pages*");
	for_each_who(who, run.set) {
		if (run.huge_percent[who] < 75 && run.mebibytes[who] > 8)
			note("%s was short of huge pages, which may slow it.",
			     contender_names[who]);
		table_destroy(&run.tables[who]);
	}
}
