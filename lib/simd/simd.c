// SPDX-License-Identifier: MIT
#include "simd.h"

#define BIT(m, b) ((u64)((m) >> (b)&1) * (b) << 8 * __builtin_popcount((m) & ((1 << (b)) - 1)))
#define BITS(m) (BIT(m, 1) | BIT(m, 2) | BIT(m, 3) | BIT(m, 4) | BIT(m, 5) | BIT(m, 6) | BIT(m, 7))
const u64 rm_set_bits[] = { RM_FOR_256(BITS) };

/* The versions that this processor can run, best first. Returns how many. */
static int usable_lookups(const struct rm_lookup *list[static 4])
{
	int n = 0;

#ifdef __x86_64__
	__builtin_cpu_init();
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
	    __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt")) {
		if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
		    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
			list[n++] = &rm_lookup_avx512;
		list[n++] = &rm_lookup_avx2;
	}
	list[n++] = &rm_lookup_sse2;
#elif defined(__AARCH64EL__)
	list[n++] = &rm_lookup_neon;
#endif
	list[n++] = &rm_lookup_portable;
	return n;
}

const struct rm_lookup *rm_find_lookup(const char *name)
{
	const struct rm_lookup *list[4];
	int i, n = usable_lookups(list);

	for (i = 0; i < n; i++)
		if (!name || !strcmp(list[i]->name, name))
			return list[i];
	return NULL;
}
