/* One exception on its way, and the two passes of our own dispatcher. */
#ifndef JU_THROW_DISPATCH_H
#define JU_THROW_DISPATCH_H

#include "jitunwind/throw.h"
#include "unwind/walk.h"

#define JU_NO_CLAUSE UINT32_MAX

/* It holds no pointer into the stack, so pass two can store it and go on after a pad. */
typedef struct ju_dispatch {
    ju_exception exception; /* with `native` set if a system unwinder is driving */
    uintptr_t target_cfa;   /* of the frame that catches; 0 if none does, or it is interpreted */
    void *target_interpreter_frame;
    uintptr_t floor; /* after a stack overflow, frames just below this are passed over */
    ju_clause_id target_clause;
    bool is_forced;    /* pthread_exit or cancellation */
    bool is_abandoned; /* nothing catches; `target_cfa` is that of the last frame to unwind */
} ju_dispatch;

/* Where a throw starts: a capturing entry's block, or else a walk. */
typedef struct ju_origin {
    ju_registers *caller;
    const ju_walk *walk;
} ju_origin;

/* Both passes. Returns as ju_throw does. */
ju_status ju_dispatch_from(const ju_origin *origin, const ju_runtime *runtime, void *object,
                           ju_trace *trace, uintptr_t floor);

/* Pass two from the walk's frame, whose clauses before `from` have been dealt with. */
_Noreturn void ju_unwind_from(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from);

#endif
