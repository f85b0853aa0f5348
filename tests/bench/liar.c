// SPDX-License-Identifier: MIT
/* Linked into the benchmark in front of rowmap_lookup(), to get one row of each batch wrong. */
#include <rowmap.h>

typeof(rowmap_lookup) real_lookup __asm__("__real_rowmap_lookup");
typeof(rowmap_lookup) lying_lookup __asm__("__wrap_rowmap_lookup");

ssize_t lying_lookup(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows)
{
	ssize_t found = real_lookup(map, ids, n, rows);

	if (n)
		rows[n - 1] ^= 1;
	return found;
}
