/* Whole functions that many programs need. */
#include "tests/support/gen.h"

#include <stdio.h>

enum { FILL_BASE = 0x5a5a00 };

gen_frame gen_random_frame(gen_random *random, size_t size) {
    gen_frame frame = {.size = size + 16 * (size_t)gen_random_below(random, 24)};
    frame.frame_pointer = gen_random_one_in(random, 2);
    frame.saved = (unsigned)gen_random_next(random);
    frame.saved_float = gen_random_one_in(random, 2) ? (unsigned)gen_random_next(random) : 0;
    frame.signing = (gen_signing)gen_random_below(random, 3);
    return frame;
}

void gen_fill_saved(gen *g, uint64_t base) {
    for (unsigned i = 0; i < 32; i++) {
        if (g->frame.saved >> i & 1)
            gen_move(g, gen_saved(i), gen_const(base + i));
        if (g->frame.saved_float >> i & 1)
            gen_move(g, gen_float(i), gen_const(base + 32 + i));
    }
}

/* Calls `next` with both arguments or, without one, the callback. */
static size_t write_link(gen *g, gen_frame frame, const void *next) {
    gen_prologue(g, frame);
    gen_fill_saved(g, FILL_BASE);
    if (next)
        gen_call2(g, gen_pointer(next), gen_argument(0), gen_argument(1));
    else
        gen_call1(g, gen_argument(0), gen_argument(1));
    size_t after_call = g->size;
    gen_return(g, gen_result());
    return after_call;
}

size_t gen_write_caller(gen *g, gen_frame frame) {
    return write_link(g, frame, NULL);
}

gen_function gen_caller_with(gen_arena *arena, const char *name, gen_frame frame) {
    gen *g = gen_new(JU_ARCH_HOST);
    gen_write_caller(g, frame);
    gen_function function = gen_register(g, arena, name);
    gen_free(g);
    return function;
}

gen_function gen_caller(gen_arena *arena, const char *name, size_t size) {
    return gen_caller_with(arena, name, (gen_frame){.size = size});
}

void gen_chain(gen_arena *arena, const char *name, gen_function *functions, size_t count) {
    gen *g = gen_new(JU_ARCH_HOST);
    gen_random random = {count};
    const void *next = NULL;
    for (size_t i = count; i-- > 0;) {
        gen_frame frame = gen_random_frame(&random, 0);
        frame.signing = GEN_UNSIGNED; /* not every tool that walks a chain can strip a signature */
        write_link(g, frame, next);

        char numbered[128];
        snprintf(numbered, sizeof numbered, "%s%zu", name, i);
        functions[i] = gen_register(g, arena, numbered);
        next = functions[i].code;
    }
    gen_free(g);
}
