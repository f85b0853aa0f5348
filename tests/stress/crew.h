/* SPDX-License-Identifier: MIT */
/* The processes of a trial on the library, and how each comes by its handle. */
#ifndef STRESS_CREW_H
#define STRESS_CREW_H

#include <rowmap.h>

#include "trial.h"

#define MAP_NAME "stress"
#define MAX_THREADS 3

/* A fate: to hold still at some instruction inside the shm gate, until the supervisor has struck. */
#define POISE (-1)

struct via {
	struct rowmap *map;
	struct rowmap_ring *ring; /* or NULL, to make only direct calls */
	bool lit;
	timer_t timer;
};

enum housing {
	OPENS, /* its own handle */
	INHERITS, /* the supervisor's, by fork() */
	LEAVES_CHILD, /* its own, and forks a child that outlives it with that handle */
	IN_NAMESPACE, /* its own, as process 1 of a new PID namespace */
};

struct post {
	enum housing housing;
	const struct role *roles[MAX_THREADS]; /* a thread for each, all on one handle */
};

struct process {
	const struct post *post;
	uint32_t first; /* its workers' numbers */
	uint32_t end;
	pid_t pid;
};

struct crew {
	struct worker supervisor;
	struct via via;
	bool namespaces;
	int leash[2]; /* children that were left behind exit when this pipe is closed */
};

struct plan {
	uint32_t kills;
	bool on_module;
	bool namespaces;
};

/* Run one trial, in a process that does nothing else. Returns only if it passes. */
void supervise(struct trial *trial, const struct plan *plan);

/* Around a call, so that the worker meets its fate within it. Cutting returns @result. */
void light_fuse(struct worker *w);
ssize_t cut_fuse(struct worker *w, ssize_t result);

/* learning.c: what stands in for a role, and for judge_map(), in a scenario that learns. */
#define LEARNING_DIM 3
const struct role *learning_role(const struct role *role);
void judge_learning(struct worker *w);

bool namespaces_are_allowed(void);
void start_process(struct crew *crew, struct process *process);

#endif
