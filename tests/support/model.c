// SPDX-License-Identifier: MIT
#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "model.h"
#include "support.h"

struct model_row {
	uint64_t id; /* first, so that a pointer to an id serves as a key of the tree */
	bool used;
};

static int compare(const void *a, const void *b)
{
	uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;

	return (x > y) - (x < y);
}

void model_init(struct model *model, size_t max_rows, bool reuses_rows)
{
	*model = (struct model){
		.max_rows = max_rows,
		.reuses_rows = reuses_rows,
		.rows = calloc(max_rows, sizeof(*model->rows)),
		.erased = calloc(max_rows, sizeof(*model->erased)),
	};
	REQUIRE(model->rows && model->erased);
}

static void keep(void *key)
{
	(void)key;
}

void model_free(struct model *model)
{
	tdestroy(model->tree, keep);
	free(model->rows);
	free(model->erased);
}

static int32_t find(struct model *model, uint64_t id)
{
	struct model_row **node = tfind(&id, &model->tree, compare);

	return node ? *node - model->rows : -1;
}

static int32_t insert(struct model *model, uint64_t id)
{
	int32_t row;

	if (model->erased_head < model->erased_tail)
		row = model->erased[model->erased_head++ % model->max_rows];
	else if (model->next_row < model->max_rows)
		row = model->next_row++;
	else
		return -1;
	model->rows[row] = (struct model_row){ id, true };
	REQUIRE(tsearch(&model->rows[row], &model->tree, compare));
	model->size++;
	return row;
}

ssize_t model_lookup(struct model *model, const uint64_t *ids, size_t n, int32_t *rows)
{
	ssize_t found = 0;

	for (size_t i = 0; i < n; i++) {
		rows[i] = find(model, ids[i]);
		found += rows[i] >= 0;
	}
	return found;
}

ssize_t model_assign(struct model *model, const uint64_t *ids, size_t n, int32_t *rows)
{
	size_t before = model->size;
	bool refused = false;

	for (size_t i = 0; i < n; i++) {
		rows[i] = find(model, ids[i]);
		if (rows[i] < 0)
			rows[i] = insert(model, ids[i]);
		refused |= rows[i] < 0;
	}
	return refused ? -E2BIG : (ssize_t)(model->size - before);
}

ssize_t model_erase(struct model *model, const uint64_t *ids, size_t n)
{
	size_t before = model->size;

	for (size_t i = 0; i < n; i++) {
		int32_t row = find(model, ids[i]);

		if (row < 0)
			continue;
		tdelete(&ids[i], &model->tree, compare);
		model->rows[row].used = false;
		model->size--;
		if (model->reuses_rows)
			model->erased[model->erased_tail++ % model->max_rows] = row;
	}
	return before - model->size;
}

ssize_t model_reverse(struct model *model, const int32_t *rows, size_t n, uint64_t *ids,
		      uint8_t *found)
{
	ssize_t count = 0;

	for (size_t i = 0; i < n; i++) {
		found[i] = (size_t)rows[i] < model->next_row && model->rows[rows[i]].used;
		ids[i] = found[i] ? model->rows[rows[i]].id : 0;
		count += found[i];
	}
	return count;
}
