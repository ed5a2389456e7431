/* Every way to misdescribe a function, and every limit. */
#include "jitunwind/source.h"
#include "tests/emit/encoded.h"

#include <stdlib.h>
#include <string.h>

/* The failure names its cause, adds nothing, and leaves the builder ready for another function. */
static void check_refused_at(uint64_t code, uint64_t size, ju_status status, const char *cause) {
    size_t before = ju_encoder_section(encoder).size;
    ju_status returned = ju_encode(encoder, builder, code, size);
    check_contains(ju_error_message(), cause);
    assert_int_equal(returned, status);
    assert_int_equal(ju_encoder_section(encoder).size, before);
    encode_at(CODE, 4);
}

#define REFUSED(calls, cause) ((calls), check_refused_at(CODE, CODE_SIZE, JU_ERR_ARGUMENT, cause))
#define PAST_LIMIT(calls, cause) ((calls), check_refused_at(CODE, CODE_SIZE, JU_ERR_LIMIT, cause))
#define CLAUSE(...) ju_add_clause(builder, &(ju_clause){__VA_ARGS__})

static void the_first_error_sticks(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    ju_emit_push(builder, 1, 99);
    ju_emit_restore_state(builder, 2);
    assert_null(ju_builder_new((ju_arch)77)); /* the thread's message changes meanwhile */
    check_contains(ju_error_message(), "unknown CPU 77");
    assert_int_equal(ju_builder_status(builder), JU_ERR_ARGUMENT);
    check_contains(ju_error_message(), "unknown register 99 on x86-64");
    check_refused_at(CODE, 4, JU_ERR_ARGUMENT, "unknown register 99");

    ju_emit_push(builder, 1, 99);
    ju_builder_reset(builder);
    assert_int_equal(ju_builder_status(builder), JU_OK);
}

static void a_front_end_can_fail_the_builder(void **state) {
    (void)state;
    begin_section(JU_ARCH_AARCH64);
    assert_int_equal(ju_builder_arch(builder), JU_ARCH_AARCH64);
    assert_int_equal(ju_builder_fail(builder, JU_ERR_TRUNCATED, "100%s mine"), JU_ERR_TRUNCATED);
    assert_int_equal(ju_builder_fail(builder, JU_ERR_LIMIT, "later"), JU_ERR_TRUNCATED);
    check_refused_at(CODE, 4, JU_ERR_TRUNCATED, "100%s mine");
    assert_int_equal(ju_builder_fail(NULL, JU_ERR_LIMIT, "no builder"), JU_ERR_MEMORY);
}

static void a_null_builder_or_encoder_counts_as_no_memory(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    ju_emit_push(NULL, 1, JU_X64_RBX);
    ju_begin_fragment(NULL, 2, 1);
    ju_add_hole(NULL, ju_add_catch(NULL, 0, 1, 2, NULL), 0, 1);
    ju_set_personality(NULL, 1, 2);
    assert_int_equal(ju_encode(encoder, NULL, CODE, 4), JU_ERR_MEMORY);
    check_contains(ju_error_message(), "builder is NULL");
    assert_int_equal(ju_encode(NULL, builder, CODE, 4), JU_ERR_MEMORY);
    check_contains(ju_error_message(), "encoder is NULL");
}

static void wrong_rules_are_refused(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    REFUSED((ju_emit_push(builder, 5, 3), ju_emit_pop(builder, 4, 3)),
            "offset 4 runs backwards from 5");
    REFUSED(ju_emit_push(builder, CODE_SIZE + 1, 3), "rule at offset 1048577 is past the code");
    REFUSED(ju_emit_save(builder, 0, JU_MAX_REGISTERS, 0), "unknown register 128");
    REFUSED(ju_emit_save(builder, 2, JU_X64_RBX, 4),
            "misaligned frame offset -4 for rbx at offset 2");
    REFUSED(ju_cfi_def_cfa(builder, 0, JU_X64_RSP, -4), "misaligned frame offset -4 for rsp");
    REFUSED(ju_cfi_rule(builder, 0, 3, JU_RULE_REGISTER, 1LL << 32), "unknown register");
    REFUSED(ju_cfi_rule(builder, 0, 3, JU_RULE_EXPRESSION, 0), "rule kind 6 is not one for");
    REFUSED(ju_cfi_expression(builder, 0, 3, JU_RULE_OFFSET, "0", 1), "kind 3 has no expression");
    REFUSED(ju_cfi_def_cfa_expression(builder, 0, "", 0), "expression is empty");
    REFUSED(ju_emit_restore_state(builder, 3), "no state was remembered to restore at offset 3");
    REFUSED(ju_emit_leave_frame_pointer(builder, 3, 0), "no frame pointer to leave at offset 3");
    REFUSED((ju_emit_push(builder, 1, JU_X64_RAX),
             ju_emit_set_frame_pointer(builder, 2, JU_X64_RBP, 0),
             ju_emit_pop(builder, 3, JU_X64_RBP)),
            "frame pointer is popped at offset 3");
    REFUSED(ju_emit_sign_return_address(builder, 0, JU_KEY_A), "x86-64 does not sign");

    begin_section(JU_ARCH_AARCH64);
    REFUSED(ju_emit_adjust_stack(builder, 6, -16), "offset 6 is not a multiple of 4");
    REFUSED(ju_emit_authenticate_return_address(builder, 4), "not signed at offset 4");
    ju_emit_sign_return_address(builder, 4, JU_KEY_A);
    REFUSED(ju_emit_sign_return_address(builder, 8, JU_KEY_A), "already signed at offset 8");
    ju_emit_sign_return_address(builder, 4, JU_KEY_A);
    ju_emit_authenticate_return_address(builder, 8);
    REFUSED(ju_emit_sign_return_address(builder, 12, JU_KEY_B), "key changes at offset 12");
}

static void realign_with_frame_pointer(void) {
    ju_emit_push(builder, 1, JU_X64_RBP);
    ju_emit_set_frame_pointer(builder, 4, JU_X64_RBP, 0);
    ju_emit_realign_stack(builder, 8);
}

static void impossible_frames_are_refused(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    REFUSED(ju_emit_set_frame_pointer(builder, 1, 5, 0),
            "number for rbp, convert it with ju_hardware_register");
    REFUSED(ju_emit_set_frame_pointer(builder, 1, JU_X64_R10, 0), "r10 is not callee-saved");
    REFUSED(ju_emit_save_in_frame(builder, 1, JU_X64_RBX, -8), "no frame pointer for the save");
    REFUSED(ju_emit_realign_stack(builder, 1), "no register holds its old value");
    REFUSED(ju_emit_save_stack_pointer(builder, 1, 0), "from before a realignment");
    realign_with_frame_pointer();
    REFUSED(ju_emit_reload_stack_pointer(builder, 9, JU_X64_RSP), "no copy of sp was saved");
    realign_with_frame_pointer();
    REFUSED(ju_emit_pop(builder, 9, JU_X64_RBP), "sp is still realigned");
    realign_with_frame_pointer();
    REFUSED(ju_emit_copy_stack_pointer(builder, 9, JU_X64_RAX, 0), "after it was realigned");
    realign_with_frame_pointer();
    REFUSED(ju_emit_set_frame_pointer(builder, 9, JU_X64_RBP, 0), "only copy of the old sp");
    realign_with_frame_pointer();
    ju_emit_push(builder, 9, JU_X64_RBX);
    REFUSED(ju_emit_realign_stack(builder, 13), "realigned again");
    ju_set_no_rules(builder);
    REFUSED(ju_emit_push(builder, 1, JU_X64_RBX), "after ju_set_no_rules");
    ju_set_no_rules(builder);
    REFUSED(ju_add_catch(builder, 0, 1, 2, NULL), "after ju_set_no_rules");
    ju_cfi_def_cfa(builder, 1, JU_X64_RDI, 16);
    encode_at(CODE, 4);
}

static void hardware_numbers_are_converted_or_refused(void **state) {
    (void)state;
    static const char *const names[] = {"rax", "rcx", "rdx", "rbx", "rsp",
                                        "rbp", "rsi", "rdi", "r8",  "r9"};
    for (unsigned i = 0; i < SAMPLE_COUNT(names); i++)
        assert_string_equal(
            ju_register_name(JU_ARCH_X86_64, ju_hardware_register(JU_ARCH_X86_64, i)), names[i]);
    assert_int_equal(ju_hardware_register(JU_ARCH_I386, 5), JU_X86_EBP);
    assert_int_equal(ju_hardware_register(JU_ARCH_I386, 8), JU_MAX_REGISTERS);
    assert_int_equal(ju_hardware_register(JU_ARCH_AARCH64, 31), JU_A64_SP);
    begin_section(JU_ARCH_X86_64);
    REFUSED(ju_emit_push(builder, 1, ju_hardware_register(JU_ARCH_X86_64, 16)), "unknown register");
}

static void wrong_places_are_refused(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    check_refused_at(0, 4, JU_ERR_ARGUMENT, "address is 0");
    check_refused_at(CODE, 0, JU_ERR_ARGUMENT, "size is 0");
    check_refused_at(UINT64_MAX - 3, 8, JU_ERR_ARGUMENT, "past the end of memory");
    REFUSED(ju_begin_funclet(builder, 0), "fragment before offset 0 is empty");
    REFUSED(ju_begin_fragment(builder, 8, 8), "cannot take the rules of offset 8");
    REFUSED(ju_begin_funclet(builder, CODE_SIZE), "past the code and was not placed");
    REFUSED(ju_place_fragment(builder, 0, &builder, 4), "fragment 0 was not begun");
    REFUSED(ju_place_fragment(builder, 1, &builder, 4), "fragment 1 was not begun");
    REFUSED(ju_place_fragment(builder, ju_begin_funclet(builder, 8), &builder, 4),
            "run into the fragment at offset 8");

    ju_builder *other = ju_builder_new(JU_ARCH_AARCH64);
    assert_int_equal(ju_encode(encoder, other, CODE, 4), JU_ERR_ARGUMENT);
    check_contains(ju_error_message(), "another CPU");
    ju_builder_free(other);

    begin_section(JU_ARCH_I386);
    check_refused_at(UINT32_MAX - 3, 8, JU_ERR_ARGUMENT, "past the end of memory");
    REFUSED(ju_set_personality(builder, 1ULL << 32, 0), "not an address on");
}

static void wrong_clauses_and_details_are_refused(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    REFUSED(ju_add_catch(builder, 9, 8, 0, NULL), "try range [9, 8) runs backwards");
    REFUSED(ju_add_finally(builder, 0, 8, 20, 10), "handler [20, 10) runs backwards");
    REFUSED(ju_add_catch(builder, 0, CODE_SIZE + 1, 0, NULL), "clause 0 has offset 1048577");
    REFUSED(ju_add_catch(builder, 0, 8, CODE_SIZE, NULL), "clause 0 has offset 1048576");
    REFUSED(ju_add_filter(builder, 0, 8, 9, CODE_SIZE), "clause 0 has offset 1048576");
    REFUSED(ju_add_fault(builder, 0, 8, 9, CODE_SIZE + 1), "clause 0 has offset 1048577");
    REFUSED(CLAUSE(.kind = 3), "unknown clause kind 3");
    REFUSED(CLAUSE(.kind = JU_CLAUSE_CATCH, .flags = JU_CLAUSE_PAD),
            "do not suit a clause of kind 0");
    REFUSED(CLAUSE(.kind = JU_CLAUSE_FAULT, .flags = JU_CLAUSE_PAD, .slot_register = JU_X64_RAX),
            "must survive calls");
    REFUSED(CLAUSE(.kind = JU_CLAUSE_SPECIFICATION), "needs its own personality");
    REFUSED(ju_add_hole(builder, 0, 1, 2), "names clause 0, which was not added");
    REFUSED(ju_add_hole(builder, CLAUSE(.try_end = 8), 2, 1), "hole [2, 1) runs backwards");
    REFUSED(ju_add_hole(builder, CLAUSE(.try_end = 8), 2, CODE_SIZE + 1), "hole 0 has offset");
    REFUSED(ju_add_value_location(builder, &(ju_value_location){.reg = 99}), "unknown register 99");
    REFUSED(ju_add_value_location(builder, &(ju_value_location){.start = 1}), "runs backwards");
    REFUSED(ju_add_line(builder, CODE_SIZE + 1, 1), "line entry 0 has offset");
    REFUSED(ju_add_location(builder, 0, NULL), "the source location is NULL");
    REFUSED(ju_add_inlined_call(builder, "f", NULL, NULL), "the source location is NULL");
    REFUSED(ju_add_location(builder, 0, &(ju_source_location){.site = 1}),
            "inline site 1, which was not added");
    REFUSED(ju_add_inlined_call(builder, "f", NULL, &(ju_source_location){.site = 1}),
            "inline site 1, which was not added");
    REFUSED(ju_set_kind(builder, (ju_function_kind)3, 0), "unknown function kind 3");
    REFUSED(ju_set_kind(builder, JU_FUNCTION_METHOD, 1), "only a funclet has a parent");
}

static void numbers_past_their_limits_are_refused(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    PAST_LIMIT(ju_emit_adjust_stack(builder, 0, INT64_MIN), "does not fit in 32 bits");
    PAST_LIMIT(ju_emit_adjust_stack(builder, 0, -INT32_MAX), "offset 2147483655 for rsp");
    PAST_LIMIT(ju_cfi_rule(builder, 0, JU_X64_RBX, JU_RULE_OFFSET, 1LL << 31),
               "for rbx does not fit");
    PAST_LIMIT(ju_cfi_def_cfa_expression(builder, 0, "0", JU_MAX_PROGRAM_SIZE + 1),
               "JU_MAX_PROGRAM_SIZE");
#if SIZE_MAX > JU_MAX_OFFSET
    PAST_LIMIT(ju_emit_push(builder, JU_MAX_OFFSET + (size_t)1, 3), "above JU_MAX_OFFSET");
    PAST_LIMIT(ju_add_catch(builder, 0, 1, JU_MAX_OFFSET + (size_t)1, NULL), "above JU_MAX_OFFSET");
#endif
}

static void add_state(size_t number) {
    ju_emit_remember_state(builder, number);
}

static void add_fragment(size_t number) {
    ju_begin_fragment(builder, number + 1, number);
}

static void add_clause(size_t number) {
    ju_add_catch(builder, number, number + 1, 0, NULL);
}

static void add_hole(size_t number) {
    ju_add_hole(builder, number ? 0 : CLAUSE(.try_end = CODE_SIZE), number % CODE_SIZE, CODE_SIZE);
}

static void add_value(size_t number) {
    ju_add_value_location(builder, &(ju_value_location){.key = (uint32_t)number});
}

static void add_inlined_call(size_t number) {
    ju_add_inlined_call(builder, "f", NULL, &(ju_source_location){.line = (uint32_t)number});
}

static void add_nested_call(size_t number) {
    ju_add_inlined_call(builder, "f", NULL, &(ju_source_location){.site = (uint32_t)number});
}

static void counts_reach_their_limits_and_no_further(void **state) {
    (void)state;
    static const struct {
        void (*add)(size_t number);
        size_t limit;
        const char *cause;
    } cases[] = {
        {add_state, JU_MAX_REMEMBERED_STATES, "more than 16 remembered states"},
        {add_fragment, JU_MAX_FRAGMENTS - 1, "JU_MAX_FRAGMENTS"},
        {add_clause, JU_MAX_CLAUSES, "more than 262144 clauses"},
        {add_hole, JU_MAX_HOLES, "more than 1048576 holes"},
        {add_value, 1 << 20, "more than 1048576 value locations"},
        {add_inlined_call, JU_MAX_INLINED_CALLS, "JU_MAX_INLINED_CALLS"},
        {add_nested_call, JU_MAX_INLINE_DEPTH, "JU_MAX_INLINE_DEPTH"},
    };
    begin_section(JU_ARCH_X86_64);
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        for (size_t number = 0; number < cases[i].limit; number++)
            cases[i].add(number);
        assert_int_equal(ju_builder_status(builder), JU_OK);
        PAST_LIMIT(cases[i].add(cases[i].limit), cases[i].cause);
    }
    static char path[JU_MAX_NAME_LENGTH + 2];
    memset(path, 'a', JU_MAX_NAME_LENGTH + 1);
    ju_set_source_file(builder, path + 1);
    assert_int_equal(ju_builder_status(builder), JU_OK);
    PAST_LIMIT(ju_set_source_file(builder, path), "JU_MAX_NAME_LENGTH");
    PAST_LIMIT(ju_add_inlined_call(builder, path, NULL, &(ju_source_location){0}),
               "JU_MAX_NAME_LENGTH");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_error_sticks),
        cmocka_unit_test(a_front_end_can_fail_the_builder),
        cmocka_unit_test(a_null_builder_or_encoder_counts_as_no_memory),
        cmocka_unit_test(wrong_rules_are_refused),
        cmocka_unit_test(impossible_frames_are_refused),
        cmocka_unit_test(hardware_numbers_are_converted_or_refused),
        cmocka_unit_test(wrong_places_are_refused),
        cmocka_unit_test(wrong_clauses_and_details_are_refused),
        cmocka_unit_test(numbers_past_their_limits_are_refused),
        cmocka_unit_test(counts_reach_their_limits_and_no_further),
    };
    return cmocka_run_group_tests(tests, NULL, end_section);
}
