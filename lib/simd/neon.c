// SPDX-License-Identifier: MIT
/* The lookup for 64-bit Arm. */
#ifdef __aarch64__
#include <arm_neon.h>

#define RM_GROUP 4
#include "group.h"

#define RM_LOOKUP rm_lookup_neon
#define RM_LOOKUP_NAME "neon"
#define RM_WINDOW 16
#define RM_MASK_BITS 4

/*
 * NEON has no instruction that gathers a bit from each lane, and adding across lanes is slow. One
 * shift that narrows as it goes leaves a nibble for each of the 16, which serves as well.
 */
static __always_inline u64 nibbles(uint8x16_t lanes)
{
	return vget_lane_u64(vreinterpret_u64_u8(vshrn_n_u16(vreinterpretq_u16_u8(lanes), 4)), 0);
}

/* Four keys, compared and narrowed to 32 bits each. */
static __always_inline uint16x8_t equal_keys(const u64 *keys, uint64x2_t want)
{
	uint32x4_t low = vreinterpretq_u32_u64(vceqq_u64(vld1q_u64(keys), want));
	uint32x4_t high = vreinterpretq_u32_u64(vceqq_u64(vld1q_u64(keys + 2), want));

	return vreinterpretq_u16_u32(vuzp1q_u32(low, high));
}

/* A key is two of the 16 lanes, and so a byte of the mask. */
static __always_inline u32 match_row(const struct rm_view *v, u32 bucket, const u64 *keys, u64 id)
{
	uint64x2_t want = vdupq_n_u64(id);
	uint16x8_t equal = vuzp1q_u16(equal_keys(keys, want), equal_keys(keys + 4, want));
	u64 mask = nibbles(vreinterpretq_u8_u16(equal));

	if (v->packed)
		return rm_packed_word(keys, rm_first_lane(mask | 1ULL << 8 * rm_lanes(true)));
	return rm_word_in_lane(v, bucket, mask ? rm_first_lane(mask) : 8);
}

static __always_inline struct rm_window scan_window(const u64 *window, u8 tag)
{
	uint8x16_t tags = vld1q_u8((const u8 *)window);

	return (struct rm_window){
		.match = nibbles(vceqq_u8(tags, vdupq_n_u8(tag))),
		.empty = nibbles(vceqzq_u8(tags)),
	};
}

/* The top bits, narrowed into one register, and gathered there by a multiplication. */
static __always_inline u32 mask_of(group numbers)
{
	const uint16x4_t bits = vmovn_u32(vshrq_n_u32((uint32x4_t)numbers, 31));

	return vget_lane_u64(vreinterpret_u64_u16(bits), 0) * 0x0001000200040008ULL >> 48;
}

static __always_inline group compress(group numbers, u32 mask)
{
	const uint32x4_t lanes = vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(rm_set_bits[mask]))));
	const uint32x4_t bytes = vmlaq_n_u32(vdupq_n_u32(0x03020100), lanes, 0x04040404);

	return (group)vqtbl1q_u8((uint8x16_t)numbers, vreinterpretq_u8_u32(bytes));
}

#include "core/table/passes.h"
#endif
