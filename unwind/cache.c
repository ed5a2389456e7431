#include "unwind/cache.h"

#include "jitunwind/walk.h"
#include "os/probe.h"

static alignas(JU_PROBE_PAGE) ju_cache_entry local_entries[JU_LARGEST_CACHE_SIZE];
static alignas(JU_PROBE_PAGE) ju_full_rule local_full_rules[JU_LARGEST_CACHE_SIZE];

ju_rule_cache ju_local_cache =
    JU_RULE_CACHE(local_entries, local_full_rules, JU_LARGEST_CACHE_SIZE);
const _Atomic uint64_t ju_unchanging = 0;

/* A walk would fault on each of these three pages twice, to read it and then to write it. */
__attribute__((constructor(101))) static void touch_first_cache_pages(void) {
    JU_STORE(local_entries[0].hint_changes, 0);
    for (size_t i = 0; i < JU_FIRST_CACHE_SIZE; i += JU_PROBE_PAGE / sizeof *local_full_rules)
        *(volatile uint32_t *)&local_full_rules[i].unused = 0;
}

void ju_flush_cache(void) {
    ju_cache_flush(&ju_local_cache);
}

/* A torn witness is still a pointer to one. One from an earlier epoch may point to released memory,
 * hence the acquire, which pairs with ju_cache_put. The stamp of a module has no witness to equal.
 */
static JU_UNCHECKED_READS bool is_taken(const ju_cache_entry *entry, uint64_t key, uint32_t epoch) {
    if (JU_LOAD(entry->key) == key || JU_ACQUIRE(entry->epoch) != epoch)
        return false;
    const _Atomic uint64_t *witness =
        *(const _Atomic uint64_t *const volatile *)&entry->code.witness;
    return !witness || witness == &ju_unchanging || JU_LOAD(*witness) == entry->code.stamp;
}

static void note_crowding(ju_rule_cache *cache) {
    uint32_t size = JU_LOAD(cache->place_mask) / sizeof(ju_cache_entry) + 1;
    if (size == cache->capacity ||
        atomic_fetch_add_explicit(&cache->crowded, 1, memory_order_relaxed) < size / 32 + 24)
        return;
    size = size * 4 < cache->capacity ? size * 4 : cache->capacity;
    JU_STORE(cache->crowded, 0);
    JU_STORE(cache->place_mask, (size - 1) * (uint32_t)sizeof(ju_cache_entry));
}

/* If both places are taken, it evicts from each in turn. */
static ju_cache_entry *choose_cache_place(ju_rule_cache *cache, uint64_t key, uint32_t epoch) {
    ju_cache_entry *first = ju_cache_place(cache, key, false);
    ju_cache_entry *second = ju_cache_place(cache, key, true);
    if (!is_taken(first, key, epoch))
        return first;
    note_crowding(cache);
    if (!is_taken(second, key, epoch))
        return second;
    return (JU_LOAD(first->sequence) ^ JU_LOAD(second->sequence)) & 2 ? second : first;
}

JU_UNCHECKED_READS void ju_cache_put(ju_rule_cache *cache, uint64_t key, uint32_t epoch,
                                     const ju_known_code *code, const ju_full_rule *full) {
    ju_cache_entry *entry = choose_cache_place(cache, key, epoch);
    uint32_t sequence = JU_LOAD(entry->sequence) & ~1U;
    if (!atomic_compare_exchange_strong_explicit(&entry->sequence, &sequence, sequence + 1,
                                                 memory_order_acquire, memory_order_relaxed))
        return;
    JU_FENCE(memory_order_release); /* C2 */
    JU_STORE(entry->key, key);
    JU_STORE(entry->hint_changes, 0);
    entry->code = *code;
    *ju_full_rule_of(cache, entry) = *full;
    JU_RELEASE(entry->epoch, epoch);
    JU_RELEASE(entry->sequence, sequence + 2);
}
