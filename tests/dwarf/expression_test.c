/* Every operation of the DWARF stack machine. */
#include "tests/dwarf/samples.h"

#include <string.h>

/* Register n holds 0x100 * n, except that 5 is not known. */
static ju_status read_register(void *context, ju_reg reg, uint64_t *value) {
    (void)context;
    *value = 0x100 * reg;
    return reg == 5 ? JU_ERR_NO_VALUE : JU_OK;
}

/* There are eight bytes, at 0x700. */
static ju_status read_memory(void *context, uint64_t address, size_t size, uint64_t *value) {
    (void)context;
    *value = 0;
    memcpy(value, "\x11\x22\x33\x44\x55\x66\x77\x88", size);
    return address == 0x700 ? JU_OK : JU_ERR_UNREADABLE;
}

static const ju_expression_inputs inputs = {.read_register = read_register,
                                            .read_memory = read_memory};

typedef struct expression_case {
    const char *bytes;
    uint64_t value;
} expression_case;

static void check_values(ju_arch arch, const expression_case *cases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        ju_section expression = sample("%s", cases[i].bytes);
        expression.arch = arch;
        uint64_t value = 0;
        ju_status status = ju_evaluate(&expression, &inputs, &value, NULL);
        if (status || value != cases[i].value)
            fail_msg("%s: status %d, value %#llx", cases[i].bytes, status,
                     (unsigned long long)value);
    }
}

static void every_operation_has_its_effect(void **state) {
    (void)state;
    static const expression_case cases[] = {
        /* Constants, registers and memory. */
        {"30", 0},
        {"4f", 31},
        {"03 q:123456789a", 0x123456789a},
        {"08 ff", 255},
        {"09 ff", -1ULL},
        {"0a feff", 0xfffe},
        {"0b feff", -2ULL},
        {"0c w:fffffffd", 0xfffffffd},
        {"0d w:fffffffd", -3ULL},
        {"0e q:123456789a", 0x123456789a},
        {"0f q:fffffffffffffffc", -4ULL},
        {"10 ffffffffffffffffff01", UINT64_MAX},
        {"11 8080808080808080807f", 1ULL << 63},
        {"f1 1b w:10", SAMPLE_ADDRESS + 2 + 0x10},
        {"f1 83 w:700", 0x8877665544332211},
        {"53", 0x300},
        {"6f", 0x1f00},
        {"90 40", 0x4000},
        {"77 78", 0x700 - 8},
        {"8f 01", 0x1f01},
        {"92 40 08", 0x4008},
        {"57 06", 0x8877665544332211},
        {"57 94 02", 0x2211},
        /* The stack. */
        {"33 12 22", 6},
        {"31 32 13", 1},
        {"31 32 14", 1},
        {"31 32 33 15 02", 1},
        {"31 35 16 1c", 4},
        {"31 32 33 17", 2},
        {"31 32 33 17 13", 1},
        {"31 32 33 17 13 13", 3},
        {"31 96", 1},
        /* Arithmetic. */
        {"09fb 19", 5},
        {"35 19", 5},
        {"3c 3a 1a", 8},
        {"09f9 32 1b", -3ULL},
        {"0e q:8000000000000000 09ff 1b", 1ULL << 63},
        {"32 35 1c", -3ULL},
        {"09ff 3a 1d", 5},
        {"36 37 1e", 42},
        {"35 1f", -5ULL},
        {"30 20", UINT64_MAX},
        {"3c 3a 21", 14},
        {"31 23 8001", 129},
        {"31 34 24", 16},
        {"31 0840 24", 0},
        {"09f0 083c 25", 15},
        {"09f0 0840 25", 0},
        {"09f0 32 26", -4ULL},
        {"09f0 0864 26", -1ULL},
        {"3c 3a 27", 6},
        /* Branches: taken, not taken, and a loop that doubles 1 five times. */
        {"31 2f 0100 32", 1},
        {"31 31 28 0100 32", 1},
        {"31 30 28 0100 32", 2},
        {"31 35  16 12 22 16 31 1c 12 28 f6ff  13", 32},
    };
    check_values(JU_ARCH_X86_64, cases, SAMPLE_COUNT(cases));
}

static void values_wrap_at_the_word_of_a_32_bit_cpu(void **state) {
    (void)state;
    static const expression_case cases[] = {
        {"30 31 1c", UINT32_MAX}, {"03 w:ffffffff 31 22", 0}, {"57 06", 0x44332211},
        {"09ff 30 2d", 1},        {"09f0 32 26", 0xfffffffc}, {"09f9 32 1b", 0xfffffffd},
        {"09f0 4c 25", 15},
    };
    check_values(JU_ARCH_I386, cases, SAMPLE_COUNT(cases));
}

static void comparisons_are_signed(void **state) {
    (void)state;
    /* DW_OP_eq, ge, gt, le, lt and ne, for -1, 0 and 1 against 0. */
    static const char *const truths[] = {"010", "011", "001", "110", "100", "101"};
    for (unsigned operation = 0; operation < SAMPLE_COUNT(truths); operation++) {
        for (unsigned left = 0; left < 3; left++) {
            ju_section expression = sample("09 %02x 30 %02x", (left - 1) & 0xff, 0x29 + operation);
            uint64_t value = 0;
            assert_int_equal(ju_evaluate(&expression, &inputs, &value, NULL), JU_OK);
            assert_int_equal(value, truths[operation][left] - '0');
        }
    }
}

static void the_cfa_starts_on_the_stack_if_given(void **state) {
    (void)state;
    ju_section expression = sample("38 1c");
    uint64_t value = 0;
    ju_expression_inputs with_cfa = {.cfa = &(uint64_t){0x108}};
    assert_int_equal(ju_evaluate(&expression, &with_cfa, &value, NULL), JU_OK);
    assert_int_equal(value, 0x100);
}

static void failures_give_their_offset(void **state) {
    (void)state;
    static const bad_sample cases[] = {
        {"", JU_ERR_MALFORMED, 0, "too few"},
        {"31 22", JU_ERR_MALFORMED, 1, "too few"},
        {"31 32 17", JU_ERR_MALFORMED, 2, "too few"},
        {"31 15 01", JU_ERR_MALFORMED, 1, "too few"},
        {"31 30 1b", JU_ERR_MALFORMED, 2, "zero"},
        {"31 30 1d", JU_ERR_MALFORMED, 2, "zero"},
        {"57 94 09", JU_ERR_MALFORMED, 1, "size"},
        {"31 2f 0100", JU_ERR_MALFORMED, 1, "branch"},
        {"31 2f fbff", JU_ERR_MALFORMED, 1, "branch"},
        {"96 2f fdff", JU_ERR_LIMIT, 1, "steps"},
        {"31 2f fcff", JU_ERR_LIMIT, 0, "deep"},
        {"31 0c 00", JU_ERR_TRUNCATED, 2, "past the end"},
        {"31 9c", JU_ERR_UNSUPPORTED, 1, "opcode"},
        {"31 75 00", JU_ERR_NO_VALUE, 1, "register"},
        {"90 8001", JU_ERR_NO_VALUE, 0, "register"},
        {"31 06", JU_ERR_UNREADABLE, 1, "memory"},
    };
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        ju_section expression = sample("%s", cases[i].bytes);
        ju_decode_error error;
        check_error(ju_evaluate(&expression, &inputs, &(uint64_t){0}, &error), &error,
                    cases[i].status, cases[i].offset, cases[i].reason);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_operation_has_its_effect),
        cmocka_unit_test(values_wrap_at_the_word_of_a_32_bit_cpu),
        cmocka_unit_test(comparisons_are_signed),
        cmocka_unit_test(the_cfa_starts_on_the_stack_if_given),
        cmocka_unit_test(failures_give_their_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
