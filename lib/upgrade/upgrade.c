// SPDX-License-Identifier: MIT
/*
 * Upgrading a live map: allocate an unnamed map, stop the old map's writers, copy, and swap the name.
 * The old file changes only in its seal, so an upgrade that is killed can start again from it.
 */
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/admin/upgrade.h"
#include "core/rows/rows.h"
#include "core/table/resize.h"
#include "map/denied.h"
#include "map/names.h"
#include "map/notes.h"
#include "map/turns.h"
#include "writers.h"

static bool is_in_module(const struct rowmap *map)
{
	return map->backend == &rm_kernel_backend;
}

/* A module creates only its own layout, so its maps move to shm. A symbolic link stays one. */
static int get_target_path(const char *name, const struct rowmap *source, char *path)
{
	char source_path[ROWMAP_MAX_PATH];

	if (!is_in_module(source))
		return realpath(source->path, path) ? 0 : rm_fail_system("cannot resolve %s", name);
	if (!rm_get_default_paths(name, source_path, path) || strcmp(source_path, source->path))
		return rm_fail(
			-EXDEV,
			"%s is in the loaded module, which is of an earlier release, and can move to /dev/shm only if it is in /dev/rowmap and is given by its name, without $ROWMAP_DIR (otherwise save it and load it)",
			source->path);
	return 0;
}

static int copy_owner(const struct rowmap *target, const struct rowmap *source)
{
	struct stat st;

	if (fstat(source->port.fd, &st))
		return -errno;
	if (fchown(target->port.fd, st.st_uid, st.st_gid))
		return rm_fail(
			-EPERM,
			"cannot give the upgraded map the owner %u and the group %u of %s (run this as root, or as that user in that group)",
			st.st_uid, st.st_gid, source->path);
	/* A map that replaces a file inherits its mode and ACL then. */
	if (is_in_module(source) && fchmod(target->port.fd, st.st_mode & ACCESSPERMS))
		return -errno;
	return 0;
}

static int reserve_memory(struct rowmap *target, const struct rowmap *source)
{
	struct rm_summary summary;
	u64 version;
	u32 capacity;
	int err = rm_upgrade_reserve(&target->table, &source->table);

	rm_summarize(&source->table, &summary);
	/* A table exceeds its capacity during a resize, and a dead writer's ids may be uncounted. */
	capacity = max(summary.capacity, min(summary.size + RM_CHUNK, summary.next_row));
	capacity = min(capacity, source->table.max_rows);
	if (!err && capacity != rm_capacity(&target->table, &version))
		err = rowmap_resize(target, capacity);
	return err;
}

static int insert_ids(struct rowmap *target, struct rowmap *source)
{
	const u32 end_row = rm_next_row(&source->table);
	s32 rows[RM_CHUNK];
	u64 ids[RM_CHUNK];
	u8 found[RM_CHUNK];
	int err = 0;

	for (u32 first_row = 0; !err && first_row < end_row; first_row += RM_CHUNK) {
		const u32 count = min_t(u32, end_row - first_row, RM_CHUNK);

		for (u32 i = 0; i < count; i++)
			rows[i] = (s32)(first_row + i);
		rowmap_reverse(source, rows, count, ids, found);
		err = rm_upgrade_insert(&target->table, &source->table, first_row, ids, found,
					count);
	}
	return err;
}

/* Layout 1 did not always tell the core which rows are for unknown ids. */
static int rewrite_metadata(struct rowmap *map)
{
	const struct rm_table *t = &map->table;
	struct rm_notes *metadata = malloc(t->notes_bytes);
	u64 version;
	int err;

	if (!metadata)
		return -ENOMEM;
	version = rm_read_notes(t, metadata, 0, t->notes_bytes);
	err = version ? rm_write_notes(map, metadata, version, ROWMAP_REQUEST_REPLAY) : 0;
	free(metadata);
	return err;
}

static int copy_map(struct rowmap *target, struct rowmap *source)
{
	const bool sealed = rm_is_sealed(&source->table) && !rm_upgrade_owns_seal(source);
	/* The source may have grown before it was sealed. */
	int err = reserve_memory(target, source);

	if (err)
		return err;
	rm_upgrade_copy(&target->table, &source->table);
	err = insert_ids(target, source);
	if (!err)
		err = rm_upgrade_verify(&target->table, &source->table, sealed);
	if (!err)
		err = rewrite_metadata(target);
	if (err)
		return err;
	rm_upgrade_finish(&target->table, &source->table);
	return sealed ? rowmap_seal(target) : 0;
}

static int check_removable(const char *path)
{
	char copy[ROWMAP_MAX_PATH];

	snprintf(copy, sizeof(copy), "%s", path);
	return faccessat(AT_FDCWD, dirname(copy), W_OK, AT_EACCESS) ? rm_fail_entry_access(path) :
								      0;
}

static int remove_name(const struct rowmap *map)
{
	return unlink(map->path) ? rm_fail_entry_access(map->path) : 0;
}

/* The new name comes first, so that a kill loses nothing. finish_move() then removes the old one. */
static int swap_name(struct rowmap *target, struct rowmap *source)
{
	int err = rm_upgrade_check_unchanged(source, target);

	if (err)
		return err;
	if (!is_in_module(source))
		return rowmap_link(target, ROWMAP_REPLACE);
	return rowmap_link(target, 0) ?: remove_name(source);
}

static int explain_remaining_seal(int err)
{
	char cause[512];

	snprintf(cause, sizeof(cause), "%s", rowmap_cause(err));
	return rm_fail(err, "%s; the map refuses writes until the upgrade is run again", cause);
}

static int migrate_map(const char *name, struct rowmap *source)
{
	char path[ROWMAP_MAX_PATH];
	struct rowmap *target = NULL;
	int err = get_target_path(name, source, path) ?: rm_upgrade_check_writers(source);

	if (!err && is_in_module(source))
		err = check_removable(source->path);
	if (!err)
		err = rm_create_unnamed(path, &source->table.config, &target);
	if (!err)
		err = copy_owner(target, source) ?:
						   rm_upgrade_prepare(&target->table, &source->table);
	if (!err)
		err = reserve_memory(target, source);
	if (!err)
		err = rm_upgrade_stop_writers(source);
	if (!err)
		err = copy_map(target, source) ?: swap_name(target, source);
	if (err == -ENOSPC && target)
		rm_explain_no_space(target);
	rowmap_close(target);
	return err && rm_upgrade_owns_seal(source) ? explain_remaining_seal(err) : err;
}

/* Concurrent upgrades of one file run in turn. Returns -ESTALE if another has replaced it. */
static int migrate_exclusively(const char *name, struct rowmap *source)
{
	struct rm_wait wait = { .patience = &source->port.patience };
	int err, lock;

	while ((lock = rm_take_turn(source->port.fd)) == -EBUSY) {
		err = rm_await_turn(&wait);
		if (err)
			return rm_fail_wait(&wait, err, "another upgrade of the map", "try again");
	}
	if (lock < 0)
		return lock;
	err = rowmap_stale(source) > 0 ? -ESTALE : migrate_map(name, source);
	rm_end_turn(lock);
	return err;
}

/* @name is in both directories. That is a killed move if the two files are one map in two layouts. */
static int finish_move(const char *name)
{
	char source_path[ROWMAP_MAX_PATH], target_path[ROWMAP_MAX_PATH];
	struct rowmap *source = NULL, *target = NULL;
	int err = -ENOTUNIQ;

	if (rm_get_default_paths(name, source_path, target_path) &&
	    !rowmap_open(source_path, O_RDONLY, &source) &&
	    !rowmap_open(target_path, O_RDONLY, &target) && source->table.needs_upgrade &&
	    !target->table.needs_upgrade &&
	    !memcmp(&source->table.config, &target->table.config, sizeof(source->table.config)))
		err = remove_name(source);
	rowmap_close(source);
	rowmap_close(target);
	return err ? err : 1;
}

int rowmap_upgrade(const char *name)
{
	struct rowmap *source;
	int result;

	do {
		result = rowmap_open(name, O_RDONLY, &source);
		if (result)
			return result == -ENOTUNIQ ? finish_move(name) : result;
		if (source->table.needs_upgrade)
			result = migrate_exclusively(name, source) ?: 1;
		rowmap_close(source);
	} while (result == -ESTALE);
	return result;
}
