/* SPDX-License-Identifier: MIT */
/*
 * An update whose arguments have been checked. update.c turns its ids into targets, commit.c gets
 * exclusive access to each target's row, and optimizers.c takes the step.
 */
#ifndef ROWMAP_UPDATE_H
#define ROWMAP_UPDATE_H

#include "loops.h"

#define RM_NO_OCCURRENCE UINT32_MAX

/* One id of the call. */
struct rm_occurrence {
	const float *gradient;
	float weight;
	u32 next; /* of the same target, or RM_NO_OCCURRENCE */
};

/* A row to update, and the id that a lookup gave it to. */
struct rm_update_target {
	u64 id;
	s32 row;
	u32 first_occurrence;
};

struct rm_update {
	struct rowmap *map;
	const struct rm_table *t;
	const struct rm_loops *loops;
	struct rm_vectors vectors;
	struct rowmap_bags bags;
	struct rowmap_step step;
	const float *gradients;
	double adam_step_size;
	float *gradient_sum; /* for Adam: working memory for one vector */

	/* For the ids that were last looked up. */
	struct rm_occurrence *occurrences;
	struct rm_update_target *targets;
	u32 target_count;
	u64 journal_turn; /* before the lookup, as is the next */
	u64 notes_version;
};

/* Apply the gradients of @target to a @vector and its optimizer's @state. */
void rm_run_optimizer(const struct rm_update *u, const struct rm_update_target *target,
		      float *vector, float *state);

/* Update each target whose row still belongs to its id. */
int rm_commit_update(const struct rm_update *u);

#endif
