/* Native frames, when the exception is that of a ju_throw.
 *
 * Compilers all write the same LSDA, so we read it and enter the landing pad ourselves, with a
 * carrier for the exception. The pad ends in some unwinder's _Unwind_Resume, or rethrows, and that
 * unwinder at once calls the carrier's stop function, which takes over again. No personality
 * routine is involved, so it does not matter which unwinder the frame is bound to.
 *
 * A frame whose LSDA we cannot act on is offered the carrier by a forced unwind of that one frame.
 */
#include "throw/call.h"
#include "throw/cxx.h"
#include "throw/guard.h"
#include "throw/native.h"
#include "throw/unwinder.h"
#include "unwind/resume.h"

static uintptr_t personality_of_frame(ju_walk *walk) {
    ju_handler_data handlers;
    ju_find_handler_data(walk, &handlers);
    return ju_live_pointer(handlers.personality);
}

/* Rust's catch_unwind looks like a catch (...), but aborts on anything but a panic. */
unsigned ju_actions_for_throw(ju_walk *walk) {
    const ju_site *site = ju_site_of(walk);
    bool is_rust = (site->actions & JU_SITE_CATCHES_ALL) && site->routine == JU_ROUTINE_OTHER &&
                   ju_find_rust_evidence(personality_of_frame(walk)) != JU_NOT_RUST;
    return is_rust ? site->actions & ~(unsigned)JU_SITE_CATCHES_ALL : site->actions;
}

static _Noreturn void enter_catch_all(const ju_dispatch *dispatch, ju_walk *walk,
                                      _Unwind_Stop_Fn stop) {
    const ju_site *site = ju_site_of(walk);
    ju_cxx_runtime cxx = ju_cxx_runtime_of(personality_of_frame(walk));
    /* Both C++ runtimes terminate if a foreign exception is caught while another is being handled.
     * A C++ exception can be, and the system's phase one finds this same catch for it. */
    if (cxx.get_globals && cxx.get_globals()->caught && cxx.allocate_exception &&
        cxx.throw_exception && cxx.class_type_vtable) {
        ju_leave_frames(walk->thread, ju_walk_sp(walk));
        ju_unwind_by_system(walk, 0, (uintptr_t)ju_throw_wrapped,
                            (uintptr_t[3]){(uintptr_t)&cxx, (uintptr_t)&dispatch->exception});
    }
    ju_carrier *carrier = ju_take_carrier(dispatch, stop);
    carrier->was_caught = true;
    carrier->counting_runtime = site->routine == JU_ROUTINE_LIBSTDCXX ? cxx.get_globals : NULL;
    ju_enter_native_pad(walk, site->pad, carrier, site->catch_all_selector);
}

static void start_offer(ju_carrier *carrier, const ju_unwinder_abi *unwinder) {
    ju_before_dropping_frames();
    unwinder->forced_unwind(&carrier->header, (_Unwind_Stop_Fn)carrier->header.private_1, NULL);
    if (!carrier->offer_can_return)
        __builtin_trap();
}

/* If the frame's routine enters no pad, the forced unwind is made to fail at the next frame and so
 * returns here, which keeps the stack from growing with each such frame. */
static void offer_carrier(const ju_dispatch *dispatch, ju_walk *walk, _Unwind_Stop_Fn stop,
                          bool catches) {
    const ju_unwinder_abi *unwinder = ju_abi_of_unwinder(JU_DEFAULT_UNWINDER);
    if (!unwinder)
        return;
    ju_leave_frames(walk->thread, ju_walk_sp(walk));
    ju_carrier *carrier = ju_take_carrier(dispatch, stop);
    carrier->was_caught = catches;
    carrier->offer = JU_OFFER_COMING;
    carrier->offer_can_return = !walk->shadow;
    carrier->offered_sp = (uintptr_t)ju_walk_sp(walk);
    carrier->offered_cfa = (uintptr_t)walk->cfa;
    ju_unwind_by_system(walk, JU_NO_CLAUSE, (uintptr_t)start_offer,
                        (uintptr_t[3]){(uintptr_t)carrier, (uintptr_t)unwinder});
    ju_release_carrier(_URC_NO_REASON, &carrier->header);
}

bool ju_is_offering_carrier(ju_carrier *carrier, _Unwind_Action actions,
                            struct _Unwind_Context *context, _Unwind_Reason_Code *answer) {
    if (carrier->offer == JU_NO_OFFER)
        return false;
    uintptr_t sp = ju_abi_of_unwinder(JU_DEFAULT_UNWINDER)->get_cfa(context);
    *answer = _URC_END_OF_STACK;
    if (carrier->offer == JU_OFFER_MADE) /* Any other call comes from a pad. */
        return sp == carrier->offered_cfa && carrier->offer_can_return;
    if (actions & _UA_END_OF_STACK)
        return carrier->offer_can_return;
    if (sp == carrier->offered_sp)
        carrier->offer = JU_OFFER_MADE;
    *answer = _URC_NO_REASON;
    return true;
}

void ju_throw_through_native_frame(const ju_dispatch *dispatch, ju_walk *walk,
                                   _Unwind_Stop_Fn stop) {
    unsigned actions = ju_actions_for_throw(walk);
    bool catches = actions & JU_SITE_CATCHES_ALL;
    if (!(actions & (JU_SITE_CLEANS_UP | JU_SITE_CATCHES_ALL | JU_SITE_OPAQUE)))
        return;
    if ((actions & JU_SITE_OPAQUE) || !(actions & JU_SITE_COMPILED))
        offer_carrier(dispatch, walk, stop, catches);
    else if (catches)
        enter_catch_all(dispatch, walk, stop);
    else
        ju_enter_native_pad(walk, ju_site_of(walk)->pad, ju_take_carrier(dispatch, stop), 0);
}
