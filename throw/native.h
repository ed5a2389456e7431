/* Frames with another personality than ours, as our dispatcher meets them. */
#ifndef JU_THROW_NATIVE_H
#define JU_THROW_NATIVE_H

#include "throw/dispatch.h"

enum {
    JU_NATIVE_NEEDS_UNWINDER = 1, /* its personality must see the exception go by */
    JU_NATIVE_MAY_CATCH = 2,      /* a C++ exception, at least */
    JU_NATIVE_CATCHES_ALL = 4,
    JU_NATIVE_HIDES_FRAMES = 8, /* it is ju_call_hiding_frames */
    JU_NATIVE_CALLS_FILTER = 16 /* it is ju_call_catching */
};

/* What the walk's frame, which is JU_STEP_PERSONALITY, does about an exception. */
unsigned ju_native_roles(const ju_walk *walk);

/* Pass two for that frame. Returns the first clause that applies in the next frame, or never if
 * the dispatch goes on elsewhere. */
ju_clause_id ju_unwind_native_frame(ju_dispatch *dispatch, ju_walk *walk);

#endif
