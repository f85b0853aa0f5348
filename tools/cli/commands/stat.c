// SPDX-License-Identifier: MIT
/* stat, list and metrics are three views of the same figures; check looks inside a map. */
#include <errno.h>
#include <string.h>

#include "base/args.h"
#include "formats/describe.h"

static int run_stat(int argc, char **argv)
{
	bool json = false;
	const struct handle *handle =
		command_map(plain_operands(argc, argv, 1, 1, &json)[0], O_RDONLY);

	return print_object(stats_to_json(handle), json);
}

const struct command stat_command = {
	.name = "stat",
	.synopsis = "NAME [--json]",
	.summary = "Show a map's settings, size and memory",
	.help = "  --json   print one JSON object\n",
	.run = run_stat,
};

/* A file that cannot be opened is listed with the reason, and does not hide the others. */

static int add_json(void *array, const char *name, const char *path)
{
	json_t *entry = json_pack("{so}", "name", bytes_to_json(name));
	struct handle handle;
	int err = try_open_handle(&handle, path, O_RDONLY);
	json_t *rest = err ? json_pack("{soso}", "path", bytes_to_json(path), "error",
				       bytes_to_json(rowmap_cause(err))) :
			     stats_to_json(&handle);

	rowmap_close(handle.map);
	err = json_object_update_new(entry, rest);
	return json_array_append_new(array, entry) || err ? -ENOMEM : 0;
}

static int print_line(void *started, const char *name, const char *path)
{
	struct handle handle;
	int err = try_open_handle(&handle, path, O_RDONLY);

	if (!*(bool *)started)
		printf("%-20s %-7s %-6s %10s %10s %10s  %s\n", "NAME", "BACKEND", "KEYS", "SIZE",
		       "CAPACITY", "MEMORY", "PATH");
	*(bool *)started = true;
	if (err) {
		printf("%-20s %s: %s\n", show(name).s, show(path).s, show(rowmap_cause(err)).s);
		return 0;
	}
	printf("%-20s %-7s %-6s %10" PRIu64 " %10" PRIu64 " %10s  %s\n", show(name).s,
	       backend_names[handle.stats.backend], keys_names[handle.stats.keys],
	       handle.stats.size, handle.stats.capacity, show_bytes(handle.stats.bytes).s,
	       show(path).s);
	rowmap_close(handle.map);
	return 0;
}

static int run_list(int argc, char **argv)
{
	bool json = false, started = false;
	json_t *array;
	int err;

	plain_operands(argc, argv, 0, 0, &json);
	if (!json) {
		err = rowmap_list(print_line, &started);
		return err ? fail_list(err) : EXIT_SUCCESS;
	}
	array = json_array();
	err = rowmap_list(add_json, array);
	if (!err)
		return print_json(array);
	json_decref(array);
	return fail_list(err);
}

const struct command list_command = {
	.name = "list",
	.synopsis = "[--json]",
	.summary = "List the maps",
	.help = "Looks in $ROWMAP_DIR if that is set, else in /dev/rowmap and /dev/shm.\n\n"
		"  --json   print an array, with what 'rowmap stat --json' prints and each name\n",
	.run = run_list,
};

struct metric {
	const char *name;
	const char *member; /* of 'rowmap stat --json', or one that add_map() sets */
	const char *help;
	double unit; /* what the member is divided by; 0 for 1 */
};

static const struct metric metrics[] = {
	{ "info", "info", "The map's settings, as labels.", 0 },
	{ "up", "up", "Whether the map could be read.", 0 },
	{ "ids", "size", "Ids in the map.", 0 },
	{ "capacity_ids", "capacity", "Ids that fit before the map next grows.", 0 },
	{ "max_rows", "max_rows", "The hard limit on rows.", 0 },
	{ "rows_left", "rows_left", "New ids that fit under the limit on rows.", 0 },
	{ "full_ratio", "percent_full", "The part of the limit on rows that is taken.", 100 },
	{ "free_rows", "free_rows", "Erased rows that wait for reuse.", 0 },
	{ "held_rows", "held_rows", "Free rows that wait to be released.", 0 },
	{ "memory_bytes", "bytes", "Memory that the map takes, shared by all processes.", 0 },
	{ "huge_page_bytes", "huge_bytes", "The part of that memory in huge pages.", 0 },
	{ "resizes_total", "resizes", "Resizes completed.", 0 },
	{ "resizing", "resizing", "Whether a resize is under way.", 0 },
	{ "evictions_total", "evictions", "Ids evicted.", 0 },
	{ "lookups_total", "lookups", "Ids looked up, by the workers that report.", 0 },
	{ "unknown_lookups_total", "unknown_lookups", "Those of them that were not in the map.",
	  0 },
	{ "writer_stopped", "writer_stopped", "Whether a stopped writer delays the others.", 0 },
	{ "admit_late_ratio", "admit_late_percent",
	  "The part of the ids waiting for a row that came back after the sketch forgot them.",
	  100 },
	{ "sealed", "sealed", "Whether the map refuses all writes.", 0 },
	{ "incomplete", "incomplete",
	  "Whether a delta, a restore or an import is running or was killed.", 0 },
	{ "replica", "replica", "Whether the map takes only deltas.", 0 },
	{ "feed_connected", "connected", "Whether its publisher or follower reaches Redis.", 0 },
	{ "feed_lag_seconds", "lag_ms", "How far its stream, or this replica, is behind.", 1000 },
};

static int add_map(void *maps, const char *name, const char *path)
{
	struct handle handle;
	int err = try_open_handle(&handle, path, O_RDONLY), failed;
	json_t *entry;

	if (err == -ENOENT)
		return 0;
	entry = err ? json_object() : stats_to_json(&handle);
	rowmap_close(handle.map);
	failed = json_object_set_new(entry, "map", bytes_to_json(name));
	failed |= json_object_set_new(entry, "path", bytes_to_json(path));
	failed |= json_object_set_new(entry, "up", json_boolean(!err));
	failed |= json_object_set_new(entry, "info", err ? json_null() : json_true());
	if (!err)
		failed |= json_object_set_new(
			entry, "writer_stopped",
			json_boolean(json_is_true(json_object_get(entry, "holder_stopped"))));
	return json_array_append_new(maps, entry) || failed ? -ENOMEM : 0;
}

static void print_label(const char *at)
{
	for (;; at++) {
		const size_t plain = strcspn(at, "\\\"\n");

		print_text((struct text){ at, plain });
		at += plain;
		if (!*at)
			return;
		printf("\\%c", *at == '\n' ? 'n' : *at);
	}
}

static void print_series(const char *name, const json_t *entry, const char *const *labels)
{
	printf("rowmap_%s", name);
	for (size_t i = 0; labels[i]; i++) {
		printf("%c%s=\"", i ? ',' : '{', labels[i]);
		print_label(json_string_value(json_object_get(entry, labels[i])));
		putchar('"');
	}
	fputs("} ", stdout);
}

static void print_metric(const struct metric *metric, const json_t *maps)
{
	static const char *const few[] = { "map", "path", NULL };
	static const char *const all[] = {
		"map", "path", "backend", "keys", "layout", "uuid", "role", NULL,
	};
	const char *name = metric->name;
	const json_t *entry;
	size_t i;

	printf("# HELP rowmap_%s %s\n# TYPE rowmap_%s %s\n", name, metric->help, name,
	       strstr(name, "_total") ? "counter" : "gauge");
	json_array_foreach(maps, i, entry) {
		const json_t *value = json_object_get(entry, metric->member);
		double number = json_is_true(value) ? 1 : json_number_value(value);

		if (!value || json_is_null(value))
			continue;
		print_series(name, entry, strcmp(name, "info") ? few : all);
		printf(metric->unit ? "%.15g\n" : "%.0f\n",
		       metric->unit ? number / metric->unit : number);
	}
}

/* Prometheus's text format wants each metric's samples together, so the maps are read first. */
static int run_metrics(int argc, char **argv)
{
	json_t *maps;
	int err;

	plain_operands(argc, argv, 0, 0, NULL);
	maps = json_array();
	err = rowmap_list(add_map, maps);
	for (size_t i = 0; !err && i < ARRAY_SIZE(metrics); i++)
		print_metric(&metrics[i], maps);
	json_decref(maps);
	return err ? fail_list(err) : flush_output();
}

const struct command metrics_command = {
	.name = "metrics",
	.synopsis = "",
	.summary = "Print every map's figures for Prometheus",
	.help = "Looks where 'rowmap list' does. Send the output to node_exporter's textfile collector.\n",
	.run = run_metrics,
};

/* Chance passes this, with the 63 degrees of freedom of 64 ranges, about once in a million. */
#define UNEVEN_CHI_SQUARE 131
/* The chi-square test needs about five ids a range. */
#define FEWEST_TO_JUDGE (5.0 * ROWMAP_SPREAD_BINS)

struct spread {
	uint64_t least;
	uint64_t most;
	double chi_square;
	const char *verdict;
};

static uint64_t sum(const uint64_t *counts, size_t n)
{
	uint64_t total = 0;

	while (n--)
		total += counts[n];
	return total;
}

static struct spread measure_spread(const uint64_t *counts)
{
	double total = (double)sum(counts, ROWMAP_SPREAD_BINS), mean = total / ROWMAP_SPREAD_BINS;
	struct spread spread = { .least = UINT64_MAX };

	for (size_t i = 0; i < ROWMAP_SPREAD_BINS; i++) {
		double excess = (double)counts[i] - mean;

		if (counts[i] < spread.least)
			spread.least = counts[i];
		if (counts[i] > spread.most)
			spread.most = counts[i];
		if (mean > 0)
			spread.chi_square += excess * excess / mean;
	}
	if (total < FEWEST_TO_JUDGE)
		spread.verdict = "too few ids to judge";
	else
		spread.verdict = spread.chi_square < UNEVEN_CHI_SQUARE ? "even" : "uneven";
	return spread;
}

static void print_probes(const uint64_t *probes)
{
	uint64_t total = sum(probes, ROWMAP_PROBE_BINS);
	size_t bins = ROWMAP_PROBE_BINS;

	while (bins && !probes[bins - 1])
		bins--;
	if (bins)
		puts("\nprobe length, in buckets:");
	for (size_t i = 0; i < bins; i++) {
		struct shown bar = show_bar(probes[i], total, 40);

		printf("%4zu%c %10" PRIu64 " %6.2f%%%s%s\n", i + 1,
		       i + 1 == ROWMAP_PROBE_BINS ? '+' : ' ', probes[i],
		       100 * (double)probes[i] / (double)total, *bar.s ? "  " : "", bar.s);
	}
}

static void print_report(const char *name, bool ok, const struct rowmap_report *report)
{
	struct spread spread = measure_spread(report->spread);

	printf("%s: %s\n", show(name).s, ok ? "ok" : "damaged");
	for (int i = 0; i < ROWMAP_FAULT_KINDS; i++)
		if (report->faults[i])
			printf("fault: %" PRIu64 " %s\n", report->faults[i], rowmap_fault_name(i));
	printf("ids: %" PRIu64 "\nslots: %" PRIu64 "\nerased slots: %" PRIu64 "\nrepairs: %" PRIu64
	       "\n",
	       report->ids, report->slots, report->erased_slots, report->repairs);
	print_probes(report->probes);
	printf("\nspread: %s\n  %" PRIu64 " to %" PRIu64
	       " ids in each of %d equal ranges of the hash; chi-square %.1f, where random gives about %d\n",
	       spread.verdict, spread.least, spread.most, ROWMAP_SPREAD_BINS, spread.chi_square,
	       ROWMAP_SPREAD_BINS - 1);
}

static json_t *counts_to_json(const uint64_t *counts, size_t n)
{
	json_t *array = json_array();

	for (size_t i = 0; i < n; i++)
		json_array_append_new(array, count_to_json(counts[i]));
	return array;
}

static json_t *report_to_json(const char *path, bool ok, const struct rowmap_report *report)
{
	struct spread spread = measure_spread(report->spread);
	json_t *faults = json_array();

	for (int i = 0; i < ROWMAP_FAULT_KINDS; i++)
		if (report->faults[i])
			json_array_append_new(faults,
					      json_pack("{ssso}", "fault", rowmap_fault_name(i),
							"count", count_to_json(report->faults[i])));
	/* clang-format off */
	return json_pack("{so sb so so so so so so s{ss sf so}}",
			 "path", bytes_to_json(path),
			 "ok", ok,
			 "faults", faults,
			 "ids", count_to_json(report->ids),
			 "slots", count_to_json(report->slots),
			 "erased_slots", count_to_json(report->erased_slots),
			 "repairs", count_to_json(report->repairs),
			 "probes", counts_to_json(report->probes, ROWMAP_PROBE_BINS),
			 "spread",
				"verdict", spread.verdict,
				"chi_square", spread.chi_square,
				"counts", counts_to_json(report->spread, ROWMAP_SPREAD_BINS));
	/* clang-format on */
}

static int run_check(int argc, char **argv)
{
	struct rowmap_report report = { .struct_size = sizeof(report) };
	bool json = false;
	const char *name = plain_operands(argc, argv, 1, 1, &json)[0];
	const struct handle *handle = command_map(name, O_RDWR);
	int err = rowmap_check(handle->map, &report), status = EXIT_SUCCESS;

	if (err && err != -EUCLEAN)
		status = fail_map("check", name, err);
	else if (json)
		status = print_json(report_to_json(handle->stats.path, !err, &report));
	else
		print_report(name, !err, &report);
	if (err == -EUCLEAN)
		status = fail("%s", explain(name, ROWMAP_BACKEND_AUTO, err).s);
	return status;
}

const struct command check_command = {
	.name = "check",
	.synopsis = "NAME [--json]",
	.summary = "Verify a map, and show how well its ids are placed",
	.help = "Prints the verdict, each fault, the histogram of probe lengths and how evenly the ids\n"
		"spread. Writers wait meanwhile, so it needs write permission. A fault gives status 1.\n\n"
		"  --json   print one JSON object\n",
	.run = run_check,
};
