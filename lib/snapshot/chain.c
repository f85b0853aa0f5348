// SPDX-License-Identifier: MIT
/*
 * A file is identified by its uuid and sequence, and a delta's header identifies its base. The chain
 * is followed back from @since through the files in the target's directory. If it ends at a whole
 * snapshot without passing the target, the target belongs to an older chain and may be overwritten.
 * If a file is missing, any earlier file of the same map may be part of the chain.
 */
#include <dirent.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chain.h"
#include "core/write/write.h"
#include "map/denied.h"

struct file_list {
	struct rowmap_snapshot *files;
	size_t count;
};

static bool has_uuid(const struct rowmap_snapshot *file, const u8 *uuid)
{
	return !memcmp(file->uuid, uuid, sizeof(file->uuid));
}

static bool is_base_of(const struct rowmap_snapshot *file, const struct rowmap_snapshot *delta)
{
	return has_uuid(file, delta->base_uuid) && file->sequence == delta->base_sequence;
}

/* Opening a FIFO or a device could disturb it, so either counts as -ENOEXEC. */
static int inspect_regular_file(const char *path, struct rowmap_snapshot *file)
{
	struct stat st;

	*file = (struct rowmap_snapshot){ .struct_size = sizeof(*file) };
	return stat(path, &st) || !S_ISREG(st.st_mode) ? -ENOEXEC : rowmap_inspect(path, file);
}

/* A file that is left out, also after an error, only makes the check stricter. */
static struct file_list list_sibling_files(const char *path)
{
	char copy[ROWMAP_MAX_PATH], sibling[ROWMAP_MAX_PATH + NAME_MAX + 1];
	struct file_list list = {};
	struct dirent **entries;
	const char *directory;
	int entry_count;

	snprintf(copy, sizeof(copy), "%s", path);
	directory = dirname(copy);
	entry_count = scandir(directory, &entries, NULL, NULL);
	if (entry_count <= 0)
		return list;
	list.files = calloc(entry_count, sizeof(*list.files));
	for (int i = 0; i < entry_count; i++) {
		snprintf(sibling, sizeof(sibling), "%s/%s", directory, entries[i]->d_name);
		if (list.files && !inspect_regular_file(sibling, &list.files[list.count]))
			list.count++;
		free(entries[i]);
	}
	free(entries);
	return list;
}

static const struct rowmap_snapshot *find_base(const struct file_list *list,
					       const struct rowmap_snapshot *delta)
{
	for (size_t i = 0; i < list->count; i++)
		if (is_base_of(&list->files[i], delta))
			return &list->files[i];
	return NULL;
}

/* For a @delta whose base is missing. The chain may go on into the map that @map was loaded from. */
static bool may_precede(const struct rowmap *map, const struct rowmap_snapshot *target,
			const struct rowmap_snapshot *delta)
{
	const struct rowmap_origin origin = rm_origin(&map->table)->done;

	if (has_uuid(target, delta->base_uuid))
		return target->sequence <= delta->base_sequence;
	return has_uuid(target, origin.uuid) && target->sequence <= origin.sequence;
}

static bool is_in_chain(const struct rowmap *map, const struct rowmap_snapshot *target,
			const struct rowmap_snapshot *delta, const char *path)
{
	const struct file_list list = list_sibling_files(path);
	bool is_needed;

	/* The bound ends a cycle of forged headers. */
	for (size_t i = 0; i < list.count && !is_base_of(target, delta); i++) {
		const struct rowmap_snapshot *base = find_base(&list, delta);

		if (!base)
			break;
		delta = base;
	}
	is_needed = delta->base_sequence && may_precede(map, target, delta);
	free(list.files);
	return is_needed;
}

int rm_chain_check_target(const struct rowmap *map, const struct rowmap_snapshot *since,
			  const char *path)
{
	struct rowmap_snapshot target, newest = *since;
	const int err = inspect_regular_file(path, &target);

	if (err == -ENOEXEC || err == -EBADE || err == -ENOPROTOOPT)
		return 0;
	errno = -err;
	if (err)
		return rm_fail_file_access(path, R_OK);
	if (has_uuid(&target, since->uuid) && target.sequence == since->sequence)
		return rm_fail(
			-EEXIST,
			"the delta would replace the file that it follows (choose another file)");
	/* A caller who has set only uuid and sequence does not say whether @since is a delta. */
	if (!since->version && !since->base_sequence) {
		memcpy(newest.base_uuid, since->uuid, sizeof(since->uuid));
		newest.base_sequence = since->sequence;
	}
	if (!newest.base_sequence || !is_in_chain(map, &target, &newest, path))
		return 0;
	return rm_fail(
		-EEXIST,
		"the delta would replace an earlier file of its chain, with sequence %" PRIu64
		" (choose another file, or remove this one if the chain does not need it)",
		target.sequence);
}
