// SPDX-License-Identifier: MIT
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "file.h"
#include "map/denied.h"
#include "map/messages.h"

/* The line ends show a transfer that rewrote them. */
static const u8 magic[8] = { 0x89, 'R', 'M', 'S', '\r', '\n', 0x1a, '\n' };

#define END_BYTES (sizeof(struct rm_frame) + sizeof(struct rm_file_end))

_Static_assert(sizeof(struct rm_file_header) == 128 && END_BYTES == 56, "the format is frozen");

void rm_header_from_config(struct rm_file_header *to, const struct rowmap_config *from)
{
	*to = (struct rm_file_header){ .max_rows = from->max_rows,
				       .flags = from->flags & RM_FILE_FLAGS };
	memcpy(to->uuid, from->uuid, sizeof(to->uuid));
	RM_SETTINGS(RM_SKIP, RM_SKIP, RM_COPY_SETTING)
}

#define COPY_SWITCH(member, bit, ...) \
	to->flags |= from->flags & ROWMAP_CONFIG_##bit ? ROWMAP_##bit : 0;

void rm_options_from_header(struct rowmap_options *to, const struct rm_file_header *from)
{
	*to = (struct rowmap_options){
		.size = sizeof(*to),
		.max_rows = from->max_rows,
		.flags = ROWMAP_UNNAMED | ROWMAP_HAS_GRACE |
			 (from->flags & ROWMAP_CONFIG_KEEP_KEYS ? 0 : ROWMAP_DROP_KEYS),
	};
	RM_SETTINGS(RM_SKIP, COPY_SWITCH, RM_COPY_SETTING)
}

#define COMPARE(member, most, role, ...) COMPARE_##role(member)
#define COMPARE_SHAPE(member) same &= config->member == header->member;
#define COMPARE_POLICY RM_SKIP

bool rm_same_shape(const struct rowmap_config *config, const struct rm_file_header *header)
{
	bool same = !((config->flags ^ header->flags) & RM_SHAPE_FLAGS);

	RM_SETTINGS(RM_SKIP, RM_SKIP, COMPARE)
	return same;
}

int rm_describe_file(const struct rm_file *file, struct rowmap_snapshot *out)
{
	const struct rm_file_header *header = &file->header;
	struct rowmap_snapshot info = {
		.sequence = header->sequence,
		.base_sequence = header->base_sequence,
		.size = file->end.size,
		.next_row = file->end.next_row,
		.max_rows = header->max_rows,
		.fingerprint = file->end.fingerprint,
		.time_ns = file->end.time_ns,
		.bytes = file->bytes,
		.changes = file->end.changes,
		.version = header->version,
		.keys = header->keys,
		.fields = header->fields,
		.dim = header->dim,
		.dtype = header->dtype,
		.optimizer = header->dim ? header->optimizer : ROWMAP_OPTIMIZER_NONE,
	};

	memcpy(info.uuid, header->uuid, sizeof(info.uuid));
	memcpy(info.base_uuid, header->base_uuid, sizeof(info.base_uuid));
	return out ? rm_copy_sized_out(out, &info, sizeof(info)) : 0;
}

static u64 header_checksum(const struct rm_file_header *header)
{
	return XXH3_64bits(header, offsetof(struct rm_file_header, checksum));
}

/* The seed ties a frame to its file, its place there and its type. */
static u64 frame_checksum(const struct rm_file *file, const struct rm_frame *frame,
			  const void *data)
{
	return XXH3_64bits_withSeed(data, frame->bytes,
				    file->header.checksum ^ file->offset ^ (u64)frame->type << 56);
}

static int write_all(struct rm_file *file, const void *data, size_t bytes)
{
	const u8 *from = data;

	while (bytes) {
		ssize_t n = write(file->fd, from, bytes);

		if (n < 0 && errno != EINTR)
			return rm_fail_file();
		n = max_t(ssize_t, n, 0);
		from += n;
		bytes -= n;
		file->offset += n;
	}
	file->bytes = file->offset;
	return 0;
}

int rm_write_header(struct rm_file *file)
{
	memcpy(file->header.magic, magic, sizeof(magic));
	file->header.version = RM_FILE_VERSION;
	file->header.checksum = header_checksum(&file->header);
	return write_all(file, &file->header, sizeof(file->header));
}

int rm_write_frame(struct rm_file *file, enum rm_frame_type type, const void *data, u32 bytes)
{
	struct rm_frame frame = { .type = type, .bytes = bytes };
	int err;

	frame.checksum = frame_checksum(file, &frame, data);
	err = write_all(file, &frame, sizeof(frame));
	return err ? err : write_all(file, data, bytes);
}

static int read_at(const struct rm_file *file, void *data, size_t bytes, u64 offset)
{
	u8 *to = data;

	while (bytes) {
		ssize_t n = pread(file->fd, to, bytes, offset);

		if (!n || (n < 0 && errno != EINTR))
			return n ? rm_fail_file() : -EBADE;
		n = max_t(ssize_t, n, 0);
		to += n;
		bytes -= n;
		offset += n;
	}
	return 0;
}

/* Read the frame at file->offset, which must end by @end and have at most @room bytes. */
static int read_frame(struct rm_file *file, struct rm_frame *frame, void *data, u32 room, u64 end)
{
	int err = read_at(file, frame, sizeof(*frame), file->offset);

	if (err)
		return err;
	if (frame->type > RM_FRAME_SKETCH || frame->bytes > room ||
	    file->offset + sizeof(*frame) + frame->bytes > end)
		return -EBADE;
	err = read_at(file, data, frame->bytes, file->offset + sizeof(*frame));
	if (!err && frame->checksum != frame_checksum(file, frame, data))
		err = -EBADE;
	file->offset += sizeof(*frame) + frame->bytes;
	return err;
}

static int read_header(struct rm_file *file)
{
	struct rm_file_header *header = &file->header;
	int err = read_at(file, header, sizeof(*header), 0);

	if (err && err != -EBADE)
		return err;
	/* Its first half makes a file ours, if damaged. */
	if (memcmp(header->magic, magic, sizeof(magic) / 2))
		return -ENOEXEC;
	if (memcmp(header->magic, magic, sizeof(magic)))
		return -EBADE;
	if (header->version > RM_FILE_VERSION)
		return -ENOPROTOOPT;
	if (err || header->checksum != header_checksum(header) || !header->version ||
	    !header->sequence || header->flags & ~RM_FILE_FLAGS || header->dtype > RM_MAX_DTYPE ||
	    header->optimizer > RM_MAX_OPTIMIZER)
		return -EBADE;
	return 0;
}

int rm_open_file(struct rm_file *file, int fd)
{
	const struct rm_file_end *end = &file->end;
	struct rm_frame frame;
	struct stat st;
	int err;

	*file = (struct rm_file){ .fd = fd };
	if (fstat(fd, &st))
		return rm_fail_file();
	err = read_header(file);
	if (err)
		return err;
	file->bytes = st.st_size;
	if (file->bytes < sizeof(file->header) + END_BYTES)
		return -EBADE;
	file->offset = file->bytes - END_BYTES;
	err = read_frame(file, &frame, &file->end, sizeof(*end), file->bytes);
	if (err)
		return err;
	if (frame.type != RM_FRAME_END || frame.bytes != sizeof(*end) ||
	    end->size > end->next_row || end->next_row > file->header.max_rows ||
	    end->last_cut < file->header.sequence)
		return -EBADE;
	/* The table is made for this many ids, so the file must be large enough to have them. */
	return !file->header.base_sequence && end->size > file->bytes / sizeof(u64) ? -EBADE : 0;
}

int rm_read_frames(struct rm_file *file, rm_frame_fn visit, void *arg)
{
	const u64 end = file->bytes - END_BYTES;
	const u32 room = min_t(u64, end, RM_MAX_FRAME);
	u8 *data = malloc(room);
	int err = data ? 0 : -ENOMEM;

	for (file->offset = sizeof(file->header); !err && file->offset < end;) {
		struct rm_frame frame;

		err = read_frame(file, &frame, data, room, end);
		if (!err)
			err = visit(arg, frame.type, data, frame.bytes);
	}
	free(data);
	return err;
}

int rowmap_inspect_fd(int fd, struct rowmap_snapshot *info)
{
	struct rm_file file;
	int err = rm_open_file(&file, fd);

	return err ? err : rm_describe_file(&file, info);
}

int rm_open_to_read(const char *path)
{
	/* O_NONBLOCK, or a FIFO would be waited for only to be refused. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	return fd < 0 ? rm_fail_file_access(path, R_OK) : fd;
}

int rowmap_inspect(const char *path, struct rowmap_snapshot *info)
{
	int err, fd = rm_open_to_read(path);

	if (fd < 0)
		return fd;
	err = rowmap_inspect_fd(fd, info);
	close(fd);
	return err;
}
