/* The program that perf_test.py profiles. Its argument names a scenario. It prints its pid, the
 * tools that are on and their status. */
#include "jitunwind/tools.h"
#include "tests/support/gen.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static gen_arena arena;
static gen *g;
static bool pads;

/* Counts its argument down, on line + 1. */
static void write_loop(uint32_t line) {
    gen_label again = gen_new_label(g);
    ju_set_source_file(g->builder, "script.toy");
    ju_add_line(g->builder, 0, line);
    gen_prologue(g, (gen_frame){.size = 96, .saved = GEN_ALL});
    gen_fill_saved(g, 0);
    gen_move(g, gen_saved(0), gen_argument(0));
    ju_add_line(g->builder, gen_bind(g, again), line + 1);
    gen_add(g, gen_saved(0), gen_saved(0), -1);
    gen_jump_unless_zero(g, gen_saved(0), again);
    gen_return(g, gen_const(0));
}

static void write_call(gen_function callee) {
    gen_prologue(g, (gen_frame){.size = 208, .saved = GEN_ALL});
    gen_fill_saved(g, 0);
    gen_call1(g, gen_pointer(callee.code), gen_argument(0));
    gen_return(g, gen_result());
}

static gen_function finish(const char *name) {
    size_t padding = pads ? ju_perf_padding(g->builder) : 0;
    gen_function function = gen_register(g, &arena, name);
    gen_arena_take(&arena, padding);
    return function;
}

static void keep_busy(gen_function function) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 16; clock() < end;)
        gen_run(function, 1000000, 0, 0);
}

static void three(void) {
    write_loop(10);
    write_call(finish("inner"));
    write_call(finish("middle"));
    keep_busy(finish("outer"));
}

static void packed(void) {
    pads = false;
    three();
}

/* Each function ends where the one before it begins. */
static void packed_downwards(void) {
    uint8_t *end = (uint8_t *)gen_arena_take(&arena, 4096) + 4096;
    gen_function functions[2];
    for (size_t i = 0; i < 2; i++) {
        write_loop(10);
        gen_link(g);
        arena.used = (size_t)(end - arena.start) - g->size;
        functions[i] = gen_register(g, &arena, i ? "lower" : "upper");
        end = functions[i].code;
    }
    keep_busy(functions[0]);
    keep_busy(functions[1]);
}

static void funclet(void) {
    write_loop(10);
    gen_function inner = finish("inner");
    gen_label handler = gen_new_label(g);
    gen_prologue(g, (gen_frame){.size = 64, .saved = GEN_ALL});
    gen_fill_saved(g, 0);
    gen_call_label(g, handler, (gen_operand[]){gen_argument(0)}, 1);
    gen_return(g, gen_result());
    gen_bind(g, handler);
    gen_funclet(g, (gen_frame){.size = 160});
    gen_call1(g, gen_pointer(inner.code), gen_argument(0));
    gen_return(g, gen_result());
    keep_busy(finish("whole"));
}

/* "first" runs, moves and runs again; then "second" runs where it was. */
static void reuse(void) {
    size_t used = arena.used;
    write_loop(10);
    gen_function first = finish("first");
    keep_busy(first);
    uint8_t *place = gen_arena_take(&arena, first.size);
    gen_write_code(place, first.code, first.size);
    ju_move(first.handle, place);
    first.code = place;
    keep_busy(first);
    arena.used = used;
    write_loop(20);
    keep_busy(finish("second"));
}

static void odd_names(void) {
    write_loop(10);
    keep_busy(finish("two\nlines \"caf\xc3\xa9\""));
    write_loop(10);
    keep_busy(finish("f"));
}

/* Registers two batches with three functions, which are never run. One batch then moves and goes.
 */
static void counted(void) {
    enum { SIZE = 64 };
    const char *code = gen_arena_take(&arena, 8 * (size_t)SIZE);
    ju_handle single;
    ju_batch *batch = ju_batch_new(0);
    ju_batch_add(batch, g->builder, "one", code, SIZE);
    ju_batch_add(batch, g->builder, "two", code + SIZE, SIZE);
    if (ju_register_batch(batch, NULL) ||
        ju_register(g->builder, "three", code + 2 * (size_t)SIZE, SIZE, &single) ||
        ju_move(single, code + 4 * (size_t)SIZE) || ju_deregister(single))
        abort();
    ju_batch_free(batch);
}

static void no_code(void) {}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"three", three},     {"packed", packed},   {"packed_downwards", packed_downwards},
        {"funclet", funclet}, {"reuse", reuse},     {"odd_names", odd_names},
        {"no_code", no_code}, {"counted", counted},
    };
    arena = gen_arena_new(1 << 20, 0);
    arena.alignment = 1;
    pads = true;
    g = gen_new(JU_ARCH_HOST);
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            printf("%d\n%u\n%s\n", (int)getpid(), ju_enabled_tools(),
                   ju_tools_status() ? ju_error_message() : "fine");
            return 0;
        }
    }
    return 2;
}
