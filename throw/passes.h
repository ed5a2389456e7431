/* The two passes over the stack, for ju_throw and for the accelerator alike. */
#ifndef JU_THROW_PASSES_H
#define JU_THROW_PASSES_H

#include "throw/native.h"

/* Where a throw starts: at the frame that a JU_CAPTURING_ENTRY stored, or else at a walk's. */
typedef struct ju_origin {
    ju_registers *caller;
    const ju_walk *walk;
} ju_origin;

/* Runs both passes for a ju_throw, and returns only when ju_throw would. */
ju_status ju_dispatch_from(const ju_origin *origin, const ju_runtime *runtime, void *object,
                           ju_trace *trace, uintptr_t floor);

/* _Unwind_RaiseException, and phase two alone from a pad or for _Unwind_ForcedUnwind. Each may
 * return JU_PASS_ON, and has then changed nothing. */
JU_API _Unwind_Reason_Code ju_accel_raise(struct _Unwind_Exception *native, ju_registers *caller,
                                          ju_raise_memo *memo);
JU_API _Unwind_Reason_Code ju_accel_resume(struct _Unwind_Exception *native, ju_registers *caller,
                                           ju_raise_memo *memo);
JU_API _Unwind_Reason_Code ju_accel_force(struct _Unwind_Exception *native, ju_registers *caller);

/* Implements ju_resume_unwind. */
struct ju_running_pad;
JU_ASM_TARGET _Noreturn void ju_unwind_after_pad(struct ju_running_pad *pad,
                                                 const ju_registers *caller);

#endif
