// SPDX-License-Identifier: MIT
/*
 * DPDK's rte_hash, with bulk lookups and CRC hashing. A key's position is its row, so no value is
 * stored. Each table has a heap of its own in transparent huge pages, so none need be reserved.
 */
#include <err.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include <rte_config.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_hash.h>
#include <rte_hash_crc.h>
#include <rte_malloc.h>

#include "../contender.h"

#define BULK RTE_HASH_LOOKUP_BULK_MAX

struct dpdk_table {
	struct rte_hash *hash;
	void *heap;
	size_t heap_bytes;
	char name[RTE_HASH_NAMESIZE];
};

static void check(bool good, const char *what)
{
	if (!good)
		errx(1, "DPDK: %s: %s", what, rte_strerror(rte_errno));
}

static int remove_entry(const char *path, const struct stat *stat, int type, struct FTW *place)
{
	(void)stat;
	(void)type;
	(void)place;
	return remove(path);
}

/* No devices, sockets or shared files. DPDK refuses --in-memory beside --no-huge. */
static void start_runtime(void)
{
	static char *args[] = { "rowmap-bench",	  "--no-huge",	    "--no-pci",
				"--no-shconf",	  "--no-telemetry", "--no-hpet",
				"--iova-mode=va", "-m16",	    "--log-level=error" };
	char scratch[] = P_tmpdir "/rowmap-bench.XXXXXX";
	cpu_set_t allowed;

	/* It makes directories for its shared files even when there are to be none. */
	if (!mkdtemp(scratch) || setenv("RUNTIME_DIRECTORY", scratch, 1))
		err(1, "%s", scratch);
	/* It pins its caller to one processor, which the workers would inherit. */
	sched_getaffinity(0, sizeof(allowed), &allowed);
	check(rte_eal_init(RTE_DIM(args), args) >= 0, "starting");
	sched_setaffinity(0, sizeof(allowed), &allowed);
	nftw(scratch, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static hash_sig_t hash_id(uint64_t id)
{
	return rte_hash_crc_8byte(id, 0);
}

static hash_sig_t hash_key(const void *key, uint32_t length, uint32_t seed)
{
	(void)length;
	(void)seed;
	return hash_id(*(const uint64_t *)key);
}

/* It would call memcmp() for keys of this length. */
static int keys_differ(const void *a, const void *b, size_t length)
{
	(void)length;
	return *(const uint64_t *)a != *(const uint64_t *)b;
}

/* DPDK clears all of a heap, so any excess would count against its time and its memory. */
static size_t heap_bytes(size_t entries)
{
	size_t buckets = 8 * rte_align64pow2(entries), keys = 16 * (entries + 1);
	size_t free_ring = 4 * rte_align64pow2(entries + 1), headers = 64 << 10;

	return RTE_ALIGN_CEIL(buckets + keys + free_ring + headers, RTE_PGSIZE_2M);
}

static void *create(const struct table_spec *spec)
{
	static unsigned int tables;
	struct dpdk_table *table = malloc(sizeof(*table));
	struct rte_hash_parameters parameters = {
		/* Insertions start to fail at a load of about 0.95. */
		.entries = spec->capacity + spec->capacity / 10,
		.key_len = sizeof(uint64_t),
		.hash_func = hash_key,
		.extra_flag = spec->concurrent ? RTE_HASH_EXTRA_FLAGS_RW_CONCURRENCY_LF : 0,
	};

	if (!table)
		err(1, "DPDK");
	if (!tables)
		start_runtime();
	snprintf(table->name, sizeof(table->name), "bench%u", tables++);
	table->heap_bytes = heap_bytes(parameters.entries);
	table->heap = huge_alloc(table->heap_bytes);
	check(!rte_malloc_heap_create(table->name), "creating a heap");
	check(!rte_malloc_heap_memory_add(table->name, table->heap, table->heap_bytes, NULL, 0,
					  RTE_PGSIZE_2M),
	      "filling a heap");

	parameters.name = table->name;
	parameters.socket_id = rte_malloc_heap_get_socket(table->name);
	table->hash = rte_hash_create(&parameters);
	check(table->hash, "creating a table");
	rte_hash_set_cmp_func(table->hash, keys_differ);
	return table;
}

static void destroy(void *arg)
{
	struct dpdk_table *table = arg;

	rte_hash_free(table->hash);
	check(!rte_malloc_heap_memory_remove(table->name, table->heap, table->heap_bytes),
	      "emptying a heap");
	check(!rte_malloc_heap_destroy(table->name), "destroying a heap");
	huge_free(table->heap, table->heap_bytes);
	free(table);
}

static void lookup_bulk(const struct rte_hash *hash, const uint64_t *ids, size_t n, int32_t *rows)
{
	const void *keys[BULK];
	hash_sig_t hashes[BULK];

	for (size_t i = 0; i < n; i++) {
		keys[i] = &ids[i];
		hashes[i] = hash_id(ids[i]);
	}
	if (n == 1)
		*rows = rte_hash_lookup_with_hash(hash, ids, *hashes);
	else
		rte_hash_lookup_with_hash_bulk(hash, keys, hashes, n, rows);
	for (size_t i = 0; i < n; i++)
		rows[i] = MAX(rows[i], -1);
}

static ssize_t lookup(void *arg, const uint64_t *ids, size_t n, int32_t *rows)
{
	const struct dpdk_table *table = arg;

	for (size_t i = 0; i < n; i += BULK)
		lookup_bulk(table->hash, ids + i, MIN(BULK, n - i), rows + i);
	return 0;
}

/* Insertion has no bulk form, but a bulk lookup first brings the buckets into the cache. */
static ssize_t assign(void *arg, const uint64_t *ids, size_t n, int32_t *rows)
{
	const struct dpdk_table *table = arg;

	for (size_t i = 0; i < n; i++) {
		if (i % BULK == 0)
			lookup_bulk(table->hash, ids + i, MIN(BULK, n - i), rows + i);
		if (rows[i] < 0)
			rows[i] = rte_hash_add_key_with_hash(table->hash, &ids[i], hash_id(ids[i]));
		if (rows[i] < 0)
			return rows[i];
	}
	return 0;
}

const struct contender dpdk_contender = {
	.traits = TRAIT_CONCURRENT | TRAIT_FIXED,
	.create = create,
	.destroy = destroy,
	.lookup = lookup,
	.assign = assign,
};
