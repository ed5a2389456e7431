/* The public calls that throw an exception or go on with one. */
#include "arch/host.h"
#include "throw/clauses.h"
#include "throw/passes.h"
#include "unwind/fast_step.h"

JU_ASM_TARGET ju_status ju_throw_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                                    ju_registers *caller);
JU_ASM_TARGET ju_status ju_rethrow_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                                      ju_registers *caller);
JU_ASM_TARGET _Noreturn void ju_resume_unwind_from(ju_running_pad *pad, const ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(ju_throw, ju_throw_at, 3));
__asm__(JU_CAPTURING_ENTRY(ju_rethrow, ju_rethrow_at, 3));
__asm__(JU_CAPTURING_ENTRY(ju_resume_unwind, ju_resume_unwind_from, 1));

ju_status ju_throw_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                      ju_registers *caller) {
    return ju_dispatch_from(&(ju_origin){.caller = caller}, runtime, object, trace, 0);
}

ju_status ju_rethrow_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                        ju_registers *caller) {
    return ju_throw_at(runtime, object, trace && !trace->count ? trace : NULL, caller);
}

ju_status ju_throw_from(const ju_runtime *runtime, void *object, ju_trace *trace,
                        const ju_cursor *cursor) {
    const ju_walk *walk = ju_const_walk_of(cursor);
    return ju_walk_is_local(walk) && !ju_rests_on_guess(walk)
               ? ju_dispatch_from(&(ju_origin){.walk = walk}, runtime, object, trace, 0)
               : JU_ERR_UNSUPPORTED;
}

JU_HOT JU_UNCHECKED_READS void ju_resume_unwind_from(ju_running_pad *pad,
                                                     const ju_registers *caller) {
    ju_dispatch dispatch = pad->dispatch;
    pad->seal = 0;
    ju_walk walk;
    ju_arrive_back_at(&walk, caller, pad->pc, pad->sp, dispatch.driver == JU_DRIVER_THROW);
    /* Only the library's own frames lie between here and the caller. */
    ju_find_shadow_level(&walk, caller->value[JU_HOST_SP]);
    bool is_done = pad->is_last && dispatch.driver != JU_DRIVER_SYSTEM;
    ju_unwind_from(&dispatch, &walk, is_done ? JU_NO_CLAUSE : (ju_clause_id)pad->next);
}
