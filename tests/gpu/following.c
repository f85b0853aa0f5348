// SPDX-License-Identifier: GPL-2.0-only
/* A mirror follows its map, whatever happens to that, and is sent only what has changed. */
#include <signal.h>
#include <sys/stat.h>

#include "fixture.h"

GPU_FIXTURE(following);

/* How a sync learns of changes depends on who ends the epochs. */
enum handle {
	WRITABLE,
	READ_ONLY,
	READ_ONLY_WITH_EPOCHS,
	REPLICA,
};

FIXTURE_VARIANT(following)
{
	enum handle handle;
};

FIXTURE_VARIANT_ADD(following, writable){ WRITABLE };
FIXTURE_VARIANT_ADD(following, read_only){ READ_ONLY };
FIXTURE_VARIANT_ADD(following, with_epochs){ READ_ONLY_WITH_EPOCHS };
FIXTURE_VARIANT_ADD(following, replica){ REPLICA };

/* A map to write, and a mirror that follows it in one of those ways. */
struct pair {
	enum handle handle;
	struct rowmap *map, *replica, *mirrored;
	struct rowmap_gpu *gpu;
	struct saved last;
};

static struct pair start_pair(enum handle handle, struct rowmap *map, uint32_t place)
{
	struct pair p = { .handle = handle, .map = map };

	if (handle == REPLICA) {
		p.last = save(map, NULL);
		p.replica = load("replica", &p.last, ROWMAP_REPLICA);
	}
	p.mirrored = open_map(p.replica ? "replica" : "m", handle == WRITABLE ? O_RDWR : O_RDONLY);
	p.gpu = mirror_of(p.mirrored, place);
	return p;
}

static ssize_t catch_up(struct pair *p)
{
	if (p->handle == READ_ONLY_WITH_EPOCHS)
		REQUIRE(!rowmap_end_epoch(p->map));
	if (p->handle == REPLICA) {
		const struct saved delta = save(p->map, &p->last);

		REQUIRE(rowmap_apply_fd(p->replica, delta.fd) >= 0);
		close(p->last.fd);
		p->last = delta;
	}
	return rowmap_gpu_sync(p->gpu, 0, NULL);
}

static void end_pair(struct pair *p)
{
	rowmap_gpu_close(p->gpu);
	rowmap_close(p->mirrored);
	rowmap_close(p->replica);
	rowmap_close(p->map);
	rowmap_destroy("replica");
	rowmap_destroy("m");
}

#define UNIVERSE 1200
#define BATCH_MOST 300
#define RESERVED 16

/* Errors are left alone: a put may conflict, and a map be full. */
static void churn(struct rowmap *map, const uint64_t *universe, size_t put_rows)
{
	const struct rowmap_stats stats = stats_of(map);
	const size_t n = 1 + random_below(BATCH_MOST >> random_below(8));
	float gradients[BATCH_MOST * 8];
	uint64_t ids[BATCH_MOST];
	int32_t rows[BATCH_MOST];

	for (size_t i = 0; i < n; i++) {
		ids[i] = universe[random_below(UNIVERSE)];
		rows[i] = (int32_t)random_below(stats.next_row);
	}
	switch (random_below(10)) {
	case 0 ... 2:
		rowmap_assign(map, ids, n, rows);
		break;
	case 3 ... 4:
		rowmap_erase(map, ids, n);
		break;
	case 5:
		/* Among them are ids that move, and ids that come back to their own rows. */
		rowmap_find(map, ids, n / 2, rows);
		rows[n - 1] = (int32_t)random_below(random_below(2) ? RESERVED : put_rows);
		rowmap_erase(map, ids, n);
		for (size_t i = 0; i < n; i++)
			rowmap_put(map, &ids[i], 1, &rows[i]);
		break;
	case 6:
		if (stats.dim)
			scribble(map, rows, n);
		break;
	case 7:
		for (size_t i = 0; i < n * stats.dim; i++)
			gradients[i] = random_float();
		rowmap_sgd(map, BAGS(.ids = ids, .count = n), gradients, 0.1F);
		break;
	case 8:
		rowmap_set_unknown(map, ROWMAP_ALL_FIELDS, random_below(RESERVED * 2),
				   random_below(4));
		break;
	default:
		begin_resize(map, stats.size + 1 + random_below(5000), random_below(4));
	}
}

#define CHURNED(...) OPTIONS(.flags = ROWMAP_HAS_GRACE, .reserved_rows = RESERVED, __VA_ARGS__)

TEST_F(following, random_churn)
{
	const struct {
		const struct rowmap_options *opts;
		uint32_t place;
		size_t put_rows;
	} kinds[] = {
		{ CHURNED(), 0, 200000 },
		{ CHURNED(.dim = 4, .init_scale = 1), ROWMAP_GPU_VECTORS_DEVICE, 70000 },
		{ CHURNED(.dim = 8, .init_scale = 1), ROWMAP_GPU_VECTORS_HOST, 70000 },
		{ CHURNED(.dim = 3, .dtype = ROWMAP_DTYPE_INT8, .init_scale = 1),
		  ROWMAP_GPU_VECTORS_DEVICE, 3000 },
		{ CHURNED(.dim = 4, .dtype = ROWMAP_DTYPE_BFLOAT16, .max_rows = 500,
			  .evict = ROWMAP_EVICT_LFU),
		  0, 500 },
	};
	uint64_t *universe = nth_ids(0, UNIVERSE);

	universe[0] = 0;
	for (size_t k = 0; k < COUNT_OF(kinds); k++) {
		struct pair p =
			start_pair(variant->handle, create_map("m", kinds[k].opts), kinds[k].place);

		for (size_t round = 0; round < scaled(48); round++) {
			for (size_t i = random_below(8); i; i--)
				churn(p.map, universe, kinds[k].put_rows);
			ASSERT_LE(0, catch_up(&p));
			ASSERT_EQ(0, differences(p.gpu, p.map, universe, UNIVERSE))
			TH_LOG("kind %zu, round %zu", k, round);
			ASSERT_EQ(stats_of(p.map).fingerprint, gpu_stats(p.gpu).fingerprint);
			ASSERT_EQ(stats_of(p.map).size, gpu_stats(p.gpu).size);
			if (!random_below(4)) {
				ASSERT_EQ(0, catch_up(&p));
			}
		}
		end_pair(&p);
	}
}

#define EXPECT_SENT(p, erasures, ids, vectors)                                                 \
	do {                                                                                   \
		const struct rowmap_gpu_stats old_ = gpu_stats((p)->gpu);                      \
		EXPECT_EQ((erasures) + (ids) + (vectors), catch_up(p));                        \
		EXPECT_EQ(old_.erasures_sent + (erasures), gpu_stats((p)->gpu).erasures_sent); \
		EXPECT_EQ(old_.ids_sent + (ids), gpu_stats((p)->gpu).ids_sent);                \
	} while (0)

TEST_F(following, only_changes_are_sent)
{
	for (int dtype = ROWMAP_DTYPE_FLOAT32; dtype <= ROWMAP_DTYPE_FLOAT16; dtype++) {
		struct rowmap *map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE, .dim = 4,
							     .init_scale = 1, .dtype = dtype));
		struct pair p;

		ASSERT_EQ(3000, assign_range(map, 0, 3000));
		p = start_pair(variant->handle, map, 0);
		EXPECT_SENT(&p, 0, 0, 0);
		ASSERT_EQ(7, assign_range(map, 3000, 7));
		EXPECT_SENT(&p, 0, 7, 7);
		ASSERT_EQ(5, erase_range(map, 1030, 5));
		EXPECT_SENT(&p, 5, 0, 0);
		ASSERT_EQ(2, erase_range(map, 10, 2));
		ASSERT_EQ(7, assign_range(map, 4000, 7));
		EXPECT_SENT(&p, 2, 7, 7);
		scribble(map, ROWS(0, 17, 2999), 3);
		EXPECT_SENT(&p, 0, 0, 3);
		/* The fingerprint is as it was, but the vector starts afresh. */
		ASSERT_EQ(1, erase_range(map, 17, 1));
		ASSERT_EQ(17, assign_one(map, nth_id(17)));
		EXPECT_SENT(&p, 0, 0, 1);
		ASSERT_EQ(0, rowmap_resize(map, 50000));
		ASSERT_EQ(0, rowmap_set_meta(map, "a", "b"));
		EXPECT_SENT(&p, 0, 0, 0);
		EXPECT_EQ(0, differences(p.gpu, map, nth_ids(0, 4010), 4010));
		end_pair(&p);
	}
}

/* Beyond one of each: a tray, the first table, a piece of vectors, an extent of a column, the shadow. */
TEST_F(following, through_growth)
{
	const size_t most = scaled(90000);
	uint64_t sample[500];

	for (int place = ROWMAP_GPU_VECTORS_DEVICE; place <= ROWMAP_GPU_VECTORS_HOST; place++) {
		struct pair p =
			start_pair(variant->handle,
				   create_map("m", OPTIONS(.dim = 16, .init_scale = 1)), place);

		for (size_t n = 1; n <= most; n += 4 * n + 9) {
			ASSERT_LT(0, assign_range(p.map, 0, n));
			ASSERT_LT(0, catch_up(&p));
			for (size_t i = 0; i < COUNT_OF(sample); i++)
				sample[i] = nth_id(i ? random_below(n + 1) : n - 1);
			ASSERT_EQ(0, differences(p.gpu, p.map, sample, COUNT_OF(sample)));
			ASSERT_EQ(n, gpu_stats(p.gpu).size);
		}
		end_pair(&p);
	}
}

#define RACED 64
#define RACED_DIM 64

/* The first eight ids stay. The others keep changing rows, with no grace period. */
static void write_for_ever(const uint64_t *ids, bool epochs, uint64_t *rounds)
{
	struct rowmap *map = open_map("m", O_RDWR);
	int32_t rows[4];

	for (;;) {
		rowmap_erase(map, ids + 8 + random_below(RACED - 12), 4);
		rowmap_assign(map, ids + 8 + random_below(RACED - 12), 1 + random_below(4), rows);
		if (epochs && !random_below(16))
			rowmap_end_epoch(map);
		count_up(rounds);
	}
}

/* An id has its own vector and a row of its own, or neither. */
static size_t count_wrong(struct rowmap_gpu *gpu, const uint64_t *ids, const float *own)
{
	static float vectors[RACED * RACED_DIM], zeros[RACED_DIM];
	int32_t rows[RACED];
	size_t wrong = 0;

	REQUIRE(!rows_via(gpu, KEYS(.values = ids, .count = RACED), rows, false));
	REQUIRE(!pool_via(gpu, BAGS(.ids = ids, .count = RACED), NULL, RACED_DIM, vectors));
	for (size_t i = 0; i < RACED; i++) {
		wrong += (i < 8 && rows[i] != (int32_t)i) ||
			 (rows[i] >= 0 && count_equal(rows, RACED, rows[i]) > 1);
		wrong += !!count_far(vectors + i * RACED_DIM,
				     rows[i] < 0 ? zeros : own + i * RACED_DIM, RACED_DIM);
	}
	return wrong;
}

TEST_F(following, beside_a_writer_that_is_stopped_or_killed_anywhere)
{
	const uint64_t *ids = nth_ids(0, RACED);
	uint64_t *rounds = shared_memory(sizeof(*rounds));
	float *own = shared_memory(sizeof(float) * RACED * RACED_DIM);
	struct rowmap *map = create_map(
		"m", OPTIONS(.flags = ROWMAP_HAS_GRACE, .max_rows = RACED, .dim = RACED_DIM,
			     .init_scale = 1,
			     .dtype = variant->handle == REPLICA ? ROWMAP_DTYPE_INT8 : 0));
	struct pair p;

	ASSERT_EQ(RACED, assign_range(map, 0, RACED));
	ASSERT_EQ(RACED, rowmap_pool(map, BAGS(.ids = ids, .count = RACED), NULL, own));
	/* No replica races with its own deltas here, so that variant has the narrow type instead. */
	p = start_pair(variant->handle == REPLICA ? READ_ONLY : variant->handle, map, 0);
	for (size_t life = 0; life < scaled(8); life++) {
		const pid_t writer = spawn();

		if (!writer)
			write_for_ever(ids, p.handle == READ_ONLY_WITH_EPOCHS, rounds);
		await_count(rounds, *rounds + 1);
		for (int i = 0; i < 12; i++) {
			/* A writable handle would wait at the gate. */
			const bool stop = i % 2 && p.handle != WRITABLE;

			kill(writer, stop ? SIGSTOP : SIGCONT);
			usleep(random_below(100));
			for (int again = 0; again < 4; again++) {
				ASSERT_LE(0, rowmap_gpu_sync(p.gpu, 0, NULL));
			}
			ASSERT_EQ(0, count_wrong(p.gpu, ids, own));
		}
		kill_and_await(writer);
		/* The next write mends what it left. */
		ASSERT_EQ(0, rowmap_erase(map, IDS(0), 1));
		ASSERT_LE(0, catch_up(&p));
		ASSERT_EQ(0, differences(p.gpu, map, ids, RACED));
		ASSERT_EQ(stats_of(map).fingerprint, gpu_stats(p.gpu).fingerprint);
	}
	end_pair(&p);
}

GPU_FIXTURE(vectors);

TEST_F(vectors, all_vectors_flag_sends_or_compares_every_row)
{
	struct rowmap *reader;
	struct rowmap_gpu *second;

	self->map = create_map("m", OPTIONS(.dim = 4, .max_rows = 100));
	ASSERT_EQ(50, assign_range(self->map, 0, 50));
	self->gpu = mirror_of(self->map, 0);
	reader = open_map("m", O_RDONLY);
	second = mirror_of(reader, 0);
	ASSERT_EQ(0, rowmap_set_vectors(self->map, ROWS(7), 1, (float[]){ 0, 0, 5, 0 }));
	EXPECT_EQ(1, differences(self->gpu, self->map, nth_ids(0, 50), 50));
	EXPECT_EQ(50, rowmap_gpu_sync(self->gpu, ROWMAP_GPU_ALL_VECTORS, NULL));
	/* The mirror of a read-only handle skips each vector whose hash is unchanged. */
	EXPECT_EQ(1, rowmap_gpu_sync(second, ROWMAP_GPU_ALL_VECTORS, NULL));
	EXPECT_EQ(0, differences(self->gpu, self->map, nth_ids(0, 50), 50));
	EXPECT_EQ(0, differences(second, self->map, nth_ids(0, 50), 50));
	rowmap_gpu_close(second);
	rowmap_close(reader);
}

TEST_F(vectors, written_just_before_a_seal_arrive)
{
	self->map = create_map("m", OPTIONS(.dim = 4));
	ASSERT_EQ(50, assign_range(self->map, 0, 50));
	self->gpu = mirror_of(self->map, 0);
	scribble(self->map, NULL, 9);
	ASSERT_EQ(0, rowmap_seal(self->map));
	EXPECT_EQ(9, rowmap_gpu_sync(self->gpu, 0, NULL));
	EXPECT_EQ(0, rowmap_gpu_sync(self->gpu, 0, NULL));
	EXPECT_EQ(0, differences(self->gpu, self->map, nth_ids(0, 50), 50));
}

TEST_F(vectors, on_the_host_are_current_but_never_another_ids)
{
	const uint64_t *ids = nth_ids(0, 50);
	float host[8], device[8];

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_HAS_GRACE, .dim = 8, .init_scale = 1,
					    .reserved_rows = 1));
	ASSERT_EQ(50, assign_range(self->map, 0, 50));
	ASSERT_EQ(0, rowmap_set_unknown(self->map, 0, 0, 1));
	self->gpu = mirror_of(self->map, ROWMAP_GPU_VECTORS_HOST);
	scribble(self->map, NULL, 51);
	EXPECT_EQ(0, differences(self->gpu, self->map, ids, 50));

	ASSERT_EQ(1, erase_range(self->map, 6, 1));
	ASSERT_EQ(7, assign_one(self->map, 1234));
	EXPECT_EQ(7, gpu_row(self->gpu, ids[6]));
	for (size_t n = 1; n <= 7; n += 6) {
		const struct rowmap_bags *bags = BAGS(.ids = ids + 7 - n, .count = n,
						      .offsets = (int64_t[]){ 0, n }, .bags = 1);

		ASSERT_EQ(n - 1, rowmap_pool(self->map, bags, NULL, host));
		ASSERT_EQ(0, pool_via(self->gpu, bags, NULL, 8, device));
		EXPECT_EQ(0, count_far(host, device, 8));
	}
	EXPECT_EQ(0, gpu_stats(self->gpu).vectors_sent);
}

static blkcnt_t blocks_of(const char *name)
{
	struct stat st;

	REQUIRE(!stat(path_of(name), &st));
	return st.st_blocks;
}

TEST_F(vectors, are_mirrored_without_giving_the_map_memory)
{
	self->map = create_map("m", OPTIONS(.dim = 100));
	for (size_t n = 0; n < 30000; n += 7 * n + 5) {
		blkcnt_t blocks;

		ASSERT_LE(0, assign_range(self->map, 0, n));
		blocks = blocks_of("m");
		for (int place = ROWMAP_GPU_VECTORS_DEVICE; place <= ROWMAP_GPU_VECTORS_HOST;
		     place++) {
			struct rowmap_gpu *gpu = mirror_of(self->map, place);

			EXPECT_EQ(0, rowmap_gpu_sync(gpu, 0, NULL));
			rowmap_gpu_close(gpu);
		}
		EXPECT_EQ(blocks, blocks_of("m"));
	}
}

/* A sync of a writable handle ends an epoch, as a save does. */
TEST_F(vectors, that_a_mirror_has_been_sent_are_still_in_the_next_delta)
{
	struct rowmap *replica;
	struct saved base, delta;

	self->map = create_map("m", OPTIONS(.dim = 4, .init_scale = 1));
	self->gpu = mirror_of(self->map, 0);
	base = save(self->map, NULL);
	replica = load("replica", &base, ROWMAP_REPLICA);
	for (size_t i = 0; i < 40; i++) {
		ASSERT_EQ(20, assign_range(self->map, 20 * i, 20));
		scribble(self->map, ROWS(i), 1);
		ASSERT_LT(0, rowmap_gpu_sync(self->gpu, 0, NULL));
		ASSERT_EQ(0, rowmap_end_epoch(replica));
	}
	delta = save(self->map, &base);
	ASSERT_LE(0, rowmap_apply_fd(replica, delta.fd));
	EXPECT_EQ(0, differences(self->gpu, replica, nth_ids(0, 800), 800));
	rowmap_close(replica);
}

MAP_TEST_MAIN
