// SPDX-License-Identifier: MIT
/* pool and update. */
#include <errno.h>

#include "formats/bags.h"

#define FLOATS_AT_ONCE (1 << 20)

struct pooling {
	struct bags bags;
	const char *matrix_file;
	struct npy own;
	size_t dim;
	float *out;
};

static int pool_bags(void *arg, const struct rowmap_bags *bags)
{
	struct pooling *pooling = arg;
	const struct handle *handle = pooling->bags.handle;
	ssize_t result =
		rowmap_pool(handle->map, bags, pooling->matrix_file ? &pooling->own.matrix : NULL,
			    pooling->out);

	if (result == -EDOM && pooling->matrix_file)
		return fail(
			"a key's row is past the %zu rows of %s; the map has given out %" PRIu64,
			pooling->own.matrix.rows, show(pooling->matrix_file).s,
			handle->stats.next_row);
	if (result < 0)
		return fail_map("pool the vectors of", handle->name, (int)result);
	for (size_t i = 0; i < bags->bags * pooling->dim; i++)
		printf("%.9g%c", pooling->out[i], (i + 1) % pooling->dim ? '\t' : '\n');
	return flush_output();
}

static int pool_file(struct pooling *pooling, const char *file)
{
	const struct handle *handle = pooling->bags.handle;
	size_t at_once;

	if (pooling->matrix_file && npy_read(&pooling->own, pooling->matrix_file))
		return EXIT_FAILURE;
	pooling->dim = pooling->matrix_file ? pooling->own.matrix.dim : handle->stats.dim;
	if (!pooling->dim)
		return fail("map %s has no vectors (create it with --dim, or give --matrix)",
			    quoted(handle->name).s);
	if (pooling->matrix_file && pooling->own.matrix.rows < handle->stats.next_row)
		remark("%s has only %zu vectors for the map's %" PRIu64 " rows",
		       show(pooling->matrix_file).s, pooling->own.matrix.rows,
		       handle->stats.next_row);
	at_once = FLOATS_AT_ONCE / pooling->dim + 1;
	pooling->out = calloc(at_once * pooling->dim, sizeof(float));
	if (!pooling->out)
		return fail("out of memory");
	return read_bags(&pooling->bags, file, at_once, pool_bags, pooling);
}

static int run_pool(int argc, char **argv)
{
	const struct option *options = OPTIONS(BAG_OPTIONS, VALUE("matrix", 'M'));
	static struct pooling pooling;
	int option, status;
	char **args;

	while ((option = next_option(argc, argv, options)) != -1)
		if (!bag_option(&pooling.bags, option, optarg))
			pooling.matrix_file = optarg;
	args = operands(argc, argv, 1, 2);
	pooling.bags.handle = command_map(args[0], O_RDONLY);
	status = pool_file(&pooling, args[1]);
	npy_free(&pooling.own);
	free(pooling.out);
	return status;
}

const struct command pool_command = {
	.name = "pool",
	.synopsis = "NAME [FILE] [OPTION...]",
	.summary = "Print the pooled vector of each bag of keys",
	.help = "A key with no row adds zeros.\n" BAG_HELP
		"  --matrix FILE.npy   pool these vectors, not the map's\n",
	.run = run_pool,
};

/* Options, apart from the letters that bags have. */
enum {
	FIRST_BETA = 1024,
	SECOND_BETA,
	FAST
};

struct update {
	struct bags bags;
	const char *gradients_file;
	struct npy gradients;
	struct rowmap_step step;
};

/* Called once, with the whole input, so that a fault in it changes nothing. */
static int take_step(void *arg, const struct rowmap_bags *bags)
{
	const struct update *update = arg;
	const struct handle *handle = update->bags.handle;
	const struct rowmap_matrix *gradients = &update->gradients.matrix;
	ssize_t result;

	if (handle->stats.dim &&
	    (gradients->rows != bags->bags || gradients->dim != handle->stats.dim))
		return fail(
			"%s has the shape (%zu, %zu), but there are %zu bags and the map has --dim %u",
			show(update->gradients_file).s, gradients->rows, gradients->dim, bags->bags,
			handle->stats.dim);
	result = rowmap_update(handle->map, bags, gradients->data, &update->step);
	if (result < 0)
		return fail_map("update the vectors of", handle->name, (int)result);
	printf("found %zd of %zu keys\n", result, bags->count);
	return flush_output();
}

/* As a double, since 1 - 0.999 in a float has only four good digits. */
static double beta_argument(const char *what, const char *text)
{
	if (real_argument(what, text) >= 1)
		usage_error("%s must be below 1, not %s", what, quoted(text).s);
	return strtod(text, NULL);
}

static bool step_option(struct rowmap_step *step, int option)
{
	static const char *const optimizers[] = {
		[ROWMAP_OPTIMIZER_ADAGRAD] = "adagrad",
		[ROWMAP_OPTIMIZER_ADAM] = "adam",
		[ROWMAP_OPTIMIZER_NONE] = "sgd",
		NULL,
	};

	if (option == 'l')
		step->lr = real_argument("--lr", optarg);
	else if (option == 'e')
		step->eps = real_argument("--eps", optarg);
	else if (option == 'o')
		step->optimizer = choice_argument("--optimizer", optarg, optimizers);
	else if (option == FIRST_BETA)
		step->beta1 = beta_argument("--beta1", optarg);
	else if (option == SECOND_BETA)
		step->beta2 = beta_argument("--beta2", optarg);
	else if (option == FAST)
		step->flags |= ROWMAP_STEP_FAST;
	else
		return false;
	return true;
}

static char **parse_arguments(struct update *update, int argc, char **argv)
{
	const struct option *options =
		OPTIONS(BAG_OPTIONS, VALUE("gradients", 'g'), VALUE("lr", 'l'),
			VALUE("optimizer", 'o'), VALUE("eps", 'e'), VALUE("beta1", FIRST_BETA),
			VALUE("beta2", SECOND_BETA), FLAG("fast", FAST));
	struct rowmap_step *step = &update->step;
	int option;

	*step = (struct rowmap_step){ sizeof(*step), ROWMAP_OPTIMIZER_NONE, .lr = -1,
				      .eps = -1,     .beta1 = 0.9,	    .beta2 = 0.999 };
	while ((option = next_option(argc, argv, options)) != -1) {
		if (option == 'g')
			update->gradients_file = optarg;
		else if (!step_option(step, option))
			bag_option(&update->bags, option, optarg);
	}
	if (!update->gradients_file || step->lr < 0)
		usage_error("give --gradients and --lr");
	if (step->eps < 0)
		step->eps = step->optimizer == ROWMAP_OPTIMIZER_ADAM ? 1e-8 : 1e-10;
	return operands(argc, argv, 1, 2);
}

static int run_update(int argc, char **argv)
{
	static struct update update;
	char **args;
	int status;

	args = parse_arguments(&update, argc, argv);
	update.bags.handle = command_map(args[0], O_RDWR);
	status = npy_read(&update.gradients, update.gradients_file);
	if (!status)
		status = read_bags(&update.bags, args[1], 0, take_step, &update);
	npy_free(&update.gradients);
	return status;
}

const struct command update_command = {
	.name = "update",
	.synopsis = "NAME [FILE] --gradients FILE.npy --lr RATE [OPTION...]",
	.summary = "Take a gradient step on the vectors of bags of keys",
	.help = "A key with no row is skipped.\n" BAG_HELP
		"  --gradients FILE.npy   a vector for each bag\n"
		"  --lr RATE           the learning rate\n"
		"  --optimizer sgd|adagrad|adam   the last two need a map that keeps their state (sgd)\n"
		"  --eps X             added to the divisor (1e-10 for Adagrad, 1e-8 for Adam)\n"
		"  --beta1 X, --beta2 X   how slowly Adam's two moments forget (0.9 and 0.999)\n"
		"  --fast              has no effect: no step is lost to a racing one\n",
	.run = run_update,
};
