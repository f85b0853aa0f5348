/* SPDX-License-Identifier: MIT */
/*
 * A mirror: a copy of a map in one GPU's memory, which follows the map when it is synced.
 *
 * This code has not run on a GPU yet. It is tested against a stand-in for the driver.
 *
 * Only NVIDIA's driver is needed. The first call loads libcuda.so.1, or the file that
 * $ROWMAP_CUDA_DRIVER names. A mirror uses its device's primary context, as the CUDA runtime does,
 * and each call leaves the thread's current context as it was.
 *
 * A @stream is a CUstream or cudaStream_t, and NULL is the legacy default stream. Arrays are in the
 * device's memory or in managed memory, unless a call says otherwise. Threads may share a mirror,
 * and take turns in its calls. Any call may fail with:
 *
 * -ECHILD  this process was forked from one that had already used the driver
 * -EFAULT  an array is on the host, is not aligned for its type, or runs past its allocation
 * -EXDEV   an array or the stream belongs to another device
 * -EIO     the driver failed. rowmap_cause() has the call and the driver's words
 */
#ifndef ROWMAP_GPU_H
#define ROWMAP_GPU_H

#include <rowmap.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct rowmap_gpu;

/* Mirrors */

/* How many devices there are. -ELIBACC if there is no driver that will do, or -ENXIO if none. */
int rowmap_gpu_count(void);

/* Where a mirror reads the map's vectors. The choice is made once, when it is opened. */
enum rowmap_gpu_vectors {
	ROWMAP_GPU_VECTORS_AUTO, /* on the device if they take up to 3/4 of its free memory */
	ROWMAP_GPU_VECTORS_DEVICE, /* a copy, which changes only in a sync */
	ROWMAP_GPU_VECTORS_HOST, /* the map's own, pinned and read over the bus as they are now */
	ROWMAP_GPU_VECTORS_NONE, /* the mirror has only ids */
};

/* A member left zero takes its default. */
struct rowmap_gpu_options {
	size_t size;
	uint64_t
		capacity; /* ids that fit before the table grows; by default a quarter more than now */
	uint32_t device; /* its ordinal, as CUDA counts */
	uint32_t vectors; /* enum rowmap_gpu_vectors */
};

/*
 * Mirror @map, which may be read-only and must stay open until the mirror is closed. @opts may be
 * NULL. The mirror is whole when this returns. Fails as rowmap_gpu_sync() does, and with:
 *
 * -ELIBACC  there is no driver, or it is older than CUDA 11.2
 * -ENXIO    there is no such device
 * -EINVAL   an option is out of range
 * -ENOTSUP  the device is older than compute capability 7.0, or cannot read the vectors where they
 *           were asked for; or the map has none
 */
int rowmap_gpu_open(struct rowmap *map, const struct rowmap_gpu_options *opts,
		    struct rowmap_gpu **gpu);

/*
 * Close a mirror, or NULL, after waiting for the work that its calls queued. No graph that uses it
 * may run from then on. In a forked child this only frees the child's memory.
 */
void rowmap_gpu_close(struct rowmap_gpu *gpu);

/* Send or compare every vector, modified or not. This is slower, and gives the same mirror. */
#define ROWMAP_GPU_ALL_VECTORS (1U << 0)

/*
 * Send the device what has changed in the map, and return how many erasures, new ids and vectors
 * that was. The mirror then has every change that was complete when this was called. While others
 * write, each id has what the map gave it at some instant of the call, and no two ids share a row.
 *
 * Work that was queued by this mirror's calls before, on any stream, sees the old state, and later
 * work the new. A graph is ordered only by its stream, so launch it on @stream or use an event.
 * The host waits for the device only if the mirror grows, or megabytes of changes are on their way.
 *
 * On a writable handle this calls rowmap_end_epoch(). After a failure the mirror is usable, with
 * none or some of the changes, and the next sync sends the rest. Uses about 70 KiB of stack.
 *
 * -ENOMEM  the device or the host has too little memory. rowmap_cause() says which
 * -EBUSY   @stream is capturing a graph
 * -EINVAL  an unknown flag
 */
ssize_t rowmap_gpu_sync(struct rowmap_gpu *gpu, uint32_t flags, void *stream);

/*
 * A map notes only in which epoch a row changed, so a sync may compare again all that has changed in
 * this one. Saving a map and applying a delta end an epoch. If nothing else does, let a writer call this
 * after its batches, to keep the syncs of read-only handles cheap. It needs no driver. -EBADF.
 */
int rowmap_end_epoch(struct rowmap *map);

struct rowmap_gpu_stats {
	size_t struct_size;
	uint64_t size; /* ids in the mirror */
	uint64_t capacity;
	uint64_t fingerprint; /* equal to the map's when both have the same ids in the same rows */
	uint64_t device_bytes;
	uint64_t pinned_bytes; /* of the map, and of the mirror's buffers */
	uint64_t syncs; /* these five count from the opening, whose copy is the first sync */
	uint64_t ids_sent;
	uint64_t erasures_sent;
	uint64_t vectors_sent;
	uint64_t keys_fetched; /* by rowmap_gpu_assign() */
	uint32_t device;
	uint32_t vectors; /* enum rowmap_gpu_vectors; never auto */
	char name[128]; /* the device's */
};

int rowmap_gpu_stat(struct rowmap_gpu *gpu, struct rowmap_gpu_stats *stats);

/* Keys and rows */

enum rowmap_gpu_key_type {
	ROWMAP_GPU_KEYS_64, /* signed or not */
	ROWMAP_GPU_KEYS_INT32, /* widened with their sign */
	ROWMAP_GPU_KEYS_UINT32,
};

/* The keys are ids already, as rowmap_batch_ids() gives them. A map of strings needs this. */
#define ROWMAP_GPU_IDS (1U << 0)
/* An absent key gets -1 or zeros, whatever rowmap_set_unknown() chose. Not for an assign. */
#define ROWMAP_GPU_FIND (1U << 1)

/*
 * A batch of up to 2^31-1 numbers. On a map with fields, key i belongs to fields[i % columns] or,
 * without @fields, to first_field + i % columns. With no @columns, they are all the map's fields.
 * The struct itself is on the host. These are refused:
 *
 * -EINVAL      an unknown type or flag, too many keys, or a result that overlaps an input
 * -EPROTOTYPE  numbers for a map of strings
 * -ECHRNG      a field that the map lacks, or a count that is no multiple of the columns
 */
struct rowmap_gpu_keys {
	size_t size;
	const void *values;
	size_t count;
	const uint32_t *fields; /* on the device too, or NULL */
	uint32_t columns;
	uint32_t first_field;
	uint32_t type; /* enum rowmap_gpu_key_type */
	uint32_t flags;
};

/*
 * The next two calls queue one kernel and return. They allocate nothing and never wait for the
 * device, so a graph may capture them, and it stays right through any number of syncs. They do not
 * count as the handle's hits and misses.
 *
 * What is wrong inside an array shows only on the device. There a bad field gives the row -1, any
 * fault gives its bag NaNs, and the next rowmap_gpu_wait() reports it.
 */

/* Give each key the row that rowmap_lookup_batch() gave it at the last sync. */
int rowmap_gpu_lookup(struct rowmap_gpu *gpu, const struct rowmap_gpu_keys *keys, int32_t *rows,
		      void *stream);

/* As struct rowmap_bags, for a batch of keys. The struct itself is on the host. */
struct rowmap_gpu_bags {
	size_t size;
	const int64_t *offsets; /* bags + 1 of these, or of offsets32, rising from 0 to the count */
	const int32_t *offsets32;
	size_t bags; /* needed only with offsets, or for empty bags */
	const float *weights; /* one for each key, or NULL; only for a sum */
	uint32_t mode; /* enum rowmap_pooling */
	uint32_t width; /* without offsets: the keys in each bag. By default 1, if there are keys */
};

/*
 * As rowmap_pool(): write dim floats for each bag to @out. With @bags NULL each key is a bag,
 * which gathers the vectors. They are the map's or, if @matrix is given, those at its data
 * on the device. A sum may differ from the host's in its rounding.
 *
 * Vectors on the host are read as they are when the kernel runs. Of one that is being written,
 * each value is old or new. An id that has lost its row since the sync counts as absent.
 *
 * -ENOTSUP  the mirror has no vectors, and there is no @matrix
 * -EINVAL   the mode or the matrix is wrong, or the keys do not fill the bags
 */
int rowmap_gpu_pool(struct rowmap_gpu *gpu, const struct rowmap_gpu_keys *keys,
		    const struct rowmap_gpu_bags *bags, const struct rowmap_matrix *matrix,
		    float *out, void *stream);

/*
 * As rowmap_assign_batch(), with its result and errors. This syncs, waits for @stream, assigns the
 * keys that the mirror lacks, and syncs again. Only those keys cross the bus, unless the map has
 * counts: there each key is a use, so all do. @rows is ready for later work on @stream, also when the
 * map refused a key. Fails as rowmap_gpu_sync() does too.
 */
ssize_t rowmap_gpu_assign(struct rowmap_gpu *gpu, const struct rowmap_gpu_keys *keys, int32_t *rows,
			  void *stream);

/*
 * Wait for @stream. Then report, once, a fault that any of the mirror's kernels has found:
 *
 * -EINVAL  offsets that do not rise from 0 to the number of keys
 * -EDOM    a row past the end of the matrix
 * -ECHRNG  a field that the map lacks
 * -EBUSY   @stream is capturing a graph, so nothing was waited for
 */
int rowmap_gpu_wait(struct rowmap_gpu *gpu, void *stream);

/*
 * For a program that has no other way to the device. These take its ordinal, so that an array can
 * outlive a mirror, and fail as rowmap_gpu_open() does if there is no such device.
 */

/* Memory that is aligned to 256 bytes; NULL for no bytes. -ENOMEM. */
int rowmap_gpu_alloc(uint32_t device, size_t bytes, void **memory);

/* Free that, or NULL, as cuMemFree() does, which may wait. In a forked child it does nothing. */
void rowmap_gpu_free(uint32_t device, void *memory);

/* Copy from the host or to it, after the work on @stream, and wait for that. -EBUSY in a capture. */
int rowmap_gpu_upload(uint32_t device, void *to, const void *from, size_t bytes, void *stream);
int rowmap_gpu_download(uint32_t device, void *to, const void *from, size_t bytes, void *stream);

/* 1 if @stream is capturing a graph, or 0. */
int rowmap_gpu_capturing(uint32_t device, void *stream);

/* A fence stands for the work that was queued on @stream before it. -EBUSY in a capture. */
int rowmap_gpu_fence(uint32_t device, void *stream, void **fence);

/* 1 if that work is done, or 0. It never waits. */
int rowmap_gpu_fence_passed(uint32_t device, void *fence);

/* Make later work on @stream wait for it. In a capture, -EBUSY unless it is done already. */
int rowmap_gpu_after(uint32_t device, void *fence, void *stream);

/* Free a fence, or NULL, whether or not it has passed. In a forked child it does nothing. */
void rowmap_gpu_fence_free(uint32_t device, void *fence);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
