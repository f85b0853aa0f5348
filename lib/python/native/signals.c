// SPDX-License-Identifier: MIT
/*
 * Python's signal handlers, while the library waits for another writer.
 *
 * They run inside the wait, so one that returns leaves the call undisturbed. If one raises, the wait
 * is given up, and the interpreter raises that exception as soon as it runs again, as it would have
 * for a signal that came just then. So it does not matter how the library was entered: through this
 * extension, through ctypes, or by a handle that was dropped.
 */
#include "signals.h"

#include <pthread.h>

/* Only ever set in the main thread, which runs both the handlers and the pending calls. */
static __thread PyObject *raised;

static PyObject *take_exception(void)
{
	PyObject *type, *value, *traceback;

	PyErr_Fetch(&type, &value, &traceback);
	PyErr_NormalizeException(&type, &value, &traceback);
	if (traceback)
		PyException_SetTraceback(value, traceback);
	Py_XDECREF(type);
	Py_XDECREF(traceback);
	return value;
}

static int raise_again(void *exception)
{
	raised = NULL;
	PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)exception), exception);
	Py_DECREF((PyObject *)exception);
	return -1;
}

static int run_handlers(void)
{
	if (!PyErr_CheckSignals())
		return 0;
	raised = take_exception();
	/* If the queue is full, the call's own InterruptedError has to do. */
	if (Py_AddPendingCall(raise_again, raised))
		Py_CLEAR(raised);
	return -EINTR;
}

static int on_wait(struct rowmap *Py_UNUSED(map), uint64_t Py_UNUSED(waited_ms))
{
	PyObject *type, *value, *traceback;
	PyGILState_STATE gil;
	int err;

	if (raised)
		return -EINTR;
	/* A daemon thread may outlast the interpreter. */
	if (!Py_IsInitialized())
		return 0;
	gil = PyGILState_Ensure();
	/* A handle may be dropped while an exception is on its way. */
	PyErr_Fetch(&type, &value, &traceback);
	err = run_handlers();
	PyErr_Restore(type, value, traceback);
	PyGILState_Release(gil);
	return err;
}

/*
 * report(failures, progress, arg, done, total): a progress callback for ctypes. One in Python could
 * not catch what a handler raises at its very start, and ctypes would print that and go on.
 */
static PyObject *report(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *failures, *progress, *arg, *done, *total, *result;
	int err;

	if (!PyArg_ParseTuple(args, "OOOOO", &failures, &progress, &arg, &done, &total))
		return NULL;
	result = PyErr_CheckSignals() ? NULL :
					PyObject_CallFunctionObjArgs(progress, done, total, NULL);
	if (result) {
		Py_DECREF(result);
		return PyLong_FromLong(0);
	}
	result = take_exception();
	err = PyList_Append(failures, result);
	Py_DECREF(result);
	return err ? NULL : PyLong_FromLong(1);
}

static bool needs_fault_handler;

void request_fault_handler(void)
{
	__atomic_store_n(&needs_fault_handler, true, __ATOMIC_RELAXED);
}

void ensure_fault_handler(void)
{
	if (!__atomic_load_n(&needs_fault_handler, __ATOMIC_RELAXED))
		return;
	__atomic_store_n(&needs_fault_handler, false, __ATOMIC_RELAXED);
	rowmap_install_fault_handler();
}

int handle_signals(PyObject *module)
{
	static PyMethodDef functions[] = { { "report", report, METH_VARARGS, NULL }, { 0 } };

	rowmap_on_wait(on_wait);
	pthread_atfork(NULL, NULL, request_fault_handler);
	return PyModule_AddFunctions(module, functions);
}
