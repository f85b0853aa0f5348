/* SPDX-License-Identifier: MIT */
/* NumPy's arrays, read through the buffer protocol and made by numpy.empty. */
#ifndef ROWMAP_PYTHON_ARRAYS_H
#define ROWMAP_PYTHON_ARRAYS_H

#include "call.h"

struct shape {
	int axes;
	Py_ssize_t lengths[PyBUF_MAX_NDIM + 1]; /* pooling may add an axis */
};

void shape_of_view(struct shape *shape, const Py_buffer *view);
PyObject *shape_to_tuple(const struct shape *shape);

/*
 * The buffer of a plain ndarray, or else NULL with no exception. A subclass or another exporter may
 * have a meaning that its buffer does not show.
 */
const Py_buffer *view_array(struct call *call, PyObject *object);

/* The items' letter, as the struct module has it, or 0 if they are byte-swapped or records. */
char item_code(const Py_buffer *view);

/* Whether C can take the array as it is. */
bool is_packed(const Py_buffer *view);

/* Any integers as 64-bit ones: in place if they are that, or else copied if they are few. */
enum reading read_integers(struct call *call, const Py_buffer *view, const uint64_t **values);

/* A new array, whose items the caller fills in at *@data. NULL with an exception. */
PyObject *new_array(struct call *call, const struct shape *shape, PyObject *dtype, void **data);

#endif
