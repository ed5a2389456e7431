/* The parts of the growing byte buffer that are not inline in writer.h. */
#include "base/writer.h"

#include "base/memory.h"

bool ju_writer_grow(ju_writer *writer, size_t more) {
    size_t capacity = 2 * (writer->size + more) + 128;
    bool fits = !writer->failed && more < SIZE_MAX / 8 && writer->size < SIZE_MAX / 4;
    uint8_t *bytes = fits ? ju_allocate(capacity) : NULL;
    if (!bytes) {
        writer->failed = true;
        return false;
    }
    if (writer->size)
        memcpy(bytes, writer->bytes, writer->size);
    ju_free(writer->bytes, writer->capacity);
    writer->bytes = bytes;
    writer->capacity = capacity;
    return true;
}

void ju_writer_free(ju_writer *writer) {
    ju_free(writer->bytes, writer->capacity);
    *writer = (ju_writer){0};
}

void ju_put_uleb(ju_writer *writer, uint64_t value) {
    uint8_t *next = ju_begin_put(writer, JU_LONGEST_LEB);
    if (next)
        ju_end_put(writer, ju_store_uleb(next, value));
}

void ju_put_sleb(ju_writer *writer, int64_t value) {
    uint8_t *next = ju_begin_put(writer, JU_LONGEST_LEB);
    if (next)
        ju_end_put(writer, ju_store_sleb(next, value));
}

void ju_put_string(ju_writer *writer, const char *text) {
    ju_put_bytes(writer, text, strlen(text) + 1);
}

void ju_put_padding(ju_writer *writer, size_t base, size_t alignment) {
    size_t size = (base - writer->size) & (alignment - 1);
    void *space = ju_put_space(writer, size);
    if (space)
        memset(space, 0, size);
}

void ju_patch_uint(ju_writer *writer, size_t offset, uint64_t value, size_t size) {
    if (!writer->failed)
        memcpy(writer->bytes + offset, &value, size);
}
