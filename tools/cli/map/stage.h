/* SPDX-License-Identifier: MIT */
/*
 * An import first puts every pair into an unnamed map, the stage, which finds the input's own
 * faults. That map then takes the name, or its pairs are merged into the map that has it.
 */
#ifndef CLI_STAGE_H
#define CLI_STAGE_H

#include "keys.h"

/* Where a pair came from. */
struct origin {
	int32_t row;
	uint32_t file;
	uint64_t line;
};

/* Which row a key keeps if the input gives it two. */
enum repeats {
	REPEATS_ERROR,
	REPEATS_FIRST,
	/* This frees rows, which assign would give out. So that stage must not become the map. */
	REPEATS_LAST,
};

struct import {
	struct handle stage;
	enum repeats repeats;
	char **files;
	struct origin *origins;
	size_t n_origins;
	size_t room;
	struct keys keys;
	int32_t rows[BATCH_KEYS];
	uint32_t dim; /* 0 if the keys at hand have no vectors */
	float *vectors;
	struct progress progress;
};

/* From now on each key comes with a vector of @dim floats, or with none. Returns an exit status. */
int expect_vectors(struct import *import, uint32_t dim);

/* Keep the vector of the key that is about to be added. */
void hold_vector(struct import *import, const float *vector);

/* Whether there is no room at hand for another key. */
bool stage_is_due(const struct import *import);

/* Put the keys at hand, which came from files[@file], into the stage. Returns an exit status. */
int stage_keys(struct import *import, uint32_t file);

/* Add all of the stage's pairs to @handle, or none. Returns an exit status. */
int merge_stage(struct import *import, const struct handle *handle);

void import_free(struct import *import);

#endif
