/* Calls and returns on a path.
 *
 * A call within the code starts a function of its own, whose effects on its callers are noted at
 * its returns. The exception is a subroutine that first of all takes its return address away, as
 * sljit's do. That one runs in its caller's frame, and is followed like a jump. */
#include "infer/path.h"

/* Follows a call of a subroutine that runs in its caller's frame. */
static bool lend_frame(analysis *a, const path *caller, uint32_t call, uint32_t target) {
    const instruction_set *cpu = a->cpu;
    uint32_t entry = ju_function_entry(a, target);
    node *first = node_numbered(a, a->node_at[target]);
    if (!entry)
        return false;
    if (first->flow.arrival)
        return ju_paths_disagree(a, caller, first, cpu->return_column);

    path on;
    copy_path(a, &on, caller);
    on.now.lender = call;
    value sp = on.now.values[cpu->sp];
    ju_frame_set(cpu, &on.now, cpu->sp, (value){sp.origin, sp.offset - cpu->return_address_size},
                 0);
    /* Until it has taken the address it is a callee, unless the call only asks for the pc. */
    const node *from = node_numbered(a, call);
    bool asks_for_pc = target == from->offset + from->code.length;
    if (asks_for_pc && !ju_keep_rules(a, &on, target))
        return false;
    set_flow(a, first, asks_for_pc ? on.rules : entry, 0, a->node_at[target]);
    ju_frame_execute(cpu, &on.now, &first->code, origin_of_result(target));
    uint32_t next = target + first->code.length;
    if (next >= a->size)
        return ju_refuse_on_path(a, &on, JU_ERR_TRUNCATED, target, NO_REGISTER, "the code ends");
    return ju_keep_rules(a, &on, target) && ju_join(a, &on, next);
}

static bool enter_function(analysis *a, uint32_t target) {
    const node *start = node_numbered(a, a->node_at[target]);
    bool is_entered = start->function && function_numbered(a, start->function)->has_callers &&
                      start->flow.arrival &&
                      ju_frame_is_empty(a->cpu, frame_numbered(a, start->flow.arrival));
    if (is_entered)
        return true;
    path on = {.kept = ju_function_entry(a, target)};
    if (!(on.rules = on.kept))
        return false;
    memcpy(&on.now, frame_numbered(a, on.kept), a->frame_size);
    function *callee = function_numbered(a, on.now.function);
    callee->has_callers = true;
    callee->is_subroutine = target != 0;
    /* That a callee agrees with itself says nothing for its caller's supposed frame. */
    bool was_confirmed = a->trial.is_confirmed;
    bool joined = ju_join(a, &on, target);
    a->trial.is_confirmed = was_confirmed;
    return joined;
}

/* Nothing tells whether a callee returns. If it does not, what follows the call is the start of
 * something else, and most often looks it. */
static bool may_not_return(const analysis *a, const node *call) {
    uint32_t next = call->offset + call->code.length;
    /* A guess needs the evidence that lies beyond the call, and is undone if that goes wrong. */
    unsigned harmless = MARK_DOUBTED | MARK_NO_RETURN | (a->trial.seeks_evidence ? MARK_TARGET : 0);
    if (a->marks[call->offset] & MARK_DOUBTED || a->marks[next] & ~harmless)
        return true;
    const node *after = node_numbered(a, a->node_at[next]);
    switch (after->code.operation) {
    case OP_INVALID:
    case OP_UNUSUAL:
    case OP_NOP:
    case OP_BRANCH_TARGET:
    case OP_SIGN:
        return true;
    default:
        return after->flow.arrival ||
               (after->code.operation == OP_ADD && after->code.first == a->cpu->sp &&
                after->code.value < 0 && !a->cpu->return_address_size) ||
               (after->code.operation == OP_STORE && after->code.updated == a->cpu->sp &&
                a->cpu->preserved >> after->code.first & 1);
    }
}

static bool is_misaligned_for_call(const instruction_set *cpu, const frame *in) {
    value sp = in->values[cpu->sp];
    return sp.origin == ORIGIN_CFA && sp.offset % (2 * WORD);
}

static const frame *frame_at_last_call(const analysis *a, const path *on) {
    return frame_numbered(a, node_numbered(a, on->last_call)->flow.rules);
}

/* How far sp has come down since then. */
static int64_t depth_since_last_call(const analysis *a, const path *on) {
    value then = frame_at_last_call(a, on)->values[a->cpu->sp], now = on->now.values[a->cpu->sp];
    return then.origin == now.origin ? (int64_t)then.offset - now.offset : 0;
}

/* The path does what a new function or a handler would, so the last call on it may not have
 * returned. */
static void doubt_last_call(analysis *a, const path *on, uint8_t mark) {
    const node *call = node_numbered(a, on->last_call);
    if (!on->last_call || a->marks[call->offset] & mark)
        return;
    a->marks[call->offset] |= mark;
    *(a->trial.number ? &a->trial.must_start_again : &a->must_start_again) = true;
}

/* What a call does besides leaving a result. */
typedef struct call_effect {
    register_mask clobbers;
    int32_t pops;
    bool is_ordinary; /* it needs an aligned stack, and could throw */
} call_effect;

/* Follows a callee within the code. Returns false if the path ends at the call. */
static bool follow_callee(analysis *a, path *on, uint32_t number, call_effect *effect) {
    const instruction_set *cpu = a->cpu;
    const node at = *node_numbered(a, number);
    uint32_t next = at.offset + at.code.length, target = target_of(a, &at);
    uint32_t first = target < a->size ? node_starting_at(a, target) : 0;
    if (first && takes_return_address(cpu, &node_numbered(a, first)->code)) {
        register_mask link = cpu->call_clobbers & REGISTER_BIT(cpu->return_column);
        if (!after_change(a, on, ju_frame_call(cpu, &on->now, link), at.offset))
            return false;
        node_numbered(a, number)->flow.rules = on->rules;
        effect->clobbers |= on->now.saved & on->now.intact;
        effect->is_ordinary = false;

        return lend_frame(a, on, number, target) && target != next;
    }
    /* A call whose distance is 0 has not been linked yet. */
    if (!first || target == (cpu->return_address_size ? next : at.offset))
        return !a->failure.status;
    if (!enter_function(a, target))
        return false;
    const function *callee = function_numbered(a, node_numbered(a, first)->function);
    effect->clobbers |= callee->clobbers;
    effect->pops = callee->pops;
    return true;
}

/* A routine that probes the stack, such as __rust_probestack, keeps the size that it is given. */
static void allow_for_probe(const instruction_set *cpu, const frame *now, const instruction *after,
                            call_effect *effect) {
    if (after->operation == OP_ADD_REGISTER && after->first == cpu->sp && after->value < 0 &&
        value_of(now, after->second).origin == ORIGIN_ZERO) {
        effect->clobbers &= ~(REGISTER_BIT(after->second) & cpu->call_clobbers);
        effect->is_ordinary = false;
    }
}

/* A function that follows a call which does not return seems to make misaligned calls. So does code
 * that calls helpers of its own, but that comes back to the depth it had. */
static bool is_in_doubt(const analysis *a, const path *on) {
    return on->last_call && is_misaligned_for_call(a->cpu, &on->now) &&
           !is_misaligned_for_call(a->cpu, frame_at_last_call(a, on));
}

void ju_end_without_return(analysis *a, const path *on) {
    if (on->has_misaligned_call || (is_in_doubt(a, on) && depth_since_last_call(a, on) > 0))
        doubt_last_call(a, on, MARK_DOUBTED);
}

/* Handlers come last and end in a call. Code that returns or branches back is likelier the rest of
 * the function. */
static bool soon_turns_back(const node *call) {
    enum { MOST_INSTRUCTIONS = 32 };
    for (const node *at = call;
         at < call + MOST_INSTRUCTIONS && at[1].offset == at->offset + at->code.length;) {
        unsigned kind = (++at)->code.operation;
        if (kind == OP_RETURN || ((kind == OP_BRANCH || kind == OP_JUMP) &&
                                  (int64_t)at->offset + at->code.value < call->offset))
            return true;
        if (kind == OP_JUMP || kind == OP_INDIRECT_JUMP)
            break;
    }
    return false;
}

static handler_signs *signs_for(analysis *a, const path *on) {
    return a->trial.number ? &a->trial.handlers : &function_numbered(a, on->now.function)->handlers;
}

static bool note_ordinary_call(analysis *a, path *on, uint32_t number) {
    const node *call = node_numbered(a, number);
    register_mask unsaved = a->cpu->preserved & (~on->now.saved | on->now.reloaded);
    handler_signs *signs = signs_for(a, on);
    if (unsaved & ~signs->unsaved && ju_copies_exception(a, call->offset + call->code.length) &&
        !soon_turns_back(call))
        signs->unsaved |= unsaved;
    a->trial.unsaved_at_calls |= unsaved;
    if (on->has_misaligned_call && !is_in_doubt(a, on) && depth_since_last_call(a, on) > 0)
        doubt_last_call(a, on, MARK_DOUBTED);
    on->has_misaligned_call = is_in_doubt(a, on);
    if (is_on_trial(a, on)) {
        a->trial.calls = true;
        a->trial.breaks_abi |= is_misaligned_for_call(a->cpu, &on->now);
    }
    return ju_note_exit(a, on, number);
}

/* The code after a doubtful call waits until other paths have had their say. */
static void put_off_return(analysis *a, path *on, uint32_t number, uint32_t next) {
    uint32_t known = node_numbered(a, a->node_at[next])->flow.arrival;
    if (known) {
        if (ju_can_join(a, frame_numbered(a, known), &on->now))
            ju_join(a, on, next);
        return;
    }
    doubtful_call *doubtful =
        ju_keep_path(a, on) ? list_add(a, &a->doubtful, sizeof *doubtful) : NULL;
    if (doubtful)
        *doubtful = (doubtful_call){number, on->kept};
}

bool ju_follow_call(analysis *a, path *on, uint32_t number) {
    const instruction_set *cpu = a->cpu;
    const node *at = node_numbered(a, number);
    uint32_t offset = at->offset, next = offset + at->code.length;
    call_effect effect = {.clobbers = cpu->call_clobbers, .is_ordinary = true};
    if (at->code.operation == OP_CALL && !follow_callee(a, on, number, &effect))
        return false;
    allow_for_probe(cpu, &on->now, &node_numbered(a, a->node_at[next])->code, &effect);

    /* The rules of a call must hold while the callee runs. */
    if (!after_change(a, on, ju_frame_call(cpu, &on->now, effect.clobbers), offset))
        return false;
    node_numbered(a, number)->flow.rules = on->rules;
    if (effect.is_ordinary && !note_ordinary_call(a, on, number))
        return false;
    bool is_last = next >= a->size || a->marks[offset] & MARK_NO_RETURN;
    bool is_doubtful = is_last || may_not_return(a, node_numbered(a, number));
    if (is_doubtful && !(a->marks[next] & MARK_TARGET))
        ju_end_without_return(a, on);
    if (is_last)
        return false;
    if (effect.pops) {
        value sp = offset_by(on->now.values[cpu->sp], effect.pops);
        if (!after_change(a, on, ju_frame_set(cpu, &on->now, cpu->sp, sp, origin_of_result(offset)),
                          offset))
            return false;
    }
    /* A call that is in doubt stays the suspect for a failure, unless it has been doubted already.
     */
    if (is_doubtful || !on->has_misaligned_call ||
        a->marks[node_numbered(a, on->last_call)->offset] & MARK_DOUBTED)
        on->last_call = number;
    if (!is_doubtful)
        return true;
    put_off_return(a, on, number, next);
    return false;
}

bool ju_follow_return(analysis *a, path *on, uint32_t number) {
    const instruction_set *cpu = a->cpu;
    const node *at = node_numbered(a, number);
    frame *now = &on->now;
    unsigned column = cpu->return_column;
    value sp = now->values[cpu->sp];
    bool goes_to_caller =
        cpu->return_address_size
            ? now->saved >> column & 1 && same_value(slot_of(cpu, now, column), sp)
            : same_value(value_of(now, at->code.first), (value){ORIGIN_CALLER, (int32_t)column});
    sp.offset += cpu->return_address_size + at->code.step;
    if (!goes_to_caller && now->lender) {
        uint32_t lent = node_numbered(a, now->lender)->flow.rules;
        if (same_value(frame_numbered(a, lent)->values[cpu->sp], sp))
            return true;
    }
    if (!goes_to_caller) {
        /* A return to an address that has just been pushed is a jump. */
        const instruction *before = on->previous;
        if (before && before->operation == OP_STORE && before->updated == cpu->sp &&
            cpu->return_address_size && !(cpu->preserved >> before->first & 1))
            return true;
        return ju_cannot_follow(a, on, at->offset, NO_REGISTER,
                                "a return does not use the caller's return address");
    }
    if (sp.origin != ORIGIN_CFA || sp.offset < 0)
        return ju_cannot_follow(a, on, at->offset, cpu->sp, "is not the caller's at a return");
    if (now->is_signed != at->code.authenticates)
        return ju_cannot_follow(a, on, at->offset, NO_REGISTER,
                                "signing and authentication do not match at a return");
    register_mask clobbers = cpu->preserved & ~now->intact & ~REGISTER_BIT(column);
    if (is_on_trial(a, on)) {
        bool keeps_abi = !clobbers && sp.offset == at->code.step;
        a->trial.is_confirmed |= keeps_abi;
        a->trial.breaks_abi |= !keeps_abi;
    }
    return ju_note_return(a, on, at->offset, clobbers, sp.offset);
}

/* Whether the code between the last call and `store` is like the start of an exception handler. */
static bool follows_start_of_handler(const analysis *a, const path *on, const node *store) {
    const node *call = node_numbered(a, on->last_call);
    uint32_t next = call->offset + call->code.length;
    if (store->offset - next >= 4 * WORD || store->flow.arrival)
        return false;
    for (const node *between = call + 1; between < store; between++)
        if (between->code.operation >= OP_BRANCH || between->flow.arrival)
            return false;
    return ju_copies_exception(a, next);
}

/* Whether the last call comes just before `store`, and is given the exception that its handler
 * kept. */
static bool resumes_unwinding(const analysis *a, const path *on, const node *store) {
    enum { MOST_INSTRUCTIONS = 32 };
    const node *call = node_numbered(a, on->last_call), *at = call - 1;
    unsigned exception = at->code.base;
    if (store != call + 1 || !is_copy(&at->code) || at->code.first != a->cpu->result)
        return false;
    for (unsigned count = 0; count < MOST_INSTRUCTIONS && --at > node_numbered(a, 0); count++) {
        if (!(at->code.writes >> exception & 1))
            continue;
        if (!is_copy(&at->code))
            return false;
        if ((exception = at->code.base) == a->cpu->result)
            return true;
    }
    return false;
}

/* Whether a prologue's store of the link register comes after a call has overwritten that. */
static bool saves_link_again(const instruction_set *cpu, const frame *now,
                             const instruction *store) {
    unsigned link = cpu->return_column;
    return !(now->intact >> link & 1) && store->base == cpu->sp &&
           (store->first == link || store->second == link);
}

void ju_notice_late_save(analysis *a, const path *on, const node *store) {
    const frame *now = &on->now;
    const instruction *code = &store->code;
    if (saves_link_again(a->cpu, now, code) && depth_since_last_call(a, on) > code->step) {
        doubt_last_call(a, on, MARK_DOUBTED);
        return;
    }
    value address = offset_by(value_of(now, code->base), code->value);
    bool is_saved = (now->saved & ~now->reloaded) >> code->first & 1;
    bool saves = is_saved ? same_value(address, slot_of(a->cpu, now, code->first))
                          : now->intact >> code->first & 1 && address.origin == ORIGIN_CFA;
    if (!saves || code->step)
        return;
    /* Handlers save what their calls had not, and a register is not saved twice on one path. */
    if (follows_start_of_handler(a, on, store) || (is_saved && resumes_unwinding(a, on, store)))
        doubt_last_call(a, on, MARK_NO_RETURN);
    else if (is_saved)
        *signs_for(a, on) = (handler_signs){.offset = store->offset, .saves_late = true};
}
