// SPDX-License-Identifier: GPL-2.0-only
/* Exact rows, strings, fields, unknown ids and payloads. */
#include "support/serving.h"

MAP_FIXTURE(keys);

TEST_F(keys, put_sets_exact_rows_and_names_each_conflict)
{
	self->map = create_map("m", OPTIONS(.max_rows = 100, .reserved_rows = 2));
	EXPECT_EQ(2, assign_one(self->map, 5));
	EXPECT_EQ(3, rowmap_put(self->map, IDS(0, 7, 5, 8), 4, ROWS(40, 0, 2, 20)));
	EXPECT_EQ(-EALREADY, rowmap_put(self->map, IDS(7), 1, ROWS(9)));
	EXPECT_EQ(-EADDRINUSE, rowmap_put(self->map, IDS(9, 10), 2, ROWS(9, 40)));
	EXPECT_EQ(-EDOM, rowmap_put(self->map, IDS(10), 1, ROWS(100)));
	EXPECT_EQ(-EDOM, rowmap_put(self->map, IDS(10), 1, ROWS(-1)));
	EXPECT_EQ(9, row_of(self->map, 9));
	EXPECT_EQ(0, row_of(self->map, 7));
	EXPECT_EQ(41, assign_one(self->map, 10));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

TEST_F(keys, put_takes_an_erased_row_out_of_the_queue)
{
	self->map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE));
	EXPECT_EQ(3, assign_range(self->map, 0, 3));
	EXPECT_EQ(3, erase_range(self->map, 0, 3));
	EXPECT_EQ(1, rowmap_put(self->map, IDS(7), 1, ROWS(1)));
	EXPECT_EQ(0, assign_one(self->map, 8));
	EXPECT_EQ(2, assign_one(self->map, 9));
	EXPECT_EQ(3, assign_one(self->map, 10));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

/* Stored maps depend on these. */
TEST_F(keys, ids_are_frozen)
{
	const int32_t offsets[] = { 0, 2, 8 };
	uint64_t ids[2];

	EXPECT_EQ(0, rowmap_string_id("", 0));
	EXPECT_EQ(0x0200000000006261, rowmap_string_id("ab", 2));
	EXPECT_EQ(0x0767666564636261, rowmap_string_id("abcdefg", 7));
	EXPECT_EQ(0xef45a76842a96483, rowmap_string_id("abcdefgh", 8));
	EXPECT_EQ(0xa7258608776bc78a, rowmap_string_id("a key of more than sixteen bytes", 32));

	self->map = create_map("strings", OPTIONS(.keys = ROWMAP_KEYS_STRING, .fields = 2));
	EXPECT_EQ(0, rowmap_batch_ids(self->map,
				      BATCH(.count = 2, .bytes = "ababcdef", .offsets = offsets),
				      ids));
	EXPECT_EQ(0x0000020000006261, ids[0]);
	EXPECT_EQ(0xe0fe8dc584f33916, ids[1]);
	rowmap_close(self->map);

	self->map = create_map("numbers", OPTIONS(.fields = 2));
	EXPECT_EQ(0, rowmap_batch_ids(
			     self->map,
			     BATCH(.count = 2, .values = IDS(1ULL << 48, (1ULL << 48) - 1)), ids));
	EXPECT_EQ(0xa35ed5eb7ff7967f, ids[0]);
	EXPECT_EQ(0x0001ffffffffffff, ids[1]);
}

TEST_F(keys, nuls_and_the_empty_string_are_keys_of_their_own)
{
	const int32_t offsets[] = { 0, 2, 5, 8, 8 }, backwards[] = { 0, 2, 1 };
	int32_t rows[4];

	self->map = create_map("m", OPTIONS(.keys = ROWMAP_KEYS_STRING));
	EXPECT_EQ(-EINVAL, rowmap_assign_strings(self->map, "ab", backwards, 2, rows));
	EXPECT_EQ(-EPROTOTYPE,
		  rowmap_assign_batch(self->map, BATCH(.count = 1, .values = IDS(1)), rows));
	EXPECT_EQ(0, rowmap_assign_strings(self->map, NULL, NULL, 0, NULL));
	EXPECT_EQ(0, rowmap_lookup_strings(self->map, "abab\0\0ab", offsets, 4, rows));
	EXPECT_EQ(4, rowmap_assign_strings(self->map, "abab\0\0ab", offsets, 4, rows));
	EXPECT_EQ(4, rowmap_lookup_strings(self->map, "abab\0\0ab", offsets, 4, rows));
	EXPECT_ROWS(rows, 0, 1, 2, 3);
}

TEST_F(keys, kept_keys_of_any_length_come_back_under_churn)
{
	static char key[ROWMAP_MAX_KEY + 1], back[ROWMAP_MAX_KEY];
	int32_t row;

	self->map = create_map("m", OPTIONS(.keys = ROWMAP_KEYS_STRING, .flags = ROWMAP_HAS_GRACE));
	for (size_t i = 0; i < sizeof(key); i++)
		key[i] = (char)random_u64();
	for (int32_t i = 0; i < 200; i++) {
		const int32_t length = i == 100 ? ROWMAP_MAX_KEY : 3 * i;
		const uint64_t id = rowmap_string_id(key, length);

		ASSERT_EQ(1, rowmap_assign_strings(self->map, key, ROWS(0, length), 1, &row));
		ASSERT_EQ(length, rowmap_id_string(self->map, id, back, sizeof(back)));
		ASSERT_EQ(0, memcmp(key, back, length));
		ASSERT_EQ(i % 2, rowmap_erase(self->map, &id, i % 2));
	}
	EXPECT_EQ(-ENODATA, rowmap_id_string(self->map, rowmap_string_id(key, 33), back, 33));
	EXPECT_EQ(-EMSGSIZE, rowmap_assign_strings(self->map, key, ROWS(0, sizeof(key)), 1, &row));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

/* XXH3 multiplies the second word by the first, which here cancels its secret. */
TEST_F(keys, put_detects_a_hash_collision)
{
	char two[2][32] = { "\xb8\xfe\x6c\x39\x23\xa4\x4b\xbe"
			    "one",
			    "\xb8\xfe\x6c\x39\x23\xa4\x4b\xbe"
			    "two" };
	size_t done;

	ASSERT_EQ(rowmap_string_id(two[0], 32), rowmap_string_id(two[1], 32));
	self->map = create_map("m", OPTIONS(.keys = ROWMAP_KEYS_STRING));
	EXPECT_EQ(-EKEYREJECTED,
		  rowmap_put_batch(self->map,
				   BATCH(.count = 2, .bytes = two, .offsets = ROWS(0, 32, 64)),
				   ROWS(0, 1), &done));
	EXPECT_EQ(1, done);
}

TEST_F(keys, a_value_in_two_fields_is_two_ids)
{
	const uint64_t matrix[] = { 7, 7, 7, UINT64_MAX, UINT64_MAX, 7 };
	uint64_t id, value;
	int32_t rows[6];

	self->map = create_map("m", OPTIONS(.fields = 3));
	EXPECT_EQ(-ECHRNG,
		  rowmap_assign_batch(self->map, BATCH(.count = 5, .values = matrix), rows));
	EXPECT_EQ(5, rowmap_assign_batch(self->map, BATCH(.count = 6, .values = matrix), rows));
	EXPECT_ROWS(rows, 0, 1, 2, 3, 4, 2);
	EXPECT_EQ(2, rowmap_lookup_batch(self->map,
					 BATCH(.count = 2, .values = matrix + 2,
					       .fields = (uint32_t[]){ 1 }, .columns = 1),
					 rows));
	EXPECT_ROWS(rows, 1, 4);
	EXPECT_EQ(1, rowmap_reverse(self->map, ROWS(4), 1, &id, NULL));
	EXPECT_EQ(1, rowmap_id_field(self->map, id));
	EXPECT_EQ(0, rowmap_id_value(self->map, id, &value));
	EXPECT_EQ(UINT64_MAX, value);
}

VIA_FIXTURE(unknown);

TEST_F(unknown, even_ids_use_every_bucket_and_count_as_misses)
{
	uint64_t ids[400];
	int32_t rows[400];

	self->map = create_map("m", NULL);
	EXPECT_EQ(0, rowmap_set_unknown(self->map, ROWMAP_ALL_FIELDS, 0, 4));
	EXPECT_EQ(4, assign_one(self->map, 0));
	for (size_t i = 0; i < 400; i++)
		ids[i] = 2 * i;
	EXPECT_EQ(1, RUN(LOOKUP, ids, 400, rows));
	EXPECT_EQ(4, rows[0]);
	for (int32_t bucket = 0; bucket < 4; bucket++) {
		EXPECT_LT(70, count_equal(rows, 400, bucket));
	}
	EXPECT_EQ(1, stats_of(self->map).hits);
	EXPECT_EQ(399, stats_of(self->map).misses);
	EXPECT_EQ(1, rowmap_find(self->map, ids, 400, rows));
	EXPECT_EQ(399, count_equal(rows, 400, -1));
	EXPECT_EQ(-EADDRINUSE, rowmap_set_unknown(self->map, 0, 3, 2));
}

/* Two writers keep giving the same few rows to other ids. */
TEST_F(keys, no_payload_is_seen_half_written_or_anothers)
{
	enum {
		N = 8,
		WORDS = 128
	};
	static uint64_t payloads[N][WORDS];
	uint64_t *ids = nth_ids(0, N), *rounds = shared_memory(sizeof(*rounds));
	size_t seen = 0;
	pid_t writers[2];
	int32_t rows[N];

	self->map = create_map(
		"m", OPTIONS(.payload_bytes = sizeof(payloads[0]), .flags = ROWMAP_HAS_GRACE));
	for (size_t i = 0; i < (size_t)N * WORDS; i++)
		payloads[i / WORDS][i % WORDS] = ids[i / WORDS];
	for (size_t w = 0; w < 2; w++) {
		for (writers[w] = spawn(); !writers[w]; count_up(rounds)) {
			const size_t i = (random_u64() + w) % N;

			rowmap_erase(self->map, &ids[(i + 1 + w) % N], 1);
			rowmap_assign_batch(
				self->map,
				BATCH(.count = 1, .values = &ids[i], .payloads = payloads[i]),
				rows);
		}
	}
	while (seen < 1000 || __atomic_load_n(rounds, __ATOMIC_RELAXED) < scaled(100000)) {
		seen += rowmap_find_payloads(self->map, ids, N, rows, payloads);
		for (size_t i = 0; i < (size_t)N * WORDS; i++)
			REQUIRE(payloads[i / WORDS][i % WORDS] ==
				(rows[i / WORDS] < 0 ? 0 : ids[i / WORDS]));
	}
	EXPECT_EQ(-SIGKILL, kill_and_await(writers[0]));
	EXPECT_EQ(-SIGKILL, kill_and_await(writers[1]));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

MAP_TEST_MAIN
