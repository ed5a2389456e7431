/* The exact bytes that the emitter writes. */
#include "tests/emit/encoded.h"

#include <string.h>

static void check_section(const char *hex) {
    ju_section section = ju_encoder_section(encoder);
    ju_section expected = sample("%s", hex);
    assert_int_equal(section.size, expected.size);
    assert_memory_equal(section.bytes, expected.bytes, expected.size);
}

/* Encodes the function in a section of its own, and compares its FDE's program. */
static void check_program(const char *hex) {
    encode_at(CODE, 0x40000000);
    ju_fde fde = encoded_fde(0);
    ju_section expected = sample("%s q:0", hex);
    assert_in_range(fde.program.size, expected.size - 8, expected.size - 1); /* with its padding */
    assert_memory_equal((const char *)fde.section.bytes + fde.program.offset, expected.bytes,
                        fde.program.size);
    begin_section(fde.section.arch);
}

static void x86_64_function_with_a_frame_pointer(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    ju_emit_push(builder, 1, JU_X64_RBP);
    ju_emit_set_frame_pointer(builder, 4, JU_X64_RBP, 0);
    ju_emit_push(builder, 5, JU_X64_RBX);
    ju_emit_pop(builder, 20, JU_X64_RBX);
    ju_emit_pop(builder, 21, JU_X64_RBP);
    encode_at(0x123456789a, 22);
    check_section("{ w:0 01 'zR' 00 01 78 10 01 00  0c0708 9001 0000 }"
                  "{ ^ q:123456789a q:16 00  41 0e10 8602 43 0d06 41 8303 4f c3 41 0c0708 c6 "
                  "0000000000 } w:0");
}

static void aarch64_function_signed_with_key_b(void **state) {
    (void)state;
    begin_section(JU_ARCH_AARCH64);
    ju_emit_sign_return_address(builder, 4, JU_KEY_B);
    ju_emit_adjust_stack(builder, 8, -32);
    ju_emit_save(builder, 8, JU_A64_LR, 8);
    ju_emit_save(builder, 12, JU_A64_V0 + 8, 16);
    ju_emit_restore(builder, 20, JU_A64_V0 + 8);
    ju_emit_restore(builder, 24, JU_A64_LR);
    ju_emit_adjust_stack(builder, 24, 32);
    ju_emit_authenticate_return_address(builder, 28);
    encode_at(CODE, 32);
    check_section(
        "{ w:0 01 'zRB' 00 04 78 1e 01 00  0c1f00 000000 }"
        "{ ^ q:400000 q:20 00  41 2d 41 0e20 9e03 41 054802 42 0648 41 de 0e00 41 2d 000000 } w:0");
}

static void i386_function_has_words_of_four_bytes(void **state) {
    (void)state;
    begin_section(JU_ARCH_I386);
    ju_emit_push(builder, 1, JU_X86_EBX);
    ju_cfi_args_size(builder, 3, 12);
    ju_set_personality(builder, 0xf0000000, 0xe0000000);
    encode_at(0xd0000000, 8);
    check_section("{ w:0 01 'zPLR' 00 01 7c 08 07 00 w:f0000000 00 00  0c0404 8801 0000 }"
                  "{ ^ w:d0000000 w:8 04 w:e0000000  41 0e08 8302 42 2e0c 000000 } w:0");
}

static void ppc64le_saves_the_link_register_above_the_cfa(void **state) {
    (void)state;
    begin_section(JU_ARCH_PPC64LE);
    ju_cfi_rule(builder, 4, JU_PPC_LR, JU_RULE_REGISTER, JU_PPC_R0);
    ju_emit_save(builder, 8, JU_PPC_LR, 16);
    ju_emit_adjust_stack(builder, 12, -32);
    encode_at(CODE, 32);
    check_section("{ w:0 01 'zR' 00 04 78 41 01 00  0c0100 00000000 }"
                  "{ ^ q:400000 q:20 00  41 094100 41 11417e 41 0e20 00000000 } w:0");
}

static void riscv64_function_with_compressed_instructions(void **state) {
    (void)state;
    begin_section(JU_ARCH_RISCV64);
    ju_emit_adjust_stack(builder, 2, -16);
    ju_emit_save(builder, 4, JU_RV_RA, 8);
    ju_emit_set_frame_pointer(builder, 6, JU_RV_FP, 16);
    encode_at(CODE, 32);
    check_section("{ w:0 01 'zR' 00 02 78 01 01 00  0c0200 00000000 }"
                  "{ ^ q:400000 q:20 00  41 0e10 41 8101 41 0c0800 0000000000 } w:0");
}

static void advances_take_their_shortest_form(void **state) {
    (void)state;
    static const struct {
        ju_arch arch;
        size_t at;
        const char *bytes;
    } cases[] = {
        {JU_ARCH_X86_64, 0, "0a"},
        {JU_ARCH_X86_64, 63, "7f 0a"},
        {JU_ARCH_X86_64, 64, "0240 0a"},
        {JU_ARCH_X86_64, 255, "02ff 0a"},
        {JU_ARCH_X86_64, 256, "030001 0a"},
        {JU_ARCH_X86_64, 65535, "03ffff 0a"},
        {JU_ARCH_X86_64, 65536, "04 w:10000 0a"},
        {JU_ARCH_AARCH64, 252, "7f 0a"},
        {JU_ARCH_AARCH64, 256, "0240 0a"},
    };
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        begin_section(cases[i].arch);
        ju_emit_remember_state(builder, cases[i].at);
        check_program(cases[i].bytes);
    }
}

static void register_rules_take_their_shortest_form(void **state) {
    (void)state;
    static const struct {
        ju_reg reg;
        ju_rule_kind kind;
        int64_t operand;
        const char *bytes;
    } cases[] = {
        {19, JU_RULE_OFFSET, -16, "9302"},       {19, JU_RULE_OFFSET, -1024, "938001"},
        {19, JU_RULE_OFFSET, 16, "11137e"},      {64, JU_RULE_OFFSET, -16, "054002"},
        {19, JU_RULE_VAL_OFFSET, -16, "141302"}, {19, JU_RULE_VAL_OFFSET, 16, "15137e"},
        {19, JU_RULE_UNSPECIFIED, 0, "d3"},      {64, JU_RULE_UNSPECIFIED, 0, "0640"},
        {19, JU_RULE_UNDEFINED, 0, "0713"},      {19, JU_RULE_SAME_VALUE, 0, "0813"},
        {19, JU_RULE_REGISTER, 72, "091348"},
    };
    begin_section(JU_ARCH_AARCH64);
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        ju_cfi_rule(builder, 0, cases[i].reg, cases[i].kind, cases[i].operand);
        check_program(cases[i].bytes);
    }
    ju_cfi_expression(builder, 0, 19, JU_RULE_EXPRESSION, "\x8f\x08", 2);
    ju_cfi_expression(builder, 0, 20, JU_RULE_VAL_EXPRESSION, "\x31", 1);
    check_program("10 13 02 8f08  16 14 01 31");
}

static void a_cfa_rule_states_only_what_changes(void **state) {
    (void)state;
    static const struct {
        ju_reg reg;
        int64_t offset;
        const char *bytes;
    } cases[] = {
        {JU_X64_RSP, 8, ""},        {JU_X64_RSP, 16, "0e10"}, {JU_X64_RBP, 8, "0d06"},
        {JU_X64_RBP, 16, "0c0610"}, {JU_X64_RSP, -8, "1301"}, {JU_X64_RBP, -8, "120601"},
    };
    begin_section(JU_ARCH_X86_64);
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        ju_cfi_def_cfa(builder, 0, cases[i].reg, cases[i].offset);
        check_program(cases[i].bytes);
    }
    ju_cfi_def_cfa_expression(builder, 0, "\x31", 1);
    ju_cfi_def_cfa(builder, 1, JU_X64_RSP, 8);
    check_program("0f 01 31 41 0c0708");
}

static void only_the_first_push_of_a_preserved_register_gets_a_rule(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    ju_emit_push(builder, 1, JU_X64_RAX);
    ju_emit_push(builder, 2, JU_X64_RBX);
    ju_emit_push(builder, 3, JU_X64_RBX);
    ju_emit_pop(builder, 4, JU_X64_RBX);
    ju_emit_pop(builder, 5, JU_X64_RBX);
    check_program("41 0e10 41 0e18 8303 41 0e20 41 0e18 41 0e10 c3");
}

static void a_restored_state_brings_back_where_registers_were_pushed(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    ju_emit_push(builder, 1, JU_X64_RBX);
    ju_emit_remember_state(builder, 2);
    ju_emit_pop(builder, 3, JU_X64_RBX);
    ju_emit_push(builder, 4, JU_X64_RAX);
    ju_emit_push(builder, 5, JU_X64_RBX);
    ju_emit_restore_state(builder, 6);
    ju_emit_pop(builder, 7, JU_X64_RBX);
    check_program("41 0e10 8302 41 0a 41 0e08 c3 41 0e10 41 0e18 8303 41 0b 41 0e08 c3");
}

static void functions_share_identical_cies_only(void **state) {
    (void)state;
    enum { KINDS = 4, FUNCTIONS = 3 * KINDS };
    begin_section(JU_ARCH_X86_64);
    check_section("w:0");
    for (uint64_t i = 0; i < FUNCTIONS; i++) {
        if (i % KINDS == 1)
            ju_set_signal_frame(builder);
        if (i % KINDS >= 2)
            ju_set_personality(builder, 0x7000 + i % KINDS, 0x8000 + i);
        encode_at(CODE + i, 1);
    }
    for (size_t i = 0; i < FUNCTIONS; i++) {
        ju_fde fde = encoded_fde(i);
        assert_int_equal(fde.cie.signal_frame, i % KINDS == 1);
        assert_int_equal(fde.cie.personality.value, i % KINDS >= 2 ? 0x7000 + i % KINDS : 0);
        assert_int_equal(fde.lsda.value, i % KINDS >= 2 ? 0x8000 + i : 0);
        for (size_t other = 0; other < i; other++)
            assert_int_equal(fde.cie.record.offset == encoded_fde(other).cie.record.offset,
                             i % KINDS == other % KINDS);
    }
}

static void each_fragment_has_an_fde(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    ju_emit_push(builder, 1, JU_X64_RBX);
    ju_emit_pop(builder, 9, JU_X64_RBX);
    unsigned cold = ju_begin_fragment(builder, 100, 5);
    ju_emit_pop(builder, 103, JU_X64_RBX);
    assert_int_equal(ju_begin_funclet(builder, 110), cold + 1);
    ju_emit_adjust_stack(builder, 114, -8);
    ju_place_fragment(builder, cold, (void *)0x900000, 30);
    encode_at(CODE, 10);
    static const struct {
        uint64_t start, size;
        const char *rules;
    } parts[] = {
        {CODE, 10,
         "0: cfa=rsp+8 rip=[cfa-8]; 1: cfa=rsp+16 rbx=[cfa-16] rip=[cfa-8]; 9: cfa=rsp+8 "
         "rip=[cfa-8]"},
        {0x900000, 10, "0: cfa=rsp+16 rbx=[cfa-16] rip=[cfa-8]; 3: cfa=rsp+8 rip=[cfa-8]"},
        {0x900000 + 10, 20, "0: cfa=rsp+8 rip=[cfa-8]; 4: cfa=rsp+16 rip=[cfa-8]"},
    };
    for (size_t i = 0; i < SAMPLE_COUNT(parts); i++) {
        ju_fde fde = encoded_fde(i);
        assert_int_equal(fde.start, parts[i].start);
        assert_int_equal(fde.size, parts[i].size);
        assert_int_equal(fde.cie.record.offset, 0);
        assert_string_equal(rules_of(&fde), parts[i].rules);
    }
}

static void code_may_be_larger_than_its_offsets(void **state) {
    (void)state;
    begin_section(JU_ARCH_X86_64);
    ju_emit_adjust_stack(builder, JU_MAX_OFFSET, -8);
    encode_at(CODE, 1ULL << 40);
    ju_fde fde = encoded_fde(0);
    assert_int_equal(fde.size, 1ULL << 40);
    assert_string_equal(rules_of(&fde),
                        "0: cfa=rsp+8 rip=[cfa-8]; 4294967295: cfa=rsp+16 rip=[cfa-8]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x86_64_function_with_a_frame_pointer),
        cmocka_unit_test(aarch64_function_signed_with_key_b),
        cmocka_unit_test(i386_function_has_words_of_four_bytes),
        cmocka_unit_test(ppc64le_saves_the_link_register_above_the_cfa),
        cmocka_unit_test(riscv64_function_with_compressed_instructions),
        cmocka_unit_test(advances_take_their_shortest_form),
        cmocka_unit_test(register_rules_take_their_shortest_form),
        cmocka_unit_test(a_cfa_rule_states_only_what_changes),
        cmocka_unit_test(only_the_first_push_of_a_preserved_register_gets_a_rule),
        cmocka_unit_test(a_restored_state_brings_back_where_registers_were_pushed),
        cmocka_unit_test(functions_share_identical_cies_only),
        cmocka_unit_test(each_fragment_has_an_fde),
        cmocka_unit_test(code_may_be_larger_than_its_offsets),
    };
    return cmocka_run_group_tests(tests, NULL, end_section);
}
