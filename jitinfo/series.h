/* A "series" is a few hundred functions of a foreign table that follow each other in memory. It has
 * one record, marked JU_RECORD_SERIES, whose `fde` points to the index below. So a large table is
 * taken in the time that it takes to scan it, at five bytes for each function.
 *
 * The index has every function's range, because a lookup must not read the table: its owner may
 * free that at any moment. Each function, or "member", has an id of its own (ju_member_id). Other
 * processes read the index, so its layout is the same on every CPU. */
#ifndef JU_JITINFO_SERIES_H
#define JU_JITINFO_SERIES_H

#include "jitinfo/detail.h"

enum {
    JU_SERIES_BLOCKS = 59, /* The whole index then fits in 4 KiB. */
    JU_BLOCK_MEMBERS = 15,
    JU_BLOCK_NUMBERS = 16, /* A member's number is its block's times this, plus its slot. */
    JU_GAP_BITS = 8
};

_Static_assert((JU_SERIES_BLOCKS * JU_BLOCK_NUMBERS) <= JU_SERIES_IDS, "each member has an id");

#define JU_NO_MEMBER UINT32_MAX

typedef struct ju_series_block {
    /* The distance from the series' first FDE to the block's first. Each later member's FDE follows
     * the one before it, with at most one CIE between them. */
    uint32_t fde;
    /* For each member, the offset of its end in the block, above the size of the gap before it. The
     * slots after the last hold JU_NO_MEMBER. */
    uint32_t slots[JU_BLOCK_MEMBERS];
} ju_series_block;

typedef struct ju_series {
    uint32_t zero; /* A reader that knows nothing of series sees the end of a table, and no FDE. */
    uint32_t block_count;
    uint64_t first_fde;
    uint32_t batch;                    /* writers only: the index of the table's first record */
    uint32_t starts[JU_SERIES_BLOCKS]; /* of the blocks, from the record's start */
    ju_series_block blocks[JU_SERIES_BLOCKS]; /* Only `block_count` are allocated. */
} ju_series;

typedef struct ju_member {
    uint32_t number;
    uint32_t offset; /* from the record's start */
    uint32_t size;
} ju_member;

static inline size_t ju_series_size(uint32_t block_count) {
    return offsetof(ju_series, blocks) + block_count * sizeof(ju_series_block);
}

static inline const ju_series *ju_series_of(const ju_record *record) {
    return ju_pointer((uintptr_t)JU_LOAD(record->fde));
}

static inline ju_function_id ju_member_id(uint64_t record_id, uint32_t number) {
    return record_id + ((uint64_t)number << JU_INDEX_BITS);
}

static inline uint32_t ju_member_number(uint64_t record_id, ju_function_id id) {
    return (uint32_t)((id - record_id) >> JU_INDEX_BITS);
}

/* The next two read no more than `block_count` blocks, whatever the index holds. They return false
 * if there is no such member. */
bool ju_get_member(const ju_series *series, uint32_t block_count, uint32_t number,
                   ju_member *member);

/* Finds the first member that ends after `offset`. It may also begin after it. */
bool ju_search_series(const ju_series *series, uint32_t block_count, uint32_t offset,
                      ju_member *member);

/* ---- Readers of this process, which check the record afterwards (record.h R4). ---- */

/* Narrows `function`, which has just been copied from a series' record, to the first member that
 * ends after `address`. */
bool ju_narrow_to_member(ju_function *function, uintptr_t address);

/* Returns false if the series has no member with this id. */
bool ju_find_start_of_member(const ju_record *record, ju_function_id id, uintptr_t *start);

/* The FDE of a member that was live as `id`, or NULL if it is gone. This reads the foreign table.
 */
const uint8_t *ju_fde_of_member(const ju_record *record, ju_function_id id);

#endif
