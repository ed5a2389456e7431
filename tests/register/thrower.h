/* Exceptions for tests in C: thrower.cpp has C++ ones, and thrower_forced.c stands in without C++.
 */
#ifndef TESTS_REGISTER_THROWER_H
#define TESTS_REGISTER_THROWER_H

#include "tests/support/gen.h"

JU_BEGIN_DECLS

/* Throws an int, from below a frame with a destructor. */
uintptr_t throw_int(uintptr_t unused);

/* Runs function(throw_int, 0, third). True if the exception came out of it and the destructor ran.
 */
bool throw_crosses(gen_function function, uintptr_t third);

/* C++ only. */
const void *type_of_int(void);
uintptr_t cxx_personality(void);
void end_caught_exception(void *native);

JU_END_DECLS
#endif
