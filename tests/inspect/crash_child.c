/* Implements crash_child.h. */
#include "tests/inspect/crash_child.h"

#include <pthread.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

char child_output[1 << 18];
int child_status;

void prepare_to_crash(void) {
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS, SIGPIPE};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        (void)signal(fatal[i], SIG_DFL);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_STACK, &(struct rlimit){2 << 20, 2 << 20});
}

void run_child(void (*scenario)(void)) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        dup2(ends[1], STDERR_FILENO);
        prepare_to_crash();
        scenario();
        _exit(0);
    }
    close(ends[1]);
    size_t size = 0;
    for (ssize_t got;
         (got = read(ends[0], child_output + size, sizeof child_output - 1 - size)) > 0;)
        size += (size_t)got;
    child_output[size] = '\0';
    close(ends[0]);
    assert_int_equal(waitpid(child, &child_status, 0), child);
}

void require(bool holds) {
    if (!holds)
        _exit(99);
}

void enable_report(void) {
    require(ju_enable_crash_report(STDERR_FILENO, 0) == JU_OK);
}

NOINLINE __attribute__((no_sanitize("address", "thread", "undefined"))) void
store_to_bad_address(void) {
    static volatile int *volatile address = (int *)BAD_ADDRESS;
    *address = 1;
}

/* With smaller frames, ThreadSanitizer's own record of calls would overflow before the stack. */
NOINLINE __attribute__((no_sanitize("address"))) uintptr_t recurse_for_ever(uintptr_t depth) {
    static uintptr_t (*volatile again)(uintptr_t) = recurse_for_ever;
    uintptr_t locals[64];
    locals[0] = depth;
    __asm__ volatile("" : : "r"(locals) : "memory");
    return again(depth + 1) + locals[0];
}

void run_in_thread(void *(*start)(void *)) {
    pthread_t thread;
    require(pthread_create(&thread, NULL, start, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

size_t count_in_output(const char *text) {
    size_t count = 0;
    for (const char *next = child_output; (next = strstr(next, text)); next++)
        count++;
    return count;
}

void assert_output_has(const char *const *texts) {
    for (const char *rest = child_output; *texts; texts++) {
        const char *found = strstr(rest, *texts);
        if (!found)
            fail_msg("\"%s\" is missing from its place in:\n%s", *texts, child_output);
        else
            rest = found + strlen(*texts);
    }
}

static void assert_ending(bool is_as_expected, size_t reports) {
    if (!is_as_expected || count_in_output("jitunwind: SIG") != reports)
        fail_msg("the child ended with status %#x, after:\n%s", child_status, child_output);
}

void assert_killed(int signal, size_t reports) {
    assert_ending(WIFSIGNALED(child_status) && WTERMSIG(child_status) == signal, reports);
}

void assert_exited(int code, size_t reports) {
    assert_ending(WIFEXITED(child_status) && WEXITSTATUS(child_status) == code, reports);
}
