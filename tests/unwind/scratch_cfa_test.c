/* Hand-written x86-64 assembly, as in libcrypto, may keep its CFA in a register that calls destroy
 * while it calls a private function that leaves the register alone. */
#include "tests/support/gen_scratch_cfa.h"
#include "tests/unwind/walks.h"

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
