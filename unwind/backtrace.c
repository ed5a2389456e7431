/* Backtraces. Most frames need only the pc, sp and frame pointer and a cached rule, so those stay
 * in machine registers, and a cursor is set up only for the frames that need more. */
#include "unwind/skim.h"

typedef struct pc_list {
    void **next;
    void **end;
} pc_list;

/* Steps and stores for as long as it can. Returns whether `*frame` is the outermost. */
static JU_UNCHECKED_READS bool run_light_steps(ju_skim *frame, pc_list *list) {
    uint32_t epoch = ju_cache_epoch(&ju_local_cache);
    ju_skim skim = *frame;
    void **next = list->next;
    void **end = list->end;
    bool outermost = false;
    ju_known_code code;
    for (ju_cache_entry *entry = ju_cache_guess(&ju_local_cache, skim.pc);
         next < end && JU_LIKELY(ju_skim_rule(&skim, entry, epoch, &code, NULL));
         entry = ju_cache_guess_caller(&ju_local_cache, entry, skim.pc)) {
        if (JU_UNLIKELY(code.rule.flags & JU_STEP_NEEDS_MORE)) {
            outermost = code.rule.flags & JU_STEP_OUTERMOST;
            break;
        }
        uintptr_t cfa = ju_skim_cfa(&skim, &code.rule);
        uintptr_t pc_location;
        uintptr_t pc;
        if (JU_UNLIKELY(!ju_skim_return(&skim, &code.rule, cfa, &pc_location, &pc)))
            break;
        /* Either way something is loaded, since a branch here would often be mispredicted. */
        uintptr_t fp_location = cfa + (uintptr_t)code.rule.fp_offset;
        if (JU_UNLIKELY(!ju_skim_reaches(&skim, fp_location)))
            break;
        uintptr_t saved_fp = ju_stack_word(fp_location);
        skim.fp = fp_location != pc_location ? saved_fp : skim.fp;
        skim.sp = cfa;
        skim.pc = pc;
        *next++ = ju_pointer(pc);
    }
    *frame = skim;
    list->next = next;
    return outermost;
}

static void move_walk_to(ju_walk *walk, ju_skim frame) {
    walk->known = (ju_register_set){{JU_BIT(JU_HOST_SP) | JU_BIT(JU_HOST_FP)}};
    walk->registers.pc = frame.pc;
    walk->registers.value[JU_HOST_SP] = frame.sp;
    walk->registers.value[JU_HOST_FP] = frame.fp;
    walk->location[JU_HOST_SP] = walk->location[JU_HOST_FP] = 0;
    ju_begin_walk(walk);
}

static ju_status step_to_real_frame(ju_walk *walk) {
    while (walk->showing != JU_SHOWING_REAL)
        ju_show_next(walk);
    return ju_walk_step(walk);
}

/* The walk's own pc is in the list already. With `light`, it fails with JU_ERR_NO_VALUE at a rule
 * that needs a register which the light steps did not follow. */
static ju_status collect_callers(ju_walk *walk, pc_list *list, bool light) {
    walk->runtime = NULL;
    while (list->next < list->end) {
        if (light && walk->status == JU_ERR_NO_VALUE)
            return JU_ERR_NO_VALUE; /* before a transition record can jump over frames */
        ju_status status = step_to_real_frame(walk);
        if (status)
            return status;
        *list->next++ = ju_pointer(walk->registers.pc);
        if (!light || !walk->pc_is_return || !ju_set_has(&walk->known, JU_HOST_FP))
            continue;
        ju_skim frame = ju_skim_of(walk);
        void **before = list->next;
        if (run_light_steps(&frame, list))
            return JU_END;
        if (list->next != before)
            move_walk_to(walk, frame);
    }
    return JU_OK;
}

static JU_NOINLINE void finish_backtrace(const ju_registers *caller, ju_skim frame, void **pcs,
                                         pc_list *list) {
    ju_walk walk;
    ju_walk_from_caller(&walk, caller);
    if (list->next != pcs + 1)
        move_walk_to(&walk, frame);
    if (collect_callers(&walk, list, true) != JU_ERR_NO_VALUE)
        return;
    list->next = pcs + 1;
    ju_walk_from_caller(&walk, caller);
    collect_callers(&walk, list, false);
}

JU_ASM_TARGET size_t ju_backtrace_from(void **pcs, size_t max, const ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(ju_backtrace, ju_backtrace_from, 2));

size_t ju_backtrace_from(void **pcs, size_t max, const ju_registers *caller) {
    if (!max)
        return 0;
    uintptr_t sp = (uintptr_t)caller->value[JU_HOST_SP];
    uint64_t window_start;
    uint64_t window_size;
    ju_open_window(sp, &window_start, &window_size);
    ju_skim frame = {(uintptr_t)caller->pc, sp, (uintptr_t)caller->value[JU_HOST_FP],
                     (uintptr_t)window_start, (uintptr_t)window_size};
    pc_list list = {pcs + 1, pcs + max};
    pcs[0] = ju_pointer(frame.pc);
    if (!run_light_steps(&frame, &list) && list.next < list.end)
        finish_backtrace(caller, frame, pcs, &list);
    return (size_t)(list.next - pcs);
}

size_t ju_backtrace_context(const void *ucontext, void **pcs, size_t max, ju_status *reason) {
    pc_list list = {pcs, pcs + max};
    ju_status status = JU_OK;
    for (int light = 1; max && light >= 0; light--) {
        ju_walk walk;
        ju_walk_from_context(&walk, ucontext);
        pcs[0] = ju_pointer(walk.registers.pc);
        list.next = pcs + 1;
        status = collect_callers(&walk, &list, light);
        if (status != JU_ERR_NO_VALUE)
            break;
    }
    if (reason)
        *reason = status;
    return (size_t)(list.next - pcs);
}
