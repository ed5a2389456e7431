/* The code-range table: a radix tree on address bits whose readers take no lock and write nothing.
 *
 * A slot stands for an aligned cell of 2^shift bytes. It is empty, or holds the only record that
 * meets the cell, or a node that divides the cell, or (from a page down) a bucket of up to sixteen
 * records. So a huge range stops high in the tree, and a lone one needs no nodes.
 *
 * T1. Nodes and buckets are type-stable, like records: a freed one is only ever reused as the same
 *     kind, and its slots and lanes only ever hold what their tags say. A reader that is anywhere,
 *     however late, reads something well formed, and its shift only falls.
 * T2. The tree is only a hint for hits: the record says whether it covers an address (record.h R4).
 *     That is why `shortcuts` needs no tags and may be stale.
 * T3. A node or bucket is filled before one store (release) links it. A lane's record and first key
 *     are stored before its end key (release), and lanes never move. So while a reader's path stays
 *     linked, it finds every record that stays registered.
 * T4. `recycled` changes after a node or bucket is unlinked and before it is changed (release
 * fence). A reader trusts a miss only if `recycled` is the same before (acquire) and after (acquire
 *     fence). It retries only when a writer has finished such a step, never while one is in it, so
 *     it can interrupt a writer on its own thread.
 *
 * Tests: tests/jitinfo. */
#ifndef JU_JITINFO_TABLE_H
#define JU_JITINFO_TABLE_H

#include "arch/lanes.h"
#include "jitinfo/record.h"

enum {
    JU_PAGE_SHIFT = 11,
    JU_PAGE_MASK = (1 << JU_PAGE_SHIFT) - 1,
    JU_DIRECTORY_BITS = 10, /* a node above a page */
    JU_SPLIT_BITS = 2,      /* a node in place of a full bucket; 8 bytes cannot fill one */
    JU_REGION_SHIFT = JU_PAGE_SHIFT + JU_DIRECTORY_BITS,
    JU_ROOT_SHIFT = sizeof(uintptr_t) == 8 ? 61 : 31,
    JU_SHORTCUTS = sizeof(uintptr_t) == 8 ? 1 << 15 : 1 << 11
};

/* The low bits of a slot. 0 is an empty one. */
enum { JU_SLOT_RECORD = 1, JU_SLOT_BUCKET, JU_SLOT_SPLIT, JU_SLOT_DIRECTORY, JU_SLOT_TAGS = 7 };

typedef struct ju_node {
    /* Writers only. */
    alignas(8) struct ju_node *next_free;
    uint32_t used;
    uint32_t is_blank; /* its slots have never been set */
    atomic_uintptr_t slots[];
} ju_node;

/* Its keys are offsets in the page, cut to the cell. */
typedef struct ju_bucket {
    alignas(64) ju_lanes lanes;
    _Atomic(ju_record *) records[JU_LANES];
} ju_bucket;

typedef struct ju_range_table {
    atomic_uintptr_t roots[8]; /* cells of JU_ROOT_SHIFT */
    alignas(64) _Atomic uint64_t recycled;
    /* The directory of pages last written for a region, by the region's low bits. */
    alignas(64) _Atomic(ju_node *) shortcuts[JU_SHORTCUTS];
} ju_range_table;

extern JU_HIDDEN ju_range_table ju_table;

JU_INLINE unsigned ju_slot_tag(uintptr_t slot) {
    return slot & JU_SLOT_TAGS;
}

JU_INLINE void *ju_slot_target(uintptr_t slot, unsigned tag) {
    return ju_pointer(slot - tag);
}

JU_INLINE unsigned ju_node_bits(unsigned tag) {
    return tag == JU_SLOT_SPLIT ? JU_SPLIT_BITS : JU_DIRECTORY_BITS;
}

/* Follows the nodes under `slot` to the empty slot, record or bucket for `address`. */
JU_INLINE uintptr_t ju_descend(uintptr_t slot, unsigned shift, uintptr_t address) {
    for (unsigned tag; (tag = ju_slot_tag(slot)) >= JU_SLOT_SPLIT;) {
        unsigned bits = ju_node_bits(tag);
        if (shift < bits)
            return 0; /* the node has been reused at another depth */
        shift -= bits;
        const ju_node *node = ju_slot_target(slot, tag);
        slot = JU_ACQUIRE(node->slots[(address >> shift) & ((1U << bits) - 1)]);
    }
    return slot;
}

JU_INLINE unsigned ju_bucket_lanes(const ju_bucket *bucket, uintptr_t low, uintptr_t high) {
    unsigned lanes =
        ju_lanes_meeting(&bucket->lanes, (int)(low & JU_PAGE_MASK), (int)(high & JU_PAGE_MASK));
    JU_FENCE(memory_order_acquire); /* T3 */
    return lanes;
}

/* The fast path: a record that probably covers `address`. NULL proves nothing. */
JU_INLINE const ju_record *ju_table_guess(uintptr_t address) {
    const ju_node *pages =
        JU_ACQUIRE(ju_table.shortcuts[(address >> JU_REGION_SHIFT) % JU_SHORTCUTS]);
    if (JU_UNLIKELY(!pages))
        return NULL;
    uintptr_t slot =
        JU_ACQUIRE(pages->slots[(address >> JU_PAGE_SHIFT) % (1U << JU_DIRECTORY_BITS)]);
    if (JU_UNLIKELY(ju_slot_tag(slot - JU_SLOT_BUCKET))) {
        slot = ju_descend(slot, JU_PAGE_SHIFT, address);
        if (ju_slot_tag(slot) != JU_SLOT_BUCKET)
            return slot ? ju_slot_target(slot, JU_SLOT_RECORD) : NULL;
    }
    const ju_bucket *bucket = ju_slot_target(slot, JU_SLOT_BUCKET);
    unsigned lanes = ju_bucket_lanes(bucket, address, address);
    if (JU_UNLIKELY(!lanes))
        return NULL;
    return JU_ACQUIRE(bucket->records[__builtin_ctz(lanes)]);
}

/* The general path: fills in `function` for the instruction at `address`. */
bool ju_table_find(uintptr_t address, ju_function *function);

/* The lowest record in [low, high] that `accepts` takes. It must check for itself that the record,
 * which may be stale, meets the part of the range that it is given, and report its start. */
typedef bool ju_record_test(void *context, const ju_record *record, uintptr_t low, uintptr_t high,
                            uintptr_t *start);
const ju_record *ju_table_first(uintptr_t low, uintptr_t high, ju_record_test *accepts,
                                void *context);

/* ---- Writers, under the lock. ---- */

/* Sets aside what one insertion can need. False if there is no memory. */
bool ju_table_reserve(void);

/* Also sets aside what this many records can need to be removed and then inserted again, at places
 * that the table holds ranges for after the next insertion. */
bool ju_table_reserve_for_move(size_t records);

/* A record that overlaps the range and is not JU_RECORD_MOVING, or NULL. */
const ju_record *ju_table_overlap(uintptr_t start, size_t size);

/* Only a JU_RECORD_MOVING may be in the way. Either may then be left out of cells that it covers
 * whole, so remove both afterwards. */
void ju_table_insert(ju_record *record);

/* Needs no memory. */
void ju_table_remove(const ju_record *record);

/* Forgets the spare nodes of an empty table, before the pool is released. */
void ju_table_forget(void);

#endif
