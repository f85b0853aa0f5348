// SPDX-License-Identifier: GPL-2.0-only
/* Atomic output and replacement, with and without O_TMPFILE. A killed process leaves no file. */
#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "support/harness.h"

MAP_FIXTURE(output);
FIXTURE_VARIANT(output)
{
	bool has_tmpfile;
};
FIXTURE_VARIANT_ADD(output, tmpfile){ true };
FIXTURE_VARIANT_ADD(output, no_tmpfile){ false };

#define INSTALL_FILTER(...)                                                                 \
	do {                                                                                \
		struct sock_filter filter[] = { __VA_ARGS__ };                              \
		struct sock_fprog program = { sizeof(filter) / sizeof(filter[0]), filter }; \
                                                                                            \
		REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));                           \
		REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));             \
	} while (0)
#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))

static void disable_tmpfile(void)
{
	INSTALL_FILTER(LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
		       LOAD(args[2]),
		       BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_TMPFILE & ~O_DIRECTORY, 0, 1),
		       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
		       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
}

static void trap_syscall(int number)
{
	INSTALL_FILTER(LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
}

static void stop_process(int signal_number)
{
	(void)signal_number;
	raise(SIGSTOP);
}

/* Returns 0 in a child that stops just before it renames a file, and then its pid in the parent. */
static pid_t spawn_until_rename(void)
{
	const pid_t child = spawn();
	int status;

	if (child) {
		REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
		return child;
	}
	signal(SIGSYS, stop_process);
#ifdef SYS_rename
	trap_syscall(SYS_rename);
#endif
	trap_syscall(SYS_renameat);
	return 0;
}

static int is_temporary(const struct dirent *entry)
{
	return entry->d_name[0] == '.' ? entry->d_name[1] == 'r' : !strchr("ms", entry->d_name[0]);
}

/* The tests' own names start with m or s. */
static int count_temporary_files(void)
{
	struct dirent **entries;
	const int count = scandir(getenv("ROWMAP_DIR"), &entries, is_temporary, NULL);

	REQUIRE(count >= 0);
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
	return count;
}

/* Make a map with one id on the backend under test, and change to a directory for files. */
static struct rowmap *set_up(bool has_tmpfile)
{
	struct rowmap *map = create_map("m", NULL);

	REQUIRE(assign_one(map, 7) == 0);
	use_shm();
	REQUIRE(!chdir(getenv("ROWMAP_DIR")));
	if (!has_tmpfile)
		disable_tmpfile();
	return map;
}

static struct rowmap_snapshot inspect_file(const char *path)
{
	struct rowmap_snapshot info = { .struct_size = sizeof(info) };

	REQUIRE(!rowmap_inspect(path, &info));
	return info;
}

static int save_delta(struct rowmap *map, const char *path, struct rowmap_snapshot since)
{
	const struct rowmap_save_options options = { .size = sizeof(options), .since = &since };

	return rowmap_save(map, path, &options, NULL);
}

static int kill_process(void *arg, uint64_t done, uint64_t total)
{
	(void)arg, (void)done, (void)total;
	return raise(SIGKILL);
}

TEST_F(output, appears_only_at_commit)
{
	struct rowmap_output *output;
	struct stat st;
	int fd;

	self->map = set_up(variant->has_tmpfile);
	fd = rowmap_output_open(self->map, "s", 0640, &output);
	ASSERT_EQ(3, write(fd, "abc", 3));
	EXPECT_EQ(-ENOENT, ERROR_OF(stat("s", &st)));
	/* Another writer's cleanup leaves a file that is still in use. */
	EXPECT_EQ(0, rowmap_save(self->map, "snapshot", NULL, NULL));
	EXPECT_EQ(0, rowmap_output_commit(output));

	fd = rowmap_output_open(self->map, "s", 0, &output);
	ASSERT_EQ(1, write(fd, "x", 1));
	rowmap_output_discard(output);
	ASSERT_EQ(0, stat("s", &st));
	EXPECT_EQ(3, st.st_size);
	EXPECT_EQ(0640, st.st_mode & 07777);
	EXPECT_EQ(0, count_temporary_files());
	EXPECT_EQ(-EINVAL, rowmap_output_open(self->map, "s", 04644, &output));
}

TEST_F(output, does_not_replace_a_map_that_takes_the_name_meanwhile)
{
	struct rowmap_output *output;

	self->map = set_up(variant->has_tmpfile);
	ASSERT_LE(0, rowmap_output_open(self->map, "second.rowmap", 0, &output));
	ASSERT_EQ(0, try_create("second", NULL));
	EXPECT_EQ(-EEXIST, rowmap_output_commit(output));
	EXPECT_EQ(0, try_open("second", O_RDONLY));
	EXPECT_EQ(0, count_temporary_files());
}

TEST_F(output, of_a_save_killed_while_writing_is_removed)
{
	const struct rowmap_save_options options = { .size = sizeof(options),
						     .progress = kill_process };
	pid_t child;

	self->map = set_up(variant->has_tmpfile);
	child = spawn();
	if (!child)
		_exit(-rowmap_save(self->map, "snapshot", &options, NULL));
	ASSERT_EQ(-SIGKILL, await(child));
	EXPECT_EQ(!variant->has_tmpfile, count_temporary_files());
	EXPECT_EQ(0, rowmap_save(self->map, "snapshot", NULL, NULL));
	EXPECT_EQ(0, count_temporary_files());
}

TEST_F(output, of_a_save_killed_before_the_rename_is_removed)
{
	pid_t child;

	self->map = set_up(variant->has_tmpfile);
	ASSERT_EQ(0, rowmap_save(self->map, "snapshot", NULL, NULL));
	assign_one(self->map, 9);
	child = spawn_until_rename();
	if (!child)
		_exit(-rowmap_save(self->map, "snapshot", NULL, NULL));
	EXPECT_EQ(0, rowmap_save(self->map, "second", NULL, NULL));
	EXPECT_EQ(1, count_temporary_files());
	kill_and_await(child);
	EXPECT_EQ(0, rowmap_save(self->map, "second", NULL, NULL));
	EXPECT_EQ(0, count_temporary_files());
	EXPECT_EQ(1, inspect_file("snapshot").size);
}

TEST_F(output, of_a_map_replacement_killed_before_the_rename_is_removed)
{
	pid_t child;

	if (!variant->has_tmpfile) {
		use_shm();
		disable_tmpfile();
	}
	self->map = create_map("m", NULL);
	child = spawn_until_rename();
	if (!child)
		_exit(-rowmap_link(create_map("m", OPTIONS(.flags = ROWMAP_UNNAMED)),
				   ROWMAP_REPLACE));
	EXPECT_EQ(0, try_create("second", NULL));
	EXPECT_EQ(1, count_temporary_files());
	kill_and_await(child);
	EXPECT_EQ(0, rowmap_destroy("second"));
	EXPECT_EQ(0, count_temporary_files());
	EXPECT_EQ(0, rowmap_stale(self->map));
}

TEST_F(output, of_a_delta_never_replaces_a_file_of_its_chain)
{
	self->map = set_up(variant->has_tmpfile);
	ASSERT_EQ(0, rowmap_save(self->map, "s0", NULL, NULL));
	EXPECT_EQ(-EEXIST, save_delta(self->map, "s0", inspect_file("s0")));
	ASSERT_EQ(0, save_delta(self->map, "s1", inspect_file("s0")));
	EXPECT_EQ(-EEXIST, save_delta(self->map, "s0", inspect_file("s1")));
	EXPECT_TRUE(!!strstr(rowmap_cause(-EEXIST), "an earlier file of its chain"));
	EXPECT_EQ(0, inspect_file("s0").base_sequence);
}

MAP_TEST_MAIN
