/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The image: the bytes of a map, as every process sees them.
 *
 *	control page | buffer 0: keys, rows, tags | buffer 1: the same | stores | columns
 *
 * Each array is a sparse window, sized for max_rows and aligned to a 2 MiB extent. No offset
 * depends on the capacity, so a process maps the image once and a stale reader stays in bounds.
 * A feature that the map lacks has no window. The journal of float32 vectors follows the control page.
 *
 * Layout 1 has the same offsets, but no tombstones and no such journal, and retains the data of erased
 * ids. It can be read and saved, and must be upgraded before anything else.
 */
#ifndef ROWMAP_CORE_IMAGE_H
#define ROWMAP_CORE_IMAGE_H

#include <rowmap-settings.h>

#include "control.h"
#include "hash.h"

#define RM_MAGIC 0x0a70616d776f7289ULL /* "\x89rowmap\n" in little-endian memory */
#define RM_LAYOUT_VERSION 2
#define RM_MAX_KEY_BYTES 65535

/* The most ids that one pass, or one stay in the gate, deals with. */
#define RM_CHUNK 2048

/* A reader must know every bit of read_features, and a writer those of write_features too. */
#define RM_READ_PACKED (1U << 0)
#define RM_READ_NARROW (1U << 1)
#define RM_READ_OPTIMIZER (1U << 2) /* a row's state is not Adagrad's */
#define RM_READ_GROW (1U << 3)
#define RM_READ_KNOWN (RM_READ_PACKED | RM_READ_NARROW | RM_READ_OPTIMIZER | RM_READ_GROW)
#define RM_WRITE_KNOWN 0U

#define RM_PAGE 4096ULL
#define RM_EXTENT (2ULL << 20)
#define RM_LINE 64

/* Tags that follow a buffer's last bucket, so that a window of tags may run past it. */
#define RM_TAG_PAD 64

enum rm_phase {
	RM_IDLE,
	RM_PREPARE, /* the spare buffer is getting memory; the cursor counts its extents */
	RM_COPY, /* writes go to both buffers; the cursor counts the live one's buckets */
	RM_RETIRE, /* the spare buffer is losing its memory; the cursor counts its extents */
};

enum rm_policy {
	RM_KEEP,
	RM_LRU,
	RM_LFU,
	RM_OLDEST
};

enum rm_dtype {
	RM_FLOAT32,
	RM_FLOAT16,
	RM_BFLOAT16,
	RM_INT8, /* a byte for each value, then the float32 scale and offset */
};

enum rm_optimizer {
	RM_ADAGRAD, /* one float */
	RM_ADAM, /* both moments of each value, side by side */
	RM_NO_OPTIMIZER,
};

/* Rows are marked in blocks, and the blocks' marks are summed up by group. */
#define RM_BLOCK_SHIFT 4
#define RM_BLOCK_ROWS (1U << RM_BLOCK_SHIFT)
#define RM_GROUP_ROWS_SHIFT 10

/* Arrays indexed by row, which no resize moves. */
enum rm_column_id {
	RM_CELLS, /* see rows/rows.h */
	RM_MARKS, /* see rows/marks.h */
	RM_GROUP_MARKS,
	RM_KEY_REFS, /* see rows/keystore.h */
	RM_PAYLOADS,
	RM_GENERATIONS,
	RM_USES,
	RM_BIRTHS,
	RM_VECTORS,
	RM_STATES, /* the optimizer's */
	RM_STAMPS, /* the epoch in which a vector last changed: by row, by 64 rows and by group */
	RM_STAMPS_64,
	RM_GROUP_STAMPS,
	RM_STEPS, /* Adam's: one count for all the rows */
	RM_COLUMNS,
};

struct rm_column {
	u64 start;
	u32 bytes; /* of an element; 0 if the map has no such column */
	u32 shift; /* an element stands for 1 << shift rows */
};

/* Where one buffer's arrays start. In the packed layout, rows points into the keys' lines. */
struct rm_buffer {
	u64 keys;
	u64 rows;
	u64 tags;
	u64 end;
};

/* One user's private knowledge of an image. Bounds come from here, never from shared memory. */
struct rm_table {
	struct rm_memory memory;
	struct rm_control *ctl;
	u64 seed;
	u32 max_buckets;
	bool packed;
	bool needs_upgrade; /* the image has layout 1 */
	struct rm_buffer buffer[2];
	struct rm_port *port;
	struct rm_column column[RM_COLUMNS];
	u64 notes; /* where the stores start */
	u64 pieces;
	u64 sketch;
	u64 log;
	u64 journal; /* 0 if there is none */
	u64 bytes;
	u32 notes_bytes; /* of one copy */
	u32 max_pieces;
	u32 log_entries;
	u32 max_rows;
	u32 max_capacity;
	struct rowmap_config config;
};

#define RM_NOTES_BYTES(fields) (4096 + 64 * ((fields) ? (fields) : 1))

#define RM_PIECE_BYTES 32
#define RM_PIECE_ROOM ((u32)(RM_PIECE_BYTES - sizeof(u32)))

struct rm_use {
	u64 count;
	u64 seen;
};

struct rm_eviction {
	u64 id;
	u64 row;
};

#define RM_JOURNAL_ROWS 4096

/* See rows/vector.h. */
struct rm_journal {
	u64 turn;
	u32 rows[RM_JOURNAL_ROWS] __aligned(RM_LINE);
	u8 copy[];
};

static __always_inline bool rm_is_narrow(const struct rm_table *t)
{
	return t->config.dtype != RM_FLOAT32;
}

/* Do its vectors get memory as rows are given out, and not all at once? */
static inline bool rm_grows(const struct rm_table *t)
{
	return t->config.flags & ROWMAP_CONFIG_GROW;
}

static __always_inline bool rm_has(const struct rm_table *t, enum rm_column_id id)
{
	return t->column[id].bytes;
}

static __always_inline u64 rm_offset(const struct rm_table *t, enum rm_column_id id, u32 row)
{
	const struct rm_column *column = &t->column[id];

	return column->start + (u64)(row >> column->shift) * column->bytes;
}

/* Only an element whose size is a power of two is sure to lie within one extent. */
static __always_inline void *rm_at(const struct rm_table *t, enum rm_column_id id, u32 row)
{
	return port_at(t->memory, rm_offset(t, id, row));
}

static inline u64 rm_dtype_bytes(u32 dtype, u64 dim)
{
	if (dtype == RM_INT8)
		return dim + 2 * sizeof(u32);
	return dim * (dtype == RM_FLOAT32 ? sizeof(u32) : sizeof(u16));
}

static inline u64 rm_journal_bytes(const struct rm_table *t)
{
	const u64 copy = rm_dtype_bytes(t->config.dtype, t->config.dim);

	return t->config.dim ? sizeof(struct rm_journal) + copy : 0;
}

/* Slots in a bucket, whose keys fill one cache line or share it with their rows. */
static __always_inline u32 rm_lanes(bool packed)
{
	return packed ? 5 : 8;
}

static __always_inline u64 rm_row_stride(bool packed)
{
	return packed ? RM_LINE : rm_lanes(false) * sizeof(u32);
}

static inline u32 rm_pieces_for(u32 length)
{
	return (length + RM_PIECE_ROOM - 1) / RM_PIECE_ROOM;
}

static inline u64 rm_round_up(u64 n, u64 unit)
{
	return (n + unit - 1) / unit * unit;
}

u32 rm_buckets_for(bool packed, u64 capacity);
u64 rm_backing_for(u64 bytes);

/* What the first @rows rows take, in one column and in all. */
u64 rm_column_bytes(const struct rm_table *t, enum rm_column_id id, u32 rows);
u64 rm_columns_bytes(const struct rm_table *t, u32 rows);

/* Check @config and work out the geometry. Returns 0 or -EINVAL. */
int rm_plan(struct rm_table *t, const struct rowmap_config *config);

struct rm_header rm_header_for(const struct rowmap_config *config);

/* Is this the start of an image that this code can read, and perhaps write? */
int rm_check_header(const struct rm_header *header, bool write);

/* Join a planned table to its memory. */
void rm_attach(struct rm_table *t, struct rm_port *port);

#endif
