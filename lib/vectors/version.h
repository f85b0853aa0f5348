/* SPDX-License-Identifier: MIT */
/*
 * One version of loops.h, named RM_LOOPS. The file that includes this first defines the type lanes,
 * which has LANES floats, a square_root() of it, and a load of it from each narrow type. Here are
 * the loops of updates, which are mostly left to the compiler. Those of pooling are in sum.h.
 */
#include "sum.h"

/* The bits of 2^32, whose square leaves Adam's second moment far from overflow. */
#define MAX_GRADIENT 0x4f800000
#define ADAM_STRIP 256

static bool all_finite(const float *values, size_t n)
{
	u32 carries = 0;
	size_t i;

	/* Only the exponent of an infinity or a NaN carries into the sign. */
	for (i = 0; i < n; i++)
		carries |= (rm_bits_of(values[i]) & 0x7f800000) + 0x800000;
	return !(carries >> 31);
}

static double mean_square(const float *values, size_t dim)
{
	double sums[LANES] = {}, sum = 0;
	size_t i, k;

	for (i = 0; i + LANES <= dim; i += LANES)
		for (k = 0; k < LANES; k++)
			sums[k] += (double)values[i + k] * values[i + k];
	for (; i < dim; i++)
		sum += (double)values[i] * values[i];
	for (k = 0; k < LANES; k++)
		sum += sums[k];
	return sum / (double)dim;
}

static void add_scaled(float *to, const float *values, size_t dim, float scale)
{
	size_t i;

	for (i = 0; i + LANES <= dim; i += LANES)
		*(lanes *)(to + i) += *(const lanes *)(values + i) * scale;
	for (; i < dim; i++)
		to[i] += values[i] * scale;
}

/* A sum of finite gradients may be infinite, or even a NaN. */
static __always_inline float bounded(float gradient)
{
	const u32 bits = rm_bits_of(gradient);
	const s32 size = (s32)(bits & 0x7fffffff);

	return rm_float_of((bits & 0x80000000) | min(size, MAX_GRADIENT));
}

/* The two moments of a value lie side by side. */
static void adam_strip(float *restrict moments, float *restrict gradient, size_t n,
		       struct rm_adam adam)
{
	float seconds[ADAM_STRIP];
	size_t i;

	for (i = 0; i < n; i++) {
		const float g = bounded(gradient[i]);
		const float first = moments[2 * i], second = moments[2 * i + 1];

		gradient[i] = first + (g - first) * adam.first_rate;
		seconds[i] = second + (g * g - second) * adam.second_rate;
		moments[2 * i] = gradient[i];
		moments[2 * i + 1] = seconds[i];
	}
	for (i = 0; i + LANES <= n; i += LANES)
		*(lanes *)(gradient + i) /= square_root(*(lanes *)(seconds + i)) + adam.eps;
	for (; i < n; i++)
		gradient[i] /= __builtin_sqrtf(seconds[i]) + adam.eps;
}

static void adam_row(float *moments, float *gradient, size_t dim, const struct rm_adam *adam)
{
	size_t i;

	for (i = 0; i < dim; i += ADAM_STRIP)
		adam_strip(moments + 2 * i, gradient + i, min_t(size_t, dim - i, ADAM_STRIP),
			   *adam);
}

const struct rm_loops RM_LOOPS = { sum_piece, all_finite, mean_square, add_scaled, adam_row };
