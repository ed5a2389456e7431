/* A growing byte buffer, also used as a vector of structs. Zero is a valid empty one. It remembers
 * a failed allocation, so callers test `failed` once, at the end. Integers are little-endian. */
#ifndef JU_BASE_WRITER_H
#define JU_BASE_WRITER_H

#include "base/compiler.h"

#include <stdbool.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "only little-endian hosts are supported");

typedef struct ju_writer {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    bool failed;
} ju_writer;

#define JU_ITEMS(writer, type) ((type *)(void *)(writer).bytes)
#define JU_ITEM_COUNT(writer, type) ((writer).size / sizeof(type))

bool ju_writer_grow(ju_writer *writer, size_t more);
void ju_writer_free(ju_writer *writer);

static inline void ju_writer_clear(ju_writer *writer) {
    writer->size = 0;
    writer->failed = false;
}

/* Appends `size` bytes for the caller to fill in. Returns them, or NULL on failure. */
static inline void *ju_put_space(ju_writer *writer, size_t size) {
    if (JU_UNLIKELY(writer->capacity - writer->size <= size) && !ju_writer_grow(writer, size))
        return NULL;
    writer->size += size;
    return writer->bytes + writer->size - size;
}

static inline void ju_put_bytes(ju_writer *writer, const void *bytes, size_t size) {
    void *space = size ? ju_put_space(writer, size) : NULL;
    if (space)
        memcpy(space, bytes, size);
}

/* Appends the low `size` bytes of `value`. */
static inline void ju_put_uint(ju_writer *writer, uint64_t value, size_t size) {
    ju_put_bytes(writer, &value, size);
}

static inline void ju_put_u8(ju_writer *writer, unsigned value) {
    ju_put_uint(writer, value, 1);
}

/* Makes room for several stores at once. Returns where up to `most` bytes can go, or NULL on
 * failure. Give the end of what was stored to ju_end_put. */
JU_INLINE uint8_t *ju_begin_put(ju_writer *writer, size_t most) {
    if (JU_UNLIKELY(writer->capacity - writer->size <= most) && !ju_writer_grow(writer, most))
        return NULL;
    return writer->bytes + writer->size;
}

JU_INLINE void ju_end_put(ju_writer *writer, const uint8_t *end) {
    writer->size = (size_t)(end - writer->bytes);
}

enum { JU_LONGEST_LEB = 10 };

/* These two store a LEB128 number, and return the address after it. */
JU_INLINE uint8_t *ju_store_uleb(uint8_t *next, uint64_t value) {
    for (; JU_UNLIKELY(value > 0x7f); value >>= 7)
        *next++ = (uint8_t)(value | 0x80);
    *next++ = (uint8_t)value;
    return next;
}

JU_INLINE uint8_t *ju_store_sleb(uint8_t *next, int64_t value) {
    for (; value < -64 || value > 63; value >>= 7)
        *next++ = (uint8_t)(value | 0x80);
    *next++ = value & 0x7f;
    return next;
}

void ju_put_uleb(ju_writer *writer, uint64_t value);
void ju_put_sleb(ju_writer *writer, int64_t value);

/* Appends a string and its terminator. */
void ju_put_string(ju_writer *writer, const char *text);

/* Appends zeros until the number of bytes from offset `base` on is a multiple of `alignment`. */
void ju_put_padding(ju_writer *writer, size_t base, size_t alignment);

/* Overwrites `size` bytes that were put earlier. */
void ju_patch_uint(ju_writer *writer, size_t offset, uint64_t value, size_t size);

#endif
