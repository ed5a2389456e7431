/* Transition records whose addresses do not tell their age: where the alternate signal stack lies
 * inside the thread's own, and where AddressSanitizer keeps local variables off the stack. */
#include "tests/unwind/walks.h"

#include <stdlib.h>

static ju_thread *thread;
static gen_function catcher;
static void (*volatile inside_record)(void);
static void (*volatile inside_handler)(void);
static uintptr_t newest_record;

static NOINLINE uintptr_t call_with_record(uintptr_t unused) {
    ju_transition record;
    ju_push_transition(thread, &record, JU_TRANSITION_INTERNAL, 0);
    newest_record = (uintptr_t)&record;
    inside_record();
    ju_pop_transition(thread, &record);
    return unused;
}

static void throw_something(void) {
    ju_throw(NULL, &thread, NULL);
    fail();
}

static void assert_catches(uintptr_t callback) {
    assert_int_equal(gen_run(catcher, callback, 0, 0), (uintptr_t)&thread);
}

static void expect_one_marker(void) {
    size_t markers = 0;
    ju_cursor cursor;
    for (ju_cursor_init(&cursor); ju_step(&cursor) == JU_OK;)
        markers += frame_of(&cursor).kind == JU_FRAME_TRANSITION;
    assert_int_equal(markers, 1);
}

/* A record is pushed and dropped by an exception, and the one that was there before must stay. */
static void expect_only_newer_record_popped(void) {
    ju_transition *older = thread->transitions;
    assert_non_null(older);
    inside_record = throw_something;
    assert_catches((uintptr_t)call_with_record);
    assert_ptr_equal(thread->transitions, older);
}

static void run_handler(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    (void)context;
    inside_handler();
}

static void raise_signal(void) {
    assert_int_equal(raise(SIGUSR1), 0);
}

/* The stack in static memory is the control. AddressSanitizer would move the other off the stack.
 */
static __attribute__((no_sanitize("address"))) void on_both_signal_stacks(void (*check)(void)) {
    enum { SIZE = 256 << 10 };
    static char elsewhere[SIZE];
    char within_own_stack[SIZE];
    handle_signal(SIGUSR1, run_handler, SA_ONSTACK);
    for (int is_within = 0; is_within < 2; is_within++) {
        stack_t stack = {.ss_sp = is_within ? within_own_stack : elsewhere, .ss_size = SIZE};
        stack_t before;
        assert_int_equal(sigaltstack(&stack, &before), 0);
        inside_record = raise_signal;
        inside_handler = check;
        call_with_record(0);
        assert_int_equal(sigaltstack(&before, NULL), 0);
    }
}

TEST(a_walk_from_a_signal_stack_meets_the_records_below_it) {
    on_both_signal_stacks(expect_one_marker);
}

TEST(a_catch_on_a_signal_stack_keeps_the_records_below_it) {
    on_both_signal_stacks(expect_only_newer_record_popped);
}

TEST(a_record_is_met_wherever_its_variable_is_kept) {
    inside_record = expect_one_marker;
    gen_run(catcher, (uintptr_t)call_with_record, 0, 0);
    uintptr_t distance = (uintptr_t)__builtin_frame_address(0) - newest_record;
    if (getenv("JU_TEST_FAKE_STACK"))
        assert_true(distance > 1 << 20);
}

TEST(a_catch_pops_the_newer_records_wherever_they_are_kept) {
    inside_record = expect_only_newer_record_popped;
    call_with_record(0);
    assert_null(thread->transitions);
}

static int set_up(void **state) {
    open_assembler(state);
    gen_prologue(assembler, (gen_frame){.size = 16});
    size_t start = assembler->size;
    gen_call1(assembler, gen_argument(0), gen_const(0));
    size_t end = assembler->size;
    gen_return_early(assembler, gen_const(0));
    ju_add_catch(assembler->builder, start, end, gen_handler_entry(assembler), NULL);
    gen_return(assembler, gen_caught());
    catcher = finish("catcher");
    return ju_attach_thread(NULL, NULL, &thread);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_from_a_signal_stack_meets_the_records_below_it),
        cmocka_unit_test(a_catch_on_a_signal_stack_keeps_the_records_below_it),
        cmocka_unit_test(a_record_is_met_wherever_its_variable_is_kept),
        cmocka_unit_test(a_catch_pops_the_newer_records_wherever_they_are_kept),
    };
    return cmocka_run_group_tests(tests, set_up, close_assembler);
}
