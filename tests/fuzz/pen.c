// SPDX-License-Identifier: MIT
#include <err.h>
#include <string.h>
#include <sys/mman.h>

#include "call.h"

#define CANARY 0xa5
#define MARGIN 64

void make_pen(struct pen *pen)
{
	unsigned char *memory =
		mmap(NULL, 2 * PEN_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED || mprotect(memory, PEN_BYTES, PROT_READ | PROT_WRITE))
		err(1, "cannot map memory");
	pen->end = memory + PEN_BYTES;
}

uint64_t fill_pen(struct pen *pen, size_t bytes, uint64_t *random)
{
	/* Less than any element, so that one too many always reaches the unmapped page. */
	size_t slack = one_in(random, 4) ? random_below(random, sizeof(int32_t)) : 0;

	pen->start = pen->end - slack - bytes;
	pen->bytes = bytes;
	memset(pen->start - MARGIN, CANARY, MARGIN + bytes + slack);
	return (uintptr_t)pen->start;
}

static bool is_canary(const unsigned char *from, const unsigned char *to)
{
	while (from < to && *from == CANARY)
		from++;
	return from == to;
}

bool pen_is_intact(const struct pen *pen)
{
	return is_canary(pen->start - MARGIN, pen->start) &&
	       is_canary(pen->start + pen->bytes, pen->end);
}
