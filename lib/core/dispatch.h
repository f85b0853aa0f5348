/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The commands of linux/rowmap.h, on memory that the caller has brought within reach. */
#ifndef ROWMAP_CORE_DISPATCH_H
#define ROWMAP_CORE_DISPATCH_H

#include "core/write/write.h"

/* The fields of a request that a command uses, and which way its arrays go. The rest must be 0. */
#define RM_USES_COUNT (1U << 0)
#define RM_USES_IDS (1U << 1) /* it is a batch, and runs once for each chunk */
#define RM_READS_ROWS (1U << 2)
#define RM_WRITES_ROWS (1U << 3)
#define RM_READS_DATA (1U << 4)
#define RM_WRITES_DATA (1U << 5)
#define RM_USES_BYTES (1U << 6)
#define RM_USES_VALUE (1U << 7)
#define RM_NEEDS_COUNT (1U << 8) /* above 0 */
#define RM_HAS_RECORDS (1U << 9) /* the data of a batch are records */

struct rm_call {
	const struct rm_table *t;
	struct rowmap_request *request;
	/* For a batch. It has rows to write even if the request has none. */
	struct rm_chunk chunk;
	struct rm_records *records; /* room for them, if the request has data */
	void *data;
	u64 data_written;
	int refusal; /* of an assign, whose later chunks are only looked up */
	bool stops_when_full; /* or with -E2BIG not even that, since the caller resumes it */
};

struct rm_op {
	int (*run)(struct rm_call *call);
	u32 uses;
	u32 flags; /* that the request may have */
	u32 data_bytes; /* with RM_USES_BYTES, the least */
	u32 max_bytes;
};

/* NULL if the request is malformed. ROWMAP_OP_FORMAT has no run(): there is no table yet. */
const struct rm_op *rm_op_for(const struct rowmap_request *request);

/* Run a command, or one chunk of a batch, and advance the request's result and done. */
int rm_dispatch(const struct rm_op *op, struct rm_call *call);

#endif
