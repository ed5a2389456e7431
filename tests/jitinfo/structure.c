/* Implements structure.h. */
#include "tests/jitinfo/structure.h"

#include "jitinfo/table.h"
#include "tests/jitinfo/ranges.h"

typedef struct span {
    uintptr_t low;
    uintptr_t high;
} span;

static span check_record(const ju_record *record, span cell) {
    assert_true(ju_id_is_live(JU_LOAD(record->id)));
    assert_false(JU_LOAD(record->flags) & JU_RECORD_MOVING);
    uintptr_t start = JU_LOAD(record->start);
    uintptr_t last = start + JU_LOAD(record->size) - 1;
    assert_true(start <= cell.high && last >= cell.low);
    return (span){start > cell.low ? start : cell.low, last < cell.high ? last : cell.high};
}

static uint64_t check_bucket(const ju_bucket *bucket, span cell, unsigned shift) {
    uint64_t bytes = 0;
    span parts[JU_LANES];
    size_t count = 0;
    for (unsigned lane = 0; lane < JU_LANES; lane++) {
        uint8_t first = JU_LOAD(bucket->lanes.first[lane]);
        uint8_t last = JU_LOAD(bucket->lanes.last[lane]);
        if (first > last)
            continue;
        span part = check_record(ju_lane_record(bucket, lane), cell);
        assert_int_equal(first, ju_lane_key(part.low, shift));
        assert_int_equal(last, ju_lane_key(part.high, shift));
        for (size_t i = 0; i < count; i++)
            assert_true(parts[i].high < part.low || parts[i].low > part.high);
        parts[count++] = part;
        bytes += (uint64_t)(part.high - part.low) + 1;
    }
    return bytes;
}

static uint64_t check_slot(uintptr_t slot, uintptr_t low, unsigned shift);

static uint64_t check_node(const ju_node *node, unsigned bits, uintptr_t low, unsigned shift) {
    uint64_t bytes = 0;
    uint32_t used = 0;
    for (uintptr_t i = 0; i < 1U << bits; i++) {
        uintptr_t slot = JU_LOAD(node->slots[i]);
        if (slot) {
            used++;
            bytes += check_slot(slot, low + (i << (shift - bits)), shift - bits);
        }
    }
    assert_int_equal(node->used, used);
    assert_int_equal(node->region, shift == JU_REGION_SHIFT ? (low >> shift) + 1 : 0);
    return bytes;
}

static uint64_t check_slot(uintptr_t slot, uintptr_t low, unsigned shift) {
    span cell = {low, low + (((uintptr_t)1 << shift) - 1)};
    unsigned tag = ju_slot_tag(slot);
    const void *target = ju_slot_target(slot, tag);
    assert_in_range(tag, JU_SLOT_RECORD, JU_SLOT_DIRECTORY);
    if (tag == JU_SLOT_RECORD) {
        span part = check_record(ju_used_record(ju_slot_index(slot)), cell);
        return (uint64_t)(part.high - part.low) + 1;
    }
    assert_int_equal(tag == JU_SLOT_DIRECTORY, shift > JU_PAGE_SHIFT);
    uint64_t bytes = tag == JU_SLOT_BUCKET ? check_bucket(target, cell, shift)
                                           : check_node(target, ju_node_bits(tag), low, shift);
    assert_int_not_equal(bytes, 0); /* an empty one would have been recycled */
    return bytes;
}

uint64_t check_table_structure(void) {
    uint64_t bytes = 0;
    for (uintptr_t i = 0; i <= UINTPTR_MAX >> JU_ROOT_SHIFT; i++) {
        uintptr_t slot = JU_LOAD(ju_table.roots[i]);
        if (slot)
            bytes += check_slot(slot, i << JU_ROOT_SHIFT, JU_ROOT_SHIFT);
    }
    return bytes;
}
