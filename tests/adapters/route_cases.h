/* The tests that hold for both ways to register whole objects: the adapter's LLJIT and the JITLink
 * plug-in. The file that includes this creates the JIT, and passes it to use_jit. */
#ifndef JU_TESTS_ADAPTERS_ROUTE_CASES_H
#define JU_TESTS_ADAPTERS_ROUTE_CASES_H

#include "tests/adapters/orc_cases.h"

#include <inttypes.h>
#include <pthread.h>

static LLVMOrcLLJITRef jit;
static char reported[1024]; /* the session's first error */

static void keep_report(void *unused, LLVMErrorRef error) {
    (void)unused;
    const char *message = lljit_message(error);
    if (!reported[0])
        snprintf(reported, sizeof reported, "%s", message);
}

static void use_jit(LLVMOrcLLJITRef created) {
    jit = created;
    reported[0] = 0;
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), keep_report,
                                            NULL);
}

/* Stubs are not counted, since only JITLink's are registered. */
static size_t count_functions(void) {
    size_t count = 0;
    ju_function function = {0};
    while (ju_lookup_next(function.start + function.size, &function))
        count += function.kind != JU_FUNCTION_TRAMPOLINE;
    return count;
}

static int dispose_jit(void **state) {
    (void)state;
    lljit_check(LLVMOrcDisposeLLJIT(jit));
    return (int)registered_count();
}

static void assert_lookup_fails(const char *name, const char *cause) {
    LLVMOrcExecutorAddress address;
    reported[0] = 0;
    assert_string_not_equal(lljit_message(LLVMOrcLLJITLookup(jit, &address, name)), "");
    assert_contains(reported, cause);
}

static void add_compiled(const char *ir) {
    LLVMOrcReleaseResourceTracker(lljit_add_object(jit, lljit_compile(ir)));
}

static void functions_of_several_modules_have_names(void **state) {
    (void)state;
    lljit_add(jit, IR_DECLARE("middle") IR_FORWARDER("outer", "middle"));
    lljit_add(jit, IR_CALLER("internal", "\"in \\22side\\22\"", "noinline")
                       IR_FORWARDER("middle", "\"in \\22side\\22\""));
    caller *outer = lljit_lookup(jit, "outer");
    assert_int_equal(count_functions(), 3);
    assert_int_equal(call_and_catch(outer, walk_and_return, 10), 13);
    assert_string_equal(walked_names, "in \"side\" middle outer ");
    assert_int_equal(call_and_catch(outer, throw_int, 10), CAUGHT_IN_CXX + 10);
}

static void handlers_run_and_are_clauses(void **state) {
    (void)state;
    lljit_add(jit, IR_CATCHER);
    lljit_add(jit, IR_CLEANER);
    check_handlers(jit);
}

static void small_position_independent_objects_work_too(void **state) {
    (void)state;
    add_compiled(IR_CATCHER);
    add_compiled(IR_CLEANER);
    check_handlers(jit);
}

static void nobody_else_registers(void **state) {
    (void)state;
    lljit_add(jit, IR_CALLER("", "f", ""));
    void *code = lljit_lookup(jit, "f");
    ju_function function;
    assert_true(ju_lookup(ju_exact_pc(code), &function));
    assert_true(system_unwinder_knows(code));
    assert_int_equal(ju_deregister(function.id), JU_OK);
    assert_false(system_unwinder_knows(code));
}

static void sections_of_one_name_are_told_apart(void **state) {
    (void)state;
    lljit_add(jit, "$a = comdat any\n$b = comdat any\n" /**/
              IR_CALLER("weak_odr", "a", "section \".text.same\" comdat")
                  IR_CALLER("weak_odr", "b", "section \".text.same\" comdat"));
    assert_string_equal(name_at(lljit_lookup(jit, "b")), "b");
    assert_string_equal(name_at(lljit_lookup(jit, "a")), "a");
}

static void modules_that_need_each_other_link(void **state) {
    (void)state;
    lljit_add(jit, IR_DECLARE("b1") IR_FORWARDER("a1", "b1") IR_CALLER("", "a2", ""));
    lljit_add(jit, IR_DECLARE("a2") IR_FORWARDER("b1", "a2"));
    assert_int_equal(call_and_catch(lljit_lookup(jit, "a1"), walk_and_return, 0), 3);
    assert_string_equal(walked_names, "a2 b1 a1 ");
}

#define IR_NOUNWIND IR_CALLER("", "quiet", "nounwind noinline") IR_FORWARDER("loud", "quiet")

static void a_function_without_an_fde_is_named_and_ends_a_walk(void **state) {
    (void)state;
    add_compiled(IR_NOUNWIND);
    call_and_catch(lljit_lookup(jit, "loud"), walk_and_return, 0);
    assert_string_equal(walked_names, "quiet ");
}

static void a_tracker_withdraws_its_own_functions(void **state) {
    (void)state;
    lljit_add(jit, IR_CALLER("", "stays", ""));
    void *stays = lljit_lookup(jit, "stays");
    for (int round = 0; round < 3; round++) {
        LLVMOrcResourceTrackerRef tracker =
            lljit_add_tracked(jit, IR_DECLARE("stays") IR_FORWARDER("goes", "stays"));
        void *goes = lljit_lookup(jit, "goes");
        assert_string_equal(name_at(goes), "goes");
        assert_int_equal(call_and_catch(goes, throw_int, 1), CAUGHT_IN_CXX + 1);
        lljit_remove(tracker);
        assert_int_equal(registered_count(), 1);
        assert_false(system_unwinder_knows(goes));
    }
    assert_int_equal(call_and_catch(stays, throw_int, 2), CAUGHT_IN_CXX + 2);
}

static void a_failed_link_registers_nothing(void **state) {
    (void)state;
    LLVMOrcResourceTrackerRef tracker =
        lljit_add_tracked(jit, IR_DECLARE("missing") IR_FORWARDER("broken", "missing"));
    assert_lookup_fails("broken", "missing");
    assert_int_equal(registered_count(), 0);
    lljit_remove(tracker);
    handlers_run_and_are_clauses(state);
}

static void a_refused_registration_fails_the_lookup(void **state) {
    (void)state;
    LLVMOrcResourceTrackerRef tracker = lljit_add_tracked(jit, IR_CALLER("", "f", ""));
    void *code = lljit_lookup(jit, "f");
    lljit_remove(tracker);
    ju_handle squatter;
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    assert_int_equal(ju_register(builder, "squatter", code, 1, &squatter), JU_OK);
    ju_builder_free(builder);

    lljit_add(jit, IR_CALLER("", "g", ""));
    assert_lookup_fails("g", "overlaps \"squatter\"");
    ju_deregister(squatter);
}

enum { THREADS = 4, ROUNDS = 12 };

/* Counts the rounds in which all was right. LLVM-C's LLJIT has one target machine for all threads,
 * so each compiles with its own, and they link at the same time. */
static void *compile_link_and_remove(void *counter) {
    for (int round = 0; round < ROUNDS; round++) {
        char name[64], ir[512];
        snprintf(name, sizeof name, "f%" PRIxPTR "_%d", (uintptr_t)counter, round);
        const char *pattern = IR_DECLARE("cleaner") IR_FORWARDER("NAME", "cleaner");
        const char *gap = strstr(pattern, "NAME");
        snprintf(ir, sizeof ir, "%.*s%s%s", (int)(gap - pattern), pattern, name, gap + 4);
        LLVMOrcResourceTrackerRef tracker = lljit_add_object(jit, lljit_compile(ir));
        void *code = lljit_lookup(jit, name);
        *(int *)counter += strcmp(name_at(code), name) == 0 &&
                           call_and_catch(code, throw_int, 3) == CAUGHT_IN_CXX + 3;
        if (round % 2)
            lljit_remove(tracker);
        else
            LLVMOrcReleaseResourceTracker(tracker);
    }
    return NULL;
}

static void several_threads_compile_at_once(void **state) {
    (void)state;
    lljit_add(jit, IR_CLEANER);
    /* In any LLJIT of LLVM 19, a lookup can return while another thread still links a callee. */
    if (LLVM_VERSION_MAJOR == 19)
        lljit_lookup(jit, "cleaner");
    pthread_t threads[THREADS];
    int right[THREADS] = {0};
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compile_link_and_remove, &right[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(right[i], ROUNDS);
    assert_int_equal(*(uint64_t *)lljit_lookup(jit, "cleanups"), THREADS * ROUNDS);
    assert_int_equal(count_functions(), 1 + THREADS * ROUNDS / 2);
}

#endif
