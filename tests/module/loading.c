// SPDX-License-Identifier: GPL-2.0-only
/* Loading, mounting and unloading, and where a name leads at each stage. */
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "support/harness.h"

#define DIR "/dev/rowmap"
#define NAME "loading-test"
#define ON_MODULE DIR "/" NAME ".rowmap"
#define ON_SHM "/dev/shm/" NAME ".rowmap"

static int load(void)
{
	const char *path = getenv("ROWMAP_MODULE");
	int err, fd;

	REQUIRE(path);
	fd = open(path, O_RDONLY);
	err = ERROR_OF(syscall(SYS_finit_module, fd, "", 0));
	close(fd);
	return err;
}

static int unload(void)
{
	return ERROR_OF(syscall(SYS_delete_module, "rowmap", O_NONBLOCK));
}

/* The kernel lets go of a dead io_uring's files a little later. The harness ends a wait in vain. */
static void unload_when_unused(void)
{
	int err;

	while ((err = unload()) == -EWOULDBLOCK)
		usleep(1000);
	REQUIRE(!err);
}

FIXTURE(module){};

/* As after insmod. */
FIXTURE_SETUP(module)
{
	REQUIRE(on_module());
	unsetenv("ROWMAP_DIR");
	umount2(DIR, MNT_DETACH);
	rmdir(DIR);
	unload_when_unused();
	ASSERT_EQ(0, load());
}

FIXTURE_TEARDOWN(module)
{
	unlink(ON_MODULE);
	unlink(ON_SHM);
	load();
}

TEST_F(module, creating_mounts_the_filesystem_and_opening_does_not)
{
	EXPECT_EQ(-ENOENT, try_open(NAME, O_RDWR));
	EXPECT_NE(0, access(DIR, F_OK));
	EXPECT_EQ(0, try_create(NAME, NULL));
	EXPECT_EQ(0, access(ON_MODULE, F_OK));
	EXPECT_EQ(0, try_open(NAME, O_RDWR));
}

TEST_F(module, another_user_gets_an_error_and_not_shm_until_it_is_opened_up)
{
	IN_CHILD {
		become_nobody();
		EXPECT_EQ(-EPERM, try_create(NAME, NULL));
	}
	EXPECT_EQ(0, try_create("roots", NULL));
	IN_CHILD {
		become_nobody();
		EXPECT_EQ(-EACCES, try_create(NAME, NULL));
	}
	EXPECT_NE(0, access(ON_SHM, F_OK));
	ASSERT_EQ(0, chmod(DIR, 01777));
	IN_CHILD {
		become_nobody();
		EXPECT_EQ(0, try_create(NAME, NULL));
		EXPECT_EQ(-EACCES, rowmap_destroy("roots"));
	}
	EXPECT_EQ(0, access(ON_MODULE, F_OK));
	ASSERT_EQ(0, chmod(DIR, 0755));
	EXPECT_EQ(0, rowmap_destroy("roots"));
}

TEST_F(module, a_name_on_both_backends_is_an_error)
{
	EXPECT_EQ(0, try_create(NAME, NULL));
	EXPECT_EQ(-EEXIST, try_create(NAME, OPTIONS(.backend = ROWMAP_BACKEND_SHM)));
	EXPECT_EQ(0, try_create(ON_SHM, NULL));
	EXPECT_EQ(-ENOTUNIQ, try_open(NAME, O_RDONLY));
	EXPECT_EQ(-ENOTUNIQ, rowmap_destroy(NAME));
}

TEST_F(module, without_it_maps_go_to_shm_and_are_still_found_later)
{
	ASSERT_EQ(0, unload());
	EXPECT_EQ(-ENODEV, try_create(NAME, OPTIONS(.backend = ROWMAP_BACKEND_KERNEL)));
	EXPECT_EQ(0, try_create(NAME, NULL));
	EXPECT_EQ(0, access(ON_SHM, F_OK));
	ASSERT_EQ(0, load());
	EXPECT_EQ(-EEXIST, try_create(NAME, NULL));
	EXPECT_EQ(0, try_open(NAME, O_RDWR));
}

TEST_F(module, rmmod_is_refused_while_a_mount_a_handle_or_a_mapping_is_left)
{
	struct rowmap *map;
	const char *page;
	int fd;

	EXPECT_EQ(0, try_create(NAME, NULL));
	EXPECT_EQ(-EWOULDBLOCK, unload());

	map = open_map(NAME, O_RDWR);
	fd = open(ON_MODULE, O_RDONLY);
	page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
	close(fd);
	EXPECT_EQ(-EBUSY, ERROR_OF(umount(DIR)));
	ASSERT_EQ(0, umount2(DIR, MNT_DETACH));
	EXPECT_EQ(-EWOULDBLOCK, unload());
	EXPECT_EQ(5000, assign_range(map, 0, 5000));

	rowmap_close(map);
	EXPECT_EQ(-EWOULDBLOCK, unload());
	EXPECT_EQ(0, memcmp(page + 1, "rowmap", 6));
	ASSERT_EQ(0, munmap((void *)page, 4096));
	EXPECT_EQ(0, unload());
	EXPECT_NE(0, access("/sys/module/rowmap", F_OK));
}

static size_t free_memory(void)
{
	return sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

/* The margin is for pages that wait on each processor's list. */
TEST_F(module, unmounting_frees_the_maps_that_are_left)
{
	size_t before;

	EXPECT_EQ(0, try_create(NAME, OPTIONS(.capacity = 4000000)));
	before = free_memory();
	ASSERT_EQ(0, umount(DIR));
	ASSERT_EQ(0, unload());
	EXPECT_LT(before + 48 * MIB, free_memory());
	ASSERT_EQ(0, load());
	EXPECT_EQ(0, try_create(NAME, NULL));
}

TEST_HARNESS_MAIN
