/* The checker, and through it the walker and the emitter at every instruction. */
#include "tests/unwind/walks.h"

#include <stdio.h>
#include <string.h>

static gen_function checked;

static uintptr_t return_argument(uintptr_t argument) {
    return argument;
}

static void run_both_ways(void *calls) {
    for (uintptr_t way = 0; way < 2; way++)
        *(uintptr_t *)calls += gen_run(checked, (uintptr_t)return_argument, way, 0) == way;
}

static ju_status check(ju_check_report *report) {
    uintptr_t calls = 0;
    checked = finish("checked");
    ju_status status = ju_check_rules(run_both_ways, &calls, report);
    bool can_single_step = ju_host_arch() == JU_ARCH_X86_64 || ju_host_arch() == JU_ARCH_I386;
    if (status == JU_ERR_UNSUPPORTED && !can_single_step) {
        print_message("skipped: %s\n", ju_error_message());
        skip();
    }
    assert_int_equal(calls, 2);
    return status;
}

/* Two epilogues, a push in the body and a trap after the last return. `spoil` may add a wrong rule,
 * and the offset that it applies from is returned. */
static size_t write_awkward(gen_frame frame, void (*spoil)(size_t at)) {
    gen_label second = gen_new_label(assembler);
    gen_prologue(assembler, frame);
    gen_fill_saved(assembler, 100);
    gen_jump_unless_zero(assembler, gen_argument(1), second);
    gen_return_early(assembler, gen_const(0));
    gen_bind(assembler, second);
    gen_push(assembler);
    gen_call1(assembler, gen_argument(0), gen_argument(1));
    gen_pop(assembler);
    gen_nop(assembler);
    size_t at = assembler->size;
    if (spoil)
        spoil(at);
    gen_nop(assembler);
    gen_return(assembler, gen_const(1));
    gen_trap(assembler);
    return at;
}

TEST(right_rules_pass_at_every_instruction) {
    gen_random random = {3};
    for (int round = 0; round < 24; round++) {
        ju_check_report report;
        write_awkward(gen_random_frame(&random, 16), NULL);
        if (check(&report))
            fail_msg("%s", ju_error_message());
        assert_true(report.instructions > 20);
        assert_int_equal(report.function, 0);
    }
}

static void spoil_cfa(size_t at) {
    ju_emit_adjust_stack(assembler->builder, at, -16);
}

static void forget_save(size_t at) {
    ju_emit_restore(assembler->builder, at, gen_saved_register(assembler, 0));
}

static void name_wrong_slot(size_t at) {
    ju_emit_save(assembler->builder, at, gen_saved_register(assembler, 0), 0);
}

TEST(the_first_wrong_offset_is_reported) {
    void (*const mistakes[])(size_t) = {spoil_cfa, forget_save, name_wrong_slot};
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        ju_check_report report;
        size_t at = write_awkward((gen_frame){.size = 32, .saved = GEN_ALL}, mistakes[i]);
        const char *saved = ju_register_name(JU_ARCH_HOST, gen_saved_register(assembler, 0));
        assert_int_equal(check(&report), JU_ERR_MALFORMED);
        assert_int_equal(report.function, checked.handle);
        assert_int_equal(report.offset, at);
        assert_non_null(strstr(ju_error_message(), "\"checked\" at offset"));
        assert_true(mistakes[i] == spoil_cfa || strstr(ju_error_message(), saved));
    }
}

static uintptr_t throw_argument(uintptr_t argument) {
    return ju_throw(NULL, (void *)argument, NULL) + 99;
}

TEST(handlers_and_funclets_are_checked_through_a_throw) {
    gen_prologue(assembler, (gen_frame){.size = 32, .saved = GEN_ALL});
    gen_fill_saved(assembler, 100);
    size_t start = assembler->size;
    gen_call1(assembler, gen_pointer(throw_argument), gen_argument(1));
    size_t end = assembler->size;
    gen_return_early(assembler, gen_const(99));
    size_t handler = gen_handler_entry(assembler);
    gen_return(assembler, gen_caught());
    size_t finally = gen_funclet(assembler, (gen_frame){.size = 16, .saved = 1});
    gen_fill_saved(assembler, 200);
    gen_return(assembler, gen_const(0));
    ju_add_finally(assembler->builder, start, end, finally, assembler->size);
    ju_add_catch(assembler->builder, start, end, handler, NULL);
    if (check(NULL))
        fail_msg("%s", ju_error_message());
}

TEST(unregistered_code_is_reported_with_its_pc_and_its_caller) {
    gen_write_caller(assembler, (gen_frame){.size = 16});
    gen_function stub = gen_place(assembler, &code_arena);
    gen_reset(assembler);
    gen_prologue(assembler, (gen_frame){.size = 16});
    gen_call2(assembler, gen_pointer(stub.code), gen_argument(0), gen_argument(1));
    gen_return(assembler, gen_result());
    ju_check_report report;
    assert_int_equal(check(&report), JU_ERR_NO_UNWIND_INFO);
    assert_int_equal(report.pc, (uintptr_t)stub.code);
    char address[32];
    snprintf(address, sizeof address, "%p", (void *)stub.code);
    assert_non_null(strstr(ju_error_message(), address));
    assert_non_null(strstr(ju_error_message(), "from \"checked\""));
}

TEST(a_function_that_has_only_a_name_is_passed_over) {
    gen_write_caller(assembler, (gen_frame){.size = 16, .saved = GEN_ALL});
    ju_builder_reset(assembler->builder);
    ju_set_no_rules(assembler->builder);
    ju_check_report report;
    assert_int_equal(check(&report), JU_OK);
    assert_int_equal(report.instructions, 0);
}

/* Appends x86-64 code, and gives the builder and the offset after it, as two arguments. */
#define AFTER(bytes) assembler->builder, append(bytes, sizeof(bytes) - 1)

static size_t append(const char *bytes, size_t size) {
    gen_bytes(assembler, bytes, size);
    return assembler->size;
}

static void require_x86_64(void) {
    if (ju_host_arch() != JU_ARCH_X86_64) {
        print_message("skipped: this code is for x86-64\n");
        skip();
    }
}

static void write_jump_to(gen_function target) {
    append("\x48\xb8", 2); /* mov rax, target */
    gen_bytes(assembler, &target.code, sizeof target.code);
    append("\xff\xe0", 2); /* jmp rax */
}

/* The first function pops its return address, and pushes it again below two arguments for the
 * second, which pops those when it returns. */
static ju_status check_tail_call(ju_reg described_register) {
    ju_cfi_def_cfa(assembler->builder, 0, JU_X64_RSP, 24);
    ju_cfi_rule(assembler->builder, 0, JU_X64_RIP, JU_RULE_OFFSET, -24);
    append("\x48\x89\xf0\xc2\x10\x00", 6); /* mov rax, rsi; ret 16 */
    gen_function second = finish("second");
    ju_emit_adjust_stack(AFTER("\x41\x5b"), 8); /* pop r11 */
    ju_cfi_rule(AFTER(""), JU_X64_RIP, JU_RULE_REGISTER, described_register);
    ju_emit_adjust_stack(AFTER("\x6a\x01"), -8);
    ju_emit_adjust_stack(AFTER("\x6a\x02"), -8);
    ju_emit_adjust_stack(AFTER("\x41\x53"), -8); /* push r11 */
    write_jump_to(second);
    return check(NULL);
}

TEST(a_return_address_may_be_in_a_register_and_move) {
    require_x86_64();
    assert_int_equal(check_tail_call(JU_X64_R11), JU_OK);
    assert_int_equal(check_tail_call(JU_X64_RDI), JU_ERR_MALFORMED);
}

static ju_status check_call_by_jump(ju_reg described_register) {
    ju_cfi_def_cfa(assembler->builder, 0, JU_X64_RSP, 0);
    ju_cfi_rule(assembler->builder, 0, JU_X64_RIP, JU_RULE_REGISTER, described_register);
    append("\x48\x89\xf0\x41\xff\xe3", 6); /* mov rax, rsi; jmp r11 */
    gen_function helper = finish("helper");
    ju_emit_push(AFTER("\x53"), JU_X64_RBX);
    append("\x4c\x8d\x1d\x0c\0\0\0", 7); /* lea r11, [after the jump] */
    write_jump_to(helper);
    ju_emit_pop(AFTER("\x5b"), JU_X64_RBX);
    append("\xc3", 1);
    return check(NULL);
}

TEST(a_helper_may_be_called_with_a_link_register) {
    require_x86_64();
    assert_int_equal(check_call_by_jump(JU_X64_R11), JU_OK);
    assert_int_equal(check_call_by_jump(JU_X64_RDI), JU_ERR_MALFORMED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(right_rules_pass_at_every_instruction),
        cmocka_unit_test(the_first_wrong_offset_is_reported),
        cmocka_unit_test(handlers_and_funclets_are_checked_through_a_throw),
        cmocka_unit_test(unregistered_code_is_reported_with_its_pc_and_its_caller),
        cmocka_unit_test(a_function_that_has_only_a_name_is_passed_over),
        cmocka_unit_test(a_return_address_may_be_in_a_register_and_move),
        cmocka_unit_test(a_helper_may_be_called_with_a_link_register),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
