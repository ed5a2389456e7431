/* The step, inline for the loops of the dispatcher. Its callers are JU_UNCHECKED_READS. `local` is
 * a constant that says the walk has no space, and so lets the host's facts fold in. */
#ifndef JU_UNWIND_STEP_H
#define JU_UNWIND_STEP_H

#include "arch/host.h"
#include "unwind/walk.h"

JU_INLINE void ju_arrive_inline(ju_walk *walk, bool local) {
    ju_rule_cache *cache = local ? &ju_local_cache : walk->space->cache;
    ju_known_code *code = &walk->code;
    bool cached =
        cache && ju_cache_get(cache, ju_walk_instruction(walk), ju_cache_epoch(cache), code);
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

JU_INLINE ju_status ju_compact_step(ju_walk *walk, bool local) {
    const ju_step_rule *rule = &walk->code.rule;
    const ju_cpu *cpu = local ? &JU_HOST_CPU : walk->cpu;
    ju_reg sp = local ? JU_HOST_SP : cpu->sp;
    uint64_t cfa = walk->cfa;
    uint64_t pc_location = cfa + (uint64_t)(int64_t)rule->return_offset;
    uint64_t pc;
    uint64_t saved[JU_MOST_SAVES];
    unsigned count = rule->save_count;
    ju_status status = ju_walk_word(walk, pc_location, &pc);
    for (unsigned i = 0; i < count && JU_LIKELY(!status); i++)
        status = ju_walk_word(walk, cfa + (uint64_t)(int64_t)(rule->saves[i] >> 8), &saved[i]);
    if (JU_UNLIKELY(status))
        return status;
    pc = local ? ju_host_strip(pc) : ju_strip_signature(walk, pc);
    bool is_return = !(rule->flags & JU_STEP_SIGNAL);
    if (JU_UNLIKELY(!pc || cfa <= walk->registers.value[sp]) &&
        (status = ju_check_caller(walk, pc, cfa, is_return)))
        return status;

    walk->known.bits[0] &= cpu->callee_saved.bits[0];
    walk->known.bits[1] &= cpu->callee_saved.bits[1];
    ju_set_add(&walk->known, sp);
    for (unsigned i = 0; i < count; i++) {
        ju_reg reg = (ju_reg)rule->saves[i] % JU_MAX_REGISTERS;
        walk->registers.value[reg] = saved[i];
        walk->location[reg] = cfa + (uint64_t)(int64_t)(rule->saves[i] >> 8);
        ju_set_add(&walk->known, reg);
    }
    walk->registers.pc = pc;
    walk->registers.value[sp] = cfa;
    walk->location[sp] = 0;
    walk->pc_location = pc_location;
    walk->pc_is_return = is_return;
    walk->context = 0;
    return JU_OK;
}

/* Everything but a real frame with a compact rule. */
ju_status ju_unusual_step(ju_walk *walk);

JU_INLINE ju_status ju_step_inline(ju_walk *walk, bool local) {
    if (JU_UNLIKELY(
            walk->showing | walk->status |
            (walk->code.rule.flags & (JU_STEP_OUTERMOST | JU_STEP_GENERAL | JU_STEP_SIGRETURN))))
        return ju_unusual_step(walk);
    ju_status status = ju_compact_step(walk, local);
    if (JU_UNLIKELY(status))
        return status;
    ju_arrive_inline(walk, local);
    if (walk->next_transition)
        ju_meet_transitions(walk);
    return JU_OK;
}

#endif
