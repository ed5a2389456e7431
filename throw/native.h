/* The two passes in frames whose personality routine is not ours. */
#ifndef JU_THROW_NATIVE_H
#define JU_THROW_NATIVE_H

#include "throw/carrier.h"
#include "throw/cxx.h"
#include "throw/site.h"

/* A further _Unwind_Reason_Code, which says that the real unwinder must take over. */
#define JU_PASS_ON ((_Unwind_Reason_Code)100)

/* ---- native_exception.c: for an _Unwind_Exception. The results are a personality routine's. ----
 */

_Unwind_Reason_Code ju_search_native_frame(struct _Unwind_Exception *native, ju_walk *walk);

/* For the frame that catches: the selector that phase one left in the exception, or 0 if only the
 * routine can say what to do. One that is not positive is a specification's, or means to terminate.
 */
JU_INLINE int ju_chosen_selector(struct _Unwind_Exception *native, const ju_site *site) {
    bool is_known = ju_is_thrown_by(native, site->routine) && !(site->actions & JU_SITE_OPAQUE);
    return is_known && ju_cxx_header_of(native)->selector > 0 ? ju_cxx_header_of(native)->selector
                                                              : 0;
}

/* Runs phase two in the frame. It does not return if the frame has a landing pad to enter. */
_Unwind_Reason_Code ju_unwind_native_frame(const ju_dispatch *dispatch, ju_walk *walk,
                                           bool is_handler);

/* ---- native_throw.c: for ju_throw. ---- */

/* The site's actions, less a catch that can take only its own language's exceptions. */
unsigned ju_actions_for_throw(ju_walk *walk);

/* Pass two in the frame. If it enters a pad, the dispatch goes on when that calls `stop`. */
void ju_throw_through_native_frame(const ju_dispatch *dispatch, ju_walk *walk,
                                   _Unwind_Stop_Fn stop);

/* For `stop`: whether it has been called while a frame is being offered the carrier. If so, it must
 * return `*answer`. */
bool ju_is_offering_carrier(ju_carrier *carrier, _Unwind_Action actions,
                            struct _Unwind_Context *context, _Unwind_Reason_Code *answer);

/* ---- Both ---- */

/* Jumps to a pad with the two values that it expects. */
_Noreturn void ju_enter_native_pad(ju_walk *walk, uintptr_t pad, const void *native,
                                   intptr_t selector);

#endif
