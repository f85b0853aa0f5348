// SPDX-License-Identifier: MIT
/* Saving: which file is written, and what a delta follows. */
#include <stdio.h>

#include "chain.h"
#include "core/write/write.h"
#include "map/names.h"
#include "rounds.h"

/* It may come from a newer library, so members past ours are no mistake. */
static int copy_since(struct rowmap_snapshot *copy, const struct rowmap_snapshot *since)
{
	if (since->struct_size < offsetof(struct rowmap_snapshot, base_uuid))
		return rm_fail(-EINVAL, "the earlier snapshot's struct_size is not set");
	memset(copy, 0, sizeof(*copy));
	memcpy(copy, since, min(since->struct_size, sizeof(*copy)));
	return 0;
}

/* Find the epoch that a delta follows, and check that it may overwrite @target_path. */
static int prepare_delta(struct rm_save *s, const char *target_path)
{
	const struct rm_origin origin = *rm_origin(s->t);
	struct rm_file_header *header = &s->file.header;
	struct rowmap_snapshot base;
	const int err = copy_since(&base, s->opts.since);

	if (err)
		return err;
	memcpy(header->base_uuid, base.uuid, sizeof(base.uuid));
	header->base_sequence = base.sequence;

	if (!memcmp(base.uuid, header->uuid, sizeof(base.uuid)))
		s->since = base.sequence <= rm_epoch(s->t) ? base.sequence : 0;
	else if (!memcmp(base.uuid, origin.done.uuid, sizeof(base.uuid)))
		s->since = base.sequence == origin.done.sequence ? origin.epoch : 0;
	if (!s->since)
		return rm_fail(
			-EXDEV,
			"the earlier snapshot was not taken from this map, nor was the map last loaded from it (save it whole)");
	return rm_chain_check_target(s->map, &base, target_path);
}

static int prepare_save(struct rm_save *s, const struct rowmap_save_options *opts,
			const char *target_path)
{
	const int err = rm_copy_sized_in(&s->opts, sizeof(s->opts), opts);

	if (err)
		return err;
	if (s->opts.flags & ~ROWMAP_DROP_STATE || s->opts.reserved)
		return rm_fail(-EINVAL, "the options have a flag that this release does not know");
	rm_header_from_config(&s->file.header, &s->t->config);
	if (s->opts.flags & ROWMAP_DROP_STATE && s->t->config.dim)
		s->file.header.optimizer = RM_NO_OPTIMIZER;
	return s->opts.since ? prepare_delta(s, target_path) : 0;
}

static int reopen_for_writing(struct rowmap *map, struct rowmap **writable_map)
{
	const int err = rm_open_again(map, O_RDWR, writable_map);
	char cause[440];

	if (err != -EACCES && err != -EROFS)
		return err;
	snprintf(cause, sizeof(cause), "%s",
		 err == -EROFS ? "its filesystem is mounted read-only" : rowmap_cause(err));
	return rm_fail(err, "unless a map is sealed, saving it needs permission to write to it: %s",
		       cause);
}

static int write_snapshot(struct rm_save *s, int fd, struct rowmap_snapshot *info)
{
	struct rowmap *map = s->map;
	int err = map->writable || rm_is_sealed(s->t) ? 0 : reopen_for_writing(map, &s->map);

	if (err)
		return err;
	s->file.fd = fd;
	err = rm_write_file(s);
	if (s->map != map)
		rowmap_close(s->map);
	return err ? err : rm_describe_file(&s->file, info);
}

int rowmap_save_fd(struct rowmap *map, int fd, const struct rowmap_save_options *opts,
		   struct rowmap_snapshot *info)
{
	struct rm_save s = { .map = map, .t = &map->table };
	int err = prepare_save(&s, opts, rm_path_of(fd).text);

	if (!err)
		err = rowmap_output_restrict(map, fd, s.opts.mode);
	return err ? err : write_snapshot(&s, fd, info);
}

int rowmap_save(struct rowmap *map, const char *path, const struct rowmap_save_options *opts,
		struct rowmap_snapshot *info)
{
	struct rm_save s = { .map = map, .t = &map->table };
	struct rowmap_output *output;
	int fd, err = prepare_save(&s, opts, path);

	if (err)
		return err;
	fd = rowmap_output_open(map, path, s.opts.mode, &output);
	if (fd < 0)
		return fd;
	err = write_snapshot(&s, fd, info);
	if (!err)
		return rowmap_output_commit(output);
	rowmap_output_discard(output);
	return err;
}
