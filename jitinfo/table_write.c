/* Changing the table, in the orders that table.h promises its readers. */
#include "jitinfo/table.h"

#include "base/pool.h"

#include <string.h>

/* An insertion makes nodes only on the paths to its two ends. Each can need a directory at every
 * level, and can split a bucket at every level below, into four. */
enum {
    DIRECTORY_LEVELS = (JU_ROOT_SHIFT - JU_PAGE_SHIFT) / JU_DIRECTORY_BITS,
    SPLIT_LEVELS = (JU_PAGE_SHIFT - 3) / JU_SPLIT_BITS,
    SPARE_DIRECTORIES = 2 * DIRECTORY_LEVELS,
    SPARE_SPLITS = 2 * SPLIT_LEVELS,
    SPARE_BUCKETS = 2 * (1 + (SPLIT_LEVELS << JU_SPLIT_BITS))
};

static struct {
    struct spare_nodes {
        ju_node *first;
        size_t count;
        size_t in_use;
    } splits, directories;
    ju_bucket *first_bucket;
    size_t bucket_count;
} spare;

static struct spare_nodes *spare_nodes_for(unsigned tag) {
    return tag == JU_SLOT_SPLIT ? &spare.splits : &spare.directories;
}

static size_t node_size(unsigned tag) {
    return sizeof(ju_node) + (sizeof(atomic_uintptr_t) << ju_node_bits(tag));
}

static void push_spare_node(ju_node *node, unsigned tag) {
    struct spare_nodes *nodes = spare_nodes_for(tag);
    node->next_free = nodes->first;
    nodes->first = node;
    nodes->count++;
}

static ju_node *take_spare_node(unsigned tag) {
    struct spare_nodes *nodes = spare_nodes_for(tag);
    ju_node *node = nodes->first;
    nodes->first = node->next_free;
    nodes->count--;
    nodes->in_use++;
    /* Not done when it was carved, so that a spare one costs no resident memory. */
    if (node->is_blank)
        memset(node, 0, node_size(tag));
    ju_pool_account((ptrdiff_t)node_size(tag));
    return node;
}

/* A free bucket's link goes in its first keys, which mean nothing while its end keys are 0. */
enum { LINK_KEYS = sizeof(uintptr_t) / sizeof(int16_t) };

static void push_spare_bucket(ju_bucket *bucket) {
    for (unsigned i = 0; i < LINK_KEYS; i++)
        JU_STORE(bucket->lanes.first[i], (int16_t)((uintptr_t)spare.first_bucket >> 16 * i));
    spare.first_bucket = bucket;
    spare.bucket_count++;
}

static ju_bucket *take_spare_bucket(void) {
    ju_bucket *bucket = spare.first_bucket;
    uintptr_t link = 0;
    for (unsigned i = 0; i < LINK_KEYS; i++)
        link |= (uintptr_t)(uint16_t)JU_LOAD(bucket->lanes.first[i]) << 16 * i;
    spare.first_bucket = ju_pointer(link);
    spare.bucket_count--;
    ju_pool_account(sizeof *bucket);
    return bucket;
}

static bool reserve_nodes(unsigned tag, size_t count) {
    while (spare_nodes_for(tag)->count < count) {
        ju_node *node = ju_pool_carve(node_size(tag), alignof(ju_node));
        if (!node)
            return false;
        node->is_blank = true;
        push_spare_node(node, tag);
    }
    return true;
}

static bool reserve_buckets(size_t count) {
    while (spare.bucket_count < count) {
        ju_bucket *bucket = ju_pool_carve(sizeof *bucket, alignof(ju_bucket));
        if (!bucket)
            return false;
        push_spare_bucket(memset(bucket, 0, sizeof *bucket));
    }
    return true;
}

bool ju_table_reserve(void) {
    return reserve_buckets(SPARE_BUCKETS) && reserve_nodes(JU_SLOT_SPLIT, SPARE_SPLITS) &&
           reserve_nodes(JU_SLOT_DIRECTORY, SPARE_DIRECTORIES);
}

/* Records that have the cells of a split to themselves need no bucket. Removing them frees the
 * split, and when they come back they share a bucket in its place. A bucket that is about to be
 * split is also held, at each level, beside those that replace it. */
bool ju_table_reserve_for_move(size_t records) {
    size_t splits = spare.splits.in_use + SPARE_SPLITS;
    return reserve_buckets(SPARE_BUCKETS + SPLIT_LEVELS + (splits < records ? splits : records));
}

/* Puts `replacement` in a slot that holds a bucket or an empty node, which becomes spare (T4). */
static void recycle_slot(atomic_uintptr_t *slot, uintptr_t replacement) {
    uintptr_t old = JU_LOAD(*slot);
    unsigned tag = ju_slot_tag(old);
    JU_RELEASE(*slot, replacement);
    JU_RELEASE(ju_table.recycled, JU_LOAD(ju_table.recycled) + 1);
    JU_FENCE(memory_order_release);
    if (tag == JU_SLOT_BUCKET) {
        ju_bucket *bucket = ju_slot_target(old, tag);
        for (unsigned lane = 0; replacement && lane < JU_LANES; lane++)
            JU_STORE(bucket->lanes.end[lane], 0);
        push_spare_bucket(bucket);
        ju_pool_account(-(ptrdiff_t)sizeof *bucket);
    } else {
        push_spare_node(ju_slot_target(old, tag), tag);
        spare_nodes_for(tag)->in_use--;
        ju_pool_account(-(ptrdiff_t)node_size(tag));
    }
}

/* The part of a record that lies in one cell, or in several cells of one node. */
typedef struct record_part {
    uintptr_t low;
    uintptr_t high;
} record_part;

static uintptr_t cell_mask(unsigned shift) {
    return ((uintptr_t)1 << shift) - 1;
}

static record_part whole_record(const ju_record *record) {
    uintptr_t start = JU_LOAD(record->start);
    return (record_part){start, start + JU_LOAD(record->size) - 1};
}

static record_part part_in_cell(record_part part, uintptr_t address, unsigned shift) {
    uintptr_t low = address & ~cell_mask(shift);
    uintptr_t high = address | cell_mask(shift);
    return (record_part){part.low > low ? part.low : low, part.high < high ? part.high : high};
}

static unsigned lanes_in_use(const ju_bucket *bucket) {
    return ju_lanes_meeting(&bucket->lanes, 0, JU_PAGE_MASK);
}

static bool add_lane(ju_bucket *bucket, ju_record *record, record_part part) {
    unsigned lane = (unsigned)__builtin_ctz(~lanes_in_use(bucket));
    if (lane == JU_LANES)
        return false;
    JU_RELEASE(bucket->records[lane], record);
    JU_STORE(bucket->lanes.first[lane], (int16_t)(part.low & JU_PAGE_MASK));
    JU_RELEASE(bucket->lanes.end[lane], (int16_t)((part.high & JU_PAGE_MASK) + 1)); /* T3 */
    return true;
}

static void place_in_cell(atomic_uintptr_t *slot, unsigned shift, ju_record *record,
                          record_part part);

/* `slots` are cells of 2^shift bytes, indexed under `mask`. Returns how many were empty. */
static uint32_t place_in_cells(atomic_uintptr_t *slots, unsigned shift, uintptr_t mask,
                               ju_record *record, record_part part) {
    uint32_t filled = 0;
    for (uintptr_t cell = part.low >> shift; cell <= part.high >> shift; cell++) {
        atomic_uintptr_t *slot = &slots[cell & mask];
        filled += !JU_LOAD(*slot);
        place_in_cell(slot, shift, record, part_in_cell(part, cell << shift, shift));
    }
    return filled;
}

static void place_in_node(ju_node *node, unsigned tag, unsigned shift, ju_record *record,
                          record_part part) {
    unsigned bits = ju_node_bits(tag);
    node->used += place_in_cells(node->slots, shift - bits, cell_mask(bits), record, part);
    if (shift == JU_REGION_SHIFT) {
        _Atomic(ju_node *) *shortcut = &ju_table.shortcuts[(part.low >> shift) % JU_SHORTCUTS];
        if (JU_LOAD(*shortcut) != node)
            JU_RELEASE(*shortcut, node);
    }
}

/* Gives the slot's only record a directory or a bucket, which has room for another. */
static void divide_cell(atomic_uintptr_t *slot, unsigned shift, uintptr_t address) {
    ju_record *only = ju_slot_target(JU_LOAD(*slot), JU_SLOT_RECORD);
    record_part part = part_in_cell(whole_record(only), address, shift);
    if (shift > JU_PAGE_SHIFT) {
        ju_node *node = take_spare_node(JU_SLOT_DIRECTORY);
        place_in_node(node, JU_SLOT_DIRECTORY, shift, only, part);
        JU_RELEASE(*slot, (uintptr_t)node + JU_SLOT_DIRECTORY);
    } else {
        ju_bucket *bucket = take_spare_bucket();
        add_lane(bucket, only, part);
        JU_RELEASE(*slot, (uintptr_t)bucket + JU_SLOT_BUCKET);
    }
}

static void split_bucket(atomic_uintptr_t *slot, unsigned shift, uintptr_t address) {
    const ju_bucket *bucket = ju_slot_target(JU_LOAD(*slot), JU_SLOT_BUCKET);
    ju_node *node = take_spare_node(JU_SLOT_SPLIT);
    for (unsigned lane = 0; lane < JU_LANES; lane++) {
        ju_record *record = JU_LOAD(bucket->records[lane]);
        place_in_node(node, JU_SLOT_SPLIT, shift, record,
                      part_in_cell(whole_record(record), address, shift));
    }
    recycle_slot(slot, (uintptr_t)node + JU_SLOT_SPLIT);
}

static void place_in_cell(atomic_uintptr_t *slot, unsigned shift, ju_record *record,
                          record_part part) {
    if (!JU_LOAD(*slot)) {
        JU_RELEASE(*slot, (uintptr_t)record + JU_SLOT_RECORD);
        return;
    }
    if (part.high - part.low == cell_mask(shift))
        return; /* what is there is moving away */
    for (;;) {
        unsigned tag = ju_slot_tag(JU_LOAD(*slot));
        void *target = ju_slot_target(JU_LOAD(*slot), tag);
        if (tag == JU_SLOT_RECORD) {
            divide_cell(slot, shift, part.low);
        } else if (tag != JU_SLOT_BUCKET) {
            place_in_node(target, tag, shift, record, part);
            return;
        } else if (add_lane(target, record, part)) {
            return;
        } else {
            split_bucket(slot, shift, part.low);
        }
    }
}

void ju_table_insert(ju_record *record) {
    place_in_cells(ju_table.roots, JU_ROOT_SHIFT, JU_COUNT(ju_table.roots) - 1, record,
                   whole_record(record));
}

/* Returns whether the bucket is empty now. */
static bool clear_lane(ju_bucket *bucket, const ju_record *record, record_part part) {
    unsigned in_use = lanes_in_use(bucket);
    for (uint64_t lanes = ju_bucket_lanes(bucket, part.low, part.high); lanes;) {
        unsigned lane = ju_take_lowest_bit(&lanes);
        if (JU_LOAD(bucket->records[lane]) == record) {
            JU_STORE(bucket->lanes.end[lane], 0);
            return in_use == 1U << lane;
        }
    }
    return false;
}

/* Returns how many of the cells it has emptied. */
static uint32_t clear_in_cells(atomic_uintptr_t *slots, unsigned shift, uintptr_t mask,
                               const ju_record *record, record_part whole) {
    uint32_t emptied = 0;
    for (uintptr_t cell = whole.low >> shift; cell <= whole.high >> shift; cell++) {
        atomic_uintptr_t *slot = &slots[cell & mask];
        record_part part = part_in_cell(whole, cell << shift, shift);
        unsigned tag = ju_slot_tag(JU_LOAD(*slot));
        void *target = ju_slot_target(JU_LOAD(*slot), tag);
        bool is_empty = false;
        if (tag == JU_SLOT_BUCKET) {
            is_empty = clear_lane(target, record, part);
        } else if (tag >= JU_SLOT_SPLIT) {
            ju_node *node = target;
            unsigned bits = ju_node_bits(tag);
            node->used -= clear_in_cells(node->slots, shift - bits, cell_mask(bits), record, part);
            is_empty = !node->used;
        } else if (target == record) {
            JU_STORE(*slot, 0);
            emptied++;
        }
        if (is_empty) {
            recycle_slot(slot, 0);
            emptied++;
        }
    }
    return emptied;
}

void ju_table_remove(const ju_record *record) {
    clear_in_cells(ju_table.roots, JU_ROOT_SHIFT, JU_COUNT(ju_table.roots) - 1, record,
                   whole_record(record));
}

void ju_table_forget(void) {
    memset(&spare, 0, sizeof spare);
    for (size_t i = 0; i < JU_SHORTCUTS; i++)
        if (JU_LOAD(ju_table.shortcuts[i]))
            JU_STORE(ju_table.shortcuts[i], NULL);
}
