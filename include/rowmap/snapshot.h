/* SPDX-License-Identifier: MIT */
/* Snapshots, deltas, and rolling a map out. docs/snapshots.md describes the file. */
#ifndef ROWMAP_H
#error "include <rowmap.h>"
#endif

#define ROWMAP_MAX_META 16 /* pairs */
#define ROWMAP_MAX_META_KEY 63 /* bytes */
#define ROWMAP_MAX_META_VALUE 191

struct rowmap_meta {
	char key[ROWMAP_MAX_META_KEY + 1];
	char value[ROWMAP_MAX_META_VALUE + 1];
};

/*
 * Store a pair of the user's, such as a model's version, or remove it if @value is NULL. Fails with
 * -EINVAL for an empty key, -EMSGSIZE if either is too long, or -EMLINK if the map has its fill.
 */
int rowmap_set_meta(struct rowmap *map, const char *key, const char *value);

/* Copy the map's pairs, and return how many there are. Takes no lock. */
int rowmap_get_meta(struct rowmap *map, struct rowmap_meta pairs[ROWMAP_MAX_META]);

/*
 * Refuse every later write, for good. On shm, a call that is under way may still count one use.
 */
int rowmap_seal(struct rowmap *map);

#define ROWMAP_REPLACE (1U << 0) /* take the name from the map that has it, in one step */

/*
 * Give a ROWMAP_UNNAMED map the name that it was created for. Fails with -EEXIST, with -EBADMSG if
 * the file to replace is not a map, or with -EINVAL if the map has been named. A replacement keeps the
 * old map's owner, group and, unless it was created with a mode, permissions: see rowmap_add_source().
 */
int rowmap_link(struct rowmap *map, unsigned int flags);

/*
 * 1 if the handle's name now stands for another map or for none, else 0. It costs one stat(2). The
 * handle goes on reading the map that it had, but refuses to change it.
 */
int rowmap_stale(struct rowmap *map);

/* What a snapshot or a delta holds. */
struct rowmap_snapshot {
	size_t struct_size;
	uint8_t uuid[16]; /* of the map that it was taken from */
	uint64_t sequence; /* grows with each one taken from that map */
	uint8_t base_uuid[16]; /* of the snapshot or delta that a delta follows */
	uint64_t base_sequence; /* 0 for a whole snapshot */
	uint64_t size; /* of the map, as are the next three */
	uint64_t next_row;
	uint64_t max_rows;
	uint64_t fingerprint;
	uint64_t time_ns; /* of the cut, since the Unix epoch */
	uint64_t bytes; /* of the file */
	uint64_t changes; /* 0 only if it changes nothing */
	uint32_t version; /* of the format */
	uint32_t keys;
	uint32_t fields;
	uint32_t dim;
	uint32_t dtype;
	uint32_t optimizer; /* whose state the file has */
};

#define ROWMAP_NO_USES UINT64_MAX

/* Leave out the optimizer's state and the admission sketch, for a file that only servers load. */
#define ROWMAP_DROP_STATE UINT64_C(1)

struct rowmap_save_options {
	size_t size;
	const struct rowmap_snapshot *since; /* write only what has changed after this one */
	rowmap_progress_fn progress;
	void *arg;
	/*
	 * A delta has the counts and times of the rows that were used after @since. To carry them less
	 * often, give ROWMAP_NO_USES, and later the sequence of this map's last file that had them.
	 */
	uint64_t uses_since;
	uint64_t
		*use_bytes; /* if not NULL, gets how many of the file's bytes are there for those */
	uint64_t flags;
	uint32_t mode; /* the file's exact permissions, or 0: see rowmap_output_open() */
	uint32_t reserved; /* 0 */
};

/*
 * Write the map as it was at one instant, while writers run; vectors and counts are each as they
 * were at some instant of the call. The file at @path is replaced atomically and durably, and is no
 * more widely readable than the map unless a mode is given. @opts and @info may be NULL. Errors are
 * those of rowmap_output_open() and of writing a file, and:
 *
 * -EACCES  the map is not sealed, and the caller may not write to it, which taking a cut needs
 * -EEXIST  @path is a map, the file that @since describes, or an earlier file of its chain
 * -EXDEV   @since was neither taken from this map, nor is what it was last loaded from
 * -EAGAIN  ids and keys change by over 1 GiB in the time that it takes to copy them in memory, or
 *          five restores or imports in a row overlap the save
 */
int rowmap_save(struct rowmap *map, const char *path, const struct rowmap_save_options *opts,
		struct rowmap_snapshot *info);

/* The same, written to @fd from where it stands. It may be a pipe. See rowmap_output_restrict(). */
int rowmap_save_fd(struct rowmap *map, int fd, const struct rowmap_save_options *opts,
		   struct rowmap_snapshot *info);

/*
 * Describe a file from its two ends. This and every call that reads one fail with the errors of
 * reading a file, and those below. A descriptor stands for a whole file, not a pipe (-ESPIPE).
 *
 * -ENOEXEC      it is not a snapshot
 * -ENOPROTOOPT  its format version is newer than this library
 * -EBADE        it is truncated or altered
 */
int rowmap_inspect(const char *path, struct rowmap_snapshot *info);
int rowmap_inspect_fd(int fd, struct rowmap_snapshot *info);

/* Flags of a load, beside ROWMAP_REPLACE, ROWMAP_GROW, ROWMAP_HAS_DTYPE and ROWMAP_HAS_OPTIMIZER. */
#define ROWMAP_IF_ABSENT (1U << 1) /* of many callers one builds the map, and all get it */
#define ROWMAP_SEAL (1U << 2)
#define ROWMAP_REPLICA (1U << 3) /* only rowmap_apply() may change its ids and vectors */
#define ROWMAP_READ_ONLY (1U << 4) /* the handle */

/* A member left zero takes its default, or the saved map's value. */
struct rowmap_load_options {
	size_t size;
	uint64_t capacity;
	uint64_t max_rows;
	uint32_t flags;
	uint32_t backend;
	uint32_t layout;
	uint32_t mode;
	rowmap_progress_fn progress;
	void *arg;
	uint32_t reserved; /* 0 */
	uint16_t dtype; /* to which the vectors are converted, those of later deltas too */
	uint16_t optimizer; /* unless it is the file's, every row's state starts afresh */
};

/*
 * Make a map from a snapshot, which is verified first. The map appears whole or not at all, and is
 * opened unless @map is NULL. @opts may be NULL. Errors are those of rowmap_create(), and:
 *
 * -EDOM    the snapshot has rows that are not below max_rows
 * -ENOLINK it is a delta
 * -EBADR   the dtype cannot hold a value. rowmap_cause() names the row
 * -EEXIST  the name is taken. With ROWMAP_IF_ABSENT: by a map that is neither the snapshot's source
 *          nor loaded from it, and has other ids or rows, or any vectors or payloads;
 *          or by one that lacks a feature that the load would give it
 */
int rowmap_load(const char *name, const char *path, const struct rowmap_load_options *opts,
		struct rowmap **map);
int rowmap_load_fd(const char *name, int fd, const struct rowmap_load_options *opts,
		   struct rowmap **map);

/*
 * Bring a loaded map up to date with a delta, which is verified first, while others read the map.
 * One that it already has changes nothing. If the call is cut short, the map refuses other writes
 * and saves until it is repeated.
 *
 * -EBUSY      another call is applying one
 * -EXDEV      the delta is another map's, or the file is a whole snapshot
 * -ENOLINK    a delta before this one is missing
 * -ENOTEMPTY  the map has changes of its own
 * -EBADR      the map's dtype cannot hold a value, so nothing was changed
 * -EDOM       the delta has rows that are not below max_rows
 */
int rowmap_apply(struct rowmap *map, const char *path);
int rowmap_apply_fd(struct rowmap *map, int fd);

/*
 * Bring a whole snapshot, which is verified first, into a map that others may be reading. Each row
 * that the snapshot has used gets its key and vector, or none, and loses any other. The rest keep
 * theirs, unless the key is needed in another row. Names of fields, rows for unknown ids and meta
 * pairs are replaced, if the file has any. A call that fails changes nothing. If the caller is killed,
 * the map refuses writes and saves until a snapshot is restored.
 *
 * The two may differ in counts, generations, kept keys, dtype and optimizer. A snapshot without
 * vectors leaves those of the keys that keep their rows and payloads, and starts the others afresh.
 *
 * -EBUSY    another call is restoring the map, importing into it, or applying a delta
 * -EXDEV    they differ in their kind of key, fields, payload_bytes or dim
 * -ENOLINK  the file is a delta
 * -EBADR    the map's dtype cannot hold a value, so nothing was changed
 * -EDOM     the snapshot has rows that are not below max_rows
 * -EADDRINUSE  a key would be in one of several rows for unknown ids
 */
int rowmap_restore(struct rowmap *map, const char *path);
int rowmap_restore_fd(struct rowmap *map, int fd);

/*
 * A value that changes when a key is erased or evicted, and sometimes when none is. If it is the same
 * before a save and at a later time, every key in that file is still in the map. Takes no lock.
 */
uint64_t rowmap_get_erase_version(struct rowmap *map);

/*
 * For a program that replicates the map: tell rowmap_stat() that its stream, or this replica, has
 * everything up to @time_ns since the Unix epoch. A sealed map takes this too.
 */
int rowmap_report_feed(struct rowmap *map, enum rowmap_role role, int connected, uint64_t time_ns);
