/* Comparing sixteen ranges at once: the inner step of a lookup. */
#ifndef JU_ARCH_LANES_H
#define JU_ARCH_LANES_H

#include "base/compiler.h"

#include <stdalign.h>

enum { JU_LANES = 16 };

/* Lane i is [first[i], end[i]), or free if end[i] is 0. Keys are below 32768. */
typedef struct ju_lanes {
    alignas(16) _Atomic int16_t first[JU_LANES];
    _Atomic int16_t end[JU_LANES];
} ju_lanes;

/* Each of these gives a bit for each lane that meets [low, high]. A vector load reads every key
 * whole, as a relaxed load would, and in no order. */
static inline unsigned ju_lanes_meeting_portable(const ju_lanes *lanes, int low, int high) {
    unsigned found = 0;
    for (unsigned i = 0; i < JU_LANES; i++)
        found |= ((unsigned)(JU_ACQUIRE(lanes->end[i]) > low) &
                  (unsigned)(JU_LOAD(lanes->first[i]) <= high))
                 << i;
    return found;
}

#if defined(__SSE2__) && !defined(JU_THREAD_SANITIZER)
#include <emmintrin.h>

JU_INLINE unsigned ju_lanes_meeting(const ju_lanes *lanes, int low, int high) {
    const __m128i *keys = (const __m128i *)(const void *)lanes;
    __m128i lows = _mm_set1_epi16((short)low);
    __m128i highs = _mm_set1_epi16((short)high);
    __m128i after =
        _mm_packs_epi16(_mm_cmpgt_epi16(keys[0], highs), _mm_cmpgt_epi16(keys[1], highs));
    __m128i reach = _mm_packs_epi16(_mm_cmpgt_epi16(keys[2], lows), _mm_cmpgt_epi16(keys[3], lows));
    return (unsigned)_mm_movemask_epi8(_mm_andnot_si128(after, reach));
}
#elif defined(__aarch64__) && !defined(JU_THREAD_SANITIZER)
#include <arm_neon.h>

JU_INLINE unsigned ju_lanes_meeting(const ju_lanes *lanes, int low, int high) {
    const int16x8_t *keys = (const int16x8_t *)(const void *)lanes;
    const uint16x8_t weights = {1, 2, 4, 8, 16, 32, 64, 128};
    int16x8_t lows = vdupq_n_s16((int16_t)low);
    int16x8_t highs = vdupq_n_s16((int16_t)high);
    uint16x8_t lower = vandq_u16(vcleq_s16(keys[0], highs), vcgtq_s16(keys[2], lows));
    uint16x8_t upper = vandq_u16(vcleq_s16(keys[1], highs), vcgtq_s16(keys[3], lows));
    return vaddvq_u16(vsliq_n_u16(vandq_u16(lower, weights), vandq_u16(upper, weights), 8));
}
#else
#define ju_lanes_meeting ju_lanes_meeting_portable
#endif

#endif
