/* A second source file for guest_optimised.c, whose functions are always inlined. */
#ifndef JU_TESTS_ADAPTERS_GUEST_OPTIMISED_H
#define JU_TESTS_ADAPTERS_GUEST_OPTIMISED_H

static volatile unsigned sink;

static inline __attribute__((always_inline)) void stir(unsigned value) {
    sink = sink * 31 + value;
}

static inline __attribute__((always_inline)) void stir_twice(unsigned value) {
    stir(value);
    if (__builtin_expect(sink == 12345, 0))
        sink = value / 3;
    stir(value + 1);
}

#endif
