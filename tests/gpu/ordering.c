// SPDX-License-Identifier: GPL-2.0-only
/*
 * Streams, graphs and threads. The test driver runs only the work that is waited for, so each test waits
 * first for the stream that must come last.
 */
#include <pthread.h>

#include "fixture.h"

GPU_FIXTURE(ordering);

#define DIM 4
#define STREAM_PER_THREAD ((cu_stream)2)

/* A lookup and a gather of some ids, whose results stay on the device until they are asked for. */
struct query {
	struct rowmap_gpu_keys keys;
	int32_t *rows;
	float *vectors;
};

static struct query query_for(const uint64_t *ids, size_t n)
{
	return (struct query){ keys_on_device(KEYS(.values = ids, .count = n)),
			       on_device(NULL, n * sizeof(int32_t)),
			       on_device(NULL, n * DIM * sizeof(float)) };
}

static void queue(struct rowmap_gpu *gpu, const struct query *q, cu_stream stream)
{
	REQUIRE(!rowmap_gpu_lookup(gpu, &q->keys, q->rows, stream));
	REQUIRE(!rowmap_gpu_pool(gpu, &q->keys, NULL, NULL, q->vectors, stream));
}

/* Of its first id: 100 times its row, plus its vector's first value. */
static int answer_to(const struct query *q, cu_stream stream)
{
	int32_t row;
	float value;

	fetch(&row, q->rows, sizeof(row), stream);
	fetch(&value, q->vectors, sizeof(value), stream);
	return 100 * row + (int)value;
}

/* Give id 7 that row and value. */
static void move_to(struct rowmap *map, int answer)
{
	const int32_t row = answer / 100;
	const float vector[DIM] = { (float)(answer % 100) };

	rowmap_erase(map, IDS(7), 1);
	REQUIRE(rowmap_put(map, IDS(7), 1, &row) == 1 && !rowmap_set_vectors(map, &row, 1, vector));
}

static struct rowmap *new_map(void)
{
	struct rowmap *map = create_map("m", OPTIONS(.dim = DIM, .flags = ROWMAP_HAS_GRACE));

	move_to(map, 101);
	return map;
}

TEST_F(ordering, work_before_a_sync_sees_the_old_state_on_any_stream)
{
	/* More than the mirror has events for. */
	cu_stream streams[40] = { NULL, STREAM_PER_THREAD }, syncing = new_stream();
	struct query queries[COUNT_OF(streams)];

	self->map = new_map();
	self->gpu = mirror_of(self->map, 0);
	for (size_t i = 0; i < COUNT_OF(streams); i++) {
		streams[i] = i < 2 ? streams[i] : i == 2 ? syncing : new_stream();
		queries[i] = query_for(IDS(7), 1);
	}
	for (size_t i = 0; i < COUNT_OF(streams); i++)
		queue(self->gpu, &queries[i], streams[i]);
	move_to(self->map, 102);
	ASSERT_LT(0, rowmap_gpu_sync(self->gpu, 0, syncing));
	move_to(self->map, 203);
	ASSERT_LT(0, rowmap_gpu_sync(self->gpu, 0, syncing));
	ASSERT_EQ(0, rowmap_gpu_wait(self->gpu, syncing));
	for (size_t i = 0; i < COUNT_OF(streams); i++) {
		EXPECT_EQ(101, answer_to(&queries[i], streams[i]));
	}
}

TEST_F(ordering, work_after_a_sync_sees_the_new_state_on_any_stream)
{
	cu_stream first = new_stream(), second = new_stream(), reading = new_stream();
	const struct query q = query_for(IDS(7), 1);

	self->map = new_map();
	self->gpu = mirror_of(self->map, 0);
	move_to(self->map, 202);
	ASSERT_LT(0, rowmap_gpu_sync(self->gpu, 0, first));
	move_to(self->map, 203);
	ASSERT_LT(0, rowmap_gpu_sync(self->gpu, 0, second));
	ASSERT_EQ(0, cu.cuStreamDestroy(second));
	queue(self->gpu, &q, reading);
	EXPECT_EQ(203, answer_to(&q, reading));
	ASSERT_EQ(0, rowmap_gpu_wait(self->gpu, first));
	queue(self->gpu, &q, reading);
	EXPECT_EQ(203, answer_to(&q, reading));
}

TEST_F(ordering, each_of_many_syncs_that_the_device_is_behind_with_has_its_own_changes)
{
	cu_stream streams[] = { new_stream(), new_stream(), new_stream() };
	const size_t filler = 9000;
	struct query queries[12];

	self->map = new_map();
	ASSERT_EQ(filler, assign_range(self->map, 0, filler));
	self->gpu = mirror_of(self->map, 0);
	for (size_t i = 0; i < COUNT_OF(queries); i++)
		queries[i] = query_for(IDS(7), 1);
	/* Together they use each tray more than once. */
	for (size_t i = 0; i < COUNT_OF(queries); i++) {
		scribble(self->map, NULL, filler);
		move_to(self->map, 100 + (int)i);
		ASSERT_LE(filler - 1, rowmap_gpu_sync(self->gpu, 0, streams[i % 3]));
		queue(self->gpu, &queries[i], streams[(i + 1) % 3]);
	}
	for (size_t i = COUNT_OF(queries); i--;) {
		EXPECT_EQ(100 + i, answer_to(&queries[i], streams[(i + 1) % 3]));
	}
}

TEST_F(ordering, growing_and_closing_wait_for_work_that_needs_the_memory)
{
	cu_stream reading = new_stream(), syncing = new_stream();
	const struct query before = query_for(IDS(7), 1), after = query_for(IDS(7), 1);

	for (int place = ROWMAP_GPU_VECTORS_DEVICE; place <= ROWMAP_GPU_VECTORS_HOST; place++) {
		struct rowmap *map = new_map();
		struct rowmap_gpu *gpu;

		/* With vectors on the host only the pins grow, or the table's wait would do for both. */
		ASSERT_EQ(0,
			  rowmap_gpu_open(map,
					  GPU_OPTIONS(.vectors = place,
						      .capacity = place == ROWMAP_GPU_VECTORS_HOST ?
									  9000 :
									  0),
					  &gpu));
		queue(gpu, &before, reading);
		ASSERT_EQ(5000, assign_range(map, 0, 5000));
		ASSERT_LT(0, rowmap_gpu_sync(gpu, 0, syncing));
		queue(gpu, &after, reading);
		rowmap_gpu_close(gpu);
		rowmap_close(map);
		rowmap_destroy("m");
		EXPECT_EQ(101, answer_to(&before, reading));
		EXPECT_EQ(101, answer_to(&after, reading));
	}
}

TEST_F(ordering, the_host_waits_for_no_lookup_and_no_small_sync)
{
	cu_stream stream;
	struct query q;
	long waits, objects, launches;

	NEEDS_TEST_DRIVER();
	stream = new_stream();
	q = query_for(IDS(7), 1);
	self->map = new_map();
	self->gpu = mirror_of(self->map, 0);
	waits = cu.get("waits");
	objects = cu.get("objects");
	for (int i = 0; i < 200; i++) {
		move_to(self->map, 100 * (1 + i % 5) + i % 100);
		ASSERT_EQ(0, rowmap_set_unknown(self->map, 0, 0, i % 2));
		ASSERT_LT(0, rowmap_gpu_sync(self->gpu, 0, stream));
		queue(self->gpu, &q, stream);
	}
	launches = cu.get("launches");
	EXPECT_EQ(0, rowmap_gpu_sync(self->gpu, 0, stream));
	queue(self->gpu, &q, stream);
	EXPECT_EQ(launches + 2, cu.get("launches"));
	EXPECT_EQ(waits, cu.get("waits"));
	EXPECT_EQ(objects, cu.get("objects"));
	EXPECT_EQ(599, answer_to(&q, stream));
}

static cu_graph_exec end_capture(cu_stream stream)
{
	cu_graph_exec exec;
	cu_graph graph;

	REQUIRE(!cu.cuStreamEndCapture(stream, &graph));
	REQUIRE(!cu.cuGraphInstantiateWithFlags(&exec, graph, 0) && !cu.cuGraphDestroy(graph));
	return exec;
}

#define GRAPH_IDS 400

TEST_F(ordering, a_graph_of_an_empty_mirror_stays_right)
{
	cu_stream stream = new_stream();
	float vectors[2][GRAPH_IDS * DIM];
	int32_t rows[2][GRAPH_IDS];
	uint64_t ids[GRAPH_IDS];
	struct query q;

	for (size_t i = 0; i < GRAPH_IDS; i++)
		ids[i] = nth_id(i * i);
	q = query_for(ids, GRAPH_IDS);
	for (int place = ROWMAP_GPU_VECTORS_DEVICE; place <= ROWMAP_GPU_VECTORS_HOST; place++) {
		struct rowmap *map =
			create_map("m", OPTIONS(.dim = DIM, .init_scale = 1,
						.flags = ROWMAP_HAS_GRACE, .reserved_rows = 4));
		struct rowmap_gpu *gpu = mirror_of(map, place);
		cu_graph_exec graph;

		ASSERT_EQ(0, cu.cuStreamBeginCapture(stream, RM_CU_STREAM_CAPTURE_MODE_GLOBAL));
		queue(gpu, &q, stream);
		graph = end_capture(stream);
		for (size_t n = 1, round = 0; n < 200000; n *= 7, round++) {
			ASSERT_LT(0, assign_range(map, 0, n));
			erase_range(map, round, n / 100);
			scribble(map, NULL, 4 + n / 10);
			ASSERT_EQ(0, rowmap_set_unknown(map, 0, 1, round % 3));
			ASSERT_LT(0, rowmap_gpu_sync(gpu, 0, stream));
			ASSERT_EQ(0, cu.cuGraphLaunch(graph, stream));
			fetch(rows[0], q.rows, sizeof(rows[0]), stream);
			fetch(vectors[0], q.vectors, sizeof(vectors[0]), stream);
			rowmap_lookup(map, ids, GRAPH_IDS, rows[1]);
			ASSERT_LE(0, rowmap_pool(map, BAGS(.ids = ids, .count = GRAPH_IDS), NULL,
						 vectors[1]));
			EXPECT_EQ(0, memcmp(rows[0], rows[1], sizeof(rows[0])));
			EXPECT_EQ(0, count_far(vectors[0], vectors[1], COUNT_OF(vectors[0])));
		}
		ASSERT_EQ(0, cu.cuGraphExecDestroy(graph));
		rowmap_gpu_close(gpu);
		rowmap_close(map);
		rowmap_destroy("m");
	}
}

TEST_F(ordering, what_a_graph_cannot_have_is_refused_and_spoils_no_capture)
{
	cu_stream stream = new_stream(), other = new_stream();
	const struct query q = query_for(IDS(7), 1);
	cu_graph_exec graph;
	int32_t row;
	void *fence;

	self->map = new_map();
	self->gpu = mirror_of(self->map, 0);
	move_to(self->map, 202);
	ASSERT_EQ(0, cu.cuStreamBeginCapture(stream, RM_CU_STREAM_CAPTURE_MODE_GLOBAL));
	EXPECT_EQ(1, rowmap_gpu_capturing(0, stream));
	EXPECT_EQ(0, rowmap_gpu_capturing(0, other));
	EXPECT_CAUSE(-EBUSY, "a sync", rowmap_gpu_sync(self->gpu, 0, stream));
	EXPECT_CAUSE(-EBUSY, "an assign", rowmap_gpu_assign(self->gpu, &q.keys, q.rows, stream));
	EXPECT_CAUSE(-EBUSY, "a wait", rowmap_gpu_wait(self->gpu, stream));
	EXPECT_CAUSE(-EBUSY, "a copy", rowmap_gpu_download(0, &row, q.rows, sizeof(row), stream));
	EXPECT_CAUSE(-EBUSY, "a fence", rowmap_gpu_fence(0, stream, &fence));
	/* Another stream may meanwhile even allocate and wait. */
	ASSERT_EQ(1000, assign_range(self->map, 0, 1000));
	EXPECT_LT(0, rowmap_gpu_sync(self->gpu, 0, other));
	EXPECT_EQ(0, rowmap_gpu_wait(self->gpu, other));
	queue(self->gpu, &q, stream);
	graph = end_capture(stream);
	ASSERT_EQ(0, cu.cuGraphLaunch(graph, stream));
	EXPECT_EQ(202, answer_to(&q, stream));
	ASSERT_EQ(0, cu.cuGraphExecDestroy(graph));
}

TEST_F(ordering, a_fence_outlives_its_stream)
{
	cu_stream first = new_stream(), then = new_stream();
	const struct query q = query_for(IDS(7), 1);
	void *fence;

	self->map = new_map();
	self->gpu = mirror_of(self->map, 0);
	queue(self->gpu, &q, first);
	ASSERT_EQ(0, rowmap_gpu_fence(0, first, &fence));
	ASSERT_EQ(0, cu.cuStreamDestroy(first));
	if (!on_real_gpu()) {
		EXPECT_EQ(0, rowmap_gpu_fence_passed(0, fence));
		ASSERT_EQ(0, cu.cuStreamBeginCapture(then, RM_CU_STREAM_CAPTURE_MODE_GLOBAL));
		EXPECT_CAUSE(-EBUSY, "before its capture", rowmap_gpu_after(0, fence, then));
		ASSERT_EQ(0, cu.cuGraphExecDestroy(end_capture(then)));
	}
	EXPECT_EQ(0, rowmap_gpu_after(0, fence, then));
	EXPECT_EQ(101, answer_to(&q, then));
	EXPECT_EQ(1, rowmap_gpu_fence_passed(0, fence));
	rowmap_gpu_fence_free(0, fence);
}

struct reader {
	struct rowmap_gpu *gpu;
	struct query query;
	int rounds;
	size_t wrong;
};

/* Every thread calls its own stream by the same name. */
static void *read_on_own_stream(void *arg)
{
	struct reader *r = arg;
	int last = 0;

	queue(r->gpu, &r->query, STREAM_PER_THREAD);
	for (int i = 0; i < r->rounds; i++) {
		const int answer = answer_to(&r->query, STREAM_PER_THREAD);

		r->wrong += answer < last || answer < 100;
		last = answer;
		queue(r->gpu, &r->query, STREAM_PER_THREAD);
	}
	return NULL;
}

TEST_F(ordering, threads_share_a_mirror)
{
	struct reader readers[3];
	pthread_t threads[COUNT_OF(readers)];
	cu_stream stream = new_stream();

	self->map = new_map();
	self->gpu = mirror_of(self->map, 0);
	for (size_t i = 0; i < COUNT_OF(readers); i++)
		readers[i] = (struct reader){ .gpu = self->gpu, .query = query_for(IDS(7), 1) };
	for (size_t i = 0; i < COUNT_OF(readers); i++) {
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, read_on_own_stream, &readers[i]));
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	}
	move_to(self->map, 102);
	ASSERT_LT(0, rowmap_gpu_sync(self->gpu, 0, stream));
	ASSERT_EQ(0, rowmap_gpu_wait(self->gpu, stream));
	ASSERT_EQ(0, cu.cuCtxSynchronize());
	for (size_t i = 0; i < COUNT_OF(readers); i++) {
		EXPECT_EQ(101, answer_to(&readers[i].query, stream));
		readers[i].rounds = 100;
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, read_on_own_stream, &readers[i]));
	}
	for (int i = 2; i < 100; i++) {
		move_to(self->map, 101 * i);
		ASSERT_LT(0, rowmap_gpu_sync(self->gpu, 0, stream));
		sched_yield();
	}
	for (size_t i = 0; i < COUNT_OF(readers); i++) {
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
		EXPECT_EQ(0, readers[i].wrong);
	}
}

MAP_TEST_MAIN
