/* SPDX-License-Identifier: MIT */
/*
 * rowmap: one map from sparse 64-bit ids to dense rows, shared by every process on a host.
 *
 * Every id is valid. A row is an int32_t, and -1 means absent.
 *
 * Calls fail with a negative errno value, which rowmap_cause() puts into words. A handle may be
 * shared by threads and survives fork(); only rowmap_close() and rowmap_set_simd() need it to
 * themselves. The library never prints, exits or starts a thread. It handles one kind of SIGBUS: see
 * rowmap_install_fault_handler().
 *
 * A struct that starts with its size may grow in later releases. Zero it and set that first member
 * to its sizeof. Members that the library does not know must be zero, or it returns -EINVAL.
 *
 * Any call that writes fails with -EBADF on a read-only handle, -EROFS on a sealed map, and -EREMOTE
 * if it would make a replica differ from its leader. It waits while a restore, an import or a delta is
 * running, and fails with -EREMOTE if that was killed. A call that would add or remove a key, or change
 * a vector or metadata, fails with -ESTALE once another map has the name, or something other than
 * rowmap_destroy() has removed it. -EPROTONOSUPPORT
 * means that the map needs rowmap_upgrade(). A write fails with -ETIMEDOUT or -EINTR only if the program
 * has asked for that: see rowmap_set_timeout().
 *
 * This header has maps, ids and administration. It includes the rest:
 *
 *	rowmap/ring.h		batches in flight
 *	rowmap/keys.h		strings, fields, exact rows, unknown ids and payloads
 *	rowmap/snapshot.h	snapshots, deltas and rollout
 *	rowmap/vectors.h	shared vectors, pooling and updates
 *	rowmap/output.h		atomic output files and their permissions
 *	rowmap/usage.h		counts, eviction and row reuse
 *
 * For keys in Arrow's columns, include <rowmap/arrow.h> too, and for a GPU, <rowmap/gpu.h>.
 */
#ifndef ROWMAP_H
#define ROWMAP_H

#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

#define ROWMAP_MAX_ROWS INT32_MAX
#define ROWMAP_MAX_NAME 248 /* bytes */
#define ROWMAP_MAX_PATH 4096 /* bytes, with the final NUL */
#define ROWMAP_MAX_GRACE_MS (7U * 24 * 60 * 60 * 1000)
#define ROWMAP_MAX_FIELDS 1024
#define ROWMAP_MAX_DIM 65536
#define ROWMAP_MAX_PAYLOAD 1024 /* bytes */
#define ROWMAP_MAX_ADMIT_AFTER 255
#define ROWMAP_MAX_SKETCH (1U << 30) /* bytes */
#define ROWMAP_DEFAULT_CAPACITY 1024
#define ROWMAP_DEFAULT_GRACE_MS 60000

struct rowmap;

/* Maps and their names */

enum rowmap_backend {
	ROWMAP_BACKEND_AUTO, /* the module where it is loaded, else shm */
	ROWMAP_BACKEND_KERNEL,
	ROWMAP_BACKEND_SHM,
};

/* How text becomes an id. The map stores this so that all its users parse alike. */
enum rowmap_keys {
	ROWMAP_KEYS_INT,
	ROWMAP_KEYS_HEX,
	ROWMAP_KEYS_STRING, /* by rowmap_string_id() */
};

/* How the table lies in memory. It changes only speed and size. */
enum rowmap_layout {
	ROWMAP_LAYOUT_AUTO, /* packed */
	ROWMAP_LAYOUT_PACKED, /* five keys and their rows in one cache line */
	ROWMAP_LAYOUT_SEPARATE, /* keys and rows in arrays of their own: 6% less memory, and slower */
};

/* Which ids go first. */
enum rowmap_evict {
	ROWMAP_EVICT_NONE,
	ROWMAP_EVICT_LRU, /* those used longest ago */
	ROWMAP_EVICT_LFU, /* those used least often, and of those the ones used longest ago */
	ROWMAP_EVICT_AGE, /* those that got their rows first */
};

/* How a map holds its vectors. All but the first are narrow: for serving, and not for updates. */
enum rowmap_dtype {
	ROWMAP_DTYPE_FLOAT32,
	ROWMAP_DTYPE_FLOAT16,
	ROWMAP_DTYPE_BFLOAT16,
	ROWMAP_DTYPE_INT8, /* dim bytes, a float scale and a float offset: byte * scale + offset */
};

/* Whose state each row keeps. Any float32 map also takes plain steps. */
enum rowmap_optimizer {
	ROWMAP_OPTIMIZER_ADAGRAD, /* one float */
	ROWMAP_OPTIMIZER_ADAM, /* two floats for each value; for a dim of up to 32,768 */
	ROWMAP_OPTIMIZER_NONE,
};

/* Zero is a valid seed and a valid grace period, so these flags say that one was given. */
#define ROWMAP_HAS_SEED (1U << 0)
#define ROWMAP_HAS_GRACE (1U << 1)
/* Nobody else can open the map until rowmap_link() gives it its name. */
#define ROWMAP_UNNAMED (1U << 2)
/* A map with strings or fields keeps the bytes of each key that its id does not hold, unless: */
#define ROWMAP_DROP_KEYS (1U << 3)
/* Each row has a count and times. Implied by evict. */
#define ROWMAP_COUNTS (1U << 4)
/* Each row has a generation. Implied by counts, dim and payload_bytes. */
#define ROWMAP_GENERATIONS (1U << 5)
/* Vectors get memory as rows are given out, not all at once. Implied by dim without max_rows. */
#define ROWMAP_GROW (1U << 6)
/* These say that a dtype or an optimizer of 0 is meant, and is not just the default. */
#define ROWMAP_HAS_DTYPE (1U << 7)
#define ROWMAP_HAS_OPTIMIZER (1U << 8)

/*
 * A member left zero takes its default. That of max_rows is ROWMAP_MAX_ROWS or, with vectors or kept
 * keys, as many rows as fit in 124 GiB of address space.
 */
struct rowmap_options {
	size_t size;
	uint64_t capacity; /* ids that fit before the first growth; at most max_rows are used */
	uint64_t max_rows; /* the hard limit on rows */
	uint64_t seed; /* of the hash, with ROWMAP_HAS_SEED; by default random */
	uint32_t flags;
	uint32_t keys; /* enum rowmap_keys */
	uint32_t backend; /* enum rowmap_backend */
	uint32_t layout; /* enum rowmap_layout */
	uint32_t mode; /* the file's exact permissions; by default 0600, or a replaced map's */
	uint32_t grace_ms; /* before an erased row is reused; by default 0 with evict */
	uint32_t reserved_rows; /* the first rows, which rowmap_assign() never gives out */
	uint32_t fields; /* 0, or how many features share the map */
	uint32_t payload_bytes; /* stored with each id when it gets its row */
	uint32_t dim; /* values in each row's vector */
	uint64_t init_seed; /* with its id, this decides a new vector */
	float init_scale; /* a new vector is uniform between minus and plus this; by default zeros */
	uint32_t evict; /* enum rowmap_evict: what makes way at max_rows, which it needs */
	uint32_t admit_after; /* an id gets a row once it has been seen this often */
	uint32_t sketch_bytes; /* for admit_after; by default 32 to 128 a row, from 1 MiB on */
	uint32_t reserved; /* 0 */
	uint16_t dtype; /* enum rowmap_dtype */
	uint16_t optimizer; /* enum rowmap_optimizer; by default none for a narrow dtype */
};

/*
 * Create a map and open it for writing. It appears whole or not at all. @opts may be NULL.
 *
 * A @name with a slash is a path. Any other stands for NAME.rowmap in $ROWMAP_DIR if that is set;
 * else in /dev/rowmap, mounted here if need be, when the module is loaded; else in /dev/shm.
 *
 * -EEXIST        the name is taken
 * -EILSEQ        the name is empty, "." or "..", or has a control character
 * -ENAMETOOLONG  the name is longer than ROWMAP_MAX_NAME
 * -EINVAL        an option is out of range
 * -ENODEV        the kernel backend was asked for, and the module is not loaded
 * -EPROTONOSUPPORT  the loaded module is of an earlier release, and @opts or @name rule out /dev/shm
 * -EMEDIUMTYPE   the directory is not on tmpfs or the module's filesystem, or not on the one asked for
 * -EACCES        the directory is not writable
 * -EPERM         the module's filesystem is not mounted, and the caller may not mount it
 * -ENOSPC        the tmpfs has no room for the capacity
 * -ENOMEM        there is no memory for the capacity
 */
int rowmap_create(const char *name, const struct rowmap_options *opts, struct rowmap **map);

/*
 * Open a map. @flags is O_RDONLY or O_RDWR. Without $ROWMAP_DIR, a name is looked for in both
 * /dev/rowmap and /dev/shm. Errors are those of open(2), those for names above, and:
 *
 * -ENOTUNIQ         both directories have a map of this name
 * -EBADMSG          the file is not a map
 * -EPROTONOSUPPORT  the map has another layout version, or a feature that this library lacks
 * -EUCLEAN          the map is damaged
 * -EMEDIUMTYPE      the file is a copy of a map, on a filesystem that cannot hold one
 */
int rowmap_open(const char *name, int flags, struct rowmap **map);

/*
 * Close a handle, or NULL. A writable one first finishes any resize that is under way, unless it gave
 * up its last wait for another writer.
 */
void rowmap_close(struct rowmap *map);

/*
 * Remove a map's name. Open handles go on, until another map has the name, and the memory goes with the
 * last of them. A damaged map, or one of another
 * layout version, is removed too; any other file is left, with -EBADMSG.
 */
int rowmap_destroy(const char *name);

/*
 * Migrate a map from an earlier release's layout, which this library can only read. Returns 1, or 0
 * if the map already has the current layout. The contents, uuid, history and permissions are copied
 * to a new file, which takes the name. A map in an earlier release's module moves to /dev/shm.
 *
 * The old file is sealed first, so writes through open handles fail and are not lost. After a kill,
 * or an error that says so, it stays sealed until this call is repeated. Any other error changes
 * nothing. Errors are those of rowmap_open() and rowmap_create(), and:
 *
 * -EBUSY   another process has the map open for writing, and a seal would not stop its writes: the
 *          map has float32 vectors, or is a replica in the module
 * -EPERM   the caller is not root, and not the map's owner and a member of its group
 * -EXDEV   the map is in the module, and a path or $ROWMAP_DIR names it, so it cannot move
 * -ENOSPC  the tmpfs has no space for a second copy of the map
 */
int rowmap_upgrade(const char *name);

/*
 * For a program that is about to write the file @path: 1 if it is a map, even a damaged one, and 0
 * if it is another file or none. One that may not be read is judged by its size and filesystem.
 */
int rowmap_is_map(const char *path);

/*
 * Write to @path the file that has @name or, if there is none, the one that rowmap_create() would
 * make for @backend. Fails as those calls do for a bad or ambiguous name.
 */
int rowmap_path(const char *name, enum rowmap_backend backend, char path[ROWMAP_MAX_PATH]);

/*
 * Call @visit for each NAME.rowmap in the directories that rowmap_open() searches, sorted by name
 * within each. If it returns other than 0, stop and return that.
 */
int rowmap_list(int (*visit)(void *arg, const char *name, const char *path), void *arg);

/* Ids and rows. Any @n is allowed, 0 too. The arrays of one call must not overlap. */

/*
 * Set rows[i] to the row of ids[i], and return how many were found. An absent id gets -1, or what
 * rowmap_set_unknown() chose. Takes no lock, writes no shared memory, makes no system call and
 * cannot fail. Uses about 30 KiB of stack.
 */
ssize_t rowmap_lookup(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows);

/*
 * On a full tmpfs, a lookup that a resize overtakes can raise SIGBUS. Opening an shm map installs a
 * handler that restarts such a lookup, and passes any other SIGBUS to the previous action. Call this
 * after installing a handler of your own that does not pass the signal on, and do not block SIGBUS.
 */
void rowmap_install_fault_handler(void);

/* As rowmap_lookup(), but an absent id always gets -1, and the handle's hits and misses are not counted. */
ssize_t rowmap_find(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows);

/*
 * As rowmap_lookup(), but give each absent id a row, in first-seen order, and return how many were
 * new. A failed batch may be partly applied: @rows is still filled, with -1 for each id refused.
 * An id that is not admitted yet is no failure, and gets what rowmap_lookup() would give it. On a
 * map with counts, each id given is one use.
 *
 * -E2BIG    all max_rows rows are in use, held, or within their grace period. A map that evicts
 *           never evicts an id that this call has answered for.
 * -ENOSPC   the map cannot grow, because its tmpfs is full
 * -ENOMEM   the map cannot grow, for lack of memory
 * -EUCLEAN  the map is damaged
 */
ssize_t rowmap_assign(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows);

/*
 * Forget ids, and return how many were present. Each id, its kept key, payload, vector and optimizer
 * state are zeroed at once, and the id leaves the log of evictions. Only a row for unknown ids keeps its
 * vector. The rows are given out again, oldest first, once the map's grace period has passed. Fails with
 * -EUCLEAN.
 */
ssize_t rowmap_erase(struct rowmap *map, const uint64_t *ids, size_t n);

/*
 * Set ids[i] to the id that has rows[i], and return how many have one. Since every id is valid,
 * found[i] tells which do; for the others ids[i] is 0. @found may be NULL. Takes no lock.
 */
ssize_t rowmap_reverse(struct rowmap *map, const int32_t *rows, size_t n, uint64_t *ids,
		       uint8_t *found);

/*
 * The id of a string. Up to 7 bytes are packed with their length, so are exact. Longer strings are
 * hashed to 63 bits, in a range that packed ones cannot reach. The values never change.
 */
uint64_t rowmap_string_id(const void *bytes, size_t len);

/* Administration */

/* Called now and then by a long operation. Return 0 to go on, or else it ends with -ECANCELED. */
typedef int (*rowmap_progress_fn)(void *arg, uint64_t done, uint64_t total);

/*
 * Grow or shrink to @capacity ids, or max_rows if that is less, while others use the map. A resize
 * that is interrupted is finished by later writes.
 *
 * -ERANGE  @capacity is 0 or below the map's size
 * -ENOSPC, -ENOMEM, -EUCLEAN  as for rowmap_assign(); every id keeps its row
 */
int rowmap_resize(struct rowmap *map, uint64_t capacity);
int rowmap_resize_progress(struct rowmap *map, uint64_t capacity, rowmap_progress_fn progress,
			   void *arg);

/* What feeds a stream from a map, or a map from a stream. */
enum rowmap_role {
	ROWMAP_ROLE_NONE,
	ROWMAP_ROLE_PUBLISHER,
	ROWMAP_ROLE_FOLLOWER,
};

struct rowmap_stats {
	size_t struct_size;
	uint64_t size; /* ids in the map */
	uint64_t capacity;
	uint64_t max_rows;
	uint64_t next_row; /* every row given out is below this */
	uint64_t free_rows; /* erased, and waiting for reuse */
	uint64_t resizes; /* completed */
	uint64_t bytes; /* of memory, shared by all processes */
	uint64_t huge_bytes; /* the part of that in 2 MiB pages */
	uint64_t seed;
	uint8_t uuid[16];
	const char *path; /* valid until the handle is closed */
	const char *simd; /* the version of rowmap_lookup() that this handle runs */
	uint32_t backend; /* enum rowmap_backend */
	uint32_t keys; /* enum rowmap_keys */
	uint32_t layout; /* enum rowmap_layout */
	uint32_t grace_ms;
	uint32_t mode; /* the file's permissions */
	uint32_t resizing; /* 1 while a resize is under way */
	uint64_t fingerprint; /* of which id has which row, however the map came by them */
	uint64_t hits; /* of this handle's lookups, also through rings and in pooling */
	uint64_t misses;
	uint64_t rows_left; /* never used, or free: the new ids that fit under max_rows */
	uint64_t skipped_rows; /* reserved, or passed over by rowmap_put() */
	uint64_t held_rows; /* the free rows that wait for rowmap_release() */
	uint64_t evictions;
	uint8_t origin_uuid[16]; /* of the last snapshot or delta that the map took in */
	uint64_t origin_sequence; /* 0 if there was none */
	uint64_t lag_ms; /* since the time in the last rowmap_report_feed() */
	uint64_t init_seed; /* these eight are as in struct rowmap_options */
	float init_scale;
	uint32_t reserved_rows;
	uint32_t fields;
	uint32_t payload_bytes;
	uint32_t dim;
	uint32_t evict;
	uint32_t admit_after;
	uint32_t role; /* enum rowmap_role */
	uint8_t keeps_keys; /* each of these is 0 or 1 */
	uint8_t counts;
	uint8_t generations;
	uint8_t sealed;
	uint8_t replica;
	uint8_t holding;
	uint8_t connected;
	uint8_t writable; /* the handle */
	uint32_t sketch_bytes;
	uint32_t incomplete; /* 1 while a delta, a restore or an import runs, or if it was killed */
	uint32_t admit_window; /* a sighting is remembered for at least so many of other ids */
	uint32_t
		admit_late_percent; /* of the waiting ids came back later: the sketch is too small */
	uint16_t dtype;
	uint16_t optimizer;
	uint32_t grow; /* 0 or 1 */
};

/* Describe a map. It takes no lock, so while writers run the counts may be moments apart. */
int rowmap_stat(struct rowmap *map, struct rowmap_stats *stats);

/*
 * On shm, writers take turns, so one that is stopped in its turn delays the others. By default they
 * wait for it through any signal. A call that gives up fails as one that lacks memory does: the map
 * is whole, and a batch may be partly applied. With the module, a call waits only for a restore, an
 * import or a delta.
 */

#define ROWMAP_NO_TIMEOUT (-1)

/* Make a call on this handle fail with -ETIMEDOUT once it has waited @ms for a turn. */
void rowmap_set_timeout(struct rowmap *map, int64_t ms);

/*
 * Called in a thread that waits, every 10 ms or so, with no lock held. It may use the library, but
 * not close @map. Return 0 to go on waiting, or else -EINTR or -ETIMEDOUT for the call to fail with.
 * @map is NULL if a ROWMAP_IF_ABSENT load waits for another, on either backend.
 */
typedef int (*rowmap_wait_fn)(struct rowmap *map, uint64_t waited_ms);

/* Set the process's one such function, or none, and return the last. Let it test a handler's flag. */
rowmap_wait_fn rowmap_on_wait(rowmap_wait_fn fn);

struct rowmap_holder {
	size_t struct_size;
	int32_t pid; /* in the caller's PID namespace; 0 if it has none there, or that is unknown */
	uint32_t stopped; /* 1 if it is known to be stopped, by a signal or a debugger */
	char text[160]; /* all that is known, as a phrase in printable ASCII */
};

/* Describe the writer whose turn it is. Returns 1, or 0 if there is none. Takes no lock. */
int rowmap_holder(struct rowmap *map, struct rowmap_holder *holder);

/*
 * Add this handle's hits and misses since its last report to the totals of all workers. With
 * @every_ms, do nothing if the last report is more recent than that: call it after each batch.
 * From then on rowmap_close() reports the rest. A forked child reports only its own lookups.
 *
 * The handle may be read-only. The totals are in a small file for each user: in $ROWMAP_REPORT_DIR
 * if that is set, else beside the map if the user may write there, else in /dev/shm. Errors are
 * those of creating a file, and the next report makes up for a failed one.
 */
int rowmap_report_lookups(struct rowmap *map, uint32_t every_ms);

/*
 * Those totals, for all the maps that have had this one's name since it was last destroyed. Returns
 * 1, or 0 if no worker has reported.
 */
int rowmap_reported_lookups(struct rowmap *map, uint64_t *hits, uint64_t *misses);

/* The invariants that rowmap_check() can find broken. */
enum rowmap_fault {
	ROWMAP_FAULT_TAG,
	ROWMAP_FAULT_UNREACHABLE,
	ROWMAP_FAULT_CLAIM,
	ROWMAP_FAULT_ROW,
	ROWMAP_FAULT_QUEUE,
	ROWMAP_FAULT_LOST_ROW,
	ROWMAP_FAULT_COUNT,
	ROWMAP_FAULT_TARGET,
	ROWMAP_FAULT_MARK,
	ROWMAP_FAULT_KEY_STORE,
	ROWMAP_FAULT_KINDS,
};

#define ROWMAP_PROBE_BINS 16
#define ROWMAP_SPREAD_BINS 64

struct rowmap_report {
	size_t struct_size;
	uint64_t ids;
	uint64_t erased_slots; /* keys with no row, which the next resize clears out */
	uint64_t slots;
	uint64_t repairs; /* times that a dead shm writer's work was mended */
	uint64_t faults[16]; /* by enum rowmap_fault */
	/* Ids found in their 1st, 2nd ... bucket. The last bin holds all the longer probes too. */
	uint64_t probes[ROWMAP_PROBE_BINS];
	/* Ids by equal ranges of their hash. Id 0 is never hashed, and is in neither histogram. */
	uint64_t spread[ROWMAP_SPREAD_BINS];
};

/*
 * Verify every invariant. Writers wait meanwhile, so the handle must be writable (-EBADF). Returns
 * -EUCLEAN if any is broken, and fills @report, which may be NULL, in that case too.
 */
int rowmap_check(struct rowmap *map, struct rowmap_report *report);

/* What a fault means, as a plural phrase that can follow its count. */
const char *rowmap_fault_name(enum rowmap_fault fault);

/*
 * Make this handle's lookups run "avx512", "avx2", "sse2", "neon" or "portable". A new handle runs
 * the best one. Returns -ENOTSUP if this processor has no such version.
 */
int rowmap_set_simd(struct rowmap *map, const char *name);

/* What a negative return value of this library means. The string is static. */
const char *rowmap_strerror(int err);

/*
 * Why this thread's last call failed with @err, and what to do about it. Where a number has several
 * causes, this tells them apart. Ask once, right after the call: otherwise, and where there is no
 * more to say, it gives what rowmap_strerror() does. The string lasts until the thread's next failure.
 */
const char *rowmap_cause(int err);

/* The library's version, as "MAJOR.MINOR.PATCH". */
const char *rowmap_version(void);

#include <rowmap/keys.h>
#include <rowmap/output.h>
#include <rowmap/ring.h>
#include <rowmap/snapshot.h>
#include <rowmap/usage.h>
#include <rowmap/vectors.h>

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
