// SPDX-License-Identifier: MIT
/* Checking an update, and turning its ids into the rows to update. */
#include <float.h>
#include <math.h>

#include "core/rows/unknown.h"
#include "update.h"

/* A slot of the hash table that finds the target of a row. */
struct target_slot {
	u32 target_link; /* an index plus one, or 0 */
	u32 last_occurrence;
};

/* The ids that are looked up together, from the one at @first on. */
struct window {
	size_t first;
	size_t bag; /* in which that id lies */
	u32 count;
	s32 *rows;
	struct target_slot
		*slots; /* twice as many as ids; NULL if each id is a target of its own */
};

/* What pooling multiplied the id at @index by. */
static float get_weight(const struct rowmap_bags *bags, size_t bag, size_t index)
{
	if (bags->mode == ROWMAP_POOL_MEAN)
		return 1.0F / (float)(rm_bag_start(bags, bag + 1) - rm_bag_start(bags, bag));
	return bags->weights ? bags->weights[index] : 1;
}

/* Two ids get one row from a lookup if it is for unknown ids, or if it has just changed owner. */
static struct target_slot *find_slot(const struct rm_update *u, const struct window *window,
				     s32 row, u64 id)
{
	const size_t slot_count = 2 * (size_t)window->count;
	size_t index = (row * RM_HASH_MUL1 >> 32) * slot_count >> 32;

	for (; window->slots[index].target_link; index = index + 1 < slot_count ? index + 1 : 0) {
		const struct rm_update_target *target =
			&u->targets[window->slots[index].target_link - 1];

		if (target->row == row && (target->id == id || rm_serves_unknown_ids(u->t, row)))
			break;
	}
	return &window->slots[index];
}

static void add_occurrence(struct rm_update *u, const struct window *window, u32 index)
{
	const size_t position = window->first + index;
	const struct rm_update_target target = { u->bags.ids[position], window->rows[index],
						 index };
	struct target_slot *slot =
		window->slots ? find_slot(u, window, target.row, target.id) : NULL;

	u->occurrences[index] = (struct rm_occurrence){ u->gradients + window->bag * u->vectors.dim,
							get_weight(&u->bags, window->bag, position),
							RM_NO_OCCURRENCE };
	if (slot && slot->target_link) {
		u->occurrences[slot->last_occurrence].next = index;
		slot->last_occurrence = index;
		return;
	}
	u->targets[u->target_count++] = target;
	if (slot)
		*slot = (struct target_slot){ u->target_count, index };
}

/* Returns how many of the window's ids were found, or an error. */
static ssize_t update_window(struct rm_update *u, struct window *window)
{
	ssize_t found;
	int err;
	u32 i;

	u->journal_turn = rm_journal_turn(u->t);
	u->notes_version = rm_notes_version(u->t);
	found = rowmap_lookup(u->map, u->bags.ids + window->first, window->count, window->rows);
	err = rm_check_rows(u->t, NULL, window->rows, window->count);
	if (err)
		return err;
	if (window->slots)
		memset(window->slots, 0, 2 * sizeof(*window->slots) * window->count);
	for (u->target_count = 0, i = 0; i < window->count; i++) {
		while (rm_bag_start(&u->bags, window->bag + 1) <= window->first + i)
			window->bag++;
		if (window->rows[i] >= 0)
			add_occurrence(u, window, i);
	}
	return rm_commit_update(u) ?: found;
}

/* Adam corrects its bias by one count of steps for the whole map. */
static int count_adam_step(struct rm_update *u)
{
	struct rowmap_request request = { .op = ROWMAP_OP_ADAM_STEP };
	const int err = rm_run(u->map, &request);
	const double steps = (double)request.result;

	if (!err)
		u->adam_step_size = u->step.lr * sqrt(1 - pow(u->step.beta2, steps)) /
				    (1 - pow(u->step.beta1, steps));
	return err;
}

static ssize_t update_windows(struct rm_update *u, struct window *window, size_t window_size)
{
	size_t found = 0;

	for (; window->first < u->bags.count; window->first += window->count) {
		ssize_t result;

		window->count = min(u->bags.count - window->first, window_size);
		result = update_window(u, window);
		if (result < 0)
			return result;
		found += result;
	}
	return found;
}

/* Adam needs all of a row's gradients at once, and a swap needs each row once in its batch. */
static ssize_t run_update(struct rm_update *u)
{
	const bool is_adam = u->step.optimizer == ROWMAP_OPTIMIZER_ADAM;
	const size_t size = is_adam ? u->bags.count : min_t(size_t, u->bags.count, RM_BAG_CHUNK);
	struct window window = {};
	struct target_slot *slots;
	ssize_t result;

	if (size > RM_MAX_ROWS)
		return rm_fail(-EINVAL, "one step of Adam takes at most %u ids", RM_MAX_ROWS);
	u->targets = malloc(size * (sizeof(*u->targets) + sizeof(*u->occurrences) +
				    2 * sizeof(*slots) + sizeof(*window.rows)) +
			    u->vectors.bytes);
	if (!u->targets)
		return -ENOMEM;
	u->occurrences = (struct rm_occurrence *)(u->targets + size);
	slots = (struct target_slot *)(u->occurrences + size);
	u->gradient_sum = (float *)(slots + 2 * size);
	window.rows = (s32 *)(u->gradient_sum + u->vectors.dim);
	window.slots = is_adam || u->map->backend != &rm_shm_backend ? slots : NULL;
	result = (is_adam ? count_adam_step(u) : 0) ?: update_windows(u, &window, size);
	free(u->targets);
	return result;
}

static bool is_beta(double beta)
{
	return beta >= 0 && beta < 1;
}

static int check_step(const struct rowmap_step *step)
{
	if (step->optimizer > ROWMAP_OPTIMIZER_NONE || step->flags & ~ROWMAP_STEP_FAST)
		return rm_fail(-EINVAL, "the step has an unknown optimizer or flag");
	if (!(fabs(step->lr) <= FLT_MAX && step->eps >= 0 && step->eps <= FLT_MAX))
		return rm_fail(-EINVAL, "lr and eps must be finite, and eps not negative");
	if (step->optimizer == ROWMAP_OPTIMIZER_ADAM &&
	    !(step->eps >= FLT_MIN && is_beta(step->beta1) && is_beta(step->beta2)))
		return rm_fail(-EINVAL, "Adam needs an eps above 0, and betas from 0 to below 1");
	return 0;
}

static int check_map(const struct rm_update *u)
{
	const u32 optimizer = u->step.optimizer;

	if (rm_is_narrow(u->t))
		return rm_fail(
			-ENOTSUP,
			"%s vectors are for serving, and take no updates (train a float32 map, and load its snapshot with this dtype)",
			rm_dtype_name(u->vectors.dtype));
	if (optimizer != ROWMAP_OPTIMIZER_NONE && optimizer != u->t->config.optimizer)
		return rm_fail(
			-ENOTSUP,
			"the map keeps no state for this optimizer (create or load it with the optimizer %s)",
			optimizer == ROWMAP_OPTIMIZER_ADAGRAD ? "adagrad" : "adam");
	return 0;
}

static int check_gradients(const struct rm_update *u)
{
	const size_t dim = u->vectors.dim;
	size_t bag = 0;

	if (u->bags.weights && !u->loops->all_finite(u->bags.weights, u->bags.count))
		return rm_fail(-EBADR, "a weight is not finite, so no step was taken");
	if (u->loops->all_finite(u->gradients, u->bags.bags * dim))
		return 0;
	while (bag + 1 < u->bags.bags && u->loops->all_finite(u->gradients + bag * dim, dim))
		bag++;
	return rm_fail(-EBADR, "gradient %zu is not finite, so no step was taken", bag);
}

ssize_t rowmap_update(struct rowmap *map, const struct rowmap_bags *bags, const float *gradients,
		      const struct rowmap_step *step)
{
	struct rm_update u = { .map = map, .t = &map->table, .gradients = gradients };
	int err = rm_writable_vectors(map, &u.vectors) ?: rm_read_bags(&u.bags, bags);

	u.loops = rm_loops_for(map, u.vectors.dim);
	if (!err)
		err = rm_copy_sized_in(&u.step, sizeof(u.step), step) ?: check_step(&u.step);
	if (!err)
		err = check_map(&u) ?: check_gradients(&u);
	return err ?: run_update(&u);
}

ssize_t rowmap_sgd(struct rowmap *map, const struct rowmap_bags *bags, const float *gradients,
		   float lr)
{
	const struct rowmap_step step = { sizeof(step), ROWMAP_OPTIMIZER_NONE, .lr = lr };

	return rowmap_update(map, bags, gradients, &step);
}

ssize_t rowmap_adagrad(struct rowmap *map, const struct rowmap_bags *bags, const float *gradients,
		       float lr, float eps)
{
	const struct rowmap_step step = { sizeof(step), ROWMAP_OPTIMIZER_ADAGRAD, .lr = lr,
					  .eps = eps };

	return rowmap_update(map, bags, gradients, &step);
}
