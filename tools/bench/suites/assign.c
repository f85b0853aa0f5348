// SPDX-License-Identifier: MIT
/*
 * One writer's new ids. Creating the table is timed too, since rowmap pays for its pages then and
 * a peer when it first touches them.
 */
#include "../bench.h"

static double build_rate(enum who who, uint64_t capacity, uint64_t n)
{
	double start = now();
	struct table table =
		table_create(who, (struct table_spec){ .capacity = capacity, .concurrent = true });
	double seconds = now() - start;

	seconds += table_fill(&table, PATTERN_RANDOM, n);
	table_destroy(&table);
	return (double)n / seconds * 1e-6;
}

static void measure(uint64_t n, bool presized, unsigned int set)
{
	unsigned int able = presized ? set : set & ~having(TRAIT_FIXED);
	double samples[CONTENDERS][MAX_ROUNDS + 1], rates[CONTENDERS];
	const char *name = presized ? "presized" : "growing";
	unsigned int rounds = costly_rounds(n);

	for (unsigned int round = first_round(n); round <= rounds; round++)
		for_each_who(who, able)
			samples[who][round] = build_rate(who, presized ? n : 0, n);
	clear_figures(rates, CONTENDERS);
	for_each_who(who, able)
		rates[who] = median(samples[who] + 1, rounds);

	figures(rates, set, "%s", name);
	if (nominal(n) == SMALL || nominal(n) == LARGE)
		target(n, 0, AT_LEAST, presized ? 3 : 2,
		       rates[ROWMAP] / best_of(rates, PEERS & having(TRAIT_CONCURRENT)),
		       "new ids, %s / fastest concurrent peer", name);
}

void assign_suite(uint64_t n)
{
	unsigned int others = BIT(SEPARATE) | BIT(ABSEIL) | SLOW_PEERS;
	unsigned int set = runners(LAYOUTS | PEERS, n > SMALL || nominal(n) != n ? others : 0);

	heading(n, "New ids", "Million ids a second, by one thread, from no table to a full one.");
	columns("table", set);
	measure(n, true, set);
	measure(n, false, set);
}
