/* A "shape" is a CIE and an FDE without an address. Most of a JIT's functions have the same few
 * prologues, so each distinct shape is stored once, with a count of its users. Callers hold the
 * lock. */
#ifndef JU_JITINFO_SHAPE_H
#define JU_JITINFO_SHAPE_H

#include "emit/frame.h"

/* The stored FDE with the rules of `frame`, whose start and size it overwrites. It directly follows
 * its CIE. NULL if there is no memory. */
const uint8_t *ju_intern_shape(ju_fde *frame);
void ju_release_shape(const uint8_t *fde);

/* Starts to fetch what ju_release_shape needs, which is seldom in the cache. The pointer need not
 * be valid.
 */
static inline void ju_prefetch_shape(const uint8_t *fde) {
    enum { USUAL_DISTANCE_TO_COUNT = 32 };
    __builtin_prefetch(ju_pointer((uintptr_t)fde - USUAL_DISTANCE_TO_COUNT), 1);
    __builtin_prefetch(fde);
}

/* Frees the tables of shapes when there are none. */
void ju_forget_shapes(void);

/* The whole size of a CIE or FDE in this process, which has a 32-bit length field. */
static inline size_t ju_frame_record_size(const uint8_t *record) {
    uint32_t length;
    memcpy(&length, record, sizeof length);
    return sizeof length + length;
}

/* Where a decoded FDE of this process is. */
static inline const uint8_t *ju_bytes_of_fde(const ju_fde *fde) {
    return (const uint8_t *)fde->section.bytes + fde->record.offset;
}

static inline bool ju_is_cie(const uint8_t *record) {
    return !memcmp(record + JU_FDE_CIE_POINTER, &(uint32_t){0}, sizeof(uint32_t));
}

static inline const uint8_t *ju_cie_of(const uint8_t *fde) {
    uint32_t distance;
    memcpy(&distance, fde + JU_FDE_CIE_POINTER, sizeof distance);
    return ju_pointer((uintptr_t)fde + JU_FDE_CIE_POINTER - distance);
}

#endif
