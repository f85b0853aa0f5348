// SPDX-License-Identifier: MIT
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "crew.h"

/* The user namespace is what lets anyone ask for the other. */
static pid_t fork_into_namespace(void)
{
	return syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
}

bool namespaces_are_allowed(void)
{
	pid_t pid = fork_into_namespace();

	if (!pid)
		_exit(0);
	return pid > 0 && waitpid(pid, NULL, 0) == pid;
}

static void open_map(struct worker *w, bool writes)
{
	static const char *const versions[] = { "avx512", "avx2", "sse2", "neon", "portable" };
	int err = rowmap_open(MAP_NAME, writes ? O_RDWR : O_RDONLY, &w->via->map);

	if (err)
		fail(w, "cannot open the map: %s", rowmap_strerror(err));
	/* One that this processor lacks leaves the best in place. */
	rowmap_set_simd(w->via->map, versions[random_below(&w->random, COUNT_OF(versions))]);
}

static void leave_child(const struct worker *w, int leash)
{
	pid_t pid = fork();
	char byte;

	if (pid < 0)
		fail(w, "cannot fork: %s", strerror(errno));
	if (!pid)
		_exit(read(leash, &byte, 1));
}

static void *work(void *arg)
{
	struct worker *w = arg;
	struct rowmap_ring_options opts = { .size = sizeof(opts), .depth = 1 };
	int err = 0;

	opts.flags = one_in(&w->random, 2) ? ROWMAP_RING_ASYNC : 0;
	if (one_in(&w->random, 3))
		err = rowmap_ring_create(w->via->map, &opts, &w->via->ring);
	if (err)
		fail(w, "cannot make a ring: %s", rowmap_strerror(err));
	for (;;) {
		take_turn(w);
		/* Where processors are few, this lets the supervisor and its target in sooner. */
		if (one_in(&w->random, 4))
			usleep(w->role->writes ? 200 : 1000);
	}
	return NULL;
}

static void run_process(const struct crew *crew, const struct process *process, uint64_t random)
{
	static struct worker workers[MAX_THREADS];
	static struct via vias[MAX_THREADS];
	const struct post *post = process->post;
	uint32_t i, threads = process->end - process->first;
	bool writes = false;
	pthread_t thread;

	for (i = 0; i < threads; i++) {
		workers[i] = (struct worker){ .trial = crew->supervisor.trial,
					      .role = post->roles[i],
					      .number = process->first + i,
					      .random = random_next(&random),
					      .via = &vias[i] };
		if (workers[i].trial->scenario->learns)
			workers[i].role = learning_role(post->roles[i]);
		writes |= post->roles[i]->writes;
	}
	if (post->housing == INHERITS)
		vias->map = crew->via.map;
	else
		open_map(workers, writes);
	if (post->housing == LEAVES_CHILD)
		leave_child(workers, crew->leash[0]);

	for (i = 1; i < threads; i++) {
		vias[i].map = vias->map;
		if (pthread_create(&thread, NULL, work, &workers[i]))
			fail(&workers[i], "cannot start a thread");
	}
	work(workers);
}

void start_process(struct crew *crew, struct process *process)
{
	uint64_t random = random_next(&crew->supervisor.random);
	bool apart = process->post->housing == IN_NAMESPACE && crew->namespaces;

	process->pid = apart ? fork_into_namespace() : fork();
	if (process->pid < 0)
		fail(&crew->supervisor, "cannot fork: %s", strerror(errno));
	if (process->pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	close(crew->leash[1]);
	run_process(crew, process, random);
}
