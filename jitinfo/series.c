/* Finds the members of a series. Its record may be removed meanwhile, and the memory of its index
 * reused, so that index is read with care and the caller checks the record afterwards. */
#include "jitinfo/series.h"

#include "jitinfo/shape.h"

JU_UNCHECKED_READS bool ju_get_member(const ju_series *series, uint32_t block_count,
                                      uint32_t number, ju_member *member) {
    uint32_t block = number / JU_BLOCK_NUMBERS;
    uint32_t slot = number % JU_BLOCK_NUMBERS;
    if (block >= block_count || slot == JU_BLOCK_MEMBERS)
        return false;
    const uint32_t *slots = series->blocks[block].slots;
    uint32_t start = (slot ? slots[slot - 1] >> JU_GAP_BITS : 0) + slots[slot] % (1 << JU_GAP_BITS);
    *member =
        (ju_member){number, series->starts[block] + start, (slots[slot] >> JU_GAP_BITS) - start};
    return slots[slot] != JU_NO_MEMBER && member->size;
}

JU_UNCHECKED_READS bool ju_search_series(const ju_series *series, uint32_t block_count,
                                         uint32_t offset, ju_member *member) {
    uint32_t block = (uint32_t)ju_bisect(series->starts, block_count, offset, 1);
    uint32_t in_block = offset - series->starts[block];
    uint32_t slot = 0;
#pragma GCC unroll 15
    for (size_t i = 0; i < JU_BLOCK_MEMBERS; i++)
        slot += series->blocks[block].slots[i] >> JU_GAP_BITS <= in_block;
    return ju_get_member(series, block_count, block * JU_BLOCK_NUMBERS + slot, member) ||
           ju_get_member(series, block_count, (block + 1) * JU_BLOCK_NUMBERS, member);
}

/* Returns the record's index and its number of blocks, or NULL if `id` is gone. */
static JU_UNCHECKED_READS const ju_series *peek_series(const ju_record *record, ju_function_id id,
                                                       uint32_t *block_count) {
    const ju_series *series = ju_series_of(record);
    if (!ju_record_still_is(record, id))
        return NULL;
    *block_count = *(const volatile uint32_t *)&series->block_count;
    return ju_record_still_is(record, id) ? series : NULL;
}

bool ju_narrow_to_member(ju_function *function, uintptr_t address) {
    uint32_t block_count;
    const ju_series *series = peek_series(function->internal, function->id, &block_count);
    ju_member member;
    if (!series ||
        !ju_search_series(series, block_count, (uint32_t)(address - function->start), &member))
        return false;
    function->id = ju_member_id(function->id, member.number);
    function->start += member.offset;
    function->size = member.size;
    function->offset = address - function->start;
    return true;
}

JU_UNCHECKED_READS const uint8_t *ju_fde_of_member(const ju_record *record, ju_function_id id) {
    uint32_t number = ju_member_number(JU_LOAD(record->id), id);
    uint32_t block_count;
    const ju_series *series = peek_series(record, id, &block_count);
    if (!series || number / JU_BLOCK_NUMBERS >= block_count)
        return NULL;
    const uint8_t *fde =
        ju_pointer(series->first_fde + series->blocks[number / JU_BLOCK_NUMBERS].fde);
    for (uint32_t slot = number % JU_BLOCK_NUMBERS; ju_record_still_is(record, id);) {
        if (!ju_is_cie(fde) && !slot--)
            return fde;
        fde += ju_frame_record_size(fde);
    }
    return NULL;
}

bool ju_find_start_of_member(const ju_record *record, ju_function_id id, uintptr_t *start) {
    uint32_t number = ju_member_number(JU_LOAD(record->id), id);
    uint32_t block_count;
    const ju_series *series = peek_series(record, id, &block_count);
    ju_member member;
    if (!series || !ju_get_member(series, block_count, number, &member))
        return false;
    *start = JU_LOAD(record->start) + member.offset;
    return true;
}
