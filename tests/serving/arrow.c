// SPDX-License-Identifier: GPL-2.0-only
/* Arrow's columns, built by hand. Each buffer is unaligned, and ends where its allocation does. */
#include <rowmap/arrow.h>

#include "support/serving.h"

struct node {
	struct ArrowSchema schema;
	struct ArrowArray array;
	const void *buffers[5];
	struct ArrowSchema *schemas[3];
	struct ArrowArray *arrays[3];
};

static struct node nodes[64];
static char *copies[256];
static size_t n_nodes, n_copies, releases;

static void release_schema(struct ArrowSchema *schema)
{
	schema->release = NULL;
	releases++;
}

static void release_array(struct ArrowArray *array)
{
	array->release = NULL;
	releases++;
}

static const void *copy(const void *bytes, size_t n)
{
	char *to = malloc(n + 1);

	REQUIRE(to && n_copies < ARRAY_SIZE(copies));
	copies[n_copies++] = to;
	return memcpy(to + 1, bytes, n);
}

#define OF(type, ...) copy((type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ }))
#define TEXT(text) copy(text, sizeof(text) - 1)
#define NODE(format, length, ...)                             \
	make(format, length, (const void *[]){ __VA_ARGS__ }, \
	     sizeof((const void *[]){ __VA_ARGS__ }) / sizeof(void *))

static struct node *make(const char *format, int64_t length, const void **buffers, int64_t n)
{
	struct node *node = &nodes[n_nodes++];

	REQUIRE(n_nodes <= ARRAY_SIZE(nodes));
	memcpy(node->buffers, buffers, n * sizeof(*buffers));
	node->schema = (struct ArrowSchema){ format, .release = release_schema };
	node->array = (struct ArrowArray){ length, -1, .n_buffers = n, .buffers = node->buffers,
					   .release = release_array };
	return node;
}

static struct node *skip(struct node *node, int64_t n)
{
	node->array.offset += n;
	node->array.length -= n;
	return node;
}

static struct node *with(struct node *parent, const char *name, struct node *child)
{
	child->schema.name = name;
	parent->schemas[parent->schema.n_children++] = &child->schema;
	parent->arrays[parent->array.n_children++] = &child->array;
	parent->schema.children = parent->schemas;
	parent->array.children = parent->arrays;
	return parent;
}

static struct node *coded(struct node *codes, struct node *values)
{
	codes->schema.dictionary = &values->schema;
	codes->array.dictionary = &values->array;
	return codes;
}

static struct node *runs(int64_t length, struct node *ends, struct node *values)
{
	struct node *node = NODE("+r", length, NULL);

	node->array.n_buffers = 0;
	return with(with(node, "run_ends", ends), "values", values);
}

static struct rowmap_arrow_column column_of(const struct node *node)
{
	return (struct rowmap_arrow_column){ &node->schema, &node->array, .n_chunks = 1 };
}

#define INPUT(...) SIZED(rowmap_arrow_input, __VA_ARGS__)

/* What was opened last. */
static struct rowmap_arrow *keys;

static int open_input(struct rowmap *map, const struct rowmap_arrow_input *input)
{
	rowmap_arrow_close(keys);
	return rowmap_arrow_open(map, input, &keys);
}

static int open_node(struct rowmap *map, const struct node *node, uint64_t flags)
{
	const struct rowmap_arrow_column column = column_of(node);

	return open_input(map, INPUT(.columns = &column, .n_columns = 1, .flags = flags));
}

/* Also requires that a find then gives the same rows. */
static ssize_t assign(struct rowmap *map, const struct node *node, int32_t *rows)
{
	ssize_t ret = open_node(map, node, 0);
	int32_t again[32];
	size_t n;

	if (!ret)
		ret = rowmap_arrow_assign(keys, NULL, rows);
	if (ret < 0)
		return ret;
	n = rowmap_arrow_shape(keys)->count;
	REQUIRE(rowmap_arrow_find(keys, 0, n, again) >= 0 &&
		!memcmp(rows, again, n * sizeof(*rows)));
	return ret;
}

static bool has_key(struct rowmap *map, int32_t row, const char *text)
{
	char kept[64];
	uint64_t id;

	return rowmap_reverse(map, &row, 1, &id, NULL) &&
	       rowmap_id_string(map, id, kept, sizeof(kept)) == (ssize_t)strlen(text) &&
	       !memcmp(kept, text, strlen(text));
}

static bool says(int err, const char *words)
{
	return err < 0 && strstr(rowmap_cause(err), words);
}

static struct rowmap *strings(const struct rowmap_options *more)
{
	struct rowmap_options opts = *more;

	opts.keys = ROWMAP_KEYS_STRING;
	return create_map("m", &opts);
}

MAP_FIXTURE(arrow);

TEST_F(arrow, integers_of_every_width_keep_their_sign)
{
	static const char *const formats[] = { "c", "s", "i", "l", "C", "S", "I", "L" };
	const uint64_t ids[] = { -1, -1, -1, -1, 0xff, 0xffff, 0xffffffff, -1 };
	int32_t rows[2];

	self->map = create_map("m", OPTIONS());
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		const void *ones = copy(IDS(-1, -1), 2 << i % 4);

		EXPECT_LE(0, assign(self->map, skip(NODE(formats[i], 2, NULL, ones), 1), rows));
		EXPECT_EQ(row_of(self->map, ids[i]), rows[0]);
	}
	EXPECT_EQ(4, stats_of(self->map).size);
	EXPECT_EQ(0, releases);
}

TEST_F(arrow, every_layout_of_a_string_is_the_same_key)
{
	const void *data = TEXT("xab-9223372036854775808");
	const void *views =
		OF(int32_t, -1, 9, 9, 9, 2, 'a' | 'b' << 8, 0, 0, 99, 0, 7, -1, 20, 0, 1, 3);
	const void *valid = OF(uint8_t, 0x0b);
	struct node *layouts[] = {
		NODE("u", 4, valid, OF(int32_t, 0, 1, 3, 3, 23), data),
		NODE("Z", 4, valid, OF(int64_t, 0, 1, 3, 3, 23), data),
		NODE("vu", 4, valid, views, NULL, data, OF(int64_t, 0, 23)),
	};
	int32_t rows[3];

	self->map = strings(OPTIONS());
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		EXPECT_EQ(i ? 0 : 2, assign(self->map, skip(layouts[i], 1), rows));
		EXPECT_ROWS(rows, 0, -1, 1);
	}
	EXPECT_EQ(1, assign(self->map, skip(NODE("w:2", 3, NULL, TEXT("xxcdab")), 1), rows));
	EXPECT_ROWS(rows, 2, 0);
	EXPECT_EQ(1, assign(self->map, NODE("l", 2, NULL, OF(int64_t, INT64_MIN, 12345678)), rows));
	EXPECT_ROWS(rows, 1, 3);
	EXPECT_TRUE(has_key(self->map, 1, "-9223372036854775808"));
	EXPECT_TRUE(has_key(self->map, 3, "12345678"));
}

TEST_F(arrow, buffers_of_no_size_may_be_absent)
{
	struct node *nulls = NODE("n", 2, NULL),
		    *counted = NODE("C", 1, OF(uint8_t, 0), TEXT("\7"));
	int32_t rows[2];

	self->map = strings(OPTIONS());
	EXPECT_EQ(0, assign(self->map, NODE("u", 0, NULL, NULL, NULL), rows));
	EXPECT_EQ(0, assign(self->map,
			    with(NODE("+l", 0, NULL, NULL), "", NODE("l", 0, NULL, NULL)), rows));
	EXPECT_EQ(1, assign(self->map, NODE("u", 2, NULL, OF(int32_t, 0, 0, 0), NULL), rows));
	EXPECT_EQ(0, assign(self->map, NODE("w:0", 2, NULL, NULL), rows));
	EXPECT_EQ(0, assign(self->map, NODE("vz", 1, NULL, OF(int32_t, 0, 0, 0, 0), NULL), rows));
	nulls->array.n_buffers = 0;
	nulls->array.buffers = NULL;
	EXPECT_EQ(0, assign(self->map, nulls, rows));
	EXPECT_ROWS(rows, -1, -1);
	/* With a count of 0, the bitmap says nothing. */
	counted->array.null_count = 0;
	EXPECT_EQ(1, assign(self->map, counted, rows));
}

TEST_F(arrow, a_struct_adds_its_offset_and_its_nulls_to_its_childrens)
{
	struct node *batch = NODE("+s", 4, OF(uint8_t, 0x0b));
	int32_t rows[6];

	self->map = create_map("m", OPTIONS(.fields = 2, .reserved_rows = 1));
	REQUIRE(!rowmap_set_field_name(self->map, 0, "user"));
	REQUIRE(!rowmap_set_field_name(self->map, 1, "item"));
	REQUIRE(!rowmap_set_unknown(self->map, 1, 0, 1));
	with(batch, "Item", skip(NODE("c", 6, OF(uint8_t, 0x1f), OF(int8_t, 0, 1, 2, 3, 4, 5)), 2));
	with(batch, "price", NODE("g", 4, NULL, NULL));
	EXPECT_TRUE(says(open_node(self->map, batch, 0), "no column for field 'user'"));
	with(batch, "user", NODE("L", 4, NULL, OF(uint64_t, 0, 3, 2, 1ULL << 60)));
	EXPECT_EQ(3, assign(self->map, skip(batch, 1), rows));
	EXPECT_ROWS(rows, 1, 2, -1, -1, -1, 3);
	EXPECT_EQ(1, row_of(self->map, 1ULL << 48 | 3));

	ASSERT_EQ(0, open_node(self->map, batch,
			       ROWMAP_ARROW_NULL_IS_UNKNOWN | ROWMAP_ARROW_UNORDERED));
	EXPECT_EQ(1, rowmap_arrow_lookup(keys, 2, 4, rows));
	EXPECT_ROWS(rows, -1, 0, 3, 0);
	EXPECT_EQ(0, stats_of(self->map).misses);
	EXPECT_EQ(-EINVAL, rowmap_arrow_lookup(keys, 1, 2, rows));
	EXPECT_EQ(-EINVAL, rowmap_arrow_lookup(keys, 2, 6, rows));
	EXPECT_EQ(-ECHRNG, open_node(self->map, NODE("c", 2, NULL, TEXT("ab")), 0));
}

TEST_F(arrow, only_a_dictionarys_values_that_occur_are_assigned_and_each_use_counts)
{
	struct node *values =
		NODE("u", 5, OF(uint8_t, 0x17), OF(int32_t, 0, 1, 3, 5, 5, 7), TEXT("?ffzz0a"));
	struct node *codes = NODE("c", 6, OF(uint8_t, 0x3b), OF(int8_t, 1, 3, -7, 2, 0, 3));
	int32_t rows[6];

	self->map = create_map("m", OPTIONS(.keys = ROWMAP_KEYS_HEX, .flags = ROWMAP_COUNTS));
	coded(codes, skip(values, 1));
	EXPECT_TRUE(says(assign(self->map, codes, rows), "'zz' as key 0"));
	EXPECT_EQ(2, assign(self->map, skip(codes, 1), rows));
	EXPECT_ROWS(rows, 0, -1, -1, 1, 0);
	/* With no bad value, the dictionary is read whole. */
	values->buffers[2] = TEXT("?ffee0a");
	EXPECT_EQ(0, assign(self->map, codes, rows));
	EXPECT_ROWS(rows, 0, -1, -1, 1, 0);
	EXPECT_EQ(3, rowmap_arrow_lookup(keys, 0, 5, rows));
	EXPECT_EQ(3, stats_of(self->map).hits);
	EXPECT_EQ(4, count_of(self->map, row_of(self->map, 10)));
	EXPECT_EQ(2, stats_of(self->map).size);
}

TEST_F(arrow, runs_are_read_from_their_logical_offset)
{
	struct node *ends = skip(NODE("s", 4, NULL, OF(int16_t, 99, 2, 3, 6)), 1);
	int32_t rows[5];

	self->map = create_map("m", OPTIONS());
	EXPECT_EQ(2,
		  assign(self->map,
			 skip(runs(6, ends, NODE("c", 3, OF(uint8_t, 5), TEXT("abc"))), 1), rows));
	EXPECT_ROWS(rows, 0, -1, 1, 1, 1);
}

TEST_F(arrow, lists_are_bags_and_a_null_list_hides_its_items)
{
	struct node *items =
		skip(NODE("c", 7, OF(uint8_t, 0x5f), OF(int8_t, 9, 9, 1, 8, 2, 7, 1)), 1);
	const void *valid = OF(uint8_t, 0x0b);
	struct node *lists = with(NODE("+l", 4, valid, OF(int32_t, 0, 1, 2, 3, 6)), "", items);
	struct node *views = with(
		NODE("+vL", 3, valid, OF(int64_t, 3, 1, -5), OF(int64_t, 3, 1, 99)), "", items);
	struct node *fixed = with(NODE("+w:2", 3, OF(uint8_t, 5)), "", items);
	float out[3];
	int32_t rows[4];

	self->map = create_map("m", OPTIONS(.max_rows = 9, .dim = 1, .reserved_rows = 1));
	REQUIRE(!rowmap_set_unknown(self->map, 0, 0, 1));
	EXPECT_EQ(2, assign(self->map, skip(lists, 1), rows));
	EXPECT_ROWS(rows, 1, 2, -1, 1);
	REQUIRE(!rowmap_set_vectors(self->map, NULL, 3, (float[]){ 100, 1, 10 }));
	EXPECT_EQ(3, rowmap_arrow_pool(keys, BAGS(.mode = ROWMAP_POOL_MEAN), NULL, out));
	EXPECT_TRUE(out[0] == 1 && out[1] == 0 && out[2] == 5.5F);
	EXPECT_EQ(3, rowmap_arrow_pool(keys, BAGS(.weights = (float[]){ 1, 2, 3, 4 }), NULL, out));
	EXPECT_TRUE(out[2] == 24);
	EXPECT_EQ(-EINVAL, rowmap_arrow_pool(keys, BAGS(.offsets = (int64_t[]){ 0, 5 }, .bags = 1),
					     NULL, out));

	ASSERT_EQ(0, open_node(self->map, views, ROWMAP_ARROW_NULL_IS_UNKNOWN));
	EXPECT_EQ(3, rowmap_arrow_pool(keys, NULL, NULL, out));
	EXPECT_TRUE(out[0] == 111 && out[1] == 1 && out[2] == 0);
	EXPECT_EQ(0, assign(self->map, skip(fixed, 1), rows));
	EXPECT_ROWS(rows, -1, -1, -1, 1);
	EXPECT_EQ(1, rowmap_arrow_pool(keys, NULL, NULL, out));
	EXPECT_TRUE(out[0] == 0 && out[1] == 1);
}

TEST_F(arrow, the_id_that_stands_in_for_a_null_is_no_keys)
{
	struct rowmap_bags *bags = BAGS();
	int32_t row;
	float out;

	self->map = create_map("m", OPTIONS(.max_rows = 64, .dim = 1, .reserved_rows = 50));
	REQUIRE(!rowmap_set_unknown(self->map, 0, 0, 50));
	ASSERT_EQ(0, open_node(self->map, NODE("n", 1, NULL), ROWMAP_ARROW_NULL_IS_UNKNOWN));
	EXPECT_EQ(0, rowmap_arrow_lookup(keys, 0, 1, &row));
	set_value(self->map, row, 0, 7);
	ASSERT_EQ(0, rowmap_arrow_bags(keys, bags));
	EXPECT_EQ(50, assign_one(self->map, *bags->ids));
	EXPECT_EQ(0, rowmap_arrow_pool(keys, NULL, NULL, &out));
	EXPECT_TRUE(out == 7);
}

TEST_F(arrow, malformed_input_is_refused_whole)
{
	const void *text = TEXT("abcdefghijklmnop"), *sizes = OF(int64_t, 16);
	struct node *two = NODE("c", 2, NULL, TEXT("ab"));
	struct node *bad[] = {
		NODE("c", 2, NULL, text),
		NODE("c", 2, NULL, text),
		NODE("c", 2, NULL, text),
		NODE("c", 2, NULL, text),
		NODE("c", 2, NULL, text),
		skip(NODE("c", 2, NULL, text), -1),
		NODE("c", -1, NULL, text),
		NODE("c", 2, NULL, NULL),
		NODE("c", 2, NULL),
		NODE(NULL, 2, NULL, text),
		NODE("w:-1", 2, NULL, text),
		NODE("w:99999999999", 2, NULL, text),
		NODE("u", 2, NULL, OF(int32_t, 0, 3, 2), text),
		NODE("u", 2, NULL, OF(int32_t, -1, 3, 4), text),
		NODE("U", 3, OF(uint8_t, 5), OF(int64_t, 0, 3, 2, 4), text),
		NODE("u", 1, NULL, OF(int32_t, 0, 1), NULL),
		NODE("vu", 1, NULL, OF(int32_t, -1, 0, 0, 0), text, sizes),
		NODE("vu", 1, NULL, OF(int32_t, 13, 0, 1, 0), text, sizes),
		NODE("vu", 1, NULL, OF(int32_t, 13, 0, 0, 4), text, sizes),
		NODE("vu", 1, NULL, OF(int32_t, 13, 0, 0, -1), text, sizes),
		NODE("vu", 1, NULL, OF(int32_t, 13, 0, 0, 0), text, NULL),
		coded(NODE("c", 2, NULL, OF(int8_t, 0, 2)), two),
		coded(NODE("c", 2, NULL, OF(int8_t, 0, -1)), two),
		coded(NODE("L", 1, NULL, OF(uint64_t, 1ULL << 63)), two),
		coded(NODE("c", 1, NULL, OF(int8_t, 0)), NODE("c", 0, NULL, NULL)),
		coded(NODE("c", 1, NULL, OF(int8_t, 0)),
		      NODE("u", 3, NULL, OF(int32_t, 0, 99, 1, 2), text)),
		coded(NODE("u", 1, NULL, OF(int32_t, 0, 1), text), two),
		NODE("+l", 1, NULL, OF(int32_t, 0, 1)),
		with(NODE("+l", 1, NULL, OF(int32_t, 0, 3)), "", two),
		with(NODE("+l", 2, NULL, OF(int32_t, 0, 2, 1)), "", two),
		with(NODE("+vL", 1, NULL, OF(int64_t, 1), OF(int64_t, INT64_MAX)), "", two),
		with(NODE("+w:3", 1, NULL), "", two),
		with(skip(NODE("+s", 3, NULL), 1), "", two),
		runs(3, NODE("i", 2, NULL, OF(int32_t, 1, 2)), two),
		runs(3, NODE("i", 3, NULL, OF(int32_t, 1, 2, 3)), two),
	};
	int32_t rows[4];

	bad[0]->array.release = NULL;
	bad[1]->schema.release = NULL;
	bad[2]->array.null_count = 1;
	bad[3]->array.dictionary = &two->array;
	bad[4]->array.offset = INT64_MAX;
	self->map = strings(OPTIONS());
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(-EINVAL, assign(self->map, bad[i], rows)) TH_LOG("case %zu", i);
	}
	EXPECT_TRUE(says(assign(self->map, NODE("g", 2, NULL, text), rows), "floats"));
	EXPECT_EQ(-EPROTOTYPE, assign(self->map, NODE("tdD", 2, NULL, text), rows));
	EXPECT_EQ(-EINVAL, open_node(self->map, two, 1ULL << 40));
	EXPECT_EQ(0, stats_of(self->map).size);
}

struct feed {
	const struct node *node;
	int chunks;
	int error; /* after those */
};

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
	*out = ((struct feed *)stream->private_data)->node->schema;
	return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
	struct feed *feed = stream->private_data;

	*out = feed->node->array;
	if (feed->chunks-- > 0)
		return 0;
	out->release = feed->error ? release_array : NULL;
	return feed->error;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
	return ((struct feed *)stream->private_data)->error ? "100%s gone" : NULL;
}

static void release_stream(struct ArrowArrayStream *stream)
{
	stream->release = NULL;
}

TEST_F(arrow, what_a_stream_gives_is_released_once_and_the_stream_is_not)
{
	struct feed feed = { NODE("c", 2, NULL, TEXT("ab")), 5, 0 };
	struct ArrowArrayStream stream = { get_schema, get_next, get_last_error, release_stream,
					   &feed };
	const struct rowmap_arrow_column column = { .stream = &stream };
	const struct rowmap_arrow_input *input = INPUT(.columns = &column, .n_columns = 1);
	int32_t rows[10];

	self->map = create_map("m", OPTIONS());
	ASSERT_EQ(0, open_input(self->map, input));
	EXPECT_EQ(2, rowmap_arrow_assign(keys, NULL, rows));
	EXPECT_ROWS(rows, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1);
	EXPECT_EQ(0, releases);
	feed = (struct feed){ feed.node, 2, EIO };
	EXPECT_EQ(-EIO, open_input(self->map, input));
	EXPECT_TRUE(says(-EIO, "100%s gone"));
	EXPECT_EQ(6 + 3, releases);
	feed = (struct feed){ NODE("f", 0, NULL, NULL), 2, 0 };
	EXPECT_EQ(-EPROTOTYPE, open_input(self->map, input));
	EXPECT_EQ(2, feed.chunks);
	EXPECT_EQ(10, releases);
	ASSERT_TRUE(stream.release == release_stream);
	stream.release(&stream);
	EXPECT_EQ(-EINVAL, open_input(self->map, input));
}

TEST_F(arrow, refused_writes_answer_as_a_batchs_do)
{
	static const char huge[ROWMAP_MAX_KEY + 2] = "a";
	struct node *values = NODE("z", 2, NULL, OF(int32_t, 0, 1, sizeof(huge)), huge);
	struct node *column = NODE("c", 5, OF(uint8_t, 0x1d), OF(int8_t, 1, 9, 2, 3, 1));
	int32_t rows[5];
	size_t done;

	self->map = strings(OPTIONS(.max_rows = 2));
	EXPECT_EQ(-EMSGSIZE, assign(self->map, values, rows));
	EXPECT_EQ(-EMSGSIZE,
		  assign(self->map, coded(NODE("c", 2, NULL, OF(int8_t, 0, 1)), values), rows));
	EXPECT_EQ(1, assign(self->map, coded(NODE("c", 2, NULL, OF(int8_t, 0, 0)), values), rows));
	EXPECT_EQ(-E2BIG, assign(self->map, column, rows));
	EXPECT_ROWS(rows, 1, -1, -1, -1, 1);
	EXPECT_EQ(-EADDRINUSE, rowmap_arrow_put(keys, NULL, ROWS(1, -5, 0, 0, 0), &done));
	EXPECT_EQ(2, done);
	REQUIRE(!rowmap_seal(self->map));
	EXPECT_EQ(-EROFS, rowmap_arrow_assign(keys, NULL, rows));
	EXPECT_ROWS(rows, 1, -1, -1, -1, 1);
}

#define RECORDS 3000

/* Two columns that are chunked differently, against a batch of the same keys without the nulls. */
TEST_F(arrow, rows_counts_and_admission_are_those_of_a_batch)
{
	const struct rowmap_options *opts =
		OPTIONS(.fields = 2, .admit_after = 2, .payload_bytes = 4,
			.flags = ROWMAP_COUNTS | ROWMAP_HAS_SEED);
	static uint32_t fields[2 * RECORDS], payloads[2 * RECORDS], dense_payloads[2 * RECORDS];
	static uint64_t cells[2][RECORDS], dense[2 * RECORDS], ids[2 * RECORDS];
	static int32_t rows[2 * RECORDS], expected[2 * RECORDS];
	static uint8_t valid[RECORDS / 8], present[2 * RECORDS];
	struct node *first = NODE("L", RECORDS, NULL, cells[0]),
		    *second = NODE("L", RECORDS, valid, cells[1]);
	struct ArrowArray chunks[] = { second->array, skip(second, 1027)->array };
	struct rowmap_arrow_column columns[] = { column_of(first),
						 { &second->schema, chunks, .n_chunks = 2 } };
	struct rowmap *other = create_map("other", opts);
	size_t n = 0, wrong = 0;

	chunks[0].length = 1027;
	for (size_t i = 0; i < ARRAY_SIZE(valid); i++)
		valid[i] = random_u64();
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		dense[n] = cells[i % 2][i / 2] = nth_id(random_below(1500));
		dense_payloads[n] = payloads[i] = i;
		fields[n] = i % 2;
		n += !(i % 2) || valid[i / 16] >> i / 2 % 8 & 1;
	}
	self->map = create_map("m", opts);
	ASSERT_EQ(0, open_input(self->map, INPUT(.columns = columns, .n_columns = 2)));
	EXPECT_LT(1000, rowmap_arrow_assign(keys, payloads, rows));
	EXPECT_LT(1000, rowmap_assign_batch(other,
					    BATCH(.count = n, .values = dense, .fields = fields,
						  .columns = n, .payloads = dense_payloads),
					    expected));
	ASSERT_EQ(n, rowmap_arrow_ids(keys, ids, present));
	for (size_t i = 0, k = 0; i < ARRAY_SIZE(rows); i++) {
		wrong += rows[i] != (present[i] ? expected[k++] : -1);
		wrong += rows[i] >= 0 && count_of(self->map, rows[i]) != count_of(other, rows[i]);
	}
	EXPECT_EQ(0, wrong);
	rowmap_find_payloads(self->map, ids, n, rows, payloads);
	rowmap_find_payloads(other, ids, n, rows, dense_payloads);
	EXPECT_EQ(0, memcmp(payloads, dense_payloads, n * sizeof(*payloads)));
	columns[1].n_chunks = 1;
	EXPECT_TRUE(says(open_input(self->map, INPUT(.columns = columns, .n_columns = 2)),
			 "1027 keys"));
	rowmap_close(other);
}

MAP_TEST_MAIN
