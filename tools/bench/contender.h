/* SPDX-License-Identifier: MIT */
/* What the benchmark needs of anything that it times: rowmap, a peer, or a limit. */
#ifndef BENCH_CONTENDER_H
#define BENCH_CONTENDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

enum trait {
	TRAIT_SHARED = 1 << 0, /* by processes */
	TRAIT_CONCURRENT = 1 << 1, /* lookups may run beside a writer */
	TRAIT_FIXED = 1 << 2, /* cannot grow */
	TRAIT_LIMIT = 1 << 3, /* only reads memory, and gives no answers */
};

struct table_spec {
	uint64_t capacity; /* 0 to grow from the default */
	uint64_t bytes; /* for a limit to read from */
	bool concurrent; /* where safety for concurrent use is an option, turn it on */
	bool counts; /* this and the next are for the library only */
	unsigned int evict; /* enum rowmap_evict, once the capacity is used up */
};

struct contender {
	unsigned int traits;
	void *(*create)(const struct table_spec *spec);
	void (*destroy)(void *table);
	ssize_t (*lookup)(void *table, const uint64_t *ids, size_t n, int32_t *rows);
	/* With one writer, new ids get the rows 0, 1, 2 ... */
	ssize_t (*assign)(void *table, const uint64_t *ids, size_t n, int32_t *rows);
	/* Optional: ways to prefetch. Each measurement tries them all and keeps the fastest. */
	unsigned int settings;
	void (*tune)(void *table, unsigned int setting);
};

/* Zeroed memory that asks for huge pages. Exits if there is none. */
void *huge_alloc(size_t bytes);
void huge_free(void *memory, size_t bytes);

extern const struct contender rowmap_contender, separate_contender, avx512_contender;
extern const struct contender one_line_contender, std_contender;
extern const struct contender abseil_contender, boost_contender, cuckoo_contender, dpdk_contender;
/* Separate, then packed. They are in tests/bench/module/, which may include the core. */
extern const struct contender module_contenders[2];

#ifdef __cplusplus
}
#endif

#endif
