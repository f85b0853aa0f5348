/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROWMAP_TESTS_SERVING_H
#define ROWMAP_TESTS_SERVING_H

#include <sys/mman.h>

#include "harness.h"

#define SIZED(type, ...) (&(struct type){ .size = sizeof(struct type), __VA_ARGS__ })
#define BATCH(...) SIZED(rowmap_batch, __VA_ARGS__)
#define BAGS(...) SIZED(rowmap_bags, __VA_ARGS__)
#define LOAD(...) SIZED(rowmap_load_options, __VA_ARGS__)
#define ROWS(...) ((const int32_t[]){ __VA_ARGS__ })

/* A snapshot or a delta in memory. */
struct saved {
	int fd;
	struct rowmap_snapshot info;
};

static inline struct saved save(struct rowmap *map, const struct saved *since)
{
	struct saved s = { memfd_create("saved", 0), { .struct_size = sizeof(s.info) } };

	REQUIRE(!rowmap_save_fd(map, s.fd,
				SIZED(rowmap_save_options, .since = since ? &since->info : NULL),
				&s.info));
	return s;
}

static inline struct rowmap *load(const char *name, const struct saved *s, uint32_t flags)
{
	struct rowmap *map;

	REQUIRE(!rowmap_load_fd(name, s->fd, LOAD(.flags = flags), &map));
	return map;
}

static inline const float *vector_of(struct rowmap *map, int32_t row)
{
	struct rowmap_matrix m;

	REQUIRE(rowmap_vectors(map, &m) >= 0 && (size_t)row < m.rows);
	return m.data + row * m.stride;
}

/* Change one value of a row's vector. */
static inline void set_value(struct rowmap *map, int32_t row, size_t index, float value)
{
	static float vector[ROWMAP_MAX_DIM];

	REQUIRE(!rowmap_get_vectors(map, &row, 1, vector));
	vector[index] = value;
	REQUIRE(!rowmap_set_vectors(map, &row, 1, vector));
}

static inline uint64_t count_of(struct rowmap *map, int32_t row)
{
	struct rowmap_usage usage;

	REQUIRE(!rowmap_usage(map, &row, 1, &usage));
	return usage.count;
}

#endif
