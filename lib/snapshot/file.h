/* SPDX-License-Identifier: MIT */
/*
 * The snapshot file: a header, frames, and a last frame of fixed size. docs/snapshots.md is the
 * reference. These structs are its bytes, since rowmap runs only on little-endian processors.
 */
#ifndef ROWMAP_SNAPSHOT_FILE_H
#define ROWMAP_SNAPSHOT_FILE_H

#include "map/map.h"

#define RM_FILE_VERSION 3
#define RM_MAX_FRAME (8U << 20)

/* The flags of a configuration that say what a row has, and not how the table is laid out. */
#define RM_FILE_FLAGS (ROWMAP_CONFIG_KEEP_KEYS | RM_CONFIG_SWITCHES)

/* Those of them that a load cannot change. */
#define RM_SHAPE_FLAGS (RM_FILE_FLAGS & ~ROWMAP_CONFIG_GROW)

struct rm_file_header {
	u8 magic[8];
	u32 version;
	u32 max_rows;
	u8 uuid[16];
	u64 sequence;
	u8 base_uuid[16];
	u64 base_sequence;
	u32 flags;
	u32 keys;
	u32 fields;
	u32 payload_bytes;
	u32 dim;
	u32 reserved_rows;
	u64 init_seed;
	u32 init_scale;
	u32 grace_ms;
	u32 evict;
	u32 admit_after;
	u32 sketch_bytes;
	u16 dtype;
	u16 optimizer;
	u64 checksum;
};

enum rm_frame_type {
	RM_FRAME_ROWS = 1, /* blocks whose rows and ids no earlier frame has */
	RM_FRAME_CHANGES, /* blocks that override what came before */
	RM_FRAME_NOTES,
	RM_FRAME_END,
	RM_FRAME_STEPS, /* Adam's count */
	/* From version 3 on. */
	RM_FRAME_ERAS,
	RM_FRAME_FREE_LIST,
	RM_FRAME_SKETCH,
};

struct rm_frame {
	u32 type;
	u32 bytes;
	u64 checksum;
};

struct rm_file_end {
	u64 last_cut;
	u64 fingerprint;
	u64 time_ns;
	u64 changes;
	u32 size;
	u32 next_row;
};

struct rm_file {
	int fd;
	u64 offset;
	u64 bytes;
	struct rm_file_header header;
	struct rm_file_end end;
};

/* A map's settings, to a header and back. The options are for a map that has no name yet. */
void rm_header_from_config(struct rm_file_header *to, const struct rowmap_config *from);
void rm_options_from_header(struct rowmap_options *to, const struct rm_file_header *from);

/* Do the two agree on what a row has? */
bool rm_same_shape(const struct rowmap_config *config, const struct rm_file_header *header);

int rm_describe_file(const struct rm_file *file, struct rowmap_snapshot *info);

/* Writing. The header's magic, version and checksum are filled in here. */
int rm_write_header(struct rm_file *file);
int rm_write_frame(struct rm_file *file, enum rm_frame_type type, const void *data, u32 bytes);

/* Returns a descriptor, or an error. */
int rm_open_to_read(const char *path);

/* Read and verify the header and the last frame. */
int rm_open_file(struct rm_file *file, int fd);

typedef int (*rm_frame_fn)(void *arg, enum rm_frame_type type, const u8 *data, u32 bytes);

/* Verify each frame between those two, and then pass it to @visit. */
int rm_read_frames(struct rm_file *file, rm_frame_fn visit, void *arg);

#endif
