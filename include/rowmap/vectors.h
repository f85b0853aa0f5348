/* SPDX-License-Identifier: MIT */
/* From ids to vectors. Each call fails with -ENOTSUP if it needs vectors and the map has none. */
#ifndef ROWMAP_H
#error "include <rowmap.h>"
#endif

struct rowmap_matrix {
	const float *data;
	size_t rows;
	size_t dim;
	size_t stride; /* floats from one row to the next */
};

/*
 * Describe the map's float32 vectors, which are valid until the handle is closed. Returns 0. The memory
 * is read-only: write with rowmap_set_vectors(). There are max_rows of them or, if they grow, next_row.
 * Then ask again to see more; @data stays the same. Narrow vectors give -ENOTSUP.
 */
int rowmap_vectors(struct rowmap *map, struct rowmap_matrix *matrix);

/* Vectors of any type, as the map holds them. */
struct rowmap_raw {
	size_t struct_size;
	const void *data;
	size_t rows;
	size_t dim;
	size_t bytes; /* of one vector, and from one to the next */
	uint64_t steps; /* that Adam has taken */
	uint32_t dtype; /* enum rowmap_dtype */
	uint32_t writable; /* always 0 */
};

/*
 * As rowmap_vectors(), for any type. Whoever reads @data during a write may see part of it. For a
 * map that others write, copy rows out with one of the next two calls.
 */
int rowmap_raw_vectors(struct rowmap *map, struct rowmap_raw *raw);

/*
 * Copy out the vectors of @n @rows, or of the first @n if that is NULL: as floats, or as the map
 * holds them. Each is as it was before or after any rowmap_set_vectors(). Takes no lock. -EDOM for a bad row.
 */
int rowmap_get_vectors(struct rowmap *map, const int32_t *rows, size_t n, float *vectors);
int rowmap_get_raw_vectors(struct rowmap *map, const int32_t *rows, size_t n, void *raw);

/*
 * Copy @n vectors into @rows, or into the first @n rows if that is NULL, each in one step. A narrow map
 * rounds each value to the nearest that it can hold. A row that never had a key keeps its vector for its
 * first one. A free row whose key was erased is skipped. With @vectors NULL, the rows are only checked.
 * These change nothing:
 *
 * -EDOM    a row is negative, or not below max_rows
 * -EBADR   the map's type cannot hold a value. rowmap_cause() names the row
 * -ENOSPC, -ENOMEM  the vectors cannot grow so far
 */
int rowmap_set_vectors(struct rowmap *map, const int32_t *rows, size_t n, const float *vectors);

/* Store the @count vectors from number @index on in @vectors. Return @count, or 0 for a failure. */
typedef size_t (*rowmap_read_vectors_fn)(void *arg, size_t index, size_t count, float *vectors);

/*
 * Write the vectors of @row_count rows from @first_row on, all or none. @read is asked for each twice:
 * first to check it, and then to write it. Errors are those of rowmap_set_vectors(), and -ECANCELED if
 * @read fails. If that happens the second time, or the caller is killed, the map refuses writes and
 * saves until the same rows are imported again, or a snapshot is restored.
 */
int rowmap_import_vectors(struct rowmap *map, size_t first_row, size_t row_count,
			  rowmap_read_vectors_fn read, void *arg);

/* Give the @rows of rowmap_set_vectors() the optimizer's state of a new one, and leave their vectors. */
int rowmap_reset_optimizer(struct rowmap *map, const int32_t *rows, size_t n);

/* What one vector takes in a type, or 0 if there is no such type. */
size_t rowmap_vector_bytes(enum rowmap_dtype dtype, size_t dim);

/*
 * Convert @n vectors as a map does. Stops before the first that the type cannot hold, and returns
 * how many came before. With @raw NULL it only counts. Both give -EINVAL for a bad type or no @dim.
 */
ssize_t rowmap_encode_vectors(enum rowmap_dtype dtype, size_t dim, const float *vectors, size_t n,
			      void *raw);
int rowmap_decode_vectors(enum rowmap_dtype dtype, size_t dim, const void *raw, size_t n,
			  float *vectors);

enum rowmap_pooling {
	ROWMAP_POOL_SUM,
	ROWMAP_POOL_MEAN, /* over all of the bag's ids, those with no row too */
};

/* Bag b has the ids from offsets[b] to offsets[b + 1]. Without offsets, each id is a bag. */
struct rowmap_bags {
	size_t size;
	const uint64_t *ids;
	size_t count; /* of ids */
	const int64_t *offsets; /* bags + 1 of them, rising from 0 to count */
	size_t bags;
	const float *weights; /* one for each id, or NULL; only for a sum */
	uint32_t mode; /* enum rowmap_pooling */
	uint32_t pad;
};

/*
 * Look the ids up as rowmap_lookup() does, write each bag's pooled vector to @out, and return how
 * many ids were found. An empty bag, and an id with no row, contribute zeros. The vectors are those
 * of @matrix, or the map's if that is NULL. Takes no lock. An id that loses its row meanwhile
 * counts as absent, and a vector that is being replaced counts as it was before or after.
 *
 * -EINVAL  the offsets or the mode are wrong; nothing was written
 * -EDOM    an id's row is past the end of @matrix
 */
ssize_t rowmap_pool(struct rowmap *map, const struct rowmap_bags *bags,
		    const struct rowmap_matrix *matrix, float *out);

/*
 * Take one step for each id, with its bag's vector of @gradients, scaled as pooling scaled the id.
 * Ids with no row are skipped, and the number found is returned. Fails as rowmap_pool() does, and
 * before it changes anything, with:
 *
 * -EINVAL  the rate is not finite
 * -ENOTSUP the vectors are narrow
 * -EBADR   a gradient or a weight is not finite
 *
 * No step is lost, however ids repeat or processes race, and none reaches a row that its id has lost. A
 * reader sees each float either before or after a step, but may see a vector that has had only part of
 * one. On shm, an update takes turns with the other writers.
 */
ssize_t rowmap_sgd(struct rowmap *map, const struct rowmap_bags *bags, const float *gradients,
		   float lr);

/*
 * Row-wise Adagrad: each step adds its gradient's mean square to the row's sum, and has the rate
 * lr / (sqrt(sum) + eps). An id that repeats takes its steps one after another. A mean square
 * above 2^64 counts for its own step only, since it would stop the row from learning for good.
 */
ssize_t rowmap_adagrad(struct rowmap *map, const struct rowmap_bags *bags, const float *gradients,
		       float lr, float eps);

/* Permits lost steps. It has no effect, since an update that loses none is as fast. */
#define ROWMAP_STEP_FAST (1U << 0)

struct rowmap_step {
	size_t size;
	uint32_t
		optimizer; /* enum rowmap_optimizer: the map's own, or none for rowmap_sgd()'s step */
	uint32_t flags;
	double lr;
	double eps; /* for Adam it must be above 0, and is usually 1e-8 */
	double beta1; /* for Adam: from 0 to below 1, and usually 0.9 and 0.999 */
	double beta2;
};

/*
 * Any optimizer's step. It fails as the two calls above do, and with -ENOTSUP if the map keeps
 * another optimizer's state.
 *
 * Adam is that of torch.optim.SparseAdam. A row takes one step for the sum of its gradients in the
 * call, which is held within 2^32. Each call counts as one step of the map's, for the correction of
 * bias.
 */
ssize_t rowmap_update(struct rowmap *map, const struct rowmap_bags *bags, const float *gradients,
		      const struct rowmap_step *step);
