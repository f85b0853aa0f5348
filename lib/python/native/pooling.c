// SPDX-License-Identifier: MIT
#include "pooling.h"

enum {
	OFFSETS,
	MODE,
	WEIGHTS,
	MATRIX,
	ARGUMENTS
};

static enum reading read_mode(PyObject *mode, struct rowmap_bags *bags)
{
	if (!PyUnicode_CheckExact(mode))
		return UNUSUAL;
	bags->mode = ROWMAP_POOL_SUM;
	if (!PyUnicode_CompareWithASCIIString(mode, "sum"))
		return READ;
	bags->mode = ROWMAP_POOL_MEAN;
	return PyUnicode_CompareWithASCIIString(mode, "mean") ? UNUSUAL : READ;
}

static enum reading read_listed_offsets(struct call *call, PyObject *items,
					struct rowmap_bags *bags)
{
	const Py_ssize_t n = PyTuple_Size(items);
	int64_t *offsets = call_memory(call, n * sizeof(*offsets));
	int overflow;

	if (!offsets)
		return FAILED;
	for (Py_ssize_t i = 0; i < n; i++) {
		PyObject *item = PyTuple_GetItem(items, i);

		if (!PyLong_CheckExact(item))
			return UNUSUAL;
		offsets[i] = PyLong_AsLongAndOverflow(item, &overflow);
		if (overflow)
			return UNUSUAL;
	}
	bags->offsets = offsets;
	bags->bags = n - 1;
	return n ? READ : UNUSUAL;
}

static enum reading read_offsets(struct call *call, PyObject *offsets, struct rowmap_bags *bags)
{
	const uint64_t *values = NULL;
	const Py_buffer *view;
	enum reading reading;

	if (offsets == Py_None)
		return READ;
	if (PyList_CheckExact(offsets) || PyTuple_CheckExact(offsets)) {
		offsets = PySequence_Tuple(offsets);
		reading = offsets ? read_listed_offsets(call, offsets, bags) : FAILED;
		Py_XDECREF(offsets);
		return reading;
	}
	view = view_array(call, offsets);
	/* Unsigned 64-bit offsets may not fit. */
	if (!view || view->ndim != 1 || !view->len || item_code(view) == 'L' ||
	    item_code(view) == 'Q')
		return UNUSUAL;
	reading = read_integers(call, view, &values);
	bags->offsets = (const int64_t *)values;
	bags->bags = view->shape[0] - 1;
	return reading;
}

static enum reading read_weights(struct call *call, PyObject *weights, const struct shape *shape,
				 struct rowmap_bags *bags)
{
	const Py_buffer *view;

	if (weights == Py_None)
		return READ;
	view = view_array(call, weights);
	if (!view || bags->mode != ROWMAP_POOL_SUM || item_code(view) != 'f' || !is_packed(view) ||
	    view->ndim != shape->axes)
		return UNUSUAL;
	for (int axis = 0; axis < shape->axes; axis++)
		if (view->shape[axis] != shape->lengths[axis])
			return UNUSUAL;
	bags->weights = view->buf;
	return READ;
}

static enum reading read_matrix(struct call *call, PyObject *matrix, struct pooling *pooling)
{
	const Py_ssize_t item = sizeof(float);
	const Py_buffer *view;
	Py_ssize_t stride;

	pooling->has_matrix = matrix != Py_None;
	if (!pooling->has_matrix)
		return READ;
	view = view_array(call, matrix);
	if (!view || item_code(view) != 'f' || view->ndim != 2)
		return UNUSUAL;
	stride = view->shape[1] * item;
	if (!PyBuffer_IsContiguous(view, 'C')) {
		if (view->strides[1] != item || view->strides[0] < stride ||
		    view->strides[0] % item)
			return UNUSUAL;
		stride = view->strides[0];
	}
	pooling->matrix =
		(struct rowmap_matrix){ view->buf, view->shape[0], view->shape[1], stride / item };
	return READ;
}

static enum reading read_usual(struct call *call, PyObject *const *args, const struct shape *shape,
			       struct pooling *pooling)
{
	enum reading reading;

	pooling->bags = (struct rowmap_bags){ .size = sizeof(pooling->bags) };
	reading = read_mode(args[MODE], &pooling->bags);
	if (reading == READ)
		reading = read_offsets(call, args[OFFSETS], &pooling->bags);
	if (reading == READ)
		reading = read_weights(call, args[WEIGHTS], shape, &pooling->bags);
	return reading == READ ? read_matrix(call, args[MATRIX], pooling) : reading;
}

int read_pooling(struct call *call, PyObject *const *args, const struct shape *shape,
		 struct pooling *pooling)
{
	enum reading reading = read_usual(call, args, shape, pooling);
	PyObject *lengths, *converted, *usual[ARGUMENTS];

	if (reading != UNUSUAL)
		return reading == READ ? 0 : -1;
	lengths = shape_to_tuple(shape);
	if (!lengths)
		return -1;
	converted = PyObject_CallMethodObjArgs(call->owner, call->state->pooling, lengths,
					       args[OFFSETS], args[MODE], args[WEIGHTS],
					       args[MATRIX], NULL);
	Py_DECREF(lengths);
	if (!converted)
		return -1;
	reading = FAILED;
	if (PyArg_ParseTuple(converted, "OOOO", &usual[OFFSETS], &usual[MODE], &usual[WEIGHTS],
			     &usual[MATRIX]))
		reading = read_usual(call, usual, shape, pooling);
	Py_DECREF(converted);
	if (reading == UNUSUAL)
		PyErr_SetString(PyExc_RuntimeError, "an array changed its shape during the call");
	return reading == READ ? 0 : -1;
}
