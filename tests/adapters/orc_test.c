/* An LLJIT from ju_orc_create_lljit. Every test ends by checking that disposal left nothing. */
#include "tests/adapters/route_cases.h"

#include <sys/mman.h>
#include <unistd.h>

static void open_jit(LLVMOrcLLJITBuilderRef builder, const ju_orc_options *options) {
    use_jit(lljit_new_adapted(builder, options));
}

static int create_jit(void **state) {
    (void)state;
    open_jit(NULL, NULL);
    return 0;
}

static void position_independent_modules_find_their_personality(void **state) {
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(
        builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(lljit_small_pic_machine()));
    open_jit(builder, NULL);
    handlers_run_and_are_clauses(state);
}

/* So they are one table to the system unwinder. A private function has no symbol. */
static void a_modules_functions_and_padding_are_one_span(void **state) {
    (void)state;
    lljit_add(jit,
              IR_FORWARDER("a", "b") IR_CALLER("private", "b", "noinline") IR_CALLER("", "c", ""));
    char *code = lljit_lookup(jit, "a");
    const char *const names[] = {"a", "", "c"};
    for (size_t i = 0; i < 3; i++) {
        ju_function function;
        assert_true(ju_lookup_next((uintptr_t)code, &function));
        assert_string_equal(function.name, names[i]);
        const void *(*volatile find)(void *, void **) =
            (const void *(*)(void *, void **))ju_linked_Unwind_Find_FDE;
        for (void *bases[3]; (uintptr_t)code < function.start; code++)
            assert_true((ju_routes() & JU_ROUTE_ACCELERATOR) || find(code, bases));
        code += function.size;
    }
}

static void a_function_that_cannot_throw_can_be_walked(void **state) {
    (void)state;
    lljit_add(jit, IR_NOUNWIND);
    call_and_catch(lljit_lookup(jit, "loud"), walk_and_return, 0);
    assert_string_equal(walked_names, "quiet loud ");
}

static void an_object_that_bypasses_the_transform_is_indexed(void **state) {
    (void)state;
    lljit_check(LLVMOrcObjectLayerAddObjectFile(LLVMOrcLLJITGetObjLinkingLayer(jit),
                                                LLVMOrcLLJITGetMainJITDylib(jit),
                                                lljit_compile(IR_CALLER("", "f", ""))));
    void *code = lljit_lookup(jit, "f");
    assert_string_equal(name_at(code), "");
    assert_int_equal(call_and_catch(code, throw_int, 1), CAUGHT_IN_CXX + 1);
}

/* Lets the first object pass, spoils the second and refuses the third. */
static LLVMErrorRef meddle(void *context, LLVMMemoryBufferRef *object) {
    int number = ++*(int *)context;
    if (number == 1)
        return NULL;
    LLVMDisposeMemoryBuffer(*object);
    *object = number == 2 ? LLVMCreateMemoryBufferWithMemoryRangeCopy("text", 4, "") : NULL;
    return *object ? NULL : LLVMCreateStringError("not this one");
}

static void the_callers_transform_comes_first(void **state) {
    (void)state;
    int seen = 0;
    open_jit(NULL,
             &(ju_orc_options){.object_transform = meddle, .object_transform_context = &seen});
    lljit_add(jit, IR_CALLER("", "a", ""));
    lljit_add(jit, IR_CALLER("", "b", ""));
    lljit_add(jit, IR_CALLER("", "c", ""));
    assert_string_equal(name_at(lljit_lookup(jit, "a")), "a");
    assert_lookup_fails("b", "jitunwind: the object is not ELF");
    assert_lookup_fails("c", "not this one");
}

static void a_builder_that_fails_gives_llvms_error(void **state) {
    (void)state;
    LLVMOrcJITTargetMachineBuilderRef machine;
    lljit_check(LLVMOrcJITTargetMachineBuilderDetectHost(&machine));
    LLVMOrcJITTargetMachineBuilderSetTargetTriple(machine, "abacus-unknown-linux");
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(builder, machine);
    LLVMOrcLLJITRef failed;
    assert_contains(lljit_message(ju_orc_create_lljit(&failed, builder, NULL)), "abacus");
    assert_null(failed);
}

typedef struct mapping {
    uintptr_t start;
    char access[5];
} mapping;

static mapping mapping_of(const void *address) {
    mapping found = {0, "none"};
    char line[4096];
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps)
        abort();
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16);
        if ((uintptr_t)address - start < strtoul(rest + 1, &rest, 16) - start) {
            found.start = start;
            memcpy(found.access, rest + 1, 4);
        }
    }
    fclose(maps);
    return found;
}

static char *page_of(const void *address) {
    return (char *)((uintptr_t)address & -(uintptr_t)getpagesize());
}

static bool is_resident(const void *address) {
    unsigned char state = 0;
    return mincore(page_of(address), 1, &state) == 0 && (state & 1);
}

#define IR_WITH_DATA(name)                                                                         \
    "@" name "_variable = global i64 7\n@" name                                                    \
    "_constant = constant i64 8\n" IR_CALLER("", name, "")

static void memory_is_packed_protected_and_freed(void **state) {
    (void)state;
    LLVMOrcResourceTrackerRef first = lljit_add_tracked(jit, IR_WITH_DATA("a"));
    LLVMOrcResourceTrackerRef second = lljit_add_tracked(jit, IR_WITH_DATA("b"));
    void *a = lljit_lookup(jit, "a"), *b = lljit_lookup(jit, "b");
    uint64_t *a_variable = lljit_lookup(jit, "a_variable");
    uint64_t *b_variable = lljit_lookup(jit, "b_variable");

    assert_ptr_equal(page_of(lljit_lookup(jit, "a_constant")), page_of(a));
    assert_ptr_equal(page_of(b), page_of(a) - getpagesize());
    assert_ptr_equal(page_of(b_variable), page_of(a_variable));
    assert_int_equal(mapping_of(a).start, mapping_of(b).start);
    assert_string_equal(mapping_of(a).access, "r-xp");
    assert_string_equal(mapping_of(a_variable).access, "rw-p");

    assert_true(is_resident(a));
    lljit_remove(first);
    assert_false(is_resident(a));
    assert_string_equal(mapping_of(a).access, "---p");
    assert_int_equal(*b_variable, 7);
    lljit_remove(second);
    assert_false(is_resident(b_variable));
}

static void freed_memory_is_used_again(void **state) {
    (void)state;
    LLVMOrcResourceTrackerRef tracker = lljit_add_tracked(jit, IR_CALLER("", "f", ""));
    void *first = lljit_lookup(jit, "f");
    lljit_remove(tracker);
    lljit_add(jit, IR_CALLER("", "g", ""));
    assert_ptr_equal(lljit_lookup(jit, "g"), first);
    assert_string_equal(name_at(first), "g");
}

static void large_and_strictly_aligned_sections_fit(void **state) {
    (void)state;
    lljit_add(jit, "@large = global [40000000 x i8] zeroinitializer\n"
                   "@aligned = global i64 7, align 65536\n" IR_CALLER("", "f", "align 65536"));
    char *large = lljit_lookup(jit, "large");
    assert_int_equal(large[39999999]++, 0);
    assert_int_equal((uintptr_t)lljit_lookup(jit, "aligned") % 65536, 0);
    assert_int_equal((uintptr_t)lljit_lookup(jit, "f") % 65536, 0);
    assert_int_equal(call_and_catch(lljit_lookup(jit, "f"), throw_int, 1), CAUGHT_IN_CXX + 1);
}

static void an_object_too_large_for_the_address_space_is_an_error(void **state) {
    (void)state;
    lljit_add(jit, "@vast = global [1000000000000000000 x i8] zeroinitializer\n");
    assert_lookup_fails("vast", "no address space");
}

#define WITH_JIT(test) cmocka_unit_test_setup_teardown(test, create_jit, dispose_jit)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_JIT(functions_of_several_modules_have_names),
        WITH_JIT(handlers_run_and_are_clauses),
        WITH_JIT(small_position_independent_objects_work_too),
        cmocka_unit_test_teardown(position_independent_modules_find_their_personality, dispose_jit),
        WITH_JIT(nobody_else_registers),
        WITH_JIT(sections_of_one_name_are_told_apart),
        WITH_JIT(a_modules_functions_and_padding_are_one_span),
        WITH_JIT(modules_that_need_each_other_link),
        WITH_JIT(a_function_that_cannot_throw_can_be_walked),
        WITH_JIT(a_function_without_an_fde_is_named_and_ends_a_walk),
        WITH_JIT(a_tracker_withdraws_its_own_functions),
        WITH_JIT(a_failed_link_registers_nothing),
        WITH_JIT(a_refused_registration_fails_the_lookup),
        WITH_JIT(an_object_that_bypasses_the_transform_is_indexed),
        cmocka_unit_test_teardown(the_callers_transform_comes_first, dispose_jit),
        cmocka_unit_test(a_builder_that_fails_gives_llvms_error),
        WITH_JIT(several_threads_compile_at_once),
        WITH_JIT(memory_is_packed_protected_and_freed),
        WITH_JIT(freed_memory_is_used_again),
        WITH_JIT(large_and_strictly_aligned_sections_fit),
        WITH_JIT(an_object_too_large_for_the_address_space_is_an_error),
    };
    return cmocka_run_group_tests(tests, start_llvm, NULL);
}
