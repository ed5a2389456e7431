/* Keeps one copy of each distinct string or struct, so that results can be shared without owners.
 * ju-stack ends when memory runs out (see main.c), so nothing in this folder checks for that. */
#ifndef JU_TOOLS_STACK_POOL_H
#define JU_TOOLS_STACK_POOL_H

#include "base/map.h"
#include "base/writer.h"

/* Zero is a valid empty one. */
typedef struct byte_pool {
    ju_map copies;
} byte_pool;

/* Equal bytes give the same pointer, which is good until the pool is freed. A terminator follows.
 */
const void *pool_keep(byte_pool *pool, const void *bytes, size_t size);

/* NULL for NULL or an empty string. */
const char *pool_keep_text(byte_pool *pool, const char *text);

void pool_free(byte_pool *pool);

/* Appends formatted text, and keeps a terminator after it that is not counted in the size. */
JU_PRINTF(2, 3) void put_format(ju_writer *out, const char *format, ...);

#endif
