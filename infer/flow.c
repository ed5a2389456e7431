/* Following the frame along the code's paths until every block has what is true on all of them. */
#include "infer/path.h"

/* ---- Jumps. ---- */

static bool jump_away(analysis *a, path *on, uint32_t number) {
    /* A jump through one fixed pointer is a jump to another module. */
    const instruction *code = &node_numbered(a, number)->code;
    ju_end_without_return(a, on);
    bool is_switch = code->base != PC_REGISTER;
    function *owner = function_numbered(a, on->now.function);
    owner->has_switch |= is_switch;
    if (!ju_frame_is_empty(a->cpu, &on->now)) {
        owner->has_framed_switch |= is_switch;

        return ju_note_exit(a, on, number);
    }
    if (is_on_trial(a, on))
        a->trial.leaves_cleanly = true;
    /* This is a tail call, or else a switch that needs no frame. */
    return !is_switch || ju_note_exit(a, on, number);
}

static bool jump(analysis *a, path *on, uint32_t number) {
    uint32_t target = target_of(a, node_numbered(a, number));
    return target < a->size ? ju_join(a, on, target) : jump_away(a, on, number);
}

static void note_tail_call(analysis *a, const path *on, const node *from) {
    function *caller = function_numbered(a, on->now.function);
    uint32_t target = target_of(a, from);
    if (target < a->size && target > caller->last_tail_call && ju_frame_is_empty(a->cpu, &on->now))
        caller->last_tail_call = target;
}

/* A loop that probes the stack ends when sp equals a register that holds the new frame's limit. */
static unsigned learn_from_equality(const instruction_set *cpu, path *on, const instruction *test) {
    value other = value_of(&on->now, test->first == cpu->sp ? test->second : test->first);
    return other.origin >= ORIGIN_CFA ? ju_frame_set(cpu, &on->now, cpu->sp, other, 0) : 0;
}

static bool branch(analysis *a, path *on, uint32_t number) {
    const instruction_set *cpu = a->cpu;
    const node *at = node_numbered(a, number);
    uint32_t offset = at->offset;
    const instruction *test = on->previous;
    if (!test || test->operation != OP_COMPARE || at->code.step == IF_OTHER ||
        (test->first != cpu->sp && test->second != cpu->sp))
        return jump(a, on, number);
    path other;
    copy_path(a, &other, on);
    path *when_equal = at->code.step == IF_EQUAL ? &other : on;
    return after_change(a, when_equal, learn_from_equality(cpu, when_equal, test), offset) &&
           jump(a, &other, number);
}

/* ---- Blocks. ---- */

/* Whether an instruction could change what is known, which most cannot. */
static inline bool matters(const frame *now, register_mask followed, const instruction *code) {
    if (code->writes & followed || code->operation >= OP_SIGN || code->operation == OP_INVALID)
        return true;
    if (!(followed >> code->base & 1))
        return false;
    if (code->operation != OP_LOAD && code->operation != OP_STORE)
        return code->operation == OP_ADD || code->operation == OP_ADD_REGISTER;
    return may_reach_slots(now, offset_by(value_of(now, code->base), code->value),
                           2U * code->width) ||
           (code->operation == OP_STORE &&
            (followed >> code->first | followed >> code->second) & 1);
}

/* Gives the path's rules to the instructions after `at` for as long as `at` does not matter and
 * the next is new and in the same block. Returns the last. Most instructions take only this way. */
static inline node *pass_over(const analysis *a, const path *on, node *at, uint32_t block) {
    register_mask followed = on->now.known | on->now.intact | a->stack_sizes;
    const uint8_t *marks = a->marks;
    const node_flow flow = {.rules = on->rules, .origin = block, .trial = a->trial.number};
    while (!matters(&on->now, followed, &at->code) &&
           at[1].offset == at->offset + at->code.length &&
           !((marks[at[1].offset] & (MARK_TARGET | MARK_DECLARED_DATA)) | at[1].flow.rules))
        (++at)->flow = flow;
    return at;
}

/* Returns whether the path goes on to the next instruction. */
static inline bool step(analysis *a, path *on, uint32_t number) {
    const instruction_set *cpu = a->cpu;
    const node *at = node_numbered(a, number);
    const instruction *code = &at->code;
    uint32_t offset = at->offset, origin = origin_of_result(offset);
    if (code->operation < OP_BRANCH) {
        if (!matters(&on->now, on->now.known | on->now.intact | a->stack_sizes, code))
            return true;
        if (code->operation == OP_INVALID)
            return ju_refuse_on_path(a, on, JU_ERR_MALFORMED, offset, NO_REGISTER,
                                     "the bytes are no instruction, or only part of one");

        if (code->operation == OP_STORE && on->last_call &&
            cpu->preserved & (REGISTER_BIT(code->first) | REGISTER_BIT(code->second)))
            ju_notice_late_save(a, on, at);
        /* Constants differ each time round a loop, so only those that sp may need are followed. */
        bool is_ignored = code->operation == OP_CONSTANT && !(a->stack_sizes >> code->first & 1);
        unsigned changed = is_ignored ? ju_frame_clobber(cpu, &on->now, code->writes, origin)
                                      : ju_frame_execute(cpu, &on->now, code, origin);
        return after_change(a, on, changed, offset);
    }
    if (code->writes &&
        !after_change(a, on, ju_frame_clobber(cpu, &on->now, code->writes, origin), offset))
        return false;
    switch (code->operation) {
    case OP_BRANCH:
        return branch(a, on, number);
    case OP_CALL:
    case OP_INDIRECT_CALL:
        return ju_follow_call(a, on, number);
    case OP_JUMP:
        note_tail_call(a, on, at);
        jump(a, on, number);
        break;
    case OP_INDIRECT_JUMP:
        jump_away(a, on, number);
        break;
    case OP_RETURN:
        ju_follow_return(a, on, number);
        break;
    default:
        break;
    }
    return false;
}

/* Whether a path that runs past the instruction `last` makes a tail call of the function that
 * follows. glibc does so after a branch, in __memcpy_chk, and through padding, in strcasecmp. Code
 * that merely stops is likelier to be cut short or written only in part. */
static bool falls_into_next_function(const analysis *a, const path *on, uint32_t last) {
    uint32_t before_padding = last;
    while (node_numbered(a, before_padding)->code.operation == OP_NOP)
        before_padding--;
    return ju_frame_is_empty(a->cpu, &on->now) && before_padding &&
           (before_padding != last || node_numbered(a, last)->code.operation == OP_BRANCH);
}

static void follow_block(analysis *a, path *on, uint32_t start) {
    node *at = node_numbered(a, start);
    if (!at->flow.arrival) { /* It is the first instruction of a subroutine in a lent frame. */
        ju_paths_disagree(a, on, at, a->cpu->return_column);
        return;
    }
    if (on->kept != at->flow.arrival)
        memcpy(&on->now, frame_numbered(a, at->flow.arrival), a->frame_size);
    on->kept = at->flow.arrival;
    on->now.known = frame_numbered(a, on->kept)->known;
    on->rules = at->flow.rules;
    on->last_call = at->flow.origin;
    uint32_t offset = at->offset, count = 1;
    on->previous = NULL;
    on->has_misaligned_call = false;

    for (uint32_t number = start;; count++) {
        if (a->marks[offset] & MARK_DECLARED_DATA) {
            ju_refuse_on_path(a, on, JU_ERR_MALFORMED, offset, NO_REGISTER,
                              "a path leads into data");
            break;
        }
        node *last = pass_over(a, on, at, start);
        if (last != at) {
            undo_record *record = a->trial.number ? list_add(a, &a->undo, sizeof *record) : NULL;
            if (record)
                *record = (undo_record){.node = number + 1, .count = (uint32_t)(last - at)};
            count += (uint32_t)(last - at);
            number += (uint32_t)(last - at);
            at = last;
            offset = at->offset;
            on->previous = &at[-1].code;
        }
        uint32_t next = offset + at->code.length;
        if (!step(a, on, number))
            break;
        if (next >= a->size) {
            if (!falls_into_next_function(a, on, number))
                ju_refuse_on_path(a, on, JU_ERR_TRUNCATED, offset, NO_REGISTER,
                                  "a path runs past the end of the code with no return, jump, "
                                  "trap or call: is it all written, and is the size right?");
            break;
        }
        uint32_t previous = number;
        number =
            node_numbered(a, number + 1)->offset == next ? number + 1 : node_starting_at(a, next);
        if (!number)
            break;
        at = node_numbered(a, number);
        bool is_other_block =
            at->flow.rules && at->flow.origin != start && a->has_overlapping_nodes;
        if (a->marks[next] & MARK_TARGET || at->flow.arrival || is_other_block) {
            ju_join(a, on, next);
            break;
        }
        offset = next;
        on->previous = &node_numbered(a, previous)->code;
        set_flow(a, at, on->rules, 0, start);
    }
    function *owner = function_numbered(a, on->now.function);
    if (offset > owner->last_offset && !a->trial.number)
        owner->last_offset = offset;
    a->steps_left -= count;
}

bool ju_follow(analysis *a, uint32_t offset, uint32_t frame_number, uint32_t last_call) {
    if (!frame_number)
        return false;
    path on;
    on.kept = on.rules = frame_number;
    on.last_call = last_call;
    on.last_exit_rules = 0;
    memcpy(&on.now, frame_numbered(a, frame_number), a->frame_size);
    ju_join(a, &on, offset);
    while (a->queue.count && !a->failure.status && a->steps_left >= 0)
        follow_block(a, &on, ju_dequeue(a));
    return ju_spend(a, 1, offset);
}
