// SPDX-License-Identifier: MIT
/* rowmap as a contender, through its public calls. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "bench.h"

#define LOAD_AT_CAPACITY 0.8

/* Closing a handle is what finishes a resize, so a second one has to outlive it. */
struct handles {
	struct rowmap *writer;
	struct rowmap *reader;
};

ssize_t must(ssize_t ret, const char *what)
{
	if (ret < 0)
		errx(1, "%s: %s", what, rowmap_strerror((int)ret));
	return ret;
}

static void *create(const struct table_spec *spec, uint32_t layout, const char *simd)
{
	struct rowmap_options opts = {
		.size = sizeof(opts),
		.capacity = spec->capacity,
		.max_rows = spec->evict ? spec->capacity : 0,
		.flags = spec->counts ? ROWMAP_COUNTS : 0,
		.layout = layout,
		.mode = 0600,
		.evict = spec->evict,
	};
	struct handles *handles = malloc(sizeof(*handles));
	char name[32];
	int ret;

	if (!handles)
		err(1, "creating a map");
	snprintf(name, sizeof(name), "bench-%d", getpid());
	must(rowmap_create(name, &opts, &handles->writer), "creating a map");
	ret = rowmap_open(name, O_RDWR, &handles->reader);
	/* Without a name, the map goes with this process, however that ends. */
	must(rowmap_destroy(name), name);
	must(ret, name);
	if (simd) {
		must(rowmap_set_simd(handles->writer, simd), simd);
		must(rowmap_set_simd(handles->reader, simd), simd);
	}
	return handles;
}

static void *create_default(const struct table_spec *spec)
{
	return create(spec, 0, options.simd);
}

static void *create_separate(const struct table_spec *spec)
{
	return create(spec, ROWMAP_LAYOUT_SEPARATE, options.simd);
}

static void *create_avx512(const struct table_spec *spec)
{
	return create(spec, 0, "avx512");
}

static void destroy(void *table)
{
	struct handles *handles = table;

	rowmap_close(handles->writer);
	rowmap_close(handles->reader);
	free(handles);
}

static ssize_t lookup(void *table, const uint64_t *ids, size_t n, int32_t *rows)
{
	return rowmap_lookup(((struct handles *)table)->reader, ids, n, rows);
}

static ssize_t assign(void *table, const uint64_t *ids, size_t n, int32_t *rows)
{
	struct handles *handles = table;

	return rowmap_assign(handles->writer ? handles->writer : handles->reader, ids, n, rows);
}

bool simd_exists(const char *name)
{
	struct handles *handles = create(&(struct table_spec){ 0 }, 0, NULL);
	bool exists = !rowmap_set_simd(handles->reader, name);

	destroy(handles);
	return exists;
}

struct rowmap *map_of(const struct table *table)
{
	return ((struct handles *)table->impl)->reader;
}

struct rowmap_stats map_stats(const struct table *table)
{
	struct rowmap_stats stats = { .struct_size = sizeof(stats) };

	must(rowmap_stat(map_of(table), &stats), "describing a map");
	return stats;
}

double map_load(const struct table *table)
{
	struct rowmap_stats stats = map_stats(table);

	return LOAD_AT_CAPACITY * (double)stats.size / (double)stats.capacity;
}

void map_settle(struct table *table)
{
	struct handles *handles = table->impl;

	rowmap_close(handles->writer);
	handles->writer = NULL;
}

#define CONTENDER(create_fn)                                                      \
	{                                                                         \
		.traits = TRAIT_SHARED | TRAIT_CONCURRENT, .create = (create_fn), \
		.destroy = destroy, .lookup = lookup, .assign = assign,           \
	}

const struct contender rowmap_contender = CONTENDER(create_default);
const struct contender separate_contender = CONTENDER(create_separate);
const struct contender avx512_contender = CONTENDER(create_avx512);
