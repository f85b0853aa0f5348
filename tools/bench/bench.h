/* SPDX-License-Identifier: MIT */
/*
 * What suites are built from. A suite is a file in suites/ and a line in main.c's table.
 * Any failure, and any wrong answer, ends the benchmark with a message and status 1.
 */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <err.h>
#include <math.h>
#include <pthread.h>
#include <rowmap.h>

#include "contender.h"
#include "measure.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define BIT(n) (1U << (n))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))

/* The sizes at which targets are set. */
#define TINY 20000
#define SMALL 1000000
#define LARGE 25000000
#define VAST 100000000

#define LONG_BATCH 1024 /* targets are set at this batch, and at BLOCK */
#define MAX_ROUNDS 99
#define MAX_LIST 20

/* Slow peers come last, so that they are the ones to wait when memory is short. */
enum who {
	ROWMAP, /* with default options */
	SEPARATE,
	AVX512,
	MODULE,
	MODULE_SEPARATE,
	ONE_LINE,
	ABSEIL,
	BOOST,
	DPDK,
	CUCKOO,
	STD,
	CONTENDERS
};

#define LAYOUTS (BIT(ROWMAP) | BIT(SEPARATE))
#define LIBRARY (LAYOUTS | BIT(AVX512))
#define MODULES (BIT(MODULE) | BIT(MODULE_SEPARATE))
#define SLOW_PEERS (BIT(CUCKOO) | BIT(STD))
#define PEERS (BIT(CONTENDERS) - BIT(ABSEIL))

#define for_each_who(who, set)                                   \
	for (enum who who = ROWMAP; (who) < CONTENDERS; (who)++) \
		if ((set)&BIT(who))

/* main.c */

struct list {
	uint64_t values[MAX_LIST];
	size_t n;
};

struct options {
	unsigned int contenders; /* this and the next are sets of BIT()s */
	unsigned int workloads;
	bool named; /* the user chose the contenders, so none is excused from anything */
	struct list batches; /* empty: each suite's own choice */
	unsigned int rounds; /* counted, after one that is discarded */
	unsigned int costly_rounds; /* the same, where each builds a large table */
	double seconds; /* of one measurement */
	const char *simd; /* NULL for the best */
};

extern struct options options;

/* suites/: each is called once for each size. */

void lookup_suite(uint64_t n);
void patterns_suite(uint64_t n);
void assign_suite(uint64_t n);
void known_suite(uint64_t n);
void evict_suite(uint64_t n);
void processes_suite(uint64_t n);
void growth_suite(uint64_t n);
void memory_suite(uint64_t n);

/* table.c */

extern const struct contender *const contenders[CONTENDERS]; /* NULL if it was not built */
extern const char *const contender_keys[CONTENDERS];
extern const char *const contender_names[CONTENDERS];

struct table {
	const char *name;
	const struct contender *kind;
	void *impl;
};

struct footprint {
	double bytes;
	double huge_bytes;
};

/* The chosen contenders that have any of @traits. */
unsigned int having(unsigned int traits);

/* The chosen contenders among @set. Those in @excused run only if the user named them. */
unsigned int runners(unsigned int set, unsigned int excused);

/* For a suite that times the library alone: the first of LIBRARY that was chosen. */
enum who subject(void);

/* The batches that the user chose, or else those at which targets are set. */
const struct list *chosen_batches(void);

/* How a table of @n ids is created for lookups. */
struct table_spec lookup_spec(enum who who, uint64_t n);

struct table table_create(enum who who, struct table_spec spec);
void table_destroy(struct table *table);

/* Store the first @n ids and finish any resize. Returns the seconds that this took. */
double table_fill(struct table *table, enum pattern pattern, uint64_t n);

/* Create a table of @n random ids, and measure its memory if @footprint is not NULL. */
struct table table_build(enum who who, struct table_spec spec, uint64_t n,
			 struct footprint *footprint);

struct lane {
	const struct table *table;
	struct stream *stream;
	size_t batch;
	bool assign; /* the stream's ids, which are present, instead of looking them up */
	double rate;
};

/* Million ids a second, in one measurement. */
double lane_rate(const struct lane *lane, double seconds);
/* Time the lanes in turn, round after round, and store their median rates. */
void race(struct lane *lanes, size_t n);

/* For a measurement that builds a table of @n ids each time. Round 0, if it is run, is discarded. */
unsigned int first_round(uint64_t n);
unsigned int costly_rounds(uint64_t n);

struct stream stream_of(enum workload workload, enum pattern pattern, uint64_t n);
struct timing checked(const struct table *table, struct timing timing);

/* rowmap.c: for tables that are TRAIT_SHARED */

ssize_t must(ssize_t ret, const char *what);
struct rowmap *map_of(const struct table *table);
struct rowmap_stats map_stats(const struct table *table);
bool simd_exists(const char *name);
double map_load(const struct table *table);
/* Close the writer, which finishes any resize. */
void map_settle(struct table *table);

/* system.c */

struct footprint private_memory(void);
double available_memory(void);
void describe_machine(void);

/* Zeroed memory that workers share with their parent. */
void *shared_alloc(size_t bytes);
void shared_free(void *memory, size_t bytes);

/* A process if the table can be shared by processes, else a thread. */
struct worker {
	void (*run)(void *arg, unsigned int index);
	void *arg;
	unsigned int index; /* also chooses its processor */
	pid_t pid;
	pthread_t thread;
};

void worker_start(struct worker *worker, const struct table *table);
void worker_join(struct worker *worker);

/* report.c: Markdown. A figure that was not measured is NAN, and prints as a dash. */

void heading(uint64_t n, const char *title, const char *caption);
void note(const char *format, ...) PRINTF(1, 2);
/* Start a table with a column headed @label, and one for each of @set. */
void columns(const char *label, unsigned int set);
void print_figure(double value, int width);
void figures(const double *values, unsigned int set, const char *format, ...) PRINTF(3, 4);
/* A row of the table whose only column is subject()'s. */
#define figure(value, ...) \
	figures((double[]){ [0 ... AVX512] = (value) }, BIT(subject()), __VA_ARGS__)
void clear_figures(double *values, size_t n);
const char *size_name(uint64_t n); /* valid until the next call */

/* The highest figure among @set, or NAN. */
double best_of(const double *values, unsigned int set);

/* targets.c */

#define NEIGHBOURS 3

/* A size close to @n at which some table is about to double, or has just done so. */
uint64_t neighbour(uint64_t n, unsigned int index);

/* The size with targets that @n is, or is a neighbour of. 0 if there is none. */
uint64_t nominal(uint64_t n);

enum sense {
	AT_LEAST,
	AT_MOST
};

/* Record a figure towards the target that @format names. Give 0 for a @batch that is no choice. */
void target(uint64_t n, size_t batch, enum sense sense, double bound, double value,
	    const char *format, ...) PRINTF(6, 7);
void print_targets(void);

/* chart.c */

void chart_add(uint64_t n, enum workload workload, size_t batch, const double *rates);
void print_summary(void);
void chart_write(const char *path);

#endif
