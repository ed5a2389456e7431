/* Running part of a test in a child process, which may hang, crash or use up its memory. */
#ifndef TESTS_REGISTER_CHILD_H
#define TESTS_REGISTER_CHILD_H

#include "tests/jitinfo/ranges.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE = 60 /* seconds, after which a child counts as hung */ };

/* cmocka's assertions and signal handlers would go on to the next test in the child. */
#define CHILD_ASSERT(condition)                                                                    \
    ((condition) ? (void)0                                                                         \
                 : (dprintf(2, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition), _exit(1)))

static inline pid_t start_child(void (*body)(void)) {
    pid_t child = fork();
    if (child)
        return child;
    signal(SIGSEGV, SIG_DFL);
    alarm(PATIENCE);
    body();
    _exit(0);
}

/* The status from waitpid, or -1. */
static inline int wait_for_child(pid_t child) {
    int status;
    return child > 0 && waitpid(child, &status, 0) == child ? status : -1;
}

static inline bool passes_in_child(void (*body)(void)) {
    return wait_for_child(start_child(body)) == 0;
}

/* Defines a test whose body runs in a child. */
#define CHILD_TEST(name)                                                                           \
    static void name##_in_child(void);                                                             \
    TEST(name) {                                                                                   \
        assert_int_equal(wait_for_child(start_child(name##_in_child)), 0);                         \
    }                                                                                              \
    static void name##_in_child(void)

#endif
