// SPDX-License-Identifier: MIT
/* The roles as processes on the library, under random SIGKILL and SIGSTOP. */
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "crew.h"

#define SHM_KILLS 1000
#define MODULE_KILLS 250 /* on each kernel, under emulation */

#define TRIALS (COUNT_OF(scenarios) + COUNT_OF(learning))

static const struct scenario learning[] = {
	{ "separate, with eviction and updates", false, IDS / 4, 0, true },
	{ "packed, with eviction and updates", true, IDS / 4, 0, true },
};

static bool passes(const struct scenario *scenario, const struct plan *plan, uint64_t seed)
{
	pid_t pid = fork();
	int status = -1;

	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		supervise(new_trial(scenario, seed), plan);
		exit(0);
	}
	waitpid(pid, &status, 0);
	rowmap_destroy(MAP_NAME);
	return !status;
}

/* usage: stress [KILLS], which the scenarios divide among them */
int main(int argc, char **argv)
{
	const char *backend = getenv("ROWMAP_TEST_BACKEND");
	const bool on_module = backend && !strcmp(backend, "kernel");
	const uint32_t default_kills = on_module ? MODULE_KILLS : SHM_KILLS;
	const struct plan plan = {
		.kills = (argc > 1 ? strtoul(argv[1], NULL, 10) : default_kills) / TRIALS,
		.on_module = on_module,
		.namespaces = namespaces_are_allowed(),
	};
	char folder[64];
	uint32_t i, failures = 0;
	uint64_t seed;

	snprintf(folder, sizeof(folder), "/dev/%s/stress-XXXXXX",
		 plan.on_module ? "rowmap" : "shm");
	if (!mkdtemp(folder) || setenv("ROWMAP_DIR", folder, 1)) {
		perror(folder);
		return 1;
	}
	setlinebuf(stdout);
	printf("1..%zu\n", TRIALS + !plan.namespaces);
	seed = choose_seed();
	for (i = 0; i < TRIALS; i++) {
		const struct scenario *scenario = i < COUNT_OF(scenarios) ?
							  &scenarios[i] :
							  &learning[i - COUNT_OF(scenarios)];
		bool ok = passes(scenario, &plan, seed + i);

		printf("%s %u - %s: %u kills\n", ok ? "ok" : "not ok", i + 1, scenario->name,
		       plan.kills);
		failures += !ok;
	}
	if (!plan.namespaces)
		printf("ok %u # SKIP PID namespaces are forbidden here\n", i + 1);
	rmdir(folder);
	return !!failures;
}
