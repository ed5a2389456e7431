/* Adding and clearing short rules. short_rules.h has the invariants S1 to S3. */
#include "unwind/short_rules.h"

#include "jitunwind/walk.h"

/* Bit 11 of an address helps to choose its pair of slots, and is kept in the word as well. With
 * that bit flipped, a word matches no address that leads to its pair. The bits below it then hold a
 * ticket, so that no walker takes another's pending word for its own. */
enum { PENDING_SHORT_RULE = 1 << (JU_SHORT_KEY_SHIFT + 11), SHORT_RULE_PAGE_SHIFT = 12 };

alignas(64) _Atomic uint64_t ju_short_rules[JU_SHORT_RULES];
atomic_uint ju_early_walks;

/* Returns the word for an entry's rule, or 0 if it cannot have one. */
static JU_UNCHECKED_READS uint64_t shorten_entry(const ju_cache_entry *entry, uintptr_t key) {
    enum { WORD = sizeof(uintptr_t) };
    ju_cached_rule code;
    if (!ju_cache_read(&ju_local_cache, entry, key, ju_cache_epoch(&ju_local_cache),
                       &(ju_loaded_modules){{0}}, &code, NULL, NULL) ||
        (code.identity & JU_MODULE_IDENTITY) || (code.rule.flags & JU_STEP_NEEDS_WALK))
        return 0;
    bool is_from_fp = code.rule.cfa_register == JU_HOST_FP;
    ju_frame_places wanted = ju_places_by_rule(&code.rule, (uintptr_t)code.rule.cfa_offset +
                                                               (is_from_fp ? JU_SHORT_FP_BIAS : 0));
    uint64_t word = (uint64_t)(key & ~(uintptr_t)JU_SHORT_IMPLIED_BITS) << JU_SHORT_KEY_SHIFT |
                    wanted.pc / WORD % 256 << JU_SHORT_RETURN_SHIFT |
                    wanted.cfa / WORD % 256 << JU_SHORT_CFA_SHIFT |
                    (wanted.pc - wanted.fp) / WORD % 32 << JU_SHORT_FP_SHIFT |
                    (is_from_fp ? JU_SHORT_FROM_FP : 0);
    ju_frame_places got = ju_apply_short_rule(word, 0, JU_SHORT_FP_BIAS);
    bool fits = ju_short_rule_is_for(word, key) && !memcmp(&got, &wanted, sizeof got);
    return fits ? word : 0;
}

void ju_add_short_rule(ju_cache_entry *entry, uintptr_t key) {
    _Atomic uint64_t *slot = ju_short_rule_slot(key);
    if (JU_LOAD(*slot) && !JU_LOAD(*ju_other_short_slot(slot)))
        slot = ju_other_short_slot(slot);
    uint64_t word = shorten_entry(entry, key);
    unsigned left = JU_LOAD(entry->shortenings_left);
    /* Call sites that want the same slots soon stop taking them from each other. */
    if (!word || (JU_LOAD(*slot) && left))
        JU_STORE(entry->shortenings_left, (uint16_t)(word ? left - 1 : 0));
    if (!word)
        return;
    static atomic_uint tickets;
    uint64_t pending = ((word ^ PENDING_SHORT_RULE) & ~(uint64_t)(PENDING_SHORT_RULE - 1)) |
                       atomic_fetch_add(&tickets, 1) % PENDING_SHORT_RULE;
    JU_STORE(*slot, pending);
    JU_FENCE(memory_order_seq_cst); /* S2 */
    atomic_compare_exchange_strong(slot, &pending, shorten_entry(entry, key) == word ? word : 0);
}

static inline void clear_if_on_pages(_Atomic uint64_t *slot, uint64_t first, uint64_t further) {
    uint64_t word = JU_LOAD(*slot);
    if ((word >> (JU_SHORT_KEY_SHIFT + SHORT_RULE_PAGE_SHIFT)) - first <= further && word)
        JU_STORE(*slot, 0);
}

/* It also clears the words of some neighbours, which walks then add again. */
void ju_clear_short_rules(uintptr_t start, size_t size) {
    uint64_t first_page = start >> SHORT_RULE_PAGE_SHIFT;
    uint64_t further_pages = ((start + size) >> SHORT_RULE_PAGE_SHIFT) - first_page;
    bool is_large = size / 8 + 2 >= JU_SHORT_RULES / 2;
    for (size_t i = 0, pairs = is_large ? JU_SHORT_RULES / 2 : size / 8 + 2; i < pairs; i++) {
        _Atomic uint64_t *slot =
            is_large ? &ju_short_rules[2 * i] : ju_short_rule_slot(start + 8 * i);
        clear_if_on_pages(slot, first_page, further_pages);
        clear_if_on_pages(ju_other_short_slot(slot), first_page, further_pages);
    }
}

void ju_flush_cache(void) {
    ju_forget_rules_in(0, SIZE_MAX);
}
