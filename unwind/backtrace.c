/* Backtraces. Most frames need only the pc, sp, frame pointer and a cached rule, so those stay in
 * machine registers, and a whole walk is set up only for the frames that need more. */
#include "unwind/backtrace.h"

#include "unwind/fast_step.h"

typedef struct pc_list {
    void **next;
    size_t room;
} pc_list;

/* Takes fast steps and stores their pcs for as long as it can. Returns whether `*start` is then the
 * outermost frame. */
static JU_UNCHECKED_READS bool take_fast_steps(ju_fast_frame *start, pc_list *list,
                                               ju_loaded_modules *loaded) {
    ju_plain_steps steps = ju_begin_plain_steps(loaded);
    ju_fast_frame frame = *start;
    pc_list rest = *list;
    for (; rest.room && ju_plain_step(&steps, &frame); rest.room--)
        *rest.next++ = ju_pointer(frame.pc);
    *start = frame;
    *list = rest;
    return steps.is_outermost;
}

static void move_walk_to(ju_walk *walk, ju_fast_frame frame) {
    walk->known = (ju_register_set){{JU_BIT(JU_HOST_SP) | JU_BIT(JU_HOST_FP)}};
    walk->assumed = (ju_register_set){{0}};
    walk->registers.pc = frame.pc;
    walk->registers.value[JU_HOST_SP] = frame.sp;
    walk->registers.value[JU_HOST_FP] = frame.fp;
    walk->location[JU_HOST_SP] = walk->location[JU_HOST_FP] = 0;
    ju_begin_walk(walk);
}

/* The walk's own pc is in the list already. If `skips_registers`, it fails with JU_ERR_NO_VALUE at
 * a rule that needs a register which it has not followed. */
static ju_status collect_callers(ju_walk *walk, pc_list *list, bool skips_registers) {
    walk->runtime = NULL;
    while (list->room) {
        /* Give up before the walk jumps to a transition record, because a second walk that follows
         * every register may get through the frames in between. */
        if (skips_registers && walk->status == JU_ERR_NO_VALUE)
            return JU_ERR_NO_VALUE;
        while (walk->showing != JU_SHOWING_REAL)
            ju_show_next(walk);
        ju_status status = ju_walk_step(walk);
        if (status)
            return status;
        *list->next++ = ju_pointer(walk->registers.pc);
        list->room--;
        if (!skips_registers || !walk->pc_is_return || !ju_set_has(&walk->known, JU_HOST_FP))
            continue;
        ju_fast_frame frame = ju_fast_frame_of(walk);
        size_t room = list->room;
        if (take_fast_steps(&frame, list, &walk->loaded_modules))
            return JU_END;
        if (list->room != room)
            move_walk_to(walk, frame);
    }
    return JU_OK;
}

/* Unless `by_rules_alone`, the walk uses transition records and guesses. */
static void start_at_caller(ju_walk *walk, const ju_registers *caller, bool by_rules_alone) {
    ju_walk_back_at(walk, caller, caller->pc, caller->value[JU_HOST_SP], !by_rules_alone);
    walk->guessing = by_rules_alone ? 0 : JU_MAY_GUESS;
}

/* Goes on from `frame`, where the fast steps stopped and left `list`. If a rule needs a register
 * that they did not follow, it starts again from the caller's frame, where the list was `whole`. */
static JU_NOINLINE ju_status finish_backtrace(const ju_registers *caller, bool by_rules_alone,
                                              ju_fast_frame frame, pc_list whole, pc_list *list) {
    ju_walk walk;
    start_at_caller(&walk, caller, by_rules_alone);
    if (list->room != whole.room)
        move_walk_to(&walk, frame);
    ju_status status = collect_callers(&walk, list, true);
    if (status != JU_ERR_NO_VALUE)
        return status;
    *list = whole;
    start_at_caller(&walk, caller, by_rules_alone);
    return collect_callers(&walk, list, false);
}

JU_INLINE size_t backtrace_from_caller(void **pcs, size_t max, const ju_registers *caller,
                                       bool by_rules_alone, ju_status *reason) {
    *reason = JU_OK;
    if (!max)
        return 0;
    ju_fast_frame frame = {(uintptr_t)caller->pc, (uintptr_t)caller->value[JU_HOST_SP],
                           (uintptr_t)caller->value[JU_HOST_FP], ju_own_stack_window()};
    pcs[0] = ju_pointer(frame.pc);
    pc_list whole = {pcs + 1, max - 1};
    pc_list list = whole;
    if (take_fast_steps(&frame, &list, &(ju_loaded_modules){{0}}))
        *reason = JU_END;
    else if (list.room)
        *reason = finish_backtrace(caller, by_rules_alone, frame, whole, &list);
    return max - list.room;
}

JU_ASM_TARGET size_t ju_backtrace_from(void **pcs, size_t max, const ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(ju_backtrace, ju_backtrace_from, 2));

size_t ju_backtrace_from(void **pcs, size_t max, const ju_registers *caller) {
    ju_status reason;
    return backtrace_from_caller(pcs, max, caller, false, &reason);
}

size_t ju_backtrace_by_rules(void **pcs, size_t max, const ju_registers *caller,
                             ju_status *reason) {
    return backtrace_from_caller(pcs, max, caller, true, reason);
}

size_t ju_backtrace_context(const void *ucontext, void **pcs, size_t max, ju_status *reason) {
    pc_list list = {pcs, max};
    ju_status status = JU_OK;
    for (int tries = 0; max && tries < 2; tries++) {
        ju_walk walk;
        ju_walk_from_context(&walk, ucontext);
        walk.guessing = JU_MAY_GUESS;
        pcs[0] = ju_pointer(walk.registers.pc);
        list = (pc_list){pcs + 1, max - 1};
        status = collect_callers(&walk, &list, tries == 0);
        if (status != JU_ERR_NO_VALUE)
            break;
    }
    if (reason)
        *reason = status;
    return max - list.room;
}
