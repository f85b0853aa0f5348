// SPDX-License-Identifier: MIT
/*
 * A worker often may not write to its map, so the totals are kept outside it, in a file for each user.
 * That user's workers add to it atomically, and it outlasts them. So the totals never fall, no worker
 * waits for another, and there are only as many files as users.
 *
 * A file is named for the map's directory and name, not for the map. Those are the same in every
 * container that mounts the directory, and stay so when a new version replaces the map.
 */
#include <dirent.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <pthread.h>
#include <rowmap.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/image/hash.h"
#include "fork.h"
#include "messages.h"
#include "permissions.h"
#include "reports.h"
#include "wait.h"

#define SHARED_DIR "/dev/shm"
#define DIRS 3
/* Users of different user namespaces may have one number, so a name may be another's. */
#define NAMES_PER_USER 64

struct places {
	char prefix[40]; /* of the files' names */
	char map_dir[ROWMAP_MAX_PATH];
	const char *chosen_dir; /* or NULL */
};

/* Forks are blocked to change this, or any reporter in it. */
static LIST_HEAD(, rm_reporter) reporters;

static struct rm_lookups count(const struct rm_reporter *reporter)
{
	struct rm_lookups now = {};

	rm_sum_tallies(reporter->tallies, &now.hits, &now.misses);
	return now;
}

static bool has_news(const struct rm_reporter *reporter)
{
	const struct rm_lookups now = count(reporter);

	return now.hits != reporter->told.hits || now.misses != reporter->told.misses;
}

static void start_child(void)
{
	/* A needless store would copy a page. */
	for (struct rm_reporter *r = LIST_FIRST(&reporters); r; r = LIST_NEXT(r, link))
		if (has_news(r))
			r->told = count(r);
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, start_child);
}

void rm_start_reporter(struct rm_reporter *reporter, const struct rm_tallies *tallies,
		       const char *path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	*reporter = (struct rm_reporter){ .tallies = tallies, .path = path };
	pthread_once(&once, watch_forks);
	rm_block_forks();
	LIST_INSERT_HEAD(&reporters, reporter, link);
	rm_allow_forks();
}

void rm_end_reporter(struct rm_reporter *reporter)
{
	/* With nothing to add, it must not bring back the file of a map that has been destroyed. */
	if (reporter->told_ms && has_news(reporter))
		rm_report(reporter, 0);
	rm_block_forks();
	LIST_REMOVE(reporter, link);
	rm_allow_forks();
}

static int find_places(const char *path, struct places *places)
{
	const char *chosen = secure_getenv("ROWMAP_REPORT_DIR"), *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	struct stat st;

	snprintf(places->map_dir, sizeof(places->map_dir), "%.*s.", (int)(name - path), path);
	if (stat(places->map_dir, &st))
		return rm_fail_system("cannot find the map's directory, %s", places->map_dir);
	snprintf(places->prefix, sizeof(places->prefix), ".rowmap-lookups.%016" PRIx64 ".",
		 rm_mix(rm_mix(rm_mix(st.st_dev) + st.st_ino) +
			rowmap_string_id(name, strlen(name))));
	places->chosen_dir = chosen && *chosen ? chosen : NULL;
	return 0;
}

/* This user's own file in @dir, or -1 with errno set. */
static int open_own(const char *dir, const char *prefix)
{
	char path[ROWMAP_MAX_PATH + 64];
	struct stat st;

	for (int i = 0; i < NAMES_PER_USER; i++) {
		int fd;

		snprintf(path, sizeof(path), "%s/%s%u.%d", dir, prefix, geteuid(), i);
		fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
			  RM_PRIVATE_MODE);
		if (fd < 0 && errno != EACCES && errno != ELOOP)
			return -1;
		if (fd < 0 && lstat(path, &st))
			break;
		if (fd < 0)
			continue;
		if (!fstat(fd, &st) && S_ISREG(st.st_mode) && st.st_uid == geteuid() &&
		    st.st_nlink == 1)
			return fd;
		close(fd);
	}
	errno = EACCES;
	return -1;
}

/* Returns 0, or -1 with errno set. */
static int add_to_file(int fd, struct rm_lookups more)
{
	struct rm_lookups *totals;

	/* Allocate first, or a full tmpfs would raise SIGBUS. */
	if (fallocate(fd, 0, 0, sizeof(*totals)))
		return -1;
	totals = mmap(NULL, sizeof(*totals), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (totals == MAP_FAILED)
		return -1;
	__atomic_fetch_add(&totals->hits, more.hits, __ATOMIC_RELAXED);
	__atomic_fetch_add(&totals->misses, more.misses, __ATOMIC_RELAXED);
	munmap(totals, sizeof(*totals));
	return 0;
}

static int add(const char *path, struct rm_lookups more)
{
	struct places places;
	struct statfs fs;
	const char *dir;
	int fd = -1, err = find_places(path, &places);

	if (err)
		return err;
	dir = places.map_dir;
	if (!places.chosen_dir && !statfs(dir, &fs) && fs.f_type == TMPFS_MAGIC)
		fd = open_own(dir, places.prefix);
	if (fd < 0) {
		dir = places.chosen_dir ? places.chosen_dir : SHARED_DIR;
		fd = open_own(dir, places.prefix);
	}
	if (fd < 0 || add_to_file(fd, more))
		err = rm_fail_system(
			"cannot keep a count of lookups in %s (set ROWMAP_REPORT_DIR to a directory that workers may write to)",
			dir);
	/* Follows chmod and replacement of the map. If there is no such map, the mode stays. */
	if (!err)
		rm_permissions_share(fd, path);
	if (fd >= 0)
		close(fd);
	return err;
}

int rm_report(struct rm_reporter *reporter, u32 every_ms)
{
	const u64 told_ms = READ_ONCE(reporter->told_ms), now_ms = rm_now_ms();
	struct rm_lookups now;
	int err, cancel;

	if (told_ms && now_ms - told_ms < every_ms)
		return 0;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	rm_block_forks();
	WRITE_ONCE(reporter->told_ms, now_ms);
	now = count(reporter);
	err = add(reporter->path, (struct rm_lookups){ now.hits - reporter->told.hits,
						       now.misses - reporter->told.misses });
	if (!err)
		reporter->told = now;
	rm_allow_forks();
	pthread_setcancelstate(cancel, NULL);
	return err;
}

/* Returns 1 if the file counts, 0 if it does not, or an error. */
typedef int (*visit_fn)(int dir, const char *name, struct rm_lookups *sum);

/* To leave out a file that is only briefly out of reach would make the totals fall. */
static bool is_lasting(int number)
{
	return number == ENOENT || number == EACCES || number == ELOOP || number == ENXIO;
}

static int visit_dir(const char *path, const char *prefix, visit_fn visit, struct rm_lookups *sum)
{
	DIR *dir = opendir(path);
	const struct dirent *entry;
	int ret = 0, found = 0;

	if (!dir)
		return is_lasting(errno) ? 0 : rm_fail_system("cannot list %s", path);
	while (ret >= 0 && (entry = readdir(dir))) {
		if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
			continue;
		ret = visit(dirfd(dir), entry->d_name, sum);
		found |= ret;
	}
	closedir(dir);
	return ret < 0 ? ret : found;
}

static bool is_same_dir(const char *a, const char *b)
{
	struct stat x, y;

	return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static int visit_reports(const char *path, visit_fn visit, struct rm_lookups *sum)
{
	struct places places;
	int found = 0, ret = find_places(path, &places);
	const char *const dirs[DIRS] = { places.map_dir, SHARED_DIR,
					 ret ? NULL : places.chosen_dir };

	for (int i = 0; ret >= 0 && i < DIRS && dirs[i]; i++) {
		bool seen = false;

		for (int j = 0; j < i; j++)
			seen |= is_same_dir(dirs[i], dirs[j]);
		ret = seen ? 0 : visit_dir(dirs[i], places.prefix, visit, sum);
		found |= ret;
	}
	return ret < 0 ? ret : found;
}

/* Not mapped, since its owner could truncate it. A copy may be torn, so two must agree. */
static bool read_totals(int fd, struct rm_lookups *totals)
{
	struct rm_lookups again;

	for (int tries = 0; tries < 100; tries++) {
		if (pread(fd, totals, sizeof(*totals), 0) != sizeof(*totals) ||
		    pread(fd, &again, sizeof(again), 0) != sizeof(again))
			return false;
		if (totals->hits == again.hits && totals->misses == again.misses)
			break;
	}
	return true;
}

static int sum_file(int dir, const char *name, struct rm_lookups *sum)
{
	const int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct rm_lookups totals;
	bool whole;

	if (fd < 0)
		return is_lasting(errno) ? 0 : rm_fail_system("cannot read %s", name);
	whole = read_totals(fd, &totals);
	close(fd);
	if (!whole)
		return 0;
	sum->hits += totals.hits;
	sum->misses += totals.misses;
	return 1;
}

int rm_sum_reports(const char *path, struct rm_lookups *sum)
{
	*sum = (struct rm_lookups){};
	return visit_reports(path, sum_file, sum);
}

static int remove_file(int dir, const char *name, struct rm_lookups *unused)
{
	(void)unused;
	return !unlinkat(dir, name, 0);
}

void rm_remove_reports(const char *path)
{
	visit_reports(path, remove_file, NULL);
}
