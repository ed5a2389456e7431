/* Passing frames on their cached rules alone, with the pc, sp and frame pointer in machine
 * registers. It gives up at anything unusual and leaves that to a ju_walk, which also fills the
 * cache. Its callers are JU_UNCHECKED_READS. */
#ifndef JU_UNWIND_SKIM_H
#define JU_UNWIND_SKIM_H

#include "arch/host.h"
#include "unwind/walk.h"

typedef struct ju_skim {
    uintptr_t pc; /* a return address */
    uintptr_t sp;
    uintptr_t fp;
    uintptr_t window_start;
    uintptr_t window_size;
} ju_skim;

JU_INLINE ju_skim ju_skim_of(const ju_walk *walk) {
    return (ju_skim){(uintptr_t)walk->registers.pc, (uintptr_t)walk->registers.value[JU_HOST_SP],
                     (uintptr_t)walk->registers.value[JU_HOST_FP], (uintptr_t)walk->window_start,
                     (uintptr_t)walk->window_size};
}

JU_INLINE bool ju_skim_reaches(const ju_skim *skim, uintptr_t address) {
    return address - skim->window_start < skim->window_size;
}

/* Copies the frame's rule, if `entry` has one that still holds. */
JU_INLINE bool ju_skim_rule(const ju_skim *skim, const ju_cache_entry *entry, uint32_t epoch,
                            ju_known_code *code, ju_full_rule *full) {
    return ju_cache_read(&ju_local_cache, entry, skim->pc, epoch, code, full) &&
           JU_LIKELY(JU_ACQUIRE(*code->witness) == code->stamp);
}

/* The rule is not JU_STEP_NEEDS_MORE. */
JU_INLINE uintptr_t ju_skim_cfa(const ju_skim *skim, const ju_step_rule *rule) {
    return (rule->cfa_register == JU_HOST_SP ? skim->sp : skim->fp) + (uintptr_t)rule->cfa_offset;
}

/* Finds the caller's pc and where it is saved, unless the step is not an ordinary one. */
JU_INLINE bool ju_skim_return(const ju_skim *skim, const ju_step_rule *rule, uintptr_t cfa,
                              uintptr_t *location, uintptr_t *pc) {
    *location = cfa + (uintptr_t)rule->return_offset;
    if (JU_UNLIKELY(cfa <= skim->sp || !ju_skim_reaches(skim, *location)))
        return false;
    *pc = (uintptr_t)ju_host_strip(ju_stack_word(*location));
    return JU_LIKELY(*pc);
}

#endif
