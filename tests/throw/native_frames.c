/* The dispatcher meets C++ frames. */
#include "tests/throw/harness.h"

#include <pthread.h>
#include <stdlib.h>
#include <unwind.h>

static const program_options foreign = {.path = BY_DISPATCHER};

static unsigned raised;

static void counting_raise(void *context, void *object) {
    raised++;
    cxx_raise(context, object);
}

TEST(destructors_and_finallys_run_in_stack_order) {
    const char *text = "try { destructor { try { destructor { try { throw 1 } finally { b } } { c }"
                       " } finally_pad { d } } { e } } filter 1 { a } { f }";
    check_every_path(text, "filter1 a b c d e caught1 f");
    check_program(foreign, text, "filter1 a b c d e caught1 f");
}

TEST(a_destructor_can_throw_and_catch_meanwhile) {
    check_program(foreign,
                  "try { destructor { throw 2 } { try { destructor { throw 3 } { a } } "
                  "catch 3 { b } } } catch 2 { c }",
                  "a caught3 b caught2 c");
}

TEST(catch_all_sees_a_foreign_exception) {
    check_program(foreign,
                  "try { cxx_catch_all { try { throw 1 } finally { a } } { b } c } catch 0 { no }",
                  "a ... b c");
}

TEST(catch_all_needs_no_catch_beyond_it) {
    check_program(foreign, "cxx_catch_all { throw 1 } { a } b", "... a b");
}

TEST(a_foreign_exception_is_rethrown_to_a_generated_catch) {
    check_program(foreign, "try { try { cxx_rethrow { throw 4 } } finally { a } } catch 2 { b }",
                  "... a caught4 b");
}

TEST(typed_catches_let_a_foreign_exception_pass) {
    check_program(foreign, "try { cxx_catch { cxx_miss { throw 1 } } { no } } catch 0 { a }",
                  "caught1 a");
}

TEST(a_raised_exception_reaches_a_typed_catch_without_rerunning_filters) {
    check_every_path("cxx_catch { try { try { throw 3 } finally { b } } filter 2 { a } { no } } "
                     "{ c }",
                     "filter3 a b c++3 c");
}

TEST(a_raised_exception_returns_to_generated_code_as_its_object) {
    check_every_path("try { cxx_miss { try { throw 3 } filter 2 { a } { no } } } "
                     "filter 3 { b } { c }",
                     "filter3 a filter3 b caught3 c");
}

/* With a foreign exception, libstdc++ would terminate here. */
TEST(catch_all_inside_an_active_handler_gets_a_raised_exception) {
    check_every_path("cxx_catch { throw 1 } { cxx_catch_all { throw 2 } { a } b } c",
                     "c++1 ... a b c");
}

TEST(catch_all_inside_an_active_handler_needs_no_raise) {
    check_program(foreign, "cxx_catch_all { throw 1 } { cxx_catch_all { throw 2 } { a } b } c",
                  "... ... a b c");
    check_program(foreign,
                  "cxx_catch_all { throw 1 } { try { try { cxx_rethrow { throw 4 } } "
                  "finally { a } } catch 2 { b } } c",
                  "... ... a caught4 b c");
}

static void throw_seven(void) {
    ju_throw(NULL, (void *)7, NULL);
}

/* libstdc++'s streams rethrow an abi::__forced_unwind, and swallow anything else. */
TEST(a_throw_is_not_taken_for_a_forced_unwind) {
    assert_true(cxx_stream_goes_bad(throw_seven));
    assert_true(cxx_is_idle());
}

TEST(only_a_cxx_catch_makes_the_runtime_raise) {
    program_options options = {.runtime.raise = counting_raise};
    raised = 0;
    assert_string_equal(
        run_program("cxx_catch { try { destructor { throw 1 } { a } } catch 0 { } } { no }",
                    &options),
        "a caught1");
    assert_int_equal(raised, 0);
    assert_string_equal(run_program("cxx_catch { throw 1 } { }", &options), "c++1");
    assert_int_equal(raised, 1);
}

TEST(native_handlers_see_the_transition_chain_cut_back) {
    const char *text = "transition { cxx_catch_all { transition { destructor { transition { "
                       "throw 1 } } { a } } } { b } }";
    check_every_path(text, "a^2 ... b^1");
    check_program(foreign, text, "a^2 ... b^1");
}

static int throwing_comparison(const void *a, const void *b) {
    (void)a, (void)b;
    return (int)ju_throw(NULL, (void *)7, NULL);
}

static uintptr_t sort_badly(void) {
    int values[] = {3, 1, 2};
    qsort(values, 3, sizeof values[0], throwing_comparison);
    return 0;
}

TEST(libc_frames_are_crossed) {
    assert_int_equal(gen_run(write_catcher(NULL, NULL), (uintptr_t)sort_badly, 0, 0), 7);
}

/* ---- Frames with a personality routine of their own ---- */

static gen_function own_frame;
static uintptr_t deepest_offer, shallowest_offer;
static size_t offers;

static _Unwind_Reason_Code note_offer(int version, _Unwind_Action actions,
                                      _Unwind_Exception_Class class,
                                      struct _Unwind_Exception *exception,
                                      struct _Unwind_Context *context) {
    (void)version, (void)actions, (void)class, (void)exception, (void)context;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    deepest_offer = offers && deepest_offer < here ? deepest_offer : here;
    shallowest_offer = offers && shallowest_offer > here ? shallowest_offer : here;
    offers++;
    return _URC_CONTINUE_UNWIND;
}

static uintptr_t descend_own_frames(uintptr_t left) {
    if (!left)
        throw_seven();
    return gen_run(own_frame, (uintptr_t)descend_own_frames, left - 1, 0);
}

TEST(frames_with_their_own_routine_take_no_stack_each) {
    enum { FRAMES = 200 };
    gen_write_caller(assembler, (gen_frame){0});
    ju_set_personality(assembler->builder, (uintptr_t)note_offer, 0);
    own_frame = finish("own_frame");
    assert_int_equal(gen_run(write_catcher(NULL, NULL), (uintptr_t)descend_own_frames, FRAMES, 0),
                     7);
    assert_int_equal(offers, FRAMES);
    assert_in_range(shallowest_offer - deepest_offer, 0, 4096);
}

/* ---- Many exceptions in native frames at once ---- */

enum { THREADS = 4, NESTED_THROWS = 300 };

static gen_function catcher;
static _Thread_local uintptr_t depth, mistakes;

static void throw_and_catch_deeper(void);

static void throw_depth(void) {
    ju_throw(NULL, (void *)depth, NULL);
}

static void throw_under_destructor(void) {
    cxx_destructor(throw_depth, throw_and_catch_deeper);
}

/* Each exception is thrown by the destructor that the one before it is running. */
static void throw_and_catch_deeper(void) {
    uintptr_t mine = ++depth;
    if (mine <= NESTED_THROWS &&
        (gen_run)(catcher, (uintptr_t)throw_under_destructor, 0, 0) != mine)
        mistakes++;
}

static void *count_right_catches(void *unused) {
    (void)unused;
    throw_and_catch_deeper();
    return (void *)(depth - 1 - mistakes);
}

TEST(threads_keep_hundreds_of_exceptions_in_flight) {
    pthread_t threads[THREADS];
    catcher = write_catcher(NULL, NULL);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, count_right_catches, NULL), 0);
    for (size_t i = 0; i < THREADS; i++) {
        void *right;
        assert_int_equal(pthread_join(threads[i], &right), 0);
        assert_int_equal((uintptr_t)right, NESTED_THROWS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(destructors_and_finallys_run_in_stack_order),
        cmocka_unit_test(a_destructor_can_throw_and_catch_meanwhile),
        cmocka_unit_test(catch_all_sees_a_foreign_exception),
        cmocka_unit_test(catch_all_needs_no_catch_beyond_it),
        cmocka_unit_test(a_foreign_exception_is_rethrown_to_a_generated_catch),
        cmocka_unit_test(typed_catches_let_a_foreign_exception_pass),
        cmocka_unit_test(a_raised_exception_reaches_a_typed_catch_without_rerunning_filters),
        cmocka_unit_test(a_raised_exception_returns_to_generated_code_as_its_object),
        cmocka_unit_test(catch_all_inside_an_active_handler_gets_a_raised_exception),
        cmocka_unit_test(only_a_cxx_catch_makes_the_runtime_raise),
        cmocka_unit_test(native_handlers_see_the_transition_chain_cut_back),
        cmocka_unit_test(libc_frames_are_crossed),
        cmocka_unit_test(threads_keep_hundreds_of_exceptions_in_flight),
        cmocka_unit_test(catch_all_inside_an_active_handler_needs_no_raise),
        cmocka_unit_test(a_throw_is_not_taken_for_a_forced_unwind),
        cmocka_unit_test(frames_with_their_own_routine_take_no_stack_each),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
