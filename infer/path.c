/* The frames that a path leaves behind, what happens where paths join, and undoing both. */
#include "infer/path.h"

#include "infer/rules.h"

bool ju_refuse_on_path(analysis *a, const path *on, ju_status status, uint32_t offset, unsigned reg,
                       const char *reason) {
    if (!a->failure.status) {
        ju_refuse_code(a, status, offset, reg, reason);
        a->failure.suspects[0] = on->last_call;
    }
    return false;
}

bool ju_cannot_follow(analysis *a, const path *on, uint32_t offset, unsigned reg,
                      const char *reason) {
    return ju_refuse_on_path(a, on, JU_ERR_UNSUPPORTED, offset, reg, reason);
}

/* ---- The queue of blocks, lowest offset first, so that most are followed only once. ---- */

static bool enqueue(analysis *a, node *start) {
    if (start->is_queued)
        return true;
    if (!list_add(a, &a->queue, sizeof(uint32_t)))
        return false;
    start->is_queued = true;
    uint32_t *heap = a->queue.items, at = a->queue.count - 1;
    for (; at && heap[(at - 1) / 2] > start->offset; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = start->offset;
    return true;
}

uint32_t ju_dequeue(analysis *a) {
    uint32_t *heap = a->queue.items, lowest = heap[0], count = --a->queue.count, at = 0;
    for (uint32_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[count] <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    node_numbered(a, a->node_at[lowest])->is_queued = false;
    return a->node_at[lowest];
}

/* ---- Trials. ---- */

void ju_begin_trial(analysis *a, uint32_t function_number, bool seeks_evidence) {
    a->undo.count = 0;
    a->trial = (trial){.number = ++a->trial_count,
                       .function = function_number,
                       .seeks_evidence = seeks_evidence,
                       .frame_count = a->frames.count,
                       .exit_count = a->exits.count,
                       .doubtful_count = a->doubtful.count};
}

void ju_undo_trial(analysis *a) {
    while (a->queue.count)
        ju_dequeue(a);
    while (a->undo.count) {
        const undo_record *record = LIST_ITEM(a->undo, undo_record, --a->undo.count);
        for (uint32_t i = 0; i < record->count; i++)
            node_numbered(a, record->node + i)->flow = record->flow;
    }
    a->frames.count = a->trial.frame_count;
    a->exits.count = a->trial.exit_count;
    a->doubtful.count = a->trial.doubtful_count;
    a->trial = (trial){0};
}

/* ---- Frames along a path. ---- */

/* What an unwinder would miss in a frame, or NO_REGISTER. */
static unsigned missing_from(const instruction_set *cpu, const frame *in) {
    frame_rules rules;
    return in->values[cpu->sp].origin == ORIGIN_CFA &&
                   !(displaced(cpu, in) >> cpu->return_column & 1)
               ? NO_REGISTER
               : ju_rules_of_frame(cpu, in, &rules);
}

/* Addresses of local variables come and go all the time, and following them from block to block
 * would make most frames differ. So only the registers that sp may be set from take them along. */
static register_mask lasting_values(const analysis *a, const frame *now) {
    register_mask lasting = now->known;
    if (needs_other_registers(a->cpu, now))
        return lasting;
    for (register_mask rest = lasting & ~a->stack_sources; rest;) {
        unsigned reg = take_register(&rest);
        if (now->values[reg].origin != ORIGIN_CALLER)
            lasting &= ~REGISTER_BIT(reg);
    }
    return lasting;
}

bool ju_differs_from_kept(const analysis *a, const path *on) {
    const frame *kept = frame_numbered(a, on->kept);
    register_mask lasting = lasting_values(a, &on->now);
    return kept->intact != on->now.intact || kept->known != lasting ||
           (lasting & ~(REGISTER_BIT(a->cpu->sp) | REGISTER_BIT(a->cpu->fp)));
}

static uint32_t keep_now(analysis *a, path *on) {
    register_mask known = on->now.known;
    on->now.known = lasting_values(a, &on->now);
    on->kept = ju_keep_frame(a, &on->now);
    on->now.known = known;
    return on->kept;
}

bool ju_keep_path(analysis *a, path *on) {
    return on->kept || keep_now(a, on);
}

bool ju_keep_rules(analysis *a, path *on, uint32_t offset) {
    const instruction_set *cpu = a->cpu;
    unsigned missing = missing_from(cpu, &on->now);
    if (missing == cpu->sp)
        return ju_cannot_follow(
            a, on, offset, cpu->sp,
            "changes by an unknown amount, and no other register finds the frame");
    if (missing == cpu->return_column)
        return ju_cannot_follow(a, on, offset, NO_REGISTER, "the return address is lost");
    if (missing != NO_REGISTER)
        return ju_cannot_follow(a, on, offset, missing,
                                "is saved where no register points any more");
    if (is_on_trial(a, on) &&
        !same_value(on->now.values[cpu->sp], frame_numbered(a, on->rules)->values[cpu->sp]))
        a->trial.moves_sp = true;
    return (on->rules = keep_now(a, on));
}

/* ---- Functions. ---- */

uint32_t ju_function_entry(analysis *a, uint32_t offset) {
    uint32_t number = node_starting_at(a, offset);
    node *start = node_numbered(a, number);
    if (number && !start->function) {
        function *added = list_add(a, &a->functions, sizeof *added);
        if (!added)
            return 0;
        *added = (function){.is_subroutine = offset && a->marks[offset] & MARK_CALLED};
        start->function = a->functions.count - 1;
    }
    frame entry;
    ju_frame_at_entry(a->cpu, &entry);
    entry.function = start->function;
    return number ? ju_keep_frame(a, &entry) : 0;
}

bool ju_note_return(analysis *a, const path *on, uint32_t offset, register_mask clobbers,
                    int32_t pops) {
    function *returning = function_numbered(a, on->now.function);
    if (clobbers && !returning->is_subroutine && !a->options->changes_preserved_registers)
        return ju_cannot_follow(a, on, offset, take_register(&clobbers),
                                "does not have the caller's value at a return");
    if (!returning->is_subroutine && !returning->has_callers)
        return true;
    if (returning->has_returned && returning->pops != pops)
        return ju_cannot_follow(a, on, offset, a->cpu->sp, "differs between a function's returns");
    if ((clobbers & ~returning->clobbers) || pops != returning->pops)
        a->must_start_again |= returning->has_callers;
    /* A supposed frame says nothing about the function until it has been accepted. */
    if (is_on_trial(a, on) && !clobbers && !pops)
        return true;
    returning->clobbers |= clobbers;
    returning->pops = pops;
    returning->has_returned = true;
    return true;
}

/* ---- Joining paths. ---- */

bool ju_can_join(const analysis *a, const frame *known, const frame *arriving) {
    const instruction_set *cpu = a->cpu;
    value sp = known->values[cpu->sp], other_sp = arriving->values[cpu->sp];
    if (known->is_signed != arriving->is_signed || ju_frames_disagree(cpu, known, arriving) ||
        known->saved & displaced(cpu, arriving) ||
        known->intact & known->reloaded & ~arriving->intact)
        return false;
    if (sp.origin == ORIGIN_CFA && other_sp.origin == ORIGIN_CFA)
        return sp.offset == other_sp.offset;
    return ju_same_rules(cpu, known, arriving);
}

bool ju_paths_disagree(analysis *a, const path *on, const node *at, unsigned reg) {
    bool is_return_address = reg == a->cpu->return_column;
    ju_cannot_follow(a, on, at->offset, is_return_address ? NO_REGISTER : reg,
                     is_return_address   ? "paths join that disagree about the return address"
                     : reg == a->cpu->sp ? "differs between paths that join"
                                         : "is saved differently on paths that join");
    a->failure.suspects[1] = at->flow.arrival ? at->flow.origin : 0;
    a->failure.is_at_join = true;
    return false;
}

static bool merge_into(analysis *a, const path *on, node *start) {
    const instruction_set *cpu = a->cpu;
    const frame *known = frame_numbered(a, start->flow.arrival);
    register_mask disputed = ju_frames_disagree(cpu, known, &on->now);
    if (known->is_signed != on->now.is_signed || known->signing_key != on->now.signing_key)
        return ju_paths_disagree(a, on, start, cpu->return_column);
    if (disputed)
        return ju_paths_disagree(a, on, start,
                                 same_value(known->values[cpu->sp], on->now.values[cpu->sp])
                                     ? take_register(&disputed)
                                     : cpu->sp);
    /* After a tail call, one function returns for another. */
    const function *owner = function_numbered(a, known->function);
    if (known->function != on->now.function && owner->has_returned &&
        !ju_note_return(a, on, start->offset, owner->clobbers, owner->pops))
        return false;
    frame merged;
    memcpy(&merged, known, a->frame_size);
    if (!ju_frame_merge(cpu, &merged, &on->now, origin_at_join(start->offset)))
        return true;
    unsigned missing = missing_from(cpu, &merged);
    if (missing != NO_REGISTER)
        return ju_paths_disagree(a, on, start, missing);
    /* Most often a saved register has changed on one path, which makes no difference to the rules.
     */
    bool keeps_rules = merged.known == known->known && merged.saved == known->saved &&
                       !merged.reloaded && merged.lender == known->lender &&
                       !needs_other_registers(cpu, &merged) &&
                       same_value(merged.cfa_slot, known->cfa_slot);
    uint32_t kept = ju_keep_frame(a, &merged);
    if (kept)
        set_flow(a, start, keeps_rules ? start->flow.rules : kept, kept, start->flow.origin);
    return kept && enqueue(a, start);
}

bool ju_join(analysis *a, path *on, uint32_t offset) {
    uint32_t number = node_starting_at(a, offset);
    if (!number)
        return false;
    node *start = node_numbered(a, number);
    if (a->trial.number && start->flow.rules && start->flow.trial != a->trial.number &&
        is_on_trial(a, on)) {
        uint32_t known = start->flow.arrival ? start->flow.arrival : start->flow.rules;
        if (!a->trial.is_confirmed && !ju_can_join(a, frame_numbered(a, known), &on->now))
            return ju_paths_disagree(a, on, start, a->cpu->sp);
        /* A guess must not take a register from code that is known to have it. */
        register_mask lost =
            displaced(a->cpu, &on->now) & ~displaced(a->cpu, frame_numbered(a, known));
        if (lost && !a->options->changes_preserved_registers)
            return ju_paths_disagree(a, on, start, take_register(&lost));
        a->trial.is_confirmed = true;
    }
    if (start->flow.arrival)
        return start->flow.arrival == on->kept || merge_into(a, on, start);
    /* A target that the listing missed splits its block, whose first part must be followed again.
     */
    if (start->flow.rules && !enqueue(a, node_numbered(a, start->flow.origin)))
        return false;
    if (!ju_keep_path(a, on))
        return false;
    set_flow(a, start, on->rules, on->kept, on->last_call);
    return enqueue(a, start);
}

bool ju_note_exit(analysis *a, path *on, uint32_t number) {
    value sp = on->now.values[a->cpu->sp];
    bool has_popped_too_much = sp.origin == ORIGIN_CFA && sp.offset > -a->cpu->return_address_size;
    if (is_on_trial(a, on) && (displaced(a->cpu, &on->now) || has_popped_too_much))
        a->trial.breaks_abi = true;
    if (on->last_exit_rules == on->rules)
        return true;
    on->last_exit_rules = on->rules;
    uint32_t *exit = list_add(a, &a->exits, sizeof *exit);
    if (exit)
        *exit = number;
    return exit;
}
