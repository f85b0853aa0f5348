// SPDX-License-Identifier: MIT
#include "stage.h"

#include <errno.h>
#include <string.h>

/* The most that are at hand. */
#define BATCH_FLOATS (4 * ROWMAP_MAX_DIM)

static struct shown place(const struct import *import, const struct origin *origin)
{
	const char *file = import->files[origin->file];

	return say("%s:%" PRIu64, strcmp(file, "-") ? show(file).s : "<stdin>", origin->line);
}

/* The other party to a conflict within the input. */
static struct shown name_rival(const struct import *import, size_t i, uint32_t file, int err)
{
	int32_t row = import->rows[i];

	if (err == -EALREADY || err == -EKEYREJECTED)
		rowmap_find(import->stage.map, &import->keys.ids[i], 1, &row);
	else if (err != -EADDRINUSE)
		return say("%s", "");
	for (size_t at = 0; at < import->n_origins; at++) {
		const struct origin *origin = &import->origins[at];

		if (origin->row != row)
			continue;
		if (origin->file != file)
			return say(", from %s", place(import, origin).s);
		return say(", from line %" PRIu64, origin->line);
	}
	return say("%s", "");
}

static int reserve_origins(struct import *import)
{
	struct origin *origins = grow(import->origins, &import->room,
				      import->n_origins + import->keys.n, sizeof(*origins));

	if (!origins)
		return -ENOMEM;
	import->origins = origins;
	return 0;
}

int expect_vectors(struct import *import, uint32_t dim)
{
	import->dim = dim;
	if (dim && !import->vectors)
		import->vectors = calloc(BATCH_FLOATS, sizeof(float));
	return dim && !import->vectors ? fail("out of memory") : EXIT_SUCCESS;
}

void hold_vector(struct import *import, const float *vector)
{
	memcpy(import->vectors + import->keys.n * import->dim, vector, import->dim * sizeof(float));
}

bool stage_is_due(const struct import *import)
{
	return keys_full(&import->keys, 1) || (import->keys.n + 1) * import->dim > BATCH_FLOATS;
}

/* The key at *@at has another row already. One that is to keep that row gets -1 here. */
static int settle_repeat(struct import *import, size_t *at)
{
	struct rowmap_batch key = keys_slice(&import->keys, &import->stage, *at, 1);
	ssize_t result = -EALREADY;

	if (import->repeats == REPEATS_FIRST) {
		import->rows[(*at)++] = -1;
		return 0;
	}
	if (import->repeats == REPEATS_LAST)
		result = rowmap_erase_batch(import->stage.map, &key);
	return result < 0 ? (int)result : 0;
}

/* A put hashes its whole batch first, so batches start small again after each repeat. */
static int put_keys(struct import *import, size_t *done)
{
	size_t n = import->keys.n, span = n;
	int err = 0;

	while (!err && *done < n) {
		struct rowmap_batch batch = keys_slice(&import->keys, &import->stage, *done,
						       span < n - *done ? span : n - *done);
		size_t put = 0;
		ssize_t result =
			rowmap_put_batch(import->stage.map, &batch, import->rows + *done, &put);

		*done += put;
		span = result < 0 ? 1 : 2 * span;
		if (result < 0)
			err = result == -EALREADY ? settle_repeat(import, done) : (int)result;
	}
	return err;
}

static int fail_key(struct import *import, uint32_t file, size_t i, struct shown cause)
{
	progress_end(&import->progress, false);
	return fail(
		"%s: %s; nothing was imported",
		place(import, &(struct origin){ .file = file, .line = import->keys.lines[i] }).s,
		cause.s);
}

static struct shown advise_on_repeat(const struct import *import, size_t i)
{
	bool blank = import->stage.stats.keys == ROWMAP_KEYS_STRING &&
		     !keys_at(&import->keys, i).text.len;

	return say(
		" (%sto keep the earlier row, give --repeats first; to keep the later, give --repeats last)",
		blank ? "a blank line or cell is the empty key, so remove any that is not meant; " :
			"");
}

static int fail_put(struct import *import, uint32_t file, size_t i, int err)
{
	struct shown conflict;

	keys_to_ids(&import->keys, &import->stage);
	conflict = explain_conflict(&import->stage, &import->keys, i, import->rows[i], err);
	return fail_key(import, file, i,
			say("%s%s%s", conflict.s, name_rival(import, i, file, err).s,
			    err == -EALREADY ? advise_on_repeat(import, i).s : ""));
}

/* One by one, so that a vector which the map's type cannot hold is named by its line. */
static int put_vectors(struct import *import, uint32_t file)
{
	for (size_t i = 0; import->dim && i < import->keys.n; i++) {
		int err = import->rows[i] < 0 ?
				  0 :
				  rowmap_set_vectors(import->stage.map, &import->rows[i], 1,
						     import->vectors + i * import->dim);

		if (err)
			return fail_key(import, file, i,
					explain(import->stage.name, ROWMAP_BACKEND_AUTO, err));
	}
	return EXIT_SUCCESS;
}

int stage_keys(struct import *import, uint32_t file)
{
	struct keys *keys = &import->keys;
	size_t done = 0;
	int err;

	if (!keys->n)
		return EXIT_SUCCESS;
	err = reserve_origins(import);
	if (!err)
		err = put_keys(import, &done);
	for (size_t i = 0; i < done; i++)
		if (import->rows[i] >= 0)
			import->origins[import->n_origins++] = (struct origin){
				.row = import->rows[i],
				.file = file,
				.line = keys->lines[i],
			};
	if (err)
		return fail_put(import, file, done - (done == keys->n), err);
	if (put_vectors(import, file))
		return EXIT_FAILURE;
	keys->n = 0;
	return EXIT_SUCCESS;
}

static int fail_conflict(struct import *import, const struct handle *handle, int32_t row, int err)
{
	const struct origin *origin = import->origins + import->n_origins;
	struct keys *keys = &import->keys;
	struct key key;
	int key_err;

	/* The last, since --repeats last may have given the row out twice. */
	while (--origin > import->origins && origin->row != row)
		;
	keys->n = 0;
	rowmap_reverse(import->stage.map, &row, 1, keys->ids, NULL);
	key_err = key_of_id(&import->stage, keys->ids[0], &key) ?: keys_append(keys, &key);
	if (key_err)
		return fail_map("import into", handle->name, key_err);
	return fail("%s: in map %s: %s; nothing was imported", place(import, origin).s,
		    quoted(handle->name).s, explain_conflict(handle, keys, 0, row, err).s);
}

int merge_stage(struct import *import, const struct handle *handle)
{
	int32_t conflict_row;
	const ssize_t result = rowmap_import(handle->map, import->stage.map, &conflict_row);

	if (result >= 0)
		return EXIT_SUCCESS;
	return conflict_row < 0 ? fail_map("import into", handle->name, (int)result) :
				  fail_conflict(import, handle, conflict_row, (int)result);
}

void import_free(struct import *import)
{
	rowmap_close(import->stage.map);
	keys_free(&import->keys);
	free(import->origins);
	free(import->vectors);
}
