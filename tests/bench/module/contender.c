// SPDX-License-Identifier: MIT
/* The core as a contender, called as kmod/request.c calls it. Only the system call is missing. */
#include <err.h>
#include <string.h>
#include <sys/random.h>

#include "port.h"

#include "../../../tools/bench/contender.h"
#include "core/admin/admin.h"
#include "core/table/lookup.h"
#include "core/write/write.h"

struct module_map {
	struct rm_table table;
	struct rm_port port;
	struct rm_extent *extents;
};

struct chunk {
	u64 ids[RM_CHUNK];
	s32 rows[RM_CHUNK];
	struct rm_scratch scratch;
};

/* Not on the stack, all of which the kernel's flags would clear at each call. */
static __thread struct chunk chunk;

int port_enter(struct rm_port *port, int mode)
{
	if (mode & RM_ALONE)
		return -(mode & RM_TRY ? pthread_rwlock_trywrlock :
					 pthread_rwlock_wrlock)(&port->gate);
	return -(mode & RM_TRY ? pthread_rwlock_tryrdlock : pthread_rwlock_rdlock)(&port->gate);
}

void port_leave(struct rm_port *port, int mode)
{
	(void)mode;
	pthread_rwlock_unlock(&port->gate);
}

int port_afford(struct rm_port *port, u64 bytes)
{
	(void)port;
	(void)bytes;
	return 0;
}

/* The kernel reaches even its small pages without a fault, so every extent is a huge page here. */
int port_populate(struct rm_port *port, u64 offset, u64 bytes)
{
	struct rm_extent *extent = extent_at(port->memory, offset);

	if (!extent->address) {
		extent->address = huge_alloc(RM_EXTENT);
		WRITE_ONCE(*extent->address, 0);
	}
	extent->bytes = bytes;
	return bytes == RM_EXTENT;
}

bool port_retire(struct rm_port *port, u64 offset, u64 bytes)
{
	for (u64 end = offset + bytes; offset < end; offset += RM_EXTENT) {
		struct rm_extent *extent = extent_at(port->memory, offset);

		if (extent->address)
			huge_free(extent->address, RM_EXTENT);
		*extent = (struct rm_extent){ 0 };
	}
	return true;
}

static void *create(const struct table_spec *spec, u32 flags)
{
	struct rowmap_config config = { .capacity = spec->capacity ? spec->capacity : 1024,
					.max_rows = RM_MAX_ROWS,
					.flags = flags };
	struct module_map *map = huge_alloc(sizeof(*map));
	struct rm_extent **groups;
	u64 count;

	if (getentropy(&config.seed, sizeof(config.seed)) || rm_plan(&map->table, &config))
		errx(1, "the module's core: cannot plan a table");
	count = map->table.bytes / RM_EXTENT / GROUP_EXTENTS + 1;
	groups = calloc(count, sizeof(*groups));
	map->extents = calloc(count * GROUP_EXTENTS, sizeof(*map->extents));
	if (!groups || !map->extents)
		err(1, "the module's core");
	for (u64 i = 0; i < count; i++)
		groups[i] = map->extents + i * GROUP_EXTENTS;

	map->port =
		(struct rm_port){ { groups }, PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP };
	if (rm_format(&map->table, &map->port, &config))
		errx(1, "the module's core: cannot format a table");
	return map;
}

static void *create_separate(const struct table_spec *spec)
{
	return create(spec, 0);
}

static void *create_packed(const struct table_spec *spec)
{
	return create(spec, ROWMAP_CONFIG_PACKED);
}

static void destroy(void *table)
{
	struct module_map *map = table;

	port_retire(&map->port, 0, map->table.bytes);
	free(map->port.memory.groups);
	free(map->extents);
	huge_free(map, sizeof(*map));
}

static ssize_t lookup(void *table, const u64 *ids, size_t n, s32 *rows)
{
	struct module_map *map = table;
	bool misses = false;

	for (size_t done = 0; done < n; done += RM_CHUNK) {
		u32 found, count = min_t(size_t, n - done, RM_CHUNK);

		memcpy(chunk.ids, ids + done, count * sizeof(*ids));
		port_enter(&map->port, RM_SHARED);
		found = rm_look_up(&map->table,
				   &(struct rm_chunk){ chunk.ids, chunk.rows, .s = &chunk.scratch,
						       .n = count, .misses = misses });
		port_leave(&map->port, RM_SHARED);
		misses = rm_mostly_misses(found, count);
		memcpy(rows + done, chunk.rows, count * sizeof(*rows));
	}
	return 0;
}

static ssize_t assign(void *table, const u64 *ids, size_t n, s32 *rows)
{
	struct module_map *map = table;
	int ret = 0;

	for (size_t done = 0; !ret && done < n; done += RM_CHUNK) {
		u32 count = min_t(size_t, n - done, RM_CHUNK);

		memcpy(chunk.ids, ids + done, count * sizeof(*ids));
		ret = rm_assign(&map->table, &(struct rm_chunk){ chunk.ids, chunk.rows,
								 .s = &chunk.scratch, .n = count });
		memcpy(rows + done, chunk.rows, count * sizeof(*rows));
	}
	return ret;
}

/* All else is made local, since the library has the same names. */
__attribute__((visibility("default"))) const struct contender module_contenders[] = {
	{ .create = create_separate, .destroy = destroy, .lookup = lookup, .assign = assign },
	{ .create = create_packed, .destroy = destroy, .lookup = lookup, .assign = assign },
};
