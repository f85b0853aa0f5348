// SPDX-License-Identifier: GPL-2.0-only
/*
 * The core when memory runs out. Each case refuses its Nth allocation, for every N until none is
 * left to refuse: once only, and then from that one on. The linker sends the allocations here.
 */
#include <kselftest_harness.h>

#include "port/port.h"

#include "core/admin/admin.h"
#include "core/table/lookup.h"
#include "core/table/resize.h"
#include "core/write/write.h"

#define FEW_IDS 3000
#define MANY_IDS 20000
/* Several extents for each array, and for the column of ids. */
#define LARGE_CAPACITY 600000

static struct {
	u32 calls;
	u32 nth; /* counting from 1; 0 refuses none */
	bool lasting;
	int error; /* of port_populate() */
} famine;

static bool refuse(void)
{
	famine.calls++;
	return famine.nth &&
	       (famine.lasting ? famine.calls >= famine.nth : famine.calls == famine.nth);
}

static void begin_famine(u32 nth)
{
	famine.calls = 0;
	famine.nth = nth;
}

/* Returns whether anything was refused. */
static bool end_famine(void)
{
	bool struck = famine.calls >= famine.nth;

	famine.nth = 0;
	return struck;
}

int __real_port_afford(struct rm_port *port, u64 bytes);
int __real_port_populate(struct rm_port *port, u64 offset, u64 bytes);
void *__real_calloc(size_t n, size_t size);

int __wrap_port_afford(struct rm_port *port, u64 bytes)
{
	return refuse() ? -ENOMEM : __real_port_afford(port, bytes);
}

int __wrap_port_populate(struct rm_port *port, u64 offset, u64 bytes)
{
	return refuse() ? famine.error : __real_port_populate(port, offset, bytes);
}

/* Behind port_zalloc(), which is inline. */
void *__wrap_calloc(size_t n, size_t size)
{
	return refuse() ? NULL : __real_calloc(n, size);
}

FIXTURE(starve)
{
	struct rowmap_config config;
	struct rm_port port;
	struct rm_table table;
	struct rm_scratch scratch;
	u32 count; /* ids 0 to count - 1 are in the map, each with itself as its row */
};

FIXTURE_VARIANT(starve)
{
	u32 flags;
	bool lasting;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(starve, separate_once) { 0, false };
FIXTURE_VARIANT_ADD(starve, separate_lasting) { 0, true };
FIXTURE_VARIANT_ADD(starve, packed_once) { ROWMAP_CONFIG_PACKED, false };
FIXTURE_VARIANT_ADD(starve, packed_lasting) { ROWMAP_CONFIG_PACKED, true };
/* clang-format on */

FIXTURE_SETUP(starve)
{
	famine.lasting = variant->lasting;
	famine.error = -ENOMEM;
	self->config = (struct rowmap_config){
		.capacity = 1,
		.max_rows = 2 * LARGE_CAPACITY,
		.flags = variant->flags,
	};
}

FIXTURE_TEARDOWN(starve)
{
}

#define CASE struct __test_metadata *_metadata, FIXTURE_DATA(starve) * self

static u32 next_chunk(u64 *ids, u32 first, u32 end)
{
	u32 i, n = min(end - first, RM_CHUNK);

	for (i = 0; i < n; i++)
		ids[i] = first + i;
	return n;
}

/* Assign ids until the map has @end of them, or one is refused. */
static int fill(CASE, u32 end)
{
	u64 ids[RM_CHUNK];
	s32 rows[RM_CHUNK];
	int err = 0;

	while (!err && self->count < end) {
		u32 i, n = next_chunk(ids, self->count, end);
		struct rm_chunk chunk = { ids, rows, .s = &self->scratch, .n = n };
		u64 added;

		err = rm_assign(&self->table, &chunk);
		added = chunk.changed;
		ASSERT_EQ(added == n, !err);
		for (i = 0; i < n; i++)
			ASSERT_EQ(i < added ? (s32)ids[i] : -1, rows[i]);
		self->count += added;
	}
	return err;
}

static void make_map(CASE, u32 count)
{
	ASSERT_EQ(0, port_create(&self->port, &self->table, &self->config));
	self->count = 0;
	ASSERT_EQ(0, fill(_metadata, self, count));
	while (rm_resizing(&self->table))
		ASSERT_LE(0, rm_step(&self->table));
}

static void expect_whole(CASE)
{
	struct rowmap_audit audit;
	s32 row;
	u64 id;

	ASSERT_EQ(0, rm_check(&self->table, &audit));
	ASSERT_EQ(self->count, audit.ids);
	for (id = 0; id <= self->count; id++) {
		rm_lookup_portable.few(&self->table, &id, 1, &row);
		ASSERT_EQ(id < self->count ? (s32)id : -1, row);
	}
}

static int resize(const struct rm_table *t, u32 capacity)
{
	u64 version;
	int ret = rm_resize(t, capacity, &version);

	while (ret >= 0 && rm_resizing(t))
		ret = rm_step(t);
	return ret;
}

TEST_F(starve, create)
{
	u32 nth;
	int err;

	self->config.capacity = LARGE_CAPACITY;
	for (nth = 1;; nth++) {
		begin_famine(nth);
		err = port_create(&self->port, &self->table, &self->config);
		if (!end_famine())
			break;
		ASSERT_EQ(-ENOMEM, err);
	}
	ASSERT_EQ(0, err);
	ASSERT_GT(nth, 10);
	ASSERT_EQ(0, fill(_metadata, self, FEW_IDS));
	expect_whole(_metadata, self);
	port_destroy(&self->port);
}

/* Returns how many allocations the resize makes. */
static u32 starve_resize(CASE, u32 capacity)
{
	u64 held = self->port.held;
	u32 nth;
	int err;

	for (nth = 1;; nth++) {
		begin_famine(nth);
		err = resize(&self->table, capacity);
		if (!end_famine())
			break;
		ASSERT_EQ(-ENOMEM, err);
		ASSERT_EQ(held, self->port.held);
		expect_whole(_metadata, self);
	}
	ASSERT_EQ(0, err);
	expect_whole(_metadata, self);
	return nth - 1;
}

TEST_F(starve, grow_and_shrink)
{
	u64 held;

	self->config.capacity = FEW_IDS;
	make_map(_metadata, self, FEW_IDS);
	held = self->port.held;
	ASSERT_GT(starve_resize(_metadata, self, LARGE_CAPACITY), 6);
	ASSERT_GT(starve_resize(_metadata, self, FEW_IDS), 2);
	ASSERT_EQ(held, self->port.held);
	port_destroy(&self->port);
}

/* The module's allocations end so for a writer that has been killed. */
TEST_F(starve, an_interrupted_step_leaves_the_resize_to_others)
{
	u64 version;

	make_map(_metadata, self, FEW_IDS);
	ASSERT_EQ(0, rm_resize(&self->table, LARGE_CAPACITY, &version));
	ASSERT_EQ(1, rm_step(&self->table));
	famine.error = -EINTR;
	begin_famine(1);
	ASSERT_EQ(-EINTR, rm_step(&self->table));
	end_famine();
	while (rm_resizing(&self->table))
		ASSERT_LE(0, rm_step(&self->table));
	ASSERT_EQ(version, self->table.ctl->table.version);
	expect_whole(_metadata, self);
	port_destroy(&self->port);
}

/* Only the extents that the two columns were already using may stay larger. */
TEST_F(starve, a_distant_row)
{
	u64 held, id = ~0ULL;
	s32 row = 4 * LARGE_CAPACITY;
	u32 nth;
	int err;

	self->config.max_rows = row + 1;
	make_map(_metadata, self, FEW_IDS);
	held = self->port.held;
	for (nth = 1;; nth++) {
		struct rm_chunk chunk = { &id, &row, .s = &self->scratch, .n = 1 };

		begin_famine(nth);
		err = rm_put(&self->table, &chunk);
		if (!end_famine())
			break;
		ASSERT_EQ(-ENOMEM, err);
		ASSERT_GT(held + 2 * RM_EXTENT, self->port.held);
		expect_whole(_metadata, self);
	}
	ASSERT_EQ(0, err);
	ASSERT_GT(nth, 10);
	port_destroy(&self->port);
}

/* A writer may meet the refusal in a step that it only owed, and is then not told. */
TEST_F(starve, automatic_growth)
{
	u32 nth, refusals = 0;
	bool struck = true;

	for (nth = 1; struck; nth++) {
		int err;

		make_map(_metadata, self, 0);
		begin_famine(nth);
		err = fill(_metadata, self, MANY_IDS);
		struck = end_famine();
		ASSERT_TRUE(!err || (err == -ENOMEM && struck));
		refusals += !!err;
		expect_whole(_metadata, self);
		ASSERT_EQ(0, fill(_metadata, self, MANY_IDS));
		expect_whole(_metadata, self);
		port_destroy(&self->port);
	}
	ASSERT_GT(refusals, 10);
}

TEST_F(starve, check_and_repair)
{
	struct rowmap_audit audit;

	make_map(_metadata, self, FEW_IDS);
	begin_famine(1);
	ASSERT_EQ(-ENOMEM, rm_check(&self->table, &audit));
	begin_famine(1);
	ASSERT_EQ(-ENOMEM, rm_repair(&self->table, FEW_IDS));
	end_famine();
	ASSERT_EQ(0, rm_repair(&self->table, FEW_IDS));
	expect_whole(_metadata, self);
	port_destroy(&self->port);
}

TEST_HARNESS_MAIN
