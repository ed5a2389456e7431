/* The lookup, inline for the library's own hot paths. */
#ifndef JU_JITINFO_LOOKUP_H
#define JU_JITINFO_LOOKUP_H

#include "jitinfo/table.h"

/* All of ju_read_record but the fragment's own offset and the last check. Returns the id to check.
 */
JU_INLINE uint64_t ju_copy_record(const ju_record *record, uintptr_t address, ju_function *function,
                                  uint32_t *flags) {
    uint64_t id = JU_ACQUIRE(record->id);
    uintptr_t start = JU_LOAD(record->start);
    size_t size = JU_LOAD(record->size);
    *flags = JU_LOAD(record->flags);
    function->id = id;
    function->start = start;
    function->size = size;
    function->name = JU_LOAD(record->name);
    function->user_data = JU_LOAD(record->user_data);
    function->offset = address - start;
    function->kind = *flags & JU_RECORD_KIND_MASK;
    function->internal = record;
    return address - start < size ? id : 0;
}

JU_INLINE bool ju_find_function(uintptr_t address, ju_function *function) {
    const ju_record *record = ju_table_guess(address);
    if (JU_LIKELY(record)) {
        uint32_t flags;
        uint64_t id = ju_copy_record(record, address, function, &flags);
        if (JU_LIKELY(ju_id_is_live(id) && flags < 1U << JU_RECORD_FRAGMENT_SHIFT &&
                      ju_record_still_is(record, id)))
            return true;
    }
    return ju_table_find(address, function);
}

#endif
