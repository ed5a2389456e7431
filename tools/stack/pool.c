/* A hash table of byte strings, and formatting into a buffer. */
#include "tools/stack/pool.h"

#include "base/hash.h"
#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>

typedef struct pool_copy {
    size_t size;
    _Alignas(uint64_t) char bytes[];
} pool_copy;

const void *pool_keep(byte_pool *pool, const void *bytes, size_t size) {
    uintptr_t hash = ju_hash_bytes(bytes, size);
    pool_copy *copy;
    for (size_t probes = 0; (copy = ju_pointer(ju_map_next(&pool->copies, hash, &probes)));)
        if (copy->size == size && !memcmp(copy->bytes, bytes, size))
            return copy->bytes;
    copy = ju_allocate_zeroed(sizeof *copy + size + 1);
    copy->size = size;
    ju_map_add(&pool->copies, hash, (uintptr_t)copy);
    return memcpy(copy->bytes, bytes, size);
}

const char *pool_keep_text(byte_pool *pool, const char *text) {
    return text && *text ? pool_keep(pool, text, strlen(text)) : NULL;
}

void pool_free(byte_pool *pool) {
    for (size_t i = 0; i < pool->copies.capacity; i++) {
        pool_copy *copy = ju_pointer(pool->copies.entries[i].value);
        if (copy)
            ju_free(copy, sizeof *copy + copy->size + 1);
    }
    ju_map_free(&pool->copies);
}

void put_format(ju_writer *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(ju_put_space(out, size + 1), size + 1, format, arguments);
    va_end(arguments);
    out->size--;
}
