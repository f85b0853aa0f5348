/* SPDX-License-Identifier: MIT */
/* A save that is under way, and where its blocks go. */
#ifndef ROWMAP_SNAPSHOT_SAVER_H
#define ROWMAP_SNAPSHOT_SAVER_H

#include "core/admin/blocks.h"
#include "file.h"

struct rm_save {
	struct rowmap *map; /* writable, or sealed */
	const struct rm_table *t;
	struct rowmap_save_options opts;
	struct rm_file file; /* with its header filled in, but for the sequence */
	u64 since; /* the epoch after which a delta's changes come, or 0 */
};

/* Blocks that are true of one cut. */
struct rm_reel {
	struct rm_reel *next;
	u64 bytes;
	u8 blocks[];
};

struct rm_rounds {
	struct rm_save *s;
	const struct rm_table *t;
	struct rm_dump d; /* its output is the frame being filled */
	struct rowmap_cut *cut;
	u64 room; /* after that struct */
	struct rm_reel *spool;
	struct rm_reel **spool_end;
	u64 bytes; /* of the round so far */
	struct rm_notes *notes; /* as of the last cut */
	bool saves_notes;
	bool saves_eras;
	bool spooling;
	bool is_repeating; /* the file has every row already */
};

/* Send the frame to the file or the spool, and report progress. */
int rm_end_frame(struct rm_rounds *r);

#endif
