// SPDX-License-Identifier: MIT
/* The lookup for AVX2 with BMI. */
#ifdef __x86_64__
#include <immintrin.h>

#define RM_GROUP 8
#include "group.h"

RM_BEGIN_TARGET("avx2,bmi,bmi2,popcnt")

#define RM_LOOKUP rm_lookup_avx2
#define RM_LOOKUP_NAME "avx2"
#define RM_WINDOW 32
#define RM_MASK_BITS 1
#define RM_OWN_HASH

/* The low halves of the 64-bit lanes of both, in the order 0 1 4 5 2 3 6 7. */
static __always_inline __m256i low_halves(__m256i a, __m256i b)
{
	return (__m256i)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88);
}

static __always_inline __m256i high_halves(__m256i a, __m256i b)
{
	return (__m256i)_mm256_shuffle_ps((__m256)a, (__m256)b, 0xdd);
}

/* Given a mask in that order, the lane of a packed bucket that matched. Else 5. */
#define LANE(m) ((m)&1 ? 0 : (m)&2 ? 1 : (m)&16 ? 2 : (m)&32 ? 3 : (m)&4 ? 4 : 5)
static const u8 packed_lanes[] = { RM_FOR_256(LANE) };

static __always_inline u32 match_row(const struct rm_view *v, u32 bucket, const u64 *line, u64 id)
{
	const __m256i *keys = (const __m256i *)line;
	const __m256i want = _mm256_set1_epi64x(id);
	const __m256i equal =
		low_halves(_mm256_cmpeq_epi64(keys[0], want), _mm256_cmpeq_epi64(keys[1], want));
	const u32 mask = _mm256_movemask_ps((__m256)equal);
	u32 lane;

	if (v->packed)
		return rm_packed_word(keys, packed_lanes[mask]);
	lane = _tzcnt_u32(mask);
	return rm_word_in_lane(v, bucket, (lane & 0x21) | (lane & 2) << 1 | (lane & 4) >> 1);
}

static __always_inline struct rm_window scan_window(const u64 *window, u8 tag)
{
	__m256i tags = _mm256_loadu_si256((const __m256i *)window);

	return (struct rm_window){
		.match = (u32)_mm256_movemask_epi8(_mm256_cmpeq_epi8(tags, _mm256_set1_epi8(tag))),
		.empty = (u32)_mm256_movemask_epi8(_mm256_cmpeq_epi8(tags, _mm256_setzero_si256())),
	};
}

/* In the low half of each lane, the high half of a product whose low half is in *@product. */
static __always_inline __m256i multiply(__m256i low, __m256i high, u64 by, __m256i *product)
{
	const __m256i by_low = _mm256_set1_epi64x(by), by_high = _mm256_set1_epi64x(by >> 32);

	*product = _mm256_mul_epu32(low, by_low);
	return _mm256_add_epi64(
		_mm256_add_epi64(_mm256_srli_epi64(*product, 32), _mm256_mul_epu32(low, by_high)),
		_mm256_mul_epu32(high, by_low));
}

/* rm_hash() of four ids. AVX2 multiplies only 32 bits, so it is kept in two halves. */
static __always_inline __m256i hash_four(__m256i x, __m256i *low)
{
	__m256i high = _mm256_srli_epi64(x, 32);

	high = multiply(x ^ high, high, RM_HASH_MUL1, low);
	return multiply(*low ^ high, high, RM_HASH_MUL2, low);
}

static __always_inline bool hash_group(const struct rm_view *v, const u64 *ids, u32 *homes,
				       u32 *tags, bool with_tags)
{
	const __m256i seed = _mm256_set1_epi64x(v->seed), buckets = _mm256_set1_epi64x(v->buckets);
	const __m256i a = _mm256_loadu_si256((const __m256i *)ids), zero = {};
	const __m256i b = _mm256_loadu_si256((const __m256i *)ids + 1);
	__m256i a_low, b_low, a_high = hash_four(a ^ seed, &a_low),
			      b_high = hash_four(b ^ seed, &b_low);
	__m256i home =
		high_halves(_mm256_mul_epu32(a_high, buckets), _mm256_mul_epu32(b_high, buckets));

	_mm256_storeu_si256((__m256i *)homes, _mm256_permute4x64_epi64(home, 0xd8));
	if (with_tags)
		*(group *)tags = (group)_mm256_srli_epi32(
					 _mm256_permute4x64_epi64(low_halves(a_low, b_low), 0xd8),
					 RM_TAG_SHIFT) |
				 RM_TAG_USED;
	/* As rm_is_sentinel(). */
	return _mm256_movemask_epi8(_mm256_cmpeq_epi64(_mm256_add_epi64(a, a), zero) |
				    _mm256_cmpeq_epi64(_mm256_add_epi64(b, b), zero));
}

static __always_inline u32 mask_of(group numbers)
{
	return _mm256_movemask_ps((__m256)numbers);
}

static __always_inline group compress(group numbers, u32 mask)
{
	const __m128i which = _mm_loadl_epi64((const __m128i *)&rm_set_bits[mask]);

	return (group)_mm256_permutevar8x32_epi32((__m256i)numbers, _mm256_cvtepu8_epi32(which));
}

#include "core/table/passes.h"

RM_END_TARGET
#endif
