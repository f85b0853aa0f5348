// SPDX-License-Identifier: GPL-2.0-only
/* Whom an assign at max_rows evicts: never a hot id while cold ones are left, wherever they lie. */
#include "support/serving.h"

/* Four ids in five are hot. */
enum shape {
	HOT_FIRST,
	HOT_LAST,
	HOT_STRIPES,
	HOT_SCATTERED,
	SHAPES
};

static bool is_hot(enum shape shape, size_t i, size_t n)
{
	switch (shape) {
	case HOT_FIRST:
		return i < n / 5 * 4;
	case HOT_LAST:
		return i >= n / 5;
	case HOT_STRIPES:
		return i / 64 % 5;
	default:
		return nth_id(i) % 5;
	}
}

/* Fill a map that has room for @n ids, evict half of the cold ones, and count the hot ones lost. */
static size_t hot_ids_lost(struct rowmap *map, size_t n, enum shape shape, size_t batch)
{
	const size_t evictions = batch < 10 ? 300 : n / 10;
	uint64_t *hot = nth_ids(0, n), *fresh = nth_ids(n, evictions);
	int32_t *rows = new_rows(n);
	size_t count = 0;

	REQUIRE(assign_range(map, 0, n) == (ssize_t)n);
	for (size_t i = 0; i < n; i++)
		if (is_hot(shape, i, n))
			hot[count++] = hot[i];
	/* Young, recent and frequent, and in the rows that they had. */
	REQUIRE(rowmap_erase(map, hot, count) == (ssize_t)count &&
		rowmap_assign(map, hot, count, rows) == (ssize_t)count &&
		rowmap_touch(map, hot, count) == (ssize_t)count);
	for (size_t i = 0; i < evictions; i += batch) {
		const size_t now = batch < evictions - i ? batch : evictions - i;

		REQUIRE(rowmap_assign(map, fresh + i, now, rows) == (ssize_t)now);
	}
	REQUIRE(stats_of(map).evictions == evictions && !rowmap_check(map, NULL));
	count -= rowmap_find(map, hot, count, rows);
	rowmap_close(map);
	return count;
}

MAP_FIXTURE(victims);

FIXTURE_VARIANT(victims)
{
	enum rowmap_evict policy;
};

FIXTURE_VARIANT_ADD(victims, lru){ ROWMAP_EVICT_LRU };
FIXTURE_VARIANT_ADD(victims, lfu){ ROWMAP_EVICT_LFU };
FIXTURE_VARIANT_ADD(victims, age){ ROWMAP_EVICT_AGE };

#define FULL_MAP(...) \
	create_map("m", OPTIONS(.evict = variant->policy, .flags = ROWMAP_UNNAMED, __VA_ARGS__))

static const size_t batches[] = { 1, 20, 123, 3000 };

/* The larger sizes are among those where a sample by steps of a large prime covers one stretch. */
TEST_F(victims, are_cold_at_any_size_and_for_any_batch)
{
	const size_t sizes[] = { 1000, 5440, 32640, 123000 };

	for (size_t s = 0; s < (on_module() ? 2 : 4); s++) {
		for (size_t i = 0; i < (size_t)4 * SHAPES; i++) {
			if (sizes[s] / 10 < 300 && batches[i % 4] < 10)
				continue;
			EXPECT_EQ(0, hot_ids_lost(FULL_MAP(.max_rows = sizes[s]), sizes[s], i / 4,
						  batches[i % 4]))
			{
				TH_LOG("%zu rows, shape %zu, batches of %zu", sizes[s], i / 4,
				       batches[i % 4]);
			}
		}
	}
}

TEST_F(victims, are_cold_beside_many_reserved_rows)
{
	const size_t n = 10000, reserved = scaled(1000000);

	for (size_t i = 0; i < 4; i++) {
		struct rowmap *map = FULL_MAP(.max_rows = reserved + n, .reserved_rows = reserved);

		EXPECT_EQ(0, hot_ids_lost(map, n, HOT_SCATTERED, batches[i]));
	}
}

TEST_F(victims, are_cold_beside_rows_that_a_put_passed_over)
{
	const size_t n = 10000, skipped[] = { 50000, 1000000 };

	for (size_t i = 0; i < (on_module() ? 4 : 8); i++) {
		const int32_t row = (int32_t)skipped[i / 4];
		struct rowmap *map = FULL_MAP(.max_rows = row + n);

		ASSERT_EQ(1, rowmap_put(map, IDS(0), 1, &row));
		ASSERT_EQ(1, rowmap_erase(map, IDS(0), 1));
		EXPECT_EQ(0, hot_ids_lost(map, n, HOT_SCATTERED, batches[i % 4]));
	}
}

TEST_F(victims, are_exactly_the_first_if_the_batch_is_a_good_share_of_the_map)
{
	const size_t n = 10000, batch = 1500;

	self->map = FULL_MAP(.max_rows = n);
	ASSERT_EQ(n, assign_range(self->map, 0, n));
	ASSERT_EQ(batch, assign_range(self->map, n, batch));
	EXPECT_EQ(n - batch, count_in_place(self->map, batch, n - batch));
}

MAP_TEST_MAIN
