/* Running and entering handlers. */
#include "throw/clauses.h"

#include "throw/abort.h"
#include "throw/call.h"
#include "throw/cxx.h"
#include "throw/personality.h"

/* A ju_pad_state. */
typedef struct __attribute__((may_alias)) running_pad {
    uintptr_t guard_flag;
    uintptr_t seal; /* the complement of its address while the pad runs */
    ju_dispatch dispatch;
    uintptr_t pc; /* where the exception came through the frame, as a return address */
    uintptr_t sp;
    ju_clause_id next;
} running_pad;

_Static_assert(sizeof(running_pad) <= sizeof(ju_pad_state), "a pad's slot holds its state");

static const ju_detail *detail_of_frame(const ju_walk *walk) {
    return JU_LOAD(ju_walk_record(walk)->detail);
}

bool ju_filter_accepts(ju_walk *walk, const ju_clause *clause, const ju_exception *exception) {
    uintptr_t sp = ju_handler_sp(walk);
    uintptr_t filter = ju_address_of_offset(detail_of_frame(walk), clause->filter);
    bool accepts = (int)ju_call_catching((uintptr_t)exception->object, sp, (uintptr_t)exception,
                                         filter, &walk->registers);
    if (accepts)
        ju_raise_threshold(ju_this_thread(), sp);
    return accepts;
}

/* An exception that leaves a pad replaces the one that the pad was running for. `destination` is
 * the offset at which this frame goes on, if it does. */
static JU_NOINLINE void leave_pads(const ju_dispatch *dispatch, const ju_walk *walk,
                                   uint32_t destination) {
    ju_frame_clauses clauses;
    ju_search_clauses(&clauses, ju_walk_record(walk), ju_walk_instruction(walk), 0);
    for (uint32_t i = 0; i < clauses.search.clauses.count; i++) {
        const ju_clause *clause = &ju_detail_clauses(clauses.search.detail)[i];
        if (!(clause->flags & JU_CLAUSE_PAD) || !ju_frame_owns(&clauses, clause) ||
            !ju_handler_holds(clause, clauses.search.offset) ||
            ju_handler_holds(clause, destination))
            continue;
        running_pad *pad = ju_slot_of(walk, clause);
        if (pad->seal == ~(uintptr_t)pad &&
            pad->dispatch.exception.native != dispatch->exception.native) {
            pad->seal = 0;
            ju_replace_dispatch(&pad->dispatch);
        }
    }
}

/* The thread is back in the frame's own code, so its calls to native code are over too. */
static void return_to_frame(ju_thread_state *thread, const ju_walk *walk) {
    ju_leave_frames(thread, ju_walk_sp(walk));
    for (ju_transition *record; (record = thread->thread.transitions) &&
                                record->kind == JU_TRANSITION_NATIVE_CALL &&
                                ju_is_newer(thread->stack, (uintptr_t)record, walk->cfa);)
        thread->thread.transitions = record->previous;
    ju_raise_threshold(thread, (uintptr_t)ju_walk_sp(walk));
}

JU_INLINE void prepare_jump(const ju_dispatch *dispatch, const ju_walk *walk,
                            const ju_clause *clause) {
    if (JU_UNLIKELY(walk->code.rule.flags & JU_STEP_IN_PAD))
        leave_pads(dispatch, walk, clause->handler);
    if (walk->thread) {
        return_to_frame(walk->thread, walk);
        ju_jump_past_guard(walk->thread, (uintptr_t)walk->cfa, clause->handler);
    }
}

JU_INLINE _Noreturn void jump_to_clause(ju_walk *walk, const ju_clause *clause, const void *object,
                                        uintptr_t second) {
    walk->registers.value[JU_HOST_CPU.landing[0]] = (uintptr_t)object;
    walk->registers.value[JU_HOST_CPU.landing[1]] = second;
    ju_jump_to_handler(walk, ju_address_of_offset(detail_of_frame(walk), clause->handler));
}

void ju_enter_catch(ju_dispatch *dispatch, ju_walk *walk, const ju_clause *clause) {
    prepare_jump(dispatch, walk, clause);
    void *object = dispatch->exception.object;
    if (dispatch->exception.native)
        object = ju_finish_native(&dispatch->exception, ju_runtime_of(detail_of_frame(walk)));
    jump_to_clause(walk, clause, object, clause->id);
}

static _Noreturn void enter_pad(ju_dispatch *dispatch, ju_walk *walk, const ju_clause *clause) {
    prepare_jump(dispatch, walk, clause);
    running_pad *pad = ju_slot_of(walk, clause);
    *pad = (running_pad){.seal = ~(uintptr_t)pad,
                         .dispatch = *dispatch,
                         .pc = (uintptr_t)ju_walk_instruction(walk) + 1,
                         .sp = (uintptr_t)ju_walk_sp(walk),
                         .next = clause->id + 1};
    jump_to_clause(walk, clause, dispatch->exception.object, (uintptr_t)pad);
}

static void call_cleanup(ju_dispatch *dispatch, ju_walk *walk, const ju_clause *clause) {
    if (walk->thread)
        return_to_frame(walk->thread, walk);
    if (clause->flags & JU_CLAUSE_GUARDABLE)
        *(uint8_t *)ju_slot_of(walk, clause) = 0;
    uintptr_t arguments[] = {(uintptr_t)dispatch->exception.object, ju_handler_sp(walk),
                             (uintptr_t)&dispatch->exception};
    ju_call_for_frame(walk, dispatch, clause->id + 1,
                      ju_address_of_offset(detail_of_frame(walk), clause->handler), arguments);
}

void ju_unwind_frame(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from) {
    ju_clause_id target =
        walk->cfa == dispatch->target_cfa ? dispatch->target_clause : JU_NO_CLAUSE;
    ju_frame_clauses clauses;
    ju_clauses_of_frame(&clauses, walk, from);
    for (const ju_clause *clause; (clause = ju_next_frame_clause(&clauses));) {
        if (clause->id == target)
            ju_enter_catch(dispatch, walk, clause);
        else if (clause->flags & JU_CLAUSE_PAD)
            enter_pad(dispatch, walk, clause);
        else if (ju_is_cleanup(clause))
            call_cleanup(dispatch, walk, clause);
    }
    if (JU_UNLIKELY(walk->code.rule.flags & JU_STEP_IN_PAD))
        leave_pads(dispatch, walk, UINT32_MAX);
}

JU_ASM_TARGET _Noreturn void ju_resume_unwind_from(running_pad *pad, const ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(ju_resume_unwind, ju_resume_unwind_from, 1));

void ju_resume_unwind_from(running_pad *pad, const ju_registers *caller) {
    ju_dispatch dispatch = pad->dispatch;
    pad->seal = 0;
    ju_walk walk;
    ju_walk_back_at(&walk, caller, pad->pc, pad->sp);
    ju_find_shadow_level(&walk, caller->value[JU_HOST_SP]); /* only our frames are in between */
    if (dispatch.exception.native)
        ju_unwind_for_system(&dispatch, &walk, pad->next);
    ju_unwind_from(&dispatch, &walk, pad->next);
}
