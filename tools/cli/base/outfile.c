// SPDX-License-Identifier: MIT
#include "outfile.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static int fail_write(const char *file, const char *cause)
{
	return fail("cannot write %s: %s", show(file).s, show(cause).s);
}

static int restrict_standard_output(struct rowmap *map, uint32_t mode)
{
	const int err = rowmap_output_restrict(map, STDOUT_FILENO, mode);

	if (!err)
		return EXIT_SUCCESS;
	return fail_write("to standard output",
			  err == -EBADF ? write_error(EBADF) : rowmap_cause(err));
}

int outfile_open(struct outfile *out, struct rowmap *map, const char *file, uint32_t mode)
{
	int fd, status;

	*out = (struct outfile){ .stream = stdout, .name = file };
	if (!strcmp(file, "-"))
		return restrict_standard_output(map, mode);
	fd = rowmap_output_open(map, file, mode, &out->output);
	if (fd < 0)
		return fail_write(file, rowmap_cause(fd));
	/* fclose() closes its descriptor, and the library owns this one. */
	fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	out->stream = fd < 0 ? NULL : fdopen(fd, "w");
	if (out->stream)
		return EXIT_SUCCESS;
	status = fail_write(file, strerror(errno));
	if (fd >= 0)
		close(fd);
	rowmap_output_discard(out->output);
	return status;
}

int outfile_close(struct outfile *out, int status)
{
	bool write_failed;
	int err;

	if (!out->output)
		return flush_output() ? EXIT_FAILURE : status;
	write_failed = ferror(out->stream);
	if ((fclose(out->stream) || write_failed) && !status)
		status = fail_write(out->name, strerror(errno));
	if (status) {
		rowmap_output_discard(out->output);
		return status;
	}
	err = rowmap_output_commit(out->output);
	return err ? fail_write(out->name, rowmap_cause(err)) : EXIT_SUCCESS;
}
