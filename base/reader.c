/* Reads LEB128 numbers that are too long for the inline paths in reader.h. */
#include "base/reader.h"

uint64_t ju_read_long_leb(ju_reader *reader, bool is_signed) {
    /* Assemblers pad LEB128 numbers to align what follows, so allow more than ten bytes. */
    enum { LONGEST = 24 };
    size_t start = reader->at;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 7 * LONGEST; shift += 7) {
        uint8_t byte = ju_read_u8(reader);
        uint64_t bits = byte & 0x7f;
        if (shift < 64)
            value |= bits << shift;
        if (shift >= 63 && bits != (is_signed ? (value >> 63) * 0x7f : shift == 63 ? bits & 1 : 0))
            break;
        if (byte & 0x80)
            continue;
        if (is_signed && shift < 57 && (byte & 0x40))
            value |= UINT64_MAX << (shift + 7);
        return ju_reader_ok(reader) ? value : 0;
    }
    ju_reader_fail(reader, JU_ERR_MALFORMED, start, "a LEB128 number does not fit in 64 bits");
    return 0;
}
