/* SPDX-License-Identifier: MIT */
#ifndef ROWMAP_SNAPSHOT_REPLAY_H
#define ROWMAP_SNAPSHOT_REPLAY_H

#include "convert.h"

/*
 * Change a map as the frames of @file say, by ordinary commands. Returns -EBADE if they make no
 * sense, and -ENOTEMPTY if the map then differs from the one that was saved.
 */
int rm_replay(struct rm_intake *intake, struct rm_file *file, rowmap_progress_fn progress,
	      void *arg);

/*
 * The same for a whole snapshot and a map in any state. Rows that the file lacks stay as they are.
 * @displaced has a mask for each block: the rows whose ids the file needs in other rows.
 */
int rm_replay_over(struct rm_intake *intake, struct rm_file *file, const u16 *displaced);

/* Does a restore leave the id of a block's live row number @index in its @row? */
bool rm_restore_keeps_row(const struct rm_intake *intake, const struct rm_block *b, u32 index,
			  u32 row);

/* Are a block's rows within those of its file? */
bool rm_block_fits_file(const struct rm_file *file, const struct rowmap_block *block);

#endif
