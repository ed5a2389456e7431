/* Finds the FDE for an address through a module's .eh_frame_hdr, in this process or another. */
#ifndef JU_ELF_FDE_SEARCH_H
#define JU_ELF_FDE_SEARCH_H

#include "base/compiler.h"
#include "jitunwind/decode.h"

/* Decodes the FDE at `*position`, an address in the .eh_frame that starts at `eh_frame`. When
 * `is_scanning`, it passes over CIEs first, moves `*position` past the FDE, and may give JU_END. */
typedef ju_status ju_fde_reader(void *context, uint64_t eh_frame, uint64_t *position,
                                bool is_scanning, ju_fde *fde);

/* JU_NOT_FOUND if no FDE covers the address. It is inlined so that `read` is called directly. */
JU_INLINE ju_status ju_search_for_fde(const ju_eh_frame_hdr *hdr, uint64_t address,
                                      ju_fde_reader *read, void *context, ju_fde *fde) {
    bool is_scanning = !hdr->count; /* The linker wrote no search table. */
    uint64_t position = hdr->eh_frame_address;
    ju_status status = is_scanning ? JU_OK : ju_search_eh_frame_hdr(hdr, address, &position);
    while (!status &&
           !(status = read(context, hdr->eh_frame_address, &position, is_scanning, fde))) {
        if (address - fde->start < fde->size)
            return JU_OK;
        if (!is_scanning)
            return JU_NOT_FOUND;
    }
    return status == JU_END ? JU_NOT_FOUND : status;
}

#endif
