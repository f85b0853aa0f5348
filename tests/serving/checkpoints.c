// SPDX-License-Identifier: GPL-2.0-only
/* Saving and restoring a map that is being trained: nothing stops, and nothing trained is lost. */
#include "support/serving.h"

#include "core/admin/admin.h"
#include "core/admin/blocks.h"
#include "core/rows/rows.h"
#include "snapshot/file.h"

#define MAX_BATCH 2000

/* It gives the next ids rows, evicting the oldest, and then adds 1 to all of each new vector. */
struct trainer {
	struct rowmap *map;
	uint32_t rows;
	uint32_t dim;
	uint32_t batch;
	uint64_t trained; /* every id below this has had its step */
	uint64_t steps;
	float *gradient;
	/* Kept in use until they are erased. Half share their blocks with the others, and half do not. */
	uint64_t *veterans;
	uint32_t veteran_count;
	uint64_t first_step;
};

static const struct rowmap_options *options_of(const struct trainer *t, uint32_t flags)
{
	static struct rowmap_options options;

	options = *OPTIONS(.max_rows = t->rows, .dim = t->dim, .init_scale = 1, .flags = flags,
			   .evict = ROWMAP_EVICT_LRU);
	return &options;
}

/* Each block of veterans is left alone until its turn, and then loses one at each step. */
static void lose_veterans(struct trainer *t)
{
	const uint32_t half = t->veteran_count / 2, step = t->steps - t->first_step;

	REQUIRE(rowmap_touch(t->map, t->veterans, t->veteran_count) >= 0);
	for (uint32_t i = 0; i < 4; i++) {
		REQUIRE(rowmap_erase(t->map, &t->veterans[random_below(half)], 1) >= 0);
		if (t->steps >= t->first_step + i && (step - i) * 16 + i < half)
			REQUIRE(rowmap_erase(t->map, &t->veterans[half + (step - i) * 16 + i], 1) >=
				0);
	}
}

static void choose_veterans(struct trainer *t)
{
	const uint32_t half = t->rows / 8 / 16 * 16;

	t->veterans = shared_memory(sizeof(*t->veterans) * 2 * half);
	for (uint32_t i = 0; i < 2 * half; i++)
		rowmap_reverse(t->map, ROWS((int32_t)(i < half ? 4 * i : 3 * half + i)), 1,
			       &t->veterans[i], NULL);
	t->veteran_count = 2 * half;
}

static int train(void *trainer, uint64_t done, uint64_t total)
{
	struct trainer *t = trainer;
	uint64_t ids[MAX_BATCH];
	int32_t rows[MAX_BATCH];

	(void)done, (void)total;
	if (t->veteran_count)
		lose_veterans(t);
	for (uint32_t i = 0; i < t->batch; i++)
		ids[i] = t->trained + i;
	REQUIRE(rowmap_assign(t->map, ids, t->batch, rows) == t->batch);
	REQUIRE(rowmap_sgd(t->map,
			   BAGS(.ids = ids, .count = t->batch, .bags = 1,
				.offsets = (int64_t[]){ 0, t->batch }),
			   t->gradient, -1) == t->batch);
	__atomic_store_n(&t->trained, t->trained + t->batch, __ATOMIC_RELEASE);
	count_up(&t->steps);
	return 0;
}

static struct trainer *start_trainer(uint32_t rows, uint32_t dim, uint32_t batch)
{
	struct trainer *t = shared_memory(sizeof(*t));

	*t = (struct trainer){ .rows = rows, .dim = dim, .batch = batch };
	t->map = create_map("m", options_of(t, 0));
	t->gradient = shared_memory(dim * sizeof(float));
	for (uint32_t i = 0; i < dim; i++)
		t->gradient[i] = 1;
	/* Three times round, so that age has little to do with a row's place. */
	while (t->trained < 3ULL * rows)
		train(t, 0, 0);
	return t;
}

struct audit {
	const struct trainer *t;
	struct rowmap *fresh; /* which gives each id the vector that it starts with */
	uint64_t trained; /* before the save began */
	size_t wrong;
};

/* It is wrong if it is not that id's, or lacks a step that was taken before the save. */
static void audit_vector(struct audit *a, uint64_t id, const void *bytes)
{
	const float *first = vector_of(a->fresh, assign_one(a->fresh, id)), *vector = bytes;
	bool right = true;

	for (uint32_t i = 0; i < a->t->dim; i++)
		right &= vector[i] == first[i] + 1 || (id >= a->trained && vector[i] == first[i]);
	a->wrong += !right;
}

/* A replica's workers see what a later frame overrides, too. */
static int audit_frame(void *audit, enum rm_frame_type type, const u8 *data, u32 bytes)
{
	struct audit *a = audit;
	const struct rm_table *table = &a->fresh->table;
	struct rm_block b;

	for (u32 used = 0; type <= RM_FRAME_CHANGES && used < bytes; used += b.head.bytes) {
		REQUIRE(!rm_parse_block(table, data + used, bytes - used, &b));
		for (u32 bit = 1; bit < 1 << 16; bit *= 2)
			if (b.head.live & b.head.vectors & bit)
				audit_vector(a, rm_block_id(&b, hweight16(b.head.live & (bit - 1))),
					     b.vectors + hweight16(b.head.vectors & (bit - 1)) *
								 rm_vector_bytes(table));
	}
	return 0;
}

static size_t count_wrong(const struct trainer *t, int fd, struct rowmap *copy, uint64_t trained)
{
	struct audit a = { t, create_map("fresh", options_of(t, ROWMAP_UNNAMED)), trained, 0 };
	struct rm_file file;
	uint64_t id;

	REQUIRE(!rm_open_file(&file, fd) && !rm_read_frames(&file, audit_frame, &a));
	for (int32_t row = 0; row < (int32_t)t->rows; row++)
		if (rowmap_reverse(copy, &row, 1, &id, NULL))
			audit_vector(&a, id, vector_of(copy, row));
	rowmap_close(a.fresh);
	return a.wrong;
}

static struct saved save_with(struct rowmap *map, struct rowmap_save_options options)
{
	struct saved s = { memfd_create("saved", 0), { .struct_size = sizeof(s.info) } };

	options.size = sizeof(options);
	REQUIRE(!rowmap_save_fd(map, s.fd, &options, &s.info));
	return s;
}

/* A snapshot and then deltas, each checked on one replica. Returns the largest file's bytes. */
static uint64_t save_and_check(CHECKS, struct trainer *t, rowmap_progress_fn meanwhile, int files)
{
	struct rowmap *copy = NULL;
	struct saved last = {};
	uint64_t most = 0;

	for (int i = 0; i < files; i++) {
		const uint64_t trained = __atomic_load_n(&t->trained, __ATOMIC_ACQUIRE);
		struct saved s;

		if (meanwhile == train && !i)
			choose_veterans(t);
		/* So that some blocks have been quiet since before the last file's base. */
		t->first_step = i == 2 ? t->steps : INT32_MAX;
		s = save_with(t->map, (struct rowmap_save_options){
					      .since = i % 3 ? &last.info : NULL,
					      .uses_since = i % 3 == 2 ? ROWMAP_NO_USES : 0,
					      .progress = meanwhile,
					      .arg = t });

		if (i % 3) {
			EXPECT_EQ(0, rowmap_apply_fd(copy, s.fd));
		} else {
			rowmap_close(copy);
			copy = load("copy", &s, ROWMAP_REPLACE | ROWMAP_REPLICA);
		}
		EXPECT_EQ(0, count_wrong(t, s.fd, copy, trained));
		EXPECT_EQ(0, rowmap_check(copy, NULL));
		most = s.info.bytes > most ? s.info.bytes : most;
		if (i)
			close(last.fd);
		last = s;
	}
	rowmap_close(copy);
	return most;
}

MAP_FIXTURE(busy);

/* A frame holds some 450 of these rows, so the last trainer is four times as fast as the file. */
TEST_F(busy, save_ends_however_much_changes_while_each_frame_is_written)
{
	const uint32_t batches[] = { 30, 300, MAX_BATCH }, rows = on_module() ? 4500 : 8000;

	for (size_t i = on_module(); i < ARRAY_SIZE(batches); i++) {
		struct trainer *t = start_trainer(rows, 128, batches[i]);
		const uint64_t idle = save(t->map, NULL).info.bytes;

		EXPECT_GT(i ? 5 * idle : idle * 12 / 10, save_and_check(_metadata, t, train, 3));
		rowmap_close(t->map);
		REQUIRE(!rowmap_destroy("m"));
	}
}

static int wait_for_a_step(void *trainer, uint64_t done, uint64_t total)
{
	struct trainer *t = trainer;

	(void)done, (void)total;
	await_count(&t->steps, __atomic_load_n(&t->steps, __ATOMIC_RELAXED) + 1);
	return 0;
}

/* The vectors are long and the rows few, so that rows often change hands as they are read. */
TEST_F(busy, save_gives_no_id_the_vector_of_another)
{
	struct trainer *t = start_trainer(96, 8192, 8);
	const pid_t child = spawn();

	if (!child)
		for (;;)
			train(t, 0, 0);
	self->map = t->map;
	save_and_check(_metadata, t, wait_for_a_step, on_module() ? 3 : 24);
	EXPECT_EQ(-SIGKILL, kill_and_await(child));
}

static int replace_keys(void *map, uint64_t done, uint64_t total)
{
	static uint64_t next;
	uint64_t ids[MAX_BATCH];
	int32_t rows[MAX_BATCH];

	(void)done, (void)total;
	for (uint32_t i = 0; i < MAX_BATCH; i++)
		ids[i] = next++;
	return rowmap_assign(map, ids, MAX_BATCH, rows) != MAX_BATCH;
}

TEST_F(busy, save_without_vectors_ends_too)
{
	const size_t n = 10000;
	struct saved s;

	/* A frame holds some 250 of these rows. */
	self->map = create_map(
		"m", OPTIONS(.max_rows = n, .payload_bytes = 1024, .evict = ROWMAP_EVICT_LRU));
	ASSERT_EQ(n, assign_range(self->map, 0, n));
	s = save_with(self->map,
		      (struct rowmap_save_options){ .progress = replace_keys, .arg = self->map });
	EXPECT_EQ(n, s.info.size);
	EXPECT_EQ(0, rowmap_load_fd("copy", s.fd, NULL, NULL));
}

static int count_in_meta(void *map, uint64_t done, uint64_t total)
{
	const uint64_t size = stats_of(map).size;
	char text[24];

	(void)done, (void)total;
	snprintf(text, sizeof(text), "%ju", (uintmax_t)size + 1);
	return assign_range(map, size, 1) != 1 || rowmap_set_meta(map, "size", text);
}

static void expect_meta_to_count_the_keys(CHECKS, const struct saved *s)
{
	struct rowmap_meta pairs[ROWMAP_MAX_META];
	struct rowmap *copy = load("copy", s, 0);

	ASSERT_EQ(1, rowmap_get_meta(copy, pairs));
	EXPECT_EQ(s->info.size, strtoull(pairs[0].value, NULL, 10));
	rowmap_close(copy);
}

TEST_F(busy, snapshot_has_the_notes_of_the_same_instant_as_its_keys)
{
	struct saved s;

	self->map = create_map("m", NULL);
	s = save_with(self->map,
		      (struct rowmap_save_options){ .progress = count_in_meta, .arg = self->map });
	EXPECT_LT(s.info.size, stats_of(self->map).size);
	expect_meta_to_count_the_keys(_metadata, &s);
}

/* Stops the saver when it first reads the generation of @row, which changes hands just then. */
static struct {
	struct rowmap *map;
	struct rowmap *saver;
	uint32_t busy_rows;
	int32_t row;
	uint32_t frames;
	volatile sig_atomic_t sprung;
} trap;

static void replace_id(int32_t row)
{
	static uint64_t next = 1;
	uint64_t id;

	REQUIRE(rowmap_reverse(trap.map, &row, 1, &id, NULL) == 1);
	REQUIRE(rowmap_erase(trap.map, &id, 1) == 1 && assign_one(trap.map, next++) == row);
}

static void protect_generations(int protection)
{
	REQUIRE(!mprotect(rm_at(&trap.saver->table, RM_GENERATIONS, trap.row), 1, protection));
}

static void on_next_fault(void (*handler)(int))
{
	const struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESETHAND };

	REQUIRE(!sigaction(SIGSEGV, &action, NULL));
}

static void spring(int signal)
{
	(void)signal;
	protect_generations(PROT_READ);
	replace_id(trap.row);
	trap.sprung++;
}

/* The first round finds nothing. What changes after it is too much for a cut. */
static int set_trap(void *unused, uint64_t done, uint64_t total)
{
	(void)unused, (void)done, (void)total;
	if (++trap.frames == 1) {
		for (uint32_t row = 0; row < trap.busy_rows; row++)
			replace_id((int32_t)row);
		replace_id(trap.row + 1);
	} else if (trap.frames == 2) {
		protect_generations(PROT_NONE);
	}
	return 0;
}

#define TRAP_DIM 128

/* The trap's row has the first generation of a page. */
static struct rowmap *make_trapped_map(void)
{
	uint32_t rows;

	trap.busy_rows = 4096;
	trap.row = (int32_t)rm_round_up(trap.busy_rows, getpagesize() / sizeof(uint32_t));
	rows = trap.row + RM_BLOCK_ROWS;
	trap.map = create_map("m", OPTIONS(.max_rows = rows, .dim = TRAP_DIM, .init_scale = 1,
					   .flags = ROWMAP_HAS_GRACE));
	REQUIRE(assign_range(trap.map, 1, rows) == rows);
	trap.saver = open_map("m", O_RDWR);
	return trap.map;
}

static void expect_trapped_vector_in_delta(CHECKS, rowmap_progress_fn meanwhile)
{
	const struct saved base = save(trap.map, NULL);
	struct rowmap *copy = load("copy", &base, ROWMAP_REPLICA);
	const struct saved delta =
		save_with(trap.saver, (struct rowmap_save_options){ .since = &base.info,
								    .progress = meanwhile });

	ASSERT_EQ(1, trap.sprung);
	ASSERT_EQ(0, rowmap_apply_fd(copy, delta.fd));
	EXPECT_EQ(0, memcmp((void *)vector_of(trap.map, trap.row),
			    (void *)vector_of(copy, trap.row), TRAP_DIM * sizeof(float)));
	rowmap_close(trap.saver);
	rowmap_close(copy);
}

TEST_F(busy, delta_has_the_vector_of_an_id_that_comes_while_its_block_is_read)
{
	self->map = make_trapped_map();
	on_next_fault(spring);
	expect_trapped_vector_in_delta(_metadata, set_trap);
}

static void erase_trapped_id(int signal)
{
	uint64_t id;

	(void)signal;
	protect_generations(PROT_READ);
	REQUIRE(rowmap_reverse(trap.map, &trap.row, 1, &id, NULL) == 1);
	REQUIRE(rowmap_erase(trap.map, &id, 1) == 1);
	trap.sprung++;
}

TEST_F(busy, row_for_unknown_ids_keeps_its_vector_if_its_key_goes_while_it_is_read)
{
	struct rowmap *copy;
	struct saved s;

	self->map = make_trapped_map();
	ASSERT_EQ(0, rowmap_set_unknown(self->map, -1, trap.row, 1));
	on_next_fault(erase_trapped_id);
	s = save_with(trap.saver, (struct rowmap_save_options){ .progress = set_trap });
	ASSERT_EQ(1, trap.sprung);
	copy = load("copy", &s, 0);
	EXPECT_TRUE(vector_of(copy, trap.row)[0] != 0);
	EXPECT_EQ(0, memcmp((void *)vector_of(trap.map, trap.row),
			    (void *)vector_of(copy, trap.row), TRAP_DIM * sizeof(float)));
	rowmap_close(trap.saver);
	rowmap_close(copy);
}

static void protect_notes(int protection)
{
	REQUIRE(!mprotect(rm_notes(&trap.saver->table, 0), 2 * RM_NOTES_BYTES(1), protection));
}

static void change_notes(int signal)
{
	(void)signal;
	protect_notes(PROT_READ);
	REQUIRE(!count_in_meta(trap.map, 0, 0));
	trap.sprung++;
}

TEST_F(busy, save_cuts_again_if_the_notes_change_before_it_has_read_them)
{
	struct saved s;

	trap.map = self->map = create_map("m", NULL);
	ASSERT_EQ(0, count_in_meta(self->map, 0, 0));
	trap.saver = open_map("m", O_RDWR);
	on_next_fault(change_notes);
	protect_notes(PROT_NONE);
	s = save(trap.saver, NULL);
	ASSERT_EQ(1, trap.sprung);
	expect_meta_to_count_the_keys(_metadata, &s);
	rowmap_close(trap.saver);
}

/* A writer stands still in an assign, between the row's generation and its vector. */
struct stall {
	uint64_t started, stopped, resumed, done;
};

static struct stall *stall;

static void protect_vector(int protection)
{
	REQUIRE(!mprotect(rm_at(&trap.map->table, RM_VECTORS, trap.row), 1, protection));
}

static void stand_still(int signal)
{
	(void)signal;
	count_up(&stall->stopped);
	await_count(&stall->resumed, 1);
	protect_vector(PROT_READ | PROT_WRITE);
}

/* Its id has the bits of the free row's cell, so that the cell seems to have it already. */
static void assign_slowly(void)
{
	uint64_t id;

	await_count(&stall->started, 1);
	id = *rm_cell(&trap.map->table, trap.row);
	on_next_fault(stand_still);
	protect_vector(PROT_READ);
	REQUIRE(assign_one(trap.map, id) == trap.row);
	count_up(&stall->done);
	_exit(0);
}

static void protect_table(int protection)
{
	const struct rm_table *t = &trap.saver->table;

	REQUIRE(!mprotect(port_at(t->memory, t->buffer[0].keys),
			  t->buffer[1].end - t->buffer[0].keys, protection));
}

static void finish_the_assign(int signal)
{
	(void)signal;
	protect_table(PROT_READ);
	count_up(&stall->resumed);
	await_count(&stall->done, 1);
	trap.sprung++;
}

static void wait_for_a_lookup(int signal)
{
	(void)signal;
	protect_generations(PROT_READ);
	on_next_fault(finish_the_assign);
	protect_table(PROT_NONE);
}

static int stall_an_assign(void *unused, uint64_t done, uint64_t total)
{
	(void)unused, (void)done, (void)total;
	if (++trap.frames == 1) {
		for (uint32_t row = 0; row < trap.busy_rows; row++)
			replace_id((int32_t)row);
		REQUIRE(rowmap_erase(trap.map, IDS(nth_id(1 + trap.row)), 1) == 1);
	} else if (trap.frames == 2) {
		count_up(&stall->started);
		await_count(&stall->stopped, 1);
		on_next_fault(wait_for_a_lookup);
		protect_generations(PROT_NONE);
	}
	return 0;
}

/* The assign ends at the saver's first lookup after it has seen the row. Only shm can stop one. */
TEST_F(busy, delta_reads_no_row_before_its_id_is_published)
{
	pid_t writer;

	use_shm();
	self->map = make_trapped_map();
	stall = shared_memory(sizeof(*stall));
	writer = spawn();
	if (!writer)
		assign_slowly();
	expect_trapped_vector_in_delta(_metadata, stall_an_assign);
	EXPECT_EQ(0, await(writer));
}

MAP_FIXTURE(restored);

static size_t count_same_use(struct rowmap *a, struct rowmap *b, int32_t rows)
{
	size_t same = 0;

	for (int32_t row = 0; row < rows; row++) {
		struct rowmap_usage x, y;

		REQUIRE(!rowmap_usage(a, &row, 1, &x) && !rowmap_usage(b, &row, 1, &y));
		same += !memcmp(&x, &y, sizeof(x));
	}
	return same;
}

TEST_F(restored, map_keeps_the_ids_that_were_hot_after_its_snapshot)
{
	const size_t n = 10000, hot = 1000;

	for (uint32_t policy = ROWMAP_EVICT_LRU; policy <= ROWMAP_EVICT_LFU; policy++) {
		struct rowmap *copy, *map = create_map("m", OPTIONS(.max_rows = n, .evict = policy,
								    .flags = ROWMAP_UNNAMED));
		struct saved base, delta;

		ASSERT_EQ(n, assign_range(map, 0, n));
		base = save(map, NULL);
		ASSERT_EQ(hot, rowmap_touch(map, nth_ids(0, hot), hot));
		delta = save(map, &base);
		EXPECT_GT(hot * 40, delta.info.bytes);
		EXPECT_EQ(0, save(map, &delta).info.changes);
		copy = load("copy", &base, ROWMAP_REPLACE);
		ASSERT_EQ(0, rowmap_apply_fd(copy, delta.fd));
		EXPECT_EQ(n, count_same_use(map, copy, n));
		EXPECT_EQ(n / 2, assign_range(copy, n, n / 2));
		EXPECT_EQ(hot, count_in_place(copy, 0, hot));
		rowmap_close(copy);
		rowmap_close(map);
	}
}

static void pass_strangers(struct rowmap *map, size_t first, size_t n)
{
	for (size_t i = 0; i < n; i += 500)
		REQUIRE(assign_range(map, first + i, 500) == 500);
}

/* An era is 8,192 evictions here. A count of 4 is worth a stranger's after two whole ones. */
TEST_F(restored, map_goes_on_forgetting_old_popularity_where_the_original_was)
{
	const size_t n = 2000, old = 500;
	struct rowmap *maps[3];
	struct saved base;

	maps[0] = self->map = create_map("m", OPTIONS(.max_rows = n, .evict = ROWMAP_EVICT_LFU));
	for (int i = 0; i < 4; i++)
		ASSERT_LE(0, assign_range(self->map, 0, old));
	base = save(self->map, NULL);
	pass_strangers(self->map, old, 21000);
	ASSERT_EQ(old, count_in_place(self->map, 0, old));
	maps[1] = load("by-delta", &base, 0);
	ASSERT_EQ(0, rowmap_apply_fd(maps[1], save(self->map, &base).fd));
	base = save(self->map, NULL);
	maps[2] = load("by-snapshot", &base, 0);
	for (int i = 0; i < 3; i++) {
		pass_strangers(maps[i], 100000, 7000);
		EXPECT_EQ(0, count_in_place(maps[i], 0, old));
		EXPECT_EQ(0, rowmap_get_meta(maps[i], (struct rowmap_meta[ROWMAP_MAX_META]){}));
	}
	rowmap_close(maps[1]);
	rowmap_close(maps[2]);
}

TEST_F(restored, use_can_be_left_out_and_caught_up_with)
{
	const size_t n = 1000;
	struct saved base, last;
	struct rowmap *replica;
	uint64_t bytes = 1;

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_COUNTS));
	ASSERT_EQ(n, assign_range(self->map, 0, n));
	last = base = save(self->map, NULL);
	replica = load("replica", &base, ROWMAP_REPLICA);
	for (size_t i = 0; i < 100; i++) {
		ASSERT_EQ(1, rowmap_touch(self->map, IDS(nth_id(i)), 1));
		last = save_with(self->map,
				 (struct rowmap_save_options){ .since = &last.info,
							       .uses_since = ROWMAP_NO_USES,
							       .use_bytes = &bytes });
		ASSERT_EQ(0, last.info.changes + bytes);
		ASSERT_EQ(0, rowmap_apply_fd(replica, last.fd));
		close(last.fd);
	}
	EXPECT_EQ(n - 100, count_same_use(self->map, replica, n));
	last = save_with(self->map, (struct rowmap_save_options){ .since = &last.info,
								  .uses_since = base.info.sequence,
								  .use_bytes = &bytes });
	EXPECT_EQ(last.info.changes, bytes);
	ASSERT_EQ(0, rowmap_apply_fd(replica, last.fd));
	EXPECT_EQ(n, count_same_use(self->map, replica, n));
	rowmap_close(replica);
}

TEST_F(restored, map_passes_use_on_in_its_own_deltas)
{
	struct rowmap *middle, *last;
	struct saved base, from_middle;

	self->map = create_map("m", OPTIONS(.flags = ROWMAP_COUNTS));
	ASSERT_EQ(100, assign_range(self->map, 0, 100));
	base = save(self->map, NULL);
	middle = load("middle", &base, 0);
	last = load("last", &base, ROWMAP_REPLICA);
	ASSERT_EQ(1, rowmap_touch(self->map, IDS(nth_id(3)), 1));
	ASSERT_EQ(1, rowmap_touch(middle, IDS(nth_id(50)), 1));
	from_middle = save(middle, &base);
	EXPECT_GT(100, from_middle.info.changes);
	ASSERT_EQ(0, rowmap_apply_fd(last, from_middle.fd));
	ASSERT_EQ(0, rowmap_apply_fd(middle, save(self->map, &base).fd));
	ASSERT_EQ(0, rowmap_apply_fd(last, save(middle, &from_middle).fd));
	EXPECT_EQ(2, count_of(last, 3));
	EXPECT_EQ(2, count_of(last, 50));
	rowmap_close(middle);
	rowmap_close(last);
}

TEST_F(restored, rows_wait_only_if_a_worker_may_have_had_them_from_this_map)
{
	struct saved base, delta;
	struct rowmap *copy;

	self->map = create_map("m", OPTIONS(.max_rows = 2, .grace_ms = 3600000));
	ASSERT_EQ(2, assign_range(self->map, 0, 2));
	ASSERT_EQ(1, erase_range(self->map, 0, 1));
	base = save(self->map, NULL);
	ASSERT_EQ(1, erase_range(self->map, 1, 1));
	delta = save(self->map, &base);
	EXPECT_EQ(-E2BIG, assign_one(self->map, 7));

	copy = load("copy", &base, 0);
	ASSERT_EQ(0, rowmap_apply_fd(copy, delta.fd));
	EXPECT_EQ(0, assign_one(copy, 7));
	EXPECT_EQ(-E2BIG, assign_one(copy, 8));
	rowmap_close(copy);
}

MAP_TEST_MAIN
