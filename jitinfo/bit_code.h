/* Reads and writes strings of bits, lowest bit first, and Exp-Golomb numbers in them.
 *
 * The Exp-Golomb code of order k writes n + 2^k, which has w + 1 bits, as w - k zeros, a one, and
 * its low w bits. So a number below 2^k takes k + 1 bits, and each doubling takes two more.
 *
 * The reader accepts any bytes. It is inline so that it shares its callers' JU_UNCHECKED_READS. */
#ifndef JU_JITINFO_BIT_CODE_H
#define JU_JITINFO_BIT_CODE_H

#include "base/writer.h"

enum {
    JU_LONGEST_NUMBER_BITS = 65, /* for a uint32_t */
    JU_BITS_PER_FILL = 57        /* what a load of 8 bytes gives when it begins in mid-byte */
};

/* The 8 bytes from `offset` on, or the last 8 of `size` if those would run past it. So whatever is
 * to be read must be followed by 8 other bytes. */
JU_INLINE uint64_t ju_bounded_word(const uint8_t *bytes, size_t size, uint64_t offset) {
    uint64_t word;
    __builtin_memcpy(&word, bytes + (offset < size - 8 ? offset : size - 8), sizeof word);
    return word;
}

/* Set the first three, and call ju_fill_bits before reading. */
typedef struct ju_bit_reader {
    const uint8_t *bytes;
    size_t size;       /* includes 8 bytes after the bits */
    uint64_t position; /* of the next bit */
    uint64_t word;     /* holds the next `left` bits, and is never 0 */
    unsigned left;
} ju_bit_reader;

JU_INLINE void ju_fill_bits(ju_bit_reader *reader) {
    uint64_t word = ju_bounded_word(reader->bytes, reader->size, reader->position / 8);
    reader->word = word >> reader->position % 8 | (uint64_t)1 << 63;
    reader->left = JU_BITS_PER_FILL;
}

JU_INLINE void ju_skip_bits(ju_bit_reader *reader, unsigned count) {
    reader->word >>= count;
    reader->position += count;
    reader->left -= count;
}

JU_INLINE uint64_t ju_take_bits(ju_bit_reader *reader, unsigned count) {
    if (JU_UNLIKELY(count > reader->left))
        ju_fill_bits(reader);
    uint64_t bits = reader->word & (((uint64_t)1 << count) - 1);
    ju_skip_bits(reader, count);
    return bits;
}

/* `order` is at most 24. */
JU_INLINE uint32_t ju_take_number(ju_bit_reader *reader, unsigned order) {
    unsigned zeros = (unsigned)__builtin_ctzll(reader->word);
    uint64_t low_bits;
    if (JU_LIKELY(2 * zeros + 1 + order <= reader->left)) {
        low_bits = reader->word >> (zeros + 1) & (((uint64_t)1 << (zeros + order)) - 1);
        ju_skip_bits(reader, 2 * zeros + 1 + order);
    } else {
        ju_fill_bits(reader);
        zeros = (unsigned)__builtin_ctzll(reader->word | (uint64_t)1 << 32);
        ju_skip_bits(reader, zeros + 1);
        low_bits = ju_take_bits(reader, zeros + order);
    }
    return (uint32_t)(((uint64_t)1 << (zeros + order)) + low_bits - (1U << order));
}

/* Set `out` and zero the rest. */
typedef struct ju_bit_writer {
    ju_writer *out;
    uint64_t word; /* holds `count` bits that are not in `out` yet, fewer than 8 between calls */
    unsigned count;
} ju_bit_writer;

/* `count` is below JU_BITS_PER_FILL, and `bits` has no more than that. */
static inline void ju_put_bits(ju_bit_writer *writer, uint64_t bits, unsigned count) {
    writer->word |= bits << writer->count;
    writer->count += count;
    uint8_t *next = ju_begin_put(writer->out, sizeof writer->word);
    if (next) {
        memcpy(next, &writer->word, sizeof writer->word);
        ju_end_put(writer->out, next + writer->count / 8);
    }
    writer->word >>= writer->count & ~7U;
    writer->count %= 8;
}

static inline void ju_put_number(ju_bit_writer *writer, uint32_t number, unsigned order) {
    uint64_t biased = (uint64_t)number + (1U << order);
    unsigned width = 63 - (unsigned)__builtin_clzll(biased);
    ju_put_bits(writer, (uint64_t)1 << (width - order), width - order + 1);
    ju_put_bits(writer, biased - ((uint64_t)1 << width), width);
}

/* Pads with zeros up to a whole byte, so that all bits are in `out`. */
static inline void ju_flush_bits(ju_bit_writer *writer) {
    ju_put_bits(writer, 0, -writer->count % 8);
}

/* Maps the differences 0, -1, 1, -2... to 0, 1, 2, 3..., and back. */
JU_INLINE uint32_t ju_zigzag(uint32_t difference) {
    return difference << 1 ^ -(difference >> 31);
}

JU_INLINE uint32_t ju_unzigzag(uint32_t number) {
    return number >> 1 ^ -(number & 1);
}

#endif
