// SPDX-License-Identifier: GPL-2.0-only
/* Damage that the image fuzzer has found harmful, by name rather than by offset. */
#include "support/harness.h"
#include "core/rows/marks.h"
#include "map/map.h"

#define COUNT 100

MAP_FIXTURE(damage);

TEST_F(damage, a_forgotten_target_brings_no_erased_id_back)
{
	struct rowmap_request resize = { .op = ROWMAP_OP_RESIZE, .count = 2 * COUNT };
	struct rowmap_request step = { .op = ROWMAP_OP_STEP };
	struct rm_control *ctl;

	use_shm();
	self->map = create_map("m", OPTIONS(.capacity = 2 * COUNT));
	ctl = self->map->table.ctl;
	ASSERT_EQ(COUNT, assign_range(self->map, 0, COUNT));
	ASSERT_EQ(0, rm_run(self->map, &resize));
	while (ctl->resize.phase != RM_RETIRE)
		REQUIRE(!rm_run(self->map, &step));

	ctl->resize.phase = RM_IDLE;
	ASSERT_EQ(COUNT, erase_range(self->map, 0, COUNT));
	ASSERT_EQ(0, rowmap_resize(self->map, 2 * COUNT));
	EXPECT_EQ(0, count_in_place(self->map, 0, COUNT));
	EXPECT_EQ(0, rowmap_check(self->map, NULL));
}

TEST_F(damage, a_check_finds_a_mark_on_a_row_that_was_never_used)
{
	struct rowmap_report report = { .struct_size = sizeof(report) };

	use_shm();
	self->map = create_map("m", OPTIONS(.capacity = 4 * COUNT));
	ASSERT_EQ(COUNT, assign_range(self->map, 0, COUNT));
	ASSERT_EQ(0, rowmap_check(self->map, NULL));

	rm_mark(&self->map->table, 3 * COUNT, rm_row_bit(3 * COUNT));
	EXPECT_EQ(-EUCLEAN, rowmap_check(self->map, &report));
	EXPECT_EQ(1, report.faults[ROWMAP_AUDIT_MARK]);
}

MAP_TEST_MAIN
