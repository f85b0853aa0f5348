// SPDX-License-Identifier: MIT
/* Building any contender's table, and timing tables against each other. */
#include <inttypes.h>
#include <sys/param.h>

#include "bench.h"

/* An optional peer is present if its file was linked in. */
#pragma weak abseil_contender
#pragma weak boost_contender
#pragma weak cuckoo_contender
#pragma weak dpdk_contender

const struct contender *const contenders[CONTENDERS] = {
	&rowmap_contender,     &separate_contender, &avx512_contender, &module_contenders[1],
	&module_contenders[0], &one_line_contender, &abseil_contender, &boost_contender,
	&dpdk_contender,       &cuckoo_contender,   &std_contender,
};

const char *const contender_keys[CONTENDERS] = {
	"rowmap", "separate", "avx512", "module", "module-separate", "limit", "abseil",
	"boost",  "dpdk",     "cuckoo", "std",
};

const char *const contender_names[CONTENDERS] = {
	"rowmap", "separate", "AVX-512",   "module", "module, separate", "1-line limit", "Abseil",
	"boost",  "DPDK",     "libcuckoo", "std",
};

unsigned int having(unsigned int traits)
{
	unsigned int set = 0;

	for_each_who(who, options.contenders)
		if (contenders[who]->traits & traits)
			set |= BIT(who);
	return set;
}

unsigned int runners(unsigned int set, unsigned int excused)
{
	return options.contenders & set & ~(options.named ? 0 : excused);
}

enum who subject(void)
{
	return options.contenders & LIBRARY ? __builtin_ctz(options.contenders & LIBRARY) : ROWMAP;
}

const struct list *chosen_batches(void)
{
	static const struct list judged = { { LONG_BATCH, BLOCK }, 2 };

	return options.batches.n ? &options.batches : &judged;
}

/*
 * A peer is given room for exactly its ids, and the library grows from its default capacity. The
 * module's core has no handle to finish a resize, so it starts with the capacity that it would reach.
 */
struct table_spec lookup_spec(enum who who, uint64_t n)
{
	uint64_t grown = ROWMAP_DEFAULT_CAPACITY;

	while (grown < n)
		grown *= 2;
	if (BIT(who) & MODULES)
		return (struct table_spec){ .capacity = MIN(grown, ROWMAP_MAX_ROWS) };
	return (struct table_spec){ .capacity = BIT(who) & LIBRARY ? 0 : n };
}

struct timing checked(const struct table *table, struct timing timing)
{
	must(timing.err, table->name);
	if (timing.wrong)
		errx(1, "%s gave %" PRIu64 " wrong answers", table->name, timing.wrong);
	return timing;
}

struct stream stream_of(enum workload workload, enum pattern pattern, uint64_t n)
{
	struct stream stream;

	must(stream_init(&stream, workload, pattern, n), "making queries");
	return stream;
}

struct table table_create(enum who who, struct table_spec spec)
{
	return (struct table){ contender_names[who], contenders[who],
			       contenders[who]->create(&spec) };
}

void table_destroy(struct table *table)
{
	table->kind->destroy(table->impl);
}

double table_fill(struct table *table, enum pattern pattern, uint64_t n)
{
	struct probe probe = { table->kind->assign, table->impl, BLOCK, false };
	double seconds = checked(table, time_sequence(&probe, pattern, 0, n)).seconds;
	double start = now();

	if (table->kind->traits & TRAIT_SHARED)
		map_settle(table);
	return seconds + now() - start;
}

struct table table_build(enum who who, struct table_spec spec, uint64_t n,
			 struct footprint *footprint)
{
	struct footprint before = private_memory();
	struct table table = table_create(who, spec);

	if (table.kind->assign)
		table_fill(&table, PATTERN_RANDOM, n);
	if (footprint && table.kind->traits & TRAIT_SHARED) {
		struct rowmap_stats stats = map_stats(&table);

		*footprint = (struct footprint){ (double)stats.bytes, (double)stats.huge_bytes };
	} else if (footprint) {
		*footprint = private_memory();
		footprint->bytes -= before.bytes;
		footprint->huge_bytes -= before.huge_bytes;
	}
	return table;
}

double lane_rate(const struct lane *lane, double seconds)
{
	const struct table *table = lane->table;
	struct probe probe = { lane->assign ? table->kind->assign : table->kind->lookup,
			       table->impl, lane->batch, table->kind->traits & TRAIT_LIMIT };

	return rate_of(checked(table, time_lookups(&probe, lane->stream, seconds)));
}

/* Two short tries of each setting, apart in time, so that one disturbance cannot hide the best. */
static void tune(const struct lane *lane)
{
	const struct table *table = lane->table;
	unsigned int settings = table->kind->settings, best = 0;
	double best_rate = 0;

	for (unsigned int try = 0; try < 2 * settings; try++) {
		double rate;

		table->kind->tune(table->impl, try % settings);
		rate = lane_rate(lane, options.seconds / 5);
		if (rate > best_rate) {
			best_rate = rate;
			best = try % settings;
		}
	}
	table->kind->tune(table->impl, best);
}

void race(struct lane *lanes, size_t n)
{
	double rates[n][MAX_ROUNDS + 1];

	for (unsigned int round = 0; round <= options.rounds; round++) {
		for (size_t i = 0; i < n; i++) {
			if (!round && lanes[i].table->kind->tune)
				tune(&lanes[i]);
			else
				rates[i][round] = lane_rate(&lanes[i], options.seconds);
		}
	}
	for (size_t i = 0; i < n; i++)
		lanes[i].rate = median(rates[i] + 1, options.rounds);
}

unsigned int first_round(uint64_t n)
{
	return n >= LARGE;
}

unsigned int costly_rounds(uint64_t n)
{
	return n < LARGE ? options.rounds : options.costly_rounds;
}
