/* The index-only route, on an LLJIT that LLVM sets up and registers for by itself. */
#include "tests/adapters/orc_cases.h"

#include <llvm-c/OrcEE.h>

static LLVMOrcLLJITRef jit;
static ju_orc_index *functions;

static LLVMOrcObjectLayerRef runtime_dyld(void *unused, LLVMOrcExecutionSessionRef session,
                                          const char *triple) {
    (void)unused;
    (void)triple;
    return LLVMOrcCreateRTDyldObjectLinkingLayerWithSectionMemoryManager(session);
}

/* The state, if any, asks for RuntimeDyld instead of the default linker. */
static int create_jit(void **state) {
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    if (*state)
        LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, runtime_dyld, NULL);
    jit = lljit_new_plain(builder);
    functions = ju_orc_index_new();
    return 0;
}

static int dispose_jit(void **state) {
    (void)state;
    ju_orc_index_free(functions);
    lljit_check(LLVMOrcDisposeLLJIT(jit));
    return (int)registered_count();
}

static void *look_up(ju_orc_index *index, const char *name) {
    LLVMOrcExecutorAddress address;
    lljit_check(ju_orc_index_lookup(index, jit, &address, name));
    return (void *)(uintptr_t)address;
}

static void functions_get_names_and_clauses(void **state) {
    (void)state;
    lljit_add(jit, IR_CATCHER);
    lljit_add(jit, IR_CLEANER);
    assert_string_equal(name_at(lljit_lookup(jit, "catcher")),
                        is_accelerated() ? "" : "(not registered)");
    look_up(functions, "catcher");
    look_up(functions, "cleaner");
    check_handlers(jit);
}

/* With the accelerator both functions are in our table throughout, and indexing only names them. */
static void llvm_keeps_the_registration(void **state) {
    (void)state;
    LLVMOrcResourceTrackerRef tracker =
        lljit_add_tracked(jit, IR_CALLER("", "inner", "noinline") IR_FORWARDER("outer", "inner"));
    ju_orc_index *index = ju_orc_index_new();
    void *outer = look_up(index, "outer");
    assert_int_equal(registered_count(), is_accelerated() ? 2 : 1);
    assert_int_equal(call_and_catch(outer, throw_int, 1), CAUGHT_IN_CXX + 1);
    call_and_catch(outer, walk_and_return, 0);
    assert_string_equal(walked_names, is_accelerated() ? " outer " : "");

    lljit_check(ju_orc_index_add(index, (uintptr_t)lljit_lookup(jit, "inner"), "any name"));
    call_and_catch(outer, walk_and_return, 0);
    assert_string_equal(walked_names, "any name outer ");

    ju_orc_index_free(index);
    assert_int_equal(registered_count(), is_accelerated() ? 2 : 0);
    assert_true(system_unwinder_knows(outer));
    assert_int_equal(call_and_catch(outer, throw_int, 2), CAUGHT_IN_CXX + 2);
    lljit_remove(tracker);
    assert_false(system_unwinder_knows(outer));
}

static void repeats_data_and_native_code_add_nothing(void **state) {
    (void)state;
    lljit_add(jit, IR_CLEANER);
    void *code = look_up(functions, "cleaner");
    assert_ptr_equal(look_up(functions, "cleaner"), code);
    assert_non_null(look_up(functions, "cleanups"));
    assert_non_null(look_up(functions, "getpid"));
    assert_int_equal(registered_count(), 1);
}

static void failures_are_llvm_errors(void **state) {
    (void)state;
    LLVMOrcExecutorAddress address;
    assert_contains(lljit_message(ju_orc_index_lookup(functions, jit, &address, "absent")),
                    "absent");
    assert_contains(lljit_message(ju_orc_index_add(NULL, 0, "f")), "out of memory");
}

static void only_an_old_llvm_refuses_the_full_route(void **state) {
    (void)state;
    LLVMOrcLLJITRef adapted;
    const char *message = lljit_message(ju_orc_create_lljit(&adapted, NULL, NULL));
    assert_int_equal(strstr(message, "too old") != NULL, LLVM_VERSION_MAJOR < 16);
    if (adapted)
        lljit_check(LLVMOrcDisposeLLJIT(adapted));
}

#define ON_BOTH_LINKERS(test)                                                                      \
    cmocka_unit_test_setup_teardown(test, create_jit, dispose_jit), {                              \
        #test " with RuntimeDyld", test, create_jit, dispose_jit, &jit                             \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_LINKERS(functions_get_names_and_clauses),
        ON_BOTH_LINKERS(llvm_keeps_the_registration),
        ON_BOTH_LINKERS(repeats_data_and_native_code_add_nothing),
        ON_BOTH_LINKERS(failures_are_llvm_errors),
        cmocka_unit_test(only_an_old_llvm_refuses_the_full_route),
    };
    return cmocka_run_group_tests(tests, start_llvm, NULL);
}
