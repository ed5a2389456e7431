/* A little JIT. It generates these two functions for the host, registers them and runs them:
 *
 *     work(leave_early):                          guard(leave_early):
 *         try {                                       try {
 *             if (!leave_early) fail("in the try")        work(leave_early)
 *             call the finally                        } catch (message) {
 *             fail("in the hole")   <- a hole             return message
 *         } finally { clean_up() }                    }
 *
 * The hole keeps a late exception from running the finally a second time. The instructions come
 * from the tests' assembler, which also describes each prologue; asmjit.cpp shows that part. */
#include "tests/support/gen.h"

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

static void write_work(gen *g) {
    gen_label leave = gen_new_label(g);
    gen_label finally = gen_new_label(g);
    gen_prologue(g, (gen_frame){.frame_pointer = true});

    size_t try_start = g->size;
    gen_jump_unless_zero(g, gen_argument(0), leave);
    gen_call1(g, gen_pointer(fail), gen_pointer("in the try"));
    gen_bind(g, leave);
    size_t hole_start = g->size;
    gen_call_label(g, finally, NULL, 0);
    gen_call1(g, gen_pointer(fail), gen_pointer("in the hole"));
    size_t try_end = g->size;
    gen_return(g, gen_const(0));

    gen_bind(g, finally);
    size_t handler = gen_funclet(g, (gen_frame){0});
    gen_call0(g, gen_pointer(clean_up));
    gen_return(g, gen_const(0));

    ju_clause_id clause = ju_add_finally(g->builder, try_start, try_end, handler, g->size);
    ju_add_hole(g->builder, clause, hole_start, try_end);
}

static void write_guard(gen *g, const void *work) {
    gen_prologue(g, (gen_frame){0});
    size_t try_start = g->size;
    gen_call1(g, gen_pointer(work), gen_argument(0));
    size_t try_end = g->size;
    gen_return_early(g, gen_const(0));

    size_t handler = gen_handler_entry(g);
    gen_return(g, gen_caught());
    ju_add_catch(g->builder, try_start, try_end, handler, NULL);
}

/* Copies the code to executable memory and registers what g->builder says about it. */
static bool install(gen *g, gen_arena *arena, const char *name, gen_function *function) {
    *function = gen_place(g, arena);
    if (ju_register(g->builder, name, function->code, function->size, &function->handle) != JU_OK) {
        fprintf(stderr, "%s: %s\n", name, ju_error_message());
        return false;
    }
    printf("registered %s: %zu bytes at %p\n", name, function->size, (void *)function->code);
    return true;
}

static bool run(gen_function guard, bool leave_early) {
    printf("\nguard(%d):\n", leave_early);
    cleanups = 0;
    const char *caught = (const char *)gen_run(guard, leave_early, 0, 0);
    printf("  guard caught \"%s\"; finallys run: %d\n", caught ? caught : "nothing", cleanups);
    return caught && cleanups == 1;
}

int main(void) {
    gen_arena arena = gen_arena_new(1 << 16, 0);
    gen *g = gen_new(JU_ARCH_HOST);
    gen_function work;
    gen_function guard;

    write_work(g);
    if (!install(g, &arena, "work", &work))
        return 1;
    write_guard(g, work.code);
    if (!install(g, &arena, "guard", &guard))
        return 1;
    gen_free(g);

    bool worked = run(guard, false) && run(guard, true);

    ju_deregister(guard.handle);
    ju_deregister(work.handle);
    gen_arena_free(&arena);
    return !worked;
}
