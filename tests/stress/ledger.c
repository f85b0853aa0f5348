// SPDX-License-Identifier: MIT
/*
 * An answer is judged only if no erase of its id overlapped the call. The first row that anyone is
 * given after an erase is written down, and binds every later answer until the next erase.
 *
 * Entries are ordered by fences, which ThreadSanitizer ignores. It would take any other ordering
 * here as an excuse for a race in the core.
 */
#include "ledger.h"

union entry {
	struct {
		uint64_t row : 22; /* plus one; 0 if not known */
		uint64_t assigning
			: MAX_WORKERS; /* by worker; a dead one's bit only costs certainty */
		uint64_t erasing : 1; /* a dead eraser's stays until the id is erased again */
		uint64_t touched : 1; /* an assign overlapped or followed the last erase */
		uint64_t erases : 24;
	};
	uint64_t word;
};

static void fence(void)
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

static union entry load(const struct worker *w, uint32_t index)
{
	return (union entry){ .word = __atomic_load_n(&w->trial->ledger[index], __ATOMIC_RELAXED) };
}

static bool replace(const struct worker *w, uint32_t index, union entry from, union entry to)
{
	return __atomic_compare_exchange_n(&w->trial->ledger[index], &from.word, to.word, false,
					   __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

typedef void change_fn(union entry *entry, uint32_t worker);

/* Returns the entry as it was. */
static union entry change(const struct worker *w, uint32_t index, change_fn *apply)
{
	union entry from, to;

	do {
		from = to = load(w, index);
		apply(&to, w->number);
	} while (!replace(w, index, from, to));
	return from;
}

static void open_batch(struct worker *w, change_fn *apply)
{
	struct batch *b = &w->batch;
	uint32_t i;

	for (i = 0; i < b->n; i++)
		b->before[i] = (apply ? change(w, b->index[i], apply) : load(w, b->index[i])).word;
	fence();
}

/* If this id still has @row after the other was seen with it, both had it at once. */
static void judge_holder(const struct worker *w, uint32_t index, union entry mine)
{
	uint32_t row = mine.row - 1, other;

	fence();
	other = __atomic_exchange_n(&w->trial->holder[row], index, __ATOMIC_RELAXED);
	fence();
	if (other == index || load(w, other).row != mine.row)
		return;
	fence();
	if (load(w, index).erases == mine.erases)
		fail(w, "ids %#lx and %#lx share row %u", w->trial->ids[index],
		     w->trial->ids[other], row);
}

static void judge_answer(const struct worker *w, uint32_t i)
{
	const struct batch *b = &w->batch;
	const union entry before = { .word = b->before[i] };
	const int32_t row = b->rows[i];
	union entry now, known;

	if (row < -1 || row >= (int32_t)w->trial->scenario->max_rows)
		fail(w, "id %#lx got %d, which is no row", b->ids[i], row);
	do {
		now = known = load(w, b->index[i]);
		if (before.erasing || now.erases != before.erases || (row < 0 && !before.row))
			return;
		if (!now.touched)
			fail(w, "id %#lx is absent, but got row %d", b->ids[i], row);
		if (now.row == (uint32_t)row + 1)
			return;
		if (now.row)
			fail(w, "id %#lx has row %u, but got %d", b->ids[i], now.row - 1, row);
		known.row = row + 1;
	} while (!replace(w, b->index[i], now, known));
	judge_holder(w, b->index[i], known);
}

void ledger_open_lookup(struct worker *w)
{
	open_batch(w, NULL);
}

void ledger_close_lookup(struct worker *w)
{
	uint32_t i;

	fence();
	for (i = 0; i < w->batch.n; i++)
		judge_answer(w, i);
}

static void begin_assign(union entry *entry, uint32_t worker)
{
	entry->assigning |= 1U << worker;
	entry->touched = true;
}

static void end_assign(union entry *entry, uint32_t worker)
{
	entry->assigning &= ~(1U << worker);
}

void ledger_open_assign(struct worker *w)
{
	open_batch(w, begin_assign);
}

void ledger_close_assign(struct worker *w, bool may_refuse)
{
	const struct batch *b = &w->batch;
	uint32_t i;

	fence();
	for (i = 0; i < b->n; i++) {
		if (b->rows[i] != -1)
			judge_answer(w, i);
		else if (!may_refuse)
			fail(w, "id %#lx got no row from an assign that succeeded", b->ids[i]);
		change(w, b->index[i], end_assign);
	}
}

static void begin_erase(union entry *entry, uint32_t worker)
{
	(void)worker;
	entry->row = 0;
	entry->erasing = true;
	entry->touched = !!entry->assigning;
	entry->erases++;
}

static void end_erase(union entry *entry, uint32_t worker)
{
	(void)worker;
	entry->erasing = false;
}

void ledger_open_erase(struct worker *w)
{
	open_batch(w, begin_erase);
}

void ledger_close_erase(struct worker *w, uint32_t erased)
{
	const struct batch *b = &w->batch;
	uint32_t i, least = 0, most = 0;

	fence();
	for (i = 0; i < b->n; i++) {
		const union entry before = { .word = b->before[i] };
		const union entry after = change(w, b->index[i], end_erase);

		least += !!before.row;
		most += before.erasing || before.touched || after.touched;
	}
	if (erased < least || erased > most)
		fail(w, "%u ids were erased, but %u to %u were present", erased, least, most);
}
