/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR MIT */
/*
 * The commands of the rowmap module. Programs should use librowmap, which sends these.
 *
 * A map is a file on the "rowmap" filesystem. Open its directory with O_TMPFILE, send
 * ROWMAP_OP_FORMAT, and give it a name with linkat().
 *
 * A request arrives by ioctl(fd, ROWMAP_IOC_REQUEST, &request), or as an IORING_OP_URING_CMD whose
 * command bytes are a struct rowmap_sqe_cmd and whose cmd_op is the request's tag. Either way the
 * outcome is 0 or a negative errno value, and counts are written into the request.
 *
 * Every field that a command does not use must be zero, or it fails with EINVAL.
 */
#ifndef _UAPI_LINUX_ROWMAP_H
#define _UAPI_LINUX_ROWMAP_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define ROWMAP_SUPER_MAGIC 0x726f776d /* "rowm" */

/*
 * All but ROWMAP_OP_LOOKUP need a descriptor that is open for writing, else EBADF. Those that change
 * a map fail with EROFS once it is sealed. On a replica, and while a delta or a transaction is
 * incomplete, those that change its contents fail with EREMOTE unless they have ROWMAP_REQUEST_REPLAY
 * or ROWMAP_REQUEST_IMPORT.
 *
 * Through io_uring, an assign or an erase fails with EIDRM once the file has lost its name. On a
 * map that evicts, an assign that gets E2BIG stops after the 2,048 ids among which that happened.
 */
enum rowmap_op {
	/* Make an empty file a map, from the struct rowmap_config at @data. EEXIST if it is one. */
	ROWMAP_OP_FORMAT = 1,
	/* @count ids at @ids, rows to @rows. @result is how many were found. */
	ROWMAP_OP_LOOKUP,
	/*
	 * @count ids at @ids, rows to @rows, and perhaps records. @result is how many were new. A map
	 * that evicts spares ids used after the time @value, or if that is 0, after the command began.
	 */
	ROWMAP_OP_ASSIGN,
	/* @count ids at @ids. @result is how many were present. */
	ROWMAP_OP_ERASE,
	/*
	 * Begin a resize to a capacity of @count ids. @result is the number of completed resizes
	 * that the map will show after it. EBUSY while another is under way.
	 */
	ROWMAP_OP_RESIZE,
	/* Run one step of the resize under way, if any. @result is 1 if steps remain. */
	ROWMAP_OP_STEP,
	/* Verify the map, and write a struct rowmap_audit to @data. */
	ROWMAP_OP_CHECK,
	/* @count ids at @ids, their rows at @rows, and perhaps records. @result is how many were new. */
	ROWMAP_OP_PUT,
	/* Free the @count rows at @rows, and give them the generations at @ids. For a replay. */
	ROWMAP_OP_VACATE,
	/* Count a use of @count ids at @ids. @result is how many were present. */
	ROWMAP_OP_TOUCH,
	/*
	 * Erase those of @count ids at @ids that were last used before the time @value, and write
	 * their rows to @rows, with -1 for the others. @result is how many.
	 */
	ROWMAP_OP_EVICT,
	/* Pass over every row below @count that was never used. */
	ROWMAP_OP_SKIP,
	/* Hold freed rows back from reuse. @result is a ticket. */
	ROWMAP_OP_HOLD,
	/* Release the rows freed before the ticket @value; if all its bits are set, end the hold. */
	ROWMAP_OP_RELEASE,
	/*
	 * Replace the notes, which only user space reads, with the @bytes at @data. EALREADY unless
	 * they have been replaced @value times so far. They may be followed by a struct rowmap_range
	 * for each field, or one if there are none: the rows for unknown ids, which are then kept
	 * from assigns and evictions. Without those, the rows that are kept stay as they were.
	 */
	ROWMAP_OP_NOTES,
	/*
	 * End an epoch. @data has @bytes: a struct rowmap_cut, and room for blocks. @result is 1 if a
	 * delta or a transaction was incomplete.
	 */
	ROWMAP_OP_CUT,
	/* Record where the contents came from, from the struct rowmap_origin at @data. */
	ROWMAP_OP_ORIGIN,
	/* Store the struct rowmap_feed at @data, for user space. */
	ROWMAP_OP_FEED,
	/* Refuse all later changes. */
	ROWMAP_OP_SEAL,
	/* Give memory to the first @count rows, 1 or more, so that their vectors can be written. */
	ROWMAP_OP_GROW,
	/*
	 * Replace vectors, optimizer states or both: @value has the ROWMAP_PART_* bits. The @bytes at
	 * @data are 1 to ROWMAP_MAX_RECORDS entries with no padding, each a __u32 row and those parts.
	 * Unless it is a replay, free rows whose ids were erased are skipped.
	 */
	ROWMAP_OP_VECTORS,
	/* Take over the struct rowmap_eras at @data, from a saved map. */
	ROWMAP_OP_ERAS,
	/*
	 * Compare and swap float32 vectors with their optimizer states. For each of @count ids at @ids
	 * and rows at @rows, @data has the expected vector and state, and then the new ones. A row that
	 * differs from the expected bytes stays in @rows. Each other becomes -1: it was replaced, or
	 * it no longer belongs to the id and is not for unknown ids.
	 */
	ROWMAP_OP_SWAP,
	/* Add one to Adam's step count, or for a replay set it to @value. @result is the new count. */
	ROWMAP_OP_ADAM_STEP,
	/*
	 * Reserve memory for the struct rowmap_transaction at @data, and refuse other writers until
	 * ROWMAP_OP_COMMIT. EREMOTE if another transaction is incomplete, unless this one is a restore.
	 * One that has not set will_write is replaced. EBUSY during a resize.
	 */
	ROWMAP_OP_BEGIN,
	ROWMAP_OP_COMMIT,
	/* Write a part of the admission sketch: @data is a struct rowmap_sketch and the counters. */
	ROWMAP_OP_SKETCH,
};

#define ROWMAP_PART_VECTOR (1U << 0)
#define ROWMAP_PART_STATE (1U << 1)

/* It comes from a snapshot: records have a row's state too, and no vector is started. */
#define ROWMAP_REQUEST_REPLAY (1U << 0)
/* For ROWMAP_OP_EVICT: go by when an id got its row. */
#define ROWMAP_REQUEST_BY_AGE (1U << 1)
/* It belongs to the transaction in progress, whose owner has checked for conflicts. */
#define ROWMAP_REQUEST_IMPORT (1U << 2)
/* For ROWMAP_OP_PUT: the rows already have the vectors of these ids. */
#define ROWMAP_REQUEST_KEEP_VECTORS (1U << 3)

/*
 * A batch may bring a record for each id: @bytes at @data, with no padding. It then has at most
 * ROWMAP_MAX_RECORDS ids. A record has these parts, each only if the map has that feature:
 *
 *	__u32, bytes	the length of the key to keep, up to 65,535, and the key
 *	bytes		the payload
 *	__u32		the generation, with ROWMAP_REQUEST_REPLAY
 *	__u64[3]	the count, the time last used and the time assigned, likewise
 */
#define ROWMAP_MAX_RECORDS 2048
#define ROWMAP_MAX_RECORD_BYTES (1U << 21) /* of one batch */
#define ROWMAP_MAX_CUT_BYTES (1U << 30)

struct rowmap_request {
	__u32 op;
	__u32 tag; /* any value; through io_uring, ESTALE unless cmd_op repeats it */
	__u32 flags;
	__u32 pad;
	__u64 count;
	__u64 ids; /* pointer to __u64[count] */
	__u64 rows; /* pointer to __s32[count] */
	__u64 data; /* pointer to the command's own struct */
	__u64 bytes; /* at @data, where that varies */
	__u64 value;
	__u64 reserved[2];
	/* Written by the module, also when a batch fails part of the way. Ignored on entry. */
	__u64 result;
	__u64 done; /* how many ids were dealt with, and have their element of @rows */
};

/*
 * Ranges are in order and do not overlap, and unused ones are zeros and come last. Rows below one that
 * were never used are passed over or, if they are many, become free. EDOM if it passes max_rows.
 * Unless it is a replay, EADDRINUSE if it has several rows, of which one has an id and is not reserved.
 */
struct rowmap_range {
	__u32 first;
	__u32 count;
};

struct rowmap_sqe_cmd {
	__u64 request; /* pointer to a struct rowmap_request that lives until the completion */
	__u64 reserved;
};

#define ROWMAP_CONFIG_PACKED (1U << 0)
#define ROWMAP_CONFIG_KEEP_KEYS (1U << 1)
#define ROWMAP_CONFIG_COUNTS (1U << 2) /* needs generations, as do a dim and a payload */
#define ROWMAP_CONFIG_GENERATIONS (1U << 3)
#define ROWMAP_CONFIG_GROW (1U << 4) /* with a dim: vectors get memory as rows are given out */

struct rowmap_config {
	__u8 uuid[16];
	__u64 seed;
	__u32 capacity; /* 1 to max_rows */
	__u32 max_rows; /* 1 to 2^31-1 */
	__u32 flags;
	__u32 keys; /* 0 to 2; stored for user space, which parses the keys */
	__u32 grace_ms; /* up to seven days */
	__u32 reserved_rows; /* up to max_rows */
	__u32 fields; /* up to 1,024; decides only the size of the notes */
	__u32 payload_bytes; /* up to 1,024 */
	__u32 dim; /* up to 65,536 */
	__u32 init_scale; /* the bits of a float: 0, or from 2^-64 to 2^64 */
	__u64 init_seed;
	__u32 evict; /* 0, or with counts, 1 to 3: least recently used, least often used, oldest */
	__u32 admit_after; /* up to 255 */
	__u32 sketch_bytes; /* with admit_after: a multiple of 4,096, up to 2^30 */
	__u16 dtype; /* with a dim, 0 to 3: float32, or the narrow float16, bfloat16 and int8 */
	__u16 optimizer; /* with a dim, 0 to 2: Adagrad, Adam, none. A narrow type has none */
	__u32 reserved[4];
};

/*
 * Each change is stamped with the map's epoch. A cut ends the epoch, and before any writer goes on,
 * describes each block of rows that changed after the epoch @after.
 */
struct rowmap_cut {
	__u64 after;
	__u64 since; /* a block has the vectors that changed after this epoch; for 0, all of them */
	/* The rest is written by the module. */
	__u64 epoch; /* that ended */
	__u64 bytes; /* of blocks; all bits set if they did not fit */
	__u64 fingerprint;
	__u32 size;
	__u32 next_row;
};

/*
 * Sixteen rows, with a bit for each in every mask. This is followed by a __u64 id for each live row;
 * a __u32 generation for each free one, if the map has them; a replay record for each live one; each
 * vector, followed by its optimizer's state; and zeros up to a multiple of 8 bytes.
 */
struct rowmap_block {
	__u32 first_row;
	__u32 bytes; /* this struct's included */
	__u16 live;
	__u16 free;
	__u16 vectors;
	__u16 pad;
};

#define ROWMAP_ORIGIN_BEGIN (1U << 0) /* the contents are only on their way there */
#define ROWMAP_ORIGIN_REPLICA (1U << 1) /* for good */

struct rowmap_origin {
	__u8 uuid[16];
	__u64 sequence; /* the source's epoch at the first cut of a save, and at the last */
	__u64 last_cut;
	__u32 flags;
	__u32 pad;
};

#define ROWMAP_ERAS 16

/* The ages by which counts fade. One ends when the map has lost twice as many ids as it has. */
struct rowmap_eras {
	__u64 erased; /* ids, in the current one */
	__u64 ended[ROWMAP_ERAS]; /* when each did, latest first; 0 if there was none */
};

enum rowmap_transaction_kind {
	ROWMAP_TRANSACTION_RESTORE = 1,
	ROWMAP_TRANSACTION_IMPORT,
	ROWMAP_TRANSACTION_IMPORT_VECTORS,
};

struct rowmap_transaction {
	__u64 identity; /* equal, with the kind, if a transaction is run again */
	__u64 insert_count; /* an upper bound on the ids that it puts */
	__u64 key_fragment_count; /* for their keys, of 28 bytes each */
	__u32 row_count; /* it writes only rows below this */
	__u16 kind;
	__u16 will_write; /* 1 if the contents are incomplete from now on, 0 if it only reads them */
};

struct rowmap_sketch {
	__u64 seed; /* of the sketch's hash */
	__u64 arrival_count;
	__u64 offset; /* of the counters that follow */
};

struct rowmap_feed {
	__u64 time_ns;
	__u32 role;
	__u32 connected;
};

enum rowmap_audit_fault {
	ROWMAP_AUDIT_TAG, /* a tag that is not its key's */
	ROWMAP_AUDIT_UNREACHABLE, /* a key that its probe does not lead to */
	ROWMAP_AUDIT_CLAIM, /* a claim that was never published */
	ROWMAP_AUDIT_ROW, /* a row out of range, shared, or that names another id */
	ROWMAP_AUDIT_QUEUE, /* a bad link in the queue of erased rows */
	ROWMAP_AUDIT_LOST_ROW, /* a row that is neither in use nor queued */
	ROWMAP_AUDIT_COUNT, /* a counter that disagrees with the table */
	ROWMAP_AUDIT_TARGET, /* an id on which the two buffers of a resize disagree */
	ROWMAP_AUDIT_MARK, /* a block of rows whose mark disagrees with the table */
	ROWMAP_AUDIT_KEY_STORE, /* a piece of a kept key that is out of range, shared or lost */
};

struct rowmap_audit {
	__u64 ids;
	__u64 erased_slots;
	__u64 slots;
	__u64 repairs;
	__u64 faults[16]; /* by enum rowmap_audit_fault */
	__u64 probes[16]; /* ids by buckets probed, less one */
	__u64 spread[64]; /* ids by the top six bits of their hash */
};

#define ROWMAP_IOC_REQUEST _IOWR(0xb9, 0x40, struct rowmap_request)

#endif
