/* Compares sixteen ranges of keys at once, one in each lane of a vector. This is the inner step of
 * a lookup in the table of functions. */
#ifndef JU_ARCH_LANES_H
#define JU_ARCH_LANES_H

#include "base/compiler.h"

#include <stdalign.h>

enum { JU_LANES = 16 };

/* Lane i holds the keys from first[i] to last[i], and none if last[i] is the lower. */
typedef struct ju_lanes {
    alignas(16) _Atomic uint8_t first[JU_LANES];
    _Atomic uint8_t last[JU_LANES];
} ju_lanes;

/* Each of these returns a bit for each lane whose range overlaps [low, high]. A writer may change
 * keys meanwhile: a vector load reads each key whole, as a relaxed atomic load would, but in no
 * particular order. */
static inline unsigned ju_lanes_meeting_portable(const ju_lanes *lanes, uint8_t low, uint8_t high) {
    unsigned found = 0;
    for (unsigned i = 0; i < JU_LANES; i++) {
        uint8_t first = JU_ACQUIRE(lanes->first[i]);
        uint8_t last = JU_ACQUIRE(lanes->last[i]);
        found |= (unsigned)((first > low ? first : low) <= (last < high ? last : high)) << i;
    }
    return found;
}

#if defined(__SSE2__) && !defined(JU_THREAD_SANITIZER)
#include <emmintrin.h>

JU_INLINE unsigned ju_lanes_meeting(const ju_lanes *lanes, uint8_t low, uint8_t high) {
    const __m128i *keys = (const __m128i *)(const void *)lanes;
    /* A multiplication spreads a byte sooner than SSE2's shuffles do. */
    __m128i from = _mm_max_epu8(_mm_set1_epi32((int)(low * 0x01010101U)), keys[0]);
    __m128i to = _mm_min_epu8(_mm_set1_epi32((int)(high * 0x01010101U)), keys[1]);
    /* With a single key, `to` is never above `from`. */
    if (!__builtin_constant_p(low == high) || low != high)
        to = _mm_min_epu8(to, from);
    return (unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(to, from));
}
#elif defined(__aarch64__) && !defined(JU_THREAD_SANITIZER)
#include <arm_neon.h>

JU_INLINE unsigned ju_lanes_meeting(const ju_lanes *lanes, uint8_t low, uint8_t high) {
    const uint8x16_t *keys = (const uint8x16_t *)(const void *)lanes;
    const uint8x16_t weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint8x16_t meets =
        vcleq_u8(vmaxq_u8(keys[0], vdupq_n_u8(low)), vminq_u8(keys[1], vdupq_n_u8(high)));
    uint8x16_t bits = vandq_u8(meets, weights);
    return vaddvq_u16(vreinterpretq_u16_u8(vzip1q_u8(bits, vextq_u8(bits, bits, 8))));
}
#else
#define ju_lanes_meeting ju_lanes_meeting_portable
#endif

#endif
