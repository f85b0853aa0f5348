// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The lookup in plain C, which is also the module's: kernel code may not use vector registers. */
#include "lookup.h"

#define RM_LOOKUP rm_lookup_portable
#define RM_LOOKUP_NAME "portable"
#define RM_WINDOW 8
#define RM_MASK_BITS 8
/* In the module an address takes two loads to find, so each home's is kept from its prefetch. */
#define RM_KEEPS_LINES 1

static __always_inline u32 match_row(const struct rm_view *v, u32 bucket, const u64 *keys, u64 id)
{
	const u32 *words = v->packed ? (const u32 *)(keys + rm_lanes(true)) : rm_rows(v, bucket);
	u32 lane, word = 0;

#pragma GCC unroll 8
	for (lane = 0; lane < rm_lanes(v->packed); lane++) {
		/* Plain loads fold into their instructions. They are aligned, so do not tear. */
		const u32 its_word = data_race(words[lane]);

		/* As with a vector's lanes, any mix of old and new values is good. */
		word = data_race(keys[lane]) == id ? its_word : word;
		/* Or GCC makes a branch of some lanes, which is mispredicted whenever they hit. */
		__asm__("" : "+r"(word));
	}
	return word;
}

static __always_inline struct rm_window scan_window(const u64 *window, u8 tag)
{
	u64 tags = READ_ONCE(*window);

	return (struct rm_window){
		.match = rm_tags_matching(tags, tag),
		.empty = ~tags & RM_BYTES(RM_TAG_USED),
	};
}

#include "passes.h"
