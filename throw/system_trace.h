/* What the accelerator needs for backtraces and for its accessors. */
#ifndef JU_THROW_SYSTEM_TRACE_H
#define JU_THROW_SYSTEM_TRACE_H

#include "throw/context.h"

/* Whether the real unwinder has rules for an instruction where a walk has stopped with `reason`. */
typedef bool ju_second_opinion(uintptr_t instruction, ju_status reason);

/* _Unwind_Backtrace from the frame that a JU_CAPTURING_ENTRY stored. It returns JU_PASS_ON for a
 * callback that cannot read our contexts, and at a frame that only the real unwinder knows.
 * `*visited` is then how many frames the callback has had. */
JU_API _Unwind_Reason_Code ju_accel_trace(_Unwind_Trace_Fn visit, void *argument,
                                          const ju_registers *caller, ju_second_opinion *real_knows,
                                          size_t *visited);

/* Exports ju_backtrace_by_rules, of unwind/backtrace.h, to the accelerator. */
JU_API size_t ju_accel_backtrace(void **pcs, size_t max, const ju_registers *caller,
                                 ju_status *reason);

/* Sets the context's `code_start` and `lsda`. */
JU_API void ju_accel_describe(ju_context *context);

/* _Unwind_GetGR, or 0 for a register that has no value. */
JU_API uintptr_t ju_accel_register(ju_context *context, int reg);

#endif
