// SPDX-License-Identifier: MIT
/* import-vectors and export-vectors. Both go piece by piece, and so take constant memory. */
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/args.h"
#include "base/outfile.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "map/handle.h"

#define PIECE_FLOATS ((size_t)4 * ROWMAP_MAX_DIM)
#define PIECE_ROWS ((size_t)4096)

/* The map's rows from @offset on, and the tensor that they come from or go to. */
struct transfer {
	const struct handle *handle;
	struct tensor tensor;
	const char *name; /* of the tensor */
	uint64_t offset;
	bool has_failed; /* to read the tensor, which has been reported */
	FILE *out;
	int32_t rows[PIECE_ROWS];
	float floats[PIECE_FLOATS];
	float encoded[PIECE_FLOATS];
};

static struct transfer transfer;

static int each_piece(struct transfer *t, int (*move)(struct transfer *t, size_t first, size_t n))
{
	size_t most = PIECE_FLOATS / t->tensor.dim;
	int status = 0;

	most = most < PIECE_ROWS ? most : PIECE_ROWS;
	for (size_t first = 0, n; !status && first < t->tensor.rows; first += n) {
		for (n = 0; n < most && first + n < t->tensor.rows; n++)
			t->rows[n] = (int32_t)(t->offset + first + n);
		status = move(t, first, n);
	}
	return status;
}

static int encode(const struct transfer *t, enum rowmap_dtype dtype, size_t n, void *to)
{
	const size_t fit = rowmap_encode_vectors(dtype, t->tensor.dim, t->floats, n, to);

	if (fit >= n)
		return EXIT_SUCCESS;
	return fail(
		"the vector for row %d has a value that %s cannot hold: it is too large, or not finite",
		t->rows[fit], dtype_names[dtype]);
}

static size_t read_vectors(void *arg, size_t index, size_t count, float *vectors)
{
	struct transfer *t = arg;

	t->has_failed = tensor_read(&t->tensor, index, count, vectors);
	return t->has_failed ? 0 : count;
}

static int open_tensor(struct transfer *t, const char *file)
{
	struct tensor *tensor = &t->tensor;

	if (tensor_map(tensor, file))
		return EXIT_FAILURE;
	if (is_npy(tensor))
		return t->name ? tensor_fail(
					 tensor,
					 "an .npy file has no named tensors (leave out --tensor)") :
				 npy_parse(tensor);
	if (is_safetensors(tensor))
		return safetensors_parse(tensor, t->name);
	return tensor_fail(
		tensor,
		"it is not an .npy file or a safetensors file (write one with numpy.save, not savez or torch.save)");
}

static int check_shape(const struct transfer *t, bool partial)
{
	const struct rowmap_stats *stats = &t->handle->stats;
	const struct shown file = show(t->tensor.file), name = quoted(t->handle->name);
	const size_t rows = t->tensor.rows;

	if (t->tensor.dim != stats->dim)
		return fail("%s has vectors of %zu floats, but map %s has --dim %u%s", file.s,
			    t->tensor.dim, name.s, stats->dim,
			    stats->dim && rows == stats->dim ? " (is it transposed?)" : "");
	if (t->offset + rows > stats->max_rows)
		return fail("%s needs %" PRIu64 " rows, but map %s has max_rows %" PRIu64, file.s,
			    t->offset + rows, name.s, stats->max_rows);
	if (!partial && rows < stats->next_row)
		return fail(
			"%s has %zu vectors, but map %s has %" PRIu64
			" rows (is a header among the keys? To fill only some rows, give the first with --offset)",
			file.s, rows, name.s, stats->next_row);
	return EXIT_SUCCESS;
}

static int import_tensor(struct transfer *t, bool partial)
{
	int err;

	if (check_shape(t, partial))
		return EXIT_FAILURE;
	err = rowmap_import_vectors(t->handle->map, t->offset, t->tensor.rows, read_vectors, t);
	if (t->has_failed)
		return EXIT_FAILURE;
	return err ? fail_map("set the vectors of", t->handle->name, err) : EXIT_SUCCESS;
}

static int run_import_vectors(int argc, char **argv)
{
	const struct option *options = OPTIONS(VALUE("offset", 'o'), VALUE("tensor", 't'));
	struct transfer *t = &transfer;
	bool partial = false;
	int option, status;
	char **args;

	while ((option = next_option(argc, argv, options)) != -1) {
		partial |= option == 'o';
		if (option == 'o')
			t->offset = number_argument("--offset", optarg, 0, ROWMAP_MAX_ROWS);
		else
			t->name = optarg;
	}
	args = operands(argc, argv, 2, 2);
	t->handle = command_map(args[0], O_RDWR);
	status = open_tensor(t, args[1]) || import_tensor(t, partial);
	tensor_unmap(&t->tensor);
	return status;
}

const struct command import_vectors_command = {
	.name = "import-vectors",
	.synopsis = "NAME FILE [--tensor NAME] [--offset N]",
	.summary = "Copy a matrix from an .npy or safetensors file into a map's vectors",
	.help = "Either every vector is written or none is. A row that has never had a key keeps its\n"
		"vector for its first one.\n"
		"The matrix must have a vector for every row that the map has given out.\n\n"
		"  --tensor NAME   which of a safetensors file's tensors, if it has several\n"
		"  --offset N      fill only some rows: those from N on\n",
	.run = run_import_vectors,
};

static int export_piece(struct transfer *t, size_t first, size_t n)
{
	const int err = rowmap_get_vectors(t->handle->map, t->rows, n, t->floats);

	(void)first;
	if (err)
		return fail_map("read the vectors of", t->handle->name, err);
	if (encode(t, (enum rowmap_dtype)t->tensor.element, n, t->encoded))
		return EXIT_FAILURE;
	/* outfile_close() reports a failure. */
	if (!ferror(t->out))
		fwrite(t->encoded, t->tensor.dim * element_bytes(t->tensor.element), n, t->out);
	return EXIT_SUCCESS;
}

static int export_tensor(struct transfer *t, const char *file, bool all, uint32_t mode)
{
	struct rowmap_raw raw = { .struct_size = sizeof(raw) };
	const int err = rowmap_raw_vectors(t->handle->map, &raw);
	struct outfile out;
	int status = 0;

	if (err)
		return fail_map("read the vectors of", t->handle->name, err);
	t->tensor.dim = raw.dim;
	t->tensor.rows = all ? raw.rows : t->handle->stats.next_row;
	if ((t->name && safetensors_may_replace(file, t->name)) ||
	    outfile_open(&out, t->handle->map, file, mode))
		return EXIT_FAILURE;
	t->out = out.stream;
	if (t->name)
		status = safetensors_print_header(&t->tensor, t->name, t->out);
	else
		npy_print_header(&t->tensor, t->out);
	return outfile_close(&out, status || each_piece(t, export_piece));
}

static bool ends_with(const char *file, const char *end)
{
	return strlen(file) >= strlen(end) && !strcasecmp(file + strlen(file) - strlen(end), end);
}

static int run_export_vectors(int argc, char **argv)
{
	static const char *const elements[] = { "float32", "float16", "bfloat16", NULL };
	const struct option *options = OPTIONS(FLAG("all", 'a'), VALUE("dtype", 'd'),
					       VALUE("tensor", 't'), VALUE("mode", 'm'));
	struct transfer *t = &transfer;
	uint32_t mode = 0;
	bool all = false;
	char **args;
	int option;

	while ((option = next_option(argc, argv, options)) != -1) {
		all |= option == 'a';
		if (option == 'd')
			t->tensor.element = choice_argument("--dtype", optarg, elements);
		else if (option == 't')
			t->name = optarg;
		else if (option == 'm')
			mode = mode_argument(optarg);
	}
	args = operands(argc, argv, 2, 2);
	if (t->name && (ends_with(args[1], ".npy") || !strcmp(t->name, "__metadata__")))
		usage_error(
			"--tensor needs a safetensors file, and a name other than __metadata__");
	if (!strcmp(args[1], "-") && isatty(STDOUT_FILENO))
		usage_error("a matrix is not text: redirect it, or name a file");
	if (!t->name && ends_with(args[1], ".safetensors"))
		t->name = "weight";
	if (!t->name && t->tensor.element == BFLOAT16)
		usage_error("an .npy file cannot hold bfloat16 (write a .safetensors file)");
	t->handle = command_map(args[0], O_RDONLY);
	return export_tensor(t, args[1], all, mode);
}

const struct command export_vectors_command = {
	.name = "export-vectors",
	.synopsis = "NAME FILE [OPTION...]",
	.summary = "Write a map's vectors as an .npy or safetensors file",
	.help = "Writes the rows below next_row; - is standard output.\n\n"
		"  --all           write all max_rows of them, unless they grow\n"
		"  --dtype TYPE    float32, float16, or for safetensors bfloat16 (float32)\n"
		"  --tensor NAME   write safetensors, with this name (weight, for FILE.safetensors)\n"
		"  --mode OCTAL    FILE's permissions (no more widely readable than the map)\n",
	.run = run_export_vectors,
};
