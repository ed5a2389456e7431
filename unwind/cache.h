/* The rule cache: unwind rules by instruction address, for generated and native code alike. Walkers
 * fill it themselves, from any thread or signal handler, and never wait.
 *
 * C1. Each entry is a sequence lock. Only the thread that has made its sequence odd (acquire)
 *     writes it, and it ends with a release store. Others treat the entry as a miss meanwhile, and
 *     drop what they wanted to store.
 * C2. A reader loads the sequence (acquire), copies, fences (acquire) and loads it again, and uses
 *     nothing before that. The writer fences (release) after making it odd, so a reader that saw
 *     any new byte sees a new sequence.
 * C3. An entry for a registered function names its record, and holds only while that has the same
 *     id and start. So removing or moving a function invalidates its entries without visiting them.
 *     Records are never unmapped (jitinfo/record.h R1). An entry for a module that may be unloaded
 *     holds only while a module with the same identity is loaded, which each walk checks once.
 * C4. An entry holds only in the epoch that its writer read before it looked the code up. A flush
 *     starts a new epoch.
 * C5. The key confirms that an entry is the one wanted, wherever it was found. So the table can
 *     grow, and a hint can be stale or torn, with no ordering at all.
 *
 * Tests: tests/unwind/cache_test.c. */
#ifndef JU_UNWIND_CACHE_H
#define JU_UNWIND_CACHE_H

#include "base/hash.h"
#include "jitinfo/record.h"
#include "unwind/rule.h"

#include <stdalign.h>
#include <string.h>

/* The record of code that is not a registered function of this process. Its id and start are 0. */
extern JU_HIDDEN const ju_record ju_no_record;

/* A module's identity has this bit, which no function's id has. */
#define JU_MODULE_IDENTITY ((uint64_t)1 << 63)

/* A rule, and whose code it is for (C3). */
typedef struct ju_cached_rule {
    const ju_record *record;
    uint64_t identity; /* a function's id, an unloadable module's identity, or 0 */
    ju_step_rule rule;
} ju_cached_rule;

/* All that a backtrace needs, in one cache line. */
typedef struct ju_cache_entry {
    alignas(64) _Atomic uint32_t sequence;
    _Atomic uint32_t epoch;
    _Atomic uint64_t key; /* the instruction's address plus one, as a return address is */
    ju_cached_rule code;
    uint32_t record_start; /* the low bits; a move that keeps them flushes the cache */
    /* A caller that a walk has met, and its entry's offset. Following this lets the processor run
     * ahead of the loads from the stack. It changes only a few times, so that threads do not fight
     * over the cache line. */
    _Atomic uint32_t hinted_key;
    _Atomic uint32_t hinted_offset;
    _Atomic uint16_t hint_changes;
    _Atomic uint16_t shortenings_left; /* how often it may still displace another's short rule */
} ju_cache_entry;

/* The rest of an entry, which only a walk that follows every register reads. */
typedef struct ju_cache_extension {
    alignas(64) ju_full_rule full;
    ju_handler_data handlers;
} ju_cache_extension;

/* Only a part of the entries is in use at first, which spares a short-lived process the page
 * faults. That part grows as it gets crowded. */
typedef struct ju_rule_cache {
    ju_cache_entry *entries;
    ju_cache_extension *extensions; /* one for each entry */
    uint32_t capacity; /* a power of two, from JU_FIRST_CACHE_SIZE to JU_LARGEST_CACHE_SIZE */
    _Atomic uint32_t offset_mask;
    _Atomic uint32_t epoch;
    alignas(64) _Atomic uint32_t collisions; /* since it last grew */
} ju_rule_cache;

enum { JU_FIRST_CACHE_SIZE = 64, JU_LARGEST_CACHE_SIZE = 1 << 16 };

/* The entries must be zero. */
#define JU_RULE_CACHE(entries_, extensions_, capacity_)                                            \
    {.entries = (entries_),                                                                        \
     .extensions = (extensions_),                                                                  \
     .capacity = (capacity_),                                                                      \
     .offset_mask = (JU_FIRST_CACHE_SIZE - 1) * sizeof(ju_cache_entry),                            \
     .epoch = 1}

extern JU_HIDDEN ju_rule_cache ju_local_cache;

/* Touches the first pages of that cache, on which a walk would otherwise fault twice. */
void ju_prepare_local_cache(void);

static inline uint32_t ju_cache_epoch(const ju_rule_cache *cache) {
    return JU_ACQUIRE(cache->epoch);
}

/* Epochs are odd, so none is that of an entry that was never written. */
static inline void ju_cache_flush(ju_rule_cache *cache) {
    atomic_fetch_add(&cache->epoch, 2);
}

JU_INLINE ju_cache_entry *ju_entry_at(ju_cache_entry *entries, size_t offset) {
    return (ju_cache_entry *)(void *)((char *)entries + offset);
}

/* A key has two slots, so that a few keys that share one do not keep evicting each other. */
JU_INLINE ju_cache_entry *ju_cache_slot(const ju_rule_cache *cache, uint64_t key, bool second) {
    uint64_t hash = key * JU_HASH_FACTOR;
    return ju_entry_at(cache->entries,
                       (size_t)(hash >> (second ? 26 : 42)) & JU_LOAD(cache->offset_mask));
}

/* The entry that has the key, if any has. */
JU_INLINE ju_cache_entry *ju_cache_candidate(const ju_rule_cache *cache, uint64_t key) {
    ju_cache_entry *entry = ju_cache_slot(cache, key, false);
    return JU_LIKELY(JU_LOAD(entry->key) == key) ? entry : ju_cache_slot(cache, key, true);
}

/* The same for the caller of the frame whose entry is `callee`. */
JU_INLINE ju_cache_entry *ju_caller_candidate(const ju_rule_cache *cache, ju_cache_entry *callee,
                                              uint64_t key) {
    enum { MOST_HINT_CHANGES = 8 };
    if (JU_LOAD(callee->hinted_key) == (uint32_t)key) {
        ju_cache_entry *hinted = ju_entry_at(cache->entries, JU_LOAD(callee->hinted_offset));
        if (JU_LIKELY(JU_LOAD(hinted->key) == key))
            return hinted;
    }
    ju_cache_entry *entry = ju_cache_candidate(cache, key);
    if (JU_UNLIKELY(JU_LOAD(callee->hint_changes) < MOST_HINT_CHANGES) &&
        JU_LOAD(entry->key) == key) {
        JU_STORE(callee->hint_changes, (uint16_t)(JU_LOAD(callee->hint_changes) + 1));
        JU_STORE(callee->hinted_key, (uint32_t)key);
        JU_STORE(callee->hinted_offset, (uint32_t)((char *)entry - (char *)cache->entries));
    }
    return entry;
}

JU_INLINE ju_cache_extension *ju_extension_of(const ju_rule_cache *cache,
                                              const ju_cache_entry *entry) {
    return &cache->extensions[entry - cache->entries];
}

/* The identities of the unloadable modules that a walk has last found to be loaded, or 0. Two are
 * enough for a plug-in and the C++ runtime that came with it. */
typedef struct ju_loaded_modules {
    uint64_t identities[2];
} ju_loaded_modules;

/* Whether the module at `address` has this identity. If so, that joins `loaded`. */
bool ju_confirm_module(ju_loaded_modules *loaded, uint64_t address, uint64_t identity);

/* Each piece is small enough to be copied inline. A call of memcpy would be slower, and sanitizers
 * would see the race that the sequence lock allows. */
JU_INLINE void ju_copy_full_rule(ju_full_rule *to, const ju_full_rule *from, unsigned save_count) {
    enum { USUAL_SAVES = 6 };
    memcpy(to, from, offsetof(ju_full_rule, saves[USUAL_SAVES]));
    if (JU_UNLIKELY(save_count > USUAL_SAVES))
        memcpy(&to->saves[USUAL_SAVES], &from->saves[USUAL_SAVES],
               (JU_MOST_SAVES - USUAL_SAVES) * sizeof *to->saves);
}

/* Copies an entry that is for `key` and still holds. `full` and `handlers` may be NULL. The caller
 * is JU_UNCHECKED_READS. */
JU_INLINE bool ju_cache_read(const ju_rule_cache *cache, const ju_cache_entry *entry, uint64_t key,
                             uint32_t epoch, ju_loaded_modules *loaded, ju_cached_rule *code,
                             ju_full_rule *full, ju_handler_data *handlers) {
    /* If the sequence was odd, it will never have this value again. */
    uint32_t sequence = JU_ACQUIRE(entry->sequence) & ~1U;
    if (JU_UNLIKELY(JU_LOAD(entry->key) != key || JU_LOAD(entry->epoch) != epoch))
        return false;
    const ju_record *record = entry->code.record;
    uint64_t identity = entry->code.identity;
    uint32_t start = entry->record_start;
    *code = (ju_cached_rule){record, identity, entry->code.rule};
    const ju_cache_extension *extension = ju_extension_of(cache, entry);
    if (full)
        ju_copy_full_rule(full, &extension->full, code->rule.save_count);
    if (handlers)
        *handlers = extension->handlers;
    JU_FENCE(memory_order_acquire);
    if (JU_UNLIKELY(JU_LOAD(entry->sequence) != sequence))
        return false;
    uint64_t id = JU_ACQUIRE(record->id);
    if (JU_LIKELY(id == identity))
        return JU_LIKELY((uint32_t)JU_LOAD(record->start) == start);
    return identity == loaded->identities[0] || identity == loaded->identities[1] ||
           ju_is_member_id(id, identity) ||
           ((identity & JU_MODULE_IDENTITY) && ju_confirm_module(loaded, key - 1, identity));
}

void ju_cache_put(ju_rule_cache *cache, uint64_t key, uint32_t epoch, const ju_cached_rule *code,
                  const ju_full_rule *full, const ju_handler_data *handlers);

#endif
