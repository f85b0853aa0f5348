// SPDX-License-Identifier: MIT
/*
 * A libFuzzer target: damage a sound shm map, then open it and use it. No call may crash, hang or
 * give an error that rowmap.h does not list. A map that passes its check must also behave.
 *
 * The input is a byte that picks the sound map, and then any number of struct wound.
 */
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "map/map.h"

#define MAX_ROWS 400
#define OLD_IDS 150 /* the sound maps have had these, and have lost every third */
#define IDS 300
#define MAX_PAGES 32
#define PHASES 4

struct wound {
	u8 page; /* half of all values are the control page, and the last cuts the file short */
	u8 how;
	uint16_t word;
	u32 value;
};

/* The pages of a file that have memory. */
struct specimen {
	u64 bytes;
	u32 count;
	u64 offsets[MAX_PAGES];
	u32 pages[MAX_PAGES][RM_PAGE / sizeof(u32)];
};

static struct specimen specimens[2 * PHASES];
static u64 ids[IDS];

static void preserve(struct specimen *s, const struct rowmap *map)
{
	int fd = map->port.fd;
	off_t offset = 0;

	s->bytes = map->table.bytes;
	for (; (offset = lseek(fd, offset, SEEK_DATA)) >= 0; offset += RM_PAGE) {
		assert(s->count < MAX_PAGES);
		s->offsets[s->count] = offset;
		memcpy(s->pages[s->count++], port_at(map->port.memory, offset), RM_PAGE);
	}
}

static void make_specimen(struct specimen *s, u32 layout, enum rm_phase phase)
{
	const struct rowmap_options opts = { .size = sizeof(opts),
					     .capacity = 200,
					     .max_rows = MAX_ROWS,
					     .seed = 1,
					     .flags = ROWMAP_HAS_GRACE,
					     .layout = layout };
	struct rowmap_request resize = { .op = ROWMAP_OP_RESIZE, .count = 250 };
	struct rowmap_request step = { .op = ROWMAP_OP_STEP };
	struct rowmap *map;
	s32 rows[OLD_IDS];
	char path[64];
	u32 i;

	snprintf(path, sizeof(path), "/dev/shm/fuzz-image-%d.rowmap", getpid());
	assert(!rowmap_create(path, &opts, &map) && !rowmap_destroy(path));
	assert(rowmap_assign(map, ids, OLD_IDS, rows) == OLD_IDS);
	for (i = 1; i < OLD_IDS; i += 3)
		assert(rowmap_erase(map, &ids[i], 1) == 1);
	assert(!rm_run(map, &resize));
	while (map->table.ctl->resize.phase != phase)
		assert(!rm_run(map, &step));
	/* One step copies all of so small a table. */
	assert(phase != RM_COPY || !rm_run(map, &step));
	preserve(s, map);
	rowmap_close(map);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	u32 i;

	(void)argc;
	(void)argv;
	for (i = 0; i < IDS; i++)
		ids[i] = i;
	for (i = 0; i < 2 * PHASES; i++)
		make_specimen(&specimens[i],
			      i < PHASES ? ROWMAP_LAYOUT_SEPARATE : ROWMAP_LAYOUT_PACKED,
			      i % PHASES);
	return 0;
}

static void inflict(struct specimen *s, struct wound wound)
{
	u32 page = wound.page < 128 ? 0 : wound.page % s->count;
	u32 words =
		(page ? RM_PAGE : offsetof(struct rm_control, signposts.posts[1])) / sizeof(u32);
	u32 *word = &s->pages[page][wound.word % words];

	if (wound.page == UINT8_MAX)
		s->bytes = wound.value % (s->bytes + 1);
	else if (wound.how % 4 == 0)
		*word = wound.value;
	else if (wound.how % 4 == 1)
		*word ^= 1U << wound.value % 32;
	else if (wound.how % 4 == 2)
		*word += (int8_t)wound.value;
	else
		memset(word, wound.value, (words - wound.word % words) * sizeof(u32));
}

static int make_file(const struct specimen *s)
{
	int fd = memfd_create("image", 0);
	u32 i;

	for (i = 0; i < s->count; i++)
		assert(pwrite(fd, s->pages[i], RM_PAGE, s->offsets[i]) == RM_PAGE);
	assert(!ftruncate(fd, s->bytes));
	return fd;
}

static struct rowmap *try_open(const char *path, int flags)
{
	struct rowmap *map;
	int err = rowmap_open(path, flags, &map);

	assert(!err || err == -EBADMSG || err == -EPROTONOSUPPORT || err == -EUCLEAN);
	return map;
}

static void read_all(struct rowmap *map)
{
	static const char *const versions[] = { "portable", "sse2", "neon", "avx2", "avx512" };
	struct rowmap_stats stats = { .struct_size = sizeof(stats) };
	u64 back[IDS];
	s32 rows[IDS];
	u32 i;

	for (i = 0; i < sizeof(versions) / sizeof(versions[0]); i++) {
		if (rowmap_set_simd(map, versions[i]))
			continue;
		/* A batch that mostly misses makes the next start by the tags. */
		assert(rowmap_lookup(map, ids, RM_FEW - 1, rows) < RM_FEW);
		assert(rowmap_lookup(map, ids, IDS, rows) <= IDS);
		assert(rowmap_lookup(map, ids, OLD_IDS, rows) <= OLD_IDS);
	}
	assert(rowmap_reverse(map, rows, IDS, back, NULL) <= IDS);
	assert(!rowmap_stat(map, &stats));
}

static void expect_rows(struct rowmap *map, const s32 *expected)
{
	bool taken[MAX_ROWS] = {};
	s32 rows[IDS];
	u32 i;

	assert(rowmap_lookup(map, ids, IDS, rows) == IDS);
	for (i = 0; i < IDS; i++) {
		assert(rows[i] == expected[i] && rows[i] < MAX_ROWS && !taken[rows[i]]);
		taken[rows[i]] = true;
	}
}

static void write_sound(struct rowmap *map)
{
	s32 before[IDS], rows[IDS];
	u32 i;

	/* Damage may look like a hold, too. */
	assert(!rowmap_release(map, ROWMAP_END_HOLD));
	rowmap_lookup(map, ids, IDS, before);
	assert(rowmap_assign(map, ids, IDS, rows) >= 0);
	for (i = 0; i < IDS; i++)
		assert(before[i] < 0 || before[i] == rows[i]);
	expect_rows(map, rows);
	assert(rowmap_erase(map, ids, IDS / 2) == IDS / 2);
	assert(rowmap_assign(map, ids, IDS, rows) == IDS / 2);
	assert(!rowmap_resize(map, MAX_ROWS));
	expect_rows(map, rows);
	assert(!rowmap_check(map, NULL));
}

/* Damage may also look like a seal, a replica's mark or a delta half applied. */
static bool refuses_writes(ssize_t ret)
{
	return ret == -EROFS || ret == -EREMOTE || ret == -EBUSY;
}

static void allow(ssize_t ret, int err)
{
	assert(ret >= 0 || ret == -EUCLEAN || ret == err || refuses_writes(ret));
}

static void write_damaged(struct rowmap *map)
{
	s32 rows[IDS];

	allow(rowmap_assign(map, ids, IDS, rows), -E2BIG);
	allow(rowmap_erase(map, ids, IDS / 2), 0);
	allow(rowmap_assign(map, ids, IDS, rows), -E2BIG);
	allow(rowmap_resize(map, MAX_ROWS), -ERANGE);
	allow(rowmap_check(map, NULL), 0);
}

/* A check sees little of a resize's target, so it counts only once that has become the table. */
static bool passes_check(struct rowmap *map)
{
	if (rowmap_check(map, NULL))
		return false;
	rm_finish_resize(map);
	return !rowmap_check(map, NULL);
}

static void use(const char *path)
{
	struct rowmap *map = try_open(path, O_RDONLY);

	if (!map)
		return;
	read_all(map);
	rowmap_close(map);

	map = try_open(path, O_RDWR);
	if (!map)
		return;
	if (passes_check(map) && !refuses_writes(rowmap_erase(map, &(u64){ IDS }, 1)))
		write_sound(map);
	else
		write_damaged(map);
	read_all(map);
	rowmap_close(map);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static struct specimen specimen;
	struct wound wound;
	char path[32];
	size_t at;
	int fd;

	specimen = specimens[size ? data[0] % (2 * PHASES) : 0];
	for (at = 1; at + sizeof(wound) <= size; at += sizeof(wound)) {
		memcpy(&wound, data + at, sizeof(wound));
		inflict(&specimen, wound);
	}
	fd = make_file(&specimen);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	use(path);
	close(fd);
	return 0;
}
