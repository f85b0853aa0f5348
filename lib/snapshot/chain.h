/* SPDX-License-Identifier: MIT */
/* The files that a new delta depends on. */
#ifndef ROWMAP_SNAPSHOT_CHAIN_H
#define ROWMAP_SNAPSHOT_CHAIN_H

#include "map/map.h"

/*
 * Returns 0 if a delta of @map after @since may overwrite @path, -EEXIST if it needs the file there
 * or may need it, or another error.
 */
int rm_chain_check_target(const struct rowmap *map, const struct rowmap_snapshot *since,
			  const char *path);

#endif
