/* SPDX-License-Identifier: MIT */
/* What the C tests share. A helper that cannot do its job ends the test, saying why. */
#ifndef ROWMAP_TESTS_SUPPORT_H
#define ROWMAP_TESTS_SUPPORT_H

#include <rowmap.h>
#include <stdbool.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* For what a test needs, as opposed to what it tests. Works in any process and any thread. */
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void give_up(const char *file, int line, const char *condition);

/* The backend under test, and its folder */

bool on_module(void);
/* @n, or a share of it where the processor is emulated. */
size_t scaled(size_t n);

/* Make the program's folders, on shm and on the module if that is under test, until it exits. */
void make_test_dirs(void);
/* Empty them, point ROWMAP_DIR at that of the backend under test, and restart the random numbers. */
void start_afresh(void);
/* Point ROWMAP_DIR at the folder on shm, whichever backend is under test. */
void use_shm(void);
/* The file of a map in ROWMAP_DIR. Good until the next call. */
const char *path_of(const char *name);

/* Numbers. They repeat from run to run; ROWMAP_TEST_SEED picks others. */

uint64_t random_u64(void);
uint64_t random_below(uint64_t n);
/* An endless list of ids that look random, and are distinct. None is 0. */
uint64_t nth_id(uint64_t n);
uint64_t *nth_ids(uint64_t first, size_t n);
/* Distinct ids whose home, under @seed, is in the last 1/4096 of a table: their probes wrap. */
uint64_t *colliding_ids(uint64_t seed, size_t n);

/* Zeroed memory that children share, and that lasts until the test ends. */
void *shared_memory(size_t bytes);
int32_t *new_rows(size_t n);
/* For how many i rows[i] is @first + i. */
size_t count_ascending(const int32_t *rows, size_t n, size_t first);
/* How many of @rows are @row. */
size_t count_equal(const int32_t *rows, size_t n, int32_t row);

/* Maps */

#define OPTIONS(...) \
	(&(struct rowmap_options){ .size = sizeof(struct rowmap_options), __VA_ARGS__ })
#define RING_OPTIONS(...) \
	(&(struct rowmap_ring_options){ .size = sizeof(struct rowmap_ring_options), __VA_ARGS__ })

struct rowmap *create_map(const char *name, const struct rowmap_options *opts);
struct rowmap *open_map(const char *name, int flags);
/* What rowmap_create() and rowmap_open() return. No handle stays open. */
int try_create(const char *name, const struct rowmap_options *opts);
int try_open(const char *name, int flags);
struct rowmap_stats stats_of(struct rowmap *map);
/* The report of a check, whatever its verdict. */
struct rowmap_report report_of(struct rowmap *map);

int32_t row_of(struct rowmap *map, uint64_t id);
/* Returns the row, or the error. */
int32_t assign_one(struct rowmap *map, uint64_t id);
/* Assign or erase nth_id(first) and the @n - 1 after it. Return as the library's calls do. */
ssize_t assign_range(struct rowmap *map, uint64_t first, size_t n);
ssize_t erase_range(struct rowmap *map, uint64_t first, size_t n);
/* For how many i of that range nth_id(i) has row i. */
size_t count_in_place(struct rowmap *map, uint64_t first, size_t n);

/* Leave a resize to @capacity under way, after @steps of its steps. False if it needs no more. */
bool begin_resize(struct rowmap *map, uint64_t capacity, unsigned int steps);

/* Make @map run its next version of the lookup, and return the name; NULL after the last. */
const char *next_simd(struct rowmap *map, int *cursor);

/* Processes */

/* fork(), with a child that dies with its parent. It must end with _exit(). */
pid_t spawn(void);
/* The child's exit status, or minus the signal that killed it. */
int await(pid_t child);
int kill_and_await(pid_t child);
/* Wait for another process to make a counter in shared memory reach @value. */
void await_count(const uint64_t *counter, uint64_t value);
void count_up(uint64_t *counter);

uint64_t now_ms(void);
/* Under LeakSanitizer, whether memory is lost. Tests end with _exit(), which does not look. */
bool has_leaked(void);

#endif
