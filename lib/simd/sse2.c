// SPDX-License-Identifier: MIT
/* The lookup for any x86-64 processor. */
#ifdef __x86_64__
#include <emmintrin.h>

#include "simd.h"

#define RM_LOOKUP rm_lookup_sse2
#define RM_LOOKUP_NAME "sse2"
#define RM_WINDOW 16
#define RM_MASK_BITS 1

/* SSE2 compares 32 bits at most, so a key matches where two neighbouring halves do. */
static __always_inline u32 match_row(const struct rm_view *v, u32 bucket, const u64 *line, u64 id)
{
	const __m128i *keys = (const __m128i *)line;
	__m128i want = _mm_set1_epi64x(id);
	__m128i low =
		_mm_packs_epi32(_mm_cmpeq_epi32(keys[0], want), _mm_cmpeq_epi32(keys[1], want));
	__m128i high =
		_mm_packs_epi32(_mm_cmpeq_epi32(keys[2], want), _mm_cmpeq_epi32(keys[3], want));
	u32 halves = _mm_movemask_epi8(_mm_packs_epi16(low, high));

	halves &= halves >> 1 & 0x5555;
	if (v->packed)
		return rm_packed_word(keys, __builtin_ctz(halves | 1 << 10) / 2);
	return rm_word_in_lane(v, bucket, __builtin_ctz(halves | 1 << 16) / 2);
}

static __always_inline struct rm_window scan_window(const u64 *window, u8 tag)
{
	__m128i tags = _mm_loadu_si128((const __m128i *)window);

	return (struct rm_window){
		.match = (u32)_mm_movemask_epi8(_mm_cmpeq_epi8(tags, _mm_set1_epi8(tag))),
		.empty = (u32)_mm_movemask_epi8(_mm_cmpeq_epi8(tags, _mm_setzero_si128())),
	};
}

#include "core/table/passes.h"
#endif
