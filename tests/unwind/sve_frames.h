/* Functions whose frames hold SVE vectors. */
#ifndef JU_TESTS_UNWIND_SVE_FRAMES_H
#define JU_TESTS_UNWIND_SVE_FRAMES_H

#include <stdint.h>

void store_from_sve_leaf(volatile int *target);
void call_from_sve_frames(uintptr_t (*callback)(uintptr_t));

#endif
