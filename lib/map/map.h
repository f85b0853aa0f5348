/* SPDX-License-Identifier: MIT */
/* A handle, and the backends behind it. */
#ifndef ROWMAP_MAP_H
#define ROWMAP_MAP_H

#include <rowmap.h>
#include <sys/stat.h>

#include "core/table/lookup.h"
#include "messages.h"
#include "options.h"
#include "reports.h"
#include "unnamed.h"
#include "wait.h"

struct rm_backend {
	enum rowmap_backend id;
	long fs_magic;
	/* Make the handle's empty file a map. Its table is planned, but nothing is mapped yet. */
	int (*format)(struct rowmap *map, const struct rowmap_config *config);
	/* Map the image of a handle whose table is planned. */
	int (*attach)(struct rowmap *map);
	/* Do what the module does with a request. The handle is writable. */
	int (*run)(struct rowmap *map, struct rowmap_request *request);
};

extern const struct rm_backend rm_kernel_backend, rm_shm_backend;

/*
 * In the mode of a file that rowmap_destroy() has unlinked. Its handles may go on writing until another
 * map has the name. If anything else has unlinked it, they are stale.
 */
#define RM_DESTROYED_BIT S_ISVTX

struct rowmap {
	const struct rm_lookup *lookup;
	struct rm_table table;
	struct rm_port port;
	const struct rm_backend *backend;
	char *path;
	bool writable;
	bool had_name; /* when it was opened, or since it was linked */
	bool unnamed;
	struct rm_staging staging;
	mode_t requested_mode; /* at creation, or 0 */
	struct rm_permissions *sources; /* see rowmap_add_source() */
	dev_t device;
	ino_t inode;
	/* Whether the last chunk mostly missed. Only a guess at the next, so threads may race on it. */
	bool lookups_miss;
	bool assigns_miss;
	void *vector_view; /* a second, read-only mapping of the vectors, or NULL */
	struct rm_reporter reporter;
	struct rm_tallies tallies;
};

/* Create a map on shm that has exactly @config, its uuid included. rowmap_link() names it @path. */
int rm_create_unnamed(const char *path, const struct rowmap_config *config, struct rowmap **out);

/* A handle of its own on the same map, whether or not that still has its name. */
int rm_open_again(const struct rowmap *map, int flags, struct rowmap **out);

/* Map the image, aligned for huge pages, into map->port.memory. */
int rm_map_image(struct rowmap *map, int protection);

/* Store the address at which callers may read the vectors, and cannot write them. */
int rm_map_vector_view(struct rowmap *map, const void **address);
void rm_unmap_vector_view(struct rowmap *map);

/* The handle's lookup, restarted after the SIGBUS that a retired buffer can cause. */
extern const struct rm_lookup rm_lookup_guarded;

/* The lookup to use outside the gate. */
static __always_inline const struct rm_lookup *rm_get_lookup(const struct rowmap *map)
{
	return map->backend == &rm_shm_backend ? &rm_lookup_guarded : map->lookup;
}

/* Keep the cause of @err, with which the core refused a write or this @request, and return it. */
int rm_explain_refusal(const struct rowmap *map, int err);
int rm_explain_request(const struct rowmap *map, const struct rowmap_request *request, int err);

/* The same for a key that cannot have @row. */
int rm_explain_put(const struct rm_table *t, s32 row, int err);

/* -EREMOTE, for a map whose restore, import or delta was interrupted. */
int rm_explain_incomplete(const struct rowmap *map);

/* -ENOSPC, for a map whose tmpfs is full. */
int rm_explain_no_space(const struct rowmap *map);

/* Run a request. While a live process restores or imports into the map, a write waits for it. */
int rm_run(struct rowmap *map, struct rowmap_request *request);

/* Why a write through this handle would be refused, or 0. Waits as rm_run() does. */
int rm_why_not_write(struct rowmap *map);

/* On shm: enter the gate alone, for a write that the library makes itself. Waits as rm_run() does. */
int rm_lock_for_write(struct rowmap *map);

/* The pointer in a request's field. */
static inline void *rm_pointer(u64 field)
{
	return (void *)(uintptr_t)field; /* NOLINT(performance-no-int-to-ptr) */
}

static inline int rm_run_batch(struct rowmap *map, struct rowmap_request *request, const u64 *ids,
			       size_t n, const s32 *rows)
{
	request->count = n;
	request->ids = (uintptr_t)ids;
	request->rows = (uintptr_t)rows;
	return rm_run(map, request);
}

/* Does nothing on a read-only handle. */
void rm_finish_resize(struct rowmap *map);

#endif
