/* Exceptions that nothing catches, and throwing from an older frame. */
#include "tests/throw/harness.h"

#include <pthread.h>

static jmp_buf abandoned;

/* Also names the generated functions that are still on the stack. */
static void unhandled(void *context, const ju_exception *exception) {
    note("%s%zu", (const char *)context, (size_t)exception->object);
    void *pcs[64];
    ju_function function;
    for (size_t i = 0, count = ju_backtrace(pcs, 64); i < count; i++)
        if (ju_lookup(ju_return_pc(pcs[i]), &function))
            note("%s", function.name);
}

static void jump_away(void *context, const ju_exception *exception) {
    (void)context;
    note("abandon%zu", (size_t)exception->object);
    longjmp(abandoned, 1);
}

static void end_thread(void *context, const ju_exception *exception) {
    (void)context;
    pthread_exit(exception->object);
}

TEST(without_hooks_the_throw_returns_with_nothing_unwound) {
    check_program((program_options){0},
                  "try { destructor { try { throw 3 a } finally { b } } { c } } catch 2 { no }",
                  "returned:not-found a b c");
}

TEST(the_unhandled_hook_follows_the_filters_and_sees_the_whole_stack) {
    check_program((program_options){.runtime = {.context = "unhandled", .unhandled = unhandled}},
                  "try { call { try { call { throw 3 } } fault { no } } } filter 2 { a } { no }",
                  "filter3 a unhandled3 f2 f1 f0 returned:not-found");
}

TEST(the_unhandled_hook_ignores_what_is_caught_or_swallowed) {
    check_program((program_options){.runtime = {.context = "unhandled", .unhandled = unhandled}},
                  "try { try { throw 1 } filter 1 { throw 2 } { no } } catch 0 { a }",
                  "filter1 caught1 a");
}

static const char *run_to_abandon(const char *text, throw_path path) {
    program_options options = {
        .path = path,
        .runtime = {.context = "unhandled", .unhandled = unhandled, .abandon = jump_away}};
    program_entry *volatile entry = load_program(parse_program(text), &options);
    if (!setjmp(abandoned)) {
        shadow_next_call((uintptr_t)entry);
        entry();
    }
    unload_program();
    return take_events();
}

TEST(abandon_comes_after_every_cleanup) {
    const char *text = "try { try { call { try { throw 3 } finally_pad { a } } } catch 2 { no } } "
                       "fault { b } no";
    assert_string_equal(run_to_abandon(text, BY_DISPATCHER), "unhandled3 f1 f0 a b abandon3");
    assert_string_equal(run_to_abandon(text, BY_SIGNAL), "unhandled3 f1 f0 a b abandon3");
}

TEST(abandon_runs_the_destructors_between_cleanups) {
    assert_string_equal(
        run_to_abandon("try { destructor { try { throw 3 } finally { a } } { b } } fault { c }",
                       BY_DISPATCHER),
        "unhandled3 f1 f0 a b c abandon3");
}

static void abandon_inside(void) {
    program_entry *volatile entry = load_program(parse_program("try { throw 3 } fault { a }"),
                                                 &(program_options){.runtime.abandon = jump_away});
    if (!setjmp(abandoned))
        entry();
    unload_program();
    note("after");
}

static void note_destructor(void) {
    note("destructor");
}

TEST(abandon_leaves_older_native_frames_alive) {
    cxx_destructor(abandon_inside, note_destructor);
    assert_string_equal(take_events(), "a abandon3 after destructor");
}

static void *run_entry(void *entry) {
    shadow_next_call((uintptr_t)entry);
    ((program_entry *)(uintptr_t)entry)();
    return NULL;
}

TEST(abandon_can_end_the_thread_without_repeating_cleanups) {
    program_entry *entry =
        load_program(parse_program("try { call { try { throw 3 } finally { a } } } finally { b }"),
                     &(program_options){.runtime.abandon = end_thread});
    pthread_t thread;
    void *result;
    assert_int_equal(pthread_create(&thread, NULL, run_entry, (void *)(uintptr_t)entry), 0);
    assert_int_equal(pthread_join(thread, &result), 0);
    unload_program();
    assert_int_equal((uintptr_t)result, 3);
    assert_string_equal(take_events(), "a b");
}

static uintptr_t throw_one(void) {
    return 100 + ju_throw(NULL, (void *)1, NULL);
}

TEST(code_without_unwind_data_stops_the_search) {
    gen_write_caller(assembler, (gen_frame){0});
    gen_function unregistered = gen_place(assembler, &code_arena);
    gen_reset(assembler);
    assert_int_equal(
        gen_run(write_catcher(NULL, NULL), (uintptr_t)unregistered.code, (uintptr_t)throw_one, 0),
        100 + JU_ERR_NO_UNWIND_INFO);
}

/* Throws from the frame of the function "f<number>". */
static void throw_from_function(uintptr_t number) {
    ju_cursor cursor;
    ju_procedure procedure;
    ju_cursor_init(&cursor);
    do {
        assert_int_equal(ju_step(&cursor), JU_OK);
        assert_int_equal(ju_get_procedure(&cursor, &procedure), JU_OK);
    } while (!procedure.function.id || procedure.function.name[1] != (char)('0' + number));
    ju_throw_from(NULL, (void *)5, NULL, &cursor);
    note("returned");
}

TEST(a_throw_from_an_older_frame_drops_the_newer_ones) {
    check_program((program_options){.hook = throw_from_function},
                  "try { call { try { transition { try { try { hook 1 } finally { no } } "
                  "catch 0 { no } } } finally { a } } } catch 0 { b }",
                  "a caught5 b");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_hooks_the_throw_returns_with_nothing_unwound),
        cmocka_unit_test(the_unhandled_hook_follows_the_filters_and_sees_the_whole_stack),
        cmocka_unit_test(the_unhandled_hook_ignores_what_is_caught_or_swallowed),
        cmocka_unit_test(abandon_comes_after_every_cleanup),
        cmocka_unit_test(abandon_runs_the_destructors_between_cleanups),
        cmocka_unit_test(abandon_leaves_older_native_frames_alive),
        cmocka_unit_test(abandon_can_end_the_thread_without_repeating_cleanups),
        cmocka_unit_test(code_without_unwind_data_stops_the_search),
        cmocka_unit_test(a_throw_from_an_older_frame_drops_the_newer_ones),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
