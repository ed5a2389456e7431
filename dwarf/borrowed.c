/* Decodes an LSDA in place, probing more of its memory whenever the decoder runs out of bytes. */
#include "dwarf/borrowed.h"

#include "base/compiler.h"
#include "os/probe.h"

ju_section ju_borrow(uint64_t address) {
    return (ju_section){.bytes = ju_pointer(address),
                        .size = (size_t)(JU_PROBE_PAGE - address % JU_PROBE_PAGE),
                        .address = address};
}

bool ju_borrow_more(ju_section *section, ju_status status) {
    if (status != JU_ERR_TRUNCATED || section->size >= JU_MAX_BORROWED_SIZE)
        return false;
    size_t more = ju_readable_size((uintptr_t)section->bytes + section->size,
                                   ju_align_up(section->size, JU_PROBE_PAGE));
    section->size += more;
    return more != 0;
}

ju_status ju_decode_borrowed_lsda(ju_section borrowed, uint64_t function, ju_lsda_format format,
                                  ju_lsda *lsda, ju_decode_error *error) {
    ju_status status;
    do
        status = ju_decode_lsda(&borrowed, function, format, lsda, error);
    while (ju_borrow_more(&borrowed, status));
    return status;
}

ju_status ju_next_borrowed_action(ju_lsda *lsda, ju_call_site *site, ju_action *action,
                                  ju_decode_error *error) {
    ju_status status;
    do
        status = ju_next_action(lsda, site, action, error);
    while (ju_borrow_more(&lsda->section, status));
    return status;
}
