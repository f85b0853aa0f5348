// SPDX-License-Identifier: MIT
/* Ids with structure, which a weak hash would pile up, beside random ones. */
#include "../bench.h"

void patterns_suite(uint64_t n)
{
	struct stream streams[PATTERNS];
	struct table tables[PATTERNS];
	struct lane lanes[PATTERNS];

	heading(n, "Patterns", "Million present ids a second, asked for in random order.");
	for (enum pattern i = 0; i < PATTERNS; i++) {
		streams[i] = stream_of(WORKLOAD_PRESENT, i, n);
		tables[i] = table_create(subject(), (struct table_spec){ 0 });
		table_fill(&tables[i], i, n);
		lanes[i] = (struct lane){ &tables[i], &streams[i], BLOCK, false, 0 };
	}
	race(lanes, PATTERNS);
	columns("ids", BIT(subject()));
	for (enum pattern i = 0; i < PATTERNS; i++) {
		figure(lanes[i].rate, "%s", pattern_names[i]);
		stream_free(&streams[i]);
		table_destroy(&tables[i]);
	}
}
