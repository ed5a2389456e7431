/* What happens after a crash report: the program's own handlers, and the end of the process. */
#include "base/compiler.h"
#include "tests/inspect/crash_child.h"

#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

static void say(const char *text) {
    require(write(STDERR_FILENO, text, strlen(text)) > 0);
}

static void exit_with_42(int signal, siginfo_t *info, void *context) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    require(signal == SIGSEGV && info->si_addr == (void *)BAD_ADDRESS && context);
    require(sigismember(&mask, SIGSEGV));
    /* qemu-riscv64 loses a handler's sa_mask, with or without us. */
    require(sigismember(&mask, SIGUSR1) || ju_host_arch() == JU_ARCH_RISCV64);
#ifndef JU_THREAD_SANITIZER /* It blocks every signal in every handler. */
    require(!sigismember(&mask, SIGUSR2));
#endif
    say("the earlier handler\n");
    _exit(42);
}

static void install_exiting_handler(void) {
    struct sigaction action = {.sa_sigaction = exit_with_42, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR1);
    require(sigaction(SIGSEGV, &action, NULL) == 0);
}

static void crash_with_exiting_handler(void) {
    install_exiting_handler();
    enable_report();
    enable_report();
    store_to_bad_address();
}

TEST(an_earlier_handler_runs_after_the_report_with_its_own_mask) {
    run_child(crash_with_exiting_handler);
    assert_exited(42, 1);
    assert_output(" store_to_bad_address+0x", " run_child+0x", "the earlier handler\n");
}

static void only_say_so(int signal) {
    (void)signal;
    say("the earlier handler\n");
}

static void crash_with_one_shot_handler(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = only_say_so, .sa_flags = SA_RESETHAND},
              NULL);
    enable_report();
    store_to_bad_address();
}

TEST(a_one_shot_handler_runs_once) {
    run_child(crash_with_one_shot_handler);
    assert_killed(SIGSEGV, 1);
    assert_int_equal(count_in_output("the earlier handler"), 1);
}

static void ignore_and_then_fault(void) {
    (void)signal(SIGSEGV, SIG_IGN);
    enable_report();
    require(raise(SIGSEGV) == 0);
    say("still alive\n");
    store_to_bad_address();
}

TEST(an_ignored_signal_stays_ignored_unless_it_is_a_fault) {
    run_child(ignore_and_then_fault);
    assert_killed(SIGSEGV, 1);
    assert_output("still alive\n", "jitunwind: SIGSEGV");
}

/* A JIT's handler: a load from address 0 is a failed null check, and it gives any other up. */
static sigjmp_buf after_null_check;
static bool raises_again;
static unsigned report_flags;

static void on_null_check(int number, siginfo_t *info, void *context) {
    (void)context;
    if (!info->si_addr)
        siglongjmp(after_null_check, 1);
    (void)signal(number, SIG_DFL);
    if (raises_again)
        (void)raise(number);
}

static void fail_null_checks_and_then_crash(void) {
    gen_prologue(assembler, (gen_frame){0});
    gen_load(assembler, gen_result(), gen_argument(0));
    gen_return(assembler, gen_result());
    gen_function load = gen_register(assembler, &code_arena, "load");
    for (volatile int i = 0; i < 50; i++) {
        if (!sigsetjmp(after_null_check, true)) {
            gen_run(load, 0, 0, 0);
            require(false);
        }
    }
    say("recovered 50 times\n");
    store_to_bad_address();
}

static void check_nulls_with_earlier_handler(void) {
    handle_signal(SIGSEGV, on_null_check, 0);
    require(ju_enable_crash_report(STDERR_FILENO, report_flags) == JU_OK);
    fail_null_checks_and_then_crash();
}

TEST(faults_that_an_earlier_handler_recovers_from_are_not_reported) {
    for (int round = 0; round < 4; round++) {
        raises_again = round & 1;
        report_flags = round & 2 ? JU_CRASH_HANDLERS_RECOVER : 0;
        run_child(check_nulls_with_earlier_handler);
        /* Without the flag, it takes the first fault to learn that the handler recovers. */
        assert_killed(SIGSEGV, report_flags ? 1 : 2);
        assert_output("recovered 50 times\n", " at address 0x128 ", " store_to_bad_address+0x");
    }
}

static void make_page_writable(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)context;
    require(mprotect(info->si_addr, 1, PROT_READ | PROT_WRITE) == 0);
}

static void write_to_protected_page(void) {
    handle_signal(SIGSEGV, make_page_writable, 0);
    enable_report();
    stack_t before;
    stack_t after;
    sigaltstack(NULL, &before);
    volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    volatile int *error = &errno;
    *error = EDOM;
    *page = 5;
    require(*error == EDOM && *page == 5);
    require(sigaltstack(NULL, &after) == 0 && after.ss_sp == before.ss_sp);
}

TEST(a_program_goes_on_unharmed_when_its_handler_returns) {
    run_child(write_to_protected_page);
    assert_exited(0, 1);
}

static struct sigaction replaced_action;

static void on_null_check_or_pass_on(int number, siginfo_t *info, void *context) {
    if (!info->si_addr)
        siglongjmp(after_null_check, 1);
    replaced_action.sa_sigaction(number, info, context);
}

static void install_later_handler(void) {
    enable_report();
    sigaction(SIGSEGV, NULL, &replaced_action);
    handle_signal(SIGSEGV, on_null_check_or_pass_on, 0);
}

static void check_nulls_with_later_handler(void) {
    install_later_handler();
    enable_report();
    fail_null_checks_and_then_crash();
}

TEST(a_later_handler_can_pass_a_fault_on) {
    run_child(check_nulls_with_later_handler);
    assert_killed(SIGSEGV, 1);
    assert_output("recovered 50 times\n", " at address 0x128 ", " store_to_bad_address+0x");
}

static void disable_and_crash(void) {
    install_exiting_handler();
    enable_report();
    struct sigaction now;
    require(ju_disable_crash_report() == JU_OK);
    require(sigaction(SIGSEGV, NULL, &now) == 0 && now.sa_sigaction == exit_with_42);
    store_to_bad_address();
}

static void disable_under_later_handler(void) {
    install_exiting_handler();
    install_later_handler();
    require(ju_disable_crash_report() == JU_ERR_BUSY);
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &mask, NULL);
    store_to_bad_address();
}

TEST(a_disabled_report_leaves_signals_to_the_earlier_handler) {
    run_child(disable_and_crash);
    assert_exited(42, 0);
    run_child(disable_under_later_handler);
    assert_exited(42, 0);
}

typedef struct delivery {
    siginfo_t info;
    uintptr_t registers[64];
} delivery;

/* Lets the traced child receive the SIGSEGV at which it stops next. */
static delivery watch_delivery(pid_t child) {
    delivery seen = {0};
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (WIFEXITED(status) && WEXITSTATUS(status) == 77) {
        print_message("ptrace is not available here, as under qemu\n");
        skip();
    }
    assert_true(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSEGV);
    struct iovec registers = {seen.registers, sizeof seen.registers};
    assert_int_equal(ptrace(PTRACE_GETSIGINFO, child, NULL, &seen.info), 0);
    assert_int_equal(ptrace(PTRACE_GETREGSET, child, (void *)NT_PRSTATUS, &registers), 0);
    assert_int_equal(ptrace(PTRACE_CONT, child, NULL, (void *)SIGSEGV), 0);
    return seen;
}

/* A core file holds the details and registers of the last delivery, which a tracer sees too. */
static __attribute__((no_sanitize("address", "thread", "undefined"))) void
assert_dies_as_it_faulted(volatile char *address, int code) {
    pid_t child = fork();
    if (!child) {
        prepare_to_crash();
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
            _exit(77);
        require(ju_enable_crash_report(memfd_create("report", 0), 0) == JU_OK);
        *address = 1;
        _exit(0);
    }
    delivery fault = watch_delivery(child);
    delivery last = watch_delivery(child);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    assert_int_equal(last.info.si_code, code);
    assert_ptr_equal(last.info.si_addr, address);
    assert_memory_equal(last.registers, fault.registers, sizeof fault.registers);
}

TEST(the_process_dies_with_the_details_and_registers_of_the_fault) {
    char *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_dies_as_it_faulted(page, SEGV_ACCERR);
    munmap(page, 1);
    assert_dies_as_it_faulted((char *)BAD_ADDRESS, SEGV_MAPERR);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_earlier_handler_runs_after_the_report_with_its_own_mask),
        cmocka_unit_test(a_one_shot_handler_runs_once),
        cmocka_unit_test(an_ignored_signal_stays_ignored_unless_it_is_a_fault),
        cmocka_unit_test(faults_that_an_earlier_handler_recovers_from_are_not_reported),
        cmocka_unit_test(a_program_goes_on_unharmed_when_its_handler_returns),
        cmocka_unit_test(a_later_handler_can_pass_a_fault_on),
        cmocka_unit_test(a_disabled_report_leaves_signals_to_the_earlier_handler),
        cmocka_unit_test(the_process_dies_with_the_details_and_registers_of_the_fault),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
