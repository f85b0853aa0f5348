// SPDX-License-Identifier: MIT
/* What linux/rowmap.h says of each command. The fuzzer fails if the module has one not listed here. */
#include <errno.h>
#include <rowmap.h>
#include <string.h>

#include "call.h"

uint64_t any_number(uint64_t *random)
{
	static const uint64_t edges[] = {
		0,	    1,		INT32_MAX, 1U << 31,   UINT32_MAX,
		1ULL << 32, 1ULL << 61, INT64_MAX, UINT64_MAX,
	};

	if (one_in(random, 4))
		return edges[random_below(random, COUNT_OF(edges))];
	return random_size(random, one_in(random, 8) ? 300000 : 2 * IDS);
}

static void fill_format(struct call *call)
{
	uint64_t *random = &call->subject->random;
	struct rowmap_config config = {
		.seed = any_number(random),
		.capacity = any_number(random),
		.max_rows = one_in(random, 2) ? ROWMAP_MAX_ROWS : any_number(random),
		.flags = one_in(random, 16) ? any_number(random) : random_below(random, 2),
		.keys = one_in(random, 16) ? any_number(random) : ROWMAP_KEYS_INT,
		.grace_ms = one_in(random, 4) ? any_number(random) : 0,
	};
	bool reserved = one_in(random, 16);

	if (call->subject->has_features) {
		memcpy(call->subject->data_pen.start, &call->subject->features, sizeof(config));
		return;
	}
	/* The other known flags would change what a record is. */
	if (config.flags > ROWMAP_CONFIG_PACKED)
		config.flags |= 1U << 31;
	/* From the end, since new members will take the first. */
	config.reserved[COUNT_OF(config.reserved) - 1] = reserved;
	if (reserved || !config.capacity || config.capacity > config.max_rows ||
	    config.max_rows > ROWMAP_MAX_ROWS || config.flags & ~ROWMAP_CONFIG_PACKED ||
	    config.keys > ROWMAP_KEYS_STRING || config.grace_ms > ROWMAP_MAX_GRACE_MS)
		call->due = EINVAL;
	memcpy(call->subject->data_pen.start, &config, sizeof(config));
}

static int32_t answer(const struct call *call, uint32_t i)
{
	int32_t row;

	memcpy(&row, call->subject->rows_pen.start + i * sizeof(row), sizeof(row));
	return row;
}

static void expect_counts(const struct call *call, uint64_t result)
{
	if (call->request.result != result || call->request.done != call->n)
		fail(call, "the result should be %lu, and all %u ids done", result, call->n);
}

static void judge_lookup(struct call *call, int err)
{
	uint32_t i, found = 0;

	(void)err;
	for (i = 0; i < call->n; i++) {
		int32_t row = call->subject->rows[call->index[i]];

		if (answer(call, i) != row)
			fail(call, "id %u has row %d, but got %d", i, row, answer(call, i));
		found += row >= 0;
	}
	expect_counts(call, found);
}

static void judge_assign(struct call *call, int err)
{
	uint32_t i, added = 0;

	for (i = 0; i < call->n; i++) {
		int32_t *known = &call->subject->rows[call->index[i]], row = answer(call, i);

		if (*known >= 0 ? row != *known : row < (err ? -1 : 0))
			fail(call, "id %u had row %d, and got %d", i, *known, row);
		added += row != *known;
		*known = row;
	}
	expect_counts(call, added);
}

static void judge_erase(struct call *call, int err)
{
	uint32_t i, erased = 0;

	(void)err;
	for (i = 0; i < call->n; i++) {
		erased += call->subject->rows[call->index[i]] >= 0;
		call->subject->rows[call->index[i]] = -1;
	}
	expect_counts(call, erased);
}

#define OP(name_) .op = ROWMAP_OP_##name_, .name = #name_
#define OWNER (ROWMAP_REQUEST_REPLAY | ROWMAP_REQUEST_IMPORT)
#define BATCH (USES_COUNT | USES_IDS | USES_ROWS)

const struct command commands[] = {
	{ OP(FORMAT), .data_in = sizeof(struct rowmap_config), .errors = { EEXIST, ENOMEM },
	  .weight = 1, .fill = fill_format },
	{ OP(LOOKUP), .uses = BATCH, .only_reads = true, .weight = 2, .judge = judge_lookup },
	{ OP(ASSIGN), .uses = BATCH | USES_BYTES | USES_VALUE, .changes_rows = true,
	  .errors = { E2BIG }, .weight = 4, .fill = fill_records, .judge = judge_assign },
	{ OP(ERASE), .uses = USES_COUNT | USES_IDS, .changes_rows = true, .weight = 1,
	  .judge = judge_erase },
	{ OP(RESIZE), .uses = USES_COUNT, .errors = { ERANGE, EBUSY, ENOMEM } },
	{ OP(STEP), .weight = 2 },
	{ OP(CHECK), .data_out = sizeof(struct rowmap_audit) },
	{ OP(PUT), .uses = BATCH | READS_ROWS | USES_BYTES,
	  .flags = OWNER | ROWMAP_REQUEST_KEEP_VECTORS, .changes_rows = true,
	  .errors = { EALREADY, EADDRINUSE, EDOM, EKEYREJECTED }, .weight = 2, .fill = fill_put },
	{ OP(VACATE), .uses = BATCH | READS_ROWS, .flags = ROWMAP_REQUEST_REPLAY,
	  .changes_rows = true, .errors = { EDOM }, .fill = fill_rows },
	{ OP(TOUCH), .uses = USES_COUNT | USES_IDS, .errors = { EOPNOTSUPP } },
	{ OP(EVICT), .uses = BATCH | USES_VALUE, .flags = ROWMAP_REQUEST_BY_AGE,
	  .changes_rows = true, .errors = { EOPNOTSUPP } },
	{ OP(SKIP), .uses = USES_COUNT, .flags = ROWMAP_REQUEST_REPLAY,
	  .errors = { EDOM, ENOMEM } },
	{ OP(HOLD) },
	{ OP(RELEASE), .uses = USES_VALUE, .errors = { EINVAL }, .weight = 1 },
	{ OP(NOTES), .uses = USES_BYTES | USES_VALUE, .flags = OWNER, .errors = { EALREADY },
	  .fill = fill_notes },
	{ .op = ROWMAP_OP_NOTES,
	  .name = "NOTES with ranges",
	  .uses = USES_BYTES | USES_VALUE,
	  .flags = OWNER,
	  .errors = { EALREADY, EDOM, EADDRINUSE, ENOMEM },
	  .weight = 1,
	  .fill = fill_notes_and_ranges },
	{ OP(CUT), .uses = USES_BYTES, .data_out = sizeof(struct rowmap_cut), .fill = fill_cut },
	{ OP(ORIGIN), .data_in = sizeof(struct rowmap_origin), .locks = true,
	  .errors = { ENOTEMPTY }, .fill = fill_origin },
	{ OP(FEED), .data_in = sizeof(struct rowmap_feed) },
	{ OP(SEAL), .locks = true },
	{ OP(GROW), .uses = USES_COUNT, .flags = ROWMAP_REQUEST_REPLAY, .errors = { EDOM, ENOMEM },
	  .fill = fill_grow },
	{ OP(VECTORS), .uses = USES_BYTES | USES_VALUE, .flags = OWNER,
	  .errors = { EOPNOTSUPP, EDOM }, .weight = 1, .fill = fill_vectors },
	{ OP(ERAS), .flags = ROWMAP_REQUEST_REPLAY, .data_in = sizeof(struct rowmap_eras) },
	{ OP(SWAP), .uses = BATCH | USES_BYTES, .errors = { EOPNOTSUPP }, .weight = 1,
	  .fill = fill_swap },
	{ OP(ADAM_STEP), .uses = USES_VALUE, .flags = ROWMAP_REQUEST_REPLAY,
	  .errors = { EOPNOTSUPP } },
	{ OP(BEGIN), .data_in = sizeof(struct rowmap_transaction), .locks = true,
	  .errors = { EDOM, EBUSY, ENOMEM, ENOSPC }, .fill = fill_transaction },
	{ OP(COMMIT) },
	{ OP(SKETCH), .uses = USES_BYTES, .fill = fill_sketch },
};
const uint32_t command_count = COUNT_OF(commands);
