/* Quick hashes of words and of bytes, for tables and caches. They are not cryptographic. */
#ifndef JU_BASE_HASH_H
#define JU_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* 2^64 divided by the golden ratio. The high bits of a product with it make a good hash. */
#define JU_HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15)

/* Adds a word to a hash, all of whose bits are then usable. */
static inline uint64_t ju_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * JU_HASH_FACTOR;
    return hash ^ hash >> 32;
}

/* Adds bytes to a hash. Their last word overlaps the one before it. */
static inline uint64_t ju_mix_bytes(uint64_t hash, const void *data, size_t size) {
    const uint8_t *bytes = data;
    uint64_t word = 0;
    hash += (uint64_t)size << 56;
    if (size < sizeof word) {
        for (size_t i = 0; i < size; i++)
            word = word << 8 | bytes[i];
        return ju_mix(hash, word);
    }
    for (size_t at = 0; at + sizeof word < size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        hash = ju_mix(hash, word);
    }
    memcpy(&word, bytes + size - sizeof word, sizeof word);
    return ju_mix(hash, word);
}

static inline uintptr_t ju_hash_bytes(const void *data, size_t size) {
    return (uintptr_t)ju_mix_bytes(0, data, size);
}

#endif
