// SPDX-License-Identifier: MIT
/* Mapping an image, which takes far more address space than memory. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "map.h"

#define MIB(bytes) ((unsigned long long)(bytes) >> 20)
#define SMALLER "create maps with a lower max_rows"

/* The first number in a file, or 0. */
static u64 read_number(const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[32] = "";

	if (fd < 0)
		return 0;
	if (read(fd, text, sizeof(text) - 1) < 0)
		*text = '\0';
	close(fd);
	return strtoull(text, NULL, 10);
}

/* Without stdio, whose buffer might need one more. */
static u64 count_mappings(void)
{
	const int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	char text[4096];
	u64 lines = 0;
	ssize_t n;

	if (fd < 0)
		return 0;
	while ((n = read(fd, text, sizeof(text))) > 0)
		while (n--)
			lines += text[n] == '\n';
	close(fd);
	return lines;
}

/* The kernel says ENOMEM for three limits, of which none is memory, or EINVAL for a size past all. */
static int fail_to_map(const struct rm_table *t, int number)
{
	const u64 most = read_number("/proc/sys/vm/max_map_count");
	const u64 used = read_number("/proc/self/statm") * sysconf(_SC_PAGESIZE);
	struct rlimit limit;

	errno = number;
	if (number != ENOMEM && number != EINVAL)
		return rm_fail_system("cannot map the map's file");
	/* A move wants a few to spare. */
	if (most && count_mappings() + 8 > most)
		return rm_fail(
			-ENOMEM,
			"this process is at its limit of %llu mappings (raise vm.max_map_count)",
			(unsigned long long)most);
	/* Some kernels count a range and the mapping that replaces it, for that moment. */
	if (!getrlimit(RLIMIT_AS, &limit) && used + 2 * (t->bytes + RM_EXTENT) > limit.rlim_cur)
		return rm_fail(
			-ENOMEM,
			"with max_rows %u the map needs %llu MiB of address space, not of memory, and twice that while it opens; this process has %llu MiB and may have %llu (raise 'ulimit -v', or " SMALLER
			")",
			t->max_rows, MIB(t->bytes), MIB(used), MIB(limit.rlim_cur));
	return rm_fail(
		-ENOMEM,
		"with max_rows %u the map needs %llu MiB of address space, not of memory, and this process has no such range left beside its %llu MiB (close some maps, or " SMALLER
		")",
		t->max_rows, MIB(t->bytes), MIB(used));
}

/*
 * Under mlockall(MCL_FUTURE) a plain mmap() would fill every sparse window. So one page is mapped,
 * unlocked, and then stretched over an aligned range, for a mapping that is not locked. The range
 * is reserved in the same way, or it would count against RLIMIT_MEMLOCK.
 */
static char *stretch(char *page, u64 bytes, char *to)
{
	char *mapping;

	if (page == MAP_FAILED)
		return page;
	/* Fails only where locking is forbidden too. Sanitizers turn munlock() into nothing. */
	syscall(SYS_munlock, page, RM_PAGE);
	mapping = mremap(page, RM_PAGE, bytes, MREMAP_MAYMOVE | (to ? MREMAP_FIXED : 0), to);
	if (mapping == MAP_FAILED)
		munmap(page, RM_PAGE);
	return mapping;
}

/* Map @bytes of the file from @offset, which is an extent's, and store their @address. */
static int map_range(const struct rowmap *map, u64 offset, u64 bytes, int protection,
		     char **address)
{
	char *range, *base, *image;

	range = mmap(NULL, RM_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	range = stretch(range, bytes + RM_EXTENT, NULL);
	if (range == MAP_FAILED)
		return fail_to_map(&map->table, errno);
	base = range + (-(uintptr_t)range & (RM_EXTENT - 1));

	/* The module's mappings cannot be stretched, and filling one takes no memory. */
	if (map->backend == &rm_kernel_backend)
		image = mmap(base, bytes, protection, MAP_SHARED | MAP_FIXED, map->port.fd, offset);
	else
		image = stretch(mmap(NULL, RM_PAGE, protection, MAP_SHARED, map->port.fd, offset),
				bytes, base);
	if (image == MAP_FAILED) {
		const int number = errno;

		munmap(range, bytes + RM_EXTENT);
		return fail_to_map(&map->table, number);
	}
	if (base > range)
		munmap(range, base - range);
	munmap(base + bytes, range + RM_EXTENT - base);

	*address = base;
	/* A core dump would read, and so fill, every window. */
	return madvise(base, bytes, MADV_DONTDUMP) ? -errno : 0;
}

int rm_map_image(struct rowmap *map, int protection)
{
	return map_range(map, 0, map->table.bytes, protection, &map->port.memory.base);
}

static u64 get_view_bytes(const struct rm_table *t)
{
	return rm_round_up(rm_column_bytes(t, RM_VECTORS, t->max_rows), RM_EXTENT);
}

int rm_map_vector_view(struct rowmap *map, const void **address)
{
	const struct rm_table *t = &map->table;
	char *view = NULL;
	int err;

	*address = map->writable && map->backend == &rm_shm_backend ?
			   smp_load_acquire(&map->vector_view) :
			   rm_at(t, RM_VECTORS, 0);
	if (*address)
		return 0;
	err = map_range(map, t->column[RM_VECTORS].start, get_view_bytes(t), PROT_READ, &view);
	/* Another thread may have mapped it meanwhile. */
	if (view && (err || !__sync_bool_compare_and_swap(&map->vector_view, NULL, view)))
		munmap(view, get_view_bytes(t));
	*address = smp_load_acquire(&map->vector_view);
	return err;
}

void rm_unmap_vector_view(struct rowmap *map)
{
	if (map->vector_view)
		munmap(map->vector_view, get_view_bytes(&map->table));
}
