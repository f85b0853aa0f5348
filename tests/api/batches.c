// SPDX-License-Identifier: GPL-2.0-only
/* What one batch gives, through each way into the library. */
#include "support/harness.h"

VIA_FIXTURE(batch);

TEST_F(batch, rows_are_given_in_first_seen_order)
{
	int32_t rows[4];

	self->map = create_map("m", NULL);
	EXPECT_EQ(2, RUN(ASSIGN, IDS(7, 7, 9, 7), 4, rows));
	EXPECT_ROWS(rows, 0, 0, 1, 0);
	EXPECT_EQ(2, stats_of(self->map).size);
	EXPECT_EQ(3, RUN(LOOKUP, IDS(9, 8, 7, 9), 4, rows));
	EXPECT_ROWS(rows, 1, -1, 0, 1);
}

TEST_F(batch, no_id_is_reserved_or_rounded)
{
	const uint64_t *ids = IDS(0, INT64_MAX, 1ULL << 63, UINT64_MAX - 1, UINT64_MAX, 1ULL << 53,
				  (1ULL << 53) + 1);
	uint64_t back[7];
	int32_t rows[7];

	self->map = create_map("m", NULL);
	EXPECT_EQ(0, RUN(LOOKUP, ids, 7, rows));
	EXPECT_EQ(7, RUN(ASSIGN, ids, 7, rows));
	EXPECT_EQ(0, rowmap_resize(self->map, 5000));
	EXPECT_EQ(0, rowmap_resize(self->map, 7));
	EXPECT_EQ(7, RUN(LOOKUP, ids, 7, rows));
	EXPECT_EQ(7, count_ascending(rows, 7, 0));
	EXPECT_EQ(7, rowmap_reverse(self->map, rows, 7, back, NULL));
	EXPECT_EQ(0, memcmp(ids, back, sizeof(back)));
	EXPECT_EQ(7, RUN(ERASE, ids, 7, NULL));
	EXPECT_EQ(0, RUN(LOOKUP, ids, 7, rows));
}

TEST_F(batch, a_million_copies_of_one_id_do_not_grow_the_map)
{
	size_t n = scaled(1000000);
	uint64_t *ids = shared_memory(n * sizeof(*ids)), bytes;
	int32_t *rows = new_rows(n);

	for (size_t i = 0; i < n; i++)
		ids[i] = 42, rows[i] = -2;
	self->map = create_map("m", OPTIONS(.capacity = 10));
	bytes = stats_of(self->map).bytes;
	EXPECT_EQ(1, RUN(ASSIGN, ids, n, rows));
	EXPECT_EQ(n, count_equal(rows, n, 0));
	EXPECT_EQ(1, stats_of(self->map).size);
	EXPECT_EQ(10, stats_of(self->map).capacity);
	EXPECT_EQ(bytes, stats_of(self->map).bytes);
}

TEST_F(batch, no_ids_and_only_misses_succeed)
{
	const uint64_t *ids = nth_ids(1, 5000);
	int32_t *rows = new_rows(5000);

	self->map = create_map("m", NULL);
	EXPECT_EQ(1, assign_range(self->map, 0, 1));
	for (enum op op = LOOKUP; op <= ERASE; op++) {
		EXPECT_EQ(0, RUN(op, NULL, 0, NULL));
	}
	EXPECT_EQ(0, rowmap_reverse(self->map, NULL, 0, NULL, NULL));
	EXPECT_EQ(0, RUN(LOOKUP, ids, 5000, rows));
	EXPECT_EQ(5000, count_equal(rows, 5000, -1));
	EXPECT_EQ(0, RUN(ERASE, ids, 5000, NULL));
	EXPECT_EQ(1, stats_of(self->map).size);
}

TEST_F(batch, a_full_map_refuses_only_the_new_ids)
{
	uint64_t *ids = nth_ids(0, 9000);
	int32_t *rows = new_rows(9000);

	/* A known id, several chunks after the first refusal. */
	ids[8999] = ids[5];
	self->map = create_map("m", OPTIONS(.max_rows = 3000));
	EXPECT_EQ(-E2BIG, RUN(ASSIGN, ids, 9000, rows));
	EXPECT_EQ(3000, count_ascending(rows, 3000, 0));
	EXPECT_EQ(5999, count_equal(rows + 3000, 5999, -1));
	EXPECT_EQ(5, rows[8999]);
	EXPECT_EQ(0, RUN(ASSIGN, ids, 3000, rows));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

TEST_F(batch, a_reader_is_refused_a_write)
{
	struct rowmap *writer = create_map("m", NULL);
	int32_t rows[2] = { 5, 5 };

	self->map = open_map("m", O_RDONLY);
	EXPECT_EQ(0, assign_one(writer, 7));
	EXPECT_EQ(-EBADF, RUN(ASSIGN, IDS(7, 8), 2, rows));
	EXPECT_ROWS(rows, -1, -1);
	EXPECT_EQ(-EBADF, RUN(ERASE, IDS(7), 1, NULL));
	EXPECT_EQ(-EBADF, rowmap_resize(self->map, 5000));
	EXPECT_EQ(-EBADF, rowmap_check(self->map, NULL));
	EXPECT_EQ(1, RUN(LOOKUP, IDS(7, 8), 2, rows));
	EXPECT_ROWS(rows, 0, -1);
	rowmap_close(writer);
}

MAP_FIXTURE(ids);

TEST_F(ids, reverse_tells_id_0_from_no_id)
{
	const int32_t rows[] = { 0, 1, 2, 3, -1, INT32_MAX, INT32_MIN };
	const uint8_t live[7] = { 1, 0, 1 };
	uint8_t found[7];
	uint64_t ids[7];

	self->map = create_map("m", NULL);
	EXPECT_EQ(3, rowmap_assign(self->map, IDS(0, 8, 9), 3, new_rows(3)));
	EXPECT_EQ(1, rowmap_erase(self->map, IDS(8), 1));
	EXPECT_EQ(2, rowmap_reverse(self->map, rows, 7, ids, found));
	EXPECT_EQ(0, memcmp(live, found, sizeof(found)));
	EXPECT_EQ(0, memcmp(IDS(0, 0, 9, 0, 0, 0, 0), ids, sizeof(ids)));
}

TEST_F(ids, strings_that_differ_by_a_nul_get_rows_of_their_own)
{
	self->map = create_map("m", OPTIONS(.keys = ROWMAP_KEYS_STRING));
	EXPECT_EQ(0, assign_one(self->map, rowmap_string_id("ab", 2)));
	EXPECT_EQ(1, assign_one(self->map, rowmap_string_id("ab\0", 3)));
	EXPECT_EQ(2, assign_one(self->map, rowmap_string_id("\0ab", 3)));
	EXPECT_EQ(3, assign_one(self->map, rowmap_string_id("", 0)));
	EXPECT_EQ(4, assign_one(self->map, rowmap_string_id("\0", 1)));
}

/* Stored maps depend on these. The hashes are what `xxhsum -H3` prints, with the top bit set. */
TEST_F(ids, string_ids_never_change)
{
	EXPECT_EQ(0, rowmap_string_id(NULL, 0));
	EXPECT_EQ(0x0200000000006261ULL, rowmap_string_id("ab", 2));
	EXPECT_EQ(0x07ffffffffffffffULL, rowmap_string_id("\xff\xff\xff\xff\xff\xff\xff", 7));
	EXPECT_EQ(0xf9edc1feca067327ULL | 1ULL << 63, rowmap_string_id("eight by", 8));
	EXPECT_EQ(0x8a4da1dda51e768aULL | 1ULL << 63, rowmap_string_id("New York", 8));
}

/* Linear probing at this load leaves 1 random id in 10 outside its home bucket. */
TEST_F(ids, counters_strides_and_timestamps_probe_like_random_ids)
{
	const uint64_t strides[] = { 1, 2, 1000, 4096, 1ULL << 32, 1ULL << 44, 1000000007 };
	const size_t n = 30000;
	uint64_t *ids = shared_memory(n * sizeof(*ids));
	int32_t *rows = new_rows(n);

	for (size_t s = 0; s < ARRAY_SIZE(strides); s++) {
		struct rowmap *map = create_map("m", OPTIONS(.capacity = n, .seed = random_u64()));

		for (size_t i = 0; i < n; i++)
			ids[i] = 1700000000000 + i * strides[s];
		EXPECT_EQ(n, rowmap_assign(map, ids, n, rows));
		EXPECT_LT(n * 84 / 100, report_of(map).probes[0]);
		rowmap_close(map);
		EXPECT_EQ(0, rowmap_destroy("m"));
	}
}

MAP_TEST_MAIN
