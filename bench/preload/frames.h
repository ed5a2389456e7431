// Compiled C++ functions that call each other along a path, at whose end one throws.
#ifndef BENCH_PRELOAD_FRAMES_H
#define BENCH_PRELOAD_FRAMES_H

#include <cstddef>

// Each function calls the next on the path, or throws if that is null.
struct hop {
    size_t (*call)(const hop *rest, size_t *destructors_run);
};

struct path_error {
    const hop *end;
};

// Gives `*count` distinct functions, which each have one destructor or none.
extern "C" __attribute__((visibility("default"))) const hop *bench_frames(bool with_destructors,
                                                                          size_t *count);

#endif
