// SPDX-License-Identifier: MIT
#include "arrays.h"

/* NumPy converts longer arrays, since it does so faster and without the GIL. */
#define MOST_TO_WIDEN 4096

void shape_of_view(struct shape *shape, const Py_buffer *view)
{
	shape->axes = view->ndim;
	for (int axis = 0; axis < view->ndim; axis++)
		shape->lengths[axis] = view->shape[axis];
}

PyObject *shape_to_tuple(const struct shape *shape)
{
	PyObject *tuple = PyTuple_New(shape->axes);

	for (int axis = 0; tuple && axis < shape->axes; axis++) {
		PyObject *length = PyLong_FromSsize_t(shape->lengths[axis]);

		if (!length || PyTuple_SetItem(tuple, axis, length))
			Py_CLEAR(tuple);
	}
	return tuple;
}

const Py_buffer *view_array(struct call *call, PyObject *object)
{
	const Py_buffer *view;

	if (!Py_IS_TYPE(object, (PyTypeObject *)call->state->ndarray))
		return NULL;
	view = call_buffer(call, object, PyBUF_RECORDS_RO);
	/* Some dtypes, such as dates, have no format. */
	if (!view)
		PyErr_Clear();
	return view;
}

char item_code(const Py_buffer *view)
{
	const char *code = view->format;

	if (*code == '=' || *code == '<')
		code++;
	while (*code >= '0' && *code <= '9') /* the length of a string */
		code++;
	return code[0] && !code[1] ? code[0] : 0;
}

bool is_packed(const Py_buffer *view)
{
	return !((uintptr_t)view->buf & (view->itemsize - 1)) && PyBuffer_IsContiguous(view, 'C');
}

static inline void widen(const char *from, Py_ssize_t stride, size_t bytes, bool is_signed,
			 uint64_t *to, size_t n)
{
	const uint64_t sign = (uint64_t)is_signed << (8 * bytes - 1);

	for (size_t i = 0; i < n; i++, from += stride) {
		uint64_t value = 0;

		memcpy(&value, from, bytes);
		to[i] = (value ^ sign) - sign;
	}
}

static void widen_all(const Py_buffer *view, bool is_signed, uint64_t *to, size_t n)
{
	const Py_ssize_t stride = view->ndim == 1 ? view->strides[0] : view->itemsize;

	/* Constant widths, so that each memcpy() is one load. */
	if (view->itemsize == 8)
		widen(view->buf, stride, 8, is_signed, to, n);
	else if (view->itemsize == 4)
		widen(view->buf, stride, 4, is_signed, to, n);
	else if (view->itemsize == 2)
		widen(view->buf, stride, 2, is_signed, to, n);
	else
		widen(view->buf, stride, 1, is_signed, to, n);
}

enum reading read_integers(struct call *call, const Py_buffer *view, const uint64_t **values)
{
	const char code = item_code(view);
	uint64_t *wide;
	size_t n;

	if (!code || !strchr("lLqQiIhHbB", code))
		return UNUSUAL;
	if (view->itemsize == sizeof(**values) && is_packed(view)) {
		*values = view->buf;
		return READ;
	}
	n = view->len / view->itemsize;
	if (n > MOST_TO_WIDEN || (view->ndim != 1 && !PyBuffer_IsContiguous(view, 'C')))
		return UNUSUAL;
	wide = call_memory(call, n * sizeof(*wide));
	if (!wide)
		return FAILED;
	widen_all(view, code >= 'a', wide, n);
	*values = wide;
	return READ;
}

PyObject *new_array(struct call *call, const struct shape *shape, PyObject *dtype, void **data)
{
	PyObject *size =
		shape->axes == 1 ? PyLong_FromSsize_t(shape->lengths[0]) : shape_to_tuple(shape);
	const Py_buffer *view;
	PyObject *array;

	if (!size)
		return NULL;
	array = PyObject_CallFunctionObjArgs(call->state->empty, size, dtype, NULL);
	Py_DECREF(size);
	view = array ? call_buffer(call, array, PyBUF_WRITABLE) : NULL;
	if (!view) {
		Py_XDECREF(array);
		return NULL;
	}
	*data = view->buf;
	return array;
}
