#include "tests/throw/harness.h"

enum { FRAME_SETS = 6 };

gen *assembler;
gen_arena code_arena;
static gen_function finished[16];
static size_t finished_count;

void check_program(program_options options, const char *text, const char *events) {
    unsigned sets = shadow_runner_is_present() ? 1 : FRAME_SETS;
    for (options.seed = 0; options.seed < sets; options.seed++)
        assert_string_equal(run_program(text, &options), events);
}

void check_every_path(const char *text, const char *events) {
    run_model(parse_program(text));
    assert_string_equal(take_events(), events);
    for (throw_path path = BY_DISPATCHER; path <= BY_ANY; path++)
        check_program(
            (program_options){.path = path, .runtime.raise = cxx_raise, .may_run_twice = true},
            text, events);
}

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
