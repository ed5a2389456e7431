/* Inserts records in the table of code ranges and removes them. Readers run meanwhile, so the
 * stores keep the order that the rules T1 to T5 in table.h promise. Callers hold the lock. */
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
    node->region = 0;
    nodes->first = node;
    nodes->count++;
}

static ju_node *take_spare_node(unsigned tag) {
    struct spare_nodes *nodes = spare_nodes_for(tag);
    ju_node *node = nodes->first;
    nodes->first = node->next_free;
    nodes->count--;
    nodes->in_use++;
    /* A node is zeroed only when it is first used, so that a spare one costs no resident memory. */
    if (node->is_blank)
        memset(node, 0, node_size(tag));
    ju_pool_account((ptrdiff_t)node_size(tag));
    return node;
}

static void clear_lanes(ju_bucket *bucket, uint64_t lanes) {
    while (lanes) {
        unsigned lane = ju_take_lowest_bit(&lanes);
        JU_STORE(bucket->lanes.first[lane], UINT8_MAX);
        JU_STORE(bucket->lanes.last[lane], 0);
    }
}

static void push_spare_bucket(ju_bucket *bucket) {
    bucket->next_free = spare.first_bucket;
    spare.first_bucket = bucket;
    spare.bucket_count++;
}

static ju_bucket *take_spare_bucket(void) {
    ju_bucket *bucket = spare.first_bucket;
    spare.first_bucket = bucket->next_free;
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
        memset(bucket, 0, sizeof *bucket);
        memset((void *)bucket->lanes.first, UINT8_MAX, sizeof bucket->lanes.first);
        push_spare_bucket(bucket);
    }
    return true;
}

bool ju_table_reserve(size_t insertions) {
    size_t buckets = insertions * SPARE_BUCKETS;
    size_t splits = insertions * SPARE_SPLITS;
    size_t directories = insertions * SPARE_DIRECTORIES;
    if (JU_LIKELY(spare.bucket_count >= buckets && spare.splits.count >= splits &&
                  spare.directories.count >= directories))
        return true;
    return reserve_buckets(buckets) && reserve_nodes(JU_SLOT_SPLIT, splits) &&
           reserve_nodes(JU_SLOT_DIRECTORY, directories);
}

/* Makes readers that have missed look again, before the next change (T4). */
static void announce_recycling(void) {
    JU_RELEASE(ju_table.recycled, JU_LOAD(ju_table.recycled) + 1);
    JU_FENCE(memory_order_release);
}

/* Putting records back can take more buckets than they had. Those that are alone in the cells of a
 * split have none; removing them frees the split, and they then share a bucket in its place. Also,
 * at each level, a full bucket is freed only after those that replace it have been taken. */
bool ju_table_reserve_for_move(size_t records) {
    size_t splits = spare.splits.in_use + SPARE_SPLITS;
    return ju_table_reserve(1) &&
           reserve_buckets(SPARE_BUCKETS + SPLIT_LEVELS + (splits < records ? splits : records));
}

/* Puts `replacement` in a slot that holds a bucket or an empty node, which becomes spare (T4). */
static void recycle_slot(atomic_uintptr_t *slot, uintptr_t replacement) {
    uintptr_t old = JU_LOAD(*slot);
    unsigned tag = ju_slot_tag(old);
    JU_RELEASE(*slot, replacement);
    announce_recycling();
    if (tag == JU_SLOT_BUCKET) {
        ju_bucket *bucket = ju_slot_target(old, tag);
        clear_lanes(bucket, replacement ? (1U << JU_LANES) - 1 : 0);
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

static record_part whole_record(uint32_t index) {
    const ju_record *record = ju_used_record(index);
    uintptr_t start = JU_LOAD(record->start);
    return (record_part){start, start + JU_LOAD(record->size) - 1};
}

static record_part part_in_cell(record_part part, uintptr_t address, unsigned shift) {
    uintptr_t low = address & ~cell_mask(shift);
    uintptr_t high = address | cell_mask(shift);
    return (record_part){part.low > low ? part.low : low, part.high < high ? part.high : high};
}

static uintptr_t slot_of_record(uint32_t index) {
    return (uintptr_t)index << JU_SLOT_TAG_BITS | JU_SLOT_RECORD;
}

static unsigned lanes_in_use(const ju_bucket *bucket) {
    return ju_lanes_meeting(&bucket->lanes, 0, UINT8_MAX);
}

JU_INLINE void set_lane(ju_bucket *bucket, unsigned lane, unsigned shift, uint32_t index,
                        record_part part) {
    JU_RELEASE(bucket->records[lane], index);
    JU_RELEASE(bucket->lanes.first[lane], ju_lane_key(part.low, shift)); /* T3 */
    JU_RELEASE(bucket->lanes.last[lane], ju_lane_key(part.high, shift));
}

static void divide_and_place(atomic_uintptr_t *slot, unsigned shift, uint32_t index,
                             record_part part);

/* Returns whether the cell was empty. */
JU_INLINE bool place_in_cell(atomic_uintptr_t *slot, unsigned shift, uint32_t index,
                             record_part part) {
    uintptr_t held = JU_LOAD(*slot);
    if (!held) {
        JU_RELEASE(*slot, slot_of_record(index));
        return true;
    }
    if (part.high - part.low == cell_mask(shift))
        return false; /* The cell can only be held by a record that is moving away. */
    ju_bucket *bucket = ju_slot_target(held, JU_SLOT_BUCKET);
    unsigned lane = ju_slot_tag(held) == JU_SLOT_BUCKET
                        ? (unsigned)__builtin_ctz(~lanes_in_use(bucket))
                        : JU_LANES;
    if (lane < JU_LANES)
        set_lane(bucket, lane, shift, index, part);
    else
        divide_and_place(slot, shift, index, part);
    return false;
}

/* Changes slots from `from` to `to`, up to `count` of them and until one holds something else, and
 * returns how many. Nearly all the cells of a large function are done here. */
JU_INLINE uint32_t change_run(atomic_uintptr_t *slots, uintptr_t count, uintptr_t from,
                              uintptr_t to) {
    uint32_t done = 0;
    for (; done + JU_SLOT_GROUP <= count && ju_slots_hold(slots + done, from);
         done += JU_SLOT_GROUP)
#pragma GCC unroll 8
        for (size_t i = 0; i < JU_SLOT_GROUP; i++)
            JU_RELEASE(slots[done + i], to);
    for (; done < count && JU_LOAD(slots[done]) == from; done++)
        JU_RELEASE(slots[done], to);
    return done;
}

/* `slots` are cells of 2^shift bytes, indexed under `mask`. Returns how many were empty. */
JU_INLINE uint32_t place_in_cells(atomic_uintptr_t *slots, unsigned shift, uintptr_t mask,
                                  uint32_t index, record_part part) {
    uint32_t filled = 0;
    for (uintptr_t cell = part.low >> shift; cell <= part.high >> shift; cell++) {
        uint32_t run =
            change_run(&slots[cell & mask], (part.high >> shift) - cell, 0, slot_of_record(index));
        filled += run;
        cell += run;
        filled += place_in_cell(&slots[cell & mask], shift, index,
                                part_in_cell(part, cell << shift, shift));
    }
    return filled;
}

static void place_in_node(ju_node *node, unsigned tag, unsigned shift, uint32_t index,
                          record_part part) {
    unsigned bits = ju_node_bits(tag);
    node->used += place_in_cells(node->slots, shift - bits, cell_mask(bits), index, part);
    if (shift == JU_REGION_SHIFT) {
        node->region = (part.low >> shift) + 1;
        if (JU_LOAD(*ju_shortcut_for(part.low)) != node->slots)
            JU_RELEASE(*ju_shortcut_for(part.low), node->slots);
    }
}

/* Gives the slot's only record and the new one a directory or a bucket. */
static void divide_cell(atomic_uintptr_t *slot, unsigned shift, uint32_t index, record_part part) {
    uint32_t only = ju_slot_index(JU_LOAD(*slot));
    record_part its_part = part_in_cell(whole_record(only), part.low, shift);
    if (shift > JU_PAGE_SHIFT) {
        ju_node *node = take_spare_node(JU_SLOT_DIRECTORY);
        place_in_node(node, JU_SLOT_DIRECTORY, shift, only, its_part);
        place_in_node(node, JU_SLOT_DIRECTORY, shift, index, part);
        JU_RELEASE(*slot, (uintptr_t)node + JU_SLOT_DIRECTORY);
    } else {
        ju_bucket *bucket = take_spare_bucket();
        set_lane(bucket, 0, shift, only, its_part);
        set_lane(bucket, 1, shift, index, part);
        JU_RELEASE(*slot, (uintptr_t)bucket + JU_SLOT_BUCKET);
    }
}

static void split_bucket(atomic_uintptr_t *slot, unsigned shift, uintptr_t address) {
    const ju_bucket *bucket = ju_slot_target(JU_LOAD(*slot), JU_SLOT_BUCKET);
    ju_node *node = take_spare_node(JU_SLOT_SPLIT);
    for (unsigned lane = 0; lane < JU_LANES; lane++) {
        uint32_t index = JU_LOAD(bucket->records[lane]);
        place_in_node(node, JU_SLOT_SPLIT, shift, index,
                      part_in_cell(whole_record(index), address, shift));
    }
    recycle_slot(slot, (uintptr_t)node + JU_SLOT_SPLIT);
}

/* The slot holds a record, a full bucket or a node. */
static void divide_and_place(atomic_uintptr_t *slot, unsigned shift, uint32_t index,
                             record_part part) {
    if (ju_slot_tag(JU_LOAD(*slot)) == JU_SLOT_RECORD) {
        divide_cell(slot, shift, index, part);
        return;
    }
    if (ju_slot_tag(JU_LOAD(*slot)) == JU_SLOT_BUCKET)
        split_bucket(slot, shift, part.low);
    unsigned tag = ju_slot_tag(JU_LOAD(*slot));
    place_in_node(ju_slot_target(JU_LOAD(*slot), tag), tag, shift, index, part);
}

/* Hints pay only in a table that is too large for the processor's caches, and whose records are
 * mostly in the order of their addresses. Anywhere else they would waste fetches. */
enum { FIRST_HINTED_RECORD = 1 << 16, SCORE_FOR_HINTS = 1 << 18 };

static struct {
    uint32_t score; /* insertions that followed the one before, less those that did not */
    uint32_t next_index;
    uintptr_t last_address;
} hinting;

/* Only pages that have a bucket need hints, so those inside a large function are left out. */
static JU_NOINLINE void leave_hints(uint32_t index, record_part whole) {
    bool follows =
        index == hinting.next_index && whole.low - hinting.last_address < 1 << JU_PAGE_SHIFT;
    hinting.next_index = index + 1;
    hinting.last_address = whole.high;
    if (follows ? hinting.score < 2 * SCORE_FOR_HINTS : hinting.score > 0)
        hinting.score += follows ? 1 : -1U;
    uintptr_t bound = hinting.score >= SCORE_FOR_HINTS ? UINTPTR_MAX : 0;
    if (JU_LOAD(ju_table.hint_bound) != bound)
        JU_RELEASE(ju_table.hint_bound, bound);
    if (!follows)
        return;
    JU_RELEASE(ju_table.hints[((whole.low >> JU_HINT_SHIFT) + 1) % JU_HINTS], index);
    if ((whole.low ^ whole.high) >> JU_HINT_SHIFT) {
        JU_RELEASE(ju_table.hints[(whole.high >> JU_HINT_SHIFT) % JU_HINTS], index);
        JU_RELEASE(ju_table.hints[((whole.high >> JU_HINT_SHIFT) + 1) % JU_HINTS], index);
    }
}

void ju_table_insert(uint32_t index) {
    record_part whole = whole_record(index);
    if (JU_UNLIKELY(index >= FIRST_HINTED_RECORD))
        leave_hints(index, whole);
    ju_node *pages = ju_pages_holding(whole.low, whole.high);
    if (JU_LIKELY(pages))
        pages->used +=
            place_in_cells(pages->slots, JU_PAGE_SHIFT, cell_mask(JU_DIRECTORY_BITS), index, whole);
    else
        place_in_cells(ju_table.roots, JU_ROOT_SHIFT, JU_COUNT(ju_table.roots) - 1, index, whole);
}

void ju_table_grow(uint32_t index, size_t old_size) {
    record_part whole = whole_record(index);
    uintptr_t old_high = whole.low + old_size - 1;
    unsigned shift = JU_ROOT_SHIFT;
    uintptr_t leaf = ju_descend(JU_LOAD(ju_table.roots[old_high >> shift]), &shift, old_high);
    record_part in_leaf = part_in_cell(whole, old_high, shift);
    ju_bucket *bucket = ju_slot_target(leaf, JU_SLOT_BUCKET);
    for (uint64_t lanes = ju_slot_tag(leaf) == JU_SLOT_BUCKET ? lanes_in_use(bucket) : 0; lanes;) {
        unsigned lane = ju_take_lowest_bit(&lanes);
        if (JU_LOAD(bucket->records[lane]) == index)
            set_lane(bucket, lane, shift, index, in_leaf);
    }
    if (in_leaf.high < whole.high)
        place_in_cells(ju_table.roots, JU_ROOT_SHIFT, JU_COUNT(ju_table.roots) - 1, index,
                       (record_part){in_leaf.high + 1, whole.high});
}

/* Returns whether the bucket is empty now. */
JU_INLINE bool clear_in_bucket(ju_bucket *bucket, uint8_t key, uint32_t index) {
    unsigned in_use = lanes_in_use(bucket);
    for (uint64_t lanes = ju_bucket_lanes(bucket, key, key); lanes;) {
        unsigned lane = ju_take_lowest_bit(&lanes);
        if (JU_LOAD(bucket->records[lane]) == index) {
            clear_lanes(bucket, 1U << lane);
            return in_use == 1U << lane;
        }
    }
    return false;
}

static bool clear_in_node(ju_node *node, unsigned bits, unsigned shift, uint32_t index,
                          record_part part);

/* Returns how many of the cells it has emptied. */
JU_INLINE uint32_t clear_in_cells(atomic_uintptr_t *slots, unsigned shift, uintptr_t mask,
                                  uint32_t index, record_part whole) {
    uint32_t emptied = 0;
    /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): no node has more bits than its cell */
    for (uintptr_t cell = whole.low >> shift; cell <= whole.high >> shift; cell++) {
        uint32_t run =
            change_run(&slots[cell & mask], (whole.high >> shift) - cell, slot_of_record(index), 0);
        emptied += run;
        cell += run;
        atomic_uintptr_t *slot = &slots[cell & mask];
        record_part part = part_in_cell(whole, cell << shift, shift);
        uintptr_t held = JU_LOAD(*slot);
        unsigned tag = ju_slot_tag(held);
        void *target = ju_slot_target(held, tag);
        if (held == slot_of_record(index)) {
            JU_STORE(*slot, 0);
            emptied++;
        } else if (tag == JU_SLOT_BUCKET
                       ? clear_in_bucket(target, ju_lane_key(part.low, shift), index)
                       : tag >= JU_SLOT_SPLIT &&
                             clear_in_node(target, ju_node_bits(tag), shift, index, part)) {
            recycle_slot(slot, 0);
            emptied++;
        }
    }
    return emptied;
}

/* Returns whether the node is empty now. */
static bool clear_in_node(ju_node *node, unsigned bits, unsigned shift, uint32_t index,
                          record_part part) {
    node->used -= clear_in_cells(node->slots, shift - bits, cell_mask(bits), index, part);
    return !node->used;
}

void ju_table_remove(uint32_t index) {
    record_part whole = whole_record(index);
    ju_node *pages = ju_pages_holding(whole.low, whole.high);
    if (JU_LIKELY(pages))
        pages->used -=
            clear_in_cells(pages->slots, JU_PAGE_SHIFT, cell_mask(JU_DIRECTORY_BITS), index, whole);
    /* An empty directory must be unlinked from its parent, which only a descent from the roots
     * finds. */
    if (JU_UNLIKELY(!pages || !pages->used))
        clear_in_cells(ju_table.roots, JU_ROOT_SHIFT, JU_COUNT(ju_table.roots) - 1, index, whole);
}

static void replace_in_cells(atomic_uintptr_t *slots, unsigned shift, uintptr_t mask,
                             uint32_t old_index, uint32_t new_index, record_part whole) {
    /* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): no node has more bits than its cell */
    for (uintptr_t cell = whole.low >> shift; cell <= whole.high >> shift; cell++) {
        uintptr_t held = JU_LOAD(slots[cell & mask]);
        unsigned tag = ju_slot_tag(held);
        if (held == slot_of_record(old_index)) {
            JU_RELEASE(slots[cell & mask], slot_of_record(new_index));
        } else if (tag == JU_SLOT_BUCKET) {
            ju_bucket *bucket = ju_slot_target(held, tag);
            for (uint64_t lanes = lanes_in_use(bucket); lanes;) {
                unsigned lane = ju_take_lowest_bit(&lanes);
                if (JU_LOAD(bucket->records[lane]) == old_index)
                    JU_RELEASE(bucket->records[lane], new_index);
            }
        } else if (tag >= JU_SLOT_SPLIT) {
            ju_node *node = ju_slot_target(held, tag);
            replace_in_cells(node->slots, shift - ju_node_bits(tag), cell_mask(ju_node_bits(tag)),
                             old_index, new_index, part_in_cell(whole, cell << shift, shift));
        }
    }
}

void ju_table_replace(uint32_t old_index, uint32_t new_index) {
    replace_in_cells(ju_table.roots, JU_ROOT_SHIFT, JU_COUNT(ju_table.roots) - 1, old_index,
                     new_index, whole_record(old_index));
    /* A reader that has loaded the old index, and then finds that record dead, must look again. */
    announce_recycling();
}

void ju_table_lift(uint32_t index) {
    JU_RELEASE(ju_table.lifted, index);
    JU_FENCE(memory_order_release);
    ju_table_remove(index);
}

void ju_table_drop_lifted(void) {
    announce_recycling();
    JU_STORE(ju_table.lifted, 0);
}

void ju_table_put_back_lifted(void) {
    if (JU_LOAD(ju_table.lifted))
        ju_table_insert(JU_LOAD(ju_table.lifted));
    ju_table_drop_lifted();
}

void ju_table_forget(void) {
    memset(&spare, 0, sizeof spare);
    for (size_t i = 0; hinting.next_index && i < JU_HINTS; i++)
        if (JU_LOAD(ju_table.hints[i]))
            JU_STORE(ju_table.hints[i], 0);
    JU_STORE(ju_table.hint_bound, 0);
    memset(&hinting, 0, sizeof hinting);
    for (size_t i = 0; i < JU_SHORTCUTS; i++)
        if (JU_LOAD(ju_table.shortcuts[i]))
            JU_STORE(ju_table.shortcuts[i], NULL);
}
