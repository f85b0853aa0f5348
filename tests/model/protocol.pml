/* SPDX-License-Identifier: MIT */
/*
 * The assign, lookup, erase, resize and repair protocol of lib/core, for Spin. check.sh runs it.
 *
 * A statement outside atomic is one access to the image. All ids have the same home and
 * tag, and a bucket has one slot. Left out are the counters of ids and slots, which are derived from
 * the table here; the links of the queue of erased rows; failed allocations; and id 0. Memory is
 * sequentially consistent, so this says nothing about barriers.
 *
 * The environment names a scenario and a step to leave out, by number, so that one build serves all.
 */
#define RACE 1
#define LAST_ROWS 2
#define CHURN 3
#define TWO_RESIZERS 4
#define SHRINK 5
#define ONE_DEATH 6
#define TWO_DEATHS 7
#define RACE_IN_RESIZE 8

#define NOTHING 0
#define KEY_EXCHANGE 1
#define ROW_EXCHANGE 2
#define HELPING_TAG 3
#define PUBLISHING_FIRST 4
#define DROPPING_CLAIMS 5
#define MIRRORING_ASSIGN 6
#define MIRRORING_ERASE 7
#define STORING_AGAIN 8
#define SKIPPING_CLAIMS 9
#define ERASING_ALONE 10
#define FLIPPING_ALONE 11
#define READER_RETRY 12
#define COUNTING_SIZE 13
#define SPENDING_ROOM_AGAIN 14
#define MENDING_TAGS 15
#define DROPPING_DEAD_CLAIMS 16
#define REQUEUING_ROWS 17
#define DISCARDING_TARGET 18
#define SETTLING_REPAIR 19

byte scenario, without;

#include "state.pml"
#include "table.pml"
#include "gate.pml"
#include "resize.pml"
#include "write.pml"

/* Runs alone at the end, as rowmap_close() and rowmap_check() would. */
proctype auditor()
{
	RESIZE_LOCALS;
	byte i;

	enter(ALONE);
	leave();
	finish_resize();
	for (i : 1 .. IDS) {
		find(LIVE, i);
		FORBID(wrong_table, (s < SLOTS -> word[AT(LIVE, s)] : 0) != truth[i])
	}
	for (i : 0 .. SLOTS - 1) {
		FORBID(bad_slot, tag[AT(LIVE, i)] != (key[AT(LIVE, i)] > 0));
		FORBID(memory_kept, backed[SPARE] || key[AT(SPARE, i)] || word[AT(SPARE, i)])
	}
	FORBID(lost_row, next_row != SIZE + QUEUED)
}

inline start_with(first, second)
{
	run writer(first, second);
	_nr_pr == 1
}

init
{
	c_code {
		now.scenario = atoi(getenv("SCENARIO"));
		now.without = atoi(getenv("WITHOUT"));
	};
	atomic {
		slots[0] = SLOTS; backed[0] = true; room = SLOTS;
		max_rows = (scenario == LAST_ROWS -> 2 : ROWS);
		on_shm = scenario == ONE_DEATH || scenario == TWO_DEATHS;
		reuse = scenario != TWO_DEATHS
	}
	if
	:: scenario == RACE ->
		atomic { run writer(1, 2); run writer(2, 1); run reader(2) }
	:: scenario == LAST_ROWS ->
		atomic { run writer(1, 2); run writer(3, 2); run reader(2) }
	:: scenario == CHURN ->
		start_with(1, 0);
		atomic { run writer(1, 2); run eraser(1); run resizer(SLOTS); run reader(1) }
	:: scenario == TWO_RESIZERS ->
		start_with(1, 0);
		atomic { run writer(2, 0); run resizer(SLOTS); run resizer(2); run reader(1) }
	:: scenario == SHRINK ->
		start_with(1, 2);
		atomic { run writer(1, 3); run eraser(1); run resizer(2) }
	:: scenario == ONE_DEATH ->
		start_with(1, 0);
		atomic { run writer(2, 1); run eraser(1); run resizer(SLOTS); run reader(1); run killer(1) }
	:: scenario == TWO_DEATHS ->
		atomic { run writer(1, 2); run eraser(2); run writer(3, 0); run killer(2) }
	:: scenario == RACE_IN_RESIZE ->
		start_with(1, 0);
		atomic { run writer(2, 0); run writer(3, 2); run resizer(SLOTS) }
	fi;
	_nr_pr == 1;
	run auditor()
}
