/* The calls that start or continue an unwind. throw/passes.c does the work. */
#include "accel/real.h"
#include "arch/host.h"
#include "throw/passes.h"

#include <stdlib.h>

static _Thread_local ju_raise_memo raise_memo __attribute__((tls_model("initial-exec")));

JU_ASM_TARGET _Unwind_Reason_Code ju_raise_from(struct _Unwind_Exception *native,
                                                ju_registers *caller);
JU_ASM_TARGET _Noreturn void ju_resume_from(struct _Unwind_Exception *native, ju_registers *caller);
JU_ASM_TARGET _Unwind_Reason_Code ju_resume_or_rethrow_from(struct _Unwind_Exception *native,
                                                            ju_registers *caller);
JU_ASM_TARGET _Unwind_Reason_Code ju_force_from(struct _Unwind_Exception *native,
                                                _Unwind_Stop_Fn stop, void *argument,
                                                ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(_Unwind_RaiseException, ju_raise_from, 1));
__asm__(JU_CAPTURING_ENTRY(_Unwind_Resume, ju_resume_from, 1));
__asm__(JU_CAPTURING_ENTRY(_Unwind_Resume_or_Rethrow, ju_resume_or_rethrow_from, 1));
__asm__(JU_CAPTURING_ENTRY(_Unwind_ForcedUnwind, ju_force_from, 3));

_Unwind_Reason_Code ju_raise_from(struct _Unwind_Exception *native, ju_registers *caller) {
    _Unwind_Reason_Code code = ju_has_capability(JU_ACCELERATOR_UNWINDS)
                                   ? ju_accel_raise(native, caller, &raise_memo)
                                   : JU_PASS_ON;
    return code == JU_PASS_ON ? JU_REAL(_Unwind_RaiseException)(native) : code;
}

JU_HOT void ju_resume_from(struct _Unwind_Exception *native, ju_registers *caller) {
    if (!ju_has_capability(JU_ACCELERATOR_UNWINDS) ||
        ju_accel_resume(native, caller, &raise_memo) == JU_PASS_ON)
        JU_REAL(_Unwind_Resume)(native);
    abort();
}

_Unwind_Reason_Code ju_resume_or_rethrow_from(struct _Unwind_Exception *native,
                                              ju_registers *caller) {
    if (!ju_has_capability(JU_ACCELERATOR_UNWINDS))
        return JU_REAL(_Unwind_Resume_or_Rethrow)(native);
    if (native->private_1)
        ju_resume_from(native, caller);
    return ju_raise_from(native, caller);
}

_Unwind_Reason_Code ju_force_from(struct _Unwind_Exception *native, _Unwind_Stop_Fn stop,
                                  void *argument, ju_registers *caller) {
    _Unwind_Reason_Code code = JU_PASS_ON;
    if (ju_has_capability(JU_ACCELERATOR_UNWINDS)) {
        native->private_1 = (uintptr_t)stop;
        native->private_2 = (uintptr_t)argument;
        code = ju_accel_force(native, caller);
    }
    return code == JU_PASS_ON ? JU_REAL(_Unwind_ForcedUnwind)(native, stop, argument) : code;
}

JU_API void _Unwind_DeleteException(struct _Unwind_Exception *native) {
    if (native->exception_cleanup)
        native->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, native);
}
