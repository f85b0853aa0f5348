/* SPDX-License-Identifier: MIT */
/* What a cell means: a number or a row. */
#ifndef CLI_VALUE_H
#define CLI_VALUE_H

#include <rowmap.h>

#include "reader.h"

/* Each returns 0, or -1 with the reader's error set. */
int cell_to_number(struct reader *reader, const struct cell *cell, enum rowmap_keys keys,
		   uint64_t *id);
int cell_to_row(struct reader *reader, const struct cell *cell, int32_t *row);

#endif
