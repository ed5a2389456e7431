/* Reads a record whose function may be removed at any moment, as record.h R4 describes. */
#include "jitinfo/detail.h"
#include "jitinfo/lookup.h"
#include "jitinfo/series.h"
#include "jitinfo/shape.h"

JU_UNCHECKED_READS bool ju_read_record(const ju_record *record, uintptr_t address,
                                       ju_function *function) {
    uint32_t flags;
    uint64_t id;
    if (!ju_copy_record(record, address, function, &id, &flags))
        return false;
    if ((flags & JU_RECORD_SERIES) &&
        (!ju_narrow_to_member(function, address) || function->start > address))
        return false;
    unsigned fragment = flags >> JU_RECORD_FRAGMENT_SHIFT;
    if (fragment) {
        ju_detail head;
        const ju_detail *detail = ju_peek_detail(record, id, &head);
        if (!detail)
            return false;
        function->offset += JU_SPAN_ITEMS(detail, head.fragments, uint32_t)[fragment];
    }
    return ju_record_still_is(record, id);
}

static ju_section section_around(const uint8_t *fde) {
    uintptr_t cie = (uintptr_t)ju_cie_of(fde);
    return (ju_section){.bytes = ju_pointer(cie),
                        .size = (uintptr_t)fde - cie + ju_frame_record_size(fde),
                        .address = cie};
}

ju_status ju_decode_fde_at(const uint8_t *bytes, ju_fde *fde) {
    ju_section section = section_around(bytes);
    if (section.address > (uintptr_t)bytes || section.size > INT32_MAX)
        return JU_ERR_MALFORMED;
    return ju_decode_fde(&section, (uintptr_t)bytes - (uintptr_t)section.address, fde, NULL);
}

ju_status ju_decode_record(const ju_record *record, uint64_t id, ju_fde *fde) {
    bool is_series = JU_LOAD(record->flags) & JU_RECORD_SERIES;
    const uint8_t *bytes = is_series ? ju_fde_of_member(record, id) : JU_LOAD(record->fde);
    uintptr_t start = JU_LOAD(record->start);
    size_t size = JU_LOAD(record->size);
    /* An FDE from __register_frame is freed by its owner, so the pointer is checked before it is
     * followed. The sizes that are read through it are checked before they are used. */
    if (!ju_record_still_is(record, id))
        return JU_ERR_STALE;
    ju_section section = section_around(bytes);
    if (!ju_record_still_is(record, id))
        return JU_ERR_STALE;
    ju_status status =
        ju_decode_fde(&section, (uintptr_t)bytes - (uintptr_t)section.address, fde, NULL);
    if (!is_series) {
        fde->start = start;
        fde->size = size;
    }
    return status;
}
