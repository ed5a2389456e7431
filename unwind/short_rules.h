/* Short rules: a table in front of the rule cache, for backtraces of this process. One word holds a
 * return address and the three offsets that lead to its caller. So a step reads no sequence lock
 * and no record, and many more call sites fit in the processor's nearest caches.
 *
 * S1. A word is read and written whole. It is trusted without a further check, so whoever removes
 *     or moves code clears its words. Code in a module that can be unloaded gets none.
 * S2. A walker adds a word in three steps. It stores a pending one that matches no address, fences
 *     (sequentially consistent) and reads the rule from the cache again, and then exchanges the
 *     pending word for the real one.
 * S3. A writer first invalidates the cache's entry, then fences (sequentially consistent), and then
 *     clears words, pending ones too. So either the walker's second read fails, or the writer sees
 *     the word and the exchange fails or is undone.
 *
 * Tests: tests/unwind/cache_test.c. */
#ifndef JU_UNWIND_SHORT_RULES_H
#define JU_UNWIND_SHORT_RULES_H

#include "arch/host.h"
#include "unwind/cache.h"

/* The address is in the top 48 bits of a word. Its bits 3 to 10 follow from the word's slot, so
 * part of the rule takes their place. Offsets count machine words. Each step waits for the one
 * before it, so the layout is the one that leads soonest to the next return address. */
enum {
    JU_SHORT_FROM_FP = 1, /* The base is the frame pointer less JU_SHORT_FP_BIAS, and not sp. */
    JU_SHORT_RETURN_SHIFT = 3, /* 8 bits: from the base up to the return address */
    JU_SHORT_FP_SHIFT = 11,    /* 5 bits: from there down to the saved frame pointer */
    JU_SHORT_KEY_SHIFT = 16,
    JU_SHORT_CFA_SHIFT = 19, /* 8 bits: from the base up to the CFA */
    JU_SHORT_IMPLIED_BITS = 0x7f8,
    JU_SHORT_FP_BIAS = 16, /* bytes; RISC-V keeps the return address below its frame pointer */

    JU_SHORT_RULES = 1 << 14,
    /* A process that takes only a few backtraces is spared the table's page faults. */
    JU_WALKS_BEFORE_SHORT_RULES = 16
};

extern JU_HIDDEN _Atomic uint64_t ju_short_rules[JU_SHORT_RULES];
extern JU_HIDDEN atomic_uint ju_early_walks; /* It stops when the table comes into use. */

/* There is a slot for every four bytes of code, since calls are seldom closer. Higher bits are
 * mixed in, or functions that each begin a page would all want the same few slots. */
JU_INLINE _Atomic uint64_t *ju_short_rule_slot(uintptr_t key) {
    uintptr_t offset = (key << 1 ^ key >> 8) & (JU_SHORT_RULES - 1) * sizeof *ju_short_rules;
    return ju_pointer((uintptr_t)ju_short_rules + offset);
}

/* A word may also be in the other slot of the same pair. */
JU_INLINE _Atomic uint64_t *ju_other_short_slot(_Atomic uint64_t *slot) {
    return ju_pointer((uintptr_t)slot ^ sizeof *slot);
}

JU_INLINE bool ju_short_rule_is_for(uint64_t word, uintptr_t key) {
    return !((word >> JU_SHORT_KEY_SHIFT ^ key) & ~(uint64_t)JU_SHORT_IMPLIED_BITS);
}

/* A key below 2048 can match an empty slot, whose rule makes no progress, so that no step takes it.
 */
JU_INLINE bool ju_find_short_rule(uintptr_t key, uint64_t *word) {
    _Atomic uint64_t *slot = ju_short_rule_slot(key);
    *word = JU_LOAD(*slot);
    if (JU_LIKELY(ju_short_rule_is_for(*word, key)))
        return true;
    *word = JU_LOAD(*ju_other_short_slot(slot));
    return ju_short_rule_is_for(*word, key);
}

JU_INLINE ju_frame_places ju_apply_short_rule(uint64_t word, uintptr_t sp, uintptr_t fp) {
    uintptr_t base = JU_UNPREDICTABLE(word & JU_SHORT_FROM_FP) ? fp - JU_SHORT_FP_BIAS : sp;
    uintptr_t pc = base + (uintptr_t)(word >> JU_SHORT_RETURN_SHIFT) % 256 * sizeof sp;
    return (ju_frame_places){.cfa =
                                 base + (uintptr_t)(word >> JU_SHORT_CFA_SHIFT) % 256 * sizeof sp,
                             .pc = pc,
                             .fp = pc - (uintptr_t)(word >> JU_SHORT_FP_SHIFT) % 32 * sizeof sp};
}

/* A walk calls this once, and uses the table only if it returns true. */
JU_INLINE bool ju_walk_may_use_short_rules(void) {
    if (JU_LIKELY(JU_ACQUIRE(ju_early_walks) >= JU_WALKS_BEFORE_SHORT_RULES))
        return true;
    atomic_fetch_add(&ju_early_walks, 1);
    return false;
}

void ju_add_short_rule(ju_cache_entry *entry, uintptr_t key);

/* A walk has found the rule for `key` in this entry of the local cache, and not in the table. */
JU_INLINE void ju_offer_short_rule(ju_cache_entry *entry, uintptr_t key) {
    if (JU_UNLIKELY(JU_LOAD(entry->shortenings_left)))
        ju_add_short_rule(entry, key);
}

void ju_clear_short_rules(uintptr_t start, size_t size);

/* Forgets the short rules of the code in a range, whose entries in the cache no longer hold. */
static inline void ju_forget_short_rules(uintptr_t start, size_t size) {
    JU_FENCE(memory_order_seq_cst); /* S3 */
    if (JU_LOAD(ju_early_walks) >= JU_WALKS_BEFORE_SHORT_RULES)
        ju_clear_short_rules(start, size);
}

/* For code that has got another description, though its cached rules still seem to hold. */
static inline void ju_forget_rules_in(uintptr_t start, size_t size) {
    ju_cache_flush(&ju_local_cache);
    ju_forget_short_rules(start, size);
}

static inline void ju_forget_rules_of(const ju_record *record) {
    ju_forget_rules_in(JU_LOAD(record->start), JU_LOAD(record->size));
}

#endif
