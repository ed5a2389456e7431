/* The stubs that call handlers and filters, and their personality routines. */
#include "throw/call.h"

#include "throw/cxx.h"
#include "throw/guard.h"
#include "throw/unwinder.h"
#include "unwind/resume.h"

JU_HIDDEN ju_frame_call ju_call_hiding_frames;
JU_HIDDEN ju_frame_call ju_call_dropping_frames;
__asm__(JU_FRAME_CALL(ju_call_hiding_frames, ju_hidden_call_personality, JU_CALLER_IS_FRAME));
__asm__(JU_FRAME_CALL(ju_call_dropping_frames, ju_hidden_call_personality, JU_CALLER_IS_NEXT));
__asm__(JU_FRAME_CALL(ju_call_catching, ju_catching_call_personality, JU_CALLER_IS_REAL));

static _Thread_local struct {
    ju_frame_note named_frame;
    ju_hidden_call *call;
} last_call;

#define COPY_REGISTER(name, reg) to->value[reg] = from->value[reg];

JU_INLINE void copy_callee_saved(ju_registers *to, const ju_registers *from) {
    JU_HOST_EACH_SAVED(COPY_REGISTER);
}

JU_INLINE uintptr_t call_from_frame(ju_walk *walk, ju_hidden_call *call, uintptr_t target,
                                    const uintptr_t arguments[3], bool drops) {
    ju_registers *frame = &call->frame.registers;
    call->chosen_clause = JU_NO_CLAUSE;
    call->frame.shadow = walk->shadow;
    /* Unless frames are dropped, this is a return address, even if the frame was interrupted. */
    frame->pc = ju_walk_instruction(walk) + !drops;
    frame->value[JU_HOST_SP] = walk->registers.value[JU_HOST_SP];
    copy_callee_saved(frame, &walk->registers);
    uintptr_t result = (drops ? ju_call_dropping_frames : ju_call_hiding_frames)(
        arguments[0], arguments[1], arguments[2], target, frame);
    copy_callee_saved(&walk->registers, frame); /* A collector may have updated them. */
    return result;
}

void ju_call_for_frame(ju_walk *walk, ju_dispatch *replaced, ju_clause_id next,
                       ju_frame_finisher *finisher, uintptr_t target,
                       const uintptr_t arguments[3]) {
    ju_hidden_call call;
    call.replaced = replaced;
    call.next = next;
    call.finisher = walk->shadow ? finisher : NULL;
    call_from_frame(walk, &call, target, arguments, false);
}

/* This frame may be dropped after AddressSanitizer has already been told which frames to forget, so
 * it must have no red zones. */
JU_UNCHECKED_READS uintptr_t ju_unwind_by_system(ju_walk *walk, ju_clause_id next, uintptr_t target,
                                                 const uintptr_t arguments[3]) {
    ju_hidden_call call;
    call.replaced = NULL;
    call.next = next;
    call.finisher = NULL;
    return call_from_frame(walk, &call, target, arguments, walk->shadow);
}

void ju_resume_system_unwinder(const ju_dispatch *dispatch, ju_walk *walk) {
    ju_before_dropping_frames();
    ju_unwind_by_system(walk, JU_NO_CLAUSE,
                        (uintptr_t)ju_abi_of_unwinder(dispatch->unwinder)->resume,
                        (uintptr_t[3]){(uintptr_t)dispatch->exception.native});
    __builtin_trap();
}

ju_hidden_call *ju_take_passed_call(const ju_frame_note *frame) {
    bool is_for_frame = ju_same_frame_and_exception(&last_call.named_frame, frame);
    last_call.named_frame.native = NULL;
    return is_for_frame ? last_call.call : NULL;
}

void ju_replace_dispatch(ju_dispatch *dispatch) {
    /* glibc aborts if a forced unwind's exception is deleted, and so does Rust for a panic. */
    if (dispatch && dispatch->exception.native && !dispatch->is_forced &&
        !ju_is_rust_panic(dispatch->exception.native)) {
        ju_finish_native(&dispatch->exception, NULL);
        dispatch->exception.native = NULL;
    }
}

static JU_COLD void finish_named_frame(const ju_hidden_call *call, ju_dispatch dispatch) {
    const ju_registers *frame = &call->frame.registers;
    ju_walk walk;
    ju_walk_back_at(&walk, frame, frame->pc, frame->value[JU_HOST_SP], false);
    walk.shadow = call->frame.shadow;
    dispatch.target_cfa = (uintptr_t)walk.cfa;
    dispatch.target_clause = dispatch.is_forced ? JU_NO_CLAUSE : call->chosen_clause;
    call->finisher(&dispatch, &walk, call->next);
}

_Unwind_Reason_Code ju_hidden_call_personality(int version, _Unwind_Action actions,
                                               _Unwind_Exception_Class class,
                                               struct _Unwind_Exception *native,
                                               struct _Unwind_Context *context) {
    (void)version;
    (void)class;
    unsigned unwinder = ju_unwinder_at(__builtin_return_address(0));
    ju_hidden_call *call = ju_hidden_call_at(ju_abi_of_unwinder(unwinder)->get_cfa(context));
    if (actions & _UA_CLEANUP_PHASE) {
        ju_replace_dispatch(call->replaced);
        if (call->finisher)
            finish_named_frame(call, (ju_dispatch){.exception.native = native,
                                                   .driver = JU_DRIVER_SYSTEM,
                                                   .unwinder = (uint8_t)unwinder,
                                                   .is_forced = actions & _UA_FORCE_UNWIND});
    }
    if (call->next) {
        last_call.named_frame =
            (ju_frame_note){native, (uintptr_t)call->frame.registers.value[JU_HOST_SP], 0};
        last_call.call = call;
    }
    return _URC_CONTINUE_UNWIND;
}

_Unwind_Reason_Code ju_catching_call_personality(int version, _Unwind_Action actions,
                                                 _Unwind_Exception_Class class,
                                                 struct _Unwind_Exception *native,
                                                 struct _Unwind_Context *context) {
    (void)version;
    (void)class;
    if ((actions & _UA_FORCE_UNWIND) || ju_is_rust_panic(native))
        return _URC_CONTINUE_UNWIND;
    if (actions & _UA_SEARCH_PHASE)
        return _URC_HANDLER_FOUND;
    const ju_unwinder_abi *abi = ju_abi_of_unwinder(ju_unwinder_at(__builtin_return_address(0)));
    ju_exception exception = ju_describe_native(native, NULL);
    ju_finish_native(&exception, NULL);
    ju_leave_frames(ju_this_thread(), abi->get_cfa(context));
    /* The first landing register is also where a function's result goes. */
    abi->set_register(context, JU_HOST_CPU.landing[0], 0);
    return _URC_INSTALL_CONTEXT;
}
