/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Copying an image of layout 1 into a new one. Only the library does this: the module never accepts
 * an image. @target was formatted with the configuration of @source, and no other thread has it.
 * Call the functions in this order. From rm_upgrade_copy() on, only a resize may change @source.
 */
#ifndef ROWMAP_CORE_UPGRADE_H
#define ROWMAP_CORE_UPGRADE_H

#include "core/table/table.h"

#define RM_SEALED_OFFSET offsetof(struct rm_control, table.sealed)

/* Allocate the metadata, and free the spare buffer unless @source has one preallocated too. */
int rm_upgrade_prepare(const struct rm_table *target, const struct rm_table *source);

/* Allocate the columns and the key store. May be repeated while @source grows. */
int rm_upgrade_reserve(const struct rm_table *target, const struct rm_table *source);

/* Copy the control page, the stores and the columns, except for the kept keys. */
void rm_upgrade_copy(const struct rm_table *target, const struct rm_table *source);

/* Insert those of @count @ids that are @found, with their kept keys, at rows from @first_row on. */
int rm_upgrade_insert(const struct rm_table *target, const struct rm_table *source, u32 first_row,
		      const u64 *ids, const u8 *found, u32 count);

/* End the epoch of @source, unless the map is to be @sealed, and repair a dead writer's changes. */
int rm_upgrade_verify(const struct rm_table *target, const struct rm_table *source, bool sealed);

/* With the rows for unknown ids set: zero the data of erased ids, and stamp direct stores. */
void rm_upgrade_finish(const struct rm_table *target, const struct rm_table *source);

#endif
