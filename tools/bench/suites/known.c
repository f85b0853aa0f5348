// SPDX-License-Identifier: MIT
/* An assign of ids that are all present, which should cost about as much as their lookup. */
#include "../bench.h"

static void measure(const struct table *plain, const struct table *counted, enum workload workload,
		    uint64_t n)
{
	struct stream stream = stream_of(workload, PATTERN_RANDOM, n);

	for (size_t i = 0; i < chosen_batches()->n; i++) {
		size_t batch = chosen_batches()->values[i];
		struct lane lanes[] = { { plain, &stream, batch, false, 0 },
					{ plain, &stream, batch, true, 0 },
					{ counted, &stream, batch, true, 0 } };

		race(lanes, ARRAY_SIZE(lanes));
		figure(lanes[0].rate, "%s, %zu: lookup", workload_names[workload], batch);
		figure(lanes[1].rate, "  assign (%.2f of it)", lanes[1].rate / lanes[0].rate);
		figure(lanes[2].rate, "  with counts (%.2f of it)", lanes[2].rate / lanes[0].rate);
	}
	stream_free(&stream);
}

void known_suite(uint64_t n)
{
	struct table plain = table_build(subject(), (struct table_spec){ 0 }, n, NULL);
	struct table counted =
		table_build(subject(), (struct table_spec){ .counts = true }, n, NULL);

	heading(n, "Assigns of present ids", "Million ids a second, by one thread.");
	columns("ids, batch: call", BIT(subject()));
	for (enum workload workload = 0; workload < WORKLOADS; workload++)
		if (options.workloads & BIT(workload) && workload != WORKLOAD_ABSENT)
			measure(&plain, &counted, workload, n);
	table_destroy(&plain);
	table_destroy(&counted);
}
