/* A little JIT. It generates these two functions for the host, registers them and runs them:
 *
 *     work(fail_early):                           guard(fail_early):
 *         try {                                       try {
 *             if (fail_early) fail("in the try")          work(fail_early)
 *             call the finally                        } catch (message) {
 *             fail("in the hole")   <- a hole             return message
 *         } finally { clean_up() }                    }
 *
 * The hole keeps a late exception from running the finally a second time.
 *
 * Build it with: cc demo.c $(pkg-config --cflags --libs jitunwind) */
#include "assembler.h"

#include <jitunwind/jitunwind.h>
#include <stdio.h>

static int cleanups;

static void print_backtrace(void) {
    void *pcs[32];
    size_t count = ju_backtrace(pcs, 32);
    for (size_t i = 0; i < count; i++) {
        ju_function function;
        if (ju_lookup(ju_return_pc(pcs[i]), &function))
            printf("    #%zu %p %s+%zu\n", i, pcs[i], function.name, function.offset);
        else
            printf("    #%zu %p (native)\n", i, pcs[i]);
    }
}

static void fail(char *message) {
    printf("  throwing \"%s\" from:\n", message);
    print_backtrace();
    ju_status status = ju_throw(NULL, message, NULL);
    printf("  nothing caught it: %s\n", ju_status_text(status));
}

static void clean_up(void) {
    puts("  the finally runs");
    cleanups++;
}

/* Each instruction that moves the stack pointer or saves a register is described as it is written.
 * These frames hold nothing but the return address, and keep the stack aligned. */
static void write_prologue(assembler *a, ju_builder *builder) {
    int frame = 16 - a->pushed_by_call;
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, -frame), -frame);
    if (!a->is_x86)
        ju_emit_save(builder, asm_store(a, JU_A64_LR, a->sp, 0), JU_A64_LR, 0);
}

static void write_epilogue(assembler *a, ju_builder *builder) {
    int frame = 16 - a->pushed_by_call;
    if (!a->is_x86)
        ju_emit_restore(builder, asm_load(a, JU_A64_LR, a->sp, 0), JU_A64_LR);
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, frame), frame);
    asm_return(a);
}

static void write_work(assembler *a, ju_builder *builder) {
    write_prologue(a, builder);
    size_t try_start = a->size;
    size_t to_leave = asm_jump_if_zero(a, a->argument[0]);
    asm_constant(a, a->argument[0], "in the try");
    asm_call(a, fail);

    size_t hole_start = asm_bind(a, to_leave);
    size_t to_finally = asm_call_forward(a);
    asm_constant(a, a->argument[0], "in the hole");
    size_t try_end = asm_call(a, fail);
    write_epilogue(a, builder);

    /* The finally is a funclet: it is called, so it has a frame of its own. */
    size_t finally = asm_bind(a, to_finally);
    ju_begin_funclet(builder, finally);
    write_prologue(a, builder);
    asm_call(a, clean_up);
    write_epilogue(a, builder);

    ju_clause_id clause = ju_add_finally(builder, try_start, try_end, finally, a->size);
    ju_add_hole(builder, clause, hole_start, try_end);
}

static void write_guard(assembler *a, ju_builder *builder, const void *work) {
    write_prologue(a, builder);
    size_t try_start = a->size;
    size_t try_end = asm_call(a, work);
    asm_constant(a, a->result, NULL);

    /* A catch is jumped to with the exception in the result register, so this one only returns. */
    ju_add_catch(builder, try_start, try_end, a->size, NULL);
    write_epilogue(a, builder);
}

/* The builder keeps its first error, so registering is the one call to check. */
static void *install(assembler *a, ju_builder *builder, const char *name, ju_handle *handle) {
    size_t size;
    void *code = asm_finish(a, &size);
    if (ju_register(builder, name, code, size, handle) != JU_OK) {
        fprintf(stderr, "%s: %s\n", name, ju_error_message());
        exit(1);
    }
    printf("registered %s: %zu bytes at %p\n", name, size, code);
    return code;
}

typedef const char *guard_function(uintptr_t fail_early);

static bool run(guard_function *guard, bool fail_early, const char *expected) {
    printf("\nguard(%d):\n", fail_early);
    cleanups = 0;
    const char *caught = guard(fail_early);
    printf("  guard caught \"%s\"; finallys run: %d\n", caught ? caught : "nothing", cleanups);
    return caught && strcmp(caught, expected) == 0 && cleanups == 1;
}

int main(void) {
    assembler a = asm_open();
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_handle work_handle;
    ju_handle guard_handle;

    write_work(&a, builder);
    void *work = install(&a, builder, "work", &work_handle);
    write_guard(&a, builder, work);
    guard_function *guard = install(&a, builder, "guard", &guard_handle);
    ju_builder_free(builder);

    bool worked = run(guard, true, "in the try") && run(guard, false, "in the hole");

    ju_deregister(guard_handle);
    ju_deregister(work_handle);
    return !worked;
}
