// SPDX-License-Identifier: MIT
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/table/table.h"
#include "support.h"

#define RANGE_BATCH 4096

static char shm_dir[] = "/dev/shm/rowmap-test.XXXXXX";
static char kernel_dir[] = "/dev/rowmap/rowmap-test.XXXXXX";
static uint64_t random_state;

void give_up(const char *file, int line, const char *condition)
{
	fprintf(stderr, "# %s:%d: required %s (errno: %m)\n", file, line, condition);
	abort();
}

bool on_module(void)
{
	const char *backend = getenv("ROWMAP_TEST_BACKEND");

	return backend && !strcmp(backend, "kernel");
}

size_t scaled(size_t n)
{
	return on_module() || getenv("ROWMAP_TEST_EMULATED") ? n / 8 : n;
}

static int remove_below_top(const char *path, const struct stat *st, int type, struct FTW *where)
{
	(void)st, (void)type;
	return where->level ? remove(path) : 0;
}

static void empty_test_dirs(void)
{
	REQUIRE(!nftw(shm_dir, remove_below_top, 8, FTW_DEPTH | FTW_PHYS));
	REQUIRE(!on_module() || !nftw(kernel_dir, remove_below_top, 8, FTW_DEPTH | FTW_PHYS));
}

static void remove_test_dirs(void)
{
	empty_test_dirs();
	REQUIRE(!rmdir(shm_dir));
	REQUIRE(!on_module() || !rmdir(kernel_dir));
}

void make_test_dirs(void)
{
	REQUIRE(mkdtemp(shm_dir));
	REQUIRE(!on_module() || mkdtemp(kernel_dir));
	atexit(remove_test_dirs);
}

void start_afresh(void)
{
	const char *seed = getenv("ROWMAP_TEST_SEED");

	empty_test_dirs();
	REQUIRE(!setenv("ROWMAP_DIR", on_module() ? kernel_dir : shm_dir, 1));
	random_state = seed ? strtoull(seed, NULL, 0) << 32 : 0;
}

void use_shm(void)
{
	REQUIRE(!setenv("ROWMAP_DIR", shm_dir, 1));
}

const char *path_of(const char *name)
{
	static char path[ROWMAP_MAX_PATH];

	snprintf(path, sizeof(path), "%s/%s.rowmap", getenv("ROWMAP_DIR"), name);
	return path;
}

/* Each step can be undone and keeps 0 in place, so distinct inputs stay distinct. */
uint64_t nth_id(uint64_t n)
{
	uint64_t x = (n + 1) * 0x9e3779b97f4a7c15ULL;

	x = (x ^ x >> 29) * 0xd6e8feb86659fd93ULL;
	return x ^ x >> 31;
}

uint64_t random_u64(void)
{
	return nth_id(1ULL << 63 | random_state++);
}

uint64_t random_below(uint64_t n)
{
	return random_u64() % n;
}

uint64_t *nth_ids(uint64_t first, size_t n)
{
	uint64_t *ids = shared_memory(n * sizeof(*ids));

	for (size_t i = 0; i < n; i++)
		ids[i] = nth_id(first + i);
	return ids;
}

uint64_t *colliding_ids(uint64_t seed, size_t n)
{
	uint64_t *ids = shared_memory(n * sizeof(*ids));
	size_t found = 0;

	for (uint64_t id = 1ULL << 40; found < n; id++)
		if (rm_hash(seed, id) >> 52 == 0xfff)
			ids[found++] = id;
	return ids;
}

void *shared_memory(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED);
	return memory;
}

int32_t *new_rows(size_t n)
{
	return shared_memory(n * sizeof(int32_t));
}

size_t count_ascending(const int32_t *rows, size_t n, size_t first)
{
	size_t count = 0;

	for (size_t i = 0; i < n; i++)
		count += (size_t)rows[i] == first + i;
	return count;
}

size_t count_equal(const int32_t *rows, size_t n, int32_t row)
{
	size_t count = 0;

	for (size_t i = 0; i < n; i++)
		count += rows[i] == row;
	return count;
}

/* For REQUIRE(), which prints errno. */
static bool succeeded(int err)
{
	errno = -err;
	return !err;
}

struct rowmap *create_map(const char *name, const struct rowmap_options *opts)
{
	struct rowmap *map;

	REQUIRE(succeeded(rowmap_create(name, opts, &map)));
	return map;
}

struct rowmap *open_map(const char *name, int flags)
{
	struct rowmap *map;

	REQUIRE(succeeded(rowmap_open(name, flags, &map)));
	return map;
}

int try_create(const char *name, const struct rowmap_options *opts)
{
	struct rowmap *map;
	int err = rowmap_create(name, opts, &map);

	rowmap_close(map);
	return err;
}

int try_open(const char *name, int flags)
{
	struct rowmap *map;
	int err = rowmap_open(name, flags, &map);

	rowmap_close(map);
	return err;
}

struct rowmap_stats stats_of(struct rowmap *map)
{
	struct rowmap_stats stats = { .struct_size = sizeof(stats) };

	REQUIRE(succeeded(rowmap_stat(map, &stats)));
	return stats;
}

struct rowmap_report report_of(struct rowmap *map)
{
	struct rowmap_report report = { .struct_size = sizeof(report) };
	int verdict = rowmap_check(map, &report);

	REQUIRE(verdict == -EUCLEAN || succeeded(verdict));
	return report;
}

int32_t row_of(struct rowmap *map, uint64_t id)
{
	int32_t row;

	rowmap_lookup(map, &id, 1, &row);
	return row;
}

int32_t assign_one(struct rowmap *map, uint64_t id)
{
	int32_t row;
	ssize_t added = rowmap_assign(map, &id, 1, &row);

	return added < 0 ? added : row;
}

typedef ssize_t (*batch_fn)(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows);

static ssize_t on_range(batch_fn call, struct rowmap *map, uint64_t first, size_t n)
{
	uint64_t ids[RANGE_BATCH];
	int32_t rows[RANGE_BATCH];
	ssize_t total = 0;

	for (size_t done = 0; done < n; done += RANGE_BATCH) {
		size_t count = min_t(size_t, n - done, RANGE_BATCH);
		ssize_t ret;

		for (size_t i = 0; i < count; i++)
			ids[i] = nth_id(first + done + i);
		ret = call(map, ids, count, rows);
		if (ret < 0)
			return ret;
		total += ret;
	}
	return total;
}

ssize_t assign_range(struct rowmap *map, uint64_t first, size_t n)
{
	return on_range(rowmap_assign, map, first, n);
}

static ssize_t erase_batch(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows)
{
	(void)rows;
	return rowmap_erase(map, ids, n);
}

ssize_t erase_range(struct rowmap *map, uint64_t first, size_t n)
{
	return on_range(erase_batch, map, first, n);
}

static ssize_t count_batch(struct rowmap *map, const uint64_t *ids, size_t n, int32_t *rows)
{
	ssize_t count = 0;

	rowmap_lookup(map, ids, n, rows);
	for (size_t i = 0; i < n; i++)
		count += rows[i] >= 0 && nth_id(rows[i]) == ids[i];
	return count;
}

size_t count_in_place(struct rowmap *map, uint64_t first, size_t n)
{
	return on_range(count_batch, map, first, n);
}

static int count_down(void *steps, uint64_t done, uint64_t total)
{
	(void)done, (void)total;
	return !--*(unsigned int *)steps;
}

bool begin_resize(struct rowmap *map, uint64_t capacity, unsigned int steps)
{
	int err = rowmap_resize_progress(map, capacity, count_down, &steps);

	REQUIRE(err == -ECANCELED || succeeded(err));
	return stats_of(map).resizing;
}

const char *next_simd(struct rowmap *map, int *cursor)
{
	static const char *const names[] = { "portable", "neon", "sse2", "avx2", "avx512", NULL };

	while (names[*cursor])
		if (!rowmap_set_simd(map, names[(*cursor)++]))
			return names[*cursor - 1];
	return NULL;
}

pid_t spawn(void)
{
	pid_t child = fork();

	REQUIRE(child >= 0);
	REQUIRE(child || !prctl(PR_SET_PDEATHSIG, SIGKILL));
	return child;
}

int await(pid_t child)
{
	int status;

	REQUIRE(waitpid(child, &status, 0) == child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

int kill_and_await(pid_t child)
{
	REQUIRE(!kill(child, SIGKILL));
	return await(child);
}

void await_count(const uint64_t *counter, uint64_t value)
{
	while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) < value)
		usleep(100);
}

void count_up(uint64_t *counter)
{
	__atomic_add_fetch(counter, 1, __ATOMIC_RELEASE);
}

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);

bool has_leaked(void)
{
	return __lsan_do_recoverable_leak_check && __lsan_do_recoverable_leak_check();
}
