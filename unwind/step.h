/* The step, inline for the loops of the dispatcher. Its callers are JU_UNCHECKED_READS. `local` is
 * a constant that says the walk has no space, and so lets the host's facts fold in. */
#ifndef JU_UNWIND_STEP_H
#define JU_UNWIND_STEP_H

#include "arch/host.h"
#include "unwind/walk.h"

JU_INLINE void ju_arrive_inline(ju_walk *walk, bool local) {
    ju_rule_cache *cache = local ? &ju_local_cache : walk->space->cache;
    ju_known_code *code = &walk->code;
    uint64_t key = ju_walk_instruction(walk) + 1;
    bool cached = (local || cache) && ju_cache_read(cache, ju_cache_guess(cache, key), key,
                                                    ju_cache_epoch(cache), code, &walk->full);
    walk->cfa = 0;
    walk->status = JU_OK;
    if (JU_UNLIKELY(!cached || (local && JU_ACQUIRE(*code->witness) != code->stamp)) &&
        (walk->status = ju_locate_rule(walk, cached)))
        return;
    const ju_step_rule *rule = &code->rule;
    if (JU_UNLIKELY(rule->flags & (JU_STEP_GENERAL | JU_STEP_SIGRETURN | JU_STEP_RELOADS)))
        walk->status = ju_general_cfa(walk);
    else if (JU_UNLIKELY(!ju_set_has(&walk->known, rule->cfa_register)))
        walk->status = JU_ERR_NO_VALUE;
    else
        walk->cfa =
            (walk->registers.value[rule->cfa_register] + (uint64_t)(int64_t)rule->cfa_offset) &
            (local ? UINTPTR_MAX : ju_word_mask(walk->cpu));
}

/* Arrives, and shows any markers that come first. */
JU_INLINE void ju_begin_inline(ju_walk *walk, bool local) {
    walk->showing = JU_SHOWING_REAL;
    ju_arrive_inline(walk, local);
    if (JU_UNLIKELY(walk->next_transition))
        ju_meet_transitions(walk);
}

/* The bounds cover the return address too. */
JU_INLINE bool ju_saves_in_window(const ju_full_rule *full, uint64_t cfa, uint64_t window_start,
                                  uint64_t window_size) {
    uint64_t from_start = cfa - window_start;
    return JU_LIKELY(from_start + (uint64_t)(int64_t)full->lowest_save < window_size &&
                     from_start + (uint64_t)(int64_t)full->highest_save < window_size);
}

JU_INLINE uint64_t ju_save_location(const ju_walk *walk, unsigned i, uint64_t cfa) {
    return cfa + (uint64_t)(int64_t)(walk->full.saves[i] >> 8);
}

/* From the stack, or from `words` if they could not be read directly. */
JU_INLINE void ju_restore_saves(ju_walk *walk, unsigned count, uint64_t cfa,
                                const uint64_t *words) {
    for (unsigned i = 0; i < count; i++) {
        uint8_t reg = (uint8_t)walk->full.saves[i];
        uint64_t location = ju_save_location(walk, i, cfa);
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): `count` words were read */
        walk->registers.value[reg] = words ? words[i] : ju_stack_word(location);
        walk->location[reg] = location;
    }
}

/* Moves the registers to the caller's, whose pc as saved is `pc`. */
JU_INLINE ju_status ju_leave_compactly(ju_walk *walk, bool local, uint64_t pc,
                                       const uint64_t *words) {
    const ju_step_rule *rule = &walk->code.rule;
    const ju_cpu *cpu = local ? &JU_HOST_CPU : walk->cpu;
    ju_reg sp = local ? JU_HOST_SP : cpu->sp;
    uint64_t cfa = walk->cfa;
    bool is_return = !(rule->flags & JU_STEP_SIGNAL);
    ju_status status;
    pc = local ? ju_host_strip(pc) : ju_strip_signature(walk, pc);
    if (JU_UNLIKELY(!pc || cfa <= walk->registers.value[sp]) &&
        (status = ju_check_caller(walk, pc, cfa, is_return)))
        return status;
    ju_restore_saves(walk, rule->save_count, cfa, words);
    if (JU_UNLIKELY(!ju_set_includes(&walk->known, &cpu->callee_saved)))
        for (unsigned i = 0; i < rule->save_count; i++)
            ju_set_add(&walk->known, (uint8_t)walk->full.saves[i]);
    walk->known.bits[0] = (walk->known.bits[0] & cpu->callee_saved.bits[0]) | (uint64_t)1 << sp;
    walk->known.bits[1] &= cpu->callee_saved.bits[1];
    walk->registers.pc = pc;
    walk->registers.value[sp] = cfa;
    walk->location[sp] = 0;
    walk->pc_location = cfa + (uint64_t)(int64_t)rule->return_offset;
    walk->pc_is_return = is_return;
    walk->context = 0;
    return JU_OK;
}

/* Whether the walk is at a real frame with a compact rule, all of whose words are in the window. */
JU_INLINE bool ju_can_step_directly(const ju_walk *walk) {
    return JU_LIKELY(!(walk->showing | walk->status |
                       (walk->code.rule.flags &
                        (JU_STEP_OUTERMOST | JU_STEP_GENERAL | JU_STEP_SIGRETURN)))) &&
           ju_saves_in_window(&walk->full, walk->cfa, walk->window_start, walk->window_size);
}

/* The first half of such a step: then begin again. */
JU_INLINE ju_status ju_leave_directly(ju_walk *walk) {
    return ju_leave_compactly(
        walk, true, ju_stack_word(walk->cfa + (uint64_t)(int64_t)walk->code.rule.return_offset),
        NULL);
}

/* The whole of any other step. */
ju_status ju_step_indirectly(ju_walk *walk);

#endif
