/* The bounded cursor that all decoding goes through. After its first failure every read gives 0 and
 * the reader is at its end, so loops stop and callers test once. Integers are little-endian. */
#ifndef JU_BASE_READER_H
#define JU_BASE_READER_H

#include "base/compiler.h"
#include "jitunwind/decode.h"

#include <string.h>

typedef struct ju_reader {
    const uint8_t *bytes;
    size_t at;  /* never above `end` */
    size_t end; /* lower it to confine the reader to a record */
    ju_decode_error error;
} ju_reader;

static inline ju_reader ju_reader_of(const void *bytes, size_t at, size_t end) {
    return (ju_reader){.bytes = bytes, .at = at < end ? at : end, .end = end};
}

static inline void ju_reader_fail(ju_reader *reader, ju_status status, size_t offset,
                                  const char *reason) {
    if (reader->error.status == JU_OK)
        reader->error = (ju_decode_error){.status = status, .offset = offset, .reason = reason};
    reader->at = reader->end;
}

static inline bool ju_reader_ok(const ju_reader *reader) {
    return reader->error.status == JU_OK;
}

/* Returns the status, and on failure fills in `error` if there is one. */
static inline ju_status ju_reader_finish(const ju_reader *reader, ju_decode_error *error) {
    if (error && !ju_reader_ok(reader))
        *error = reader->error;
    return reader->error.status;
}

static inline bool ju_skip(ju_reader *reader, uint64_t size) {
    if (JU_UNLIKELY(size > reader->end - reader->at)) {
        ju_reader_fail(reader, JU_ERR_TRUNCATED, reader->at, "a field runs past the end");
        return false;
    }
    reader->at += (size_t)size;
    return true;
}

static inline void ju_seek(ju_reader *reader, uint64_t offset) {
    if (offset > reader->end)
        ju_reader_fail(reader, JU_ERR_TRUNCATED, reader->at, "an offset points past the end");
    else if (ju_reader_ok(reader))
        reader->at = (size_t)offset;
}

/* Reads an unsigned integer of `size` bytes, which is at most 8. */
JU_INLINE uint64_t ju_read_uint(ju_reader *reader, size_t size) {
    uint64_t value = 0;
    if (ju_skip(reader, size))
        memcpy(&value, reader->bytes + reader->at - size, size);
    return value;
}

static inline int64_t ju_sign_extend(uint64_t value, size_t size) {
    return (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

JU_INLINE int64_t ju_read_int(ju_reader *reader, size_t size) {
    return ju_sign_extend(ju_read_uint(reader, size), size);
}

JU_INLINE uint8_t ju_read_u8(ju_reader *reader) {
    return (uint8_t)ju_read_uint(reader, 1);
}

uint64_t ju_read_long_leb(ju_reader *reader, bool is_signed);

JU_INLINE uint64_t ju_read_uleb(ju_reader *reader) {
    if (JU_LIKELY(reader->at < reader->end && reader->bytes[reader->at] < 0x80))
        return reader->bytes[reader->at++];
    return ju_read_long_leb(reader, false);
}

JU_INLINE int64_t ju_read_sleb(ju_reader *reader) {
    if (JU_LIKELY(reader->at < reader->end && reader->bytes[reader->at] < 0x80))
        return (reader->bytes[reader->at++] ^ 0x40) - 0x40;
    return (int64_t)ju_read_long_leb(reader, true);
}

#endif
