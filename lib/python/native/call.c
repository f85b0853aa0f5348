// SPDX-License-Identifier: MIT
#include "call.h"
#include "signals.h"

struct block {
	struct block *next;
	uint64_t memory[];
};

/* A reference of the call's own, so that the map outlasts a close() in another thread. */
static struct handle *handle_of(const struct state *state, PyObject *owner)
{
	PyObject *handle = PyObject_GetAttr(owner, state->open);

	if (!handle || Py_IS_TYPE(handle, (PyTypeObject *)state->handle_type))
		return (struct handle *)handle;
	Py_DECREF(handle);
	handle = PyObject_GetAttrString(owner, "name");
	if (handle)
		PyErr_Format(PyExc_ValueError, "map %R is closed", handle);
	Py_XDECREF(handle);
	return NULL;
}

static void end_call(struct call *call)
{
	while (call->views_used)
		PyBuffer_Release(&call->views[--call->views_used]);
	while (call->blocks) {
		struct block *block = call->blocks;

		call->blocks = block->next;
		PyMem_Free(block);
	}
	Py_XDECREF(call->columns);
	Py_DECREF(&call->handle->base);
}

PyObject *run_call(PyObject *module, PyObject *const *args, Py_ssize_t given, Py_ssize_t wanted,
		   call_fn body)
{
	PyObject *result;
	struct call call; /* not zeroed, since it is large */

	if (given != wanted)
		return PyErr_Format(PyExc_TypeError, "expected %zd arguments, got %zd", wanted,
				    given);
	ensure_fault_handler();
	call.state = PyModule_GetState(module);
	call.owner = args[0];
	call.handle = handle_of(call.state, call.owner);
	if (!call.handle)
		return NULL;
	call.columns = NULL;
	call.blocks = NULL;
	call.small_used = 0;
	call.views_used = 0;
	result = body(&call, args + 1);
	end_call(&call);
	return result;
}

void *call_memory(struct call *call, size_t bytes)
{
	const size_t words = (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t);
	struct block *block;

	if (call->small_used + words <= sizeof(call->small) / sizeof(*call->small)) {
		call->small_used += words;
		return call->small + call->small_used - words;
	}
	block = PyMem_Malloc(sizeof(*block) + bytes);
	if (!block)
		return PyErr_NoMemory();
	block->next = call->blocks;
	call->blocks = block;
	return block->memory;
}

const Py_buffer *call_buffer(struct call *call, PyObject *object, int flags)
{
	if (call->views_used == sizeof(call->views) / sizeof(*call->views)) {
		PyErr_SetString(PyExc_SystemError, "a call holds too many buffers");
		return NULL;
	}
	if (PyObject_GetBuffer(object, &call->views[call->views_used], flags))
		return NULL;
	return &call->views[call->views_used++];
}

PyObject *call_failed(const struct call *call, PyObject *method, ssize_t err, PyObject *rows)
{
	PyObject *number = PyLong_FromSsize_t(err);

	/* With no rows, the arguments end one sooner. */
	if (number)
		Py_XDECREF(PyObject_CallMethodObjArgs(call->owner, method, number, rows, NULL));
	Py_XDECREF(number);
	return NULL;
}

size_t read_threads(PyObject *threads)
{
	Py_ssize_t count;

	if (!PyIndex_Check(threads) || PyBool_Check(threads)) {
		PyErr_Format(PyExc_TypeError, "threads is %.80R, not an integer", threads);
		return 0;
	}
	count = PyNumber_AsSsize_t(threads, NULL);
	if (count > 0)
		return count;
	if (!PyErr_Occurred())
		PyErr_Format(PyExc_ValueError, "threads is %.80R, but must be 1 or more", threads);
	return 0;
}
