// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The queue is linked one way, but a put may take a row from its middle. So signposts name rows at
 * even steps along it. A walk on from the row meets one, and the row's predecessor lies after the
 * one before. They are only hints, which a kill may leave in any state: a
 * predecessor is believed because it is free and links to the row.
 */
#include "core/image/columns.h"
#include "keystore.h"
#include "rows.h"
#include "unknown.h"
#include "vector.h"

#define MIN_POST_STEP 32U
#define FILTER_BITS 2048
#define STEPS_PER_YIELD 4096

/*
 * The clock wraps after 49 days, which can make a row look younger but never older. It is strictly
 * compared because both readings are rounded down.
 */
static bool grace_is_over(const struct rm_table *t, u64 cell, u32 now_ms)
{
	return !t->config.grace_ms || now_ms - (u32)(cell >> 32) > t->config.grace_ms;
}

/*
 * Follow the queue from *@link over up to @want reusable rows, storing them if @rows is given.
 * Another writer may be taking the same rows and overwriting their cells, so links are bounded
 * here and the result is good only if the head has not moved.
 */
static u32 walk_queue(const struct rm_table *t, u32 *link, u32 want, u32 *rows)
{
	u32 next_row, now_ms, n;

	if (!*link)
		return 0;
	next_row = rm_next_row(t);
	now_ms = port_now_ms();
	for (n = 0; n < want && *link && *link <= next_row; n++) {
		u64 cell = READ_ONCE(*rm_cell(t, *link - 1));

		if (!grace_is_over(t, cell, now_ms))
			break;
		if (rows)
			rows[n] = *link - 1;
		*link = rm_cell_link(cell);
	}
	/* Pairs with the barrier in publish(): a cell seen overwritten means a head seen moved. */
	smp_rmb();
	return n;
}

/* Rows are queued only with the gate held alone, so a head that has moved never comes back. */
static u32 dequeue(const struct rm_table *t, u32 want, u32 *rows)
{
	for (;;) {
		u32 head = READ_ONCE(t->ctl->rows.head);
		u32 link = head;
		u32 n = walk_queue(t, &link, want, rows);

		if (!head || cmpxchg(&t->ctl->rows.head, head, link) == head)
			return n;
	}
}

static u32 take_erased(const struct rm_table *t, u32 want, u32 *rows)
{
	struct rm_control *ctl = t->ctl;
	u32 allowed = ctl->reuse.holding ? rm_take(&ctl->reuse.released, want) : want;
	u32 n = dequeue(t, allowed, rows);

	if (ctl->reuse.holding)
		rm_add(&ctl->reuse.released, allowed - n);
	rm_take(&ctl->rows.free, n);
	return n;
}

static u32 fresh_after(const struct rm_table *t, u32 next_row, u32 want)
{
	u32 backed_rows = READ_ONCE(t->ctl->rows.backed);
	u32 end = min(backed_rows, t->max_rows);

	return next_row < end ? min(want, end - next_row) : 0;
}

static u32 take_fresh(const struct rm_table *t, u32 want, u32 *rows)
{
	u32 first, n, i;

	do {
		first = READ_ONCE(t->ctl->rows.next);
		n = fresh_after(t, first, want);
	} while (n && cmpxchg(&t->ctl->rows.next, first, first + n) != first);

	for (i = 0; i < n; i++)
		rows[i] = first + i;
	return n;
}

u32 rm_rows_available(const struct rm_table *t, u32 want)
{
	u32 fresh = fresh_after(t, READ_ONCE(t->ctl->rows.next), want);
	u32 link = READ_ONCE(t->ctl->rows.head);
	u32 allowed = t->ctl->reuse.holding ? READ_ONCE(t->ctl->reuse.released) : want;
	u32 free_rows = READ_ONCE(t->ctl->rows.free);

	if (fresh == want)
		return want;
	allowed = min(want - fresh, allowed);
	if (t->config.grace_ms || !allowed)
		return fresh + walk_queue(t, &link, allowed, NULL);
	/* No row waits, so the count will do. A damaged one must not promise rows for ever. */
	return fresh + (walk_queue(t, &link, 1, NULL) ? min(max(free_rows, 1U), allowed) : 0);
}

u32 rm_take_rows(const struct rm_table *t, u32 want, u32 *rows, u32 *fresh)
{
	u32 n = take_erased(t, want, rows);

	*fresh = take_fresh(t, want - n, rows + n);
	return n + *fresh;
}

static void set_link(const struct rm_table *t, u32 row, u32 link)
{
	u64 *cell = rm_cell(t, row);

	/* Release: a writer that dies here leaves no link to a cell that is not yet a queue's. */
	smp_store_release(cell, *cell >> 32 << 32 | RM_FREE | link);
}

static u32 signpost_count(const struct rm_table *t)
{
	return min_t(u32, READ_ONCE(t->ctl->signposts.count), RM_SIGNPOSTS);
}

/* Is its row still where it was in the queue? */
static bool stands(const struct rm_table *t, struct rm_signpost post)
{
	u64 cell;

	if (!post.link || post.link > rm_next_row(t) || rm_is_live(t, post.link - 1))
		return false;
	cell = *rm_cell(t, post.link - 1);
	return cell & RM_FREE && cell >> 32 == post.freed_ms;
}

/* Drop the signposts that no longer stand and, if that frees too few, every other one. */
static u32 thin_signposts(const struct rm_table *t)
{
	struct rm_signpost *posts = t->ctl->signposts.posts;
	size_t i, count = 0;

	for (i = 0; i < RM_SIGNPOSTS; i++)
		if (stands(t, posts[i]))
			posts[count++] = posts[i];
	if (count <= RM_SIGNPOSTS - RM_SIGNPOSTS / 8)
		return count;
	for (i = 0; i < count / 2; i++)
		posts[i] = posts[2 * i + 1];
	return count / 2;
}

static void set_signpost(const struct rm_table *t, u32 row)
{
	struct rm_signposts *s = &t->ctl->signposts;
	u32 count;

	if (++s->passed < max(t->ctl->rows.free / (RM_SIGNPOSTS / 4 * 3), MIN_POST_STEP))
		return;
	count = signpost_count(t);
	if (count == RM_SIGNPOSTS)
		count = thin_signposts(t);
	s->posts[count] = (struct rm_signpost){ row + 1, *rm_cell(t, row) >> 32 };
	s->count = count + 1;
	s->passed = 0;
}

static void enqueue(const struct rm_table *t, u32 row)
{
	struct rm_control *ctl = t->ctl;
	u32 tail = ctl->rows.tail;

	if (ctl->rows.head && tail && tail <= rm_next_row(t)) {
		set_link(t, tail - 1, row + 1);
	} else {
		ctl->signposts.count = 0;
		/* Release, for the same reason as in set_link(). */
		smp_store_release(&ctl->rows.head, row + 1);
	}
	ctl->rows.tail = row + 1;
	set_signpost(t, row);
}

void rm_clear_row(const struct rm_table *t, u32 row)
{
	/* A repair of layout 1 leaves this to the upgrade. */
	if (t->needs_upgrade)
		return;
	/* Pairs with the last barriers in payloads.c: the id is absent before its payload changes. */
	smp_wmb();
	rm_copy_in(t, rm_offset(t, RM_PAYLOADS, row), NULL, t->config.payload_bytes);
	if (!rm_has(t, RM_VECTORS))
		return;
	/* Unknown ids go on using the vector. A replica that did not know that yet needs it again. */
	if (rm_serves_unknown_ids(t, row))
		rm_stamp_vector(t, row);
	else
		rm_clear_vector(t, row);
}

void rm_free_row(const struct rm_table *t, u32 row, u32 now_ms)
{
	struct rm_control *ctl = t->ctl;
	const bool unknown = rm_unknown_kind(t, row);
	const bool kept = unknown || row < t->config.reserved_rows;
	const bool was_skipped = !rm_is_live(t, row) && !*rm_cell(t, row);

	rm_mark(t, row, 0);
	WRITE_ONCE(ctl->erase_count, ctl->erase_count + !was_skipped);
	if (rm_has(t, RM_KEY_REFS))
		rm_drop_key(t, row);
	if (unknown)
		rm_vacate_unknown(t, row);
	WRITE_ONCE(*rm_cell(t, row), kept ? 0 : (u64)now_ms << 32 | RM_FREE);
	/* After the cell has changed, which is how a GPU's sync detects it. */
	if (!(kept && was_skipped) && rm_generation(t, row))
		rm_clear_row(t, row);
	/* Only now, or a writer that died before would leave id 0's row looking skipped. */
	rm_unmark(t, row);
	if (kept)
		return;
	WRITE_ONCE(ctl->rows.free, ctl->rows.free + 1);
	ctl->reuse.freed++;
	if (!ctl->rows.unlinked)
		enqueue(t, row);
}

/* The link after @link, or 0 at the queue's end, or when the *@steps are spent. */
static u32 step_on(const struct rm_table *t, u32 link, u32 *steps)
{
	if (!*steps || link > rm_next_row(t))
		return 0;
	if (!(--*steps % STEPS_PER_YIELD))
		port_yield();
	return rm_cell_link(*rm_cell(t, link - 1));
}

static u32 filter_bit(u32 link)
{
	return (rm_hash(0, link) >> 32) % FILTER_BITS;
}

/* The index of the first signpost from @link on, or their count. */
static u32 next_signpost(const struct rm_table *t, u32 link, u32 *steps)
{
	const struct rm_signpost *posts = t->ctl->signposts.posts;
	const u32 count = signpost_count(t);
	u64 filter[FILTER_BITS / 64] = {};
	u32 i;

	for (i = 0; i < count; i++)
		filter[filter_bit(posts[i].link) / 64] |= 1ULL << filter_bit(posts[i].link) % 64;
	for (; count && link; link = step_on(t, link, steps)) {
		if (!(filter[filter_bit(link) / 64] >> filter_bit(link) % 64 & 1))
			continue;
		for (i = count; i--;)
			if (posts[i].link == link && stands(t, posts[i]))
				return i;
	}
	return count;
}

/* The link, from @start on, that @link follows, or 0. */
static u32 walk_to(const struct rm_table *t, u32 start, u32 link, u32 *steps)
{
	while (start) {
		u32 next = step_on(t, start, steps);

		if (next == link)
			break;
		start = next;
	}
	return start;
}

static u32 find_predecessor(const struct rm_table *t, u32 link, u32 *steps)
{
	u32 i = next_signpost(t, link, steps), found = 0;

	while (i--) {
		const struct rm_signpost post = t->ctl->signposts.posts[i];

		if (stands(t, post)) {
			found = walk_to(t, post.link, link, steps);
			break;
		}
	}
	return found ? found : walk_to(t, t->ctl->rows.head, link, steps);
}

/* A writer that dies after this leaves a lost row, and perhaps a stale tail. A repair mends both. */
static bool unlink_row(const struct rm_table *t, u32 row, u32 *steps)
{
	struct rm_control *ctl = t->ctl;
	const u32 next = rm_cell_link(*rm_cell(t, row));
	u32 before;

	if (ctl->rows.head == row + 1) {
		WRITE_ONCE(ctl->rows.head, next);
		return true;
	}
	before = find_predecessor(t, row + 1, steps);
	if (!before)
		return false;
	set_link(t, before - 1, next);
	if (!next)
		ctl->rows.tail = before;
	return true;
}

u32 rm_seizing_steps(const struct rm_table *t)
{
	/* A step is a cache miss, and costs what eight of a rebuild's blocks or rows do. */
	return (1U << 16) + rm_next_row(t) / RM_BLOCK_ROWS / 8 + t->ctl->rows.free / 8;
}

void rm_seize_row(const struct rm_table *t, u32 row, u32 *steps)
{
	struct rm_control *ctl = t->ctl;

	if (!*rm_cell(t, row))
		return;
	/* Under a hold it may be one of the released, and the next row must not take its turn. */
	rm_take(&ctl->reuse.released, 1);
	if (ctl->rows.unlinked || !*steps || !unlink_row(t, row, steps)) {
		WRITE_ONCE(ctl->rows.unlinked, 1);
		WRITE_ONCE(ctl->rows.head, 0);
	}
	rm_take(&ctl->rows.free, 1);
}

int rm_skip_rows(const struct rm_table *t, u32 end)
{
	int err;

	if (end <= rm_next_row(t))
		return 0;
	err = rm_need_rows(t, end);
	if (err)
		return err;
	WRITE_ONCE(t->ctl->reuse.skipped_end, end);
	/* Pairs with rm_next_row(). */
	smp_store_release(&t->ctl->rows.next, end);
	return 0;
}

bool rm_must_wait(const struct rm_table *t, u32 row)
{
	return READ_ONCE(t->ctl->reuse.holding) ||
	       !grace_is_over(t, READ_ONCE(*rm_cell(t, row)), port_now_ms());
}

u32 rm_list_free_rows(const struct rm_table *t, u32 *link, u32 max_count, u32 *rows)
{
	u32 count;

	if (*link == RM_QUEUE_HEAD)
		*link = READ_ONCE(t->ctl->rows.head);
	for (count = 0; count < max_count && *link && *link <= rm_next_row(t); count++) {
		const u64 cell = READ_ONCE(*rm_cell(t, *link - 1));

		if (!(cell & RM_FREE) || rm_is_live(t, *link - 1))
			break;
		rows[count] = *link - 1;
		*link = rm_cell_link(cell);
	}
	return count;
}

static u32 get_freed_ms(const struct rm_table *t, u32 link)
{
	return *rm_cell(t, link - 1) >> 32;
}

/* The released rows are the first of the queue, which is in the order of the erases. */
bool rm_is_held(const struct rm_table *t, u32 row, u32 *first_held_link)
{
	const struct rm_control *ctl = t->ctl;
	u32 i, link = row + 1, steps = rm_next_row(t);
	u32 now_ms, age_ms, first_held_age_ms;

	if (!ctl->reuse.holding || ctl->reuse.released >= ctl->rows.free || !*rm_cell(t, row))
		return false;
	if (!*first_held_link) {
		*first_held_link = ctl->rows.head;
		for (i = 0; *first_held_link && i < ctl->reuse.released; i++)
			*first_held_link = step_on(t, *first_held_link, &steps);
	}
	if (!ctl->reuse.released || !*first_held_link || *first_held_link > rm_next_row(t))
		return true;
	now_ms = port_now_ms();
	age_ms = now_ms - get_freed_ms(t, link);
	first_held_age_ms = now_ms - get_freed_ms(t, *first_held_link);
	if (age_ms != first_held_age_ms)
		return age_ms < first_held_age_ms;
	for (steps = rm_next_row(t); link && link <= rm_next_row(t);) {
		if (get_freed_ms(t, link) != get_freed_ms(t, row + 1))
			break;
		link = step_on(t, link, &steps);
		if (link == *first_held_link)
			return false;
	}
	return true;
}

int rm_free_fresh_rows(const struct rm_table *t, u32 end)
{
	struct rm_control *ctl = t->ctl;
	const u32 first = rm_next_row(t);
	u32 row, head, tail, long_ago_ms = port_now_ms() - t->config.grace_ms - 1;
	int err = 0;

	if (end <= first)
		return 0;
	rm_relink(t);
	head = ctl->rows.head;
	tail = ctl->rows.tail;
	/* They may go to the head of the queue, whose times rm_is_held() takes to be in order. */
	if (head && head <= first && (s32)(long_ago_ms - get_freed_ms(t, head)) >= 0)
		long_ago_ms = get_freed_ms(t, head) - 1;
	for (row = first; !err && row < end; row++) {
		/* Pairs with rm_next_row(). One at a time, so that a kill leaves none skipped. */
		smp_store_release(&ctl->rows.next, row + 1);
		rm_free_row(t, row, long_ago_ms);
		err = row % STEPS_PER_YIELD ? 0 : port_yield();
	}
	/* No worker has had them, so they wait neither for a release nor behind rows that must. */
	ctl->reuse.freed -= row - first;
	if (head && tail && tail <= first && rm_must_wait(t, tail - 1)) {
		rm_cut_queue(t, tail);
		set_link(t, row - 1, head);
		/* Release, for the same reason as in set_link(). */
		smp_store_release(&ctl->rows.head, first + 1);
	}
	if (ctl->reuse.holding)
		rm_add(&ctl->reuse.released, row - first);
	return err;
}

void rm_hold_again(const struct rm_table *t)
{
	WRITE_ONCE(t->ctl->reuse.released, 0);
	t->ctl->reuse.freed += t->ctl->rows.free;
}

/* In the order of the rows. Each keeps its time, so none is reused early. */
void rm_relink(const struct rm_table *t)
{
	u32 first, next_row = rm_next_row(t);

	if (!t->ctl->rows.unlinked)
		return;
	WRITE_ONCE(t->ctl->rows.head, 0);
	for (first = 0; first < next_row; first += RM_BLOCK_ROWS) {
		u32 others = ~rm_live_rows(t, first) & rm_rows_below(first, next_row);

		if (!(first % (1U << 20)))
			port_yield();
		for (; others; others &= others - 1) {
			u32 row = first + __builtin_ctz(others);

			if (!*rm_cell(t, row))
				continue;
			set_link(t, row, 0);
			enqueue(t, row);
		}
	}
	rm_hold_again(t);
	WRITE_ONCE(t->ctl->rows.unlinked, 0);
}

/* End the queue at the row @last_link - 1, or empty it. */
void rm_cut_queue(const struct rm_table *t, u32 last_link)
{
	if (last_link)
		set_link(t, last_link - 1, 0);
	else
		WRITE_ONCE(t->ctl->rows.head, 0);
	t->ctl->rows.tail = last_link;
}
