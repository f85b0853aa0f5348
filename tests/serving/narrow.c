// SPDX-License-Identifier: GPL-2.0-only
/* Narrow vectors under racing and dying writers. tests/python/test_narrow.py has their values. */
#include "map/map.h"
#include "support/serving.h"

#define DIM 4096
#define ROW_COUNT 4

MAP_FIXTURE(narrow);

FIXTURE_VARIANT(narrow)
{
	uint16_t dtype;
};

FIXTURE_VARIANT_ADD(narrow, int8){ ROWMAP_DTYPE_INT8 };
FIXTURE_VARIANT_ADD(narrow, float16){ ROWMAP_DTYPE_FLOAT16 };

/* Each type holds both exactly. They share no byte, no scale and no offset. */
static float versions[2][DIM];

static struct rowmap *make_map(uint16_t dtype)
{
	struct rowmap *map = create_map("m", OPTIONS(.dim = DIM, .dtype = dtype));

	for (size_t i = 0; i < DIM; i++) {
		versions[0][i] = (float)(i % 256);
		versions[1][i] = 1000 - 2 * (float)(i % 256);
	}
	REQUIRE(assign_range(map, 0, ROW_COUNT) == ROW_COUNT);
	for (int32_t row = 0; row < ROW_COUNT; row++)
		REQUIRE(!rowmap_set_vectors(map, &row, 1, versions[0]));
	return map;
}

/* 0 or 1, or -1 for a vector that is neither. */
static int version_of(const float *vector)
{
	const int version = vector[0] != versions[0][0];

	for (size_t i = 0; i < DIM; i++)
		if (vector[i] != versions[version][i])
			return -1;
	return version;
}

static int pooled_version(struct rowmap *map, int32_t row)
{
	static float out[DIM];

	REQUIRE(rowmap_pool(map, BAGS(.ids = IDS(nth_id(row)), .count = 1), NULL, out) == 1);
	return version_of(out);
}

static int copied_version(struct rowmap *map, int32_t row)
{
	static float out[DIM];

	REQUIRE(!rowmap_get_vectors(map, &row, 1, out));
	return version_of(out);
}

static int saved_version(struct rowmap *map, int32_t row)
{
	const struct saved s = save(map, NULL);
	struct rowmap *copy = load("copy", &s, ROWMAP_REPLACE);
	const int version = copied_version(copy, row);

	rowmap_close(copy);
	close(s.fd);
	return version;
}

/* It writes one row over and over, so that most of its time goes on that row's bytes. */
static pid_t start_writer(struct rowmap *map, uint64_t *writes)
{
	enum {
		AT_ONCE = 32
	};
	static float vectors[AT_ONCE][DIM];
	int32_t rows[AT_ONCE];
	const pid_t writer = spawn();

	if (writer)
		return writer;
	for (size_t i = 0; i < AT_ONCE; i++) {
		memcpy(vectors[i], versions[i % 2], sizeof(vectors[i]));
		rows[i] = 1;
	}
	for (;; count_up(writes))
		REQUIRE(!rowmap_set_vectors(map, rows, AT_ONCE - *writes % 2, vectors[0]));
}

TEST_F(narrow, readers_and_savers_see_whole_vectors_beside_writers)
{
	uint64_t *writes = shared_memory(sizeof(*writes));
	size_t seen[2] = { 0 };
	pid_t writer;

	self->map = make_map(variant->dtype);
	writer = start_writer(self->map, writes);
	await_count(writes, 1);
	/* Until both have been seen, however the two processes are scheduled. */
	for (size_t i = 0; i < scaled(100000) || !seen[0] || !seen[1]; i++) {
		const int version =
			i % 2 ? pooled_version(self->map, 1) : copied_version(self->map, 1);

		ASSERT_LE(0, version);
		seen[version]++;
		if (!(i % 512)) {
			ASSERT_LE(0, saved_version(self->map, 1));
		}
	}
	EXPECT_EQ(-SIGKILL, kill_and_await(writer));
	EXPECT_LE(0, pooled_version(self->map, 1));
	EXPECT_EQ(0, pooled_version(self->map, 2));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

static int version_in_place(struct rowmap *map, int32_t row)
{
	struct rowmap_raw raw = { .struct_size = sizeof(raw) };
	static float out[DIM];

	REQUIRE(!rowmap_raw_vectors(map, &raw));
	REQUIRE(!rowmap_decode_vectors(raw.dtype, DIM, (char *)raw.data + row * raw.bytes, 1, out));
	return version_of(out);
}

/* Only on shm can a writer die there. It faults at a page in the middle of the row. */
TEST_F(narrow, a_writer_that_dies_in_a_row_leaves_it_whole_for_readers)
{
	struct rowmap_raw raw = { .struct_size = sizeof(raw) };
	struct rowmap *reader;
	pid_t writer;

	use_shm();
	self->map = make_map(variant->dtype);
	reader = open_map("m", O_RDONLY);
	ASSERT_EQ(0, rowmap_raw_vectors(self->map, &raw));
	writer = spawn();
	if (!writer) {
		const size_t page = getpagesize();

		crash_quietly();
		REQUIRE(!mprotect((char *)rm_at(&self->map->table, RM_VECTORS, 0) +
					  (2 * raw.bytes - 1) / page * page,
				  page, PROT_READ));
		_exit(rowmap_set_vectors(self->map, ROWS(1), 1, versions[1]));
	}
	ASSERT_EQ(-SIGSEGV, await(writer));
	EXPECT_NE(1, version_in_place(reader, 1));
	EXPECT_EQ(1, pooled_version(reader, 1));
	EXPECT_EQ(1, copied_version(reader, 1));
	EXPECT_EQ(0, pooled_version(reader, 0));

	EXPECT_EQ(0, rowmap_set_vectors(self->map, ROWS(2), 1, versions[1]));
	EXPECT_EQ(1, version_in_place(reader, 1));
	EXPECT_EQ(1, pooled_version(reader, 2));
	rowmap_close(reader);
}

/* A bag that spans chunks is summed again from where each began, so nothing counts twice. */
TEST_F(narrow, a_long_bag_counts_each_id_once_beside_a_writer)
{
	enum {
		COUNT = 5000,
		SHORT = 8
	};
	uint64_t *writes = shared_memory(sizeof(*writes));
	static const float ones[SHORT] = { 1, 1, 1, 1, 1, 1, 1, 1 };
	static uint64_t ids[COUNT];
	float out[2][SHORT];
	pid_t writer;

	self->map = create_map("m", OPTIONS(.dim = SHORT, .dtype = variant->dtype));
	ASSERT_EQ(0, assign_one(self->map, 0));
	writer = spawn();
	if (!writer)
		for (;; count_up(writes))
			REQUIRE(!rowmap_set_vectors(self->map, ROWS(0), 1, ones));
	await_count(writes, 1);
	for (size_t i = 0; i < scaled(500); i++) {
		ASSERT_EQ(COUNT, rowmap_pool(self->map,
					     BAGS(.ids = ids, .count = COUNT, .bags = 2,
						  .offsets = (int64_t[]){ 0, COUNT - 3, COUNT }),
					     NULL, out[0]));
		ASSERT_TRUE(out[0][SHORT - 1] == COUNT - 3 && out[1][0] == 3);
	}
	EXPECT_EQ(-SIGKILL, kill_and_await(writer));
}

TEST_F(narrow, they_are_never_taken_for_floats_or_written_in_place)
{
	struct rowmap_raw raw = { .struct_size = sizeof(raw) };
	struct rowmap_matrix matrix;

	self->map = make_map(variant->dtype);
	EXPECT_EQ(-ENOTSUP, rowmap_vectors(self->map, &matrix));
	EXPECT_EQ(-ENOTSUP, rowmap_sgd(self->map, BAGS(.ids = IDS(1), .count = 1), versions[0], 1));
	ASSERT_EQ(0, rowmap_raw_vectors(self->map, &raw));
	EXPECT_TRUE(!raw.writable && raw.rows == ROW_COUNT && raw.dtype == variant->dtype);
	if (on_module()) {
		EXPECT_EQ(-EACCES, ERROR_OF(mprotect((void *)raw.data, 1, PROT_READ | PROT_WRITE)));
	}
	EXPECT_EQ(0, rowmap_seal(self->map));
	EXPECT_EQ(-EROFS, rowmap_set_vectors(self->map, ROWS(0), 1, versions[1]));
}

static bool is_zeros(struct rowmap *map, int32_t row)
{
	float vector[2];

	REQUIRE(!rowmap_get_vectors(map, &row, 1, vector));
	return vector[0] == 0 && vector[1] == 0;
}

/* Rows 1 to 4 share their stamp. Row 2 was given zeros, and rows 1 and 4 were given nothing. */
static void expect_puts_to_start_only_unset_vectors(CHECKS, struct rowmap *map)
{
	ASSERT_EQ(3, rowmap_put(map, IDS(11, 12, 14), 3, ROWS(1, 2, 4)));
	EXPECT_FALSE(is_zeros(map, 1));
	EXPECT_TRUE(is_zeros(map, 2));
	EXPECT_FALSE(is_zeros(map, 4));
}

TEST_F(narrow, a_vector_counts_as_set_only_if_its_own_row_was_written)
{
	const uint16_t dtypes[] = { variant->dtype, ROWMAP_DTYPE_FLOAT32 };
	struct saved base, delta, whole;

	self->map = create_map("m", OPTIONS(.dim = 2, .dtype = variant->dtype, .init_scale = 1,
					    .reserved_rows = 2));
	base = save(self->map, NULL);
	ASSERT_EQ(0, rowmap_set_vectors(self->map, ROWS(2, 3), 2, (float[]){ 0, 0, 1, 2 }));
	delta = save(self->map, &base);
	whole = save(self->map, NULL);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(dtypes); i++) {
		struct rowmap *copy;

		ASSERT_EQ(0, rowmap_load_fd("copy", i % 2 ? base.fd : whole.fd,
					    LOAD(.flags = ROWMAP_REPLACE | ROWMAP_HAS_DTYPE,
						 .dtype = dtypes[i / 2]),
					    &copy));
		ASSERT_EQ(0, i % 2 ? rowmap_apply_fd(copy, delta.fd) : 0);
		expect_puts_to_start_only_unset_vectors(_metadata, copy);
		rowmap_close(copy);
	}
	expect_puts_to_start_only_unset_vectors(_metadata, self->map);
}

MAP_FIXTURE(versions);

static const char *sample(const char *name)
{
	const char *top = getenv("top_srcdir");
	static char path[ROWMAP_MAX_PATH];

	snprintf(path, sizeof(path), "%s/tests/serving/data/format-2-%s", top ? top : ".", name);
	return path;
}

static bool gives(struct rowmap *map, uint64_t id, float first, float second, float third)
{
	float out[3];

	return rowmap_pool(map, BAGS(.ids = &id, .count = 1), NULL, out) == 1 && out[0] == first &&
	       out[1] == second && out[2] == third;
}

/* These files never change. Each has the ids 7 and 9, with vectors that its type holds exactly. */
TEST_F(versions, format_2_is_still_read_in_each_type)
{
	const char *const names[] = { [ROWMAP_DTYPE_FLOAT16] = "float16.rms",
				      [ROWMAP_DTYPE_BFLOAT16] = "bfloat16.rms",
				      [ROWMAP_DTYPE_INT8] = "int8.rms" };

	for (size_t dtype = ROWMAP_DTYPE_FLOAT16; dtype < ARRAY_SIZE(names); dtype++) {
		struct rowmap *map;

		ASSERT_EQ(0, rowmap_load("m", sample(names[dtype]), LOAD(.flags = ROWMAP_REPLACE),
					 &map));
		EXPECT_EQ(dtype, stats_of(map).dtype);
		EXPECT_TRUE(gives(map, 7, 0, 3, 255) && gives(map, 9, -100, 27.5F, 0.5F));
		rowmap_close(map);
	}
}

/* Both betas were 0, so each step moved a value by the rate, against its gradient's sign. */
TEST_F(versions, format_2_is_still_read_with_adams_state)
{
	const struct rowmap_step coast = { sizeof(coast), ROWMAP_OPTIMIZER_ADAM, .lr = 1,
					   .eps = 1e-30,  .beta1 = 0.5,		 .beta2 = 0.25 };
	struct rowmap_raw raw = { .struct_size = sizeof(raw) };
	float vector[3];

	ASSERT_EQ(0, rowmap_load("m", sample("adam.rms"), NULL, &self->map));
	EXPECT_TRUE(stats_of(self->map).grow && gives(self->map, 7, -1, 4, 255));
	ASSERT_EQ(0, rowmap_apply(self->map, sample("adam.delta")));
	EXPECT_TRUE(gives(self->map, 9, -100, 27.5F, 0.5F) && gives(self->map, 11, 1, 1, -1));
	ASSERT_EQ(0, rowmap_raw_vectors(self->map, &raw));
	EXPECT_EQ(2, raw.steps);
	/* With no gradient, only the saved moments can move it: by sqrt(63/64) / (7/8), or 1.1339. */
	EXPECT_EQ(1, rowmap_update(self->map, BAGS(.ids = IDS(7), .count = 1), (float[3]){ 0 },
				   &coast));
	EXPECT_EQ(0, rowmap_get_vectors(self->map, ROWS(0), 1, vector));
	EXPECT_TRUE(vector[0] < -2.1338 && vector[0] > -2.1340 && vector[2] == 255);
}

MAP_TEST_MAIN
