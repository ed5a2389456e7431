/* The state of one exception on its way up the stack. */
#ifndef JU_THROW_DISPATCH_H
#define JU_THROW_DISPATCH_H

#include "jitunwind/throw.h"
#include "unwind/walk.h"

#include <unwind.h>

#define JU_NO_CLAUSE UINT32_MAX

/* Who makes the two passes. */
typedef enum ju_driver {
    JU_DRIVER_THROW,       /* we do, for ju_throw */
    JU_DRIVER_ACCELERATOR, /* we do, for an _Unwind_Exception */
    JU_DRIVER_SYSTEM       /* a system unwinder does, and has stopped in one of our frames */
} ju_driver;

/* What the accelerator keeps for each thread from a throw to its _Unwind_Resume calls, so that they
 * need not check again that older frames are readable and their modules are loaded. */
typedef struct ju_raise_memo {
    const struct _Unwind_Exception *native;
    ju_loaded_modules loaded_modules;
    ju_window window; /* of the stack, from where it was thrown */
} ju_raise_memo;

/* One exception in flight. It holds no pointer into the stack, so pass two can store it and go on
 * after a landing pad. */
typedef struct ju_dispatch {
    ju_exception exception; /* `native` is NULL for JU_DRIVER_THROW, and set for the others */
    uintptr_t target_cfa;   /* of the frame that catches; 0 if none does, or it is interpreted */
    union {
        void *target_interpreter_frame;
        ju_raise_memo *memo; /* for JU_DRIVER_ACCELERATOR; may be NULL */
    };
    uintptr_t floor; /* after a stack overflow, frames just below this are passed over */
    ju_clause_id target_clause;
    uint8_t driver;   /* a ju_driver */
    uint8_t unwinder; /* for JU_DRIVER_SYSTEM, its number in throw/unwinder.h */
    bool is_forced;   /* nothing may catch it, as for pthread_exit and cancellation */
    /* Nothing catches it, and `target_cfa` is that of the last frame to unwind. */
    bool is_abandoned;
} ju_dispatch;

#endif
