/* What is particular to C++ exceptions and forced unwinds. handlers.c has what they share. */
#include "tests/support/signal_frames.h"
#include "tests/throw/harness.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static void note_idle(uintptr_t number) {
    (void)number;
    note(cxx_is_idle() ? "idle" : "busy");
}

static const program_options by_cxx = {.path = BY_CXX, .hook = note_idle};

TEST(the_exception_is_destroyed_before_a_generated_catch_runs) {
    check_program(by_cxx, "try { try { throw 1 } finally { hook 0 } } catch 0 { hook 0 }",
                  "busy caught1 idle");
}

TEST(a_replaced_exception_is_destroyed) {
    check_program(by_cxx, "try { try { throw 1 } fault { throw 2 } } catch 0 { hook 0 }",
                  "caught2 idle");
    check_program(by_cxx, "try { try { throw 1 } fault_pad { throw 2 } } catch 0 { hook 0 }",
                  "caught2 idle");
}

TEST(an_exception_swallowed_by_a_filter_is_destroyed) {
    check_program(by_cxx, "try { try { throw 1 } filter 1 { throw 2 } { no } } catch 0 { hook 0 }",
                  "filter1 caught1 idle");
}

TEST(cleanups_run_on_the_way_to_a_cxx_catch) {
    check_program(by_cxx,
                  "cxx_catch { try { try { try { hole 1 { throw 5 } } finally { a } } "
                  "finally { no } } fault_pad { b } } { hook 0 } hook 0",
                  "a b c++5 busy idle");
}

static uintptr_t call_catcher_with_int(const gen_function *catcher) {
    return gen_run(*catcher, (uintptr_t)cxx_throw_int, 42, 0) + 1000;
}

TEST(without_a_callback_a_catch_takes_its_type_info) {
    static const ju_runtime runtime = {.adopt = cxx_adopt_int};
    gen_function outer = write_catcher(&runtime, NULL);
    gen_function right = write_catcher(&runtime, cxx_int_type());
    gen_function wrong = write_catcher(&runtime, cxx_carrier_type());
    assert_int_equal(gen_run(outer, (uintptr_t)call_catcher_with_int, (uintptr_t)&right, 0), 1042);
    assert_int_equal(gen_run(outer, (uintptr_t)call_catcher_with_int, (uintptr_t)&wrong, 0), 42);
    assert_true(cxx_is_idle());
}

TEST(without_adopt_a_catch_receives_no_dangling_object) {
    gen_function catcher = write_catcher(NULL, NULL);
    assert_int_equal(call_catcher_with_int(&catcher), 1000);
    assert_true(cxx_is_idle());
}

static bool describe_exception(void *context, const void *type, const ju_exception *exception) {
    note("%s %s %d %s %s", (const char *)context, (const char *)type,
         *(const int *)exception->object, exception->cxx_type == cxx_int_type() ? "int" : "other",
         exception->native && !exception->runtime ? "native" : "ours");
    return true;
}

TEST(the_runtime_matches_a_cxx_exception_once) {
    static const ju_runtime runtime = {.context = "context", .matches = describe_exception};
    gen_function catcher = write_catcher(&runtime, "type");
    assert_int_equal(call_catcher_with_int(&catcher), 1000);
    assert_string_equal(take_events(), "context type 42 int native");
}

static gen_function nesting_catcher;
static unsigned filter_runs;

static uintptr_t count_and_accept(void) {
    return ++filter_runs;
}

static void throw_deeper(uintptr_t depth) {
    if (depth)
        gen_run(nesting_catcher, depth - 1, 0, 0);
}

/* The finally of each throw starts the next, before that throw has reached its catch. */
TEST(a_filter_runs_once_however_many_exceptions_are_pending) {
    enum { PENDING = 40 };
    gen *g = assembler;
    gen_prologue(g, (gen_frame){0});
    gen_call1(g, gen_pointer(cxx_throw_int), gen_const(1));
    size_t end = g->size;
    gen_trap(g);
    size_t finally = gen_funclet(g, (gen_frame){0});
    gen_call1(g, gen_pointer(throw_deeper), gen_parent_slot(GEN_SLOT_ARGUMENT));
    gen_return(g, gen_const(0));
    ju_add_finally(g->builder, 0, end, finally, g->size);
    gen_function thrower = finish("thrower");

    gen_prologue(g, (gen_frame){0});
    gen_call1(g, gen_pointer(thrower.code), gen_argument(0));
    end = g->size;
    size_t handler = gen_handler_entry(g);
    gen_return(g, gen_const(0));
    size_t filter = gen_funclet(g, (gen_frame){0});
    gen_call0(g, gen_pointer(count_and_accept));
    gen_return(g, gen_result());
    ju_add_filter(g->builder, 0, end, handler, filter);
    nesting_catcher = finish("catcher");

    throw_deeper(PENDING);
    assert_int_equal(filter_runs, PENDING);
    assert_true(cxx_is_idle());
}

/* ---- Forced unwinds ---- */

static const char forced_program[] =
    "try { try { destructor { try { try { try { try { try { hole 0 { hook 0 } } finally { no } } "
    "finally { a } } catch 0 { no } } fault_pad { b } } filter 1 { no } { no } } { c } } "
    "fault { d } } finally_pad { e } no";

static sem_t waiting;

static void exit_thread(uintptr_t number) {
    (void)number;
    pthread_exit(&waiting);
}

static void wait_for_cancellation(uintptr_t number) {
    (void)number;
    sem_post(&waiting);
    for (;;)
        pause();
}

static void *run_entry(void *entry) {
    shadow_next_call((uintptr_t)entry);
    ((program_entry *)(uintptr_t)entry)();
    return NULL;
}

static pthread_t start_forced_program(void (*hook)(uintptr_t)) {
    program_entry *entry =
        load_program(parse_program(forced_program), &(program_options){.hook = hook});
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_entry, (void *)(uintptr_t)entry), 0);
    return thread;
}

static void check_forced_end(pthread_t thread, void *expected) {
    void *result;
    assert_int_equal(pthread_join(thread, &result), 0);
    unload_program();
    assert_ptr_equal(result, expected);
    assert_string_equal(take_events(), "a b c d e");
}

TEST(pthread_exit_runs_only_cleanups) {
    check_forced_end(start_forced_program(exit_thread), &waiting);
}

TEST(cancellation_runs_only_cleanups) {
    if (!system_unwinder_crosses_signals()) {
        print_message(SYSTEM_STOPS_AT_SIGNALS);
        skip();
    }
    assert_int_equal(sem_init(&waiting, 0, 0), 0);
    pthread_t thread = start_forced_program(wait_for_cancellation);
    assert_int_equal(sem_wait(&waiting), 0);
    assert_int_equal(pthread_cancel(thread), 0);
    check_forced_end(thread, PTHREAD_CANCELED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_exception_is_destroyed_before_a_generated_catch_runs),
        cmocka_unit_test(a_replaced_exception_is_destroyed),
        cmocka_unit_test(an_exception_swallowed_by_a_filter_is_destroyed),
        cmocka_unit_test(cleanups_run_on_the_way_to_a_cxx_catch),
        cmocka_unit_test(without_a_callback_a_catch_takes_its_type_info),
        cmocka_unit_test(without_adopt_a_catch_receives_no_dangling_object),
        cmocka_unit_test(the_runtime_matches_a_cxx_exception_once),
        cmocka_unit_test(a_filter_runs_once_however_many_exceptions_are_pending),
        cmocka_unit_test(pthread_exit_runs_only_cleanups),
        cmocka_unit_test(cancellation_runs_only_cleanups),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
