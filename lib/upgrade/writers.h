/* SPDX-License-Identifier: MIT */
/* Stopping the earlier release's processes from writing to a map that is being upgraded. */
#ifndef ROWMAP_UPGRADE_WRITERS_H
#define ROWMAP_UPGRADE_WRITERS_H

#include "map/map.h"

/* In each of these, @source is a read-only handle of a map with the previous layout. */

/* Whether an upgrade sealed the map, so that the upgraded map must not be sealed. */
bool rm_upgrade_owns_seal(const struct rowmap *source);

/* -EBUSY if a process has the map open for writing and could write to it despite a seal. */
int rm_upgrade_check_writers(const struct rowmap *source);

/* Seal the map, and wait for the write in progress. Only a resize can change the map afterwards. */
int rm_upgrade_stop_writers(struct rowmap *source);

/* Before the swap: -ESTALE if @source lost its name, and -EBUSY if it took a delta since the copy. */
int rm_upgrade_check_unchanged(struct rowmap *source, const struct rowmap *target);

#endif
