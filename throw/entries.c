/* The public calls that throw an exception or go on with one. */
#include "arch/host.h"
#include "throw/passes.h"

JU_ASM_TARGET ju_status ju_throw_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                                    ju_registers *caller);
JU_ASM_TARGET ju_status ju_rethrow_at(const ju_runtime *runtime, void *object, ju_trace *trace,
                                      ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(ju_throw, ju_throw_at, 3));
__asm__(JU_CAPTURING_ENTRY(ju_rethrow, ju_rethrow_at, 3));
__asm__(JU_CAPTURING_ENTRY(ju_resume_unwind, ju_unwind_after_pad, 1));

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
