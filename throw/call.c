#include "throw/call.h"

#include "inspect/snapshot.h"
#include "throw/cxx.h"

__asm__(JU_FRAME_CALL(ju_call_hiding_frames, ju_hidden_call_personality, JU_CALLER_IS_FRAME));
JU_HIDDEN ju_frame_call ju_call_dropping_frames;
__asm__(JU_FRAME_CALL(ju_call_dropping_frames, ju_hidden_call_personality, JU_CALLER_IS_NEXT));
__asm__(JU_FRAME_CALL(ju_call_catching, ju_catching_call_personality, JU_CALLER_IS_REAL));

__attribute__((constructor(101))) static void show_filters_to_snapshots(void) {
    ju_filter_caller = (uintptr_t)ju_call_catching;
}

JU_INLINE void copy_callee_saved(ju_registers *to, const ju_registers *from){
#define COPY_REGISTER(name, reg) to->value[reg] = from->value[reg];
    JU_HOST_EACH_SAVED(COPY_REGISTER)
#undef COPY_REGISTER
}

JU_INLINE void call_from_frame(ju_walk *walk, ju_dispatch *replaced, ju_clause_id next,
                               uintptr_t target, const uintptr_t arguments[3], bool drops) {
    ju_hidden_call call;
    ju_registers *frame = &call.frame.registers;
    call.replaced = replaced;
    call.next = next;
    call.stops_unwinder = walk->shadow && !drops;
    call.winner = JU_NO_CLAUSE;
    call.frame.shadow = walk->shadow;
    /* Unless frames are dropped, a return address, even if it was interrupted. */
    frame->pc = ju_walk_instruction(walk) + !drops;
    frame->value[JU_HOST_SP] = walk->registers.value[JU_HOST_SP];
    copy_callee_saved(frame, &walk->registers);
    (drops ? ju_call_dropping_frames : ju_call_hiding_frames)(arguments[0], arguments[1],
                                                              arguments[2], target, frame);
    copy_callee_saved(&walk->registers, frame); /* a collector may have updated them */
}

void ju_call_for_frame(ju_walk *walk, ju_dispatch *replaced, ju_clause_id next, uintptr_t target,
                       const uintptr_t arguments[3]) {
    call_from_frame(walk, replaced, next, target, arguments, false);
}

void ju_unwind_by_system(ju_walk *walk, ju_clause_id next, uintptr_t target,
                         const uintptr_t arguments[3]) {
    call_from_frame(walk, NULL, next, target, arguments, walk->shadow);
}

void ju_replace_dispatch(ju_dispatch *dispatch) {
    /* glibc aborts if a forced unwind's exception is deleted. */
    if (dispatch && dispatch->exception.native && !dispatch->is_forced) {
        ju_finish_native(&dispatch->exception, NULL);
        dispatch->exception.native = NULL;
    }
}
