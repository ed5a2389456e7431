/* Searches the table of code ranges from its roots, for an address or for the first record in a
 * range. The rules T1 to T5 are in table.h. */
#include "jitinfo/table.h"

ju_range_table ju_table;

/* Whether a search that began at this count, and found nothing, can be trusted (T4). */
static bool nothing_recycled_since(uint64_t recycled) {
    JU_FENCE(memory_order_acquire);
    return JU_LOAD(ju_table.recycled) == recycled;
}

/* After a miss in the tree, this is the record to try, or NULL (T5). */
static const ju_record *lifted_record(void) {
    JU_FENCE(memory_order_acquire);
    return ju_record_at(JU_ACQUIRE(ju_table.lifted));
}

static bool read_leaf(uintptr_t address, ju_function *function) {
    unsigned shift = JU_ROOT_SHIFT;
    uintptr_t slot = ju_descend(JU_ACQUIRE(ju_table.roots[address >> shift]), &shift, address);
    if (ju_slot_tag(slot) != JU_SLOT_BUCKET)
        return slot && ju_read_record(ju_used_record(ju_slot_index(slot)), address, function);
    /* Neighbours can share a key, and a lane that is being reused can match by mistake. */
    const ju_bucket *bucket = ju_slot_target(slot, JU_SLOT_BUCKET);
    uint8_t key = ju_lane_key(address, shift);
    for (uint64_t lanes = ju_bucket_lanes(bucket, key, key); lanes;)
        if (ju_read_record(ju_lane_record(bucket, ju_take_lowest_bit(&lanes)), address, function))
            return true;
    return false;
}

bool ju_table_find(uintptr_t address, ju_function *function) {
    uint64_t recycled;
    do {
        recycled = JU_ACQUIRE(ju_table.recycled);
        if (read_leaf(address, function))
            return true;
        const ju_record *lifted = lifted_record();
        if (JU_UNLIKELY(lifted) && ju_read_record(lifted, address, function))
            return true;
    } while (!nothing_recycled_since(recycled));
    return false;
}

typedef struct range_search {
    ju_record_test *accepts;
    void *context;
    uint64_t recycled;
    /* No answer lies below this address. A retry starts here, since a busy writer could otherwise
     * starve a long search. */
    uintptr_t resume;
} range_search;

enum { CELLS_PER_CHECKPOINT = 32 };

JU_INLINE const ju_record *first_in_bucket(const range_search *search, const ju_bucket *bucket,
                                           unsigned shift, uintptr_t low, uintptr_t high) {
    const ju_record *first = NULL;
    uintptr_t first_start = 0;
    for (uint64_t lanes =
             ju_bucket_lanes(bucket, ju_lane_key(low, shift), ju_lane_key(high, shift));
         lanes;) {
        const ju_record *record = ju_lane_record(bucket, ju_take_lowest_bit(&lanes));
        uintptr_t start;
        if (search->accepts(search->context, record, low, high, &start) &&
            (!first || start < first_start)) {
            first = record;
            first_start = start;
        }
    }
    return first;
}

/* Moves `low` on to the first cell that holds something, or to the last cell of the range. */
JU_INLINE uintptr_t skip_empty_cells(const atomic_uintptr_t *slots, unsigned shift, uintptr_t mask,
                                     uintptr_t low, uintptr_t high) {
    const atomic_uintptr_t *first = &slots[(low >> shift) & mask];
    uintptr_t most = (high >> shift) - (low >> shift);
    uintptr_t skipped = 0;
    while (skipped + JU_SLOT_GROUP <= most && ju_slots_hold(first + skipped, 0))
        skipped += JU_SLOT_GROUP;
    while (skipped < most && !JU_LOAD(first[skipped]))
        skipped++;
    return skipped ? ((low >> shift) + skipped) << shift : low;
}

/* `slots` are cells of 2^shift bytes, indexed under `mask`. */
static const ju_record *first_in_cells(range_search *search, const atomic_uintptr_t *slots,
                                       unsigned shift, uintptr_t mask, uintptr_t low,
                                       uintptr_t high) {
    for (;;) {
        low = skip_empty_cells(slots, shift, mask, low, high);
        uintptr_t cell_last = low | (((uintptr_t)1 << shift) - 1);
        uintptr_t last = cell_last < high ? cell_last : high;
        uintptr_t slot = JU_ACQUIRE(slots[(low >> shift) & mask]);
        unsigned tag = ju_slot_tag(slot);
        const void *target = ju_slot_target(slot, tag);
        const ju_record *found = NULL;
        uintptr_t start;
        if (tag == JU_SLOT_RECORD &&
            search->accepts(search->context, ju_used_record(ju_slot_index(slot)), low, last,
                            &start))
            found = ju_used_record(ju_slot_index(slot));
        else if (tag == JU_SLOT_BUCKET)
            found = first_in_bucket(search, target, shift, low, last);
        else if (tag >= JU_SLOT_SPLIT && shift >= ju_node_bits(tag))
            found =
                first_in_cells(search, ((const ju_node *)target)->slots, shift - ju_node_bits(tag),
                               (1U << ju_node_bits(tag)) - 1, low, last);
        if (found || last == high)
            return found;
        low = last + 1;
        if ((low >> shift) % CELLS_PER_CHECKPOINT == 0 && !lifted_record() &&
            nothing_recycled_since(search->recycled))
            search->resume = low;
    }
}

const ju_record *ju_table_first(uintptr_t low, uintptr_t high, ju_record_test *accepts,
                                void *context) {
    range_search search = {.accepts = accepts, .context = context, .resume = low};
    for (;;) {
        search.recycled = JU_ACQUIRE(ju_table.recycled);
        const ju_record *found = first_in_cells(&search, ju_table.roots, JU_ROOT_SHIFT,
                                                JU_COUNT(ju_table.roots) - 1, search.resume, high);
        const ju_record *lifted = lifted_record();
        uintptr_t start;
        if (JU_UNLIKELY(lifted) && accepts(context, lifted, search.resume, high, &start) &&
            (!found || start < JU_LOAD(found->start)))
            found = lifted;
        if (nothing_recycled_since(search.recycled))
            return found;
    }
}

static bool is_in_the_way(void *context, const ju_record *record, uintptr_t low, uintptr_t high,
                          uintptr_t *start) {
    (void)context;
    *start = JU_LOAD(record->start);
    return *start <= high && *start + JU_LOAD(record->size) > low &&
           !(JU_LOAD(record->flags) & JU_RECORD_MOVING);
}

const ju_record *ju_table_overlap(uintptr_t start, size_t size) {
    range_search search = {.accepts = is_in_the_way};
    uintptr_t last = start + size - 1;
    const ju_node *pages = ju_pages_holding(start, last);
    if (JU_UNLIKELY(!pages))
        return ju_table_first(start, last, is_in_the_way, NULL);
    return first_in_cells(&search, pages->slots, JU_PAGE_SHIFT, (1U << JU_DIRECTORY_BITS) - 1,
                          start, last);
}
