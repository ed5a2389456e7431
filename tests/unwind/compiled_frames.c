/* Built by each compiler at each level. PADDING changes the frames but not the size of the code. */
#include "tests/unwind/compiled_frames.h"

#include <alloca.h>
#include <stdalign.h>

#ifndef PADDING
#define PADDING 256
#endif

static uintptr_t plain(uintptr_t (*callback)(uintptr_t), uintptr_t argument) {
    volatile char padding[PADDING];
    padding[0] = 0;
    return callback(argument) + (uintptr_t)padding[0];
}

static uintptr_t many_pages(uintptr_t (*callback)(uintptr_t), uintptr_t argument) {
    volatile char pages[20000];
    pages[0] = 0;
    return callback(argument) + (uintptr_t)pages[0];
}

static uintptr_t variable(uintptr_t (*callback)(uintptr_t), uintptr_t argument) {
    volatile char *space = alloca(1 + argument % 512);
    space[0] = 0;
    return callback(argument) + (uintptr_t)space[0];
}

/* On x86 gcc finds this frame's CFA with an expression. */
static uintptr_t realigned(uintptr_t (*callback)(uintptr_t), uintptr_t argument) {
    alignas(64) volatile char aligned[64];
    volatile char *space = alloca(1 + argument % 512);
    aligned[0] = space[0] = 0;
    return callback(argument) + (uintptr_t)aligned[0] + (uintptr_t)space[0];
}

static uintptr_t saving(uintptr_t (*callback)(uintptr_t), uintptr_t argument) {
    static volatile uintptr_t zero;
    uintptr_t a = zero;
    uintptr_t b = zero;
    uintptr_t c = zero;
    uintptr_t d = zero;
    uintptr_t e = zero;
    double f = (double)zero;
    uintptr_t result = callback(argument);
    return ((((result ^ a) + b) ^ c) - d + e * result) + (uintptr_t)(f * (double)zero);
}

hop_function *const compiled_frames[COMPILED_FRAME_COUNT] = {plain, many_pages, variable, realigned,
                                                             saving};
