/* SPDX-License-Identifier: MIT */
/* A stdio stream over rowmap_output_open(), or standard output. */
#ifndef CLI_OUTFILE_H
#define CLI_OUTFILE_H

#include "output.h"

struct outfile {
	FILE *stream;
	const char *name; /* as the user gave it */
	struct rowmap_output *output; /* NULL for standard output */
};

/* Each of these prints its error, and returns an exit status. */

/* Open @file for data from @map; "-" is standard output. After a failure there is nothing to close. */
int outfile_open(struct outfile *out, struct rowmap *map, const char *file, uint32_t mode);

/* Commit the file if @status, the writer's own, is 0 and every write succeeded. Else discard it. */
int outfile_close(struct outfile *out, int status);

#endif
