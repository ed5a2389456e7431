/* What the tests of the local walker share. */
#ifndef JU_TESTS_UNWIND_WALKS_H
#define JU_TESTS_UNWIND_WALKS_H

#include "tests/support/shadow.h"

#include <jitunwind/jitunwind.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)
#define NOINLINE __attribute__((noinline))

enum { MOST_FRAMES = 256 };

/* cmocka's group fixtures. Functions from `finish` stay registered until the group ends. */
extern gen *assembler;
extern gen_arena code_arena;
int open_assembler(void **state);
int close_assembler(void **state);
gen_function finish(const char *name);
gen_function finish_caller(const char *name, gen_frame frame);

/* Asserts that a backtrace, cold and warm, and a cursor all see what libgcc sees from here, down to
 * the end of the stack. It suits a generated caller, and returns the number of frames. */
uintptr_t agree_with_libgcc(uintptr_t unused);

/* Steps to the function's frame, which must be there. */
void step_to(ju_cursor *cursor, ju_function_id function);

ju_frame frame_of(const ju_cursor *cursor);

/* With SA_SIGINFO and `flags`. cmocka puts its own handlers back after each test. */
void handle_signal(int signal, void (*handler)(int, siginfo_t *, void *), int flags);

#endif
