// SPDX-License-Identifier: GPL-2.0-only
/* An erased key's data is in no map file, snapshot, delta or replica. */
#include "map/map.h"
#include "support/serving.h"

#define SECRET_KEY "a key that is longer than one fragment of the store"
#define SECRET_PAYLOAD "PAYLOAD!"
#define DIM 4
#define SECRET_PART_COUNT 5

static const float secret_vector[DIM] = { 1.25F, -2.75F, 3.5F, 1234.5F };
static const int32_t secret_offsets[] = { 0, sizeof(SECRET_KEY) - 1 };
#define SECRET_BATCH                                                      \
	BATCH(.count = 1, .bytes = SECRET_KEY, .offsets = secret_offsets, \
	      .payloads = SECRET_PAYLOAD)

/* Adagrad's state after one step with this gradient is 3^30. */
static const float secret_gradient[DIM] = { 14348907, 14348907, 14348907, 14348907 };

static uint64_t get_secret_id(void)
{
	return rowmap_string_id(SECRET_KEY, sizeof(SECRET_KEY) - 1);
}

/* A bit for each part of the secret that the memory has. */
static unsigned int find_secret_parts(const void *memory, size_t bytes)
{
	const float state = (float)((double)secret_gradient[0] * secret_gradient[0]);
	const uint64_t id = get_secret_id();
	const struct {
		const void *data;
		size_t bytes;
	} parts[SECRET_PART_COUNT] = { { &id, sizeof(id) },
				       { SECRET_KEY, 20 },
				       { SECRET_PAYLOAD, 8 },
				       { secret_vector, sizeof(secret_vector) },
				       { &state, sizeof(state) } };
	unsigned int found = 0;

	for (size_t i = 0; i < SECRET_PART_COUNT; i++)
		found |= memmem(memory, bytes, parts[i].data, parts[i].bytes) ? 1U << i : 0;
	return found;
}

/* The maps here are small, so each of their arrays lies at the start of an extent. */
static unsigned int scan_map(struct rowmap *map)
{
	const struct rm_table *t = &map->table;
	unsigned int parts = 0;

	for (uint64_t offset = 0; offset < t->bytes; offset += RM_EXTENT)
		if (offset <= t->pieces || offset >= t->sketch)
			parts |= find_secret_parts(port_at(t->memory, offset), 256 * KIB);
	return parts;
}

static unsigned int scan_file(struct saved file)
{
	void *memory = mmap(NULL, file.info.bytes, PROT_READ, MAP_SHARED, file.fd, 0);
	unsigned int parts;

	REQUIRE(memory != MAP_FAILED);
	parts = find_secret_parts(memory, file.info.bytes);
	munmap(memory, file.info.bytes);
	return parts;
}

#define ALL_PARTS ((1U << SECRET_PART_COUNT) - 1)
#define SECRET_OPTIONS(...)                                                                   \
	OPTIONS(.keys = ROWMAP_KEYS_STRING, .max_rows = 1000, .dim = DIM, .payload_bytes = 8, \
		__VA_ARGS__)

static int32_t add_secret(struct rowmap *map)
{
	int32_t row;

	REQUIRE(rowmap_assign_batch(map, SECRET_BATCH, &row) == 1);
	REQUIRE(rowmap_adagrad(map, BAGS(.ids = IDS(get_secret_id()), .count = 1), secret_gradient,
			       1, 0) == 1);
	REQUIRE(!rowmap_set_vectors(map, &row, 1, secret_vector));
	return row;
}

MAP_FIXTURE(erasure);

TEST_F(erasure, leaves_nothing_in_the_map_its_files_or_its_replica)
{
	struct saved base, delta;
	struct rowmap *replica;

	self->map = create_map("m", SECRET_OPTIONS());
	ASSERT_EQ(10, assign_range(self->map, 0, 10));
	add_secret(self->map);
	base = save(self->map, NULL);
	replica = load("replica", &base, ROWMAP_REPLICA);
	ASSERT_EQ(ALL_PARTS, scan_map(self->map) & scan_map(replica) & scan_file(base));

	ASSERT_EQ(1, rowmap_erase_batch(self->map, SECRET_BATCH));
	delta = save(self->map, &base);
	ASSERT_EQ(0, rowmap_apply_fd(replica, delta.fd));
	EXPECT_EQ(0, scan_map(self->map));
	EXPECT_EQ(0, scan_file(delta));
	EXPECT_EQ(0, scan_file(save(self->map, NULL)));
	EXPECT_EQ(0, scan_map(replica));
	EXPECT_EQ(10, count_in_place(replica, 0, 10));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
	rowmap_close(replica);
}

TEST_F(erasure, leaves_nothing_at_any_step_of_a_resize)
{
	bool is_resizing = true;

	for (unsigned int step_count = 1; is_resizing; step_count++) {
		struct rowmap *map = create_map("m", SECRET_OPTIONS(.capacity = 100));

		add_secret(map);
		is_resizing = begin_resize(map, 1000, step_count);
		ASSERT_EQ(1, rowmap_erase_batch(map, SECRET_BATCH));
		ASSERT_EQ(0, rowmap_check(map, NULL));
		ASSERT_EQ(0, scan_map(map));
		rowmap_close(map);
		ASSERT_EQ(0, rowmap_destroy("m"));
	}
}

TEST_F(erasure, is_not_undone_by_a_late_write_to_the_row)
{
	int32_t row;

	self->map = create_map("m", SECRET_OPTIONS());
	row = add_secret(self->map);
	ASSERT_EQ(1, rowmap_erase_batch(self->map, SECRET_BATCH));
	EXPECT_EQ(0, rowmap_set_vectors(self->map, &row, 1, secret_vector));
	EXPECT_EQ(0, scan_map(self->map));
}

TEST_F(erasure, reaches_a_replica_that_saw_the_vector_but_never_the_key)
{
	struct rowmap *replica;
	struct saved base;
	int32_t row;

	self->map = create_map("m", SECRET_OPTIONS());
	ASSERT_EQ(0, rowmap_set_vectors(self->map, ROWS(0), 1, secret_vector));
	base = save(self->map, NULL);
	replica = load("replica", &base, ROWMAP_REPLICA);
	ASSERT_EQ(1, rowmap_assign_batch(self->map, SECRET_BATCH, &row));
	ASSERT_EQ(1, rowmap_erase_batch(self->map, SECRET_BATCH));
	ASSERT_NE(0, scan_map(replica));
	ASSERT_EQ(0, rowmap_apply_fd(replica, save(self->map, &base).fd));
	EXPECT_EQ(0, scan_map(replica));
	rowmap_close(replica);
}

TEST_F(erasure, on_request_removes_an_evicted_id_from_the_log)
{
	uint64_t cursor = 0, ids[4];
	int32_t rows[4];

	self->map = create_map("m", SECRET_OPTIONS(.evict = ROWMAP_EVICT_AGE));
	add_secret(self->map);
	ASSERT_EQ(999, assign_range(self->map, 0, 999));
	ASSERT_EQ(2, assign_range(self->map, 999, 2));
	EXPECT_EQ(1, scan_map(self->map));

	EXPECT_EQ(0, rowmap_erase_batch(self->map, SECRET_BATCH));
	EXPECT_EQ(0, scan_map(self->map));
	EXPECT_EQ(1, rowmap_evictions(self->map, &cursor, 4, ids, rows));
	EXPECT_TRUE(ids[0] == nth_id(0) && rows[0] == 1 && cursor == 2);
}

TEST_F(erasure, keeps_the_vector_of_a_row_for_unknown_ids)
{
	for (uint32_t reserved_rows = 0; reserved_rows < 2; reserved_rows++) {
		struct rowmap *map =
			create_map("m", SECRET_OPTIONS(.reserved_rows = reserved_rows));
		struct rowmap *replica;
		struct saved base;

		ASSERT_EQ(1, rowmap_put(map, IDS(7), 1, ROWS(0)));
		set_value(map, 0, 0, 5);
		base = save(map, NULL);
		replica = load("replica", &base, ROWMAP_REPLICA | ROWMAP_REPLACE);
		ASSERT_EQ(0, rowmap_set_unknown(map, 0, 0, 1));
		ASSERT_EQ(1, rowmap_erase(map, IDS(7), 1));
		ASSERT_EQ(0, rowmap_apply_fd(replica, save(map, &base).fd));
		EXPECT_TRUE(*vector_of(map, 0) == 5 && *vector_of(replica, 0) == 5);
		rowmap_close(replica);
		rowmap_close(map);
		ASSERT_EQ(0, rowmap_destroy("m"));
	}
}

/* Its bits are those of the tombstones that surround it. */
/* In these layouts, nothing within 128 MiB of the unwritten metadata has memory. */
TEST_F(erasure, works_in_a_map_that_has_no_metadata)
{
	const struct rowmap_options *layouts[] = {
		OPTIONS(.dim = DIM, .keys = ROWMAP_KEYS_STRING),
		OPTIONS(.dim = DIM, .max_rows = 25000000),
	};

	for (size_t i = 0; i < 2; i++) {
		struct rowmap *map = create_map("m", layouts[i]);

		ASSERT_EQ(0, assign_one(map, 7));
		set_value(map, 0, 0, 1);
		EXPECT_EQ(1, rowmap_erase(map, IDS(7), 1));
		EXPECT_TRUE(*vector_of(map, 0) == 0);
		rowmap_close(map);
		ASSERT_EQ(0, rowmap_destroy("m"));
	}
}

TEST_F(erasure, leaves_the_id_with_only_its_top_bit_set_valid)
{
	uint64_t *ids = nth_ids(0, 100);
	int32_t rows[100];
	int cursor = 0;

	self->map = create_map("m", OPTIONS(.capacity = 128));
	ASSERT_EQ(100, assign_range(self->map, 0, 100));
	ASSERT_EQ(100, erase_range(self->map, 0, 100));
	ids[0] = RM_TOMBSTONE;
	EXPECT_EQ(-1, row_of(self->map, RM_TOMBSTONE));
	ASSERT_EQ(100, assign_one(self->map, RM_TOMBSTONE));
	while (next_simd(self->map, &cursor))
		for (size_t count = 1; count <= 100; count += count / 2 + 1) {
			ASSERT_EQ(1, rowmap_lookup(self->map, ids, count, rows));
			ASSERT_EQ(100, rows[0]);
		}
	EXPECT_EQ(0, rowmap_resize(self->map, 1000));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
	EXPECT_EQ(1, rowmap_erase(self->map, ids, 1));
	EXPECT_EQ(-1, row_of(self->map, RM_TOMBSTONE));
}

TEST_F(erasure, of_one_id_in_a_loop_has_its_tombstones_cleared_early)
{
	const size_t capacity = 100000;

	self->map = create_map("m", OPTIONS(.capacity = capacity, .flags = ROWMAP_HAS_GRACE));
	for (size_t i = 0; i < capacity / 10; i++)
		REQUIRE(assign_one(self->map, 7) == 0 && rowmap_erase(self->map, IDS(7), 1) == 1);
	EXPECT_LE(1, stats_of(self->map).resizes);
	EXPECT_EQ(capacity, stats_of(self->map).capacity);
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

MAP_TEST_MAIN
