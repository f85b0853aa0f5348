// SPDX-License-Identifier: GPL-2.0-only
/* A lookup that expects misses decides them from the tags: it works with the keys unreadable. */
#include "support/harness.h"

#include "map/map.h"

#define CAPACITY 20000
#define N 5000

MAP_FIXTURE(tags);

FIXTURE_VARIANT(tags)
{
	enum rowmap_layout layout;
};

FIXTURE_VARIANT_ADD(tags, separate){ ROWMAP_LAYOUT_SEPARATE };
FIXTURE_VARIANT_ADD(tags, packed){ ROWMAP_LAYOUT_PACKED };

/* Can @buckets buckets of tags show that @id is absent? */
static bool tags_rule_out(const struct rm_view *v, uint64_t id, u32 buckets)
{
	u64 hash = rm_hash(v->seed, id);
	u32 home = rm_home(v, hash);

	for (u32 bucket = home; bucket < min(home + buckets, v->buckets); bucket++) {
		u64 tags = *rm_tags(v, bucket);

		if (rm_tags_matching(tags, rm_tag(hash)))
			return false;
		if (rm_tags_empty(v, tags))
			return true;
	}
	return false;
}

/* The exit status of a child that looks up @ids with no access to keys or rows. */
static int look_up_blind(struct rowmap *map, const uint64_t *ids)
{
	const struct rm_view v = rm_live_view(&map->table);
	pid_t child = spawn();

	if (child)
		return await(child);
	REQUIRE(!mprotect(rm_keys(&v, 0), v.tags - v.keys, PROT_NONE));
	crash_quietly();
	_exit(rowmap_lookup(map, ids, N, new_rows(N)) != 0);
}

TEST_F(tags, a_chunk_of_misses_never_touches_the_keys)
{
	uint64_t *ids = shared_memory(N * sizeof(*ids));
	struct rm_view view;
	const char *simd;

	self->map = create_map("m", OPTIONS(.capacity = CAPACITY, .max_rows = CAPACITY, .seed = 1,
					    .layout = variant->layout));
	ASSERT_EQ(CAPACITY, assign_range(self->map, 0, CAPACITY));
	view = rm_live_view(&self->map->table);
	for (int cursor = 0; (simd = next_simd(self->map, &cursor));) {
		u32 window = !strcmp(simd, "portable") ? 1 : strncmp(simd, "avx", 3) ? 2 : 4;
		size_t tried = 0;

		/* Even in a full table, such ids are not rare. */
		for (size_t kept = 0; kept < N; tried++) {
			ids[kept] = random_u64();
			kept += tags_rule_out(&view, ids[kept], window);
		}
		TH_LOG("%s: tags decide %zu%% of misses", simd, 100UL * N / tried);
		EXPECT_GT(3 * N, tried);

		/* After hits a lookup starts with the keys, which shows that they are out of reach. */
		EXPECT_EQ(100, count_in_place(self->map, 0, 100));
		EXPECT_EQ(-SIGSEGV, look_up_blind(self->map, ids));
		EXPECT_EQ(0, count_in_place(self->map, CAPACITY, 100));
		EXPECT_EQ(0, look_up_blind(self->map, ids));
	}
}

MAP_TEST_MAIN
