/* The library's memory.
 *
 * Readers take no lock and announce nothing, so memory that they can reach is recycled within the
 * library and goes back to the allocator only in ju_release_memory. */
#ifndef JITUNWIND_MEMORY_H
#define JITUNWIND_MEMORY_H

#include "status.h"

JU_BEGIN_DECLS

/* Both callbacks may run on any thread and under the library's lock, so they must not call it. */
typedef struct ju_allocator {
    void *(*allocate)(void *context, size_t size, size_t alignment); /* NULL on failure */
    void (*release)(void *context, void *memory, size_t size);
    void *context;
    uintptr_t reserved[3];
} ju_allocator;

typedef struct ju_memory_usage {
    size_t held;   /* bytes taken from the allocator */
    size_t in_use; /* the part of them that is not waiting for reuse */
    uintptr_t reserved[4];
} ju_memory_usage;

/* Copies `allocator`; NULL restores libc's. JU_ERR_BUSY while the library holds memory.
 * Threads: none other may be in the library. Signals: unsafe. */
JU_API ju_status ju_set_allocator(const ju_allocator *allocator);

/* How much memory the library has now. Threads: any. Signals: safe. */
JU_API ju_memory_usage ju_get_memory_usage(void);

/* Returns recycled memory to the allocator, as a plug-in that links us statically does before it is
 * unloaded. JU_ERR_BUSY while a function is registered or in a batch. Never needed before exit.
 * Threads: none other may be in the library. Signals: unsafe. */
JU_API ju_status ju_release_memory(void);

JU_END_DECLS
#endif
