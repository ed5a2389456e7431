/* The public calls that move between the chains and frames of a finished snapshot. */
#include "inspect/snapshot.h"
#include "inspect/suspend.h"

const ju_chain *ju_active_chain(const ju_snapshot *snapshot) {
    return snapshot->chains;
}

const ju_snapshot_frame *ju_active_frame(const ju_snapshot *snapshot) {
    return snapshot->frame_count ? snapshot->frames : NULL;
}

const ju_chain *ju_chain_caller(const ju_chain *chain) {
    return chain->reason == JU_CHAIN_THREAD_START ? NULL : chain + 1;
}

const ju_chain *ju_chain_callee(const ju_chain *chain) {
    return chain == chain->snapshot->chains ? NULL : chain - 1;
}

const ju_snapshot_frame *ju_frame_caller(const ju_snapshot_frame *frame) {
    return frame + 1 == frame->chain->frames + frame->chain->frame_count ? NULL : frame + 1;
}

const ju_snapshot_frame *ju_frame_callee(const ju_snapshot_frame *frame) {
    return frame == frame->chain->frames ? NULL : frame - 1;
}

bool ju_same_frame(const ju_snapshot_frame *a, const ju_snapshot_frame *b) {
    const ju_frame *x = &a->frame;
    const ju_frame *y = &b->frame;
    if (x->kind == JU_FRAME_INTERPRETER || y->kind == JU_FRAME_INTERPRETER)
        return x->interpreter.frame == y->interpreter.frame;
    /* Unlike sp, the CFA stays put for the life of a frame. */
    return x->kind == y->kind && x->function == y->function && x->cfa == y->cfa &&
           (x->cfa || x->sp == y->sp) && a->return_address == b->return_address &&
           x->transition_address == y->transition_address &&
           x->transition_kind == y->transition_kind;
}

const char *ju_chain_reason_text(ju_chain_reason reason) {
    static const char *const texts[] = {[JU_CHAIN_THREAD_START] = "thread start",
                                        [JU_CHAIN_ENTER_MANAGED] = "enter managed",
                                        [JU_CHAIN_ENTER_UNMANAGED] = "enter unmanaged",
                                        [JU_CHAIN_DEBUGGER_EVALUATION] = "debugger evaluation",
                                        [JU_CHAIN_CLASS_INIT] = "class initialiser",
                                        [JU_CHAIN_EXCEPTION_FILTER] = "exception filter",
                                        [JU_CHAIN_SECURITY] = "security check"};
    return (unsigned)reason < JU_COUNT(texts) ? texts[reason] : "unknown reason";
}

static ju_snapshot_head *head_of_snapshot(const ju_snapshot *snapshot) {
    return (ju_snapshot_head *)snapshot;
}

bool ju_snapshot_is_stale(const ju_snapshot *snapshot) {
    ju_snapshot_head *head = head_of_snapshot(snapshot);
    uint64_t ticket = head->start.suspension;
    return JU_LOAD(head->has_expired) || (ticket && !ju_still_suspended(ticket));
}

void ju_expire_snapshot(const ju_snapshot *snapshot) {
    JU_STORE(head_of_snapshot(snapshot)->has_expired, true);
}

ju_status ju_cursor_init_frame(ju_cursor *cursor, const ju_snapshot_frame *frame) {
    const ju_snapshot *snapshot = frame->chain->snapshot;
    if (ju_snapshot_is_stale(snapshot))
        return JU_ERR_STALE;
    ju_walk *walk = ju_walk_of(cursor);
    *walk = head_of_snapshot(snapshot)->start;
    for (size_t i = 0; i < frame->steps; i++)
        if (ju_walk_step(walk))
            return JU_ERR_STALE;
    return JU_OK;
}
