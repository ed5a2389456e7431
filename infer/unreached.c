/* Code that no path leads to: the cases of a switch, exception handlers, further functions, and
 * what follows a call that may not return.
 *
 * Such code either starts a function, or is entered with a frame in which control has left its
 * function. Each of those frames is tried. A wrong one nearly always ends in a contradiction, and
 * a return or a jump into known code confirms the right one. Where neither happens, a frame is used
 * only if no other is as likely. */
#include "infer/analysis.h"
#include "infer/rules.h"

enum { MOST_CANDIDATES = 24 };

/* How well a trial went, from worst to best. */
typedef enum outcome { CONTRADICTED, BREAKS_ABI, POSSIBLE, CONFIRMED } outcome;

typedef struct guess {
    uint32_t frame;
    uint32_t last_call; /* if the guess is that this call returns */
    bool starts_function;
    bool seeks_evidence;
    outcome outcome;
    bool calls;
    failure failure;
} guess;

/* The guesses for the code at one offset. */
typedef struct guesses {
    uint32_t offset;
    uint32_t function; /* of the code before it */
    bool is_within;    /* that function, by the look of it */
    bool is_aligned;   /* by padding, though nothing branches to it */
    size_t count;
    guess items[MOST_CANDIDATES + 2];
} guesses;

static uint32_t end_of(const node *at) {
    return at->offset + at->code.length;
}

/* Leaves the trial open, to be accepted or undone. */
static outcome try_guess(analysis *a, uint32_t offset, guess *tried) {
    uint32_t function_number = frame_numbered(a, tried->frame)->function;
    bool starts_empty = ju_frame_is_empty(a->cpu, frame_numbered(a, tried->frame)), followed;
    for (;;) {
        ju_begin_trial(a, function_number, tried->seeks_evidence);
        followed = ju_follow(a, offset, tried->frame, tried->last_call);
        if (!a->trial.must_start_again || has_failed_for_good(a))
            break;
        ju_undo_trial(a);
        a->failure = (failure){0};
    }
    const trial *result = &a->trial;
    /* Only the right frame is taken down exactly before a tail call. And code that builds a frame
     * by the ABI's rules is not already in one. */
    bool fits = result->moves_sp &&
                (result->leaves_cleanly ||
                 (starts_empty && (result->calls || !(a->marks[offset] & MARK_TARGET))));
    tried->calls = result->calls;
    tried->failure = a->failure;
    tried->outcome = !followed              ? CONTRADICTED
                     : result->is_confirmed ? CONFIRMED
                     : result->breaks_abi   ? BREAKS_ABI
                     : fits                 ? CONFIRMED
                                            : POSSIBLE;
    return tried->outcome;
}

static void accept_trial(analysis *a, uint32_t offset, const guess *accepted) {
    function *supposed = function_numbered(a, a->trial.function);
    bool is_case =
        supposed->has_switch && accepted->outcome == CONFIRMED && !ju_copies_exception(a, offset);
    handler_signs *signs = &supposed->handlers;
    signs->saves_late |= a->trial.handlers.saves_late;
    signs->unsaved |= a->trial.handlers.unsaved;
    if (a->trial.handlers.offset)
        signs->offset = a->trial.handlers.offset;
    if (!accepted->starts_function && !accepted->last_call && !is_case) {
        signs->offset = offset;
        signs->unsaved |= a->trial.unsaved_at_calls;
    }
    for (uint32_t i = 0; i < a->undo.count; i++) {
        const undo_record *record = LIST_ITEM(a->undo, undo_record, i);
        const node *changed = node_numbered(a, record->node + record->count - 1);
        function *owner = function_numbered(a, frame_numbered(a, changed->flow.rules)->function);
        if (changed->offset > owner->last_offset)
            owner->last_offset = changed->offset;
    }
    a->trial = (trial){0};
}

/* Returns false if the analysis cannot go on. */
static bool reject_trial(analysis *a) {
    ju_undo_trial(a);
    if (has_failed_for_good(a) || a->must_start_again)
        return false;
    a->failure = (failure){0};
    return true;
}

/* ---- Calls that may not return. ---- */

bool ju_settle_calls(analysis *a) {
    for (uint32_t i = 0; i < a->doubtful.count; i++) {
        doubtful_call call = *LIST_ITEM(a->doubtful, doubtful_call, i);
        uint32_t next = end_of(node_numbered(a, call.node)), offset = ju_skip_nops(a, next);
        if (offset >= a->size)
            continue;
        if (is_reached(a, offset)) {
            const node_flow *known = &node_numbered(a, a->node_at[offset])->flow;
            if (ju_can_join(a, frame_numbered(a, known->arrival ? known->arrival : known->rules),
                            frame_numbered(a, call.frame)) &&
                !ju_follow(a, next, call.frame, call.node))
                return false;
            continue;
        }
        /* A target that is not reached is nearly always the head of a loop. */
        bool is_suspect = a->marks[node_numbered(a, call.node)->offset] & MARK_DOUBTED ||
                          a->marks[offset] != MARK_TARGET;
        if (a->marks[offset] & MARK_ENTRY || !ju_end_of_run(a, offset))
            continue;
        guess returns = {.frame = call.frame, .last_call = call.node, .seeks_evidence = is_suspect};
        if (try_guess(a, next, &returns) >= (is_suspect ? CONFIRMED : POSSIBLE))
            accept_trial(a, offset, &returns);
        else if (!reject_trial(a))
            return false;
    }
    a->doubtful.count = 0;
    return ju_spend(a, 0, 0);
}

uint32_t ju_blame_call(analysis *a, const failure *failed) {
    for (size_t i = 0; i < 2 && failed->is_at_join; i++) {
        const node *call = node_numbered(a, failed->suspects[i]);
        uint32_t next = end_of(call);
        while (next < failed->offset &&
               node_numbered(a, a->node_at[next])->code.operation == OP_NOP)
            next = end_of(node_numbered(a, a->node_at[next]));
        if (failed->suspects[i] && next == failed->offset &&
            !(a->marks[call->offset] & MARK_NO_RETURN)) {
            a->marks[call->offset] |= MARK_NO_RETURN;
            return failed->suspects[i];
        }
    }
    for (size_t i = 0; i < 2; i++) {
        uint8_t *marks = &a->marks[node_numbered(a, failed->suspects[i])->offset];
        if (failed->suspects[i] && !(*marks & MARK_DOUBTED)) {
            *marks |= MARK_DOUBTED;
            return failed->suspects[i];
        }
    }
    return 0;
}

/* ---- The frames to try. ---- */

static candidate *candidate_numbered(const analysis *a, uint32_t number) {
    return number ? LIST_ITEM(a->candidates, candidate, number - 1) : NULL;
}

static bool is_same_frame(const instruction_set *cpu, const frame *x, const frame *y) {
    value sp = x->values[cpu->sp], other_sp = y->values[cpu->sp];
    return (same_value(sp, other_sp) ||
            (sp.origin != ORIGIN_CFA && other_sp.origin != ORIGIN_CFA)) &&
           ju_same_rules(cpu, x, y);
}

static uint32_t generalize(analysis *a, uint32_t frame_number) {
    frame general;
    memcpy(&general, frame_numbered(a, frame_number), a->frame_size);
    ju_frame_generalize(a->cpu, &general);
    return ju_keep_frame(a, &general);
}

static bool add_candidate(analysis *a, uint32_t function_number, const node *exit,
                          bool is_at_call) {
    uint32_t frame_number = exit->flow.rules;
    const frame *added = frame_numbered(a, frame_number);
    function *owner = function_numbered(a, function_number);
    size_t count = 0;
    for (candidate *each = candidate_numbered(a, owner->first_candidate); each;
         each = candidate_numbered(a, each->next), count++) {
        if (is_same_frame(a->cpu, frame_numbered(a, each->frame), added)) {
            each->is_call |= is_at_call;
            return true;
        }
    }
    if (count == MOST_CANDIDATES)
        return true;
    uint32_t general = generalize(a, frame_number);
    candidate *room = general ? list_add(a, &a->candidates, sizeof *room) : NULL;
    if (!room)
        return false;
    *room = (candidate){general, owner->first_candidate, is_at_call};
    owner->first_candidate = a->candidates.count;
    return true;
}

static bool collect_candidates(analysis *a) {
    for (uint32_t i = 0; i < a->exits.count; i++) {
        const node *exit = node_numbered(a, *LIST_ITEM(a->exits, uint32_t, i));
        if (!add_candidate(a, frame_numbered(a, exit->flow.rules)->function, exit,
                           is_call(&exit->code)))
            return false;
    }
    a->exits.count = 0;
    return true;
}

/* `before` is the last instruction that is reached, and `adjoins` says that only padding follows
 * it. */
static bool list_guesses(analysis *a, uint32_t before, bool adjoins, guesses *all) {
    if (!collect_candidates(a))
        return false;
    const node *last = node_numbered(a, before);
    all->function = frame_numbered(a, last->flow.rules)->function;
    all->count = 0;
    const function *previous = function_numbered(a, all->function);
    uint8_t marks = a->marks[all->offset];
    all->is_within =
        (all->offset < previous->last_offset && all->offset > previous->last_tail_call) ||
        (marks & MARK_ADDRESS_TAKEN && previous->has_switch) ||
        (!a->cpu->result_is_argument && ju_copies_exception(a, all->offset));
    all->is_aligned = adjoins && all->offset != end_of(last) && all->offset % (2 * WORD) == 0 &&
                      !(marks & MARK_TARGET);
    uint32_t first_candidate = previous->first_candidate;
    guess starts = {.frame = ju_function_entry(a, all->offset), .starts_function = true};
    if (!all->is_within)
        all->items[all->count++] = starts;
    bool may_return = is_call(&last->code) && !(a->marks[last->offset] & MARK_NO_RETURN);
    uint32_t continued = 0;
    if (adjoins && (may_return || last->code.operation == OP_TRAP)) {
        continued = generalize(a, last->flow.rules);
        all->items[all->count++] =
            (guess){.frame = continued, .last_call = may_return ? before : 0};
    }
    for (const candidate *each = candidate_numbered(a, first_candidate); each;
         each = candidate_numbered(a, each->next)) {
        if (!continued ||
            !is_same_frame(a->cpu, frame_numbered(a, each->frame), frame_numbered(a, continued)))
            all->items[all->count++] = (guess){.frame = each->frame};
    }
    if (all->is_within)
        all->items[all->count++] = starts;
    return !a->failure.status;
}

/* ---- Choosing among them. ---- */

static register_mask saves_of(const frame *in) {
    return in->saved & ~in->reloaded;
}

/* Whether `x` is `y` with further registers saved. */
static bool saves_more(const instruction_set *cpu, const frame *x, const frame *y) {
    return same_value(x->values[cpu->sp], y->values[cpu->sp]) && saves_of(x) != saves_of(y) &&
           !(saves_of(y) & (~saves_of(x) | ju_frames_disagree(cpu, x, y)));
}

/* The guess to use when none is confirmed, or NULL if they leave the rules open. */
static guess *likeliest(const analysis *a, guesses *all, outcome best) {
    const instruction_set *cpu = a->cpu;
    guess *chosen = NULL;
    for (guess *each = all->items; each < all->items + all->count; each++) {
        if (each->outcome != best || (each->starts_function && chosen && all->is_within))
            continue;
        if ((each->last_call && !all->is_aligned) ||
            (each->starts_function && all->is_aligned && !all->is_within &&
             !function_numbered(a, all->function)->has_framed_switch))
            return each;
        if (!chosen) {
            chosen = each;
            continue;
        }
        const frame *x = frame_numbered(a, chosen->frame), *y = frame_numbered(a, each->frame);
        value sp = x->values[cpu->sp], other_sp = y->values[cpu->sp];
        bool is_shallower = sp.origin == other_sp.origin && other_sp.offset > sp.offset;
        /* gcc has all its registers saved on a path that never returns. */
        if (saves_more(cpu, x, y))
            continue;
        if (saves_more(cpu, y, x)) {
            chosen = each;
            continue;
        }
        /* Frames that differ only in depth differ by pushed arguments, which a handler or a case
         * does not have. */
        bool differs_in_arguments = sp.origin == other_sp.origin && ju_same_saves(cpu, x, y) &&
                                    !ju_frame_is_empty(cpu, x) && !ju_frame_is_empty(cpu, y);
        if (!differs_in_arguments && !ju_same_rules(cpu, x, y))
            return NULL;
        if (is_shallower)
            chosen = each;
    }
    return chosen;
}

typedef enum verdict { FOLLOWED, LEFT_WITHOUT_RULES, TRY_AGAIN, STOPPED } verdict;

/* Dead code, and handlers of faults, can have a frame that no call has. So when no guess fits, the
 * frames of the code that they ran into are tried, and those of the branches just before. Returns
 * whether any is new. */
static bool add_further_candidates(analysis *a, const guesses *all) {
    enum { BYTES_BEFORE = 512 };
    uint32_t count = a->candidates.count;
    for (const guess *each = all->items; each < all->items + all->count; each++)
        if (each->failure.is_at_join && is_reached(a, each->failure.offset))
            add_candidate(a, all->function, node_numbered(a, a->node_at[each->failure.offset]),
                          false);
    for (uint32_t back = 1; back <= all->offset && back < BYTES_BEFORE; back++) {
        const node *at = node_numbered(a, a->node_at[all->offset - back]);
        if (at->flow.rules && (at->code.operation == OP_JUMP || at->code.operation == OP_BRANCH) &&
            frame_numbered(a, at->flow.rules)->function == all->function)
            add_candidate(a, all->function, at, false);
    }
    return ju_spend(a, BYTES_BEFORE / 16, all->offset) && a->candidates.count > count;
}

/* Of guesses that are all contradicted, the one that got furthest explains the refusal best. */
static verdict refuse_or_blame(analysis *a, const guesses *all) {
    const guess *furthest = all->items;
    for (const guess *each = all->items; each < all->items + all->count; each++)
        if (each->failure.offset > furthest->failure.offset && !furthest->last_call)
            furthest = each;
    for (const guess *each = all->items; each < all->items + all->count; each++) {
        uint32_t blamed = ju_blame_call(a, &each->failure);
        if (blamed && (blamed == each->last_call || !node_numbered(a, blamed)->flow.rules))
            return TRY_AGAIN;
        if (blamed) {
            a->must_start_again = true;
            break;
        }
    }
    a->failure = furthest->failure;
    return STOPPED;
}

static bool refuse_as_ambiguous(analysis *a, uint32_t offset) {
    return ju_refuse_code(a, JU_ERR_UNSUPPORTED, offset, NO_REGISTER,
                          "no path leads here, and several frames would fit: give it an entry");
}

/* Amid data, bytes count as code only if they confirm a frame. */
static verdict follow_guesses(analysis *a, guesses *all, bool is_amid_data, bool lacks_caller) {
    outcome best = CONTRADICTED;
    bool calls = false;
    for (guess *each = all->items; each < all->items + all->count; each++) {
        each->seeks_evidence = true;
        if (try_guess(a, all->offset, each) == CONFIRMED) {
            accept_trial(a, all->offset, each);
            return FOLLOWED;
        }
        if (!reject_trial(a))
            return STOPPED;
        best = each->outcome > best ? each->outcome : best;
        calls |= each->outcome != CONTRADICTED && each->calls;
    }
    if (is_amid_data || (lacks_caller && best == CONTRADICTED))
        return LEFT_WITHOUT_RULES;

    if (best == CONTRADICTED)
        return add_further_candidates(a, all) ? TRY_AGAIN : refuse_or_blame(a, all);
    guess *chosen = likeliest(a, all, best);
    /* Later code may yet jump here, and bring the frame. */
    bool can_wait = a->marks[all->offset] & MARK_TARGET && chosen && chosen->starts_function;
    if ((!chosen || can_wait) && !calls)
        return LEFT_WITHOUT_RULES;
    if (!chosen) {
        refuse_as_ambiguous(a, all->offset);
        return STOPPED;
    }
    if (try_guess(a, all->offset, chosen) == CONTRADICTED)
        return STOPPED;
    accept_trial(a, all->offset, chosen);
    return FOLLOWED;
}

/* The size of the padding or the known data at `offset`, or 0. */
static uint32_t size_to_skip(analysis *a, uint32_t offset, bool adjoins, bool *is_data) {
    const instruction_set *cpu = a->cpu;
    *is_data = true;
    if (a->marks[offset] & (MARK_ACCESSED | MARK_DECLARED_DATA))
        return cpu->alignment;
    uint32_t table_size = ju_measure_table(a, offset);
    if (table_size)
        return table_size;
    /* Of the instructions that begin with a zero, only the addition of two registers is likely. */
    if (cpu->alignment == 1 && a->code[offset] == 0 &&
        !(adjoins && offset + 1 < a->size && a->code[offset + 1] >= 0xc0))
        return 1;
    uint32_t number = node_starting_at(a, offset);
    const instruction *code = &node_numbered(a, number)->code;
    *is_data = false;
    if (code->operation != OP_NOP && code->operation != OP_TRAP)
        return 0;
    for (uint32_t i = 1; i < code->length; i++)
        if (is_reached(a, offset + i))
            return i;
    return code->length;
}

static bool differ_in_saves_alone(const instruction_set *cpu, const frame *x, const frame *y) {
    value sp = x->values[cpu->sp], other_sp = y->values[cpu->sp];
    return (same_value(sp, other_sp) || sp.origin != other_sp.origin) && !ju_same_saves(cpu, x, y);
}

/* gcc saves some registers only on the paths that use them. A handler's instructions do not show
 * which of those its calls had saved, and paths that run on from calls that never return make false
 * evidence. Such a function is accepted only if that cannot matter, because all of those registers
 * are saved at each call that is in a handler or that one may follow. */
static bool check_handlers(analysis *a) {
    for (uint32_t number = 1; number < a->functions.count; number++) {
        const function *each = function_numbered(a, number);
        if (!each->handlers.offset)
            continue;
        if (each->handlers.saves_late)
            return refuse_as_ambiguous(a, each->handlers.offset);
        if (!collect_candidates(a))
            return false;
        for (const candidate *x = candidate_numbered(a, each->first_candidate); x;
             x = candidate_numbered(a, x->next))
            for (const candidate *y = candidate_numbered(a, x->next); y;
                 y = candidate_numbered(a, y->next))
                if (x->is_call && y->is_call &&
                    each->handlers.unsaved & (saves_of(frame_numbered(a, x->frame)) ^
                                              saves_of(frame_numbered(a, y->frame))) &&
                    differ_in_saves_alone(a->cpu, frame_numbered(a, x->frame),
                                          frame_numbered(a, y->frame)))
                    return refuse_as_ambiguous(a, each->handlers.offset);
    }
    return true;
}

bool ju_follow_unreached(analysis *a) {
    if (!ju_settle_calls(a) || !ju_follow_ready_entries(a) || !ju_settle_calls(a))
        return false;
    guesses all;
    uint32_t before = 0;
    bool adjoins = false, is_amid_data = false;
    for (uint32_t offset = 0; offset < a->size;) {
        if (is_reached(a, offset)) {
            before = a->node_at[skip_reached(node_numbered(a, a->node_at[offset]), true)->offset];
            offset = end_of(node_numbered(a, before));
            adjoins = true;
            is_amid_data = false;
            continue;
        }
        if (a->marks[offset] & MARK_ENTRY) {
            if (!ju_follow_ready_entries(a) || !ju_settle_calls(a))
                return false;
            if (is_reached(a, offset))
                continue;
        }
        bool is_data;
        uint32_t skipped = size_to_skip(a, offset, adjoins, &is_data);
        if (!ju_spend(a, 1, offset))
            return false;
        if (skipped) {
            adjoins &= !is_data;
            offset += skipped;
            continue;
        }
        uint32_t end = ju_end_of_run(a, offset);
        /* sljit writes subroutines that nothing calls. With no caller, they have no frame either.
         * But a pop straight after a call is an epilogue, of a frame that was built elsewhere. */
        const instruction *first = &node_numbered(a, a->node_at[offset])->code;
        bool lacks_caller = takes_return_address(a->cpu, first) &&
                            !(a->marks[offset] & MARK_TARGET) &&
                            !(adjoins && is_call(&node_numbered(a, before)->code));
        is_amid_data |= !end;
        all.offset = offset;
        verdict result = LEFT_WITHOUT_RULES;
        if (end && !(a->marks[offset] & MARK_ENTRY))
            result = list_guesses(a, before, adjoins, &all)
                         ? follow_guesses(a, &all, is_amid_data, lacks_caller)
                         : STOPPED;
        if (result == STOPPED || (result == FOLLOWED && !ju_settle_calls(a)))
            return false;
        if (result == LEFT_WITHOUT_RULES) {
            offset = is_amid_data ? offset + a->cpu->alignment : end;
            is_amid_data |= lacks_caller;
            adjoins = false;
        }
    }
    return check_handlers(a);
}
