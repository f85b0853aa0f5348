// SPDX-License-Identifier: MIT
/*
 * Verdicts. A lower bound is judged on the geometric mean of its figures at a size and at that
 * size's neighbours, for whichever batch has the lower mean. An upper bound must hold every time.
 */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "bench.h"

#define MAX_TARGETS 64

struct verdict {
	uint64_t n;
	char what[64];
	enum sense sense;
	double bound, lowest, highest;
	struct {
		double log_sum;
		unsigned int count;
	} batches[2];
};

static struct verdict verdicts[MAX_TARGETS];
static size_t verdict_count;

/*
 * All of them double close to a power of two: boost at 0.82 of it, Abseil at 0.875, DPDK at 0.91,
 * and a rowmap that grows by itself at 1. So the peers are full at the first neighbour. At the second
 * they have doubled and rowmap is full, and at the third it has doubled too.
 */
uint64_t neighbour(uint64_t n, unsigned int index)
{
	static const double shares[NEIGHBOURS] = { 0.81, 0.99, 1.01 };

	return (uint64_t)(shares[index] * exp2(round(log2((double)n))));
}

uint64_t nominal(uint64_t n)
{
	static const uint64_t sizes[] = { TINY, SMALL, LARGE, VAST };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		for (unsigned int index = 0; index < NEIGHBOURS; index++)
			if (n == sizes[i] || n == neighbour(sizes[i], index))
				return sizes[i];
	return 0;
}

static struct verdict *find_or_add(const struct verdict *fresh)
{
	for (size_t i = 0; i < verdict_count; i++)
		if (verdicts[i].n == fresh->n && !strcmp(verdicts[i].what, fresh->what))
			return &verdicts[i];
	if (verdict_count == MAX_TARGETS)
		errx(1, "there are more than %d targets", MAX_TARGETS);
	verdicts[verdict_count] = *fresh;
	return &verdicts[verdict_count++];
}

void target(uint64_t n, size_t batch, enum sense sense, double bound, double value,
	    const char *format, ...)
{
	struct verdict fresh = {
		.n = nominal(n), .sense = sense, .bound = bound, .lowest = value, .highest = value
	};
	struct verdict *verdict;
	va_list args;

	if (!fresh.n || isnan(value) || (batch && batch != LONG_BATCH && batch != BLOCK))
		return;
	va_start(args, format);
	vsnprintf(fresh.what, sizeof(fresh.what), format, args);
	va_end(args);

	verdict = find_or_add(&fresh);
	verdict->lowest = fmin(verdict->lowest, value);
	verdict->highest = fmax(verdict->highest, value);
	verdict->batches[batch == BLOCK].log_sum += sense == AT_LEAST ? log(value) : 0;
	verdict->batches[batch == BLOCK].count++;
}

static double figure_of(const struct verdict *verdict)
{
	double figure = verdict->highest;

	for (size_t i = 0; verdict->sense == AT_LEAST && i < ARRAY_SIZE(verdict->batches); i++)
		if (verdict->batches[i].count)
			figure = fmin(figure,
				      exp(verdict->batches[i].log_sum / verdict->batches[i].count));
	return figure;
}

static bool print_verdict(const struct verdict *verdict)
{
	unsigned int count = verdict->batches[0].count + verdict->batches[1].count;
	double figure = figure_of(verdict);
	bool met = verdict->sense == AT_LEAST ? figure >= verdict->bound : figure <= verdict->bound;

	printf("| %4s | %-57s | %s %-4g | %8.3g | %-6s |", size_name(verdict->n), verdict->what,
	       verdict->sense == AT_LEAST ? ">=" : "<=", verdict->bound, figure,
	       met ? "met" : "missed");
	if (count > 1)
		printf(" %.3g to %.3g in %u", verdict->lowest, verdict->highest, count);
	puts(" |");
	return met;
}

void print_targets(void)
{
	unsigned int met = 0;

	if (!verdict_count)
		return;
	printf("\n### Targets\n\n|  map | %-57s | target  | measured | result | range |\n"
	       "|--:|---|---|--:|---|---|\n",
	       "figure");
	for (size_t i = 0; i < verdict_count; i++)
		met += print_verdict(&verdicts[i]);
	note("rowmap met %u of %zu targets.", met, verdict_count);
}
