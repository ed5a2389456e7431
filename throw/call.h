/* Calling code on behalf of an older frame, while newer ones are still on the stack. */
#ifndef JU_THROW_CALL_H
#define JU_THROW_CALL_H

#include "throw/notes.h"
#include "unwind/shadow.h"

typedef _Unwind_Reason_Code ju_personality_routine(int version, _Unwind_Action actions,
                                                   _Unwind_Exception_Class class,
                                                   struct _Unwind_Exception *native,
                                                   struct _Unwind_Context *context);

/* Runs pass two in the walk's frame, from clause `from` on, for a system unwinder that has
 * stopped. */
typedef void ju_frame_finisher(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from);

/* A call of a handler in pass two. The frames between the throw and the handler's frame are dead by
 * then, so the call hides them: to every unwinder, the handler's frame appears to be the caller. An
 * exception that comes out of the handler goes on from that frame. */
typedef struct ju_hidden_call {
    ju_named_caller frame;
    ju_dispatch *replaced; /* what such an exception replaces, or NULL */
    ju_clause_id next;     /* the first of the frame's clauses that applies to it */
    /* A system unwinder would miscount a shadow stack, which still has the dead frames. So if this
     * is set, that unwinder's phase two ends at the call and this function takes over.
     * `chosen_clause` is then what phase one chose in the frame. */
    ju_frame_finisher *finisher;
    ju_clause_id chosen_clause;
} ju_hidden_call;

/* Calls a filter in pass one, when the newer frames are still live and so stay visible. It returns
 * 0 if an exception comes out of the filter. */
JU_HIDDEN ju_frame_call ju_call_catching;

JU_ASM_TARGET ju_personality_routine ju_hidden_call_personality;
JU_ASM_TARGET ju_personality_routine ju_catching_call_personality;

/* Calls `target` for the walk's frame. `finisher` may be NULL if the frame has no clauses. */
void ju_call_for_frame(ju_walk *walk, ju_dispatch *replaced, ju_clause_id next,
                       ju_frame_finisher *finisher, uintptr_t target, const uintptr_t arguments[3]);

/* The same for a `target` that starts a system unwinder, whose result it returns. With a shadow
 * stack, `target` must not return. */
uintptr_t ju_unwind_by_system(ju_walk *walk, ju_clause_id next, uintptr_t target,
                              const uintptr_t arguments[3]);

/* Has the dispatch's system unwinder go on with phase two, after the walk's frame. */
_Noreturn void ju_resume_system_unwinder(const ju_dispatch *dispatch, ju_walk *walk);

/* Finds a hidden call from the sp of its stub's frame, which has ju_hidden_call_personality. */
static inline ju_hidden_call *ju_hidden_call_at(uint64_t sp) {
    return *(ju_hidden_call **)ju_pointer(sp + JU_FRAME_CALL_SLOT);
}

/* The hidden call that a system unwinder has just passed on its way to `frame`, or NULL. */
ju_hidden_call *ju_take_passed_call(const ju_frame_note *frame);

/* Destroys the native exception, if any, of a dispatch that will not go on. */
void ju_replace_dispatch(ju_dispatch *dispatch);

#endif
