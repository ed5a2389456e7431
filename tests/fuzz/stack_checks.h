/* What the fuzz targets of ju-stack's readers check of each answer. */
#ifndef TESTS_FUZZ_STACK_CHECKS_H
#define TESTS_FUZZ_STACK_CHECKS_H

#include "tests/fuzz/fuzz.h"
#include "tools/stack/place.h"
#include "tools/stack/ranges.h"

enum { RANGES_TRIED = 16 };

static inline uint64_t address_in_range(const ranges *set, size_t index) {
    const address_range *item = &JU_ITEMS(set->items, address_range)[index];
    return item->start + item->size / 2;
}

static inline void check_place(const code_place *found, uint64_t address) {
    FUZZ_CHECK(found->start <= address);
    FUZZ_CHECK(*found->function.name && strlen(found->function.name) <= LONGEST_NAME);
}

static inline void check_rules(const ju_fde *fde, uint64_t address) {
    ju_row row;
    FUZZ_CHECK(address - fde->start < fde->size);
    ju_row_at(fde, address, &row, NULL);
}

#endif
