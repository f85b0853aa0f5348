// SPDX-License-Identifier: MIT
/* An admin's calls: describing, checking, resizing and sealing a map. */
#include <string.h>
#include <sys/stat.h>

#include "core/admin/admin.h"
#include "core/rows/rows.h"
#include "core/table/resize.h"
#include "core/usage/usage.h"
#include "gate.h"
#include "map.h"

_Static_assert((int)ROWMAP_FAULT_KINDS == ROWMAP_AUDIT_KEY_STORE + 1, "faults are numbered alike");

#define COPY_SWITCH(member, bit, ...) to->member = !!(from->flags & ROWMAP_CONFIG_##bit);

static void describe_settings(const struct rowmap_config *from, struct rowmap_stats *to)
{
	RM_SETTINGS(RM_SKIP, COPY_SWITCH, RM_COPY_SETTING)
	to->max_rows = from->max_rows;
	to->seed = from->seed;
	if (!from->dim)
		to->optimizer = ROWMAP_OPTIMIZER_NONE;
	to->layout =
		from->flags & ROWMAP_CONFIG_PACKED ? ROWMAP_LAYOUT_PACKED : ROWMAP_LAYOUT_SEPARATE;
	to->keeps_keys = !!(from->flags & ROWMAP_CONFIG_KEEP_KEYS);
	memcpy(to->uuid, from->uuid, sizeof(to->uuid));
}

static void describe_lineage(const struct rm_table *t, struct rowmap_feed feed,
			     struct rowmap_stats *stats)
{
	const struct rowmap_origin origin = rm_origin(t)->done;
	const u64 now = port_wall_ns();

	stats->replica = !!(origin.flags & ROWMAP_ORIGIN_REPLICA);
	memcpy(stats->origin_uuid, origin.uuid, sizeof(stats->origin_uuid));
	stats->origin_sequence = origin.sequence;
	if (feed.role == ROWMAP_ROLE_NONE || feed.role > ROWMAP_ROLE_FOLLOWER)
		return;
	stats->role = feed.role;
	stats->connected = !!feed.connected;
	/* A time to come means that the clock was set back, which must not pass for no lag. */
	stats->lag_ms = (max(feed.time_ns, now) - min(feed.time_ns, now)) / 1000000;
}

/* gVisor counts a file's holes as memory, and never frees a buffer. Of the columns, this is the least. */
static u64 memory_of(const struct rm_table *t, const struct stat *st, u32 next_row)
{
	if (st->st_blocks * 512 < st->st_size)
		return st->st_blocks * 512ULL;
	return rm_buffer_bytes(t, rm_live_view(t).buckets) +
	       rm_buffer_bytes(t, rm_spare_view(t).buckets) +
	       rm_columns_bytes(t, t->config.dim ? t->max_rows : next_row);
}

int rowmap_stat(struct rowmap *map, struct rowmap_stats *out)
{
	const struct rm_table *t = &map->table;
	struct rowmap_stats stats;
	struct rm_summary s;
	struct stat st;

	if (fstat(map->port.fd, &st))
		return -errno;
	rm_summarize(t, &s);
	stats = (struct rowmap_stats){
		.size = s.size,
		.capacity = s.capacity,
		.next_row = s.next_row,
		.free_rows = s.free_rows,
		.skipped_rows = s.next_row - min(s.size, s.next_row) - s.free_rows,
		.rows_left = t->max_rows - s.next_row + s.free_rows,
		.holding = s.holding,
		.held_rows = s.held_rows,
		.resizes = s.resizes,
		.resizing = rm_resizing(t),
		.evictions = rm_evictions(t),
		.admit_window = t->config.sketch_bytes / RM_SKETCH_PER_ID,
		.admit_late_percent = rm_percent_late(t),
		.fingerprint = rm_fingerprint(t),
		.sealed = rm_is_sealed(t),
		.incomplete = rm_is_incomplete(t),
		.bytes = memory_of(t, &st, s.next_row),
		/* A buffer's count stands until the whole of it is retired. */
		.huge_bytes = min_t(u64, s.huge_extents * RM_EXTENT, st.st_blocks * 512ULL),
		.mode = st.st_mode & 07777 & ~RM_DESTROYED_BIT,
		.path = map->path,
		.simd = map->lookup->name,
		.backend = map->backend->id,
		.writable = map->writable,
	};
	describe_settings(&t->config, &stats);
	describe_lineage(t, s.feed, &stats);
	rm_sum_tallies(&map->tallies, &stats.hits, &stats.misses);
	return rm_copy_sized_out(out, &stats, sizeof(stats));
}

void rowmap_set_timeout(struct rowmap *map, int64_t ms)
{
	WRITE_ONCE(map->port.patience.timeout_ms, ms);
}

int rowmap_holder(struct rowmap *map, struct rowmap_holder *out)
{
	struct rowmap_holder holder;
	const bool held = rm_gate_holder(&map->port, &holder);
	const int err = rm_copy_sized_out(out, &holder, sizeof(holder));

	return err ? err : held;
}

int rowmap_report_lookups(struct rowmap *map, uint32_t every_ms)
{
	return rm_report(&map->reporter, every_ms);
}

int rowmap_reported_lookups(struct rowmap *map, uint64_t *hits, uint64_t *misses)
{
	struct rm_lookups sum;
	const int ret = rm_sum_reports(map->path, &sum);

	*hits = sum.hits;
	*misses = sum.misses;
	return ret;
}

int rowmap_check(struct rowmap *map, struct rowmap_report *out)
{
	struct rowmap_audit audit = {};
	struct rowmap_request request = { .op = ROWMAP_OP_CHECK, .data = (uintptr_t)&audit };
	struct rowmap_report report;
	int verdict = rm_run(map, &request), err;

	if (!out || (verdict && verdict != -EUCLEAN))
		return verdict;
	report = (struct rowmap_report){
		.ids = audit.ids,
		.erased_slots = audit.erased_slots,
		.slots = audit.slots,
		.repairs = audit.repairs,
	};
	memcpy(report.faults, audit.faults, sizeof(report.faults));
	memcpy(report.probes, audit.probes, sizeof(report.probes));
	memcpy(report.spread, audit.spread, sizeof(report.spread));
	err = rm_copy_sized_out(out, &report, sizeof(report));
	return err ? err : verdict;
}

/* Run steps until no resize is under way, or the map's version has passed @version. */
static int finish_resize(struct rowmap *map, u64 version, rowmap_progress_fn progress, void *arg)
{
	const struct rm_table *t = &map->table;
	struct rowmap_request step = { .op = ROWMAP_OP_STEP };
	u64 done, total;
	int err;

	do {
		err = rm_run(map, &step);
		if (err)
			return err;
		rm_resize_position(t, &done, &total);
		if (progress && progress(arg, done, total))
			return -ECANCELED;
	} while (step.result && rm_read_begin(t) <= version);
	return 0;
}

void rm_finish_resize(struct rowmap *map)
{
	/* This one, not every one that busier writers begin after it. */
	if (rm_resizing(&map->table))
		finish_resize(map, rm_read_begin(&map->table) + 1, NULL, NULL);
}

/* Did the resize that was to make @version run to its flip? Another may have taken its place. */
static bool has_flipped(const struct rm_table *t, u64 version, u64 capacity)
{
	u64 now, has = rm_capacity(t, &now);

	return now > version || (now == version && has == min_t(u64, capacity, t->max_rows));
}

int rowmap_resize_progress(struct rowmap *map, uint64_t capacity, rowmap_progress_fn progress,
			   void *arg)
{
	/* Ours may have to follow another, or be abandoned by a repair or another's failed step. */
	for (;;) {
		struct rowmap_request begin = { .op = ROWMAP_OP_RESIZE, .count = capacity };
		int err = rm_run(map, &begin);

		if (err == -EBUSY) {
			/* If that one fails for lack of memory, ours may be smaller. */
			err = finish_resize(map, UINT64_MAX, progress, arg);
			if (err == -ECANCELED || err == -ETIMEDOUT || err == -EINTR)
				return err;
			continue;
		}
		if (!err)
			err = finish_resize(map, begin.result, progress, arg);
		if (err || has_flipped(&map->table, begin.result, capacity))
			return err;
	}
}

int rowmap_resize(struct rowmap *map, uint64_t capacity)
{
	return rowmap_resize_progress(map, capacity, NULL, NULL);
}

int rowmap_seal(struct rowmap *map)
{
	struct rowmap_request request = { .op = ROWMAP_OP_SEAL };
	int err = rm_run(map, &request);

	if (!err)
		rm_finish_resize(map);
	return err;
}

uint64_t rowmap_get_erase_version(struct rowmap *map)
{
	return rm_get_erase_version(&map->table);
}

int rowmap_report_feed(struct rowmap *map, enum rowmap_role role, int connected, uint64_t time_ns)
{
	struct rowmap_feed feed = { .time_ns = time_ns, .role = role, .connected = !!connected };
	struct rowmap_request request = { .op = ROWMAP_OP_FEED, .data = (uintptr_t)&feed };

	if ((unsigned int)role > ROWMAP_ROLE_FOLLOWER)
		return rm_fail(-EINVAL, "there is no role %u", role);
	return rm_run(map, &request);
}
