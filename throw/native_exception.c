/* Native frames, when the accelerator is unwinding an _Unwind_Exception. For the personality
 * routines of gcc, libstdc++ and libc++abi, the cached site usually says what the routine would.
 * Everything else is put to the routine itself, with the arguments that libgcc would give it. */
#include "throw/call.h"
#include "throw/context.h"
#include "throw/cxx.h"
#include "throw/guard.h"
#include "throw/native.h"
#include "unwind/resume.h"

JU_HOT void ju_enter_native_pad(ju_walk *walk, uintptr_t pad, const void *native,
                                intptr_t selector) {
    ju_leave_frames(walk->thread, ju_walk_sp(walk));
    walk->registers.value[JU_HOST_CPU.landing[0]] = (uintptr_t)native;
    walk->registers.value[JU_HOST_CPU.landing[1]] = (uintptr_t)selector;
    ju_jump_to_handler(walk, pad);
}

__attribute__((no_sanitize("undefined"))) static _Unwind_Reason_Code
ask_personality(struct _Unwind_Exception *native, ju_walk *walk, _Unwind_Action actions) {
    ju_handler_data handlers;
    if (ju_find_handler_data(walk, &handlers) || !ju_routine_reads_our_contexts(walk, &handlers))
        return JU_PASS_ON;
    ju_context context;
    struct _Unwind_Context *opened = ju_open_context(&context, walk);
    ju_describe_context(&context, &handlers);
    ju_personality_routine *routine =
        (ju_personality_routine *)ju_live_pointer(handlers.personality);
    /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): only frames with a routine get here. */
    _Unwind_Reason_Code code = routine(1, actions, native->exception_class, native, opened);
    if (code == _URC_INSTALL_CONTEXT && (actions & _UA_CLEANUP_PHASE)) {
        const uint64_t *values = walk->registers.value;
        ju_enter_native_pad(walk, context.ip, ju_pointer(values[JU_HOST_CPU.landing[0]]),
                            (intptr_t)values[JU_HOST_CPU.landing[1]]);
    }
    return code;
}

/* On a match it stores in the exception what the personality routine would, since phase two may end
 * up calling that routine. */
static bool first_catch_takes(const ju_site *site, struct _Unwind_Exception *native) {
    const void *type = ju_pointer(ju_live_pointer(
        (ju_encoded_pointer){site->type, site->actions & JU_SITE_TYPE_IS_INDIRECT}));
    void *object = ju_thrown_object(native);
    if (type && !ju_cxx_catches(type, native, &object))
        return false;
    ju_cxx_header *header = ju_cxx_header_of(native);
    header->selector = site->selector;
    header->landing_pad = site->pad;
    header->adjusted_object = object;
    return true;
}

/* Where a site has no catch, Rust's personality routine does what gcc's for C does. Returns whether
 * this is such a site, and if so caches it as one of C's. Recognising the routine means reading a
 * symbol table, which pays only in a program that panics often. */
static bool takes_rust_short_cut(struct _Unwind_Exception *native, ju_walk *walk) {
    enum { SITES_BEFORE_RECOGNISING = 1000 };
    static atomic_uint sites;
    ju_site *site = (ju_site *)walk->full.annotation;
    if (site->routine != JU_ROUTINE_OTHER || site->is_not_rust ||
        (site->actions & ~JU_SITE_CLEANS_UP) != JU_SITE_COMPILED || !ju_is_rust_panic(native))
        return false;
    if (JU_LOAD(sites) < SITES_BEFORE_RECOGNISING) {
        atomic_fetch_add_explicit(&sites, 1, memory_order_relaxed);
        return false;
    }
    ju_handler_data handlers;
    if (ju_find_handler_data(walk, &handlers))
        return false;
    if (ju_find_rust_evidence(ju_live_pointer(handlers.personality)) != JU_NAMED_AS_RUST) {
        site->is_not_rust = true;
        ju_annotate_rule(walk, &handlers, walk->code.rule.flags & JU_ALL_MARKS);
        return false;
    }
    site->routine = JU_ROUTINE_C;
    ju_annotate_rule(walk, &handlers, site->actions & JU_SITE_CLEANS_UP ? JU_MARK_CLEANS_UP : 0);
    return true;
}

_Unwind_Reason_Code ju_search_native_frame(struct _Unwind_Exception *native, ju_walk *walk) {
    const ju_site *site = ju_site_of(walk);
    if (JU_LIKELY((site->actions & JU_SITE_BEGINS_WITH_CATCH) &&
                  ju_is_thrown_by(native, site->routine))) {
        if (first_catch_takes(site, native))
            return _URC_HANDLER_FOUND;
        if (!(site->actions & (JU_SITE_HAS_MORE | JU_SITE_OPAQUE)))
            return _URC_CONTINUE_UNWIND;
    }
    return takes_rust_short_cut(native, walk) ? _URC_CONTINUE_UNWIND
                                              : ask_personality(native, walk, _UA_SEARCH_PHASE);
}

_Unwind_Reason_Code ju_unwind_native_frame(const ju_dispatch *dispatch, ju_walk *walk,
                                           bool is_handler) {
    struct _Unwind_Exception *native = dispatch->exception.native;
    const ju_site *site = ju_site_of(walk);
    if (is_handler) {
        if (dispatch->memo)
            dispatch->memo->native = NULL;
        if (ju_chosen_selector(native, site))
            ju_enter_native_pad(walk, site->pad, native, ju_chosen_selector(native, site));
        return ask_personality(native, walk, _UA_CLEANUP_PHASE | _UA_HANDLER_FRAME);
    }
    /* Phase one has found that no catch here matches. A forced unwind has no phase one. */
    unsigned unsettled = JU_SITE_OPAQUE;
    if (dispatch->is_forced)
        unsettled |= JU_SITE_TESTS_TYPE | JU_SITE_CATCHES_ALL;
    if ((site->routine == JU_ROUTINE_OTHER && !takes_rust_short_cut(native, walk)) ||
        (site->actions & unsettled))
        return ask_personality(native, walk,
                               _UA_CLEANUP_PHASE | (dispatch->is_forced ? _UA_FORCE_UNWIND : 0));
    if (site->actions & JU_SITE_CLEANS_UP)
        ju_enter_native_pad(walk, site->pad, native, 0);
    return _URC_CONTINUE_UNWIND;
}
