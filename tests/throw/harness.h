/* What the tests of this folder share. */
#ifndef JU_TESTS_THROW_HARNESS_H
#define JU_TESTS_THROW_HARNESS_H

#include "tests/throw/cxx_frames.h"
#include "tests/throw/events.h"
#include "tests/throw/program.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* The program gives these events with several sets of frames. */
void check_program(program_options options, const char *text, const char *events);

/* The same on the model and on every path, with a runtime that can raise C++ exceptions. */
void check_every_path(const char *text, const char *events);

/* For code written by hand: cmocka's group fixtures for an assembler and arena. */
extern gen *assembler;
extern gen_arena code_arena;
int open_assembler(void **state);
int close_assembler(void **state);

/* Registers the assembler's function until the group ends. */
gen_function finish(const char *name);

/* f(callback, argument): what the callback returns, or what a catch of `type` receives. */
gen_function write_catcher(const ju_runtime *runtime, const void *type);

#endif
