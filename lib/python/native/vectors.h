/* SPDX-License-Identifier: MIT */
/* The calls that take keys and give vectors. */
#ifndef ROWMAP_PYTHON_VECTORS_H
#define ROWMAP_PYTHON_VECTORS_H

#include "state.h"

extern PyMethodDef vector_functions[];

#endif
