// SPDX-License-Identifier: MIT
#include "record.h"

#include <inttypes.h>
#include <string.h>

/*
 * Lenient libcsv reads `"a" b,c` as the start of a quoted cell, which then swallows whole records
 * and silently shifts every later row.
 */
#define OPTIONS CSV_STRICT

struct record *record_new(char delimiter, bool quoting)
{
	struct record *record = malloc(sizeof(*record));

	if (!record)
		return NULL;
	memset(record, 0, offsetof(struct record, cells));
	csv_init(&record->parser, OPTIONS);
	csv_set_delim(&record->parser, delimiter);
	csv_set_blk_size(&record->parser, MAX_LINE / 16);
	/* libcsv must have some quote character, so give it one that no line's text holds. */
	if (!quoting)
		csv_set_quote(&record->parser, '\n');
	return record;
}

void record_free(struct record *record)
{
	if (record)
		csv_free(&record->parser);
	free(record);
}

static int never_space(unsigned char c)
{
	(void)c;
	return 0;
}

void record_keep_padding(struct record *record)
{
	csv_set_space_func(&record->parser, never_space);
}

static void on_cell(void *bytes, size_t len, void *arg)
{
	struct record *record = arg;
	char *copy = record->bytes + record->used;

	if (record->width == MAX_CELLS) {
		record->state = RECORD_TOO_WIDE;
		return;
	}
	/* It fits, since cells are never longer than the input that they came from. */
	memcpy(copy, bytes, len);
	record->used += len;
	record->cells[record->width++] = (struct cell){ { copy, len }, record->cell_line };
	record->cell_line = record->line;
}

static void parse(struct record *record, const char *bytes, size_t len)
{
	struct csv_parser *parser = &record->parser;
	size_t at = 0;

	while (record->state == RECORD_OPEN) {
		at += csv_parse(parser, bytes + at, len - at, on_cell, NULL, record);
		if (at == len)
			return;
		if (csv_error(parser) != CSV_EPARSE) {
			record->state = RECORD_NO_MEMORY;
		} else if (parser->quoted) {
			record->state = RECORD_STRAY_QUOTE;
		} else {
			/* Inside an unquoted cell, as in 5" nail, a quote can only be itself. */
			csv_set_opts(parser, 0);
			at += csv_parse(parser, bytes + at, 1, on_cell, NULL, record);
			csv_set_opts(parser, OPTIONS);
		}
	}
}

/* End the record, unless a quoted cell is open. */
static bool finish(struct record *record)
{
	bool ended;

	csv_set_opts(&record->parser, OPTIONS | CSV_STRICT_FINI);
	ended = !csv_fini(&record->parser, on_cell, NULL, record);
	csv_set_opts(&record->parser, OPTIONS);
	return ended;
}

static void start(struct record *record, uint64_t line)
{
	if (record->state > RECORD_READY)
		csv_fini(&record->parser, NULL, NULL, NULL);
	record->state = RECORD_OPEN;
	record->cell_line = line;
	record->fed = record->used = record->width = 0;
}

enum record_state record_feed(struct record *record, const struct line *line)
{
	if (record->state != RECORD_OPEN)
		start(record, line->number);
	record->line = line->number;
	record->fed += line->text.len;
	if (record->fed > MAX_LINE)
		record->state = RECORD_TOO_LONG;

	parse(record, line->text.bytes, line->text.len);
	if (record->state == RECORD_OPEN && !finish(record)) {
		record->fed += line->end_len;
		parse(record, line->text.bytes + line->text.len, line->end_len);
	} else if (record->state == RECORD_OPEN) {
		record->state = record->width ? RECORD_READY : RECORD_NONE;
	}
	return record->state;
}

int record_fail(const struct record *record, struct source *source)
{
	uint64_t line = record->cell_line;

	switch (record->state) {
	case RECORD_OPEN:
		return source_fail(
			source, line,
			"a quote opens here and is never closed (if quotes are plain text in this file, use --no-quotes)");
	case RECORD_STRAY_QUOTE:
		return source_fail(
			source, line,
			"a quoted cell starts here, and text follows its closing quote on line %" PRIu64
			" (double a quote that is inside a cell, or use --no-quotes)",
			record->line);
	case RECORD_TOO_LONG:
		return source_fail(
			source, line,
			"the record is longer than the limit of %d bytes (is a quote left open here?)",
			MAX_LINE);
	case RECORD_TOO_WIDE:
		return source_fail(source, line, "the record has more than the limit of %d cells",
				   MAX_CELLS);
	default:
		return source_fail(source, line, "out of memory");
	}
}
