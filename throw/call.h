/* Calling code on behalf of an older frame, while newer ones are still on the stack. */
#ifndef JU_THROW_CALL_H
#define JU_THROW_CALL_H

#include "throw/dispatch.h"
#include "unwind/shadow.h"

/* In pass two the frames in between are dead, so the call hides them: to every unwinder it is made
 * by the older frame itself. An exception that comes out of it goes on from there. */
typedef struct ju_hidden_call {
    ju_named_caller frame;
    ju_dispatch *replaced; /* what such an exception replaces, or NULL */
    ju_clause_id next;     /* the first of the frame's clauses that applies to it */
    /* The system unwinder would miscount a shadow stack, which still has the dead frames. So its
     * phase two must end at this call, and `winner` is what phase one chose in the frame. */
    bool stops_unwinder;
    ju_clause_id winner;
} ju_hidden_call;

JU_HIDDEN ju_frame_call ju_call_hiding_frames;

/* In pass one they are live, and an exception that comes out makes the call return 0. */
JU_HIDDEN ju_frame_call ju_call_catching;

/* Calls `target` for the walk's frame, through ju_call_hiding_frames. */
void ju_call_for_frame(ju_walk *walk, ju_dispatch *replaced, ju_clause_id next, uintptr_t target,
                       const uintptr_t arguments[3]);

/* The same for a `target` that starts the system unwinder. With a shadow stack it cannot return. */
void ju_unwind_by_system(ju_walk *walk, ju_clause_id next, uintptr_t target,
                         const uintptr_t arguments[3]);

/* From the sp of a frame of ju_call_hiding_frames. */
static inline ju_hidden_call *ju_hidden_call_at(uint64_t sp) {
    return *(ju_hidden_call **)ju_pointer(sp + JU_FRAME_CALL_SLOT);
}

/* Destroys the native exception, if any, of a dispatch that will not go on. */
void ju_replace_dispatch(ju_dispatch *dispatch);

#endif
