/* Ways to get from a pc to the start of its function. All run in the same two loops. */
#ifndef BENCH_LOOKUP_FINDER_H
#define BENCH_LOOKUP_FINDER_H

#include "bench/harness/population.h"

/* Returns the sum of the starts, in which a miss counts as 0. */
typedef uintptr_t bench_find_loop(const uintptr_t *pcs, size_t count);

typedef struct bench_finder {
    void (*load)(const bench_population *population);
    bench_find_loop *overlapped;
    bench_find_loop *dependent; /* each pc waits for the answer before it */
} bench_finder;

/* The one that the option find= names. Each worker links one definition. */
const bench_finder *bench_chosen_finder(void);

#define BENCH_FIND_LOOP(name, find, next_pc)                                                       \
    static uintptr_t name(const uintptr_t *pcs, size_t count) {                                    \
        uintptr_t sum = 0;                                                                         \
        for (size_t i = 0, start = 0; i < count; i++) {                                            \
            start = find(next_pc);                                                                 \
            sum += start;                                                                          \
        }                                                                                          \
        return sum;                                                                                \
    }

/* A start's top bit is 0, which neither the compiler nor the CPU knows in advance. */
#define BENCH_FINDER(name, load, find)                                                             \
    BENCH_FIND_LOOP(name##_overlapped, find, pcs[i])                                               \
    BENCH_FIND_LOOP(name##_dependent, find, pcs[i] + (start > INTPTR_MAX))                         \
    static const bench_finder name = {load, name##_overlapped, name##_dependent}

#endif
