/* AArch64's pointer authentication and branch targets. */
#include "tests/throw/harness.h"

#include <signal.h>
#include <sys/auxv.h>

enum { ARM_HWCAP_PACA = 1 << 30 };

static void check_all_handlers(gen_signing signing, unsigned arena_flags) {
    for (throw_path path = BY_DISPATCHER; path <= BY_ANY; path++)
        check_program(
            (program_options){.path = path, .signing = signing, .arena_flags = arena_flags},
            "try { destructor { try { call { try { call { throw 1 } } finally { b } } } "
            "finally_pad { c } } { d } } filter 1 { a } { e } try { throw 2 } catch 0 { f }",
            "filter1 a b c d caught1 e caught2 f");
}

static void check_key(gen_signing key) {
    if (ju_host_arch() != JU_ARCH_AARCH64 || !(getauxval(AT_HWCAP) & ARM_HWCAP_PACA)) {
        print_message("this CPU does not sign return addresses\n");
        skip();
    }
    check_all_handlers(key, 0);
}

TEST(frames_signed_with_key_a_are_unwound) {
    check_key(GEN_KEY_A);
}

TEST(frames_signed_with_key_b_are_unwound) {
    check_key(GEN_KEY_B);
}

static sigjmp_buf refused;

static void on_refusal(int signal) {
    siglongjmp(refused, signal);
}

/* The control: the page refuses a call to anything but a branch target. */
static bool pages_are_guarded(void) {
    gen_arena arena = gen_arena_new(1 << 16, GEN_ARENA_BTI);
    gen_nop(assembler);
    gen_prologue(assembler, (gen_frame){0});
    gen_return(assembler, gen_const(0));
    gen_function unmarked = gen_place(assembler, &arena);
    gen_reset(assembler);
    signal(SIGILL, on_refusal);
    volatile bool guarded = true;
    if (!sigsetjmp(refused, 1))
        guarded = gen_run(unmarked, 0, 0, 0);
    signal(SIGILL, SIG_DFL);
    gen_arena_free(&arena);
    return guarded;
}

static void throw_by_dispatcher(void) {
    ju_throw(NULL, NULL, NULL);
    fail();
}

static void check_unmarked_catch(void) {
    gen *g = assembler;
    gen_arena arena = gen_arena_new(1 << 16, GEN_ARENA_BTI);
    gen_prologue(g, (gen_frame){0});
    gen_call0(g, gen_argument(0));
    ju_add_catch(g->builder, 0, g->size, g->size, NULL);
    gen_return(g, gen_const(5));
    gen_function function = gen_register(g, &arena, "unmarked_catch");
    assert_int_equal(gen_run(function, (uintptr_t)throw_by_dispatcher, 0, 0), 5);
    assert_int_equal(gen_run(function, (uintptr_t)cxx_throw, 0, 0), 5);
    gen_deregister(&function, 1);
    gen_arena_free(&arena);
}

TEST(handlers_in_a_guarded_page_are_entered) {
    if (!gen_host_has_bti()) {
        print_message("this CPU has no branch target identification\n");
        skip();
    }
    assert_true(pages_are_guarded());
    check_all_handlers(GEN_UNSIGNED, GEN_ARENA_BTI);
    check_unmarked_catch();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_signed_with_key_a_are_unwound),
        cmocka_unit_test(frames_signed_with_key_b_are_unwound),
        cmocka_unit_test(handlers_in_a_guarded_page_are_entered),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
