#include "unwind/cache.h"

#include "jitunwind/walk.h"

ju_rule_cache ju_local_cache;
const _Atomic uint64_t ju_unchanging = 0;

void ju_flush_cache(void) {
    ju_cache_flush(&ju_local_cache);
}

/* Takes a place that is free or already the address's, else evicts from each in turn. Two addresses
 * that share one place then end up apart, unless they share both. */
static ju_cache_entry *choose_cache_place(ju_rule_cache *cache, uint64_t address, uint32_t epoch) {
    ju_cache_entry *first = ju_cache_place(cache, address, false);
    ju_cache_entry *second = ju_cache_place(cache, address, true);
    if (JU_LOAD(first->address) == address || JU_LOAD(first->epoch) != epoch)
        return first;
    if (JU_LOAD(second->address) == address || JU_LOAD(second->epoch) != epoch)
        return second;
    return (JU_LOAD(first->sequence) ^ JU_LOAD(second->sequence)) & 2 ? second : first;
}

void ju_cache_put(ju_rule_cache *cache, uint64_t address, uint32_t epoch,
                  const ju_known_code *code) {
    ju_cache_entry *entry = choose_cache_place(cache, address, epoch);
    uint32_t sequence = JU_LOAD(entry->sequence) & ~1U;
    if (!atomic_compare_exchange_strong_explicit(&entry->sequence, &sequence, sequence + 1,
                                                 memory_order_acquire, memory_order_relaxed))
        return;
    JU_FENCE(memory_order_release); /* C2 */
    const ju_step_rule *rule = &code->rule;
    JU_STORE(entry->epoch, epoch);
    JU_STORE(entry->address, address);
    JU_STORE(entry->witness, code->witness);
    JU_STORE(entry->stamp, code->stamp);
    JU_STORE(entry->cfa_offset, rule->cfa_offset);
    JU_STORE(entry->return_offset, rule->return_offset);
    JU_STORE(entry->fp_offset, rule->fp_offset);
    JU_STORE(entry->cfa_register, rule->cfa_register);
    JU_STORE(entry->flags, rule->flags);
    JU_STORE(entry->save_count, rule->save_count);
    for (unsigned i = 0; i < rule->save_count; i++)
        JU_STORE(entry->saves[i], rule->saves[i]);
    JU_RELEASE(entry->sequence, sequence + 2);
}
