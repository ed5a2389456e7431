/* Finds the function at an address. It is inline for the library's own hot paths. */
#ifndef JU_JITINFO_LOOKUP_H
#define JU_JITINFO_LOOKUP_H

#include "jitinfo/table.h"

/* Does as ju_read_record, but leaves three things to the caller: adding the fragment's offset in
 * its function, finding the member of a series, and checking that the record still has `*id`. */
JU_INLINE bool ju_copy_record(const ju_record *record, uintptr_t address, ju_function *function,
                              uint64_t *id, uint32_t *flags) {
    *id = JU_ACQUIRE(record->id);
    uintptr_t start = JU_LOAD(record->start);
    size_t size = JU_LOAD(record->size);
    if (JU_UNLIKELY(address - start >= size))
        return false;
    if (JU_UNLIKELY(!ju_id_is_live(*id)))
        return false;
    function->id = *id;
    function->start = start;
    function->size = size;
    function->name = JU_LOAD(record->name);
    function->user_data = JU_LOAD(record->user_data);
    function->offset = address - start;
    *flags = JU_LOAD(record->flags);
    function->kind = *flags & JU_RECORD_KIND_MASK;
    function->internal = record;
    return true;
}

JU_INLINE bool ju_find_function(uintptr_t address, ju_function *function) {
    const ju_record *record;
    uint64_t id;
    uint32_t flags;
    if (JU_LIKELY(ju_table_guess(address, &record)) &&
        JU_LIKELY(ju_copy_record(record, address, function, &id, &flags)) &&
        JU_LIKELY(!(flags & (~0U << JU_RECORD_FRAGMENT_SHIFT | JU_RECORD_SERIES))) &&
        JU_LIKELY(ju_record_still_is(record, id)))
        return true;
    return ju_table_find(address, function);
}

#endif
