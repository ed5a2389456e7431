/* What the tests of this folder share. */
#ifndef JU_TESTS_THROW_HARNESS_H
#define JU_TESTS_THROW_HARNESS_H

#include "tests/throw/assembler.h"
#include "tests/throw/cxx_frames.h"
#include "tests/throw/program.h"

/* The program gives these events with several sets of frames. */
void check_program(program_options options, const char *text, const char *events);

/* The same on the model and on every path, with a runtime that can raise C++ exceptions. */
void check_every_path(const char *text, const char *events);

#endif
