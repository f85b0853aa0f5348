// SPDX-License-Identifier: GPL-2.0-only
/* A map as a file: its name, its options, who may open it, and what is not one. */
#include <sys/stat.h>

#include "support/harness.h"

#include "core/image/image.h"

/* The error is @err, and its text has @cause. */
#define EXPECT_ERROR(err, cause, call)                                 \
	do {                                                           \
		EXPECT_EQ(-(err), call);                               \
		EXPECT_TRUE(!!strstr(rowmap_strerror(-(err)), cause)); \
	} while (0)

MAP_FIXTURE(file);

TEST_F(file, a_bad_name_is_refused)
{
	const char *const names[] = { "", ".", "..", "a\nb", "a\x7f" };
	char name[2 * ROWMAP_MAX_PATH] = "";

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		EXPECT_ERROR(EILSEQ, "name", try_create(names[i], NULL));
		EXPECT_EQ(-EILSEQ, try_open(names[i], O_RDONLY));
		EXPECT_EQ(-EILSEQ, rowmap_destroy(names[i]));
	}
	memset(name, 'n', ROWMAP_MAX_NAME);
	EXPECT_EQ(0, try_create(name, NULL));
	name[ROWMAP_MAX_NAME] = 'n';
	EXPECT_ERROR(ENAMETOOLONG, "too long", try_create(name, NULL));
	memset(name, '/', sizeof(name) - 1);
	EXPECT_EQ(-ENAMETOOLONG, try_open(name, O_RDONLY));
}

TEST_F(file, opening_never_creates_and_creating_never_replaces)
{
	EXPECT_ERROR(ENOENT, "no such map", try_open("m", O_RDWR));
	EXPECT_EQ(-EINVAL, try_open("m", O_RDWR | O_CREAT));
	EXPECT_EQ(-ENOENT, rowmap_destroy("m"));
	self->map = create_map("m", NULL);
	EXPECT_EQ(0, assign_one(self->map, 7));
	EXPECT_ERROR(EEXIST, "already exists", try_create("m", NULL));
	rowmap_close(self->map);
	self->map = open_map(path_of("m"), O_RDONLY);
	EXPECT_EQ(0, row_of(self->map, 7));
}

TEST_F(file, of_racing_creators_one_wins_and_all_find_its_map_whole)
{
	uint64_t *started = shared_memory(2 * sizeof(uint64_t)), *winners = started + 1;
	pid_t children[4];

	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		children[i] = spawn();
		if (children[i])
			continue;
		count_up(started);
		await_count(started, ARRAY_SIZE(children));
		if (!try_create("m", OPTIONS(.capacity = 100000)))
			count_up(winners);
		_exit(assign_one(open_map("m", O_RDWR), i) < 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		EXPECT_EQ(0, await(children[i]));
	}
	EXPECT_EQ(1, *winners);
	self->map = open_map("m", O_RDONLY);
	EXPECT_EQ(ARRAY_SIZE(children), stats_of(self->map).size);
}

TEST_F(file, handles_outlive_a_destroy_or_a_rename_over_their_map)
{
	char old_path[ROWMAP_MAX_PATH];
	struct rowmap *second;

	self->map = create_map("m", NULL);
	EXPECT_EQ(0, rowmap_destroy("m"));
	EXPECT_EQ(-ENOENT, try_open("m", O_RDONLY));
	EXPECT_EQ(5000, assign_range(self->map, 0, 5000));
	second = create_map("m", NULL);
	EXPECT_EQ(5000, count_in_place(self->map, 0, 5000));
	EXPECT_EQ(0, count_in_place(second, 0, 5000));

	EXPECT_EQ(0, try_create("new", NULL));
	EXPECT_EQ(0, rowmap_path("m", ROWMAP_BACKEND_AUTO, old_path));
	EXPECT_EQ(0, rename(path_of("new"), old_path));
	EXPECT_EQ(-ESTALE, assign_one(second, 7));
	rowmap_close(second);
	second = open_map("m", O_RDONLY);
	EXPECT_EQ(-1, row_of(second, 7));
	rowmap_close(second);
}

TEST_F(file, options_are_stored_or_refused)
{
	struct rowmap_stats stats;

	EXPECT_EQ(-EINVAL, try_create("m", OPTIONS(.max_rows = 1ULL << 31)));
	EXPECT_EQ(-EINVAL, try_create("m", OPTIONS(.flags = 1U << 31)));
	EXPECT_EQ(-EINVAL, try_create("m", OPTIONS(.keys = 99)));
	EXPECT_EQ(-EINVAL, try_create("m", OPTIONS(.backend = 99)));
	EXPECT_EQ(-EINVAL, try_create("m", OPTIONS(.layout = 99)));
	EXPECT_EQ(-EINVAL, try_create("m", OPTIONS(.mode = 04644)));
	EXPECT_EQ(-EINVAL, try_create("m", OPTIONS(.grace_ms = ROWMAP_MAX_GRACE_MS + 1)));

	EXPECT_EQ(0, try_create("m", OPTIONS(.capacity = UINT64_MAX, .max_rows = 500, .mode = 0662,
					     .flags = ROWMAP_HAS_SEED | ROWMAP_HAS_GRACE,
					     .keys = ROWMAP_KEYS_HEX)));
	self->map = open_map("m", O_RDONLY);
	stats = stats_of(self->map);
	EXPECT_EQ(500, stats.capacity);
	EXPECT_EQ(500, stats.max_rows);
	EXPECT_EQ(0662, stats.mode);
	EXPECT_EQ(0, stats.seed);
	EXPECT_EQ(0, stats.grace_ms);
	EXPECT_EQ(ROWMAP_KEYS_HEX, stats.keys);
	EXPECT_EQ(on_module() ? ROWMAP_BACKEND_KERNEL : ROWMAP_BACKEND_SHM, stats.backend);
	EXPECT_STREQ(path_of("m"), stats.path);
}

TEST_F(file, each_map_has_a_seed_and_a_uuid_of_its_own)
{
	struct rowmap *other = create_map("other", NULL);
	struct rowmap_stats a, b = stats_of(other);

	self->map = create_map("m", NULL);
	a = stats_of(self->map);
	EXPECT_NE(a.seed, b.seed);
	EXPECT_NE(0, memcmp(a.uuid, b.uuid, sizeof(a.uuid)));
	rowmap_close(other);
}

TEST_F(file, structs_of_older_and_newer_programs_are_understood)
{
	struct {
		struct rowmap_options known;
		uint64_t unknown;
	} opts = { { .size = sizeof(opts), .capacity = 77, .max_rows = 5 }, 1 };
	struct rowmap_stats stats = { .struct_size = offsetof(struct rowmap_stats, max_rows) };

	EXPECT_EQ(-EINVAL, try_create("newer", &opts.known));
	opts.unknown = 0;
	EXPECT_EQ(0, try_create("newer", &opts.known));
	opts.known.size = 0;
	EXPECT_EQ(-EINVAL, try_create("m", &opts.known));

	opts.known.size = offsetof(struct rowmap_options, max_rows);
	self->map = create_map("m", &opts.known);
	EXPECT_EQ(0, rowmap_stat(self->map, &stats));
	EXPECT_EQ(77, stats.capacity);
	EXPECT_EQ(0, stats.max_rows);
}

/* The layout that a map has, as a program with stats of @size reads it. Closes the map. */
static uint32_t layout_of(struct rowmap *map, size_t size)
{
	struct rowmap_stats stats = { .struct_size = size };

	REQUIRE(!rowmap_stat(map, &stats));
	rowmap_close(map);
	REQUIRE(!rowmap_destroy("m"));
	return stats.layout;
}

TEST_F(file, the_default_layout_is_packed)
{
	const size_t now = sizeof(struct rowmap_stats);
	struct rowmap_load_options load = { .size = sizeof(load) };
	struct rowmap *map = create_map("saved", NULL);
	int fd = memfd_create("snapshot", 0);

	ASSERT_EQ(0, rowmap_save_fd(map, fd, NULL, NULL));
	rowmap_close(map);
	ASSERT_EQ(0, rowmap_create("m", NULL, &map));
	EXPECT_EQ(ROWMAP_LAYOUT_PACKED, layout_of(map, now));
	EXPECT_EQ(ROWMAP_LAYOUT_SEPARATE,
		  layout_of(create_map("m", OPTIONS(.layout = ROWMAP_LAYOUT_SEPARATE)), now));

	ASSERT_EQ(0, rowmap_load_fd("m", fd, NULL, &map));
	EXPECT_EQ(ROWMAP_LAYOUT_PACKED, layout_of(map, now));
	ASSERT_EQ(0, rowmap_load_fd("m", fd, &load, &map));
	EXPECT_EQ(ROWMAP_LAYOUT_PACKED, layout_of(map, now));
}

TEST_F(file, the_filesystem_must_suit_the_backend)
{
	EXPECT_ERROR(EMEDIUMTYPE, "filesystem", try_create("/proc/m", NULL));
	if (on_module()) {
		EXPECT_EQ(-EMEDIUMTYPE, try_create("m", OPTIONS(.backend = ROWMAP_BACKEND_SHM)));
		use_shm();
		EXPECT_EQ(-EMEDIUMTYPE, try_create("m", OPTIONS(.backend = ROWMAP_BACKEND_KERNEL)));
	}
}

TEST_F(file, the_mode_decides_what_another_user_may_do)
{
	if (geteuid())
		SKIP(return, "only root can become another user");
	EXPECT_EQ(0, try_create("private", OPTIONS(.mode = 0600)));
	EXPECT_EQ(0, try_create("readable", OPTIONS(.mode = 0644)));
	self->map = create_map("shared", OPTIONS(.mode = 0666));
	ASSERT_EQ(0, chmod(getenv("ROWMAP_DIR"), 0755));
	IN_CHILD {
		become_nobody();
		EXPECT_ERROR(EACCES, "denied", try_open("private", O_RDONLY));
		EXPECT_EQ(0, try_open("readable", O_RDONLY));
		EXPECT_EQ(-EACCES, try_open("readable", O_RDWR));
		EXPECT_EQ(-EPERM, ERROR_OF(chmod(path_of("readable"), 0666)));
		EXPECT_EQ(-EACCES, try_create("mine", NULL));
		EXPECT_EQ(-EACCES, rowmap_destroy("shared"));
		EXPECT_EQ(5000, assign_range(open_map("shared", O_RDWR), 0, 5000));
	}
	EXPECT_EQ(5000, count_in_place(self->map, 0, 5000));
}

/* The module's files cannot be forged, so these are on shm. */

TEST_F(file, what_is_no_map_is_refused_and_left_alone)
{
	const char *const names[] = { "empty", "text", "fifo", "folder" };

	use_shm();
	close(creat(path_of("empty"), 0600));
	close(creat(path_of("text"), 0600));
	ASSERT_EQ(0, write_text(path_of("text"), "precious\n"));
	ASSERT_EQ(0, mkfifo(path_of("fifo"), 0600));
	ASSERT_EQ(0, mkdir(path_of("folder"), 0700));
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		EXPECT_ERROR(EBADMSG, "not a rowmap map", try_open(names[i], O_RDONLY));
		EXPECT_EQ(-EBADMSG, try_open(names[i], O_RDWR));
		EXPECT_EQ(-EBADMSG, rowmap_destroy(names[i]));
		EXPECT_EQ(0, access(path_of(names[i]), F_OK));
	}
}

/* Make a map on shm, and flip the top bit of the 32-bit member at @offset of its control page. */
static void create_altered(const char *name, size_t offset)
{
	uint32_t word;
	int fd;

	use_shm();
	REQUIRE(!try_create(name, NULL));
	fd = open(path_of(name), O_RDWR);
	REQUIRE(pread(fd, &word, sizeof(word), offset) == sizeof(word));
	word ^= 1U << 31;
	REQUIRE(pwrite(fd, &word, sizeof(word), offset) == sizeof(word));
	close(fd);
}

TEST_F(file, another_layout_version_or_feature_is_refused)
{
	create_altered("version", offsetof(struct rm_control, header.layout_version));
	EXPECT_ERROR(EPROTONOSUPPORT, "layout version", try_open("version", O_RDONLY));
	EXPECT_EQ(0, rowmap_destroy("version"));
	create_altered("read", offsetof(struct rm_control, header.read_features));
	EXPECT_EQ(-EPROTONOSUPPORT, try_open("read", O_RDONLY));
	create_altered("write", offsetof(struct rm_control, header.write_features));
	EXPECT_EQ(-EPROTONOSUPPORT, try_open("write", O_RDWR));
}

TEST_F(file, a_damaged_or_truncated_map_is_refused)
{
	create_altered("seed", offsetof(struct rm_control, header.config.seed));
	EXPECT_ERROR(EUCLEAN, "damaged", try_open("seed", O_RDONLY));
	EXPECT_EQ(0, rowmap_destroy("seed"));
	EXPECT_EQ(0, try_create("short", NULL));
	ASSERT_EQ(0, truncate(path_of("short"), 4 * MIB));
	EXPECT_EQ(-EUCLEAN, try_open("short", O_RDONLY));
}

MAP_TEST_MAIN
