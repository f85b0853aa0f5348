// SPDX-License-Identifier: MIT
/*
 * A seal is the only state that makes the earlier release refuse writes through an open handle, and
 * its module cannot undo one. So before an upgrade seals a map, it sets the file's sticky bit, by
 * which a repeated upgrade tells that seal from a user's. No process of that release changes the
 * mode, whereas a running publisher overwrites the only record that a sealed map accepts.
 */
#include <glob.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/admin/upgrade.h"
#include "core/write/write.h"
#include "map/gate.h"
#include "map/names.h"
#include "map/turns.h"
#include "writers.h"

bool rm_upgrade_owns_seal(const struct rowmap *source)
{
	struct stat st;

	return rm_is_sealed(&source->table) && !fstat(source->port.fd, &st) && st.st_mode & S_ISVTX;
}

static bool accepts_only_deltas(const struct rm_table *t)
{
	return rm_is_replica(t) || rm_is_incomplete(t);
}

static bool can_seal(const struct rowmap *source)
{
	return source->backend == &rm_shm_backend || !accepts_only_deltas(&source->table);
}

/* Sees only the processes that the caller may inspect. A link's mode is its descriptor's. */
static bool find_writable_descriptor(const struct rowmap *source)
{
	struct stat link, file;
	bool found = false;
	glob_t links = {};

	glob("/proc/[0-9]*/fd/*", GLOB_NOSORT, NULL, &links);
	for (size_t i = 0; !found && i < links.gl_pathc; i++)
		found = !lstat(links.gl_pathv[i], &link) && link.st_mode & S_IWUSR &&
			!stat(links.gl_pathv[i], &file) && file.st_dev == source->device &&
			file.st_ino == source->inode;
	globfree(&links);
	return found;
}

/* A read lease is refused while the file has a writable descriptor or mapping in any process. */
static bool is_open_for_writing(const struct rowmap *source)
{
	const int fd = source->port.fd;

	/* An open during the lease signals this process, and SIGURG is ignored by default. */
	if (!fcntl(fd, F_SETSIG, SIGURG) && !fcntl(fd, F_SETLEASE, F_RDLCK)) {
		fcntl(fd, F_SETLEASE, F_UNLCK);
		return false;
	}
	/* On recent kernels, the module's filesystem has no leases. */
	return errno == EAGAIN ||
	       (source->backend == &rm_kernel_backend && find_writable_descriptor(source));
}

/* Why a seal is not enough for this map, or NULL if it is. */
static const char *get_seal_limitation(const struct rowmap *source)
{
	const struct rm_table *t = &source->table;

	if (rm_is_sealed(t) && !rm_upgrade_owns_seal(source))
		return NULL;
	if (!can_seal(source))
		return "the loaded module cannot seal a replica";
	/* A delta that the seal interrupts stays pending, and is applied again in full. */
	if (t->config.dim && t->config.dtype == RM_FLOAT32 && !accepts_only_deltas(t))
		return "a seal does not stop stores into float32 vectors";
	return NULL;
}

int rm_upgrade_check_writers(const struct rowmap *source)
{
	const char *limitation = get_seal_limitation(source);

	if (!limitation || !is_open_for_writing(source))
		return 0;
	return rm_fail(
		-EBUSY,
		"%s is open for writing in this or another process, and %s (close that handle, or open the map read-only there)",
		source->path, limitation);
}

/* Wait until the writer lock has no live owner or, with @only_stopped, no stopped one. */
static int wait_for_lock_owner(struct rowmap *source, bool only_stopped)
{
	struct rm_wait wait = { .patience = &source->port.patience };
	struct rowmap_holder owner;

	/* Without OFD locks, the writer lock is the flock() that the upgrade itself holds. */
	if (!rm_has_ofd_locks(source->port.fd))
		return 0;
	while (rm_gate_holder(&source->port, &owner) && (owner.stopped || !only_stopped)) {
		const int err = rm_await_turn(&wait);

		if (err)
			return rm_fail_wait(&wait, err, owner.text, "continue it or kill it");
	}
	return 0;
}

/* Today's core does not run on the old layout, so on shm the flag is written directly. */
static int write_seal(const struct rowmap *source, int fd)
{
	struct rowmap_request request = { .op = ROWMAP_OP_SEAL };
	const u32 sealed = 1;

	if (source->backend == &rm_kernel_backend)
		return ioctl(fd, ROWMAP_IOC_REQUEST, &request);
	return pwrite(fd, &sealed, sizeof(sealed), RM_SEALED_OFFSET) < 0;
}

static int seal_source(const struct rowmap *source)
{
	const int fd = rm_reopen(source->port.fd, O_RDWR);
	struct stat st;
	int err = 0;

	if (fd < 0)
		return rm_fail_system("cannot open %s for writing", source->path);
	if (fstat(fd, &st) || fchmod(fd, (st.st_mode & ALLPERMS) | S_ISVTX)) {
		err = rm_fail_system("cannot change the mode of %s", source->path);
	} else if (write_seal(source, fd)) {
		err = rm_fail_system("cannot seal %s", source->path);
		fchmod(fd, st.st_mode & ALLPERMS);
	}
	close(fd);
	/* A writer takes the lock and then reads the seal: it sees the seal, or is seen as the owner. */
	smp_mb();
	return err;
}

int rm_upgrade_stop_writers(struct rowmap *source)
{
	int err = wait_for_lock_owner(source, true) ?: rm_upgrade_check_writers(source);

	if (!err && !rm_is_sealed(&source->table) && can_seal(source))
		err = seal_source(source);
	if (!err)
		err = wait_for_lock_owner(source, false);
	/* A process may have opened the map between the first check and the seal. */
	return err ? err : rm_upgrade_check_writers(source);
}

int rm_upgrade_check_unchanged(struct rowmap *source, const struct rowmap *target)
{
	const int err = rm_upgrade_check_writers(source);

	if (err)
		return err;
	if (memcmp(rm_origin(&source->table), rm_origin(&target->table), sizeof(struct rm_origin)))
		return rm_fail(-EBUSY, "a delta was applied to %s during the upgrade (try again)",
			       source->path);
	return rowmap_stale(source) > 0 ? -ESTALE : 0;
}
