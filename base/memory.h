/* All allocation: plain blocks from the replaceable allocator. Any thread may call these. */
#ifndef JU_BASE_MEMORY_H
#define JU_BASE_MEMORY_H

#include "jitunwind/memory.h"

/* NULL on failure. The memory is not zeroed. */
void *ju_allocate(size_t size);
void *ju_allocate_aligned(size_t size, size_t alignment);
void *ju_allocate_zeroed(size_t size);

/* `size` is what was asked for. `memory` may be NULL. */
void ju_free(void *memory, size_t size);

/* qsort, which may call malloc. `items` may be NULL if there are none. */
void ju_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

size_t ju_allocated_bytes(void);

#endif
