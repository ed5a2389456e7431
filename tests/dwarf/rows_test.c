/* Every call frame opcode, and what a program may not do. */
#include "tests/dwarf/samples.h"

enum { START = 0x1000, PROGRAM_AT = 40 };

/* Factors 2 and -8, and only cfa=rsp+8 at entry, so that each case shows just its own rule. */
static ju_fde fde_with(const char *program) {
    ju_section section = sample("{ w:0 01 00 02 78 10 0c0708 } { ^ q:1000 q:100000 %s }", program);
    ju_fde fde;
    assert_int_equal(ju_decode_fde(&section, 16, &fde, NULL), JU_OK);
    return fde;
}

static void check_rules(const ju_fde *fde, const char *rules) {
    assert_string_equal(rules_of(fde), rules);
    check_row_at(fde);
}

static void every_opcode_has_its_effect(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"00 00", "0: cfa=rsp+8"},
        {"7f 0e10", "0: cfa=rsp+8; 126: cfa=rsp+16"},
        {"40 0e10", "0: cfa=rsp+16"},
        {"01 q:1005 0e10", "0: cfa=rsp+8; 5: cfa=rsp+16"},
        {"02ff 0e10", "0: cfa=rsp+8; 510: cfa=rsp+16"},
        {"03ffff 0e10", "0: cfa=rsp+8; 131070: cfa=rsp+16"},
        {"04 w:10000 0e10", "0: cfa=rsp+8; 131072: cfa=rsp+16"},
        {"1d q:3 0e10", "0: cfa=rsp+8; 6: cfa=rsp+16"},
        {"04 w:ffffffff 0e10", "0: cfa=rsp+8"},
        {"8302", "0: cfa=rsp+8 rbx=[cfa-16]"},
        {"05 64 8001", "0: cfa=rsp+8 reg100=[cfa-1024]"},
        {"11 03 7e", "0: cfa=rsp+8 rbx=[cfa+16]"},
        {"2f 03 02", "0: cfa=rsp+8 rbx=[cfa+16]"},
        {"14 03 02", "0: cfa=rsp+8 rbx=cfa-16"},
        {"15 03 7e", "0: cfa=rsp+8 rbx=cfa+16"},
        {"07 10", "0: cfa=rsp+8 rip=undefined"},
        {"08 03", "0: cfa=rsp+8 rbx=same"},
        {"09 03 0c", "0: cfa=rsp+8 rbx=r12"},
        {"10 03 02 7608", "0: cfa=rsp+8 rbx=[expr(76 08)]"},
        {"16 03 02 7608", "0: cfa=rsp+8 rbx=expr(76 08)"},
        {"8302 41 c3", "0: cfa=rsp+8 rbx=[cfa-16]; 2: cfa=rsp+8"},
        {"056402 41 0664", "0: cfa=rsp+8 reg100=[cfa-16]; 2: cfa=rsp+8"},
        {"05 8001 02", "0: cfa=rsp+8"}, /* beyond JU_MAX_REGISTERS */
        {"0c 06 10", "0: cfa=rbp+16"},
        {"12 06 7e", "0: cfa=rbp+16"},
        {"0d 06", "0: cfa=rbp+8"},
        {"0e 8080808020", "0: cfa=rsp+8589934592"},
        {"13 01", "0: cfa=rsp-8"},
        {"0f 03 767806 41 0c0708", "0: cfa=expr(76 78 06); 2: cfa=rsp+8"},
        {"2e 20 41 2e 00", "0: cfa=rsp+8 args=32; 2: cfa=rsp+8"},
        {"8302 0a 0e10 c3 41 0b", "0: cfa=rsp+16; 2: cfa=rsp+8 rbx=[cfa-16]"},
        {"0a 0e10 0a 0e18 41 0b 41 0b", "0: cfa=rsp+24; 2: cfa=rsp+16; 4: cfa=rsp+8"},
        {"0a 0e10 41 0b 0a 8302 41 0b", "0: cfa=rsp+16; 2: cfa=rsp+8 rbx=[cfa-16]; 4: cfa=rsp+8"},
        {"0a 0e10", "0: cfa=rsp+16"},
        {"0a 2e10 41 0b", "0: cfa=rsp+8 args=16; 2: cfa=rsp+8 args=16"}, /* as in libgcc */
    };
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        ju_fde fde = fde_with(cases[i][0]);
        check_rules(&fde, cases[i][1]);
    }
}

static void restore_returns_to_the_rule_of_the_cie(void **state) {
    (void)state;
    ju_section section = sample("{ w:0 01 00 01 78 10 0c0708 9001 10 03 01 30 }"
                                "{ ^ q:1000 q:10 0710 8302 41 d0 c3 }");
    ju_fde fde;
    assert_int_equal(ju_decode_fde(&section, 22, &fde, NULL), JU_OK);
    check_rules(&fde, "0: cfa=rsp+8 rbx=[cfa-16] rip=undefined; "
                      "1: cfa=rsp+8 rbx=[expr(30)] rip=[cfa-8]");
}

static void signing_toggles_and_is_part_of_the_state(void **state) {
    (void)state;
    ju_fde fde = fde_with("0c1f00 41 2d 41 0a 2c 41 0b");
    fde.section.arch = JU_ARCH_AARCH64;
    check_rules(&fde, "0: cfa=sp+0; 2: cfa=sp+0 signed; 4: cfa=sp+0; 6: cfa=sp+0 signed");
}

static bool count_two_rows(void *count, const ju_row *row) {
    (void)row;
    return ++*(int *)count < 2;
}

static void rows_stay_within_the_fde_and_a_visitor_can_stop(void **state) {
    (void)state;
    ju_fde fde = fde_with("41 0e10 41 0e18");
    ju_row row;
    assert_int_equal(ju_row_at(&fde, START - 1, &row, NULL), JU_NOT_FOUND);
    assert_int_equal(ju_row_at(&fde, START + fde.size, &row, NULL), JU_NOT_FOUND);
    assert_int_equal(ju_row_at(&fde, START + fde.size - 1, &row, NULL), JU_OK);
    assert_int_equal(row.start, START + 4);
    assert_int_equal(row.end, START + fde.size);
    int count = 0;
    assert_int_equal(ju_each_row(&fde, count_two_rows, &count, NULL), JU_OK);
    assert_int_equal(count, 2);
}

static bool accept_row(void *context, const ju_row *row) {
    (void)context;
    (void)row;
    return true;
}

#define FOUR(text) text text text text

static void malformed_programs_give_their_offset(void **state) {
    (void)state;
    static const bad_sample cases[] = {
        {"00 17", JU_ERR_MALFORMED, 1, "unknown call frame opcode"},
        {"1c", JU_ERR_MALFORMED, 0, "unknown call frame opcode"}, /* private to Mono */
        {"2d", JU_ERR_MALFORMED, 0, "unknown call frame opcode"}, /* only on AArch64 */
        {"0a 00 17 0b", JU_ERR_MALFORMED, 2, "unknown call frame opcode"},
        {"41 0b", JU_ERR_MALFORMED, 1, "not remembered"},
        {"0a 0b 0b", JU_ERR_MALFORMED, 2, "not remembered"},
        {"45 01 q:1001", JU_ERR_MALFORMED, 1, "backwards"},
        {"0c 07", JU_ERR_TRUNCATED, 2, "past the end"},
        {"83 80", JU_ERR_TRUNCATED, 2, "past the end"},
        {"03 01", JU_ERR_TRUNCATED, 1, "past the end"},
        {"0f 05 30", JU_ERR_TRUNCATED, 2, "past the end"},
        {"83 8080808010", JU_ERR_LIMIT, 0, "32 bits"},
        {FOUR(FOUR("0a")) "0a", JU_ERR_LIMIT, JU_MAX_REMEMBERED_STATES, "too many"},
        {FOUR(FOUR("0a")) "0a 0b" FOUR(FOUR("0b")), JU_ERR_LIMIT, JU_MAX_REMEMBERED_STATES,
         "too many"},
    };
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        ju_fde fde = fde_with(cases[i].bytes);
        ju_row row;
        ju_decode_error error;
        check_error(ju_each_row(&fde, accept_row, NULL, &error), &error, cases[i].status,
                    PROGRAM_AT + cases[i].offset, cases[i].reason);
        check_error(ju_row_at(&fde, START + 0x100, &row, &error), &error, cases[i].status,
                    PROGRAM_AT + cases[i].offset, cases[i].reason);
    }
    ju_fde fde = fde_with(FOUR(FOUR("0a")) "0e10 41" FOUR(FOUR("0b")));
    check_rules(&fde, "0: cfa=rsp+16; 2: cfa=rsp+8");
    fde = fde_with("41 0b");
    check_contains(rules_of(&fde), "0: cfa=rsp+8; error at byte 41: a state is restored");
}

static void a_cie_may_not_move_the_location_or_leave_a_state_remembered(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"41", "moves the location"}, {"0a", "remembered"}};
    for (size_t i = 0; i < SAMPLE_COUNT(cases); i++) {
        ju_section section = sample("{ w:0 01 00 01 78 10 %s } { ^ q:1000 q:10 0b }", cases[i][0]);
        ju_fde fde;
        ju_row row;
        ju_decode_error error;
        assert_int_equal(ju_decode_fde(&section, 14, &fde, NULL), JU_OK);
        check_error(ju_each_row(&fde, accept_row, NULL, &error), &error, JU_ERR_MALFORMED, 13,
                    cases[i][1]);
        check_error(ju_row_at(&fde, START, &row, &error), &error, JU_ERR_MALFORMED, 13,
                    cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_opcode_has_its_effect),
        cmocka_unit_test(restore_returns_to_the_rule_of_the_cie),
        cmocka_unit_test(signing_toggles_and_is_part_of_the_state),
        cmocka_unit_test(rows_stay_within_the_fde_and_a_visitor_can_stop),
        cmocka_unit_test(malformed_programs_give_their_offset),
        cmocka_unit_test(a_cie_may_not_move_the_location_or_leave_a_state_remembered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
