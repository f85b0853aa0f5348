// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>

#include "formats/pairs.h"
#include "map/settings.h"

struct request {
	struct settings settings;
	struct pairs pairs;
	struct import import;
	struct rowmap *new_map; /* NULL when importing into an existing map */
	uint32_t n_files;
	bool replace;
	bool needs_new; /* an option was given that a map which exists cannot take */
};

/* The first file is open already, since it decides what the stage is like. */
static int stage_file(struct request *request, uint32_t i)
{
	const struct handle *stage = &request->import.stage;
	struct pairs *pairs = &request->pairs;
	int err;

	if (i) {
		close_input(&pairs->columns);
		if (open_pairs(pairs, i, stage->stats.keys))
			return EXIT_FAILURE;
	}
	err = request->new_map ?
		      rowmap_add_source(request->new_map, pairs->columns.reader.source.fd) :
		      0;
	if (err)
		return fail_file("read", request->import.files[i], err);
	if (read_pairs(pairs, request->n_files > 1 ? (int)i : -1))
		return EXIT_FAILURE;
	if (request->n_files > 1)
		printf("%s\t%" PRIu64 "\t%" PRIu64 "\n", show(field_info(stage, i).name).s,
		       pairs->offset, pairs->tokens.rows);
	pairs->offset += pairs->tokens.rows;
	return EXIT_SUCCESS;
}

static int stage_files(struct request *request)
{
	struct import *import = &request->import;
	uint32_t fields = import->stage.stats.fields;

	if (request->n_files > 1 && (request->n_files != fields || request->pairs.columns.field))
		return fail("%u files need a map with as many --fields, and no --field; it has %u",
			    request->n_files, fields);
	for (uint32_t i = 0; i < request->n_files; i++)
		if (stage_file(request, i))
			return EXIT_FAILURE;
	if (!import->n_origins)
		return fail("%s has no keys; nothing was imported", show(import->files[0]).s);
	return EXIT_SUCCESS;
}

/* The stage keeps its keys, even if the map does not, and gives them the same ids. */
static int stage_like(const struct handle *handle, struct handle *stage, bool vectors)
{
	struct settings like = { .opts = {
					 .max_rows = handle->stats.max_rows,
					 .keys = handle->stats.keys,
					 .fields = handle->stats.fields,
					 .reserved_rows = handle->stats.reserved_rows,
				 } };
	struct rowmap_field info;
	int err = 0;

	/* Of the same type, so that a value which the map cannot hold is found before it changes. */
	if (vectors && handle->stats.dim) {
		like.opts.dim = handle->stats.dim;
		like.opts.dtype = handle->stats.dtype;
		like.opts.optimizer = ROWMAP_OPTIMIZER_NONE;
		like.opts.flags = ROWMAP_GROW | ROWMAP_HAS_DTYPE | ROWMAP_HAS_OPTIMIZER;
	}
	stage->name = handle->stats.path;
	if (create_unnamed(&like, stage))
		return EXIT_FAILURE;
	stage->name = handle->name;
	for (int i = 0; !err && i < (int)handle->stats.fields; i++)
		if (!rowmap_get_field(handle->map, i, &info) && *info.name)
			err = rowmap_set_field_name(stage->map, i, info.name);
	return err ? fail_map("import into", handle->name, err) : EXIT_SUCCESS;
}

static int stage_and_merge(struct request *request, const struct handle *handle)
{
	bool vectors = pairs_dim(&request->pairs) || request->n_files > 1;

	return stage_like(handle, &request->import.stage, vectors) || stage_files(request) ||
	       apply_notes(&request->settings, &request->import.stage) ||
	       merge_stage(&request->import, handle);
}

static int import_new(struct request *request, struct handle *handle)
{
	struct settings *settings = &request->settings;
	struct import *import = &request->import;
	bool merges = import->repeats == REPEATS_LAST;

	if (!settings->has_keys)
		settings->opts.keys = ROWMAP_KEYS_STRING;
	if (!settings->opts.fields && request->n_files > 1)
		settings->opts.fields = request->n_files;
	if (open_pairs(&request->pairs, 0, settings->opts.keys))
		return EXIT_FAILURE;
	if (!settings->opts.dim)
		settings->opts.dim = pairs_dim(&request->pairs);
	check_settings(settings);
	if (!merges)
		handle = &import->stage;
	if (create_unnamed(settings, handle))
		return EXIT_FAILURE;
	request->new_map = handle->map;
	if ((merges ? stage_and_merge(request, handle) : stage_files(request)) ||
	    finish_unnamed(settings, handle, request->replace ? ROWMAP_REPLACE : 0))
		return EXIT_FAILURE;
	if (!settings->has_keys && request->pairs.numbers == request->pairs.count)
		remark("the keys are all digits, but were stored as strings (for numbers, give --keys int and --replace)");
	return EXIT_SUCCESS;
}

static int import_into(struct request *request, const struct handle *handle)
{
	const struct settings *settings = &request->settings;
	int err;

	if (request->needs_new || (settings->opts.dim && settings->opts.dim != handle->stats.dim) ||
	    (settings->has_keys && settings->opts.keys != handle->stats.keys))
		return fail(
			"map %s exists, and an option describes a new one (leave that out to add to the map, or give --replace)",
			quoted(handle->name).s);
	if (handle->stats.sealed || handle->stats.replica)
		return fail_map("import into", handle->name,
				handle->stats.replica ? -EREMOTE : -EROFS);
	if (open_pairs(&request->pairs, 0, handle->stats.keys) || stage_and_merge(request, handle))
		return EXIT_FAILURE;
	/* The stage has brought all but the options that remove a pair or a policy. */
	if (apply_notes(settings, handle))
		return EXIT_FAILURE;
	err = settings->seal ? rowmap_seal(handle->map) : 0;
	return err ? fail_map("seal", handle->name, err) : EXIT_SUCCESS;
}

static int import_files(struct request *request, const char *name)
{
	struct handle handle = { .name = name };
	int err = request->replace ? -ENOENT : try_open_handle(&handle, name, O_RDWR);
	int status;

	if (err && err != -ENOENT)
		return fail_map("write to", name, err);
	request->import.stage.name = name;
	status = err ? import_new(request, &handle) : import_into(request, &handle);
	close_input(&request->pairs.columns);
	import_free(&request->import);
	rowmap_close(handle.map);
	return status;
}

/* --dim also describes the file, so a map that exists may be told it again. */
static void take_map_option(struct request *request, int option, const char *value)
{
	struct settings *settings = &request->settings;
	uint32_t dim = settings->opts.dim;

	settings->describes_new = false;
	take_setting(settings, option, value);
	request->needs_new |= settings->describes_new && settings->opts.dim == dim;
}

static void take_option(struct request *request, int option, const char *value)
{
	static const char *const repeats[] = {
		[REPEATS_ERROR] = "error", [REPEATS_FIRST] = "first", [REPEATS_LAST] = "last", NULL
	};
	struct pairs *pairs = &request->pairs;
	struct layout *layout = &pairs->reading.layout;

	if (option == 't')
		layout->format = choice_argument("--format", value, format_names);
	else if (option == 'p')
		request->import.repeats = choice_argument("--repeats", value, repeats);
	else if (option == 's')
		pairs->reading.skip_lines = number_argument("--skip-lines", value, 0, INT32_MAX);
	else if (option == 'V')
		pairs->no_vectors = true;
	else if (option == 'r')
		layout->row_column = value;
	else if (option == 'F')
		layout->field_column = value;
	else if (option == 'o')
		pairs->offset = number_argument("--offset", value, 0, ROWMAP_MAX_ROWS);
	else if (option == 'R')
		request->replace = true;
	else if (!column_option(&pairs->columns, option, value))
		take_map_option(request, option, value);
}

static void settle_columns(struct layout *layout, const struct format *format)
{
	if (format->n_columns > 1)
		usage_error("give one --column, that of the keys, and --row-column for their rows");
	if (format->raw)
		usage_error("--raw is for a vocabulary; in a table, quote the cell");
	if (layout->format > FORMAT_TABLE)
		usage_error("--column is for a table with a header, not for --format %s",
			    format_names[layout->format]);
	if (layout->format == FORMAT_LIST && layout->row_column)
		usage_error(
			"--format vocabulary takes the rows from the order, not from --row-column");
	layout->key_column = format->columns[0];
	if (!layout->row_column && layout->format != FORMAT_LIST)
		layout->row_column = "row";
}

static void settle_layout(struct request *request)
{
	const struct format *format = &request->pairs.columns.format;
	struct layout *layout = &request->pairs.reading.layout;

	if (format->n_columns)
		settle_columns(layout, format);
	else if (layout->row_column || layout->field_column)
		usage_error("--row-column and --field-column need --column, that of the keys");
	if (format->raw && !layout->format)
		layout->format = FORMAT_LIST;
	layout->delimiter = format->delimiter;
	layout->dim = request->settings.opts.dim;
}

static int run_import(int argc, char **argv)
{
	const struct option *options = with_settings(
		FROM_NOTHING,
		OPTIONS(COLUMN_OPTIONS, VALUE("format", 't'), VALUE("repeats", 'p'),
			VALUE("skip-lines", 's'), FLAG("no-vectors", 'V'), VALUE("key-column", 'c'),
			VALUE("row-column", 'r'), VALUE("field-column", 'F'), VALUE("offset", 'o'),
			FLAG("replace", 'R'), SEAL_OPTION, NOTE_OPTIONS));
	static struct request request;
	char **args;
	int option;

	while ((option = next_option(argc, argv, options)) != -1)
		take_option(&request, option, optarg);
	args = operands(argc, argv, 2, INT_MAX);
	settle_layout(&request);
	request.pairs.import = &request.import;
	request.import.files = args + 1;
	request.n_files = argv + argc - request.import.files;
	return import_files(&request, args[0]);
}

const struct command import_command = {
	.name = "import",
	.synopsis = "NAME FILE... [OPTION...]",
	.summary = "Give keys the exact rows of a vocabulary or a table",
	.help = "FILE is a vocabulary in one of the formats below; - is standard input. The format is\n"
		"told from the contents, and the command stops if they could be read in two ways.\n"
		"Either every key goes in or none does. If there is no such map, it is made, with\n"
		"string keys and any options of 'rowmap create'.\n\n"
		"Several files are the map's fields in order, each at the rows after the one before.\n"
		"A line is then printed for each field: its name, first row and number of rows.\n\n"
		"  --format FORMAT     vocabulary: a key on each line, whose number from 0 is its row\n"
		"                      csv: a table with a header, such as 'rowmap export' writes\n"
		"                      json: vocab.json, or tokenizer.json with its added tokens\n"
		"                      sentencepiece: a .vocab file, of pieces and their scores\n"
		"                      word2vec, word2vec-binary, glove: keys and their vectors\n"
		"                      token-id, id-token: a key and its row on each line\n"
		"                      token-count, count-token: a key and a count, in order of row\n"
		"  --repeats error|first|last   which row a key keeps if it has two (error)\n"
		"  --skip-lines N      pass over a title or header of N lines\n"
		"  --no-vectors        take only the keys of a file that has vectors\n" RAW_HELP
		"  --offset N          add N to every row\n"
		"  --field NAME        the field of the keys\n"
		"  --column HEADER     read keys from this column of a table; also --key-column\n"
		"  --row-column HEADER     and their rows from this one (row)\n"
		"  --field-column HEADER   and their fields from this one\n" TABLE_HELP
		"  --replace           make a new map, and swap it for any that has the name\n"
		"  --seal              then refuse every write\n",
	.run = run_import,
};
