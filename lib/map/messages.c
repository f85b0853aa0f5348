// SPDX-License-Identifier: MIT
/* What the library's numbers mean, in words. */
#include <errno.h>
#include <pthread.h>
#include <rowmap.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "messages.h"

/* On the heap: a library that is loaded late gets very little thread-local storage. */
struct cause {
	int err;
	char text[508];
};

static pthread_key_t cause_key;
static bool has_cause_key;

static const char *const errors[] = {
	[E2BIG] =
		"the map is full: all of its max_rows rows are in use, held, or in their grace period",
	[EADDRINUSE] = "the row is taken",
	[EALREADY] = "the id already has another row",
	[EBADE] = "the snapshot is truncated or altered",
	[EBADF] = "the map is open read-only, or a snapshot's descriptor is not open for this use",
	[EBADMSG] = "the file is not a rowmap map",
	[EBADR] = "a value is not finite, or is too large for the type that must hold it",
	[EBUSY] = "the ring is full, or another call is applying a delta",
	[ECHILD] =
		"the ring or the GPU belongs to the process that opened it, and this is a forked child",
	[ECHRNG] = "the map has no such field, or the keys do not fill whole rows of its fields",
	[EDOM] = "a row is negative, or past max_rows or the end of the matrix",
	[EEXIST] = "a map, a file or a field of this name already exists",
	[EILSEQ] = "a map's name may not be empty, \".\" or \"..\", or have a control character",
	[EINTR] = "interrupted",
	[EKEYREJECTED] = "hash collision: another key has the same id",
	[ELIBACC] = "there is no GPU driver that will do",
	[EMEDIUMTYPE] =
		"the directory is on the wrong filesystem: shm maps need tmpfs, and kernel maps the module's",
	[EMFILE] = "the process has too many open files, and each open map takes one",
	[EMLINK] = "the map has as many key-value pairs as it can hold",
	[EMSGSIZE] = "a key, name or value is longer than the map can keep",
	[ENODATA] = "the id is not in the map, or the map has not kept its key",
	[ENODEV] = "the rowmap module is not loaded",
	[ENOENT] = "no such map, file or directory",
	[ENOEXEC] = "the file is not a rowmap snapshot",
	[ENOLCK] = "the host has no file locks to give: writers need OFD locks or flock()",
	[ENOLINK] = "the file is a delta, and what comes before it is missing",
	[ENOMEDIUM] = "/proc is not mounted, and creating or writing a map needs it",
	[ENOMEM] = "not enough memory or address space",
	[ENOPROTOOPT] = "the snapshot's format is newer than this release of rowmap",
	[ENOSPC] = "the filesystem has no room",
	[ENOSR] = "the host's tmpfs lacks fallocate(), with which a map gets its memory",
	[ENOTEMPTY] = "the map has changes of its own since it was loaded",
	[ENOTSUP] = "the map was created without this feature, or the processor lacks it",
	[ENOTUNIQ] = "both /dev/rowmap and /dev/shm have a map of this name",
	[ENXIO] = "no such GPU, or no such device or address",
	[EOVERFLOW] = "some evictions were forgotten before they were read",
	[EPROTONOSUPPORT] =
		"the map has a layout version or a feature that this release of rowmap does not know",
	[EPROTOTYPE] = "the map's keys are of another kind",
	[ERANGE] = "the capacity is 0 or below the number of ids in the map",
	[EREMOTE] = "the map is a replica, or a delta, a restore or an import was interrupted",
	[EROFS] = "the map is sealed, or the filesystem is read-only",
	[ESPIPE] = "a snapshot is verified before it is used, so it cannot come from a pipe",
	[ESTALE] =
		"the map was removed or replaced, or io_uring resent a command from a reused slot",
	[ETIMEDOUT] = "timed out waiting for another writer, which may be stopped",
	[EUCLEAN] = "the map is damaged",
	[EXDEV] = "the snapshot or delta does not continue this map's history",
};

static const char *const faults[ROWMAP_FAULT_KINDS] = {
	[ROWMAP_FAULT_TAG] = "buckets whose tags do not match their keys",
	[ROWMAP_FAULT_UNREACHABLE] = "keys that their probe does not lead to",
	[ROWMAP_FAULT_CLAIM] = "claims that were never published",
	[ROWMAP_FAULT_ROW] = "rows that are out of range, shared, or recorded for another id",
	[ROWMAP_FAULT_QUEUE] = "bad links in the queue of erased rows",
	[ROWMAP_FAULT_LOST_ROW] = "rows that are neither in use nor queued for reuse",
	[ROWMAP_FAULT_COUNT] = "counters that disagree with the table",
	[ROWMAP_FAULT_TARGET] = "ids on which the two buffers of a resize disagree",
	[ROWMAP_FAULT_MARK] = "blocks of rows whose marks disagree with the table",
	[ROWMAP_FAULT_KEY_STORE] = "pieces of kept keys that are out of range, shared or lost",
};

/* glibc's strerror_r() uses the buffer only for a number that it does not know. */
static const char *system_text(int code)
{
	char buffer[32];
	const char *text = strerror_r(code, buffer, sizeof(buffer));

	return text == buffer ? "unknown error" : text;
}

const char *rowmap_strerror(int err)
{
	unsigned int code = err < 0 ? -(unsigned int)err : (unsigned int)err;
	const char *text = code < sizeof(errors) / sizeof(errors[0]) ? errors[code] : NULL;

	return text ? text : system_text((int)code);
}

static void make_cause_key(void)
{
	has_cause_key = !pthread_key_create(&cause_key, free);
}

/* NULL until this thread has kept one. */
static struct cause *last_cause(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_cause_key);
	return has_cause_key ? pthread_getspecific(cause_key) : NULL;
}

void rm_keep_cause(int err, const char *format, ...)
{
	struct cause *cause = last_cause();
	va_list args;

	if (!cause) {
		cause = has_cause_key ? malloc(sizeof(*cause)) : NULL;
		if (!cause || pthread_setspecific(cause_key, cause)) {
			free(cause);
			return;
		}
	}
	cause->err = err;
	va_start(args, format);
	vsnprintf(cause->text, sizeof(cause->text), format, args);
	va_end(args);
}

static int fail_system(int number, const char *tried)
{
	struct rlimit limit;
	char buffer[32];

	if (number == EMFILE && !getrlimit(RLIMIT_NOFILE, &limit))
		return rm_fail(
			-EMFILE,
			"this process is at its limit of %llu open files, and each open map takes one (raise 'ulimit -n')",
			(unsigned long long)limit.rlim_cur);
	return rm_fail(-number, "%s%s%s", tried, *tried ? ": " : "",
		       /* For these two, the system's words would mislead. */
		       number == ENOMEDIUM || number == ESPIPE ?
			       rowmap_strerror(number) :
			       strerror_r(number, buffer, sizeof(buffer)));
}

int rm_fail_system(const char *format, ...)
{
	const int number = errno;
	char tried[400];
	va_list args;

	va_start(args, format);
	vsnprintf(tried, sizeof(tried), format, args);
	va_end(args);
	return fail_system(number, tried);
}

int rm_fail_file(void)
{
	return fail_system(errno, "");
}

int rm_fail_feature(const char *option)
{
	char flag[32];

	snprintf(flag, sizeof(flag), "%s", option);
	for (char *at = flag; (at = strchr(at, '_'));)
		*at = '-';
	return rm_fail(-ENOTSUP,
		       "the map was created without this feature (it needs the option %s, or --%s)",
		       option, flag);
}

void rm_forget_cause(void)
{
	struct cause *cause = last_cause();

	if (cause)
		cause->err = 0;
}

const char *rowmap_cause(int err)
{
	struct cause *cause = last_cause();

	if (!cause || !err || cause->err != err)
		return rowmap_strerror(err);
	cause->err = 0;
	return cause->text;
}

const char *rowmap_fault_name(enum rowmap_fault fault)
{
	return (unsigned int)fault < ROWMAP_FAULT_KINDS ? faults[fault] :
							  "faults of an unknown kind";
}

const char *rowmap_version(void)
{
	return PACKAGE_VERSION;
}
