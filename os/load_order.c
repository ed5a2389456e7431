/* dl_iterate_phdr visits modules in the order in which they were loaded. */
#include "os/load_order.h"

#include <link.h>
#include <stdint.h>

enum { ORDER_UNDECIDED, ORDER_NOT_LATER, ORDER_LATER };

static bool has_segment_at(const struct dl_phdr_info *module, const void *address) {
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)address - module->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz)
            return true;
    }
    return false;
}

static int decide_load_order(struct dl_phdr_info *module, size_t size, void *address) {
    static const char in_our_module = 0;
    (void)size;
    if (has_segment_at(module, address))
        return ORDER_NOT_LATER;
    return has_segment_at(module, &in_our_module) ? ORDER_LATER : ORDER_UNDECIDED;
}

bool ju_is_in_later_module(const void *address) {
    return dl_iterate_phdr(decide_load_order, (void *)(uintptr_t)address) == ORDER_LATER;
}
