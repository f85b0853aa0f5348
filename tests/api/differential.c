// SPDX-License-Identifier: GPL-2.0-only
/*
 * Seeded random operations on a map and on the model, which must agree on every row and count.
 * Each lookup runs in every version that the processor has, and on the module through a ring too.
 */
#include "support/harness.h"
#include "support/model.h"

#define SEED 0x5eed
#define COLLIDING 300

struct run {
	struct rowmap *map;
	struct model model;
	uint64_t *pool; /* the ids that are ever assigned */
	size_t pool_size;
	/* One batch. Its arrays are of the exact size, so that AddressSanitizer guards their ends. */
	size_t n;
	uint64_t *ids;
	int32_t *rows, *expected;
};

static uint64_t *make_pool(size_t n)
{
	const uint64_t edges[] = { 0, 1, SEED, INT64_MAX, 1ULL << 63, UINT64_MAX - 1, UINT64_MAX };
	size_t colliding = n / 4 < COLLIDING ? n / 4 : COLLIDING;
	uint64_t *pool = nth_ids(0, n);

	/* Some differ only in one half, which a compare of 32-bit lanes could confuse. */
	for (size_t i = 0; i + 1 < n; i += 4) {
		pool[i] = i;
		pool[i + 1] = (uint64_t)i << 32 | 4;
	}
	memcpy(pool, edges, sizeof(edges));
	memcpy(pool + ARRAY_SIZE(edges), colliding_ids(SEED, colliding), colliding * sizeof(*pool));
	return pool;
}

/* Mostly on or beside a power of two, where vectors, prefetch distances and chunks end. */
static size_t batch_size(void)
{
	size_t power = 1UL << random_below(13);

	return random_below(3) ? power + random_below(3) - 1 : random_below(power + power / 2);
}

static void free_batch(struct run *r)
{
	free(r->ids);
	free(r->rows);
	free(r->expected);
}

static void new_batch(struct run *r, size_t n, unsigned int percent_strangers)
{
	/* A short reach makes ids repeat, and favours those that collide. */
	size_t reach = random_below(4) ? r->pool_size : 1 + random_below(r->pool_size / 8);

	free_batch(r);
	r->n = n;
	r->ids = malloc(n * sizeof(*r->ids));
	r->rows = malloc(n * sizeof(*r->rows));
	r->expected = malloc(n * sizeof(*r->expected));
	REQUIRE(r->ids && r->rows && r->expected);
	for (size_t i = 0; i < n; i++)
		r->ids[i] = random_below(100) < percent_strangers ? random_u64() :
								    r->pool[random_below(reach)];
}

static void run_and_compare(CHECKS, struct run *r, enum via via, enum op op, ssize_t expected)
{
	ssize_t result;
	size_t i = 0;

	memset(r->rows, 0x55, r->n * sizeof(*r->rows));
	result = run_via(via, op, r->map, r->ids, r->n, r->rows);
	while (i < r->n && r->rows[i] == r->expected[i])
		i++;
	ASSERT_EQ(r->n, i)
	{
		TH_LOG("op %d via %d on %s: id %#lx has row %d, not %d", op, via,
		       stats_of(r->map).simd, r->ids[i], r->rows[i], r->expected[i]);
	}
	ASSERT_EQ(expected, result);
}

/* The module has its own ways to run a batch; on shm a ring only makes the direct call. */
static enum via random_via(void)
{
	return random_below(4) || !on_module() ? VIA_DIRECT : VIA_RING;
}

/* A handle picks its passes by whether its last lookup mostly missed. */
static void make_handle_expect(struct run *r, bool misses)
{
	uint64_t ids[64], present = 0;
	int32_t rows[64], row = random_below(r->model.next_row + 1);
	uint8_t found;

	model_reverse(&r->model, &row, 1, &present, &found);
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		ids[i] = misses ? random_u64() : present;
	rowmap_lookup(r->map, ids, ARRAY_SIZE(ids), rows);
}

static void look_up(CHECKS, struct run *r)
{
	ssize_t found = model_lookup(&r->model, r->ids, r->n, r->expected);

	for (int simd = 0; next_simd(r->map, &simd);) {
		for (int misses = 0; misses < 2; misses++) {
			make_handle_expect(r, misses);
			run_and_compare(_metadata, r, VIA_DIRECT, LOOKUP, found);
		}
	}
	run_and_compare(_metadata, r, random_via(), LOOKUP, found);
}

static void assign(CHECKS, struct run *r)
{
	int simd = random_below(5);

	next_simd(r->map, &simd);
	run_and_compare(_metadata, r, random_via(), ASSIGN,
			model_assign(&r->model, r->ids, r->n, r->expected));
}

static void erase(CHECKS, struct run *r)
{
	ASSERT_EQ(model_erase(&r->model, r->ids, r->n),
		  run_via(random_via(), ERASE, r->map, r->ids, r->n, NULL));
}

static void reverse(CHECKS, struct run *r)
{
	uint64_t expected_ids[r->n + 1];
	uint8_t found[r->n + 1], expected_found[r->n + 1];

	for (size_t i = 0; i < r->n; i++)
		r->rows[i] =
			random_below(20) ? random_below(r->model.next_row + 4) - 2 : random_u64();
	ASSERT_EQ(model_reverse(&r->model, r->rows, r->n, expected_ids, expected_found),
		  rowmap_reverse(r->map, r->rows, r->n, r->ids, found));
	ASSERT_EQ(0, memcmp(expected_ids, r->ids, r->n * sizeof(*r->ids)));
	ASSERT_EQ(0, memcmp(expected_found, found, r->n));
}

static int stop_at_random(void *arg, uint64_t done, uint64_t total)
{
	(void)arg, (void)done, (void)total;
	return !random_below(4);
}

/* Often left unfinished, so that the next operations meet it in each of its phases. */
static void resize(CHECKS, struct run *r)
{
	uint64_t capacity = r->model.size + (random_below(2) ? random_below(r->pool_size) : 0);
	int err = rowmap_resize_progress(r->map, capacity, stop_at_random, NULL);

	if (err != -ECANCELED) {
		ASSERT_EQ(capacity ? 0 : -ERANGE, err);
	}
}

static void audit(CHECKS, struct run *r)
{
	ASSERT_EQ(0, rowmap_check(r->map, NULL));
	ASSERT_EQ(r->model.size, stats_of(r->map).size);
	ASSERT_EQ(r->model.next_row, stats_of(r->map).next_row);
}

static void step(CHECKS, struct run *r)
{
	static const unsigned int strangers[] = { 0, 0, 10, 50, 90, 100 };
	static void (*const actions[])(CHECKS, struct run *) = {
		look_up, look_up, look_up, look_up, assign,  assign, assign,
		assign,	 assign,  erase,   erase,   reverse, resize, audit,
	};
	void (*action)(CHECKS, struct run *) = actions[random_below(ARRAY_SIZE(actions))];
	size_t n = batch_size();

	/* Erases are kept the smaller, or a small map would mostly be empty. */
	if (action == erase)
		n %= r->pool_size / 4;
	new_batch(r, n, action == assign ? 0 : strangers[random_below(ARRAY_SIZE(strangers))]);
	action(_metadata, r);
}

static void compare(CHECKS, struct rowmap_options *opts, size_t pool_size, size_t steps)
{
	struct run r = { .pool = make_pool(pool_size), .pool_size = pool_size };

	opts->seed = SEED;
	opts->flags = ROWMAP_HAS_GRACE;
	r.map = create_map("m", opts);
	model_init(&r.model, opts->max_rows, !opts->grace_ms);
	while (steps--)
		step(_metadata, &r);

	new_batch(&r, pool_size, 0);
	memcpy(r.ids, r.pool, pool_size * sizeof(*r.ids));
	look_up(_metadata, &r);
	audit(_metadata, &r);
	model_free(&r.model);
	free_batch(&r);
	rowmap_close(r.map);
}

MAP_FIXTURE(differential);

FIXTURE_VARIANT(differential)
{
	enum rowmap_layout layout;
};

FIXTURE_VARIANT_ADD(differential, separate){ ROWMAP_LAYOUT_SEPARATE };
FIXTURE_VARIANT_ADD(differential, packed){ ROWMAP_LAYOUT_PACKED };

TEST_F(differential, every_version_of_this_processor_is_compared)
{
	char names[64] = "", *end = names;
	const char *name, *best, *last = NULL;

	self->map = create_map("m", OPTIONS(.max_rows = 1, .layout = variant->layout));
	best = stats_of(self->map).simd;
	for (int simd = 0; (name = next_simd(self->map, &simd)); last = name) {
		EXPECT_STREQ(name, stats_of(self->map).simd);
		end += sprintf(end, " %s", name);
	}
	TH_LOG("%s", names);
	EXPECT_STREQ(best, last);
	EXPECT_EQ(-ENOTSUP, rowmap_set_simd(self->map, "mmx"));
#ifdef __x86_64__
	EXPECT_TRUE(!!strstr(names, "portable sse2"));
	EXPECT_EQ(!!__builtin_cpu_supports("avx2"), !!strstr(names, "avx2"));
	EXPECT_EQ(!!__builtin_cpu_supports("avx512vl"), !!strstr(names, "avx512"));
#elif defined(__aarch64__)
	EXPECT_STREQ(" portable neon", names);
#endif
}

TEST_F(differential, a_table_of_a_few_buckets)
{
	compare(_metadata, OPTIONS(.capacity = 1, .max_rows = 30, .layout = variant->layout), 40,
		scaled(1200));
}

TEST_F(differential, a_map_that_is_often_full)
{
	compare(_metadata, OPTIONS(.capacity = 100, .max_rows = 2500, .layout = variant->layout),
		4000, scaled(1200));
}

TEST_F(differential, rows_that_are_never_reused)
{
	compare(_metadata,
		OPTIONS(.max_rows = 1000000, .grace_ms = ROWMAP_MAX_GRACE_MS,
			.layout = variant->layout),
		6000, scaled(1200));
}

TEST_F(differential, resizes_of_many_steps)
{
	compare(_metadata, OPTIONS(.max_rows = 1000000, .layout = variant->layout), 60000,
		scaled(2400));
}

/* A full table has the most overflow. The small one takes the path for the cache. */
TEST_F(differential, full_tables_at_each_edge_of_the_passes)
{
	static const size_t sizes[] = {
		11, 12, 17, 32, 33, 97, 111, 112, 113, 255, 257, 353, 16385
	};
	static const unsigned int strangers[] = { 0, 30, 100 };

	for (size_t ids = 2000; ids <= 70000; ids *= 35) {
		struct run r = { .pool = make_pool(ids), .pool_size = ids };

		r.map = create_map("m",
				   OPTIONS(.capacity = ids, .max_rows = ids, .seed = SEED,
					   .flags = ROWMAP_UNNAMED, .layout = variant->layout));
		model_init(&r.model, ids, true);
		new_batch(&r, ids, 0);
		memcpy(r.ids, r.pool, ids * sizeof(*r.ids));
		assign(_metadata, &r);
		ASSERT_EQ(0, stats_of(r.map).resizes);
		for (size_t i = 0; i < ARRAY_SIZE(sizes) * ARRAY_SIZE(strangers); i++) {
			new_batch(&r, sizes[i % ARRAY_SIZE(sizes)],
				  strangers[i / ARRAY_SIZE(sizes)]);
			look_up(_metadata, &r);
		}
		model_free(&r.model);
		free_batch(&r);
		rowmap_close(r.map);
	}
}

MAP_TEST_MAIN
