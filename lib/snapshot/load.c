// SPDX-License-Identifier: MIT
/* Making a map from a snapshot, and keeping it up with deltas. */
#include <sys/file.h>
#include <unistd.h>

#include "convert.h"
#include "core/rows/marks.h"
#include "core/write/write.h"
#include "map/names.h"
#include "map/notes.h"
#include "map/transaction.h"
#include "replay.h"

#define KNOWN_FLAGS                                                                            \
	(ROWMAP_REPLACE | ROWMAP_IF_ABSENT | ROWMAP_SEAL | ROWMAP_REPLICA | ROWMAP_READ_ONLY | \
	 ROWMAP_GROW | ROWMAP_HAS_DTYPE | ROWMAP_HAS_OPTIMIZER)

struct load {
	const char *name;
	struct rowmap_load_options opts;
	struct rm_file file;
};

static int skip_frame(void *arg, enum rm_frame_type type, const u8 *data, u32 bytes)
{
	const struct load *l = arg;

	(void)type, (void)data, (void)bytes;
	return l->opts.progress && l->opts.progress(l->opts.arg, 0, l->file.bytes) ? -ECANCELED : 0;
}

static bool same_uuid(const u8 *a, const u8 *b)
{
	return !memcmp(a, b, sizeof(((struct rowmap_origin *)NULL)->uuid));
}

static int set_origin(struct rowmap *map, const struct rm_file *file, u32 flags)
{
	struct rowmap_origin origin = {
		.sequence = file->header.sequence,
		.last_cut = file->end.last_cut,
		.flags = flags,
	};
	struct rowmap_request request = { .op = ROWMAP_OP_ORIGIN, .data = (uintptr_t)&origin };

	memcpy(origin.uuid, file->header.uuid, sizeof(origin.uuid));
	return rm_run(map, &request);
}

/* The file's type and optimizer, unless others were asked for. */
static void choose_vectors(const struct rowmap_load_options *asked, struct rowmap_options *opts)
{
	opts->flags |= asked->flags & (ROWMAP_GROW | ROWMAP_HAS_OPTIMIZER);
	if (asked->dtype || asked->flags & ROWMAP_HAS_DTYPE)
		opts->dtype = asked->dtype;
	if (asked->optimizer || asked->flags & ROWMAP_HAS_OPTIMIZER)
		opts->optimizer = asked->optimizer;
	else if (opts->dtype != ROWMAP_DTYPE_FLOAT32)
		opts->optimizer = ROWMAP_OPTIMIZER_NONE;
	/* A server may always ask for no state, whether or not the file has vectors. */
	if (!opts->dim && opts->optimizer == ROWMAP_OPTIMIZER_NONE)
		opts->optimizer = 0;
}

static struct rowmap_options options_for(const struct load *l)
{
	const u64 capacity = l->opts.capacity ? l->opts.capacity : ROWMAP_DEFAULT_CAPACITY;
	struct rowmap_options opts;

	rm_options_from_header(&opts, &l->file.header);
	opts.capacity = max_t(u64, capacity, l->file.end.size);
	opts.max_rows = l->opts.max_rows ? l->opts.max_rows : opts.max_rows;
	/* A map that has filled up is presized, and so keeps the memory that evicting needs. */
	if (opts.evict && l->file.end.next_row == opts.max_rows && !(l->opts.flags & ROWMAP_SEAL))
		opts.capacity = max(opts.capacity, opts.max_rows - opts.reserved_rows);
	opts.backend = l->opts.backend;
	opts.layout = l->opts.layout;
	opts.mode = l->opts.mode;
	choose_vectors(&l->opts, &opts);
	return opts;
}

static int replay_snapshot(struct load *l, struct rowmap *map)
{
	struct rm_intake intake;
	const int err = rm_open_intake(&intake, map, &l->file) ?:
				rm_replay(&intake, &l->file, l->opts.progress, l->opts.arg);

	rm_close_intake(&intake);
	return err;
}

static int fill(struct load *l, struct rowmap *map)
{
	const u32 flags = l->opts.flags;
	int err = rm_same_shape(&map->table.config, &l->file.header) ? replay_snapshot(l, map) :
								       -EBADE;

	if (!err)
		err = set_origin(map, &l->file, flags & ROWMAP_REPLICA ? ROWMAP_ORIGIN_REPLICA : 0);
	if (!err && flags & ROWMAP_SEAL)
		err = rowmap_seal(map);
	if (!err)
		err = rowmap_add_source(map, l->file.fd);
	if (!err)
		err = rowmap_link(map, flags & ROWMAP_REPLACE);
	return err == -ENOTEMPTY ? -EBADE : err;
}

static int build(struct load *l, struct rowmap **out)
{
	const struct rowmap_options opts = options_for(l);
	char path[ROWMAP_MAX_PATH];
	struct rowmap *map;
	int err = rowmap_path(l->name, opts.backend, path);

	if (err)
		return err;
	/* The link is what decides; this only saves the work. */
	if (!(l->opts.flags & ROWMAP_REPLACE) && !access(path, F_OK))
		return -EEXIST;
	if (l->file.end.next_row > opts.max_rows)
		return rm_fail(-EDOM, "the snapshot needs %u rows, which is more than max_rows",
			       l->file.end.next_row);
	err = rm_read_frames(&l->file, skip_frame, l);
	if (!err)
		err = rowmap_create(l->name, &opts, &map);
	if (err)
		return err;

	err = fill(l, map);
	if (!err && !(l->opts.flags & ROWMAP_READ_ONLY)) {
		*out = map;
		return 0;
	}
	if (!err)
		err = rm_open_again(map, O_RDONLY, out);
	rowmap_close(map);
	return err;
}

/* The names of the fields and their rows for unknown ids, which decide what a lookup gives. */
static int compare_fields(void *arg, enum rm_frame_type type, const u8 *data, u32 bytes)
{
	const struct rm_table *t = arg;
	struct rowmap_field field;
	u32 i;

	if (type != RM_FRAME_NOTES)
		return 0;
	if (bytes != t->notes_bytes)
		return -EBADE;
	for (i = 0; i < rm_field_count(t); i++) {
		rm_read_notes(t, &field, rm_field_offset(i), sizeof(field));
		if (memcmp(&field, data + rm_field_offset(i), sizeof(field)))
			return -EEXIST;
	}
	return 0;
}

/*
 * Returns 0 if the map has all that the file would give it, -EEXIST if not, or another error. The map
 * may have grown since it was loaded, and a worker that starts late must still get it.
 */
static int judge_present(struct rowmap *map, struct load *l)
{
	const struct rowmap_options wanted = options_for(l);
	struct rm_file *file = &l->file;
	const struct rm_table *t = &map->table;
	const struct rowmap_config *c = &t->config;
	const struct rm_file_header *h = &file->header;
	const struct rowmap_origin origin = rm_origin(t)->done;

	if (c->keys != h->keys || c->fields != h->fields || c->dim != h->dim ||
	    c->payload_bytes != h->payload_bytes || h->flags & RM_SHAPE_FLAGS & ~c->flags)
		return -EEXIST;
	if (c->dtype != wanted.dtype || c->optimizer != wanted.optimizer)
		return -EEXIST;
	if (same_uuid(c->uuid, h->uuid) ||
	    (same_uuid(origin.uuid, h->uuid) && origin.sequence == h->sequence))
		return 0;
	/* The fingerprint says nothing of vectors or payloads, which may be another model's. */
	if (c->dim || c->payload_bytes || rm_fingerprint(t) != file->end.fingerprint)
		return -EEXIST;
	if (c->reserved_rows != h->reserved_rows || c->evict != h->evict ||
	    c->admit_after != h->admit_after)
		return -EEXIST;
	return rm_read_frames(file, compare_fields, &map->table);
}

static int open_present(struct load *l, struct rowmap **out)
{
	int err = rowmap_open(l->name, l->opts.flags & ROWMAP_READ_ONLY ? O_RDONLY : O_RDWR, out);

	if (!err)
		err = judge_present(*out, l);
	if (err) {
		rowmap_close(*out);
		*out = NULL;
	}
	if (err != -EEXIST)
		return err;
	return rm_fail(
		err,
		"a map of this name already exists, with a different vocabulary or settings (replace it)");
}

static int await_turn(int queue)
{
	const struct timespec nap = { .tv_nsec = 2000000 };
	struct rm_wait wait = {};

	while (flock(queue, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		const int err = rm_keep_waiting(&wait);

		if (err)
			return rm_fail_wait(&wait, err,
					    "another process that is loading this snapshot",
					    "'lslocks' names it");
		nanosleep(&nap, NULL);
	}
	return 0;
}

/*
 * Racing callers queue on a lock of the snapshot file, which ends with its holder and leaves nothing
 * behind. It only saves work: where it cannot be had, several build and one wins the name.
 */
static int build_if_absent(struct load *l, struct rowmap **out)
{
	int queue, err = open_present(l, out);

	if (err != -ENOENT)
		return err;
	queue = rm_reopen(l->file.fd, O_RDONLY);
	err = queue >= 0 ? await_turn(queue) : 0;
	if (!err)
		err = build(l, out);
	if (queue >= 0) {
		/* Closing would not do, if another thread has forked meanwhile. */
		flock(queue, LOCK_UN);
		close(queue);
	}
	return err == -EEXIST ? open_present(l, out) : err;
}

static bool both(u32 flags, u32 pair)
{
	return (flags & pair) == pair;
}

int rowmap_load_fd(const char *name, int fd, const struct rowmap_load_options *opts,
		   struct rowmap **out)
{
	struct load l = { .name = name };
	struct rowmap *map = NULL;
	int err = rm_copy_sized_in(&l.opts, sizeof(l.opts), opts);

	if (!out)
		l.opts.flags |= ROWMAP_READ_ONLY;
	if (l.opts.flags & ~KNOWN_FLAGS || l.opts.reserved ||
	    both(l.opts.flags, ROWMAP_REPLACE | ROWMAP_IF_ABSENT) ||
	    both(l.opts.flags, ROWMAP_SEAL | ROWMAP_REPLICA))
		err = rm_fail(
			-EINVAL,
			"a load's options have an unknown flag, or both of replace and if_absent, or of seal and replica");
	if (!err)
		err = rm_open_file(&l.file, fd);
	if (!err && l.file.header.base_sequence)
		err = rm_fail(
			-ENOLINK,
			"the file is a delta, and what comes before it is missing (load the snapshot that it follows, then apply it)");
	if (!err)
		err = l.opts.flags & ROWMAP_IF_ABSENT ? build_if_absent(&l, &map) : build(&l, &map);
	if (out)
		*out = map;
	else
		rowmap_close(map);
	return err;
}

int rowmap_load(const char *name, const char *path, const struct rowmap_load_options *opts,
		struct rowmap **out)
{
	int err, fd = rm_open_to_read(path);

	if (out)
		*out = NULL;
	if (fd < 0)
		return fd;
	err = rowmap_load_fd(name, fd, opts, out);
	close(fd);
	return err;
}

static int fail_other_map(void)
{
	return rm_fail(
		-EXDEV,
		"the delta was taken from another map than the one that this was loaded from");
}

/* Returns 0 if the delta is to be applied, 1 if the map already has it, or why it cannot be. */
static int judge(const struct rowmap *map, const struct rm_file *file)
{
	const struct rm_origin *origin = rm_origin(&map->table);
	const struct rm_file_header *header = &file->header;

	if (!header->base_sequence)
		return rm_fail(-EXDEV, "the file is a whole snapshot, not a delta (load it)");
	if (!origin->done.sequence)
		return rm_fail(
			-EXDEV,
			"the delta is for another map: this one was not loaded from a snapshot");
	if (!rm_same_shape(&map->table.config, header))
		return fail_other_map();
	/* A seal stops the epoch, so two files may end on one cut and differ in their vectors. */
	if (same_uuid(header->uuid, origin->done.uuid) &&
	    (file->end.last_cut < origin->done.last_cut ||
	     (file->end.last_cut == origin->done.last_cut &&
	      header->sequence <= origin->done.sequence)))
		return 1;
	if (!same_uuid(header->base_uuid, origin->done.uuid))
		return fail_other_map();
	/* A file has vectors as of its first cut, and all else as of its last. */
	if (header->base_sequence > (header->dim ? origin->done.sequence : origin->done.last_cut))
		return rm_fail(-ENOLINK, "there is a gap: a delta before this one is missing");
	/* A map that was itself loaded has a history of its own, which forks at that very state. */
	if (!same_uuid(header->uuid, header->base_uuid) &&
	    header->base_sequence != origin->done.sequence)
		return fail_other_map();
	if (file->end.next_row > map->table.max_rows)
		return rm_fail(
			-EDOM,
			"the delta has rows past the map's max_rows (load it again, with a higher one)");
	if (!origin->pending.sequence)
		return rm_fingerprint(&map->table) == origin->fingerprint ? 0 : -ENOTEMPTY;
	/* Only a delta that reaches as far as the half-applied one covers all that it changed. */
	return same_uuid(header->uuid, origin->pending.uuid) &&
			       file->end.last_cut >= origin->pending.last_cut ?
		       0 :
		       rm_fail(-ENOLINK,
			       "the map has a later delta half applied, whose rest is missing (apply that one again)");
}

static int apply(struct rowmap *map, struct rm_file *file)
{
	int err = rm_end_unwritten_transaction(map) ?: judge(map, file);
	struct rm_intake intake;

	if (err)
		return min(err, 0);
	err = rm_open_intake(&intake, map, file) ?: rm_check_file(&intake, file, NULL);
	if (!err)
		err = set_origin(map, file, ROWMAP_ORIGIN_BEGIN);
	if (!err)
		err = rm_replay(&intake, file, NULL, NULL);
	rm_close_intake(&intake);
	return err ? err : set_origin(map, file, 0);
}

int rowmap_apply_fd(struct rowmap *map, int fd)
{
	struct rm_private_fd lock;
	struct rm_file file;
	int err = rm_transaction_lock_acquire(map, false, &lock);

	if (err)
		return err;
	err = rm_open_file(&file, fd) ?: apply(map, &file);
	rm_transaction_lock_release(map, &lock);
	return err;
}

int rowmap_apply(struct rowmap *map, const char *path)
{
	int err, fd = rm_open_to_read(path);

	if (fd < 0)
		return fd;
	err = rowmap_apply_fd(map, fd);
	close(fd);
	return err;
}
