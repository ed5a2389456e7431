/* Functions with SVE vectors in their frames, whose size so depends on the vector length. Only this
 * file is compiled for SVE. */
#include "tests/unwind/sve_frames.h"

#include <arm_sve.h>

__attribute__((noinline)) void store_from_sve_leaf(volatile int *target) {
    svuint8_t vector = svdup_u8(7);
    __asm__ volatile("" : : "r"(&vector) : "memory");
    *target = 1;
    __asm__ volatile("" : : "r"(&vector) : "memory");
}

/* A vector argument makes it save z8 to z23 and the predicates around its call. */
static __attribute__((noinline)) svuint8_t keep_across_call(svuint8_t vector,
                                                            uintptr_t (*callback)(uintptr_t)) {
    callback(0);
    return vector;
}

void call_from_sve_frames(uintptr_t (*callback)(uintptr_t)) {
    svuint8_t vector = svdup_u8(7);
    __asm__ volatile("" : : "r"(&vector) : "memory");
    vector = keep_across_call(vector, callback);
    __asm__ volatile("" : : "r"(&vector) : "memory");
}
