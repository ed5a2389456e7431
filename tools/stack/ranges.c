/* Ranges are hashed rather than sorted, because a sampler adds them between lookups.
 *
 * A range of level n is shorter than 2^(n+1) bytes, and is listed in the aligned cell of that size
 * in which it starts. So at each level only an address's own cell and the one below can hold it. */
#include "tools/stack/ranges.h"

static uint64_t cell_at(uint64_t address, unsigned level) {
    return address >> level >> 1;
}

static uintptr_t cell_key(uint64_t cell, unsigned level) {
    return (uintptr_t)(cell * 64 + level);
}

static size_t newest_in_cell(const ranges *set, uintptr_t key) {
    return ju_map_next(&set->cells, key, &(size_t){0});
}

void ranges_add(ranges *set, uint64_t start, uint64_t size, uint64_t value) {
    if (!size || size > UINT64_MAX - start)
        return;
    unsigned level = 63 - (unsigned)__builtin_clzll(size);
    uintptr_t key = cell_key(cell_at(start, level), level);
    size_t older = newest_in_cell(set, key);
    if (older)
        ju_map_remove(&set->cells, key, older);
    ju_put_bytes(&set->items, &(address_range){start, size, value, older}, sizeof(address_range));
    ju_map_add(&set->cells, key, ranges_count(set));
    set->levels |= (uint64_t)1 << level;
}

const address_range *ranges_find_older(const ranges *set, uint64_t address,
                                       const address_range *than) {
    const address_range *items = JU_ITEMS(set->items, address_range);
    size_t newest = than ? (size_t)(than - items) : ranges_count(set);
    size_t best = 0;
    for (uint64_t levels = set->levels; levels;) {
        unsigned level = ju_take_lowest_bit(&levels);
        for (unsigned below = 0; below < 2; below++) {
            size_t at = newest_in_cell(set, cell_key(cell_at(address, level) - below, level));
            while (at > best &&
                   (at > newest || address - items[at - 1].start >= items[at - 1].size))
                at = items[at - 1].older;
            best = at > best ? at : best;
        }
    }
    return best ? &items[best - 1] : NULL;
}

void ranges_free(ranges *set) {
    ju_writer_free(&set->items);
    ju_map_free(&set->cells);
    *set = (ranges){0};
}
