// SPDX-License-Identifier: MIT
/* The step of each optimizer, on one row that nothing else is writing. */
#include <float.h>
#include <math.h>

#include "update.h"

/* No gradient of a model that still learns comes near this mean square. */
#define MAX_SQUARE 0x1p64

static void add_to_vector(const struct rm_update *u, float *vector, const float *values,
			  double scale)
{
	/* An infinite scale would make a NaN of each zero. */
	u->loops->add_scaled(vector, values, u->vectors.dim,
			     (float)max(min(scale, FLT_MAX), -FLT_MAX));
}

/* Returns the sum for this step. A stored sum that is negative or not finite starts again. */
static double add_square(float *state, double square)
{
	const float sum = *state >= 0 && *state <= FLT_MAX ? *state : 0;

	if (square > MAX_SQUARE)
		return sum + square;
	*state = sum + (float)square;
	return *state;
}

/* SGD and Adagrad take one step for each occurrence. */
static void step_occurrence(const struct rm_update *u, const struct rm_occurrence *occurrence,
			    float *vector, float *state)
{
	const float weight = occurrence->weight;
	double scale = -u->step.lr * weight;

	if (u->step.optimizer == ROWMAP_OPTIMIZER_ADAGRAD) {
		const double square = u->loops->mean_square(occurrence->gradient, u->vectors.dim) *
				      weight * weight;
		const double root = sqrt(add_square(state, square)) + u->step.eps;

		/* With no eps, a first gradient of zeros would make the vector NaN. */
		scale = root == 0 ? 0 : scale / root;
	}
	add_to_vector(u, vector, occurrence->gradient, scale);
}

/* As torch.optim.SparseAdam: one step for the sum of the gradients. */
static void step_adam(const struct rm_update *u, u32 index, float *vector, float *state)
{
	const struct rm_adam settings = { (float)(1 - u->step.beta1), (float)(1 - u->step.beta2),
					  (float)u->step.eps };

	memset(u->gradient_sum, 0, u->vectors.bytes);
	for (; index != RM_NO_OCCURRENCE; index = u->occurrences[index].next)
		u->loops->add_scaled(u->gradient_sum, u->occurrences[index].gradient,
				     u->vectors.dim, u->occurrences[index].weight);
	u->loops->adam(state, u->gradient_sum, u->vectors.dim, &settings);
	add_to_vector(u, vector, u->gradient_sum, -u->adam_step_size);
}

void rm_run_optimizer(const struct rm_update *u, const struct rm_update_target *target,
		      float *vector, float *state)
{
	u32 index = target->first_occurrence;

	if (u->step.optimizer == ROWMAP_OPTIMIZER_ADAM) {
		step_adam(u, index, vector, state);
		return;
	}
	for (; index != RM_NO_OCCURRENCE; index = u->occurrences[index].next)
		step_occurrence(u, &u->occurrences[index], vector, state);
}
