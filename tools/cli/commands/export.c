// SPDX-License-Identifier: MIT
/* One pass over the rows finds out which form can hold them, and a second prints it. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/args.h"
#include "base/outfile.h"
#include "input/vocabulary/guess.h"
#include "input/vocabulary/shapes.h"
#include "map/keys.h"

enum form {
	FORM_AUTO,
	FORM_VOCABULARY,
	FORM_CSV,
	FORM_SPREADSHEET,
};

struct export
{
	const struct handle *handle;
	int field; /* -1 for all */
	enum form form;
	struct progress progress;
	/* Of the survey. */
	uint64_t count;
	int32_t first;
	int32_t next;
	uint64_t all_bits;
	const char *unfit; /* why it is no vocabulary */
	bool needs_raw;
	int digits;
	char *start; /* of the vocabulary, as much as an import looks at to tell its format */
	size_t start_len;
};

typedef int (*visit_fn)(struct export *export, int32_t row, const struct key *key);

static int visit_id(struct export *export, int32_t row, uint64_t id, visit_fn visit)
{
	const struct handle *handle = export->handle;
	struct key key;
	int32_t now;

	if (export->field >= 0 && rowmap_id_field(handle->map, id) != (uint32_t) export->field)
		return EXIT_SUCCESS;
	if (!key_of_id(handle, id, &key))
		return visit(export, row, &key);
	if (rowmap_find(handle->map, &id, 1, &now) == 0)
		return EXIT_SUCCESS;
	return fail(
		"map %s has only a hash of the key of row %d, since %s (copy it with 'rowmap save')",
		quoted(handle->name).s, row,
		handle->stats.keeps_keys ? "it was assigned by id" :
					   "it was made with --drop-keys");
}

static int each_key(struct export *export, visit_fn visit)
{
	uint64_t end = export->handle->stats.next_row, ids[BATCH_KEYS];
	int32_t rows[BATCH_KEYS];
	uint8_t found[BATCH_KEYS];

	for (uint64_t row = 0; row < end;) {
		size_t n = 0;
		ssize_t result;

		while (n < BATCH_KEYS && row < end)
			rows[n++] = (int32_t)row++;
		result = rowmap_reverse(export->handle->map, rows, n, ids, found);
		if (result < 0)
			return fail_map("read", export->handle->name, (int)result);
		for (size_t i = 0; i < n; i++)
			if (found[i] && visit_id(export, rows[i], ids[i], visit))
				return EXIT_FAILURE;
		if (flush_output())
			return EXIT_FAILURE;
		progress_update(&export->progress, row, end);
	}
	return EXIT_SUCCESS;
}

static bool looks_special(struct text key, uint64_t line)
{
	return (line < MAX_HEADER_LINE && is_export_header(key)) ||
	       (!line && key.len >= 3 && !memcmp(key.bytes, "\ufeff", 3));
}

static void add_to_start(struct export *export, struct text text)
{
	if (text.len > SAMPLE_BYTES - export->start_len)
		text.len = SAMPLE_BYTES - export->start_len;
	memcpy(export->start + export->start_len, text.bytes, text.len);
	export->start_len += text.len;
}

static int survey(struct export *export, int32_t row, const struct key *key)
{
	add_to_start(export, key->text);
	add_to_start(export, text_of("\n"));
	export->needs_raw |= looks_special(key->text, export->count);
	if (!export->count++)
		export->first = export->next = row;
	if (row != export->next)
		export->unfit = "some rows have no key";
	if (text_has_any(key->text, "\n"))
		export->unfit = "a key has a newline";
	export->needs_raw |= key->text.len && key->text.bytes[key->text.len - 1] == '\r';
	export->all_bits |= key->value;
	export->next = row + 1;
	return EXIT_SUCCESS;
}

static int print_line(struct export *export, int32_t row, const struct key *key)
{
	if (row != export->next++ || text_has_any(key->text, "\n"))
		return fail(
			"the map changed while it was read (use --format csv, or 'rowmap save')");
	print_text(key_text(export->handle, key, export->digits));
	putchar('\n');
	return EXIT_SUCCESS;
}

static void print_cell(const struct export *export, struct text text)
{
	if (export->form == FORM_SPREADSHEET)
		print_spreadsheet_cell(text);
	else
		print_csv_cell(text);
	putchar(',');
}

static bool has_field_column(const struct export *export)
{
	return export->handle->stats.fields && export->field < 0;
}

static int print_record(struct export *export, int32_t row, const struct key *key)
{
	if (has_field_column(export))
		print_cell(export, text_of(field_info(export->handle, key->field).name));
	print_cell(export, key_text(export->handle, key, export->digits));
	printf("%d\n", row);
	return EXIT_SUCCESS;
}

/* Hashes of 32 and 64 bits are written with their leading zeros. */
static int hex_digits(uint64_t all_bits)
{
	if (all_bits >> 56)
		return 16;
	return all_bits >> 24 && !(all_bits >> 32) ? 8 : 1;
}

static int choose_form(struct export *export)
{
	struct text start = { export->start, export->start_len };

	if (!export->unfit && !export->needs_raw &&
	    !passes_for_list(start, start.len < SAMPLE_BYTES)) {
		if (export->form == FORM_AUTO)
			export->unfit = "its keys would look like a file of another format";
		export->needs_raw = true;
	}
	if (has_field_column(export))
		export->unfit = "it has fields, and no --field was given";
	else if (export->first && export->field < 0 && export->form == FORM_AUTO)
		export->unfit = "its first key is not at row 0";
	if (export->unfit && export->form == FORM_VOCABULARY)
		return fail("map %s is no vocabulary: %s (use --format csv)",
			    quoted(export->handle->name).s, export->unfit);
	if (export->form == FORM_AUTO && export->unfit && !has_field_column(export))
		remark("this is a table, not a vocabulary, because %s", export->unfit);
	if (export->form == FORM_AUTO)
		export->form = export->unfit ? FORM_CSV : FORM_VOCABULARY;
	if (export->form == FORM_VOCABULARY && export->first)
		remark("the first line is row %d (import it with --offset %d)", export->first,
		       export->first);
	if (export->form == FORM_VOCABULARY && export->needs_raw)
		remark("import this with --raw, or a key will be misread");
	return EXIT_SUCCESS;
}

static int export_keys(struct export *export)
{
	int status;

	if (each_key(export, survey) || choose_form(export))
		return EXIT_FAILURE;
	export->digits = hex_digits(export->all_bits);
	export->next = export->first;
	if (!isatty(STDOUT_FILENO))
		progress_show(&export->progress, "exporting");
	if (export->form == FORM_CSV)
		puts(has_field_column(export) ? "field,key,row" : "key,row");
	/* The mark tells a spreadsheet that this is UTF-8, and the names tell import of the escapes. */
	if (export->form == FORM_SPREADSHEET)
		printf("\ufeff%stext_key,row\n", has_field_column(export) ? "text_field," : "");
	status = each_key(export, export->form == FORM_VOCABULARY ? print_line : print_record);
	progress_end(&export->progress, !status);
	return status;
}

static int run_export(int argc, char **argv)
{
	static const char *const forms[] = { "auto", "vocabulary", "csv", "spreadsheet", NULL };
	const struct option *options =
		OPTIONS(VALUE("field", 'f'), VALUE("format", 'F'), VALUE("mode", 'm'));
	static char start[SAMPLE_BYTES];
	struct export export = { .field = -1, .start = start };
	const char *field = NULL;
	struct outfile out;
	uint32_t mode = 0;
	int option;

	while ((option = next_option(argc, argv, options)) != -1)
		if (option == 'f')
			field = optarg;
		else if (option == 'm')
			mode = mode_argument(optarg);
		else
			export.form = choice_argument("--format", optarg, forms);
	export.handle = command_map(operands(argc, argv, 1, 1)[0], O_RDONLY);
	if (field)
		export.field = field_argument(export.handle, field);
	if ((field && export.field < 0) || outfile_open(&out, export.handle->map, "-", mode))
		return EXIT_FAILURE;
	return outfile_close(&out, export_keys(&export));
}

const struct command export_command = {
	.name = "export",
	.synopsis = "NAME [OPTION...]",
	.summary = "Print the keys in order of row, as import reads them",
	.help = "Prints a vocabulary, one key a line, where that says everything; otherwise a table of\n"
		"field, key and row. For a consistent copy of a map that is changing, use 'rowmap save'.\n\n"
		"  --field NAME               only this field's keys\n"
		"  --format vocabulary|csv    insist on one form\n"
		"  --format spreadsheet       a table whose keys no spreadsheet takes for formulas,\n"
		"                             numbers or dates\n"
		"  --mode OCTAL               the permissions of a file that the output is redirected\n"
		"                             to (no more widely readable than the map)\n",
	.run = run_export,
};
