/* SPDX-License-Identifier: MIT */
/* The frames that decide which ids a loaded map admits and evicts, and which rows it reuses first. */
#ifndef ROWMAP_SNAPSHOT_USAGE_STATE_H
#define ROWMAP_SNAPSHOT_USAGE_STATE_H

#include "file.h"

/* Each writes nothing if the map has no such state. They take no lock. */
int rm_save_eras(struct rm_file *file, const struct rm_table *t);
int rm_save_free_list(struct rm_file *file, const struct rm_table *t);
int rm_save_sketch(struct rm_file *file, const struct rm_table *t);

/* Each takes the @bytes of a frame's @data. replay.c has the free list's. */
int rm_replay_eras(struct rowmap *map, const void *data, u32 bytes);
int rm_replay_sketch(struct rowmap *map, const struct rm_file *file, const void *data, u32 bytes);

#endif
