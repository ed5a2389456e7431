/* Tests of functions that are written by hand. It needs no C++ runtime. */
#ifndef JU_TESTS_THROW_ASSEMBLER_H
#define JU_TESTS_THROW_ASSEMBLER_H

#include "jitunwind/runtime.h"
#include "tests/support/gen.h"
#include "tests/throw/events.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* cmocka's group fixtures for an assembler and arena. */
extern gen *assembler;
extern gen_arena code_arena;
int open_assembler(void **state);
int close_assembler(void **state);

/* Registers the assembler's function until the group ends. */
gen_function finish(const char *name);

/* f(callback, argument): what the callback returns, or what a catch of `type` receives. */
gen_function write_catcher(const ju_runtime *runtime, const void *type);

#endif
