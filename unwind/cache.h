/* Step rules by instruction address, for JIT and native code alike. Walkers fill it themselves,
 * from any thread or signal handler, and never wait.
 *
 * C1. An entry is written only by whoever has made its sequence odd (acquire), and is closed by a
 *     release store. Others treat it as a miss meanwhile, and drop what they wanted to store.
 * C2. A reader loads the sequence (acquire), copies, fences (acquire) and loads it again. The
 * writer fences (release) after opening, so a reader that saw any new word sees a new sequence. C3.
 * An entry holds only while `*witness == stamp`. For a JIT function those are its record's id field
 * and its id, so removal invalidates its entries without visiting them. Records are never unmapped
 * (record.h R1). For a module that may be unloaded, the walker compares the stamp with the module's
 * identity instead. C4. An entry holds only in the epoch that its writer read before it looked the
 * code up. A flush starts a new one; so does moving a function, which keeps its id.
 *
 * Tests: tests/unwind. */
#ifndef JU_UNWIND_CACHE_H
#define JU_UNWIND_CACHE_H

#include "unwind/rule.h"

#include <stdalign.h>
#include <string.h>

enum { JU_CACHE_BITS = 13, JU_CACHE_ENTRIES = 1 << JU_CACHE_BITS };

/* What the cache knows about an address. */
typedef struct ju_known_code {
    const _Atomic uint64_t *witness;
    uint64_t stamp;
    ju_step_rule rule;
} ju_known_code;

typedef struct ju_cache_entry {
    alignas(64) _Atomic uint32_t sequence;
    _Atomic uint32_t epoch;
    _Atomic uint64_t address;
    _Atomic(const _Atomic uint64_t *) witness;
    _Atomic uint64_t stamp;
    _Atomic int32_t cfa_offset;
    _Atomic int32_t return_offset;
    _Atomic int32_t fp_offset;
    _Atomic uint8_t cfa_register;
    _Atomic uint8_t save_count;
    _Atomic uint16_t flags;
    _Atomic int32_t saves[JU_MOST_SAVES];
} ju_cache_entry;

/* Zero is a valid empty one: entries are stamped with the epoch plus one. */
typedef struct ju_rule_cache {
    ju_cache_entry entries[JU_CACHE_ENTRIES];
    _Atomic uint32_t epoch;
} ju_rule_cache;

extern JU_HIDDEN ju_rule_cache ju_local_cache;

/* The witness of code that cannot change; its stamp is 0. */
extern JU_HIDDEN const _Atomic uint64_t ju_unchanging;

static inline uint32_t ju_cache_epoch(const ju_rule_cache *cache) {
    return JU_ACQUIRE(cache->epoch) + 1;
}

static inline void ju_cache_flush(ju_rule_cache *cache) {
    atomic_fetch_add(&cache->epoch, 1);
}

/* An address has two places. The first is quick to compute, since a backtrace waits for it at every
 * frame; the second parts the addresses that the first puts together. */
JU_INLINE ju_cache_entry *ju_cache_place(ju_rule_cache *cache, uint64_t address, bool second) {
    size_t index = second ? (size_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - JU_CACHE_BITS))
                          : (size_t)(address ^ address >> 11) % JU_CACHE_ENTRIES;
    return &cache->entries[index];
}

/* The entry for `address` with the sequence to check afterwards, or NULL. */
JU_INLINE const ju_cache_entry *ju_cache_open(ju_rule_cache *cache, uint64_t address,
                                              uint32_t epoch, uint32_t *sequence) {
    const ju_cache_entry *entry = ju_cache_place(cache, address, false);
    *sequence = JU_ACQUIRE(entry->sequence) & ~1U;
    if (JU_UNLIKELY(JU_LOAD(entry->address) != address)) {
        entry = ju_cache_place(cache, address, true);
        *sequence = JU_ACQUIRE(entry->sequence) & ~1U;
        if (JU_LOAD(entry->address) != address)
            return NULL;
    }
    return JU_LIKELY(JU_LOAD(entry->epoch) == epoch) ? entry : NULL;
}

/* C2. An entry that was open when it was first read fails too: its sequence only rises. */
JU_INLINE bool ju_cache_close(const ju_cache_entry *entry, uint32_t sequence) {
    JU_FENCE(memory_order_acquire);
    return JU_LOAD(entry->sequence) == sequence;
}

/* The witness is the caller's to check. */
JU_INLINE bool ju_cache_get(ju_rule_cache *cache, uint64_t address, uint32_t epoch,
                            ju_known_code *code) {
    uint32_t sequence;
    const ju_cache_entry *entry = ju_cache_open(cache, address, epoch, &sequence);
    if (JU_UNLIKELY(!entry))
        return false;
    ju_step_rule *rule = &code->rule;
    code->witness = JU_LOAD(entry->witness);
    code->stamp = JU_LOAD(entry->stamp);
    rule->cfa_offset = JU_LOAD(entry->cfa_offset);
    rule->return_offset = JU_LOAD(entry->return_offset);
    rule->cfa_register = JU_LOAD(entry->cfa_register);
    rule->flags = JU_LOAD(entry->flags);
    unsigned count = rule->save_count = JU_LOAD(entry->save_count);
    for (unsigned i = 0; i < count; i++)
        rule->saves[i] = JU_LOAD(entry->saves[i]);
    return ju_cache_close(entry, sequence);
}

void ju_cache_put(ju_rule_cache *cache, uint64_t address, uint32_t epoch,
                  const ju_known_code *code);

#endif
