/* Exceptions of the Itanium C++ ABI, without linking a C++ runtime. */
#ifndef JU_THROW_CXX_H
#define JU_THROW_CXX_H

#include "jitunwind/runtime.h"

#include <unwind.h>

/* As `runtime`, which may be NULL, sees it. */
ju_exception ju_describe_native(struct _Unwind_Exception *native, const ju_runtime *runtime);

/* The word that a C++ exception keeps for the personality of the frame that catches it, from phase
 * one to phase two. NULL for any other exception. */
int *ju_handler_word(struct _Unwind_Exception *native);

/* Catches and destroys it. Returns what a catch of `runtime`, which may be NULL, receives. */
void *ju_finish_native(const ju_exception *exception, const ju_runtime *runtime);

/* std::uncaught_exceptions(). libstdc++ counts a foreign exception that is rethrown, and never
 * counts it off. */
unsigned ju_uncaught_count(void);
void ju_set_uncaught_count(unsigned count);

#endif
