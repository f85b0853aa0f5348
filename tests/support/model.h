/* SPDX-License-Identifier: MIT */
/* What a map with one writer must answer, worked out in the plainest way: a tree and two arrays. */
#ifndef ROWMAP_TESTS_MODEL_H
#define ROWMAP_TESTS_MODEL_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct model {
	size_t max_rows;
	bool reuses_rows; /* at once, as with no grace period; or else never */
	size_t size;
	size_t next_row;
	void *tree;
	struct model_row *rows;
	int32_t *erased; /* a circular queue */
	size_t erased_head, erased_tail;
};

void model_init(struct model *model, size_t max_rows, bool reuses_rows);
void model_free(struct model *model);

/* As the library's calls of the same names. */
ssize_t model_lookup(struct model *model, const uint64_t *ids, size_t n, int32_t *rows);
ssize_t model_assign(struct model *model, const uint64_t *ids, size_t n, int32_t *rows);
ssize_t model_erase(struct model *model, const uint64_t *ids, size_t n);
ssize_t model_reverse(struct model *model, const int32_t *rows, size_t n, uint64_t *ids,
		      uint8_t *found);

#endif
