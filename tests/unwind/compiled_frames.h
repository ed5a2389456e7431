/* Native functions with awkward frames, which each call on along a path. */
#ifndef JU_TESTS_UNWIND_COMPILED_FRAMES_H
#define JU_TESTS_UNWIND_COMPILED_FRAMES_H

#include <stdint.h>

/* Generated callers have the same type: f(callback, argument). */
typedef uintptr_t hop_function(uintptr_t (*callback)(uintptr_t), uintptr_t argument);

enum { COMPILED_FRAME_COUNT = 5 };
extern hop_function *const compiled_frames[COMPILED_FRAME_COUNT];

#endif
