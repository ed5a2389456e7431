/* Faults in generated code become exceptions. */
#include "tests/throw/harness.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static ju_trace_frame frames[4];
static ju_trace trace = {.frames = frames, .capacity = 4};
static unsigned throw_flags;

static void throw_signal_number(int signal, siginfo_t *info, void *context) {
    ju_throw_after_signal(NULL, (void *)(uintptr_t)signal, &trace, info, context, throw_flags);
}

/* cmocka puts its own handlers back after each test. */
static void throw_on(int signal, unsigned flags) {
    struct sigaction action = {.sa_sigaction = throw_signal_number,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    assert_int_equal(sigaction(signal, &action, NULL), 0);
    throw_flags = flags;
}

static size_t load_null(gen *g) {
    return gen_load(g, gen_result(), gen_const(0));
}

static size_t store_null(gen *g) {
    return gen_store(g, gen_const(0), gen_const(0));
}

/* The try is the first byte of the faulting instruction, and no more. */
static void check_fault(int signal, size_t (*write_fault)(gen *)) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){.saved = GEN_ALL});
    size_t fault = write_fault(g);
    gen_return_early(g, gen_const(0));
    ju_add_catch(g->builder, fault, fault + 1, gen_handler_entry(g), NULL);
    gen_return(g, gen_caught());
    gen_function function = finish("faults");

    sigset_t mask, original;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, &original);
    throw_on(signal, 0);
    for (int i = 0; i < 3; i++)
        assert_int_equal(gen_run(function, 0, 0, 0), signal);
    pthread_sigmask(SIG_SETMASK, &original, &mask);
    assert_true(sigismember(&mask, SIGUSR1));
    assert_false(sigismember(&mask, SIGUSR2) || sigismember(&mask, signal));

    assert_int_equal(trace.count, 1);
    assert_ptr_equal(frames[0].pc.address, function.code + fault);
    assert_false(frames[0].pc.is_return);
}

TEST(a_null_load_throws_at_its_exact_pc_with_the_mask_restored) {
    check_fault(SIGSEGV, load_null);
}

TEST(a_null_store_does_too) {
    check_fault(SIGSEGV, store_null);
}

TEST(a_trap_does_too) {
    check_fault(SIGILL, gen_trap);
}

TEST(a_division_by_zero_does_too) {
    if (!gen_division_traps(assembler)) {
        print_message("division does not trap on this CPU\n");
        skip();
    }
    check_fault(SIGFPE, gen_divide_by_zero);
}

/* It faults with its return address still where the call put it. */
TEST(a_function_without_a_frame_can_fault) {
    load_null(assembler);
    gen_function leaf = finish("leaf");
    throw_on(SIGSEGV, 0);
    assert_int_equal(gen_run(write_catcher(NULL, NULL), (uintptr_t)leaf.code, 0, 0), SIGSEGV);
    assert_int_equal(trace.count, 2);
}

static void exit_with_signal(int signal) {
    _exit(signal);
}

TEST(an_unhandled_fault_ends_in_a_trap) {
    load_null(assembler);
    gen_function leaf = finish("leaf");
    throw_on(SIGSEGV, 0);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGILL, exit_with_signal);
        signal(SIGTRAP, exit_with_signal);
        _exit((int)gen_run(leaf, 0, 0, 0));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_true(WEXITSTATUS(status) == SIGILL || WEXITSTATUS(status) == SIGTRAP);
}

static char alternate[JU_OVERFLOW_HEADROOM];
static const stack_t alternate_stack = {.ss_sp = alternate, .ss_size = sizeof alternate};

static void note_stack(uintptr_t sp) {
    note(sp - (uintptr_t)alternate < sizeof alternate ? "alternate" : "own");
}

TEST(handlers_of_an_ordinary_fault_leave_the_alternate_stack) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){0});
    size_t fault = load_null(g);
    gen_return(g, gen_const(0));
    size_t finally = gen_funclet(g, (gen_frame){0});
    gen_call1(g, gen_pointer(note_stack), gen_sp());
    gen_return(g, gen_result());
    ju_add_finally(g->builder, fault, fault + 1, finally, g->size);
    gen_function faults = finish("faults");

    stack_t previous;
    assert_int_equal(sigaltstack(&alternate_stack, &previous), 0);
    throw_on(SIGSEGV, 0);
    uintptr_t caught = gen_run(write_catcher(NULL, NULL), (uintptr_t)faults.code, 0, 0);
    sigaltstack(&previous, NULL);
    assert_int_equal(caught, SIGSEGV);
    assert_string_equal(take_events(), "own");
}

/* ---- Stack overflow ---- */

enum { STACK_SIZE = 2 << 20, RECURSION_FRAME = 1024 };

static struct overflow {
    gen_function catcher, recursion;
    uintptr_t deepest_sp;
    uintptr_t first_cleanup_sp, last_cleanup_sp;
    uintptr_t cleanups;
    uintptr_t caught[2];
} overflow;

static void count_cleanup(uintptr_t sp) {
    if (overflow.cleanups++ == 0)
        overflow.first_cleanup_sp = sp;
    overflow.last_cleanup_sp = sp;
}

/* f(f) calls itself inside a try with a finally. */
static gen_function write_recursion(void) {
    gen *g = assembler;
    gen_prologue(g, (gen_frame){.size = RECURSION_FRAME, .saved = GEN_ALL});
    gen_store(g, gen_pointer(&overflow.deepest_sp), gen_sp());
    size_t start = g->size;
    gen_call1(g, gen_argument(0), gen_argument(0));
    size_t end = g->size;
    gen_return(g, gen_result());
    size_t finally = gen_funclet(g, (gen_frame){.size = 8 * RECURSION_FRAME});
    gen_call1(g, gen_pointer(count_cleanup), gen_argument(1));
    gen_return(g, gen_result());
    ju_add_finally(g->builder, start, end, finally, g->size);
    return finish("recursion");
}

static void recurse(void) {
    overflow.cleanups = 0;
    gen_run(overflow.recursion, (uintptr_t)overflow.recursion.code, 0, 0);
}

static void note_destructor(void) {
    note("destructor");
}

static void recurse_under_destructor(void) {
    cxx_destructor(recurse, note_destructor);
}

static void *overflow_twice(void *unused) {
    (void)unused;
    stack_t previous;
    sigaltstack(&alternate_stack, &previous);
    overflow.caught[0] = gen_run(overflow.catcher, (uintptr_t)recurse, 0, 0);
    overflow.caught[1] = gen_run(overflow.catcher, (uintptr_t)recurse_under_destructor, 0, 0);
    sigaltstack(&previous, NULL);
    return NULL;
}

TEST(stack_overflow_is_thrown_from_an_alternate_stack) {
    overflow.catcher = write_catcher(NULL, NULL);
    overflow.recursion = write_recursion();
    throw_on(SIGSEGV, JU_THROW_STACK_OVERFLOW);

    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    assert_int_equal(pthread_create(&thread, &attributes, overflow_twice, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    pthread_attr_destroy(&attributes);

    assert_int_equal(overflow.caught[0], SIGSEGV);
    assert_int_equal(overflow.caught[1], SIGSEGV);
    assert_true(trace.truncated);
    assert_string_equal(take_events(), "destructor");
    assert_in_range(overflow.first_cleanup_sp - overflow.deepest_sp,
                    JU_OVERFLOW_HEADROOM - 2 * RECURSION_FRAME,
                    JU_OVERFLOW_HEADROOM + 2 * RECURSION_FRAME);
    assert_true(overflow.cleanups > 500);
    assert_in_range((overflow.last_cleanup_sp - overflow.first_cleanup_sp) /
                        (overflow.cleanups - 1),
                    RECURSION_FRAME, RECURSION_FRAME * 3 / 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_null_load_throws_at_its_exact_pc_with_the_mask_restored),
        cmocka_unit_test(a_null_store_does_too),
        cmocka_unit_test(a_trap_does_too),
        cmocka_unit_test(a_division_by_zero_does_too),
        cmocka_unit_test(a_function_without_a_frame_can_fault),
        cmocka_unit_test(an_unhandled_fault_ends_in_a_trap),
        cmocka_unit_test(handlers_of_an_ordinary_fault_leave_the_alternate_stack),
        cmocka_unit_test(stack_overflow_is_thrown_from_an_alternate_stack),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
