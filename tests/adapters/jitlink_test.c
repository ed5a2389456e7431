/* ju::JITLinkPlugin in real LLJITs. Every test ends by checking that disposal left nothing. */
#include "tests/adapters/jitlink.h"
#include "tests/adapters/route_cases.h"

/* Under AddressSanitizer, the allocator in LLVM's headers poisons the slabs that jitlink_add_stub
 * makes it allocate. libLLVM is built without the sanitizer, and uses them without unpoisoning. */
const char *__asan_default_options(void);
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "allow_user_poisoning=0";
}

static void open_jit(jitlink_setup setup) {
    use_jit(jitlink_new(setup));
}

/* The state holds the setup. */
static int create_jit(void **state) {
    open_jit((jitlink_setup)(uintptr_t)*state);
    return 0;
}

static ju_function function_named(const char *name) {
    ju_function function = {0};
    while (ju_lookup_next(function.start + function.size, &function))
        if (strcmp(function.name, name) == 0)
            return function;
    fail_msg("no function is called %s", name);
    return function;
}

/* No relocation refers to the function, and it has no FDE that would. */
static void a_local_function_without_an_fde_keeps_its_name(void **state) {
    (void)state;
    lljit_add(jit,
              IR_CALLER("internal", "quiet", "nounwind noinline") IR_FORWARDER("loud", "quiet"));
    call_and_catch(lljit_lookup(jit, "loud"), walk_and_return, 0);
    assert_string_equal(walked_names, "quiet ");
}

static void assert_is_stub(const char *name) {
    ju_function stub = function_named(name);
    assert_int_equal(stub.kind, JU_FUNCTION_TRAMPOLINE);
    assert_true(system_unwinder_knows((void *)stub.start));
}

static void stubs_are_named_trampolines(void **state) {
    (void)state;
    lljit_add(jit, IR_CALLER("", "callee", ""));
    jitlink_add_stub(jit, "detour", "callee");
    lljit_add(jit, IR_DECLARE("detour") IR_FORWARDER("outer", "detour"));
    assert_int_equal(call_and_catch(lljit_lookup(jit, "outer"), walk_and_return, 0), 2);
    assert_string_equal(walked_names, "callee outer ");
    assert_is_stub("detour");
    assert_is_stub("detour@plt");
}

static void lazy_functions_appear_when_first_called(void **state) {
    (void)state;
    jitlink_add_lazily(jit, lljit_parse(IR_CALLER("", "inner", "") IR_FORWARDER("outer", "inner")
                                            IR_CALLER("", "unused", "")));
    caller *outer = lljit_lookup(jit, "outer");
    assert_int_equal(count_functions(), 0);
    assert_int_equal(call_and_catch(outer, throw_int, 4), CAUGHT_IN_CXX + 4);
    assert_int_equal(call_and_catch(outer, walk_and_return, 0), 2);
    assert_string_equal(walked_names, "inner outer ");
    assert_int_equal(count_functions(), 2);
}

static void a_weak_duplicate_is_dropped(void **state) {
    (void)state;
#define IR_WEAK "$weak = comdat any\n" IR_CALLER("linkonce_odr", "weak", "noinline comdat")
    lljit_add(jit, IR_WEAK IR_FORWARDER("a", "weak"));
    lljit_add(jit, IR_WEAK IR_FORWARDER("b", "weak"));
    lljit_lookup(jit, "a");
    call_and_catch(lljit_lookup(jit, "b"), walk_and_return, 0);
    assert_string_equal(walked_names, "weak b ");
    assert_int_equal(count_functions(), 3);
}

static void functions_follow_a_transfer_to_another_tracker(void **state) {
    (void)state;
    LLVMOrcResourceTrackerRef from = lljit_add_tracked(jit, IR_CALLER("", "a", ""));
    LLVMOrcResourceTrackerRef to = lljit_add_tracked(jit, IR_CALLER("", "b", ""));
    void *a = lljit_lookup(jit, "a");
    lljit_lookup(jit, "b");
    LLVMOrcResourceTrackerTransferTo(from, to);
    lljit_remove(from);
    assert_int_equal(call_and_catch(a, throw_int, 1), CAUGHT_IN_CXX + 1);
    assert_int_equal(count_functions(), 2);
    lljit_remove(to);
    assert_int_equal(registered_count(), 0);
}

/* After the last two stages the functions were registered already. */
static void a_link_that_fails_late_leaves_nothing(void **state) {
    (void)state;
    for (jitlink_stage stage = 0; stage <= JITLINK_AFTER_EMITTING; stage++) {
        jitlink_fail_once(jit, stage);
        LLVMOrcResourceTrackerRef tracker = lljit_add_tracked(jit, IR_CALLER("", "f", ""));
        assert_lookup_fails("f", "sabotage");
        assert_int_equal(registered_count(), 0);
        lljit_remove(tracker);
    }
    handlers_run_and_are_clauses(state);
}

/* LLVM links the callees on its own threads, and all of them before the caller is ready. */
static void llvms_threads_link_at_once(void **state) {
    (void)state;
    enum { MODULES = 16 };
    lljit_add(jit, IR_CALLER("", "f0", ""));
    for (int i = 1; i < MODULES; i++) {
        char ir[512];
        snprintf(ir, sizeof ir,
                 "declare i64 @f%d(ptr, i64)\ndefine i64 @f%d(ptr %%n, i64 %%x) {\n"
                 "%%r = call i64 @f%d(ptr %%n, i64 %%x)\n%%s = add i64 %%r, 1\nret i64 %%s\n}",
                 i - 1, i, i - 1);
        lljit_add(jit, ir);
    }
    caller *last = lljit_lookup(jit, "f15");
    /* LLVM 19 can return a function while another thread is still linking a callee. */
    for (int i = 0; i < MODULES; i++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", i);
        assert_string_equal(name_at(lljit_lookup(jit, name)), name);
    }
    assert_int_equal(count_functions(), MODULES);
    assert_int_equal(call_and_catch(last, throw_int, 3), CAUGHT_IN_CXX + 3);
}

static void code_for_another_process_is_refused(void **state) {
    (void)state;
    lljit_add(jit, IR_CALLER("", "f", ""));
    assert_lookup_fails("f", "another process");
}

#define WITH(setup, test) {#test " with " #setup, test, create_jit, dispose_jit, (void *)(setup)}
#define WITH_JIT(test) WITH(JITLINK_DEFAULT, test)
#define WITH_ANY_REGISTRATION(test)                                                                \
    WITH_JIT(test), WITH(JITLINK_LLVM_LAST, test), WITH(JITLINK_ALONE, test)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_JIT(functions_of_several_modules_have_names),
        WITH_ANY_REGISTRATION(handlers_run_and_are_clauses),
        WITH_ANY_REGISTRATION(nobody_else_registers),
        WITH_ANY_REGISTRATION(a_tracker_withdraws_its_own_functions),
        WITH(JITLINK_SLABS, a_tracker_withdraws_its_own_functions),
        WITH_JIT(small_position_independent_objects_work_too),
        WITH_JIT(sections_of_one_name_are_told_apart),
        WITH_JIT(modules_that_need_each_other_link),
        WITH_JIT(a_function_without_an_fde_is_named_and_ends_a_walk),
        WITH_JIT(a_local_function_without_an_fde_keeps_its_name),
        WITH_JIT(stubs_are_named_trampolines),
        WITH_JIT(lazy_functions_appear_when_first_called),
        WITH_JIT(a_weak_duplicate_is_dropped),
        WITH_JIT(functions_follow_a_transfer_to_another_tracker),
        WITH_JIT(a_failed_link_registers_nothing),
        WITH_JIT(a_link_that_fails_late_leaves_nothing),
        WITH(JITLINK_SLABS, a_refused_registration_fails_the_lookup),
        WITH_JIT(several_threads_compile_at_once),
        WITH(JITLINK_THREADS, llvms_threads_link_at_once),
        WITH(JITLINK_OTHER_PROCESS, code_for_another_process_is_refused),
    };
    return cmocka_run_group_tests(tests, start_llvm, NULL);
}
