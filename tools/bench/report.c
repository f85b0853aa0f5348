// SPDX-License-Identifier: MIT
/* Tables in Markdown, padded so that they read well in a terminal too. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"

#define LABEL_WIDTH 30

const char *size_name(uint64_t n)
{
	static char name[32];

	if (n % 1000)
		snprintf(name, sizeof(name), "%" PRIu64, n);
	else if (n % 1000000)
		snprintf(name, sizeof(name), "%" PRIu64 "k", n / 1000);
	else
		snprintf(name, sizeof(name), "%" PRIu64 "M", n / 1000000);
	return name;
}

void heading(uint64_t n, const char *title, const char *caption)
{
	printf("\n### %s, %s ids\n\n%s\n", title, size_name(n), caption);
}

void note(const char *format, ...)
{
	va_list args;

	putchar('\n');
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

static int width_of(enum who who)
{
	return MAX(7, (int)strlen(contender_names[who]));
}

void columns(const char *label, unsigned int set)
{
	static const char rule[] = "----------------------------------------";

	printf("\n| %-*s |", LABEL_WIDTH, label);
	for_each_who(who, set)
		printf(" %*s |", width_of(who), contender_names[who]);
	printf("\n|%.*s|", LABEL_WIDTH + 2, rule);
	for_each_who(who, set)
		printf("%.*s:|", width_of(who) + 1, rule);
	putchar('\n');
}

/* About three significant digits, and no exponent. */
static int decimals(double value)
{
	if (value == 0 || value >= 99.95)
		return 0;
	return value >= 9.995 ? 1 : 2;
}

void print_figure(double value, int width)
{
	if (isnan(value))
		printf(" %*s |", width, "-");
	else
		printf(" %*.*f |", width, decimals(value), value);
}

void figures(const double *values, unsigned int set, const char *format, ...)
{
	va_list args;
	int used;

	printf("| ");
	va_start(args, format);
	used = vprintf(format, args);
	va_end(args);
	printf("%*s |", MAX(0, LABEL_WIDTH - used), "");
	for_each_who(who, set)
		print_figure(values[who], width_of(who));
	putchar('\n');
}

void clear_figures(double *values, size_t n)
{
	for (size_t i = 0; i < n; i++)
		values[i] = NAN;
}

double best_of(const double *values, unsigned int set)
{
	double best = NAN;

	for_each_who(who, set)
		best = fmax(best, values[who]);
	return best;
}
