/* Step rules by instruction address, for JIT and native code alike. Walkers fill it themselves,
 * from any thread or signal handler, and never wait.
 *
 * C1. An entry is written only by whoever has made its sequence odd (acquire), and is closed by a
 *     release store. Others treat it as a miss meanwhile, and drop what they wanted to store.
 * C2. A reader loads the sequence (acquire), copies, fences (acquire) and loads it again, and uses
 *     nothing before that. The writer fences (release) after opening, so a reader that saw any new
 *     byte sees a new sequence.
 * C3. An entry holds only while `*witness == stamp`. For a JIT function those are its record's id
 *     field and its id, so removal invalidates its entries without visiting them. Records are never
 *     unmapped (record.h R1). For a module that may be unloaded, the walker compares the stamp with
 *     the module's identity instead.
 * C4. An entry holds only in the epoch that its writer read before it looked the code up. A flush
 *     starts a new one; so does moving a function, which keeps its id.
 * C5. Where an entry is, is only ever a guess that its key confirms. So the mask can grow, and a
 *     hint can be stale or torn, with no order at all.
 *
 * Tests: tests/unwind/cache_test.c. */
#ifndef JU_UNWIND_CACHE_H
#define JU_UNWIND_CACHE_H

#include "unwind/rule.h"

#include <stdalign.h>
#include <string.h>

/* What the cache knows about an address. */
typedef struct ju_known_code {
    const _Atomic uint64_t *witness;
    uint64_t stamp;
    ju_step_rule rule;
} ju_known_code;

/* All that a backtrace needs, in one cache line. */
typedef struct ju_cache_entry {
    alignas(64) _Atomic uint32_t sequence;
    _Atomic uint32_t epoch;
    _Atomic uint64_t key; /* the instruction's address plus one, as a return address is */
    ju_known_code code;
    /* A caller that a walk has met, and its place. Following it lets the processor run ahead of the
     * loads from the stack. It changes only a few times, so walkers do not fight over the line. */
    _Atomic uint32_t hinted_key;
    _Atomic uint32_t hinted_place;
    _Atomic uint32_t hint_changes;
} ju_cache_entry;

/* A place is an entry's offset in bytes. Only a part of the entries is in use at first, which
 * spares a short-lived process the page faults, and it grows as it gets crowded. */
typedef struct ju_rule_cache {
    ju_cache_entry *entries;
    ju_full_rule *full_rules; /* one for each entry */
    uint32_t capacity; /* a power of two, from JU_FIRST_CACHE_SIZE to JU_LARGEST_CACHE_SIZE */
    _Atomic uint32_t place_mask;
    _Atomic uint32_t epoch;
    alignas(64) _Atomic uint32_t crowded; /* how often a first place was taken since it last grew */
} ju_rule_cache;

enum { JU_FIRST_CACHE_SIZE = 64, JU_LARGEST_CACHE_SIZE = 1 << 16 };

/* Both arrays must be zero. */
#define JU_RULE_CACHE(entries_, full_rules_, capacity_)                                            \
    {.entries = (entries_),                                                                        \
     .full_rules = (full_rules_),                                                                  \
     .capacity = (capacity_),                                                                      \
     .place_mask = (JU_FIRST_CACHE_SIZE - 1) * sizeof(ju_cache_entry),                             \
     .epoch = 1}

extern JU_HIDDEN ju_rule_cache ju_local_cache;

/* The witness of code that cannot change; its stamp is 0. */
extern JU_HIDDEN const _Atomic uint64_t ju_unchanging;

static inline uint32_t ju_cache_epoch(const ju_rule_cache *cache) {
    return JU_ACQUIRE(cache->epoch);
}

/* Epochs are odd, so none is that of an entry that was never written. */
static inline void ju_cache_flush(ju_rule_cache *cache) {
    atomic_fetch_add(&cache->epoch, 2);
}

JU_INLINE ju_cache_entry *ju_entry_at(ju_cache_entry *entries, size_t place) {
    return (ju_cache_entry *)(void *)((char *)entries + place);
}

/* A key has two places, so that a few that share one do not keep evicting each other. */
JU_INLINE ju_cache_entry *ju_cache_place(const ju_rule_cache *cache, uint64_t key, bool second) {
    uint64_t hash = key * UINT64_C(0x9e3779b97f4a7c15);
    return ju_entry_at(cache->entries,
                       (size_t)(hash >> (second ? 26 : 42)) & JU_LOAD(cache->place_mask));
}

JU_INLINE ju_cache_entry *ju_cache_guess(const ju_rule_cache *cache, uint64_t key) {
    ju_cache_entry *entry = ju_cache_place(cache, key, false);
    return JU_LIKELY(JU_LOAD(entry->key) == key) ? entry : ju_cache_place(cache, key, true);
}

/* The same for the caller of the frame that `callee` is the entry of. */
JU_INLINE ju_cache_entry *ju_cache_guess_caller(const ju_rule_cache *cache, ju_cache_entry *callee,
                                                uint64_t key) {
    enum { MOST_HINT_CHANGES = 8 };
    if (JU_LOAD(callee->hinted_key) == (uint32_t)key) {
        ju_cache_entry *hinted = ju_entry_at(cache->entries, JU_LOAD(callee->hinted_place));
        if (JU_LIKELY(JU_LOAD(hinted->key) == key))
            return hinted;
    }
    ju_cache_entry *entry = ju_cache_guess(cache, key);
    if (JU_UNLIKELY(JU_LOAD(callee->hint_changes) < MOST_HINT_CHANGES) &&
        JU_LOAD(entry->key) == key) {
        JU_STORE(callee->hint_changes, JU_LOAD(callee->hint_changes) + 1);
        JU_STORE(callee->hinted_key, (uint32_t)key);
        JU_STORE(callee->hinted_place, (uint32_t)((char *)entry - (char *)cache->entries));
    }
    return entry;
}

JU_INLINE ju_full_rule *ju_full_rule_of(const ju_rule_cache *cache, const ju_cache_entry *entry) {
    return &cache->full_rules[entry - cache->entries];
}

/* Copies an entry that is for `key`, and `full` unless that is NULL. The witness is the caller's to
 * check, and the caller is JU_UNCHECKED_READS. */
JU_INLINE bool ju_cache_read(const ju_rule_cache *cache, const ju_cache_entry *entry, uint64_t key,
                             uint32_t epoch, ju_known_code *code, ju_full_rule *full) {
    enum { USUAL_SAVES = 6 };
    uint32_t sequence =
        JU_ACQUIRE(entry->sequence) & ~1U; /* if it was open, it can never be this again */
    if (JU_UNLIKELY(JU_LOAD(entry->key) != key || JU_LOAD(entry->epoch) != epoch))
        return false;
    *code = entry->code;
    if (full) {
        const ju_full_rule *stored = ju_full_rule_of(cache, entry);
        memcpy(full, stored, offsetof(ju_full_rule, saves[USUAL_SAVES]));
        if (JU_UNLIKELY(code->rule.save_count > USUAL_SAVES))
            *full = *stored;
    }
    JU_FENCE(memory_order_acquire);
    return JU_LIKELY(JU_LOAD(entry->sequence) == sequence);
}

void ju_cache_put(ju_rule_cache *cache, uint64_t key, uint32_t epoch, const ju_known_code *code,
                  const ju_full_rule *full);

#endif
