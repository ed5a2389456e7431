/* Filling the rule cache, and this process's instance of it. cache.h has the invariants. */
#include "unwind/cache.h"

#include "elf/module.h"
#include "os/probe.h"

static alignas(JU_PROBE_PAGE) ju_cache_entry local_entries[JU_LARGEST_CACHE_SIZE];
static alignas(JU_PROBE_PAGE) ju_cache_extension local_extensions[JU_LARGEST_CACHE_SIZE];

ju_rule_cache ju_local_cache =
    JU_RULE_CACHE(local_entries, local_extensions, JU_LARGEST_CACHE_SIZE);

const ju_record ju_no_record = {0};

/* Adding 0 faults a page in for writing, and cannot disturb a walk that is already using the
 * cache. */
void ju_prepare_local_cache(void) {
    atomic_fetch_add(&local_entries[0].hinted_key, 0);
    for (size_t at = 0; at < JU_FIRST_CACHE_SIZE * sizeof *local_extensions; at += JU_PROBE_PAGE)
        atomic_fetch_add((volatile atomic_uint *)ju_pointer((uintptr_t)local_extensions + at), 0);
}

bool ju_confirm_module(ju_loaded_modules *loaded, uint64_t address, uint64_t identity) {
    uintptr_t start;
    uintptr_t end;
    uint64_t found = ju_identity_of_module_at((uintptr_t)address, &start, &end);
    if (!found || (found | JU_MODULE_IDENTITY) != identity)
        return false;
    *loaded = (ju_loaded_modules){{identity, loaded->identities[0]}};
    return true;
}

/* Returns whether the entry holds a valid rule for another key. It may be changing, but its record
 * pointer always points to some record. An entry from an earlier epoch may point into released
 * memory, hence the acquire, which pairs with ju_cache_put. */
static JU_UNCHECKED_READS bool is_taken(const ju_cache_entry *entry, uint64_t key, uint32_t epoch) {
    if (JU_LOAD(entry->key) == key || JU_ACQUIRE(entry->epoch) != epoch)
        return false;
    const ju_record *record = *(const ju_record *const volatile *)&entry->code.record;
    uint64_t id = JU_LOAD(record->id);
    if (record == &ju_no_record || id != entry->code.identity)
        return record == &ju_no_record || ju_is_member_id(id, entry->code.identity);
    return (uint32_t)JU_LOAD(record->start) == entry->record_start;
}

static void note_collision(ju_rule_cache *cache) {
    uint32_t size = JU_LOAD(cache->offset_mask) / sizeof(ju_cache_entry) + 1;
    if (size == cache->capacity ||
        atomic_fetch_add_explicit(&cache->collisions, 1, memory_order_relaxed) < size / 32 + 24)
        return;
    size = size * 4 < cache->capacity ? size * 4 : cache->capacity;
    JU_STORE(cache->collisions, 0);
    JU_STORE(cache->offset_mask, (size - 1) * (uint32_t)sizeof(ju_cache_entry));
}

/* If both slots are taken, it evicts from each in turn. */
static ju_cache_entry *choose_cache_slot(ju_rule_cache *cache, uint64_t key, uint32_t epoch) {
    ju_cache_entry *first = ju_cache_slot(cache, key, false);
    ju_cache_entry *second = ju_cache_slot(cache, key, true);
    if (!is_taken(first, key, epoch))
        return first;
    if (JU_LOAD(second->key) != key)
        note_collision(cache);
    if (!is_taken(second, key, epoch))
        return second;
    return (JU_LOAD(first->sequence) ^ JU_LOAD(second->sequence)) & 2 ? second : first;
}

JU_UNCHECKED_READS void ju_cache_put(ju_rule_cache *cache, uint64_t key, uint32_t epoch,
                                     const ju_cached_rule *code, const ju_full_rule *full,
                                     const ju_handler_data *handlers) {
    enum { MOST_SHORTENINGS = 8 };
    ju_cache_entry *entry = choose_cache_slot(cache, key, epoch);
    uint32_t sequence = JU_LOAD(entry->sequence) & ~1U;
    if (!atomic_compare_exchange_strong_explicit(&entry->sequence, &sequence, sequence + 1,
                                                 memory_order_acquire, memory_order_relaxed))
        return;
    JU_FENCE(memory_order_release); /* C2 */
    JU_STORE(entry->key, key);
    JU_STORE(entry->hint_changes, 0);
    JU_STORE(entry->shortenings_left, MOST_SHORTENINGS);
    entry->code = *code;
    entry->record_start = code->record == &ju_no_record ? 0 : (uint32_t)handlers->code_start;
    ju_copy_full_rule(&ju_extension_of(cache, entry)->full, full, code->rule.save_count);
    ju_extension_of(cache, entry)->handlers = *handlers;
    JU_RELEASE(entry->epoch, epoch);
    JU_RELEASE(entry->sequence, sequence + 2);
}
