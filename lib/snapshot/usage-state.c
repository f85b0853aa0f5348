// SPDX-License-Identifier: MIT
#include "core/image/columns.h"
#include "core/admin/admin.h"
#include "core/usage/usage.h"
#include "usage-state.h"

#define FREE_LIST_FRAME_ROWS 4096

/* A frame has one page of the sketch, or no counters if they are all zero. */
struct sketch_page {
	struct rowmap_sketch header;
	u8 counters[RM_PAGE];
};

static int write_state_frame(struct rm_file *file, enum rm_frame_type type, const void *data,
			     u32 bytes)
{
	file->end.changes += bytes;
	return rm_write_frame(file, type, data, bytes);
}

int rm_save_eras(struct rm_file *file, const struct rm_table *t)
{
	const struct rowmap_eras eras = rm_eras(t);

	if (!rm_saves_eras(t) || !(eras.erased | eras.ended[0]))
		return 0;
	return write_state_frame(file, RM_FRAME_ERAS, &eras, sizeof(eras));
}

int rm_replay_eras(struct rowmap *map, const void *data, u32 bytes)
{
	struct rowmap_eras eras;
	struct rowmap_request request = {
		.op = ROWMAP_OP_ERAS,
		.flags = ROWMAP_REQUEST_REPLAY,
		.data = (uintptr_t)&eras,
	};

	if (bytes != sizeof(eras))
		return -EBADE;
	memcpy(&eras, data, sizeof(eras));
	return rm_run(map, &request);
}

int rm_save_free_list(struct rm_file *file, const struct rm_table *t)
{
	u32 rows[FREE_LIST_FRAME_ROWS], count, link = RM_QUEUE_HEAD;
	struct rm_summary summary;
	int err = 0;

	rm_summarize(t, &summary);
	for (; !err; summary.free_rows -= count) {
		count = rm_list_free_rows(t, &link, min(summary.free_rows, FREE_LIST_FRAME_ROWS),
					  rows);
		if (!count)
			break;
		err = write_state_frame(file, RM_FRAME_FREE_LIST, rows, count * sizeof(*rows));
	}
	return err;
}

int rm_save_sketch(struct rm_file *file, const struct rm_table *t)
{
	struct sketch_page page = { .header = rm_describe_sketch(t) };
	int err = 0;

	for (; !err && page.header.offset < t->config.sketch_bytes; page.header.offset += RM_PAGE) {
		rm_copy_out(t, page.counters, t->sketch + page.header.offset, RM_PAGE);
		err = write_state_frame(file, RM_FRAME_SKETCH, &page,
					rm_is_zero(page.counters, RM_PAGE) ? sizeof(page.header) :
									     sizeof(page));
	}
	return err;
}

int rm_replay_sketch(struct rowmap *map, const struct rm_file *file, const void *data, u32 bytes)
{
	struct sketch_page page = {};
	struct rowmap_request request = { .op = ROWMAP_OP_SKETCH,
					  .data = (uintptr_t)&page,
					  .bytes = sizeof(page) };

	if (bytes != sizeof(page) && bytes != sizeof(page.header))
		return -EBADE;
	memcpy(&page, data, bytes);
	if (page.header.offset >= file->header.sketch_bytes || page.header.offset % RM_PAGE)
		return -EBADE;
	/* A restore may be into a map with another sketch, or none. */
	return map->table.config.sketch_bytes == file->header.sketch_bytes ? rm_run(map, &request) :
									     0;
}
