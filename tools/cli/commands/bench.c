// SPDX-License-Identifier: MIT
/* The short benchmark: one thread, a map of its own, and no peers. */
#include <errno.h>
#include <math.h>
#include <sys/param.h>
#include <unistd.h>

#include "../../bench/measure.h"
#include "base/args.h"
#include "base/error.h"

#define ROUNDS 3 /* counted, after one that is discarded */
#define SECONDS 0.03
#define DEPTH 16

enum via {
	DIRECT,
	RING,
	VIAS
};

static const struct {
	enum workload workload;
	size_t batch;
} lookups[] = {
	{ WORKLOAD_PRESENT, 1 },  { WORKLOAD_PRESENT, 1024 }, { WORKLOAD_PRESENT, BLOCK },
	{ WORKLOAD_ZIPF, BLOCK }, { WORKLOAD_CRITEO, BLOCK }, { WORKLOAD_ABSENT, BLOCK },
};

struct bench {
	uint64_t ids;
	enum rowmap_backend backend;
	char name[32];
	struct rowmap *map;
	struct rowmap_ring *ring;
	bool assigning;
	size_t batch;
	json_t *results;
};

static ssize_t call_direct(void *arg, const uint64_t *ids, size_t n, int32_t *rows)
{
	const struct bench *bench = arg;

	return (bench->assigning ? rowmap_assign : rowmap_lookup)(bench->map, ids, n, rows);
}

/* Cut @ids into batches, and submit up to DEPTH of them at a time. */
static ssize_t call_ring(void *arg, const uint64_t *ids, size_t n, int32_t *rows)
{
	const struct bench *bench = arg;
	struct rowmap_completion done[DEPTH];
	ssize_t ret = 0;

	for (size_t i = 0; i < n && ret >= 0; i += bench->batch)
		ret = (bench->assigning ? rowmap_ring_prep_assign : rowmap_ring_prep_lookup)(
			bench->ring, ids + i, MIN(bench->batch, n - i), rows + i, NULL);
	if (ret >= 0)
		ret = rowmap_ring_submit(bench->ring);
	if (ret >= 0)
		ret = rowmap_ring_reap(bench->ring, done, DEPTH, DEPTH);
	for (ssize_t i = 0; i < ret; i++)
		if (done[i].result < 0)
			return done[i].result;
	return ret;
}

static struct probe probe_for(struct bench *bench, enum via via)
{
	if (via == DIRECT)
		return (struct probe){ call_direct, bench, bench->batch, false };
	return (struct probe){ call_ring, bench, MIN(bench->batch * DEPTH, BLOCK), false };
}

static void drop_map(struct bench *bench)
{
	rowmap_ring_destroy(bench->ring);
	rowmap_close(bench->map);
	bench->ring = NULL;
	bench->map = NULL;
}

static int fresh_map(struct bench *bench)
{
	struct rowmap_options opts = { .size = sizeof(opts),
				       .backend = bench->backend,
				       .mode = 0600 };
	struct rowmap_ring_options ring_opts = { .size = sizeof(ring_opts), .depth = DEPTH };
	struct rowmap_stats stats = { .struct_size = sizeof(stats) };
	int err;

	drop_map(bench);
	err = rowmap_create(bench->name, &opts, &bench->map);
	if (err)
		return fail_create(bench->name, bench->backend, err);
	/* Without a name, the map goes with this process, however that ends. */
	err = rowmap_stat(bench->map, &stats);
	if (!err)
		err = rowmap_destroy(stats.path);
	if (!err)
		err = rowmap_ring_create(bench->map, &ring_opts, &bench->ring);
	return err ? fail_map("prepare", bench->name, err) : EXIT_SUCCESS;
}

/* One measurement: of @stream's lookups or, if that is NULL, of filling a fresh map. */
static int measure(struct bench *bench, enum via via, struct stream *stream, double *rate)
{
	struct probe probe = probe_for(bench, via);
	struct timing timing;

	bench->assigning = !stream;
	if (!stream && fresh_map(bench))
		return EXIT_FAILURE;
	timing = stream ? time_lookups(&probe, stream, SECONDS) :
			  time_sequence(&probe, PATTERN_RANDOM, 0, bench->ids);
	if (timing.err)
		return fail("cannot measure a map of %" PRIu64 " ids: %s%s", bench->ids,
			    rowmap_strerror(timing.err),
			    timing.err == -ENOSPC || timing.err == -ENOMEM ? " (try fewer --ids)" :
									     "");
	if (timing.wrong)
		return fail("the map gave %" PRIu64 " wrong answers", timing.wrong);
	*rate = rate_of(timing) * 1e6;
	return EXIT_SUCCESS;
}

static int add_result(struct bench *bench, const char *work, size_t batch, struct stream *stream)
{
	double rates[VIAS][ROUNDS + 1];

	bench->batch = batch;
	for (int round = 0; round <= ROUNDS; round++)
		for (enum via via = DIRECT; via < VIAS; via++)
			if (measure(bench, via, stream, &rates[via][round]))
				return EXIT_FAILURE;
	if (json_array_append_new(bench->results,
				  json_pack("{ss sI sI sI}", "work", work, "batch",
					    (json_int_t)batch, "direct",
					    llround(median(rates[DIRECT] + 1, ROUNDS)), "ring",
					    llround(median(rates[RING] + 1, ROUNDS)))))
		return fail("out of memory");
	return EXIT_SUCCESS;
}

static int measure_all(struct bench *bench)
{
	int status = add_result(bench, "new", BLOCK, NULL);

	for (size_t i = 0; !status && i < ARRAY_SIZE(lookups); i++) {
		struct stream stream;

		if (stream_init(&stream, lookups[i].workload, PATTERN_RANDOM, bench->ids))
			return fail("out of memory (try fewer --ids)");
		status = add_result(bench, workload_names[lookups[i].workload], lookups[i].batch,
				    &stream);
		stream_free(&stream);
	}
	return status;
}

static double member(const json_t *result, const char *name)
{
	return json_number_value(json_object_get(result, name));
}

static int report(const struct bench *bench, bool json)
{
	struct rowmap_stats stats = { .struct_size = sizeof(stats) };
	int uring = rowmap_ring_is_uring(bench->ring), err = rowmap_stat(bench->map, &stats);
	json_t *result;
	size_t i;

	if (err)
		return fail_map("describe", bench->name, err);
	if (json)
		return print_json(json_pack(
			"{ss ss sb so so so sO}", "backend", backend_names[stats.backend], "simd",
			stats.simd, "io_uring", uring, "ids", count_to_json(stats.size), "bytes",
			count_to_json(stats.bytes), "huge_bytes", count_to_json(stats.huge_bytes),
			"ids_per_second", bench->results));

	printf("%" PRIu64 " ids on %s: %s, %s in huge pages\n", stats.size,
	       backend_names[stats.backend], show_bytes(stats.bytes).s,
	       show_bytes(stats.huge_bytes).s);
	printf("Direct lookups use %s; the ring %s.\n\n", stats.simd,
	       uring ? "uses io_uring" : "runs its batches in the caller");
	printf("Million ids a second, by one thread\n%-8s %6s %9s %9s\n", "ids", "batch", "direct",
	       "ring");
	json_array_foreach(bench->results, i, result)
		printf("%-8s %6.0f %9.1f %9.1f\n",
		       json_string_value(json_object_get(result, "work")), member(result, "batch"),
		       member(result, "direct") * 1e-6, member(result, "ring") * 1e-6);
	return EXIT_SUCCESS;
}

static int run_bench(int argc, char **argv)
{
	const struct option *options =
		OPTIONS(VALUE("ids", 'n'), VALUE("backend", 'b'), FLAG("json", 'j'));
	struct bench bench = { .ids = 1000000 };
	bool json = false;
	int option, status;

	while ((option = next_option(argc, argv, options)) != -1) {
		if (option == 'n')
			bench.ids = number_argument("--ids", optarg, MIN_IDS, ROWMAP_MAX_ROWS);
		else if (option == 'b')
			bench.backend = choice_argument("--backend", optarg, backend_names);
		else
			json = true;
	}
	operands(argc, argv, 0, 0);

	snprintf(bench.name, sizeof(bench.name), "bench-%d", getpid());
	bench.results = json_array();
	status = measure_all(&bench);
	if (!status)
		status = report(&bench, json);
	json_decref(bench.results);
	drop_map(&bench);
	return status;
}

const struct command bench_command = {
	.name = "bench",
	.synopsis = "[--ids N] [--backend kernel|shm] [--json]",
	.summary = "Measure this machine's speed",
	.help = "Grows a temporary map from empty, then looks up uniform, Zipf, Criteo-shaped and absent\n"
		"ids, directly and through a ring. Every answer is checked.\n\n"
		"  --ids N                the map's size, at up to 70 bytes an id as it grows (1000000)\n"
		"  --backend kernel|shm   the module where it is loaded, else shm\n"
		"  --json                 print one JSON object, with rates in ids a second\n",
	.run = run_bench,
};
