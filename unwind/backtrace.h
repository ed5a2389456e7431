/* Backtraces as the system's own functions give them, for the accelerator. */
#ifndef JU_UNWIND_BACKTRACE_H
#define JU_UNWIND_BACKTRACE_H

#include "jitunwind/walk.h"

/* As ju_backtrace, from the frame that a JU_CAPTURING_ENTRY stored, but by unwind rules alone.
 * `*reason` is as that of ju_backtrace_context. */
size_t ju_backtrace_by_rules(void **pcs, size_t max, const ju_registers *caller, ju_status *reason);

#endif
