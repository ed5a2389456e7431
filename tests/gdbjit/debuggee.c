/* The program that debuggers_test.py drives. Its argument names a scenario. Each calls checkpoint()
 * where there is something to see. */
#include "jitunwind/memory.h"
#include "jitunwind/source.h"
#include "jitunwind/tools.h"
#include "tests/support/gen.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* libgcc installs no header for it. */
void __register_frame(void *table);

/* Where other_jit.c is linked in. */
__attribute__((weak)) void *other_jit_compile(void *callback);

static gen_arena arena;
static gen *g;
static volatile int checkpoints;

static __attribute__((noinline)) uintptr_t checkpoint(uintptr_t value) {
    checkpoints++;
    return value;
}

/* Only a debugger sees them differ. */
static uintptr_t (*volatile stop)(uintptr_t) = checkpoint;

static void require(bool condition) {
    if (!condition) {
        fprintf(stderr, "the debuggee failed: %s\n", ju_error_message());
        exit(1);
    }
}

/* Calls `next` from line + 2. It has no frame pointer, and only its rules say how deep it is. */
static void write_function(uintptr_t next, const char *file, uint32_t line) {
    ju_set_source_file(g->builder, file);
    ju_add_line(g->builder, 0, line);
    gen_prologue(g, (gen_frame){.size = 208, .saved = GEN_ALL});
    ju_add_line(g->builder, g->size, line + 1);
    gen_fill_saved(g, 0);
    gen_push(g);
    ju_add_line(g->builder, g->size, line + 2);
    gen_call1(g, gen_const(next), gen_argument(0));
    ju_add_line(g->builder, g->size, line + 3);
    gen_pop(g);
    gen_return(g, gen_result());
}

static gen_function compile(const char *name, uintptr_t next, const char *file, uint32_t line) {
    write_function(next, file, line);
    return gen_register(g, &arena, name);
}

static void run(gen_function function) {
    require(gen_run(function, 42, 0, 0) == 42);
}

static gen_function innermost, between, outermost;

static void compile_three(uintptr_t last) {
    innermost = compile("inner", last, "library.toy", 10);
    between = compile("middle", (uintptr_t)innermost.code, "script.toy", 20);
    outermost = compile("outer", (uintptr_t)between.code, "script.toy", 30);
}

static void three(void) {
    compile_three((uintptr_t)checkpoint);
    run(outermost);
}

/* A function leaves an image that others stay in, and another takes its address. */
static void removal(void) {
    compile_three((uintptr_t)checkpoint);
    gen_function spare = compile("spare", (uintptr_t)checkpoint, "script.toy", 40);
    run(outermost);
    require(ju_deregister(between.handle) == JU_OK);
    run(spare);
    arena.used = (size_t)(between.code - arena.start);
    compile("successor", (uintptr_t)innermost.code, "script.toy", 50);
    run(outermost);
}

/* The only function goes with a breakpoint in it, and other bytes take its place. */
static void replacement(void) {
    size_t used = arena.used;
    gen_function first = compile("inner", (uintptr_t)checkpoint, "library.toy", 10);
    run(first);
    require(ju_deregister(first.handle) == JU_OK);
    arena.used = used;
    for (int i = 0; i < 100; i++)
        gen_nop(g);
    write_function((uintptr_t)checkpoint, "script.toy", 50);
    size_t size = g->size;
    void *expected = memcpy(malloc(size), g->code, size);
    gen_function second = gen_register(g, &arena, "successor");
    require(memcmp(second.code, expected, size) == 0);
    free(expected);
    run(second);
}

static void move(void) {
    compile_three((uintptr_t)checkpoint);
    uint8_t *place = (uint8_t *)gen_arena_take(&arena, 100000) + 50000;
    gen_write_code(place, outermost.code, outermost.size);
    require(ju_move(outermost.handle, place) == JU_OK);
    outermost.code = place;
    run(outermost);
}

static void fragments(void) {
    gen_label funclet = gen_new_label(g);
    ju_set_source_file(g->builder, "script.toy");
    ju_add_line(g->builder, 0, 5);
    gen_prologue(g, (gen_frame){.size = 64});
    gen_call_label(g, funclet, (gen_operand[]){gen_argument(0)}, 1);
    gen_return(g, gen_result());
    ju_add_line(g->builder, gen_bind(g, funclet), 9);
    gen_funclet(g, (gen_frame){.size = 32});
    gen_call1(g, gen_pointer(checkpoint), gen_argument(0));
    gen_return(g, gen_result());
    run(gen_register(g, &arena, "whole"));
}

static void locate(const char *file, uint32_t line, ju_inline_site site) {
    ju_add_location(g->builder, g->size,
                    &(ju_source_location){.file = file, .line = line, .column = 7, .site = site});
    gen_nop(g);
}

/* Calls checkpoint from `leaf`, which is inlined in `helper`, whose code is in two pieces. Then
 * calls it again from a second, direct copy of `leaf`. */
static gen_function compile_with_inlining(const char *name, const char *leaf, uint32_t line) {
    ju_set_source_file(g->builder, "script.toy");
    ju_inline_site helper = ju_add_inlined_call(
        g->builder, "helper", NULL, &(ju_source_location){.line = line + 2, .column = 3});
    ju_inline_site nested = ju_add_inlined_call(
        g->builder, leaf, NULL,
        &(ju_source_location){.file = "helper.toy", .line = 12, .column = 5, .site = helper});
    ju_inline_site direct =
        ju_add_inlined_call(g->builder, leaf, NULL, &(ju_source_location){.line = line + 4});
    locate(NULL, line, 0);
    gen_prologue(g, (gen_frame){.size = 208, .saved = GEN_ALL});
    locate(NULL, line + 1, 0);
    locate("helper.toy", 10, helper);
    locate(NULL, line + 3, 0);
    locate("helper.toy", 11, helper);
    for (ju_inline_site site = nested; site <= direct; site++) {
        locate("leaf.toy", 20, site);
        locate("leaf.toy", 21, site);
        gen_call1(g, gen_pointer(checkpoint), gen_argument(0));
        locate(NULL, line + 3, 0);
    }
    gen_return(g, gen_result());
    return gen_register(g, &arena, name);
}

static void inlining(void) {
    run(compile_with_inlining("host", "leaf", 30));
}

/* The first function of a compilation unit is erased, and the second stays. */
static void inlining_removed(void) {
    ju_handle gone = compile_with_inlining("gone", "lost", 50).handle;
    gen_function stays = compile_with_inlining("host", "leaf", 30);
    require(ju_deregister(gone) == JU_OK);
    run(stays);
}

static void odd_name(void) {
    run(compile("two\nlines \"caf\xc3\xa9\"", (uintptr_t)checkpoint, "my script.toy", 1));
}

static void name_only(void) {
    write_function((uintptr_t)checkpoint, NULL, 1);
    ju_builder_reset(g->builder);
    ju_set_no_rules(g->builder);
    run(gen_register(g, &arena, "opaque"));
}

/* Registers a function as an unmodified JIT does, in a gap between two of ours. */
static void foreign(void) {
    ju_encoder *encoder = ju_encoder_new();
    compile("below", (uintptr_t)checkpoint, "script.toy", 10);
    write_function((uintptr_t)checkpoint, NULL, 1);
    gen_function function = gen_place(g, &arena);
    require(ju_encode(encoder, g->builder, (uintptr_t)function.code, function.size) == JU_OK);
    ju_builder_reset(g->builder);
    compile("above", (uintptr_t)checkpoint, "script.toy", 20);
    __register_frame((void *)(uintptr_t)ju_encoder_section(encoder).bytes);
    run(function);
}

/* Many functions, of which the newest calls the oldest. */
static void many(void) {
    enum { COUNT = 300 };
    gen_function oldest = compile("oldest", (uintptr_t)checkpoint, "script.toy", 1);
    for (uint32_t i = 1; i < COUNT; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%u", i);
        compile(name, (uintptr_t)checkpoint, "script.toy", 10 * i);
    }
    run(compile("newest", (uintptr_t)oldest.code, "script.toy", 10 * COUNT));
}

static uintptr_t wait_for_input_to_end(uintptr_t value) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Yama otherwise admits only ancestors */
    puts("waiting");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return value;
}

static void wait_inside(void) {
    compile_three((uintptr_t)wait_for_input_to_end);
    run(outermost);
}

/* The allocator runs under the library's lock. */
static bool stops_in_allocator;

static void *allocate(void *context, size_t size, size_t alignment) {
    (void)context;
    if (stops_in_allocator)
        stop(0);
    stops_in_allocator = false;
    return aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

static void release(void *context, void *memory, size_t size) {
    (void)context;
    (void)size;
    free(memory);
}

static void locked(void) {
    write_function((uintptr_t)checkpoint, "library.toy", 10);
    gen_function function = gen_place(g, &arena);
    stops_in_allocator = true;
    require(ju_register(g->builder, "inner", function.code, function.size, NULL) == JU_OK);
    run(function);
}

static void call_into(void *(*compile_other)(void *callback)) {
    require(compile_other != NULL);
    run(compile("outer", (uintptr_t)compile_other((void *)(uintptr_t)checkpoint), "script.toy",
                30));
}

/* Our function calls one of another JIT's. */
static void two_jits(void) {
    call_into(other_jit_compile);
}

static void plugin_jit(void) {
    void *plugin = dlopen("./libother_jit_plugin.so", RTLD_NOW);
    require(plugin != NULL);
    call_into((void *(*)(void *))(uintptr_t)dlsym(plugin, "other_jit_compile"));
}

/* Registers a function before its code is there, and later patches it. A debugger has a breakpoint
 * in it throughout, and deletes that at the checkpoint. */
static void write_late(bool brackets) {
    uint8_t wanted[2][512] = {{0}};
    size_t size = sizeof wanted[0];
    uint8_t *code = gen_arena_take(&arena, size);
    memset(code, 0x55, size);
    for (uintptr_t version = 0; version < 2; version++) {
        ju_set_source_file(g->builder, "late.toy");
        gen_prologue(g, (gen_frame){.size = 16});
        ju_add_line(g->builder, 0, 1);
        ju_add_line(g->builder, g->size, 2);
        for (uintptr_t i = 0; i < version; i++)
            gen_move(g, gen_slot(0), gen_argument(0));
        gen_return(g, gen_const(42));
        gen_link(g);
        memcpy(wanted[version], g->code, g->size);
        require(!brackets || ju_begin_write(code, size) == JU_OK);
        require(version || ju_register(g->builder, "late", code, size, NULL) == JU_OK);
        gen_write_code(code, wanted[version], size);
        require(!brackets || ju_end_write(code, size) == JU_OK);
        gen_reset(g);
        if (brackets)
            run((gen_function){.code = code});
    }
    stop(0);
    puts(memcmp(code, wanted[1], size) ? "damaged" : "intact");
}

static void bracketed(void) {
    write_late(true);
}

static void unbracketed(void) {
    write_late(false);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        {"three", three},
        {"bracketed", bracketed},
        {"unbracketed", unbracketed},
        {"removal", removal},
        {"replacement", replacement},
        {"move", move},
        {"fragments", fragments},
        {"odd_name", odd_name},
        {"foreign", foreign},
        {"many", many},
        {"wait_inside", wait_inside},
        {"locked", locked},
        {"two_jits", two_jits},
        {"plugin_jit", plugin_jit},
        {"name_only", name_only},
        {"inlining", inlining},
        {"inlining_removed", inlining_removed},
    };
    require(ju_set_allocator(&(ju_allocator){.allocate = allocate, .release = release}) == JU_OK);
    arena = gen_arena_new(1 << 22, 0);
    g = gen_new(JU_ARCH_HOST);
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run();
            require(ju_tools_status() == JU_OK);
            puts("finished");
            return 0;
        }
    }
    return 2;
}
