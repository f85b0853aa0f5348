// SPDX-License-Identifier: GPL-2.0-only
/* Each way of writing to a map's memory fails, even for root with a writable descriptor. */
#include <liburing.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "support/harness.h"

#include "map/map.h"

#define PAGE 4096

FIXTURE(memory)
{
	struct rowmap *map;
	int fd;
	char *page;
	off_t offset;
	char before[PAGE];
	char junk[PAGE];
};

FIXTURE_VARIANT(memory)
{
	enum {
		CONTROL,
		KEYS,
		HOLE
	} place;
};

/* A small page, a huge one, and the zeros that all maps share. */
FIXTURE_VARIANT_ADD(memory, control){ CONTROL };
FIXTURE_VARIANT_ADD(memory, keys){ KEYS };
FIXTURE_VARIANT_ADD(memory, hole){ HOLE };

FIXTURE_SETUP(memory)
{
	start_afresh();
	self->map = create_map("m", OPTIONS(.capacity = 200000, .max_rows = 200000));
	ASSERT_EQ(1000, assign_range(self->map, 0, 1000));
	self->fd = open(path_of("m"), O_RDWR);
	if (variant->place != CONTROL)
		self->offset = self->map->table.buffer[variant->place == HOLE].keys;
	self->page = (char *)self->map->table.ctl + self->offset;
	memcpy(self->before, self->page, PAGE);
	memset(self->junk, 0xa5, PAGE);
}

FIXTURE_TEARDOWN(memory)
{
	EXPECT_EQ(0, memcmp(self->before, self->page, PAGE));
	EXPECT_EQ(1000, count_in_place(self->map, 0, 1000));
	rowmap_close(self->map);
}

TEST_F(memory, cannot_be_stored_to_or_mapped_writable)
{
	pid_t child = spawn();

	if (!child) {
		crash_quietly();
		*(volatile char *)self->page = 1;
		_exit(0);
	}
	EXPECT_EQ(-SIGSEGV, await(child));
	EXPECT_EQ(-EACCES, ERROR_OF(mprotect(self->page, PAGE, PROT_READ | PROT_WRITE)));
	EXPECT_EQ(-EACCES,
		  ERROR_OF(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, self->fd, self->offset)));
	EXPECT_EQ(-EACCES,
		  ERROR_OF(mmap(NULL, PAGE, PROT_WRITE, MAP_PRIVATE, self->fd, self->offset)));
	EXPECT_EQ(-EINVAL,
		  ERROR_OF(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, self->fd, self->offset)));
	EXPECT_EQ(-EINVAL, ERROR_OF(madvise(self->page, PAGE, MADV_POPULATE_WRITE)));
}

TEST_F(memory, cannot_be_written_through_the_file)
{
	int ends[2], source = memfd_create("junk", 0);
	off_t offset = self->offset, start = 0;

	ASSERT_EQ(0, pipe(ends));
	ASSERT_EQ(PAGE, write(ends[1], self->junk, PAGE));
	ASSERT_EQ(PAGE, write(source, self->junk, PAGE));
	ASSERT_EQ(offset, lseek(self->fd, offset, SEEK_SET));
	EXPECT_EQ(-EINVAL, ERROR_OF(write(self->fd, self->junk, PAGE)));
	EXPECT_EQ(-EINVAL, ERROR_OF(writev(self->fd, &(struct iovec){ self->junk, PAGE }, 1)));
	EXPECT_EQ(-EINVAL, ERROR_OF(splice(ends[0], NULL, self->fd, &offset, PAGE, 0)));
	EXPECT_EQ(-EINVAL, ERROR_OF(sendfile(self->fd, source, &start, PAGE)));
	EXPECT_EQ(-EXDEV, ERROR_OF(copy_file_range(source, &start, self->fd, &offset, PAGE, 0)));
}

TEST_F(memory, cannot_be_cut_off_or_discarded)
{
	const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

	EXPECT_EQ(-EPERM, ERROR_OF(ftruncate(self->fd, self->offset)));
	EXPECT_EQ(-EPERM, ERROR_OF(truncate(path_of("m"), self->offset)));
	EXPECT_EQ(-EPERM, ERROR_OF(open(path_of("m"), O_RDWR | O_TRUNC)));
	EXPECT_EQ(-EOPNOTSUPP, ERROR_OF(fallocate(self->fd, punch, self->offset, PAGE)));
	EXPECT_NE(0, ERROR_OF(madvise(self->page, PAGE, MADV_REMOVE)));
	/* These may drop a process's view of a page, but not the page. */
	EXPECT_EQ(0, madvise(self->page, 2 * MIB, MADV_PAGEOUT));
	EXPECT_EQ(0, madvise(self->page, PAGE, MADV_DONTNEED));
	EXPECT_EQ(0, posix_fadvise(self->fd, 0, 0, POSIX_FADV_DONTNEED));
}

TEST_F(memory, cannot_be_written_by_a_debugger)
{
	struct iovec from = { self->junk, PAGE }, to = { self->page, PAGE };
	int mem = open("/proc/self/mem", O_RDWR);
	pid_t child = spawn();

	if (!child)
		_exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) || raise(SIGSTOP));
	ASSERT_EQ(child, waitpid(child, NULL, 0));
	EXPECT_EQ(0, ptrace(PTRACE_POKEDATA, child, self->junk, -1L));
	EXPECT_EQ(-EIO, ERROR_OF(ptrace(PTRACE_POKEDATA, child, self->page, -1L)));
	EXPECT_EQ(-EFAULT, ERROR_OF(process_vm_writev(child, &from, 1, &to, 1, 0)));
	EXPECT_EQ(-EIO, ERROR_OF(pwrite(mem, self->junk, PAGE, (uintptr_t)self->page)));
	EXPECT_EQ(-SIGKILL, kill_and_await(child));
}

TEST_F(memory, cannot_be_a_buffer_that_the_kernel_fills)
{
	struct iovec page = { self->page, PAGE };
	struct io_uring uring;
	int ends[2];

	ASSERT_EQ(0, pipe(ends));
	ASSERT_EQ(PAGE, write(ends[1], self->junk, PAGE));
	EXPECT_EQ(-EFAULT, ERROR_OF(read(ends[0], self->page, PAGE)));
	EXPECT_EQ(-EFAULT, ERROR_OF(vmsplice(ends[0], &page, 1, 0)));
	EXPECT_EQ(-EFAULT, run_via(VIA_RING, LOOKUP, self->map, IDS(7), 1, (int32_t *)self->page));
	ASSERT_EQ(0, io_uring_queue_init(1, &uring, 0));
	EXPECT_EQ(-EFAULT, io_uring_register_buffers(&uring, &page, 1));
	io_uring_queue_exit(&uring);
}

MAP_FIXTURE(image);

TEST_F(image, cannot_be_brought_from_outside)
{
	char forged[ROWMAP_MAX_PATH];

	EXPECT_EQ(0, rowmap_path("m", ROWMAP_BACKEND_AUTO, forged));
	EXPECT_EQ(-EACCES, ERROR_OF(creat(forged, 0600)));
	use_shm();
	self->map = create_map("m", NULL);
	EXPECT_EQ(-EXDEV, ERROR_OF(rename(path_of("m"), forged)));
	EXPECT_EQ(-EXDEV, ERROR_OF(link(path_of("m"), forged)));
}

TEST_F(image, ends_where_the_file_does)
{
	pid_t child;

	self->map = create_map("m", OPTIONS(.max_rows = 10));
	child = spawn();
	if (!child) {
		const volatile char *past = mmap(NULL, PAGE, PROT_READ, MAP_SHARED,
						 self->map->port.fd, self->map->table.bytes);

		REQUIRE(past != MAP_FAILED);
		crash_quietly();
		_exit(*past);
	}
	EXPECT_EQ(-SIGBUS, await(child));
}

MAP_TEST_MAIN
