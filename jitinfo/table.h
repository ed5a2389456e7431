/* The table of code ranges: a radix tree on address bits, which leads from an address to a record.
 * Its readers take no lock and write nothing.
 *
 * Each slot of the tree stands for a "cell", an aligned range of 2^shift bytes. A slot is empty, or
 * holds the only record that meets its cell, or a node that divides the cell into smaller ones, or
 * (for a cell no larger than a page) a bucket. So a huge range stops high in the tree, and a lone
 * one needs no nodes. A bucket has sixteen "lanes", which are compared all at once. Each holds a
 * record and two one-byte keys, which say roughly where in the cell the record begins and ends.
 *
 * T1. Like records, a freed node or bucket is only ever reused as the same kind, and its slots and
 *     lanes only ever hold what their tags say. So however long a reader has been delayed, what it
 *     reads is well formed, and its descent ends because each step lowers its shift.
 * T2. A record that the tree leads to is only a candidate: the record itself says whether it covers
 *     an address (record.h R4). That is why `shortcuts` may be stale or belong to another region,
 *     and why neighbours may share a key.
 * T3. A node or bucket is filled before one store (release) links it. A lane's record is stored
 *     before its keys (release), and lanes never move. So while a reader's path stays linked, it
 *     finds every record that stays registered.
 * T4. `recycled` changes after a node or bucket is unlinked and before it is changed (release
 *     fence). A reader trusts a miss only if `recycled` is the same before (acquire) and after
 *     (acquire fence). It retries only when a writer has finished such a step, never while one is
 *     in it, so it can interrupt a writer on its own thread.
 * T5. A record that is giving way to several others is `lifted` before it leaves the tree (release
 *     fence), and readers that miss in the tree (acquire fence) try it. `recycled` changes after
 *     the others are in and before it stops being lifted.
 *
 * tests/jitinfo checks these rules. */
#ifndef JU_JITINFO_TABLE_H
#define JU_JITINFO_TABLE_H

#include "arch/lanes.h"
#include "jitinfo/record.h"

enum {
    JU_PAGE_SHIFT = 11,

    JU_DIRECTORY_BITS = 10, /* the address bits of a directory, which is a node above the pages */
    JU_SPLIT_BITS = 2,      /* those of a split, which is a node that replaces a full bucket */
    JU_REGION_SHIFT = JU_PAGE_SHIFT + JU_DIRECTORY_BITS,
    JU_ROOT_SHIFT = sizeof(uintptr_t) == 8 ? 61 : 31,
    JU_SHORTCUTS = sizeof(uintptr_t) == 8 ? 1 << 15 : 1 << 11
};

enum { JU_HINT_SHIFT = 10, JU_HINTS = 1 << 19 };

/* The low bits of a slot, under an address or a record's index. 0 is an empty slot. */
enum { JU_SLOT_RECORD = 1, JU_SLOT_BUCKET, JU_SLOT_SPLIT, JU_SLOT_DIRECTORY, JU_SLOT_TAG_BITS = 3 };

typedef struct ju_node {
    /* Writers only. */
    alignas(8) struct ju_node *next_free;
    uintptr_t region; /* for a directory of pages in use, its region's number plus one; else 0 */
    uint32_t used;
    uint32_t is_blank; /* its slots have never been set */
    atomic_uintptr_t slots[];
} ju_node;

/* Low lanes are taken first, so that most lookups read only the first cache line. */
typedef struct ju_bucket {
    alignas(64) ju_lanes lanes;
    _Atomic uint32_t records[JU_LANES];
    struct ju_bucket *next_free; /* writers only */
} ju_bucket;

typedef struct ju_range_table {
    /* A region is the cell of one directory of pages. This leads from the low bits of a region's
     * number to the slots of the last such directory that was written, so that most lookups skip
     * the upper levels. */
    _Atomic(atomic_uintptr_t *) shortcuts[JU_SHORTCUTS];
    /* UINTPTR_MAX while lookups should use the hints, and else 0. So the comparison that finds a
     * missing shortcut also tests this, and lookups in a small table pay almost nothing. */
    atomic_uintptr_t hint_bound;
    /* For each stretch of 2^JU_HINT_SHIFT bytes, the index of the last record that begins
     * below it. Distant stretches share a hint, and removal leaves it. See ju_prefetch_record. */
    alignas(64) _Atomic uint32_t hints[JU_HINTS + 1];
    alignas(64) atomic_uintptr_t roots[8]; /* cells of JU_ROOT_SHIFT */
    alignas(64) _Atomic uint64_t recycled;
    _Atomic uint32_t lifted; /* a record's index, or 0 */
} ju_range_table;

extern JU_HIDDEN ju_range_table ju_table;

JU_INLINE unsigned ju_slot_tag(uintptr_t slot) {
    return slot % (1U << JU_SLOT_TAG_BITS);
}

JU_INLINE void *ju_slot_target(uintptr_t slot, unsigned tag) {
    return ju_pointer(slot - tag);
}

JU_INLINE unsigned ju_node_bits(unsigned tag) {
    return tag == JU_SLOT_SPLIT ? JU_SPLIT_BITS : JU_DIRECTORY_BITS;
}

JU_INLINE uint32_t ju_slot_index(uintptr_t slot) {
    return (uint32_t)(slot >> JU_SLOT_TAG_BITS);
}

/* A large function has long runs of equal slots, which are tested a group at a time. */
enum { JU_SLOT_GROUP = 8 };

JU_INLINE bool ju_slots_hold(const atomic_uintptr_t *group, uintptr_t value) {
    uintptr_t differences = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < JU_SLOT_GROUP; i++)
        differences |= JU_LOAD(group[i]) ^ value;
    return !differences;
}

/* Which of 256 equal parts of its cell an address is in; in a small cell, its low byte. */
JU_INLINE uint8_t ju_lane_key(uintptr_t address, unsigned shift) {
    return (uint8_t)(address >> (shift > 8 ? shift - 8 : 0));
}

/* Follows the nodes under `slot` to the empty slot, record or bucket for `address`. */
JU_INLINE uintptr_t ju_descend(uintptr_t slot, unsigned *shift, uintptr_t address) {
    for (unsigned tag; (tag = ju_slot_tag(slot)) >= JU_SLOT_SPLIT;) {
        unsigned bits = ju_node_bits(tag);
        if (*shift < bits)
            return 0; /* the node has been reused at another depth */
        *shift -= bits;
        const ju_node *node = ju_slot_target(slot, tag);
        slot = JU_ACQUIRE(node->slots[(address >> *shift) & ((1U << bits) - 1)]);
    }
    return slot;
}

JU_INLINE unsigned ju_bucket_lanes(const ju_bucket *bucket, uint8_t low, uint8_t high) {
    unsigned lanes = ju_lanes_meeting(&bucket->lanes, low, high);
    JU_FENCE(memory_order_acquire); /* T3 */
    return lanes;
}

JU_INLINE const ju_record *ju_lane_record(const ju_bucket *bucket, size_t lane) {
    return ju_used_record(JU_ACQUIRE(*(bucket->records + lane)));
}

JU_INLINE _Atomic(atomic_uintptr_t *) *ju_shortcut_for(uintptr_t address) {
    return &ju_table.shortcuts[(address >> JU_REGION_SHIFT) % JU_SHORTCUTS];
}

/* Most JITs register functions in the order of their addresses, so a record's index can be
 * estimated from the hints on both sides of an address. Fetching that record now lets its cache
 * miss overlap the bucket's. A wrong estimate is only a wasted fetch. */
JU_INLINE void ju_prefetch_record(uintptr_t address) {
    const _Atomic uint32_t *hints = &ju_table.hints[(address >> JU_HINT_SHIFT) % JU_HINTS];
    uint32_t low = JU_ACQUIRE(hints[0]);
    uint32_t further = (JU_LOAD(hints[1]) - low) * (uint32_t)(address % (1 << JU_HINT_SHIFT));
    uintptr_t record =
        (uintptr_t)ju_used_record(low) + (further >> JU_HINT_SHIFT) * sizeof(ju_record);
    __builtin_prefetch(ju_pointer(record));
    __builtin_prefetch(ju_pointer(record + sizeof(ju_record)));
}

/* The fast path: finds a record that probably covers `address`. After a failure, there may still be
 * one. */
JU_INLINE bool ju_table_guess(uintptr_t address, const ju_record **record) {
    const atomic_uintptr_t *pages = JU_ACQUIRE(*ju_shortcut_for(address));
    if (JU_UNLIKELY((uintptr_t)pages <= JU_ACQUIRE(ju_table.hint_bound))) {
        if (!pages)
            return false;
        ju_prefetch_record(address);
    }
    uintptr_t slot = JU_ACQUIRE(pages[(address >> JU_PAGE_SHIFT) % (1U << JU_DIRECTORY_BITS)]);
    uint8_t key = ju_lane_key(address, JU_PAGE_SHIFT);
    for (unsigned shift = JU_PAGE_SHIFT; JU_UNLIKELY(ju_slot_tag(slot - JU_SLOT_BUCKET));) {
        if (ju_slot_tag(slot) == JU_SLOT_RECORD) {
            *record = ju_used_record(ju_slot_index(slot));
            return true;
        }
        if (ju_slot_tag(slot) != JU_SLOT_SPLIT || shift < JU_SPLIT_BITS)
            return false;
        shift -= JU_SPLIT_BITS;
        const ju_node *split = ju_slot_target(slot, JU_SLOT_SPLIT);
        slot = JU_ACQUIRE(split->slots[(address >> shift) % (1U << JU_SPLIT_BITS)]);
        key = ju_lane_key(address, shift);
    }
    const ju_bucket *bucket = ju_slot_target(slot, JU_SLOT_BUCKET);
    uint64_t lanes = ju_bucket_lanes(bucket, key, key);
    if (JU_UNLIKELY(!lanes))
        return false;
    *record = ju_lane_record(bucket, (size_t)__builtin_ctzll(lanes));
    return true;
}

/* The general path: fills in `function` for the instruction at `address`. */
bool ju_table_find(uintptr_t address, ju_function *function);

/* Finds the lowest record in [low, high] that `accepts` returns true for. The record may be stale,
 * so `accepts` must check that it meets the part of the range that it is given, and report its
 * start. */
typedef bool ju_record_test(void *context, const ju_record *record, uintptr_t low, uintptr_t high,
                            uintptr_t *start);
const ju_record *ju_table_first(uintptr_t low, uintptr_t high, ju_record_test *accepts,
                                void *context);

/* ---- Writers, under the lock. ---- */

/* The directory of pages that holds all of [low, high], if a shortcut leads to it; else NULL. */
static inline ju_node *ju_pages_holding(uintptr_t low, uintptr_t high) {
    uintptr_t slots = (uintptr_t)JU_LOAD(*ju_shortcut_for(low));
    ju_node *pages = slots ? ju_pointer(slots - offsetof(ju_node, slots)) : NULL;
    bool holds = pages && pages->region == (low >> JU_REGION_SHIFT) + 1 &&
                 !((low ^ high) >> JU_REGION_SHIFT);
    return holds ? pages : NULL;
}

/* Sets aside what so many insertions can need. False if there is no memory. */
bool ju_table_reserve(size_t insertions);

/* The same for one, and also enough to remove this many records and insert them again. Their new
 * places must be ones that the table has ranges at after the next insertion. */
bool ju_table_reserve_for_move(size_t records);

/* A record that overlaps the range and is not JU_RECORD_MOVING, or NULL. */
const ju_record *ju_table_overlap(uintptr_t start, size_t size);

/* For going through the records in [start, end): the lowest, or the next after `previous`. */
static inline const ju_record *ju_table_next(const ju_record *previous, uintptr_t start,
                                             uintptr_t end) {
    if (previous)
        start = ju_record_end(previous);
    return start < end ? ju_table_overlap(start, end - start) : NULL;
}

/* The record may overlap only one that is JU_RECORD_MOVING. If it does, either of the two may be
 * missing from cells that it covers whole, so remove both afterwards. */
void ju_table_insert(uint32_t index);

/* The record's size has just been raised from `old_size`, over addresses that were free. Readers
 * find its older part throughout. ju_table_reserve has been called. */
void ju_table_grow(uint32_t index, size_t old_size);

/* Needs no memory. */
void ju_table_remove(uint32_t index);

/* Gives one record's place to another with the same range. Both are live, so a reader finds one or
 * the other, and the old one may die afterwards (T4). Needs no memory. */
void ju_table_replace(uint32_t old_index, uint32_t new_index);

/* Takes a record out of the tree, so that others can be inserted in its range, while readers still
 * find it (T5). Afterwards it is either dropped, or put back, which is an insertion. Both are
 * harmless if no record is lifted. */
void ju_table_lift(uint32_t index);
void ju_table_drop_lifted(void);
void ju_table_put_back_lifted(void);

/* Forgets the spare nodes of an empty table, before the pool is released. */
void ju_table_forget(void);

#endif
