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
    uintptr_t pc; /* where the check failed, in registered code or not; otherwise 0 */
    uintptr_t reserved[3];
} ju_check_report;

/* Calls `run(argument)`, and single-steps the generated code that this thread runs. Before each
 * instruction, the rules must give the pc, sp and callee-saved registers that its caller really
 * had. JU_ERR_MALFORMED if they do not: ju_error_message names the function, the offset and the
 * register. JU_ERR_NO_UNWIND_INFO if the code is not registered at all. `run` finishes either way,
 * and must return. Native code runs at full speed.
 *
 * It handles SIGTRAP, SIGSEGV and SIGSYS meanwhile, and passes on those that are the program's. It
 * needs /proc. JU_ERR_UNSUPPORTED except on x86-64 and i386. `report` may be NULL.
 * Threads: one at a time, else JU_ERR_BUSY. Signals: unsafe. */
JU_API ju_status ju_check_rules(void (*run)(void *argument), void *argument,
                                ju_check_report *report);

JU_END_DECLS
#endif
