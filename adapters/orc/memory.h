/* The memory that RuntimeDyld links objects into.
 *
 * An object's code and constants share pages, which are writable until it is linked and executable
 * afterwards. Those pages are its own, since LLVM writes where the code will run. The variables of
 * all objects share other pages. Both kinds come from one region, which keeps them within reach of
 * 32-bit relocations and lets the kernel merge the mappings of neighbours. */
#ifndef JU_ADAPTERS_ORC_MEMORY_H
#define JU_ADAPTERS_ORC_MEMORY_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ju_orc_pool {
    pthread_mutex_t lock;
    struct ju_orc_region *regions;
} ju_orc_pool;

/* The memory of one object. Set `pool` and zero the rest. One thread at a time uses it. */
typedef struct ju_orc_memory {
    ju_orc_pool *pool;
    struct ju_orc_region *region; /* where its next block goes */
    struct ju_orc_block *blocks;
    uintptr_t spare; /* the unused end of some code pages */
    uintptr_t spare_end;
} ju_orc_memory;

/* Chooses a region with ample room for an object of about this size. Otherwise the first allocation
 * chooses. */
bool ju_orc_choose_region(ju_orc_memory *memory, size_t size);

/* `alignment` is a power of two, or 0. NULL if the system refuses. */
void *ju_orc_allocate(ju_orc_memory *memory, size_t size, size_t alignment, bool is_variable);

/* Protects the object's code and constants. Returns false, with errno set, if the system refuses.
 */
bool ju_orc_make_executable(const ju_orc_memory *memory);

void ju_orc_free_memory(ju_orc_memory *memory);

/* Call it after all of its objects' memory is freed. */
void ju_orc_free_pool(ju_orc_pool *pool);

#endif
