/* SPDX-License-Identifier: MIT */
/* Bags of keys, read from text, for pool and update. */
#ifndef CLI_BAGS_H
#define CLI_BAGS_H

#include "columns.h"
#include "npy.h"

#define BAG_OPTIONS COLUMN_OPTIONS, VALUE("mode", 'm'), VALUE("weights", 'w')

#define BAG_HELP                                                                                \
	"A line of FILE is a bag, with spaces between its keys; a blank one is an empty bag.\n" \
	"In a table, a record is a bag, with a key in each column.\n\n" COLUMN_HELP             \
	"  --mode sum|mean     how a bag's vectors are pooled (sum)\n"                          \
	"  --weights FILE.npy  a factor for each key of the input, in a sum\n"

struct bags {
	const struct handle *handle;
	struct columns columns;
	enum rowmap_pooling mode;
	const char *weights_file;
	struct npy weights;
	uint64_t keys_before; /* in the bags that have been cleared */
	struct keys keys;
	uint64_t *ids;
	int64_t *offsets;
	size_t n_ids, id_room;
	size_t n_bags, bag_room;
};

/* Take one of BAG_OPTIONS; false if it is another. Exits on wrong usage. */
bool bag_option(struct bags *bags, int option, const char *value);

typedef int use_bags_fn(void *arg, const struct rowmap_bags *bags);

/*
 * Read @file, and call @use after each @at_once bags, or fewer if they are large, and at the end.
 * With @at_once 0 it is called once. Prints its errors, and returns an exit status, as @use does.
 */
int read_bags(struct bags *bags, const char *file, size_t at_once, use_bags_fn *use, void *arg);

#endif
