/* SPDX-License-Identifier: MIT */
#ifndef ROWMAP_PYTHON_HANDLE_H
#define ROWMAP_PYTHON_HANDLE_H

#include "state.h"

/* An open map, and the settings that calls need. No member ever changes. */
struct handle {
	PyObject base;
	struct rowmap *map;
	uint32_t keys; /* enum rowmap_keys */
	uint32_t fields;
	uint32_t dim;
};

extern PyType_Spec handle_spec;

#endif
