/* The checker runs native code at full speed, and must still see the generated code that it
 * reaches. Each scenario ends in a function that is right, wrong or unregistered, and must tell
 * which. */
#include "tests/unwind/walks.h"

#include <alloca.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef enum subject_kind { RIGHT, WRONG, UNREGISTERED } subject_kind;

static subject_kind kind;
static gen_function subject;
static gen_function outer;
static void (*scenario)(void);

/* Stepping through this would take minutes, and some scenarios do it many times. */
static NOINLINE uintptr_t work(uintptr_t result) {
    for (volatile int i = 0; i < 1000000; i++)
        continue;
    return result;
}

static gen_function compile_subject(gen_arena *arena) {
    gen_prologue(assembler, (gen_frame){.size = 32, .saved = GEN_ALL});
    gen_fill_saved(assembler, 300);
    gen_call1(assembler, gen_argument(0), gen_argument(1));
    if (kind == WRONG)
        ju_emit_restore(assembler->builder, assembler->size, gen_saved_register(assembler, 0));
    gen_return(assembler, gen_result());
    if (kind != UNREGISTERED)
        return gen_register(assembler, arena, "subject");
    gen_function function = gen_place(assembler, arena);
    gen_reset(assembler);
    return function;
}

static void call_subject(void) {
    work(0);
    assert_int_equal(gen_run(subject, (uintptr_t)work, 7, 0), 7);
}

static uintptr_t run_scenario(uintptr_t unused) {
    scenario();
    return work(unused);
}

static void run_below_generated_code(void *unused) {
    (void)unused;
    gen_run(outer, (uintptr_t)run_scenario, 0, 0);
}

static void expect_each_verdict(void (*run)(void)) {
    static const ju_status verdicts[] = {JU_OK, JU_ERR_MALFORMED, JU_ERR_NO_UNWIND_INFO};
    scenario = run;
    outer = finish_caller("outer", (gen_frame){.size = 48, .saved = GEN_ALL});
    for (kind = RIGHT; kind <= UNREGISTERED; kind++) {
        subject = compile_subject(&code_arena);
        ju_check_report report;
        ju_status status = ju_check_rules(run_below_generated_code, NULL, &report);
        if (status == JU_ERR_UNSUPPORTED) {
            print_message("skipped: %s\n", ju_error_message());
            skip();
        }
        if (status != verdicts[kind])
            fail_msg("subject %d: %s", kind, status ? ju_error_message() : "nothing was found");
        if (kind != RIGHT)
            assert_true(report.pc - (uintptr_t)subject.code < subject.size);
        if (kind != UNREGISTERED)
            assert_int_equal(ju_deregister(subject.handle), JU_OK);
    }
}

TEST(code_that_native_code_calls_is_checked) {
    expect_each_verdict(call_subject);
}

static void compile_into_new_memory(void) {
    work(0);
    if (subject.handle)
        ju_deregister(subject.handle);
    gen_arena arena = gen_arena_new(4096, 0);
    assert_int_equal(mprotect(arena.start, arena.size, PROT_READ | PROT_WRITE), 0);
    subject = compile_subject(&arena);
    work(0);
    assert_int_equal(mprotect(arena.start, arena.size, PROT_READ | PROT_EXEC), 0);
    call_subject();
}

TEST(code_that_is_compiled_during_the_run_is_checked) {
    expect_each_verdict(compile_into_new_memory);
}

static jmp_buf escape;

static uintptr_t jump_out(uintptr_t unused) {
    work(unused);
    longjmp(escape, 1);
}

static NOINLINE void call_from_depth(size_t depth, gen_function function, uintptr_t callback) {
    volatile char *padding = alloca(16 * depth + 1);
    padding[0] = 0;
    work(0);
    gen_run(function, callback, 0, 0);
    (void)padding[0];
}

/* The later calls land all over the frames that longjmp has dropped. */
static void call_after_longjmp(void) {
    for (volatile size_t depth = 0; depth < 12; depth++) {
        if (!setjmp(escape))
            call_from_depth(3, outer, (uintptr_t)jump_out);
        call_from_depth(depth, outer, (uintptr_t)work);
    }
    call_subject();
}

TEST(longjmp_may_drop_generated_frames) {
    expect_each_verdict(call_after_longjmp);
}

static gen_function catcher;

static uintptr_t throw_after_work(uintptr_t object) {
    return ju_throw(NULL, (void *)work(object), NULL) + 99;
}

static uintptr_t throw_through_outer(uintptr_t object) {
    return gen_run(outer, (uintptr_t)throw_after_work, work(object), 0) + 1;
}

static void call_after_catch(void) {
    assert_int_equal(gen_run(catcher, (uintptr_t)throw_through_outer, 5, 0), 5);
    call_subject();
}

static void compile_catcher(bool has_wrong_handler) {
    gen_prologue(assembler, (gen_frame){.size = 32, .saved = GEN_ALL});
    gen_fill_saved(assembler, 100);
    size_t start = assembler->size;
    gen_call1(assembler, gen_argument(0), gen_argument(1));
    size_t end = assembler->size;
    gen_return_early(assembler, gen_const(99));
    ju_add_catch(assembler->builder, start, end, gen_handler_entry(assembler), NULL);
    if (has_wrong_handler)
        ju_emit_restore(assembler->builder, assembler->size, gen_saved_register(assembler, 0));
    gen_return(assembler, gen_caught());
    catcher = finish("catcher");
}

TEST(a_handler_is_checked_after_a_throw_through_skipped_frames) {
    compile_catcher(false);
    expect_each_verdict(call_after_catch);
    compile_catcher(true);
    ju_check_report report;
    assert_int_equal(ju_check_rules(run_below_generated_code, NULL, &report), JU_ERR_MALFORMED);
    assert_int_equal(report.function, catcher.handle);
}

static atomic_bool should_stop;
static atomic_uint rounds;

static uintptr_t count_round(uintptr_t unused) {
    rounds++;
    return unused;
}

static void *run_same_code(void *unused) {
    while (!should_stop)
        gen_run(subject, (uintptr_t)count_round, 0, 0);
    return unused;
}

/* Like a compiler thread that never has its code writable and executable at once. */
static void *rewrite_code(void *unused) {
    gen_arena arena = gen_arena_new(4096, 0);
    for (; !should_stop; rounds++) {
        mprotect(arena.start, arena.size, PROT_READ | PROT_WRITE);
        arena.start[0] = 0xc3; /* ret */
        mprotect(arena.start, arena.size, PROT_READ | PROT_EXEC);
        gen_run((gen_function){.code = arena.start}, 0, 0, 0);
    }
    gen_arena_free(&arena);
    return unused;
}

static void *(*other_thread)(void *);

/* It spins while it waits, so the other thread advances only if the checker lets it. */
static void call_beside_thread(void) {
    pthread_t thread;
    should_stop = false;
    assert_int_equal(pthread_create(&thread, NULL, other_thread, NULL), 0);
    for (int i = 0; i < 10; i++) {
        work(0);
        for (unsigned seen = rounds; rounds == seen;)
            continue;
    }
    call_subject();
    should_stop = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
}

TEST(a_new_thread_may_run_the_same_code) {
    other_thread = run_same_code;
    expect_each_verdict(call_beside_thread);
}

TEST(another_thread_may_rewrite_its_code) {
    other_thread = rewrite_code;
    expect_each_verdict(call_beside_thread);
}

static void *run_outer(void *unused) {
    while (!should_stop)
        gen_run(outer, (uintptr_t)count_round, 0, 0);
    return unused;
}

static void count_briefly(void *unused) {
    (void)unused;
    for (volatile int i = 0; i < 300; i++)
        continue;
    gen_run(outer, (uintptr_t)count_round, 0, 0);
}

TEST(a_thread_that_blocks_every_signal_may_run_the_same_code) {
    outer = finish_caller("outer", (gen_frame){.size = 16});
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_t thread;
    should_stop = false;
    pthread_sigmask(SIG_BLOCK, &all, &old);
    assert_int_equal(pthread_create(&thread, NULL, run_outer, NULL), 0);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    ju_check_report report;
    ju_status status = ju_check_rules(count_briefly, NULL, &report);
    should_stop = true;
    assert_int_equal(pthread_join(thread, NULL), 0);
    if (status == JU_ERR_UNSUPPORTED) {
        print_message("skipped: %s\n", ju_error_message());
        skip();
    }
    assert_int_equal(status, JU_OK);
    assert_true(report.instructions > 0);
}

static void expect_exit_status(pid_t child, int expected) {
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), expected);
}

static void call_after_children(void) {
    work(0);
    pid_t child = fork();
    if (!child)
        _exit((int)gen_run(subject, (uintptr_t)work, 3, 0));
    expect_exit_status(child, 3);
    char *words[] = {(char[]){"true"}, NULL};
    assert_int_equal(posix_spawnp(&child, words[0], NULL, NULL, words, environ), 0);
    expect_exit_status(child, 0);
    call_subject();
}

TEST(the_run_may_start_processes) {
    expect_each_verdict(call_after_children);
}

static gen_function faulter;
static char *closed_page;
static volatile sig_atomic_t has_rung;

static void open_page(int signal) {
    (void)signal;
    work(0);
    mprotect(closed_page, 1, PROT_READ | PROT_WRITE);
}

static void ring(int signal) {
    (void)signal;
    has_rung = getppid() > 0;
}

static void call_after_signals(void) {
    struct sigaction action = {.sa_handler = open_page};
    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, &action, NULL);
    action.sa_handler = ring;
    sigaction(SIGALRM, &action, NULL);
    mprotect(closed_page, 1, PROT_NONE);
    work(0);
    *(volatile char *)closed_page = 1;
    mprotect(closed_page, 1, PROT_NONE);
    gen_run(faulter, (uintptr_t)closed_page, 0, 0);
    has_rung = false;
    ualarm(20000, 0);
    while (!has_rung)
        continue;
    call_subject();
}

TEST(the_program_keeps_its_own_signal_handlers) {
    closed_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    gen_prologue(assembler, (gen_frame){.size = 16, .saved = GEN_ALL});
    gen_store(assembler, gen_argument(0), gen_const(1));
    gen_return(assembler, gen_const(0));
    faulter = finish("faulter");
    expect_each_verdict(call_after_signals);
    for (int i = 0; i < 2; i++) {
        struct sigaction action;
        sigaction(i ? SIGSEGV : SIGALRM, NULL, &action);
        assert_true(action.sa_handler == (i ? open_page : ring));
        assert_true(sigismember(&action.sa_mask, SIGSYS));
    }
    munmap(closed_page, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_that_native_code_calls_is_checked),
        cmocka_unit_test(code_that_is_compiled_during_the_run_is_checked),
        cmocka_unit_test(longjmp_may_drop_generated_frames),
        cmocka_unit_test(a_handler_is_checked_after_a_throw_through_skipped_frames),
        cmocka_unit_test(the_run_may_start_processes),
        cmocka_unit_test(the_program_keeps_its_own_signal_handlers),
        cmocka_unit_test(a_new_thread_may_run_the_same_code),
        cmocka_unit_test(another_thread_may_rewrite_its_code),
        cmocka_unit_test(a_thread_that_blocks_every_signal_may_run_the_same_code),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
