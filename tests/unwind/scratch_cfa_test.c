/* Hand-written x86-64 assembly, as in libcrypto, may keep its CFA in a register that calls destroy
 * while it calls a private function that leaves the register alone. */
#include "tests/unwind/walks.h"

/* Each outer function realigns its stack, and only r11 remembers where that was. */
#define OUTER(name, leaf)                                                                          \
    ".type " name ", @function\n" name ": .cfi_startproc\n"                                        \
    "mov %rsp, %r11\n.cfi_def_cfa_register %r11\nand $-128, %rsp\ncall " leaf "\n"                 \
    "mov %r11, %rsp\n.cfi_def_cfa_register %rsp\nret\n.cfi_endproc\n"
#define LEAF(name, body) name ": .cfi_startproc\n" body "\nret\n.cfi_endproc\n"

void call_silent_leaf(void);
void call_destroying_leaf(void);
/* clang-format off */
__asm__(".pushsection .text\n"
        OUTER("call_silent_leaf", "silent_leaf") LEAF("silent_leaf", "int3")
        OUTER("call_destroying_leaf", "destroying_leaf")
        LEAF("destroying_leaf", "not %r11\nint3\nnot %r11")
        ".popsection");
/* clang-format on */

static ju_status walk_end;
static size_t frames_agreed;

static void compare_walks(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    void *pcs[MOST_FRAMES];
    ju_backtrace_context(context, pcs, MOST_FRAMES, &walk_end);
    frames_agreed = agree_with_libgcc(0);
}

static void step_to_the_end(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    ju_cursor cursor;
    ju_cursor_init_context(&cursor, context);
    uint64_t value;
    assert_int_equal(ju_step(&cursor), JU_OK);
    assert_int_equal(ju_get_register(&cursor, JU_X64_R11, &value), JU_ERR_NO_VALUE);
    while ((walk_end = ju_step(&cursor)) == JU_OK)
        continue;
}

TEST(a_register_that_the_callee_does_not_mention_still_gives_the_cfa) {
    handle_signal(SIGTRAP, compare_walks, 0);
    call_silent_leaf();
    assert_int_equal(walk_end, JU_END);
    assert_true(frames_agreed > 5);
}

TEST(such_a_register_is_not_given_out_and_garbage_in_it_ends_the_walk) {
    handle_signal(SIGTRAP, step_to_the_end, 0);
    call_destroying_leaf();
    assert_int_equal(walk_end, JU_ERR_UNREADABLE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_register_that_the_callee_does_not_mention_still_gives_the_cfa),
        cmocka_unit_test(such_a_register_is_not_given_out_and_garbage_in_it_ends_the_walk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
