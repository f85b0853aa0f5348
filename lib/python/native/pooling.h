/* SPDX-License-Identifier: MIT */
/* Reading the arguments of pool, other than its keys. */
#ifndef ROWMAP_PYTHON_POOLING_H
#define ROWMAP_PYTHON_POOLING_H

#include "arrays.h"

struct pooling {
	struct rowmap_bags bags; /* with only the mode, and any offsets and weights */
	struct rowmap_matrix matrix;
	bool has_matrix;
};

/* From offsets, mode, weights and matrix, for keys of @shape. Returns 0, or -1 with an exception. */
int read_pooling(struct call *call, PyObject *const *args, const struct shape *shape,
		 struct pooling *pooling);

#endif
