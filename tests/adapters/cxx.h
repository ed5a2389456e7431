/* C++ exceptions for tests that are written in C. */
#ifndef JU_TESTS_ADAPTERS_CXX_H
#define JU_TESTS_ADAPTERS_CXX_H

#include "jitunwind/status.h"

JU_BEGIN_DECLS

typedef uintptr_t callback(uintptr_t argument);
typedef uintptr_t caller(callback *next, uintptr_t argument);

/* Throw the argument as an int, and as a long. */
callback throw_int, throw_long;

enum { CAUGHT_IN_CXX = 1000000 };

/* What the call returns, or CAUGHT_IN_CXX plus the int or long that it throws. */
uintptr_t call_and_catch(caller *function, callback *next, uintptr_t argument);

const void *type_of_int(void);

JU_END_DECLS
#endif
