/* SPDX-License-Identifier: MIT */
/* Lines in, CSV records out: libcsv, with limits and a line number for each cell. */
#ifndef CLI_RECORD_H
#define CLI_RECORD_H

#include <csv.h>

#include "source.h"

#define MAX_CELLS (MAX_LINE / 16)

struct cell {
	struct text text;
	uint64_t line; /* where it starts */
};

enum record_state {
	RECORD_NONE, /* between records: the line was blank */
	RECORD_OPEN, /* a quoted cell goes on in the next line */
	RECORD_READY,
	RECORD_STRAY_QUOTE,
	RECORD_TOO_LONG,
	RECORD_TOO_WIDE,
	RECORD_NO_MEMORY,
};

struct record {
	struct csv_parser parser;
	enum record_state state;
	uint64_t line; /* being parsed */
	uint64_t cell_line; /* where the unfinished cell starts */
	size_t fed; /* bytes of input in this record */
	size_t used; /* of bytes[] */
	size_t width;
	struct cell cells[MAX_CELLS];
	char bytes[MAX_LINE];
};

/* Without @quoting, a double quote is a byte like any other. Returns NULL if out of memory. */
struct record *record_new(char delimiter, bool quoting);
void record_free(struct record *record);

/* From now on, the spaces around a cell are part of it. */
void record_keep_padding(struct record *record);

/* Parse a line. In any state but RECORD_OPEN, it starts a new record. */
enum record_state record_feed(struct record *record, const struct line *line);

/* Say why the record is not ready, now that no more of it will come. Returns -1. */
int record_fail(const struct record *record, struct source *source);

#endif
