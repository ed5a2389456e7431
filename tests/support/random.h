/* Seeded random numbers (SplitMix64), the same on every host. Any seed will do. */
#ifndef JU_TESTS_SUPPORT_RANDOM_H
#define JU_TESTS_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct gen_random {
    uint64_t state;
} gen_random;

static inline uint64_t gen_random_next(gen_random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* In [0, limit). */
static inline uint32_t gen_random_below(gen_random *random, uint32_t limit) {
    return (uint32_t)((gen_random_next(random) >> 32) * limit >> 32);
}

static inline bool gen_random_one_in(gen_random *random, uint32_t odds) {
    return gen_random_below(random, odds) == 0;
}

#endif
