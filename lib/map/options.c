// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <sys/random.h>

#include "messages.h"
#include "options.h"

#define KNOWN_FLAGS                                                               \
	(ROWMAP_HAS_SEED | ROWMAP_HAS_GRACE | ROWMAP_UNNAMED | ROWMAP_DROP_KEYS | \
	 ROWMAP_HAS_DTYPE | ROWMAP_HAS_OPTIMIZER | RM_OPTION_SWITCHES)

#define CHEAP_SKETCH (64U << 20)

/* So that a thousand maps fit in a process's 47 bits. */
#define DEFAULT_IMAGE_BYTES (124ULL << 30)
#define DEFAULT_ROWS_UNIT 1000

/* NOLINTBEGIN(misc-redundant-expression): that they are the same is the point */
_Static_assert(ROWMAP_MAX_ROWS == RM_MAX_ROWS && ROWMAP_MAX_GRACE_MS == RM_MAX_GRACE_MS &&
		       ROWMAP_KEYS_STRING == RM_MAX_KEYS && ROWMAP_MAX_FIELDS == RM_MAX_FIELDS &&
		       ROWMAP_MAX_DIM == RM_MAX_DIM && ROWMAP_MAX_PAYLOAD == RM_MAX_PAYLOAD &&
		       ROWMAP_MAX_ADMIT_AFTER == RM_MAX_ADMIT_AFTER &&
		       ROWMAP_MAX_SKETCH == RM_MAX_SKETCH && ROWMAP_MAX_KEY == RM_MAX_KEY_BYTES &&
		       (int)ROWMAP_EVICT_LRU == RM_LRU && (int)ROWMAP_EVICT_AGE == RM_OLDEST &&
		       (int)ROWMAP_DTYPE_FLOAT16 == RM_FLOAT16 &&
		       (int)ROWMAP_DTYPE_INT8 == RM_INT8 && (int)ROWMAP_OPTIMIZER_ADAM == RM_ADAM &&
		       (int)ROWMAP_OPTIMIZER_NONE == RM_NO_OPTIMIZER,
	       "the public limits are the core's");
/* NOLINTEND(misc-redundant-expression) */

#define COPY_SWITCH(member, bit, ...) \
	to->flags |= from->flags & ROWMAP_##bit ? ROWMAP_CONFIG_##bit : 0;

static void copy_settings(struct rowmap_config *to, const struct rowmap_options *from)
{
	RM_SETTINGS(RM_SKIP, COPY_SWITCH, RM_COPY_SETTING)
	if (from->layout != ROWMAP_LAYOUT_SEPARATE)
		to->flags |= ROWMAP_CONFIG_PACKED;
	if ((to->keys == ROWMAP_KEYS_STRING || to->fields) && !(from->flags & ROWMAP_DROP_KEYS))
		to->flags |= ROWMAP_CONFIG_KEEP_KEYS;
	if (to->evict)
		to->flags |= ROWMAP_CONFIG_COUNTS;
	if (to->flags & ROWMAP_CONFIG_COUNTS || to->dim || to->payload_bytes)
		to->flags |= ROWMAP_CONFIG_GENERATIONS;
	if (to->dim && !from->max_rows)
		to->flags |= ROWMAP_CONFIG_GROW;
	if (to->dtype != RM_FLOAT32)
		to->optimizer = RM_NO_OPTIMIZER;
}

/* By default, the window has room for as many waiting ids as the map has for rows, or more. */
static u32 sketch_bytes(const struct rowmap_options *opts, u64 max_rows)
{
	const u64 rows = max_rows < ROWMAP_MAX_ROWS ? max_rows : min(opts->capacity, max_rows);
	u64 bytes = min_t(u64, max_rows * 4 * RM_SKETCH_PER_ID, CHEAP_SKETCH);

	if (opts->sketch_bytes || !opts->admit_after)
		return rm_round_up(opts->sketch_bytes, RM_PAGE);
	bytes = max(bytes, rows * RM_SKETCH_PER_ID);
	return rm_round_up(min_t(u64, max_t(u64, bytes, RM_LEAST_SKETCH), RM_MAX_SKETCH), RM_PAGE);
}

/* A value without its flag is honoured too: ignoring it could only surprise. */
static u32 grace_ms(const struct rowmap_options *opts)
{
	/* A map that evicts for a new id must be able to give it the row. */
	if (opts->grace_ms || opts->flags & ROWMAP_HAS_GRACE || opts->evict)
		return opts->grace_ms;
	return ROWMAP_DEFAULT_GRACE_MS;
}

static int refuse(const char *cause)
{
	return rm_fail(-EINVAL, "%s", cause);
}

struct range {
	const char *name;
	u64 value;
	u64 most;
};

#define KEPT_RANGE(member, most, ...) { #member, config->member, most },

static int check_ranges(const struct rowmap_options *opts, const struct rowmap_config *config)
{
	const struct range ranges[] = { { "max_rows", opts->max_rows, RM_MAX_ROWS },
					{ "mode", opts->mode, 0777 },
					{ "backend", opts->backend, ROWMAP_BACKEND_SHM },
					{ "layout", opts->layout, ROWMAP_LAYOUT_SEPARATE },
					{ "optimizer", opts->optimizer, RM_MAX_OPTIMIZER },
					RM_SETTINGS(RM_SKIP, RM_SKIP, KEPT_RANGE) };
	const struct range *range;

	if (opts->flags & ~KNOWN_FLAGS || opts->reserved)
		return refuse(
			"the options have a flag or a member that this release does not know");
	if (config->init_scale && !(opts->init_scale >= 0x1p-64F && opts->init_scale <= 0x1p64F))
		return refuse("init_scale must be 0, or from 2^-64 to 2^64");
	for (range = ranges; range < ranges + ARRAY_SIZE(ranges); range++)
		if (range->value > range->most)
			return rm_fail(-EINVAL, "%s is above its limit of %" PRIu64, range->name,
				       range->most);
	return 0;
}

static int check_pairs(const struct rowmap_options *opts)
{
	const bool optimizes = opts->optimizer != ROWMAP_OPTIMIZER_NONE &&
			       (opts->optimizer || opts->flags & ROWMAP_HAS_OPTIMIZER);

	if (opts->evict && !opts->max_rows)
		return refuse("evict needs max_rows");
	if (opts->sketch_bytes && !opts->admit_after)
		return refuse("sketch_bytes needs admit_after");
	if (opts->max_rows && opts->reserved_rows > opts->max_rows)
		return refuse("reserved_rows is above max_rows");
	if (!opts->dim &&
	    (opts->init_scale > 0 || opts->dtype || opts->optimizer || opts->flags & ROWMAP_GROW))
		return refuse(
			"dtype, optimizer, grow and init_scale need vectors, and there is no dim");
	if (opts->dtype && optimizes)
		return refuse(
			"only float32 vectors can be trained, so a narrow dtype has no optimizer");
	if (opts->optimizer == ROWMAP_OPTIMIZER_ADAM && opts->dim > RM_MAX_ADAM_DIM)
		return rm_fail(-EINVAL, "with Adam, the limit of dim is %d", RM_MAX_ADAM_DIM);
	if (opts->dtype == ROWMAP_DTYPE_FLOAT16 && opts->init_scale > 65504)
		return refuse("init_scale is above 65504, the most that float16 holds");
	return 0;
}

/* The most rows whose image has the default size, or those that were asked for if that is more. */
static u32 default_max_rows(const struct rowmap_options *opts, struct rowmap_config config)
{
	const u64 asked = opts->reserved_rows + min_t(u64, opts->capacity, RM_MAX_ROWS);
	u32 fits = 1, too_many = RM_MAX_ROWS / DEFAULT_ROWS_UNIT + 2;
	struct rm_table plan;

	config.capacity = 1;
	config.reserved_rows = 0;
	while (too_many - fits > 1) {
		const u32 units = (fits + too_many) / 2;

		config.max_rows = min(units * DEFAULT_ROWS_UNIT, RM_MAX_ROWS);
		if (!rm_plan(&plan, &config) && plan.bytes <= DEFAULT_IMAGE_BYTES)
			fits = units;
		else
			too_many = units;
	}
	return min_t(u64, max_t(u64, fits * DEFAULT_ROWS_UNIT, asked), RM_MAX_ROWS);
}

int rm_make_config(const struct rowmap_options *opts, struct rowmap_config *config)
{
	u64 max_rows = opts->max_rows ? opts->max_rows : ROWMAP_MAX_ROWS;
	u64 capacity = opts->capacity ? opts->capacity : ROWMAP_DEFAULT_CAPACITY;
	int err;

	*config = (struct rowmap_config){ .seed = opts->seed, .max_rows = max_rows };
	copy_settings(config, opts);
	err = check_ranges(opts, config) ?: check_pairs(opts);
	if (err)
		return err;
	config->grace_ms = grace_ms(opts);
	config->sketch_bytes = sketch_bytes(opts, max_rows);
	if (!opts->max_rows && (opts->dim || config->flags & ROWMAP_CONFIG_KEEP_KEYS))
		config->max_rows = default_max_rows(opts, *config);
	config->capacity = min_t(u64, capacity, config->max_rows);
	if (getentropy(config->uuid, sizeof(config->uuid)))
		return -errno;
	/* The marks of a random UUID. */
	config->uuid[6] = (config->uuid[6] & 0x0f) | 0x40;
	config->uuid[8] = (config->uuid[8] & 0x3f) | 0x80;
	if (!opts->seed && !(opts->flags & ROWMAP_HAS_SEED) &&
	    getentropy(&config->seed, sizeof(config->seed)))
		return -errno;
	return 0;
}

/* Larger than any struct will be: such a size is a member that was never set. */
#define MAX_SIZE 4096

static bool size_is_sane(size_t size)
{
	return size >= sizeof(size_t) && size <= MAX_SIZE;
}

int rm_copy_sized_in(void *ours, size_t our_size, const void *theirs)
{
	size_t size, i;

	memset(ours, 0, our_size);
	if (!theirs)
		return 0;
	size = *(const size_t *)theirs;
	if (!size_is_sane(size))
		return rm_fail(-EINVAL,
			       "a struct's first member is not its size (set it to its sizeof)");
	for (i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return rm_fail(
				-EINVAL,
				"a struct sets a member that this release does not know (zero the struct, or upgrade rowmap)");
	memcpy(ours, theirs, min(size, our_size));
	return 0;
}

int rm_copy_sized_out(void *theirs, const void *ours, size_t our_size)
{
	size_t size = *(size_t *)theirs;

	if (!size_is_sane(size))
		return rm_fail(-EINVAL,
			       "a struct's first member is not its size (set it to its sizeof)");
	memset(theirs, 0, size);
	memcpy(theirs, ours, min(size, our_size));
	*(size_t *)theirs = size;
	return 0;
}
