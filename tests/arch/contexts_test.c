/* The host's record against real signal frames and the system's headers. */
#include "tests/throw/harness.h"

#include <signal.h>
#include <string.h>

enum { FILL = 0x123400, RESUMED = 77 };

static const uint8_t *trap_at;
static const uint8_t *resume_at;
static unsigned signals_seen;

/* Fills every callee-saved register that the generator knows, and traps. */
static void run_into_trap(struct sigaction action) {
    gen_prologue(assembler, (gen_frame){.saved = GEN_ALL, .saved_float = GEN_ALL});
    gen_fill_saved(assembler, FILL);
    size_t trap = gen_trap(assembler);
    size_t resume = gen_handler_entry(assembler);
    gen_return(assembler, gen_saved(0));
    gen_function function = finish("trapping");
    trap_at = function.code + trap;
    resume_at = function.code + resume;
    signals_seen = 0;
    assert_int_equal(sigaction(SIGILL, &action, NULL), 0);
    assert_int_equal(gen_run(function, 0, 0, 0), RESUMED);
    assert_int_equal(signals_seen, 1);
}

static uint64_t register_of(const ju_cursor *cursor, ju_reg reg) {
    uint64_t value;
    assert_int_equal(ju_get_register(cursor, reg, &value), JU_OK);
    return value;
}

static void check_and_resume(ju_cursor *cursor) {
    ju_frame frame;
    ju_get_frame(cursor, &frame);
    assert_int_equal(frame.pc, (uintptr_t)trap_at);
    assert_false(frame.pc_is_return);
    for (unsigned i = 0; i < gen_saved_count(assembler); i++)
        assert_int_equal(register_of(cursor, gen_saved_register(assembler, i)), FILL + i);
    for (unsigned i = 0; i < gen_float_count(assembler); i++)
        assert_int_equal(register_of(cursor, gen_float_register(assembler, i)), FILL + 32 + i);
    assert_int_equal(ju_set_register(cursor, gen_saved_register(assembler, 0), RESUMED), JU_OK);
    signals_seen++;
    fail_msg("%s", ju_status_text(ju_resume(cursor, resume_at)));
}

static void compare_with_headers(int number, siginfo_t *info, void *ucontext) {
    (void)number;
    (void)info;
    ju_cursor cursor;
    ju_cursor_init_context(&cursor, ucontext);
    assert_memory_equal(gen_in_context(ucontext, GEN_PC), (const void *)&trap_at, sizeof trap_at);
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++) {
        const char *name = ju_register_name(JU_ARCH_HOST, reg);
        uint64_t location = 0;
        ju_status status = ju_get_register_location(&cursor, reg, &location);
        /* AArch64's vector length is no state of the frame. */
        if (status == JU_ERR_ARGUMENT || (name && !strcmp(name, "vg")))
            continue;
        bool is_pc = name && !strcmp(name + 1, "ip");
        const void *expected = gen_in_context(ucontext, is_pc ? GEN_PC : reg);
        assert_int_equal(location, (uintptr_t)expected);
        uint64_t value = 0;
        if (expected)
            memcpy(&value, expected, name && name[0] == 'e' ? sizeof(uint32_t) : sizeof value);
        assert_int_equal(register_of(&cursor, reg), value);
    }
    check_and_resume(&cursor);
}

TEST(every_register_is_where_the_headers_say) {
    run_into_trap((struct sigaction){.sa_sigaction = compare_with_headers, .sa_flags = SA_SIGINFO});
}

static void walk_out_of_handler(int number) {
    (void)number;
    ju_cursor cursor;
    ju_frame frame;
    ju_cursor_init(&cursor);
    do {
        ju_get_frame(&cursor, &frame);
        assert_int_equal(ju_step(&cursor), JU_OK);
    } while (frame.kind != JU_FRAME_SIGNAL);
    check_and_resume(&cursor);
}

/* On i386 these two have different frames and returns. */
TEST(a_handler_with_siginfo_finds_its_context) {
    run_into_trap((struct sigaction){.sa_handler = walk_out_of_handler, .sa_flags = SA_SIGINFO});
}

TEST(a_handler_without_siginfo_finds_its_context) {
    run_into_trap((struct sigaction){.sa_handler = walk_out_of_handler});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_register_is_where_the_headers_say),
        cmocka_unit_test(a_handler_with_siginfo_finds_its_context),
        cmocka_unit_test(a_handler_without_siginfo_finds_its_context),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
