/* For a JIT's own tests: does a description agree with what its code really does? */
#ifndef JITUNWIND_CHECK_H
#define JITUNWIND_CHECK_H

#include "function.h"

JU_BEGIN_DECLS

typedef struct ju_check_report {
    size_t instructions; /* of registered code that were checked */
    /* The first instruction before which the rules were wrong; `function` is 0 if there was none.
     */
    ju_function_id function;
    size_t offset;
    uintptr_t reserved[4];
} ju_check_report;

/* Calls `run(argument)` one instruction at a time. Before each one in registered code, the rules
 * must give the pc, sp and callee-saved registers that its caller really had. JU_ERR_MALFORMED if
 * they do not: ju_error_message names the function, the offset and the register, and `run` still
 * finishes.
 *
 * It handles SIGTRAP meanwhile. `run` must return, and must not block that signal, as creating a
 * thread does. JU_ERR_UNSUPPORTED except on x86-64 and i386. `report` may be NULL.
 * Threads: one at a time, else JU_ERR_BUSY. Signals: unsafe. */
JU_API ju_status ju_check_rules(void (*run)(void *argument), void *argument,
                                ju_check_report *report);

JU_END_DECLS
#endif
