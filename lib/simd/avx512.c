// SPDX-License-Identifier: MIT
/* The lookup for AVX-512 F, BW, DQ and VL: one compare for a bucket, and sweeps 8 or 16 wide. */
#ifdef __x86_64__
#include <immintrin.h>

#define RM_GROUP 8
#include "group.h"

RM_BEGIN_TARGET("avx2,bmi,bmi2,popcnt,avx512f,avx512bw,avx512dq,avx512vl")

#define RM_LOOKUP rm_lookup_avx512
#define RM_LOOKUP_NAME "avx512"
#define RM_WINDOW 32
#define RM_MASK_BITS 1
#define RM_OWN_HASH
/* Out of the cache, the benchmark on Zen 4 finds this version up to a fifth slower than AVX2. */
#define RM_LOOKUP_WHEN_FAR rm_lookup_avx2

/* Compressing brings the matching lane's row word to the front, and leaves 0 if there is none. */
static __always_inline u32 match_row(const struct rm_view *v, u32 bucket, const u64 *line, u64 id)
{
	__m512i whole = _mm512_load_si512(line);
	__mmask8 lane = _mm512_mask_cmpeq_epi64_mask((1 << rm_lanes(v->packed)) - 1, whole,
						     _mm512_set1_epi64(id));
	__m256i rows = v->packed ? _mm512_castsi512_si256(_mm512_alignr_epi64(whole, whole, 5)) :
				   _mm256_load_si256((const __m256i *)rm_rows(v, bucket));

	return _mm256_cvtsi256_si32(_mm256_maskz_compress_epi32(lane, rows));
}

static __always_inline struct rm_window scan_window(const u64 *window, u8 tag)
{
	__m256i tags = _mm256_loadu_si256((const __m256i *)window);

	return (struct rm_window){
		.match = _mm256_cmpeq_epi8_mask(tags, _mm256_set1_epi8(tag)),
		.empty = _mm256_testn_epi8_mask(tags, tags),
	};
}

static __always_inline __m512i mix(__m512i x, u64 multiplier)
{
	return _mm512_mullo_epi64(x ^ _mm512_srli_epi64(x, 32), _mm512_set1_epi64(multiplier));
}

static __always_inline bool hash_group(const struct rm_view *v, const u64 *ids, u32 *homes,
				       u32 *tags, bool with_tags)
{
	const __m512i id = _mm512_loadu_si512(ids);
	const __m512i hash = mix(mix(id ^ _mm512_set1_epi64(v->seed), RM_HASH_MUL1), RM_HASH_MUL2);
	const __m512i home =
		_mm512_mul_epu32(_mm512_srli_epi64(hash, 32), _mm512_set1_epi64(v->buckets));

	_mm256_storeu_epi32(homes, _mm512_cvtepi64_epi32(_mm512_srli_epi64(home, 32)));
	if (with_tags)
		*(group *)tags =
			(group)_mm256_srli_epi32(_mm512_cvtepi64_epi32(hash), RM_TAG_SHIFT) |
			RM_TAG_USED;
	return _mm512_testn_epi64_mask(id, _mm512_set1_epi64(~RM_TOMBSTONE));
}

static __always_inline u32 mask_of(group numbers)
{
	return _mm256_movemask_ps((__m256)numbers);
}

/* Not the compressing store, which is microcoded and very slow on Zen 4. */
static __always_inline group compress(group numbers, u32 mask)
{
	return (group)_mm256_maskz_compress_epi32(mask, (__m256i)numbers);
}

#include "core/table/passes.h"

RM_END_TARGET
#endif
