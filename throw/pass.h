/* Moving a dispatch along the stack, without stopping at frames that have nothing to say to it. */
#ifndef JU_THROW_PASS_H
#define JU_THROW_PASS_H

#include "jitunwind/throw.h"
#include "unwind/skim.h"
#include "unwind/step.h"

typedef struct ju_passing {
    unsigned stop;   /* the JU_STEP flags of frames that must not be passed; ~0 passes none */
    unsigned passed; /* the flags of those that were */
    ju_trace *trace; /* gets them, or NULL */
} ju_passing;

JU_INLINE void ju_add_trace_frame(ju_trace *trace, ju_pc pc, ju_frame_kind kind,
                                  ju_function_id function, uintptr_t generic_context) {
    if (JU_UNLIKELY(trace->count == trace->capacity)) {
        trace->truncated = true;
        return;
    }
    ju_trace_frame *frame = &trace->frames[trace->count++];
    frame->pc.address = pc.address;
    frame->pc.is_return = pc.is_return;
    frame->function = function;
    frame->generic_context = generic_context;
    frame->kind = kind;
}

/* The walk has the registers of a frame, and has not arrived yet. */
JU_INLINE void ju_pass_frames(ju_walk *walk, ju_passing *passing) {
    if (JU_UNLIKELY(passing->stop == ~0U || !walk->pc_is_return ||
                    !ju_set_includes(&walk->known, &JU_HOST_CPU.callee_saved)))
        return;
    unsigned stop = passing->stop | JU_STEP_NEEDS_MORE | JU_STEP_RELOADS;
    uintptr_t highest_cfa = UINTPTR_MAX;
    if (walk->next_transition) /* a stale one, on another stack, does not say where the next is */
        highest_cfa =
            ju_is_newer(walk->stack, walk->next_transition, walk->registers.value[JU_HOST_SP])
                ? 0
                : (uintptr_t)walk->next_transition;
    uint32_t epoch = ju_cache_epoch(&ju_local_cache);
    ju_skim skim = ju_skim_of(walk);
    for (ju_cache_entry *entry = ju_cache_guess(&ju_local_cache, skim.pc);
         /* A first look, unchecked, spares the frame that stops us a copy of its rule. */
         !(*(volatile uint16_t *)&entry->code.rule.flags & stop);
         entry = ju_cache_guess_caller(&ju_local_cache, entry, skim.pc)) {
        ju_known_code code;
        ju_full_rule *full = &walk->full;
        if (JU_UNLIKELY(!ju_skim_rule(&skim, entry, epoch, &code, full) ||
                        (code.rule.flags & stop)))
            break;
        uintptr_t cfa = ju_skim_cfa(&skim, &code.rule);
        uintptr_t pc_location;
        uintptr_t pc;
        if (JU_UNLIKELY(cfa > highest_cfa ||
                        !ju_skim_return(&skim, &code.rule, cfa, &pc_location, &pc) ||
                        !ju_saves_in_window(full, cfa, skim.window_start, skim.window_size)))
            break;
        if (passing->trace)
            ju_add_trace_frame(passing->trace, (ju_pc){skim.pc, true},
                               code.rule.flags & JU_STEP_KIND_MASK, code.stamp, 0);
        passing->passed |= code.rule.flags;
        ju_restore_saves(walk, code.rule.save_count, cfa, NULL);
        walk->pc_location = pc_location;
        skim.pc = pc;
        skim.sp = cfa;
        skim.fp = (uintptr_t)walk->registers.value[JU_HOST_FP];
    }
    walk->registers.pc = skim.pc;
    walk->registers.value[JU_HOST_SP] = skim.sp;
}

JU_INLINE void ju_arrive_passing(ju_walk *walk, ju_passing *passing) {
    ju_pass_frames(walk, passing);
    ju_begin_inline(walk, true);
}

#endif
