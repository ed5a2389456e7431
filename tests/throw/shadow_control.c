/* The control for shadow_runner.c. Without -fcf-protection, this jump pops no shadow stack. */
#include "tests/support/shadow.h"

static void *place[5];

static __attribute__((noinline)) void jump(void) {
    __builtin_longjmp(place, 1);
}

static void drop_a_frame(void) {
    if (!__builtin_setjmp(place))
        jump();
}

int main(void) {
    void (*volatile not_inlined)(void) = drop_a_frame;
    shadow_next_call((uintptr_t)not_inlined);
    not_inlined();
    return 0;
}
