/* Backtraces. Most frames need only the pc, sp and frame pointer and a cached rule, so those stay
 * in machine registers, and a cursor is set up only for the frames that need more. */
#include "unwind/step.h"

typedef struct light_frame {
    uintptr_t pc; /* a return address */
    uintptr_t sp;
    uintptr_t fp;
} light_frame;

typedef struct pc_list {
    void **next;
    void **end;
} pc_list;

/* Steps and stores for as long as it can. Returns whether `*frame` is the outermost. */
static JU_UNCHECKED_READS bool run_light_steps(light_frame *frame, pc_list *list,
                                               uintptr_t window_start, uintptr_t window_size) {
    uint32_t epoch = ju_cache_epoch(&ju_local_cache);
    uintptr_t pc = frame->pc;
    uintptr_t sp = frame->sp;
    uintptr_t fp = frame->fp;
    void **next = list->next;
    bool outermost = false;
    for (void **end = list->end; next < end;) {
        uint32_t sequence;
        const ju_cache_entry *entry =
            ju_cache_open(&ju_local_cache, ju_instruction_of(pc, true), epoch, &sequence);
        if (JU_UNLIKELY(!entry))
            break;
        uintptr_t cfa = (JU_LOAD(entry->cfa_register) == JU_HOST_SP ? sp : fp) +
                        (uintptr_t)JU_LOAD(entry->cfa_offset);
        uintptr_t pc_at = cfa + (uintptr_t)JU_LOAD(entry->return_offset);
        intptr_t fp_offset = JU_LOAD(entry->fp_offset);
        unsigned flags = JU_LOAD(entry->flags);
        const _Atomic uint64_t *witness = JU_LOAD(entry->witness);
        uint64_t stamp = JU_LOAD(entry->stamp);
        if (JU_UNLIKELY(!ju_cache_close(entry, sequence) || JU_LOAD(*witness) != stamp))
            break;
        if (JU_UNLIKELY(flags & JU_STEP_NEEDS_MORE)) {
            outermost = flags & JU_STEP_OUTERMOST;
            break;
        }
        uintptr_t fp_at = fp_offset ? cfa + (uintptr_t)fp_offset : pc_at;
        if (JU_UNLIKELY(cfa <= sp || pc_at - window_start >= window_size ||
                        fp_at - window_start >= window_size))
            break;
        uintptr_t caller_pc = (uintptr_t)ju_host_strip(ju_stack_word(pc_at));
        uintptr_t saved_fp = ju_stack_word(fp_at);
        if (JU_UNLIKELY(!caller_pc))
            break;
        fp = fp_offset ? saved_fp : fp;
        sp = cfa;
        pc = caller_pc;
        *next++ = ju_pointer(pc);
    }
    *frame = (light_frame){pc, sp, fp};
    list->next = next;
    return outermost;
}

static void move_walk_to(ju_walk *walk, light_frame frame) {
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
        light_frame frame = {(uintptr_t)walk->registers.pc, (uintptr_t)ju_walk_sp(walk),
                             (uintptr_t)walk->registers.value[JU_HOST_FP]};
        void **before = list->next;
        if (run_light_steps(&frame, list, (uintptr_t)walk->window_start,
                            (uintptr_t)walk->window_size))
            return JU_END;
        if (list->next != before)
            move_walk_to(walk, frame);
    }
    return JU_OK;
}

static JU_NOINLINE void finish_backtrace(const ju_registers *caller, light_frame frame, void **pcs,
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
    light_frame frame = {(uintptr_t)caller->pc, (uintptr_t)caller->value[JU_HOST_SP],
                         (uintptr_t)caller->value[JU_HOST_FP]};
    pc_list list = {pcs + 1, pcs + max};
    pcs[0] = ju_pointer(frame.pc);
    uint64_t window_start;
    uint64_t window_size;
    ju_open_window(frame.sp, &window_start, &window_size);
    if (!run_light_steps(&frame, &list, (uintptr_t)window_start, (uintptr_t)window_size) &&
        list.next < list.end)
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
