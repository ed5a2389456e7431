/* Tests of functions that are written by hand. */
#include "tests/throw/assembler.h"

gen *assembler;
gen_arena code_arena;
static gen_function finished[16];
static size_t finished_count;

int open_assembler(void **state) {
    (void)state;
    assembler = gen_new(JU_ARCH_HOST);
    code_arena = gen_arena_new(1 << 20, 0);
    take_events();
    return 0;
}

int close_assembler(void **state) {
    (void)state;
    gen_deregister(finished, finished_count);
    finished_count = 0;
    gen_arena_free(&code_arena);
    gen_free(assembler);
    return 0;
}

gen_function finish(const char *name) {
    assert_true(finished_count < sizeof finished / sizeof finished[0]);
    return finished[finished_count++] = gen_register(assembler, &code_arena, name);
}

gen_function write_catcher(const ju_runtime *runtime, const void *type) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){0});
    size_t start = g->size;
    gen_call1(g, gen_argument(0), gen_argument(1));
    size_t end = g->size;
    gen_return_early(g, gen_result());
    ju_add_catch(g->builder, start, end, gen_handler_entry(g), type);
    gen_return(g, gen_caught());
    ju_set_runtime(g->builder, runtime);
    return finish("catcher");
}
