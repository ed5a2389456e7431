/* Pass one reads a native frame's LSDA. Pass two has the system unwinder unwind that one frame, by
 * a forced unwind, which needs no search of its own and lets us take over again at the caller. */
#include "throw/native.h"

#include "base/memory.h"
#include "dwarf/borrowed.h"
#include "os/probe.h"
#include "throw/abort.h"
#include "throw/call.h"
#include "throw/cxx.h"
#include "throw/personality.h"
#include "unwind/resume.h"

#include <sched.h>

/* What is not understood is left to the frame's personality. */
enum { UNKNOWN_ROLES = JU_NATIVE_NEEDS_UNWINDER | JU_NATIVE_MAY_CATCH };

static unsigned roles_of_action(const ju_walk *walk, const ju_action *action) {
    if (action->kind == JU_ACTION_CLEANUP)
        return JU_NATIVE_NEEDS_UNWINDER;
    if (action->kind != JU_ACTION_CATCH)
        return UNKNOWN_ROLES;
    uint64_t type = action->type.value;
    if (action->type.indirect && ju_follow_pointer(walk, action->type, &type))
        return UNKNOWN_ROLES;
    return type ? JU_NATIVE_MAY_CATCH : UNKNOWN_ROLES | JU_NATIVE_CATCHES_ALL;
}

static unsigned roles_in_lsda(const ju_walk *walk, const ju_code *code) {
    uint64_t address;
    ju_lsda lsda;
    ju_call_site site;
    /* A JIT's own LSDA may be a token of its own, rather than an address. */
    if (ju_follow_pointer(walk, code->fde.lsda, &address) || !address ||
        (code->function.id && !ju_page_readable((uintptr_t)address)) ||
        ju_decode_borrowed_lsda(ju_borrow(address), code->fde.start, JU_LSDA_DETECT, &lsda, NULL) ||
        ju_find_call_site(&lsda, ju_walk_instruction(walk) - code->fde.start, &site, NULL))
        return UNKNOWN_ROLES;
    unsigned roles = 0;
    ju_action action;
    ju_status status;
    while ((status = ju_next_borrowed_action(&lsda, &site, &action, NULL)) == JU_OK)
        roles |= roles_of_action(walk, &action);
    return status == JU_END ? roles : UNKNOWN_ROLES;
}

unsigned ju_native_roles(const ju_walk *walk) {
    ju_code code;
    if (ju_find_code(walk, ju_walk_instruction(walk), &code))
        return UNKNOWN_ROLES;
    uint64_t personality = code.fde.cie.personality.value;
    if (personality == (uintptr_t)ju_hidden_call_personality)
        return JU_NATIVE_HIDES_FRAMES;
    if (personality == (uintptr_t)ju_catching_call_personality)
        return JU_NATIVE_CALLS_FILTER;
    return roles_in_lsda(walk, &code);
}

/* The system unwinder's exception. It cannot be on the stack, which native pads cut back. */
typedef struct carrier {
    struct _Unwind_Exception header;
    ju_dispatch dispatch;
    uintptr_t frame_cfa;
    unsigned uncaught_before;
    bool is_allocated;
    atomic_uint in_use; /* to exchange a byte, gcc 12 needs libatomic on riscv64 */
} carrier;

static carrier ready_carriers[256];

static carrier *take_carrier(void) {
    for (;; sched_yield()) {
        for (carrier *ready = ready_carriers; ready < ready_carriers + JU_COUNT(ready_carriers);
             ready++)
            if (!JU_LOAD(ready->in_use) &&
                !atomic_exchange_explicit(&ready->in_use, true, memory_order_acquire))
                return ready;
        carrier *extra = ju_allocate_aligned(sizeof *extra, alignof(carrier));
        if (extra) {
            extra->is_allocated = true;
            return extra;
        }
    }
}

/* Also how a catch (...) that keeps the exception ends it. */
static void release_carrier(_Unwind_Reason_Code reason, struct _Unwind_Exception *header) {
    (void)reason;
    carrier *used = (carrier *)header;
    if (used->is_allocated)
        ju_free(used, sizeof *used);
    else
        JU_RELEASE(used->in_use, false);
}

/* Called on top of the system unwinder, once that has left the native frame. */
static _Noreturn void take_over_from_system(carrier *used) {
    ju_dispatch dispatch = used->dispatch;
    uintptr_t frame_cfa = used->frame_cfa;
    ju_set_uncaught_count(used->uncaught_before);
    release_carrier(_URC_NO_REASON, &used->header);

    ju_cursor cursor;
    ju_walk *walk = ju_walk_of(&cursor);
    ju_cut_transitions(ju_this_thread(), frame_cfa);
    ju_cursor_init(&cursor);
    walk->shadow = ju_host_shadow_pointer();
    while (ju_walk_sp(walk) != frame_cfa)
        if (ju_step_with_shadow(walk))
            __builtin_trap(); /* the system unwinder has just come this way */
    if (dispatch.target_cfa != frame_cfa || dispatch.is_abandoned)
        ju_unwind_from(&dispatch, walk, 0);
    /* The frame caught it and threw it again. */
    ju_dispatch_from(&(ju_origin){.walk = walk}, dispatch.exception.runtime,
                     dispatch.exception.object, NULL, 0);
    __builtin_trap();
}

static _Unwind_Reason_Code stop_at_caller(int version, _Unwind_Action actions,
                                          _Unwind_Exception_Class class,
                                          struct _Unwind_Exception *header,
                                          struct _Unwind_Context *context, void *used) {
    (void)version;
    (void)class;
    (void)header;
    if ((actions & _UA_END_OF_STACK) || _Unwind_GetCFA(context) == ((carrier *)used)->frame_cfa)
        take_over_from_system(used);
    return _URC_NO_REASON;
}

static void start_forced_unwind(carrier *used) {
    ju_before_dropping_frames();
    _Unwind_ForcedUnwind(&used->header, stop_at_caller, used);
    take_over_from_system(used); /* it could not: no unwinder can run this frame's cleanups */
}

static void hand_frame_to_system(const ju_dispatch *dispatch, ju_walk *walk) {
    carrier *used = take_carrier();
    used->header = (struct _Unwind_Exception){.exception_cleanup = release_carrier};
    memcpy(&used->header.exception_class, "\0TIJDNWU", sizeof used->header.exception_class);
    used->dispatch = *dispatch;
    used->frame_cfa = (uintptr_t)walk->cfa;
    used->uncaught_before = ju_uncaught_count();
    ju_unwind_by_system(walk, 0, (uintptr_t)start_forced_unwind, (uintptr_t[3]){(uintptr_t)used});
}

ju_clause_id ju_unwind_native_frame(ju_dispatch *dispatch, ju_walk *walk) {
    unsigned roles = ju_native_roles(walk);
    if (roles & JU_NATIVE_HIDES_FRAMES) {
        ju_hidden_call *call = ju_hidden_call_at(ju_walk_sp(walk));
        ju_replace_dispatch(call->replaced);
        return call->next;
    }
    if (roles & (JU_NATIVE_CALLS_FILTER | JU_NATIVE_NEEDS_UNWINDER))
        ju_leave_frames(walk->thread, ju_walk_sp(walk));
    if (roles & JU_NATIVE_CALLS_FILTER) {
        walk->registers.value[JU_HOST_CPU.landing[0]] = 0; /* also the register of results */
        ju_jump_to_handler(walk, (uintptr_t)walk->registers.pc);
    }
    if (roles & JU_NATIVE_NEEDS_UNWINDER)
        hand_frame_to_system(dispatch, walk);
    return 0;
}
