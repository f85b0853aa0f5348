// SPDX-License-Identifier: MIT
/*
 * assign, lookup, erase, touch and reverse are filters: they answer their input as it comes.
 * Cells gather in a batch, which starts when it is full or the input pauses. A direct batch is
 * done at once. On a ring several are in flight while the next is parsed.
 */
#include <errno.h>

#include "formats/columns.h"

#define RING_DEPTH 4
#define ROW_TEXT sizeof("2147483647")

#define FILTER_SYNOPSIS "NAME [FILE] [--column HEADER]... [OPTION...]"
#define FILTER_HELP \
	"Reads FILE, or standard input if that is absent or -. A blank line is skipped.\n\n" COLUMN_HELP
#define VIA_HELP \
	"  --via direct|ring   call the library, or keep batches in flight on a ring (direct)\n"

/* Whole records. Empty cells have no place in keys and rows[], since no id is free for them. */
struct batch {
	size_t cells;
	struct keys keys;
	ssize_t result;
	bool done;
	bool empty[BATCH_KEYS];
	int32_t rows[BATCH_KEYS];
	uint8_t found[BATCH_KEYS];
};

struct filter;

struct filter_ops {
	int open_flags;
	bool reads_rows; /* not keys */
	bool adds_keys;
	ssize_t (*call)(const struct handle *handle, struct batch *batch);
	/* The same on a ring, with the batch as its user pointer. NULL if rings cannot do it. */
	int (*prepare)(struct rowmap_ring *ring, struct batch *batch);
	const char *verb; /* for "cannot VERB map NAME" */
	/* If not NULL, called for each batch that succeeded, in input order. */
	void (*print)(const struct filter *filter, const struct batch *batch);
	/* If not NULL, "SUMMARY N of M keys" follows the last batch, even one that failed. */
	const char *summary;
};

struct filter {
	const struct filter_ops *ops;
	const struct handle *handle;
	struct columns columns;
	bool via_ring;
	struct rowmap_ring *ring;
	struct batch *batches; /* a circular queue */
	size_t depth;
	uint64_t started; /* batches; the next one is being filled */
	uint64_t reported;
	uint64_t total_n; /* of the batches that succeeded */
	uint64_t total_result;
	int status;
};

/* Write a row so that it ends at @end. printf() would take longer than the rest together. */
static char *prepend_row(char *end, int32_t row, char after)
{
	uint32_t digits = row < 0 ? 1 : row;

	*--end = after;
	do
		*--end = (char)('0' + digits % 10);
	while (digits /= 10);
	if (row < 0)
		*--end = '-';
	return end;
}

/* Of the records that end before the batch's @n-th key. */
static void print_first_rows(const struct filter *filter, const struct batch *batch, size_t n)
{
	char text[BATCH_KEYS * ROW_TEXT], *end = text + sizeof(text), *start = end;
	size_t i = batch->keys.n, cell = batch->cells;

	while (cell) {
		bool wanted = i <= n;

		for (size_t column = 0; column < filter->columns.width; column++) {
			int32_t row = batch->empty[--cell] ? -1 : batch->rows[--i];

			if (wanted)
				start = prepend_row(start, row, column ? '\t' : '\n');
		}
	}
	fwrite(start, 1, end - start, stdout);
}

static void print_rows(const struct filter *filter, const struct batch *batch)
{
	print_first_rows(filter, batch, batch->keys.n);
}

static struct shown explain_full(const struct filter *filter)
{
	struct rowmap_stats stats = filter->handle->stats;
	struct shown full;

	rowmap_stat(filter->handle->map, &stats);
	full = say("it is full at max_rows %" PRIu64, stats.max_rows);
	if (stats.held_rows)
		return say("%s, with %" PRIu64 " freed rows held back (see 'rowmap release')",
			   full.s, stats.held_rows);
	if (stats.free_rows)
		return say("%s, with %" PRIu64
			   " erased rows in their grace period (try again in %g s)",
			   full.s, stats.free_rows, stats.grace_ms / 1e3);
	return say("%s (erase some ids, or create a map with a larger --max-rows)", full.s);
}

static int fail_batch(const struct filter *filter, const struct batch *batch)
{
	const char *name = filter->handle->name, *verb = filter->ops->verb;
	int err = (int)batch->result;
	struct shown cause =
		err == -E2BIG ? explain_full(filter) : explain(name, ROWMAP_BACKEND_AUTO, err);
	size_t i = 0;

	/* Output ends at the first key refused, so that a -1 from assign never stands for a failure. */
	if (filter->ops->adds_keys) {
		while (i < batch->keys.n && batch->rows[i] >= 0)
			i++;
		print_first_rows(filter, batch, i);
	}
	if (i == batch->keys.n)
		return fail("cannot %s map %s: %s", verb, quoted(name).s, cause.s);
	return fail("%s:%" PRIu64 ": cannot %s map %s: %s",
		    show(filter->columns.reader.source.name).s, batch->keys.lines[i], verb,
		    quoted(name).s, cause.s);
}

static struct batch *batch_at(const struct filter *filter, uint64_t number)
{
	return &filter->batches[number % filter->depth];
}

static int wait_for(struct filter *filter, const struct batch *batch)
{
	struct rowmap_completion done[RING_DEPTH];

	while (!batch->done) {
		int n = rowmap_ring_reap(filter->ring, done, RING_DEPTH, 1);

		if (n < 0 && n != -EINTR)
			return fail_map("wait for the ring of", filter->handle->name, n);
		for (int i = 0; i < n; i++) {
			struct batch *finished = done[i].user;

			finished->result = done[i].result;
			finished->done = true;
		}
	}
	return EXIT_SUCCESS;
}

static int report_oldest(struct filter *filter)
{
	struct batch *batch = batch_at(filter, filter->reported++);

	if (wait_for(filter, batch))
		return EXIT_FAILURE;
	if (batch->result < 0)
		return fail_batch(filter, batch);
	if (filter->ops->print)
		filter->ops->print(filter, batch);
	filter->total_n += batch->keys.n;
	filter->total_result += batch->result;
	batch->cells = batch->keys.n = 0;
	return flush_output();
}

/* A ring carries only ids, so keys that the map must keep go directly, after those in flight. */
static bool fits_ring(const struct filter *filter, const struct batch *batch)
{
	for (size_t i = 0; filter->ops->adds_keys && i < batch->keys.n; i++)
		if (is_kept(filter->handle, batch->keys.ids[i]))
			return false;
	return true;
}

static int start_batch(struct filter *filter)
{
	struct batch *batch = batch_at(filter, filter->started);
	int err = filter->ops->reads_rows ? 0 : keys_to_ids(&batch->keys, filter->handle);

	if (err)
		return fail_map("make keys for", filter->handle->name, err);
	batch->done = !filter->ring || !fits_ring(filter, batch);
	while (batch->done && filter->reported < filter->started)
		if (report_oldest(filter))
			return EXIT_FAILURE;
	filter->started++;
	if (batch->done) {
		batch->result = filter->ops->call(filter->handle, batch);
		return EXIT_SUCCESS;
	}
	err = filter->ops->prepare(filter->ring, batch);
	if (!err)
		err = rowmap_ring_submit(filter->ring);
	return err < 0 ? fail_map("submit to the ring of", filter->handle->name, err) :
			 EXIT_SUCCESS;
}

/* Start the batch being filled, then report batches until only @in_flight are left. */
static int advance(struct filter *filter, size_t in_flight)
{
	if (!filter->status && batch_at(filter, filter->started)->cells)
		filter->status = start_batch(filter);
	while (!filter->status && filter->started - filter->reported > in_flight)
		filter->status = report_oldest(filter);
	return filter->status;
}

static int drain(void *filter)
{
	return advance(filter, 0);
}

static int add_cell(struct filter *filter, struct batch *batch, const struct cell *cell,
		    uint32_t field)
{
	struct reader *reader = &filter->columns.reader;
	struct keys *keys = &batch->keys;

	batch->empty[batch->cells++] = !cell->text.len;
	if (!cell->text.len)
		return 0;
	if (!filter->ops->reads_rows)
		return keys_add_cell(keys, filter->handle, reader, cell, field);
	keys->lines[keys->n] = cell->line;
	return cell_to_row(reader, cell, &batch->rows[keys->n++]);
}

static int add_record(struct filter *filter, const struct cell *cells)
{
	struct batch *batch = batch_at(filter, filter->started);
	size_t width = filter->columns.width, before = batch->cells, n = batch->keys.n;

	for (size_t i = 0; i < width; i++) {
		if (add_cell(filter, batch, &cells[i], filter->columns.fields[i])) {
			batch->cells = before;
			batch->keys.n = n;
			return -1;
		}
	}
	if (batch->cells + width > BATCH_KEYS || keys_full(&batch->keys, width))
		return advance(filter, filter->depth - 1);
	return 0;
}

static int pump(struct filter *filter)
{
	struct reader *reader = &filter->columns.reader;
	struct cell cells[MAX_COLUMNS];
	int got;

	reader->source.idle = drain;
	reader->source.idle_arg = filter;
	do
		got = reader_next(reader, cells);
	while (got > 0 && !add_record(filter, cells));

	/* The records before a bad one still count, and an error among them comes first. */
	drain(filter);
	if (filter->ops->summary)
		printf("%s %" PRIu64 " of %" PRIu64 " keys\n", filter->ops->summary,
		       filter->total_result, filter->total_n);
	if (got && !filter->status)
		return fail("%s", reader->source.error);
	return filter->status;
}

static int pump_input(struct filter *filter, const char *file)
{
	struct columns *columns = &filter->columns;
	/* Rows are numbers of no field, whatever the map's keys are. */
	struct handle rows = { .name = filter->handle->name };
	int status;

	if (filter->ops->reads_rows && (columns->format.n_columns > 1 || columns->field)) {
		fail("rows belong to no field, and are read from one column");
		return EXIT_USAGE;
	}
	status = choose_fields(columns, filter->ops->reads_rows ? &rows : filter->handle);
	if (!status)
		status = open_input(columns, file);
	if (status)
		return status;
	status = pump(filter);
	close_input(columns);
	return status;
}

static int allocate_batches(struct filter *filter)
{
	struct rowmap_ring_options opts = { .size = sizeof(opts), .depth = RING_DEPTH };

	filter->depth = filter->via_ring ? RING_DEPTH : 1;
	filter->batches = calloc(filter->depth, sizeof(*filter->batches));
	if (!filter->batches)
		return -ENOMEM;
	return filter->via_ring ? rowmap_ring_create(filter->handle->map, &opts, &filter->ring) : 0;
}

static char **parse_arguments(struct filter *filter, int argc, char **argv)
{
	static const char *const ways[] = { "direct", "ring", NULL };
	const struct option *options = OPTIONS(VALUE("via", 'v'), COLUMN_OPTIONS);
	int option;

	while ((option = next_option(argc, argv, options + !filter->ops->prepare)) != -1)
		if (!column_option(&filter->columns, option, optarg))
			filter->via_ring = choice_argument("--via", optarg, ways);
	return operands(argc, argv, 1, 2);
}

static int run_filter(int argc, char **argv)
{
	struct filter filter = { .ops = current_command->data };
	char **args = parse_arguments(&filter, argc, argv);
	int err, status;

	filter.handle = command_map(args[0], filter.ops->open_flags);
	err = allocate_batches(&filter);
	status = err ? fail_map("prepare batches for", args[0], err) : pump_input(&filter, args[1]);
	rowmap_ring_destroy(filter.ring);
	for (size_t i = 0; filter.batches && i < filter.depth; i++)
		keys_free(&filter.batches[i].keys);
	free(filter.batches);
	return status;
}

static ssize_t call_assign(const struct handle *handle, struct batch *batch)
{
	struct rowmap_batch keys = keys_batch(&batch->keys, handle);

	return rowmap_assign_batch(handle->map, &keys, batch->rows);
}

static int prepare_assign(struct rowmap_ring *ring, struct batch *batch)
{
	return rowmap_ring_prep_assign(ring, batch->keys.ids, batch->keys.n, batch->rows, batch);
}

static const struct filter_ops assign_ops = {
	.open_flags = O_RDWR,
	.adds_keys = true,
	.call = call_assign,
	.prepare = prepare_assign,
	.verb = "add a key to",
	.print = print_rows,
};

const struct command assign_command = {
	.name = "assign",
	.synopsis = FILTER_SYNOPSIS,
	.summary = "Print each key's row, giving a new key the next free one",
	.help = "Prints a line for each record, with a tab between the rows of its columns, and -1 for\n"
		"an empty cell or a key that is not yet admitted.\n" FILTER_HELP VIA_HELP,
	.run = run_filter,
	.data = &assign_ops,
};

static ssize_t call_lookup(const struct handle *handle, struct batch *batch)
{
	return rowmap_lookup(handle->map, batch->keys.ids, batch->keys.n, batch->rows);
}

static int prepare_lookup(struct rowmap_ring *ring, struct batch *batch)
{
	return rowmap_ring_prep_lookup(ring, batch->keys.ids, batch->keys.n, batch->rows, batch);
}

static const struct filter_ops lookup_ops = {
	.open_flags = O_RDONLY,
	.call = call_lookup,
	.prepare = prepare_lookup,
	.verb = "look up keys in",
	.print = print_rows,
};

const struct command lookup_command = {
	.name = "lookup",
	.synopsis = FILTER_SYNOPSIS,
	.summary = "Print each key's row, or -1",
	.help = "Prints a line for each record, with a tab between the rows of its columns. An empty\n"
		"cell gives -1, and so does an absent key unless the map has an --unknown policy.\n" FILTER_HELP
			VIA_HELP,
	.run = run_filter,
	.data = &lookup_ops,
};

static ssize_t call_erase(const struct handle *handle, struct batch *batch)
{
	return rowmap_erase(handle->map, batch->keys.ids, batch->keys.n);
}

static int prepare_erase(struct rowmap_ring *ring, struct batch *batch)
{
	return rowmap_ring_prep_erase(ring, batch->keys.ids, batch->keys.n, batch);
}

static const struct filter_ops erase_ops = {
	.open_flags = O_RDWR,
	.call = call_erase,
	.prepare = prepare_erase,
	.verb = "erase keys from",
	.summary = "erased",
};

const struct command erase_command = {
	.name = "erase",
	.synopsis = FILTER_SYNOPSIS,
	.summary = "Forget keys, freeing their rows after the grace period",
	.help = "Prints how many of the keys were in the map.\n" FILTER_HELP VIA_HELP,
	.run = run_filter,
	.data = &erase_ops,
};

static ssize_t call_touch(const struct handle *handle, struct batch *batch)
{
	return rowmap_touch(handle->map, batch->keys.ids, batch->keys.n);
}

static int prepare_touch(struct rowmap_ring *ring, struct batch *batch)
{
	return rowmap_ring_prep_touch(ring, batch->keys.ids, batch->keys.n, batch);
}

static const struct filter_ops touch_ops = {
	.open_flags = O_RDWR,
	.call = call_touch,
	.prepare = prepare_touch,
	.verb = "count keys in",
	.summary = "found",
};

const struct command touch_command = {
	.name = "touch",
	.synopsis = FILTER_SYNOPSIS,
	.summary = "Count one use of each key",
	.help = "An absent key counts towards its admission.\n" FILTER_HELP VIA_HELP,
	.run = run_filter,
	.data = &touch_ops,
};

static ssize_t call_reverse(const struct handle *handle, struct batch *batch)
{
	return rowmap_reverse(handle->map, batch->rows, batch->keys.n, batch->keys.ids,
			      batch->found);
}

static void print_keys(const struct filter *filter, const struct batch *batch)
{
	for (size_t cell = 0, i = 0; cell < batch->cells; cell++) {
		if (!batch->empty[cell] && batch->found[i])
			print_key(filter->handle, batch->keys.ids[i], "\r\n");
		i += !batch->empty[cell];
		putchar('\n');
	}
}

static const struct filter_ops reverse_ops = {
	.open_flags = O_RDONLY,
	.reads_rows = true,
	.call = call_reverse,
	.verb = "look up rows in",
	.print = print_keys,
};

const struct command reverse_command = {
	.name = "reverse",
	.synopsis = "NAME [FILE] [--column HEADER] [OPTION...]",
	.summary = "Print each row's key",
	.help = "Prints one key a line, after its field and a tab where there are fields, and an empty\n"
		"line for a row that has none. For a key that the map did not keep, or that has a line\n"
		"end, it prints the id, as 0x and 16 digits.\n"
		"Reads FILE, or standard input if that is absent or -.\n\n"
		"  --column HEADER     read this column of a CSV or TSV file, not whole lines\n" TABLE_HELP,
	.run = run_filter,
	.data = &reverse_ops,
};
