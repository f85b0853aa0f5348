// SPDX-License-Identifier: MIT
/*
 * What memory allows: a prefetched read of one random cache line for each id. The ids are random
 * already, so nothing is hashed, and nothing is compared.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "../contender.h"

#define SETTINGS 8 /* 16 to 128 ids ahead, into L1 or L2 */
#define INLINE static inline __attribute__((always_inline))

struct line {
	int32_t words[16];
};

struct limit {
	struct line *lines;
	uint64_t count;
	size_t ahead;
	bool to_l1;
};

static void *create(const struct table_spec *spec)
{
	struct limit *limit = calloc(1, sizeof(*limit));

	if (!limit)
		err(1, "creating a limit");
	limit->count = spec->bytes / sizeof(struct line);
	limit->lines = huge_alloc(limit->count * sizeof(struct line));
	/* Memory that was never written is all one page of zeros. */
	memset(limit->lines, 1, limit->count * sizeof(struct line));
	return limit;
}

static void destroy(void *table)
{
	struct limit *limit = table;

	huge_free(limit->lines, limit->count * sizeof(struct line));
	free(limit);
}

static void tune(void *table, unsigned int setting)
{
	struct limit *limit = table;

	limit->ahead = 16UL << setting / 2;
	limit->to_l1 = setting % 2;
}

INLINE const int32_t *word_of(struct limit limit, uint64_t id)
{
	return limit.lines[(uint32_t)id * limit.count >> 32].words;
}

INLINE void read_lines(struct limit limit, const uint64_t *ids, size_t n, int32_t *rows, bool to_l1)
{
	for (size_t i = 0; i < n; i++) {
		const int32_t *later = word_of(limit, ids[MIN(i + limit.ahead, n - 1)]);

		if (to_l1)
			__builtin_prefetch(later, 0, 3);
		else
			__builtin_prefetch(later, 0, 1);
		rows[i] = *word_of(limit, ids[i]);
	}
}

static ssize_t lookup(void *table, const uint64_t *ids, size_t n, int32_t *rows)
{
	const struct limit *limit = table;

	if (limit->to_l1)
		read_lines(*limit, ids, n, rows, true);
	else
		read_lines(*limit, ids, n, rows, false);
	return 0;
}

const struct contender one_line_contender = {
	.traits = TRAIT_LIMIT,
	.create = create,
	.destroy = destroy,
	.lookup = lookup,
	.settings = SETTINGS,
	.tune = tune,
};
