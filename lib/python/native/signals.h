/* SPDX-License-Identifier: MIT */
#ifndef ROWMAP_PYTHON_SIGNALS_H
#define ROWMAP_PYTHON_SIGNALS_H

#include "state.h"

/* Have Python's signal handlers run while any call waits. Returns 0, or -1 with an exception. */
int handle_signals(PyObject *module);

/*
 * A DataLoader's worker replaces the SIGBUS handler after it has inherited or opened its maps. So the
 * library's is installed again by the first call after a fork or an open.
 */
void request_fault_handler(void);
void ensure_fault_handler(void);

#endif
