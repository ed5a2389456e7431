/* Exceptions on stacks that the program switches between. */
#include "tests/accel/cases.h"

#include <ucontext.h>

/* AddressSanitizer must be told of each switch, or it cannot forget the frames that are dropped. */
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void **state, const void *to,
                                                             size_t size);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void *state, void **from,
                                                              size_t *size);

static ucontext_t scheduler, fibres[2];
static size_t running;

static void finish_switch(void *state, ucontext_t *from) {
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(state, &from->uc_stack.ss_sp, &from->uc_stack.ss_size);
}

static void switch_to(ucontext_t *to, ucontext_t *from) {
    void *state = nullptr;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&state, to->uc_stack.ss_sp, to->uc_stack.ss_size);
    swapcontext(from, to);
    finish_switch(state, to);
}

static body_function *fibre_body;

static void start_fibre() {
    finish_switch(nullptr, &scheduler);
    fibre_body();
    switch_to(&scheduler, &fibres[running]);
}

/* Each fibre gives way in the middle of its exception's second pass. */
static void fibre_main() {
    struct Yield {
        ~Yield() {
            switch_to(&scheduler, &fibres[running]);
        }
    };
    catching_int([] {
        with_destructor("after the switch", [] {
            Yield yield;
            throw static_cast<int>(running);
        });
    });
}

static void make_fibre(size_t index, body_function *body) {
    static char stacks[2][1 << 18];
    getcontext(&fibres[index]);
    fibres[index].uc_stack = {stacks[index], 0, sizeof stacks[index]};
    fibre_body = body;
    makecontext(&fibres[index], start_fibre, 0);
}

static void run_fibre() {
    switch_to(&fibres[running], &scheduler);
}

CASE(fibres_interleave_their_exceptions, ours) {
    make_fibre(0, fibre_main);
    make_fibre(1, fibre_main);
    for (size_t step = 0; step < 4; step++) {
        running = step % 2;
        run_fibre();
    }
}

CASE(a_fibre_finishes_its_exception_on_another_thread, ours) {
    make_fibre(0, fibre_main);
    in_thread(run_fibre);
    run_fibre();
}

CASE(uncaught_in_a_fibre, either) {
    make_fibre(0, [] { with_destructor("thrower", throw_int); });
    catching_int(run_fibre);
}
