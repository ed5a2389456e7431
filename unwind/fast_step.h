/* The fast step, which backtraces, cursors and exceptions all share. It applies a cached rule to a
 * frame of this process whose saved registers lie in the window, the part of the stack that is
 * known to be readable. It leaves anything else to the general step. Every caller of these
 * functions is JU_UNCHECKED_READS. */
#ifndef JU_UNWIND_FAST_STEP_H
#define JU_UNWIND_FAST_STEP_H

#include "arch/host.h"
#include "unwind/short_rules.h"
#include "unwind/walk.h"

/* What a loop of fast steps keeps in machine registers. */
typedef struct ju_fast_frame {
    uintptr_t pc;
    uintptr_t sp;
    uintptr_t fp;
    ju_window window;
} ju_fast_frame;

JU_INLINE ju_fast_frame ju_fast_frame_of(const ju_walk *walk) {
    return (ju_fast_frame){(uintptr_t)walk->registers.pc,
                           (uintptr_t)walk->registers.value[JU_HOST_SP],
                           (uintptr_t)walk->registers.value[JU_HOST_FP], walk->window};
}

/* Returns the frame's CFA. The rule must not have JU_STEP_NEEDS_WALK. */
JU_INLINE uintptr_t ju_fast_cfa(const ju_fast_frame *frame, const ju_step_rule *rule) {
    return (rule->cfa_register == JU_HOST_SP ? frame->sp : frame->fp) + (uintptr_t)rule->cfa_offset;
}

/* Moves `frame` to its caller, or returns false and changes nothing. If there is a walk, it also
 * restores the registers in `walk->full`; otherwise it follows only the frame pointer. */
JU_INLINE bool ju_step_by_places(ju_fast_frame *frame, ju_frame_places places, unsigned save_count,
                                 ju_walk *walk) {
    uintptr_t cfa = places.cfa;
    uintptr_t pc_location = places.pc;
    uintptr_t fp_location = places.fp;
    uintptr_t one_end = walk ? cfa + (uintptr_t)walk->full.lowest_save : pc_location;
    uintptr_t other_end = walk ? cfa + (uintptr_t)walk->full.highest_save : fp_location;
    if (JU_UNLIKELY(cfa <= frame->sp || !ju_window_holds(frame->window, one_end) ||
                    !ju_window_holds(frame->window, other_end)))
        return false;
    uintptr_t pc = (uintptr_t)ju_host_strip(ju_stack_word(pc_location));
    if (JU_UNLIKELY(!pc))
        return false;
    if (walk) {
        for (unsigned i = 0; i < save_count; i++) {
            int32_t save = walk->full.saves[i];
            uintptr_t location = cfa + (uintptr_t)ju_save_offset(save);
            walk->registers.value[ju_saved_register(save)] = ju_stack_word(location);
            walk->location[ju_saved_register(save)] = location;
        }
        walk->pc_location = pc_location;
        frame->fp = (uintptr_t)walk->registers.value[JU_HOST_FP];
    } else {
        uintptr_t saved_fp = ju_stack_word(fp_location);
        frame->fp = JU_UNPREDICTABLE(fp_location != pc_location) ? saved_fp : frame->fp;
    }
    frame->pc = pc;
    frame->sp = cfa;
    return true;
}

JU_INLINE bool ju_fast_step(ju_fast_frame *frame, const ju_step_rule *rule, uintptr_t cfa,
                            ju_walk *walk) {
    return ju_step_by_places(frame, ju_places_by_rule(rule, cfa), rule->save_count, walk);
}

/* The state of a loop that follows only pc, sp and fp. */
typedef struct ju_plain_steps {
    bool uses_short_rules;
    ju_loaded_modules *loaded;
    ju_cache_entry *callee; /* the previous frame's entry, or NULL if it had a short rule */
    /* After the last step: whether the frame is the outermost, and its CFA if that is plain. */
    bool is_outermost;
    uintptr_t outermost_cfa;
} ju_plain_steps;

JU_INLINE ju_plain_steps ju_begin_plain_steps(ju_loaded_modules *loaded) {
    return (ju_plain_steps){.uses_short_rules = ju_walk_may_use_short_rules(), .loaded = loaded};
}

/* Moves `frame` to its caller by a short rule or a cached one, or returns false and leaves it. */
JU_INLINE bool ju_plain_step(ju_plain_steps *steps, ju_fast_frame *frame) {
    uintptr_t pc = frame->pc;
    uint64_t word;
    if (JU_LIKELY(steps->uses_short_rules && ju_find_short_rule(pc, &word)) &&
        ju_step_by_places(frame, ju_apply_short_rule(word, frame->sp, frame->fp), 0, NULL)) {
        steps->callee = NULL;
        return true;
    }
    const ju_rule_cache *cache = &ju_local_cache;
    ju_cache_entry *entry = steps->callee ? ju_caller_candidate(cache, steps->callee, pc)
                                          : ju_cache_candidate(cache, pc);
    ju_cached_rule code;
    if (JU_UNLIKELY(!ju_cache_read(cache, entry, pc, ju_cache_epoch(cache), steps->loaded, &code,
                                   NULL, NULL)))
        return false;
    uintptr_t cfa = ju_fast_cfa(frame, &code.rule);
    if (JU_UNLIKELY(code.rule.flags & JU_STEP_NEEDS_WALK)) {
        steps->is_outermost = code.rule.flags & JU_STEP_OUTERMOST;
        if (steps->is_outermost && !(code.rule.flags & JU_STEP_GENERAL) &&
            code.rule.cfa_register == JU_HOST_SP)
            steps->outermost_cfa = cfa;
        return false;
    }
    if (steps->uses_short_rules)
        ju_offer_short_rule(entry, pc);
    steps->callee = entry;
    return ju_fast_step(frame, &code.rule, cfa, NULL);
}

/* Takes a fast step from the walk's frame. The caller's rule and CFA are left for ju_arrive to
 * find. */
JU_INLINE bool ju_leave_fast(ju_walk *walk) {
    enum { NOT_FAST = JU_STEP_OUTERMOST | JU_STEP_GENERAL | JU_STEP_SIGNAL };
    const ju_step_rule *rule = &walk->code.rule;
    const ju_register_set *preserved = &JU_HOST_CPU.callee_saved;
    ju_fast_frame frame = ju_fast_frame_of(walk);
    if (JU_UNLIKELY(walk->showing | walk->status | (rule->flags & NOT_FAST)) ||
        JU_UNLIKELY(!ju_fast_step(&frame, rule, (uintptr_t)walk->cfa, walk)))
        return false;
    for (size_t i = 0; i < JU_COUNT(preserved->bits); i++) {
        walk->assumed.bits[i] |= walk->known.bits[i];
        walk->known.bits[i] &= preserved->bits[i];
    }
    if (JU_UNLIKELY((rule->flags & JU_STEP_NEEDS_WALK) ||
                    !ju_set_includes(&walk->known, preserved)))
        for (unsigned i = 0; i < rule->save_count; i++)
            ju_set_add(&walk->known, ju_saved_register(walk->full.saves[i]));
    ju_set_add(&walk->known, JU_HOST_SP);
    walk->registers.pc = frame.pc;
    walk->registers.value[JU_HOST_SP] = frame.sp;
    walk->location[JU_HOST_SP] = walk->context = 0;
    walk->pc_is_return = true;
    return true;
}

/* The inline form of ju_arrive. `local` is a constant that says the walk is of this process. */
JU_INLINE void ju_arrive_inline(ju_walk *walk, bool local) {
    ju_rule_cache *cache = local ? &ju_local_cache : walk->space->cache;
    const ju_step_rule *rule = &walk->code.rule;
    uint64_t key = ju_walk_instruction(walk) + 1;
    walk->cfa = 0;
    walk->status = JU_OK;
    if (JU_UNLIKELY(!cache || !ju_cache_read(cache, ju_cache_candidate(cache, key), key,
                                             ju_cache_epoch(cache), &walk->loaded_modules,
                                             &walk->code, &walk->full, NULL)) &&
        (walk->status = ju_locate_rule(walk)))
        return;
    if (JU_UNLIKELY((rule->flags & (JU_STEP_GENERAL | JU_STEP_SIGRETURN | JU_STEP_RELOADS)) ||
                    !ju_set_has(&walk->known, rule->cfa_register)))
        walk->status = ju_general_cfa(walk);
    else
        walk->cfa =
            (walk->registers.value[rule->cfa_register] + (uint64_t)(int64_t)rule->cfa_offset) &
            (local ? UINTPTR_MAX : ju_word_mask(walk->cpu));
}

/* The inline form of ju_begin_walk. */
JU_INLINE void ju_begin_inline(ju_walk *walk, bool local) {
    walk->showing = JU_SHOWING_REAL;
    ju_arrive_inline(walk, local);
    if (JU_UNLIKELY(walk->next_transition | walk->skipped_transition))
        ju_meet_transitions(walk);
}

/* The integer registers, which have the lowest numbers, are only a word wide. */
JU_INLINE void ju_give_preserved_registers(ju_walk *walk, const ju_registers *caller) {
#define GIVE_REGISTER(name, reg)                                                                   \
    walk->registers.value[reg] = (reg) < 32 ? (uintptr_t)caller->value[reg] : caller->value[reg];
    JU_HOST_EACH_SAVED(GIVE_REGISTER);
#undef GIVE_REGISTER
}

/* Prepares a walk of this thread at a frame that has made a call with this return address and sp.
 * The other registers are those that a JU_CAPTURING_ENTRY stored. */
JU_INLINE void ju_give_call(ju_walk *walk, const ju_registers *caller, uint64_t pc, uint64_t sp) {
    ju_prepare_walk(walk, &ju_local_space, ju_this_thread());
    ju_give_preserved_registers(walk, caller);
#define FORGET_LOCATION(name, reg) walk->location[reg] = 0;
    JU_HOST_EACH_SAVED(FORGET_LOCATION)
#undef FORGET_LOCATION
    walk->known = JU_HOST_CPU.callee_saved;
    ju_set_add(&walk->known, JU_HOST_SP);
    walk->registers.pc = (uintptr_t)pc;
    walk->registers.value[JU_HOST_SP] = (uintptr_t)sp;
    walk->location[JU_HOST_SP] = walk->pc_location = walk->context = 0;
    walk->pc_is_return = true;
    walk->window = ju_own_stack_window();
}

/* The inline form of ju_walk_back_at. */
JU_INLINE void ju_arrive_back_at(ju_walk *walk, const ju_registers *caller, uint64_t pc,
                                 uint64_t sp, bool shows_transitions) {
    ju_give_call(walk, caller, pc, sp);
    if (!shows_transitions)
        walk->next_transition = 0;
    ju_begin_inline(walk, true);
    while (JU_UNLIKELY(walk->showing != JU_SHOWING_REAL))
        ju_show_next(walk);
}

/* Takes any step that ju_leave_fast gives up on, and finds the caller's rule and CFA. It is in
 * step.c. */
ju_status ju_step_slowly(ju_walk *walk);

#endif
