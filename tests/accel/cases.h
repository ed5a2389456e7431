/* A program of cases for compare.py. Each prints what happens to it. */
#ifndef JU_TESTS_ACCEL_CASES_H
#define JU_TESTS_ACCEL_CASES_H

#include <cstdio>

/* Defines a case. `unwinder` is one of compare.py's words. */
#define CASE(name, unwinder)                                                                       \
    static void name();                                                                            \
    static const bool name##_is_listed = list_case(#name, #unwinder, name);                        \
    static void name()

bool list_case(const char *name, const char *unwinder, void (*run)()) noexcept;

[[noreturn]] void skip_case(const char *reason);

/* Skips the case where libgcc cannot leave a signal handler. */
void need_signal_frames();

bool host_is_x86();

using body_function = void();

/* Prints its name when it is destroyed. */
struct Noisy {
    const char *name;
    ~Noisy();
};

/* These are in another file than their callers, so each has a frame. */
void throw_int();
void with_destructor(const char *name, body_function *body);
void catching_int(body_function *body);

/* Waits for the thread and gives its result. */
void *in_thread(body_function *body);

/* Calls `body` from a handler of SIGUSR1 that has these sigaction flags. */
void in_signal_handler(body_function *body, int flags);

/* Calls `body` from generated code. */
enum class Rules { none, registered, libgcc_only };
void through_generated_code(Rules rules, body_function *body);

#endif
