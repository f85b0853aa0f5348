// SPDX-License-Identifier: MIT
/* Memory, what the kernel says about it, and workers. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

#define HUGE_PAGE (2UL << 20)
#define LINE 256

/* The value in the first "key: value" line of a file in /proc, or "". */
static const char *proc_field(const char *path, const char *key, char line[LINE])
{
	FILE *file = fopen(path, "re");
	const char *value = "";

	if (!file)
		err(1, "%s", path);
	while (!*value && fgets(line, LINE, file)) {
		line[strcspn(line, "\n")] = 0;
		if (!strncmp(line, key, strlen(key)))
			value = line + strlen(key) + strspn(line + strlen(key), " \t:");
	}
	fclose(file);
	return value;
}

static double proc_bytes(const char *path, const char *key)
{
	char line[LINE];

	return 1024 * strtod(proc_field(path, key, line), NULL);
}

struct footprint private_memory(void)
{
	return (struct footprint){ proc_bytes("/proc/self/smaps_rollup", "Anonymous"),
				   proc_bytes("/proc/self/smaps_rollup", "AnonHugePages") };
}

double available_memory(void)
{
	return proc_bytes("/proc/meminfo", "MemAvailable");
}

static cpu_set_t allowed_processors(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		err(1, "sched_getaffinity");
	return allowed;
}

void describe_machine(void)
{
	cpu_set_t allowed = allowed_processors();
	struct utsname system;
	char line[LINE];

	uname(&system);
	printf("%s %s, %d processors, %.0f GiB, Linux %s, compiler %s.\n", system.machine,
	       proc_field("/proc/cpuinfo", "model name", line), CPU_COUNT(&allowed),
	       proc_bytes("/proc/meminfo", "MemTotal") * 0x1p-30, system.release, __VERSION__);
}

static void *map_anonymous(size_t bytes, int flags)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "allocating %zu bytes", bytes);
	return memory;
}

void *huge_alloc(size_t bytes)
{
	size_t size = roundup(bytes, HUGE_PAGE);
	char *wide = map_anonymous(size + HUGE_PAGE, MAP_PRIVATE);
	size_t head = -(uintptr_t)wide % HUGE_PAGE;

	if (head)
		munmap(wide, head);
	munmap(wide + head + size, HUGE_PAGE - head);
	/* Whether it worked is read from smaps, and printed with each table. */
	madvise(wide + head, size, MADV_HUGEPAGE);
	return wide + head;
}

void huge_free(void *memory, size_t bytes)
{
	munmap(memory, roundup(bytes, HUGE_PAGE));
}

void *shared_alloc(size_t bytes)
{
	return map_anonymous(bytes, MAP_SHARED | MAP_POPULATE);
}

void shared_free(void *memory, size_t bytes)
{
	munmap(memory, bytes);
}

/* A measurement is over before the scheduler would have moved two new workers apart. */
static void pin(unsigned int index)
{
	cpu_set_t allowed = allowed_processors(), one;

	index %= CPU_COUNT(&allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; !CPU_COUNT(&one); cpu++)
		if (CPU_ISSET(cpu, &allowed) && !index--)
			CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one))
		err(1, "sched_setaffinity");
}

static void *work(void *arg)
{
	struct worker *worker = arg;

	pin(worker->index);
	worker->run(worker->arg, worker->index);
	return NULL;
}

/* Workers wait for each other, so one's failure has to end the run at once. */
static void child_ended(int signal, siginfo_t *info, void *context)
{
	static const char message[] = "rowmap-bench: a worker failed\n";

	(void)signal;
	(void)context;
	if (info->si_status) {
		(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
		_exit(1);
	}
}

void worker_start(struct worker *worker, const struct table *table)
{
	struct sigaction action = { .sa_sigaction = child_ended,
				    .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP };

	worker->pid = 0;
	if (!(table->kind->traits & TRAIT_SHARED)) {
		errno = pthread_create(&worker->thread, NULL, work, worker);
		if (errno)
			err(1, "starting a thread");
		return;
	}

	sigaction(SIGCHLD, &action, NULL);
	worker->pid = fork();
	if (worker->pid < 0)
		err(1, "starting a process");
	if (!worker->pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		work(worker);
		_exit(0);
	}
}

void worker_join(struct worker *worker)
{
	int status;

	if (!worker->pid)
		pthread_join(worker->thread, NULL);
	else if (waitpid(worker->pid, &status, 0) < 0 || status)
		errx(1, "a worker failed");
}
