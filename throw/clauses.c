/* Running and entering the handlers of one of our frames. */
#include "throw/clauses.h"

#include "throw/guard.h"

static const ju_detail *detail_of_frame(const ju_walk *walk) {
    return JU_LOAD(walk->code.record->detail);
}

bool ju_may_catch_native(ju_exception *exception, const ju_detail *detail, uintptr_t sp) {
    *exception = ju_describe_native(exception->native, ju_runtime_of(detail));
    return !ju_is_rust_panic(exception->native) && !ju_frame_has_declined(exception, sp);
}

/* A collection during a filter may have updated the places that registers came from. */
static JU_UNCHECKED_READS void reload_registers(ju_walk *walk) {
    ju_register_set saved = JU_HOST_CPU.callee_saved;
    for (ju_reg reg; ju_set_take(&saved, &reg);)
        if (ju_set_has(&walk->known, reg) && walk->location[reg])
            walk->registers.value[reg] = ju_stack_word(walk->location[reg]);
}

bool ju_filter_accepts(ju_walk *walk, const ju_clause *clause, const ju_exception *exception) {
    uintptr_t sp = ju_handler_sp(walk);
    uintptr_t filter = ju_address_of_offset(detail_of_frame(walk), clause->filter);
    bool accepts = (int)ju_call_catching((uintptr_t)exception->object, sp, (uintptr_t)exception,
                                         filter, &walk->registers);
    reload_registers(walk);
    if (accepts)
        ju_raise_threshold(ju_this_thread(), sp);
    return accepts;
}

static uintptr_t seal_of_pad(const ju_running_pad *pad, uintptr_t native) {
    return ~(uintptr_t)pad ^ native;
}

/* If a pad's end is not known, its slot may never have been written, and the register that locates
 * it may not be set up. So the slot is read with checks, and trusted only if its seal matches. */
static JU_UNCHECKED_READS bool pad_is_running(ju_walk *walk, const ju_running_pad *pad) {
    uint64_t seal;
    uint64_t native;
    return !ju_walk_word(walk, (uintptr_t)&pad->seal, &seal) &&
           !ju_walk_word(walk, (uintptr_t)&pad->dispatch.exception.native, &native) &&
           seal == seal_of_pad(pad, (uintptr_t)native);
}

/* Whether a running pad's own exception would have gone on to this handler. If so the handler lies
 * outside the pad, even if we do not know where that ends. */
static bool handler_is_around_pad(const ju_walk *walk, const ju_running_pad *pad,
                                  uint32_t handler) {
    ju_frame_clauses clauses;
    ju_search_clauses(&clauses, walk->code.record, ju_instruction_of(pad->pc, true),
                      pad->next % JU_LAST_PAD);
    for (const ju_clause *clause; (clause = ju_next_frame_clause(&clauses));)
        if (clause->handler == handler)
            return true;
    return false;
}

/* An exception that leaves a pad replaces the one that the pad was running for. `destination` is
 * the offset at which this frame goes on, or UINT32_MAX if it does not. */
static JU_NOINLINE JU_UNCHECKED_READS void leave_pads(const ju_dispatch *dispatch, ju_walk *walk,
                                                      uint32_t destination) {
    ju_frame_clauses clauses;
    ju_search_clauses(&clauses, walk->code.record, ju_walk_instruction(walk), 0);
    uint32_t offset = clauses.search.offset;
    for (uint32_t i = 0; i < clauses.search.clauses.count; i++) {
        const ju_clause *clause = &ju_detail_clauses(clauses.search.detail)[i];
        bool may_leave = clause->handler_end ? ju_handler_holds(clause, offset) &&
                                                   !ju_handler_holds(clause, destination)
                                             : offset >= clause->handler;
        if (!(clause->flags & JU_CLAUSE_PAD) || !may_leave || !ju_frame_owns(&clauses, clause))
            continue;
        ju_running_pad *pad = ju_slot_of(walk, clause);
        if (pad_is_running(walk, pad) && pad->next % JU_LAST_PAD == i + 1 &&
            pad->dispatch.exception.native != dispatch->exception.native &&
            (clause->handler_end || destination == UINT32_MAX ||
             handler_is_around_pad(walk, pad, destination))) {
            pad->seal = 0;
            ju_replace_dispatch(&pad->dispatch);
        }
    }
}

/* The thread is back in the frame's own code, so its calls to native code are over too. */
static void return_to_frame(ju_thread_state *thread, const ju_walk *walk) {
    ju_leave_frames(thread, ju_walk_sp(walk));
    for (ju_transition *record;
         (record = thread->thread.transitions) && record->kind == JU_TRANSITION_NATIVE_CALL &&
         ju_is_newer(thread->stack, ju_position_of_transition(thread, record), walk->cfa);)
        thread->thread.transitions = record->previous;
    ju_raise_threshold(thread, (uintptr_t)ju_walk_sp(walk));
}

JU_INLINE void prepare_jump(const ju_dispatch *dispatch, ju_walk *walk, const ju_clause *clause) {
    if (JU_UNLIKELY(walk->code.rule.flags & JU_MARK_IN_PAD))
        leave_pads(dispatch, walk, clause->handler);
    if (walk->thread) {
        return_to_frame(walk->thread, walk);
        ju_jump_past_guard(walk->thread, (uintptr_t)walk->cfa, clause->handler);
    }
}

JU_INLINE uintptr_t handler_of_clause(const ju_walk *walk, const ju_clause *clause) {
    return ju_address_of_offset(detail_of_frame(walk), clause->handler);
}

JU_INLINE _Noreturn void jump_to_clause(ju_walk *walk, uintptr_t handler, const void *object,
                                        uintptr_t second) {
    walk->registers.value[JU_HOST_CPU.landing[0]] = (uintptr_t)object;
    walk->registers.value[JU_HOST_CPU.landing[1]] = second;
    ju_jump_to_handler(walk, handler);
}

JU_HOT void ju_enter_catch(ju_dispatch *dispatch, ju_walk *walk, const ju_clause *clause) {
    prepare_jump(dispatch, walk, clause);
    void *object = dispatch->exception.object;
    if (dispatch->exception.native)
        object = ju_finish_native(&dispatch->exception, ju_runtime_of(detail_of_frame(walk)));
    jump_to_clause(walk, handler_of_clause(walk, clause), object, clause->id);
}

JU_INLINE _Noreturn void enter_pad(const ju_dispatch *dispatch, ju_walk *walk,
                                   const ju_clause *clause, uintptr_t handler, bool is_last) {
    prepare_jump(dispatch, walk, clause);
    ju_running_pad *pad = ju_slot_of(walk, clause);
    pad->guard_flag = 0;
    pad->seal = seal_of_pad(pad, (uintptr_t)dispatch->exception.native);
    pad->dispatch = *dispatch;
    pad->pc = (uintptr_t)ju_walk_instruction(walk) + 1;
    pad->sp = (uintptr_t)ju_walk_sp(walk);
    pad->next = clause->id + 1 + (is_last ? JU_LAST_PAD : 0);
    jump_to_clause(walk, handler, pad->dispatch.exception.object, (uintptr_t)pad);
}

JU_HOT void ju_enter_sole_pad(const ju_dispatch *dispatch, ju_walk *walk) {
    const ju_site *site = ju_site_of(walk);
    uintptr_t handler =
        (uintptr_t)ju_walk_instruction(walk) + (uintptr_t)(intptr_t)site->sole_pad_distance;
    enter_pad(dispatch, walk, site->sole_pad, handler, true);
}

static JU_HOT JU_NOINLINE _Noreturn void enter_any_pad(const ju_dispatch *dispatch, ju_walk *walk,
                                                       const ju_clause *clause, bool is_last) {
    enter_pad(dispatch, walk, clause, handler_of_clause(walk, clause),
              is_last && !(walk->code.rule.flags & JU_MARK_IN_PAD));
}

static void call_cleanup(ju_dispatch *dispatch, ju_walk *walk, const ju_clause *clause) {
    if (walk->thread)
        return_to_frame(walk->thread, walk);
    if (clause->flags & JU_CLAUSE_GUARDABLE)
        *(uint8_t *)ju_slot_of(walk, clause) = 0;
    uintptr_t arguments[] = {(uintptr_t)dispatch->exception.object, ju_handler_sp(walk),
                             (uintptr_t)&dispatch->exception};
    ju_call_for_frame(walk, dispatch, clause->id + 1, ju_finish_frame_for_system,
                      handler_of_clause(walk, clause), arguments);
}

void ju_run_handlers(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from) {
    ju_clause_id target =
        walk->cfa == dispatch->target_cfa ? dispatch->target_clause : JU_NO_CLAUSE;
    ju_frame_clauses clauses;
    ju_clauses_of_frame(&clauses, walk, from);
    for (const ju_clause *clause; (clause = ju_next_frame_clause(&clauses));) {
        if (clause->id == target)
            ju_enter_catch(dispatch, walk, clause);
        else if (clause->flags & JU_CLAUSE_PAD)
            enter_any_pad(dispatch, walk, clause, !ju_next_frame_clause(&clauses));
        else if (ju_is_cleanup(clause))
            call_cleanup(dispatch, walk, clause);
    }
    if (JU_UNLIKELY(walk->code.rule.flags & JU_MARK_IN_PAD))
        leave_pads(dispatch, walk, UINT32_MAX);
}

void ju_finish_frame_for_system(ju_dispatch *dispatch, ju_walk *walk, ju_clause_id from) {
    ju_forget_declined_frames();
    if (from != JU_NO_CLAUSE) {
        dispatch->exception =
            ju_describe_native(dispatch->exception.native, ju_runtime_of(detail_of_frame(walk)));
        if (ju_marks_of(walk))
            ju_run_handlers(dispatch, walk, from);
        ju_leave_frames(walk->thread, walk->cfa);
    }
    ju_resume_system_unwinder(dispatch, walk);
}
