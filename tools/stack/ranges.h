/* Ranges of addresses, each with a number. They may overlap, and then the last one added wins. */
#ifndef JU_TOOLS_STACK_RANGES_H
#define JU_TOOLS_STACK_RANGES_H

#include "base/map.h"
#include "base/writer.h"

typedef struct address_range {
    uint64_t start;
    uint64_t size;
    uint64_t value;
    size_t older; /* the next range in its cell, counted from 1; or 0 */
} address_range;

/* Zero is a valid empty one. */
typedef struct ranges {
    ju_writer items; /* address_range, oldest first */
    ju_map cells;
    uint64_t levels; /* a bit for each size of cell in use */
} ranges;

/* Ignores a range that is empty or wraps around. */
void ranges_add(ranges *set, uint64_t start, uint64_t size, uint64_t value);

/* The newest range that holds the address and was added before `than`, which may be NULL. NULL if
 * there is none. The result is good until the next ranges_add. */
const address_range *ranges_find_older(const ranges *set, uint64_t address,
                                       const address_range *than);

static inline const address_range *ranges_find(const ranges *set, uint64_t address) {
    return ranges_find_older(set, address, NULL);
}

static inline size_t ranges_count(const ranges *set) {
    return JU_ITEM_COUNT(set->items, address_range);
}

/* Leaves it empty. */
void ranges_free(ranges *set);

#endif
