// SPDX-License-Identifier: MIT
/* Handle: the owner of a struct rowmap, which it closes when the last reference goes. */
#include "handle.h"
#include "signals.h"

static void close_map(struct rowmap *map)
{
	/* Closing may finish a resize, and so wait for the gate. */
	PyThreadState *thread = PyEval_SaveThread();

	rowmap_close(map);
	PyEval_RestoreThread(thread);
}

static PyObject *adopt(PyTypeObject *type, struct rowmap *map)
{
	struct rowmap_stats stats = { .struct_size = sizeof(stats) };
	const int err = rowmap_stat(map, &stats);
	struct handle *handle;

	if (err) {
		errno = -err;
		return PyErr_SetFromErrno(PyExc_OSError);
	}
	handle = (struct handle *)PyType_GenericAlloc(type, 0);
	if (!handle)
		return NULL;
	request_fault_handler();
	handle->map = map;
	handle->keys = stats.keys;
	handle->fields = stats.fields;
	handle->dim = stats.dim;
	return &handle->base;
}

static PyObject *handle_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
	struct rowmap *map;
	Py_buffer pointer;
	PyObject *handle;

	if (!PyArg_ParseTuple(args, "y*", &pointer))
		return NULL;
	map = pointer.len == sizeof(map) ? *(struct rowmap **)pointer.buf : NULL;
	PyBuffer_Release(&pointer);
	if (!map)
		return PyErr_Format(PyExc_TypeError, "a handle needs the c_void_p of an open map");
	handle = adopt(type, map);
	if (!handle)
		close_map(map);
	return handle;
}

static void handle_dealloc(PyObject *self)
{
	PyTypeObject *type = Py_TYPE(self);

	close_map(((struct handle *)self)->map);
	PyObject_Free(self);
	Py_DECREF(type);
}

static PyObject *address(PyObject *self, void *Py_UNUSED(closure))
{
	return PyLong_FromVoidPtr(((struct handle *)self)->map);
}

static PyGetSetDef attributes[] = {
	{ .name = "_as_parameter_", .get = address, .doc = "What ctypes passes for a handle." },
	{ 0 },
};

static PyType_Slot slots[] = {
	{ Py_tp_doc,
	  "Every call and array that uses the map holds this, so none can outlive the memory." },
	{ Py_tp_new, handle_new },
	{ Py_tp_dealloc, handle_dealloc },
	{ Py_tp_getset, attributes },
	{ 0 },
};

PyType_Spec handle_spec = {
	.name = "rowmap._native.Handle",
	.basicsize = sizeof(struct handle),
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
	.slots = slots,
};
