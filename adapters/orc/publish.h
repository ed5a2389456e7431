/* Registers the functions of an object that LLVM has linked, whichever of its linkers did that. */
#ifndef JU_ADAPTERS_ORC_PUBLISH_H
#define JU_ADAPTERS_ORC_PUBLISH_H

#include "adapters/orc/object.h"
#include "jitunwind/import.h"

typedef struct ju_orc_code {
    const ju_orc_object *object;  /* It is read for its debug info, and may be empty. */
    const ju_orc_symbol *symbols; /* as ju_orc_sort_symbols leaves them */
    size_t symbol_count;
    const ju_section *eh_frames;
    size_t eh_frame_count;
    bool is_perf_padded;
} ju_orc_code;

static inline ju_section ju_orc_linked_section(uintptr_t address, size_t size) {
    return (ju_section){.bytes = (void *)address, .size = size, .address = address};
}

/* Returns NULL, or the cause of its failure, valid until this thread's next failure. */
const char *ju_orc_publish(const ju_orc_code *code, ju_handle *handle);

#endif
