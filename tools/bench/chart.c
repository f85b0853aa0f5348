// SPDX-License-Identifier: MIT
/* The lookup rates in brief: a table, and an SVG with a panel for each size and workload. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"

#define NAMES_WIDTH 116
#define PANEL_WIDTH 190
#define LONGEST_BAR 140
#define BAR_PITCH 17
#define TOP 62
#define ROW_HEAD 40

struct chart_row {
	uint64_t n;
	unsigned int set;
	double rates[WORKLOADS][CONTENDERS];
};

static struct chart_row rows[MAX_LIST * (1 + NEIGHBOURS)];
static size_t row_count, chart_batch;
static unsigned int chart_workloads;

static const char *const titles[WORKLOADS] = { "Present, uniform", "Present, Zipf", "Criteo-shaped",
					       "Absent" };

void chart_add(uint64_t n, enum workload workload, size_t batch, const double *rates)
{
	struct chart_row *row;

	if (!row_count || rows[row_count - 1].n != n)
		rows[row_count++].n = n;
	row = &rows[row_count - 1];
	memcpy(row->rates[workload], rates, sizeof(row->rates[workload]));
	for_each_who(who, options.contenders)
		if (!isnan(rates[who]))
			row->set |= BIT(who);
	chart_workloads |= BIT(workload);
	chart_batch = batch;
}

void print_summary(void)
{
	if (!row_count)
		return;
	printf("\n### Summary\n\nMillion ids a second, by one thread, in batches of %zu.\n\n"
	       "| map | ids | rowmap | fastest peer | ratio | `--layout separate` | with AVX-512 |\n"
	       "|--:|---|--:|--:|--:|--:|--:|\n",
	       chart_batch);
	for (const struct chart_row *row = rows; row < rows + row_count; row++) {
		for (enum workload workload = 0; workload < WORKLOADS; workload++) {
			const double *rates = row->rates[workload];

			if (!(chart_workloads & BIT(workload)))
				continue;
			printf("| %s | %s |", size_name(row->n), workload_names[workload]);
			print_figure(rates[ROWMAP], 0);
			print_figure(best_of(rates, PEERS), 0);
			print_figure(rates[ROWMAP] / best_of(rates, PEERS), 0);
			print_figure(rates[SEPARATE], 0);
			print_figure(rates[AVX512], 0);
			putchar('\n');
		}
	}
}

static const char *paint(enum who who)
{
	if (who == ONE_LINE)
		return "fill='none' stroke='#8c959f' stroke-dasharray='3 2'";
	if (BIT(who) & PEERS)
		return "fill='#8c959f'";
	return who == ROWMAP ? "fill='#0b5cad'" : "fill='#62a8ea'";
}

static int height_of(const struct chart_row *row)
{
	return ROW_HEAD + BAR_PITCH * __builtin_popcount(row->set);
}

static void draw_panel(FILE *svg, const struct chart_row *row, enum workload workload, int x, int y)
{
	const double *rates = row->rates[workload];
	double scale = LONGEST_BAR / best_of(rates, row->set);

	fprintf(svg, "<text x='%d' y='%d' font-weight='bold'>%s</text>\n", x, y, titles[workload]);
	for_each_who(who, row->set) {
		y += BAR_PITCH;
		if (x == NAMES_WIDTH)
			fprintf(svg, "<text x='%d' y='%d' text-anchor='end'>%s</text>\n", x - 8,
				y + 3, contender_names[who]);
		fprintf(svg, "<rect x='%d' y='%d' width='%.1f' height='12' %s/>\n", x, y - 7,
			rates[who] * scale, paint(who));
		fprintf(svg, "<text x='%.1f' y='%d'>%.0f</text>\n", x + rates[who] * scale + 5,
			y + 3, rates[who]);
	}
}

static void draw_row(FILE *svg, const struct chart_row *row, int y)
{
	int x = NAMES_WIDTH;

	fprintf(svg, "<path d='M12 %dH%d' stroke='#d0d7de'/>\n", y,
		NAMES_WIDTH + PANEL_WIDTH * __builtin_popcount(chart_workloads) - 12);
	fprintf(svg, "<text x='12' y='%d' font-weight='bold'>%s ids</text>\n", y + 20,
		size_name(row->n));
	for (enum workload workload = 0; workload < WORKLOADS; workload++) {
		if (chart_workloads & BIT(workload)) {
			draw_panel(svg, row, workload, x, y + 20);
			x += PANEL_WIDTH;
		}
	}
}

void chart_write(const char *path)
{
	int width = NAMES_WIDTH + PANEL_WIDTH * MAX(3, __builtin_popcount(chart_workloads));
	int height = TOP, y = TOP;
	FILE *svg;

	if (!row_count) {
		note("No chart was drawn: it shows the lookup suite.");
		return;
	}
	svg = fopen(path, "we");
	if (!svg)
		err(1, "%s", path);
	for (size_t i = 0; i < row_count; i++)
		height += height_of(&rows[i]);

	fprintf(svg,
		"<!-- SPDX-License-Identifier: MIT -->\n"
		"<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d'"
		" font-family='sans-serif' font-size='12' fill='#1f2328'>\n"
		"<rect width='100%%' height='100%%' fill='white'/>\n"
		"<text x='12' y='26' font-size='16' font-weight='bold'>"
		"Million ids looked up a second, by one thread</text>\n"
		"<text x='12' y='46' fill='#57606a'>Batches of %zu. Each panel has its own scale."
		" The limit only reads one cache line an id.</text>\n",
		width, height, width, height, chart_batch);
	for (size_t i = 0; i < row_count; y += height_of(&rows[i++]))
		draw_row(svg, &rows[i], y);
	fputs("</svg>\n", svg);
	if (fclose(svg))
		err(1, "%s", path);
}
