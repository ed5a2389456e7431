/* Memory that lock-free readers can reach. It is never unmapped while the library is in use, so a
 * stale pointer into it is safe to follow. Callers hold the writer lock. */
#ifndef JU_BASE_POOL_H
#define JU_BASE_POOL_H

#include "base/compiler.h"

/* Fresh, unset memory that is never reused for anything else. `alignment` is at most 64. NULL on
 * failure. */
void *ju_pool_carve(size_t size, size_t alignment);

/* Blocks of any size, 8-aligned, for bytes in which readers expect no structure. */
void *ju_pool_allocate(size_t size);
void ju_pool_free(void *memory, size_t size);

/* For those who keep their own free lists of carved memory: counts bytes into or out of use. */
void ju_pool_account(ptrdiff_t bytes);

/* Frees all pool memory. Nothing may refer to it any more. */
void ju_pool_release(void);

#endif
