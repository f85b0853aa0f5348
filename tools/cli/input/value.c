// SPDX-License-Identifier: MIT
#include "value.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

/* A spreadsheet keeps 15 digits, so a longer number that has been a float may be another id now. */
#define FLOAT_DIGITS 15
/* What a spreadsheet puts among digits: these, both no-break spaces, and the minus sign U+2212. */
#define NUMBER_MARKS ".,' +()\u00a0\u202f\u2212"

/* pandas writes 12.0 in a column that has a gap. Not 12.000, which is twelve thousand to many. */
static int parse_whole_float(struct text text, uint64_t *value)
{
	const char *point = memchr(text.bytes, '.', text.len);
	size_t digits = point ? (size_t)(point - text.bytes) : 0;
	size_t tail = text.len - digits;

	if (!point || digits > FLOAT_DIGITS || tail < 2 || tail > 3 ||
	    memcmp(point, ".00", tail) != 0 || text_has_any(text, "xX"))
		return -EINVAL;
	return parse_unsigned((struct text){ text.bytes, digits }, 10, value);
}

/* A negative number gives its two's complement. */
static int parse_signed(struct text text, unsigned int base, uint64_t *value)
{
	bool negative = text.len && *text.bytes == '-';
	int err;

	if (negative || (text.len && *text.bytes == '+'))
		text = text_skip(text, 1);
	err = parse_unsigned(text, base, value);
	if (err == -EINVAL && base == 10)
		err = parse_whole_float(text, value);
	if (err || !negative)
		return err;
	if (*value > (uint64_t)1 << 63)
		return -ERANGE;
	*value = -*value;
	return 0;
}

static bool is_made_of(struct text text, const char *set)
{
	for (size_t i = 0; i < text.len; i++)
		if (!strchr(set, text.bytes[i]))
			return false;
	return true;
}

static bool means_missing(struct text text)
{
	static const char *const words[] = {
		"NA", "N/A", "#N/A", "NaN", "NULL", "None", "\\N", "-"
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (text.len == strlen(words[i]) && !strncasecmp(text.bytes, words[i], text.len))
			return true;
	return false;
}

/* The likeliest way out, for a cell that is no number. */
static const char *advice(const struct reader *reader, const struct cell *cell)
{
	bool is_list = !reader->format->n_columns;
	struct text text = cell->text;
	uint64_t unused;

	if (memchr(text.bytes, 0, text.len))
		return "if the file is UTF-16, save it as UTF-8";
	if (is_list && text_has_any(text, ",;\t\""))
		return "for a CSV or TSV file, name the column with --column";
	if (means_missing(text))
		return "leave a missing value's cell empty";
	if (is_made_of(text, "0123456789eE-" NUMBER_MARKS) && text_has_any(text, "0123456789")) {
		if (text_has_any(text, NUMBER_MARKS))
			return "a spreadsheet may have rounded or formatted it; export the column as plain digits";
	} else if (!parse_unsigned(text, 16, &unused) && text_has_any(text, "0123456789")) {
		return "for hexadecimal keys, create the map with --keys hex";
	} else if (is_list && cell->line == 1) {
		return "if it is a header, name it with --column; for text keys, create the map with --keys string";
	}
	return "for text keys, create the map with --keys string";
}

int cell_to_number(struct reader *reader, const struct cell *cell, enum rowmap_keys keys,
		   uint64_t *id)
{
	bool hex = keys == ROWMAP_KEYS_HEX;
	int err;

	err = parse_signed(cell->text, hex ? 16 : 10, id);
	if (!err)
		return 0;
	if (err == -ERANGE)
		return source_fail(
			&reader->source, cell->line,
			"%s does not fit in 64 bits (for longer keys, create the map with --keys string)",
			quote(cell->text).s);
	return source_fail(&reader->source, cell->line, "%s is not %s id (%s)", quote(cell->text).s,
			   hex ? "a hexadecimal" : "an integer", advice(reader, cell));
}

int cell_to_row(struct reader *reader, const struct cell *cell, int32_t *row)
{
	uint64_t value;

	if (parse_signed(cell->text, 10, &value) ||
	    (value > ROWMAP_MAX_ROWS && (value != UINT64_MAX || *cell->text.bytes != '-')))
		return source_fail(&reader->source, cell->line,
				   "%s is not a row (rows run from 0 to %d, and -1 is none)",
				   quote(cell->text).s, ROWMAP_MAX_ROWS);
	*row = (int32_t)value;
	return 0;
}
