/* Becomes optimised IR and objects with debug info, for orc_tools_test.py. Its functions touch one
 * another, and the one that takes the time is neither the first nor the last. */
#include "guest_optimised.h"

int entry(int rounds);
int middle(int rounds);
int hot(int rounds);

static __attribute__((noinline)) int local(int rounds) {
    stir(1);
    return middle(rounds) + 1;
}

int entry(int rounds) {
    return local(rounds) + 1;
}

__attribute__((noinline)) int hot(int rounds) {
    for (int i = 0; i < rounds; i++)
        stir_twice((unsigned)i);
    return (int)sink;
}

static inline __attribute__((always_inline)) int relay(int rounds) {
    int result = hot(rounds);
    stir_twice(2);
    return result;
}

__attribute__((noinline)) int middle(int rounds) {
    return relay(rounds) & 1;
}
