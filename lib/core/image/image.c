// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "image.h"

_Static_assert(sizeof(struct rm_control) <= RM_PAGE, "the control page is one page");

/* Enough that @capacity ids are a load of 0.8. */
u32 rm_buckets_for(bool packed, u64 capacity)
{
	u64 per_bucket = 4ULL * rm_lanes(packed);

	return (capacity * 5 + per_bucket - 1) / per_bucket;
}

/* The memory to give an array: a last extent is made whole, and so huge, only if nearly full. */
u64 rm_backing_for(u64 bytes)
{
	const bool nearly_full = bytes % RM_EXTENT > RM_EXTENT / 4 * 3;

	return rm_round_up(bytes, nearly_full ? RM_EXTENT : port_page_bytes());
}

u64 rm_column_bytes(const struct rm_table *t, enum rm_column_id id, u32 rows)
{
	const struct rm_column *column = &t->column[id];

	return (((u64)rows + (1U << column->shift) - 1) >> column->shift) * column->bytes;
}

u64 rm_columns_bytes(const struct rm_table *t, u32 rows)
{
	u64 bytes = 0;
	int id;

	for (id = 0; id < RM_COLUMNS; id++)
		bytes += rm_column_bytes(t, id, rows);
	return bytes;
}

static u64 place(u64 *end, u64 bytes)
{
	u64 start = *end;

	*end += rm_round_up(bytes, RM_EXTENT);
	return start;
}

#define KNOWN_FLAGS (ROWMAP_CONFIG_PACKED | ROWMAP_CONFIG_KEEP_KEYS | RM_CONFIG_SWITCHES)
#define MIN_SCALE (63U << 23) /* the bits of the float 2^-64 */
#define MAX_FLOAT16 0x477fe000U /* the bits of the float 65,504 */
#define MAX_LOG_ENTRIES (1U << 20)

static bool settings_are_in_range(const struct rowmap_config *c)
{
	u32 i;

	for (i = 0; i < ARRAY_SIZE(c->reserved); i++)
		if (c->reserved[i])
			return false;
	return c->capacity && c->capacity <= c->max_rows && c->max_rows <= RM_MAX_ROWS &&
	       !(c->flags & ~KNOWN_FLAGS) && RM_KEPT_ARE_IN_RANGE;
}

static u32 get_vector_features(const struct rowmap_config *c)
{
	return (c->dtype != RM_FLOAT32 ? RM_READ_NARROW : 0) |
	       (c->optimizer != RM_ADAGRAD ? RM_READ_OPTIMIZER : 0) |
	       (c->flags & ROWMAP_CONFIG_GROW ? RM_READ_GROW : 0);
}

static bool vectors_are_valid(const struct rowmap_config *c)
{
	if (!c->dim)
		return !c->init_scale && !get_vector_features(c);
	if (c->dtype != RM_FLOAT32 && c->optimizer != RM_NO_OPTIMIZER)
		return false;
	if (c->optimizer == RM_ADAM && c->dim > RM_MAX_ADAM_DIM)
		return false;
	if (c->dtype == RM_FLOAT16 && c->init_scale > MAX_FLOAT16)
		return false;
	return !c->init_scale || c->init_scale >= MIN_SCALE;
}

static bool config_is_valid(const struct rowmap_config *c)
{
	bool counts = c->flags & ROWMAP_CONFIG_COUNTS;

	if ((counts || c->dim || c->payload_bytes) && !(c->flags & ROWMAP_CONFIG_GENERATIONS))
		return false;
	if (!vectors_are_valid(c))
		return false;
	if (!c->admit_after != !c->sketch_bytes || c->sketch_bytes % RM_PAGE)
		return false;
	return c->reserved_rows <= c->max_rows && (counts || !c->evict) && settings_are_in_range(c);
}

static void place_stores(struct rm_table *t, u64 *end)
{
	const struct rowmap_config *c = &t->config;
	u64 pieces = ((u64)c->max_rows + RM_CHUNK) * rm_pieces_for(RM_MAX_KEY_BYTES);

	t->notes_bytes = RM_NOTES_BYTES(c->fields);
	t->max_pieces = c->flags & ROWMAP_CONFIG_KEEP_KEYS ? min_t(u64, pieces, 1U << 31) : 0;
	/* One more than is promised, for the entry that is being overwritten. */
	t->log_entries = c->evict ? min_t(u32, c->max_rows, MAX_LOG_ENTRIES) + 1 : 0;

	t->notes = place(end, 2ULL * t->notes_bytes);
	t->pieces = place(end, (u64)t->max_pieces * RM_PIECE_BYTES);
	t->sketch = place(end, c->sketch_bytes);
	t->log = place(end, t->log_entries * sizeof(struct rm_eviction));
	if (rm_is_narrow(t))
		t->journal = place(end, rm_journal_bytes(t));
	else
		t->journal = c->dim ? RM_PAGE : 0;
}

static void size_vector_columns(struct rm_table *t)
{
	const struct rowmap_config *c = &t->config;
	const u32 stamp = c->dim ? sizeof(u64) : 0;
	const u32 sum = c->dim && c->optimizer == RM_ADAGRAD ? sizeof(u32) : 0;
	const u32 adam = c->optimizer == RM_ADAM ? sizeof(u64) : 0;
	struct rm_column *column = t->column;

	column[RM_VECTORS] = (struct rm_column){ .bytes = rm_dtype_bytes(c->dtype, c->dim) };
	column[RM_STATES] = (struct rm_column){ .bytes = sum + adam * c->dim };
	/* A stamp for each row would add an eighth to a short narrow vector, so those are coarser. */
	column[RM_STAMPS] =
		(struct rm_column){ .bytes = stamp, .shift = rm_is_narrow(t) ? RM_BLOCK_SHIFT : 0 };
	column[RM_STAMPS_64] =
		(struct rm_column){ .bytes = stamp,
				    .shift = rm_is_narrow(t) ? RM_GROUP_ROWS_SHIFT : 6 };
	column[RM_GROUP_STAMPS] =
		(struct rm_column){ .bytes = stamp, .shift = RM_GROUP_ROWS_SHIFT };
	column[RM_STEPS] = (struct rm_column){ .bytes = adam, .shift = 31 };
}

static void place_columns(struct rm_table *t, u64 *end)
{
	const struct rowmap_config *c = &t->config;
	const u32 counts = !!(c->flags & ROWMAP_CONFIG_COUNTS);
	struct rm_column *column = t->column;
	int id;

	column[RM_CELLS] = (struct rm_column){ .bytes = 8 };
	column[RM_MARKS] = (struct rm_column){ .bytes = 8, .shift = RM_BLOCK_SHIFT };
	column[RM_GROUP_MARKS] = (struct rm_column){ .bytes = 8, .shift = RM_GROUP_ROWS_SHIFT };
	column[RM_KEY_REFS] = (struct rm_column){ .bytes = t->max_pieces ? 8 : 0 };
	column[RM_PAYLOADS] = (struct rm_column){ .bytes = c->payload_bytes };
	column[RM_GENERATIONS] =
		(struct rm_column){ .bytes = c->flags & ROWMAP_CONFIG_GENERATIONS ? 4 : 0 };
	column[RM_USES] = (struct rm_column){ .bytes = counts * sizeof(struct rm_use) };
	column[RM_BIRTHS] = (struct rm_column){ .bytes = counts * 8 };
	size_vector_columns(t);

	for (id = 0; id < RM_COLUMNS; id++)
		column[id].start = place(end, rm_column_bytes(t, id, t->max_rows));
}

int rm_plan(struct rm_table *t, const struct rowmap_config *config)
{
	u64 end = RM_EXTENT;
	u64 buckets;
	int i;

	if (!config_is_valid(config))
		return -EINVAL;

	t->seed = config->seed;
	t->packed = config->flags & ROWMAP_CONFIG_PACKED;
	t->config = *config;
	t->max_rows = config->max_rows;
	/* A full map under churn needs slots for erased keys, or each new id would cost a resize. */
	t->max_capacity = t->max_rows + t->max_rows / 3 + 64;
	t->max_buckets = rm_buckets_for(t->packed, t->max_capacity);

	buckets = t->max_buckets;
	for (i = 0; i < 2; i++) {
		struct rm_buffer *buffer = &t->buffer[i];

		buffer->keys = place(&end, buckets * RM_LINE);
		buffer->rows = t->packed ? buffer->keys + rm_lanes(true) * sizeof(u64) :
					   place(&end, buckets * rm_row_stride(false));
		buffer->tags = place(&end, buckets * sizeof(u64) + RM_TAG_PAD);
		buffer->end = end;
	}
	place_stores(t, &end);
	place_columns(t, &end);
	t->bytes = end;
	return 0;
}

/* A damaged seed or limit would pass every range check and then give wrong answers. */
static u32 header_sum(const struct rm_header *header)
{
	const u8 *byte = (const u8 *)&header->config;
	u64 sum = header->read_features;
	u32 i;

	for (i = 0; i < sizeof(header->config); i++)
		sum = rm_hash(sum, byte[i] + 1);
	return sum >> 32;
}

struct rm_header rm_header_for(const struct rowmap_config *config)
{
	struct rm_header header = {
		.magic = RM_MAGIC,
		.layout_version = RM_LAYOUT_VERSION,
		.read_features = (config->flags & ROWMAP_CONFIG_PACKED ? RM_READ_PACKED : 0) |
				 get_vector_features(config),
		.config = *config,
	};

	header.sum = header_sum(&header);
	return header;
}

int rm_check_header(const struct rm_header *header, bool write)
{
	if (header->magic != RM_MAGIC)
		return -EBADMSG;
	if (!header->layout_version || header->layout_version > RM_LAYOUT_VERSION ||
	    header->read_features & ~RM_READ_KNOWN ||
	    (write && header->write_features & ~RM_WRITE_KNOWN))
		return -EPROTONOSUPPORT;
	if (header->sum != header_sum(header) || !config_is_valid(&header->config))
		return -EUCLEAN;
	return 0;
}

void rm_attach(struct rm_table *t, struct rm_port *port)
{
	t->port = port;
	t->memory = port_memory(port);
	t->ctl = port_at(t->memory, 0);
	t->needs_upgrade = READ_ONCE(t->ctl->header.layout_version) == 1;
	if (t->needs_upgrade && !rm_is_narrow(t))
		t->journal = 0;
}
