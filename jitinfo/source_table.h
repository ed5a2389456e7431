/* The stored form of a function's source locations, and its decoder.
 *
 * The table lies in the function's detail block, and is laid out alike on every CPU:
 *
 *   header  ju_source_header
 *   texts   uint64_t each: the address of a file name or an inlined function's name (shared_text.h)
 *   blocks  ju_source_block each, by ascending code offset
 *   sites   the inlined calls, if any: a uint64_t base for their user data, then each call
 *   rows    the locations by ascending code offset, at most JU_BLOCK_ROWS to a block
 *
 * Numbers in sites and rows are ULEB128. A difference is first mapped to an unsigned number, by
 * ju_zigzag. A site is known by its position in `sites`, which is never 0, and holds:
 *
 *   the distance back to the site that the call is in, or to position 0 if there is none
 *   twice the number of the callee's name, plus 1 if it has user data
 *   the file, line and column of the call
 *   the user data, exclusive-ored with the base, if it has any
 *
 * A row says how a location differs from the one before it. Each block starts from a place of all
 * zeros, so a lookup searches the blocks and decodes only one. A row is one byte of flags and an
 * advance (see JU_ROW_*), then what that byte calls for, in this order: the rest of the advance,
 * the site's difference, the file, the line's difference (always there), and the column.
 *
 * The decoder accepts any bytes, since it reads tables that are being freed and those of other
 * processes. It is inline so that it shares its callers' JU_UNCHECKED_READS, which ju_reader
 * cannot. */
#ifndef JU_JITINFO_SOURCE_TABLE_H
#define JU_JITINFO_SOURCE_TABLE_H

#include "emit/source.h"

typedef struct ju_source_header {
    uint32_t text_count;
    uint32_t block_count;
    uint32_t sites_size;
    uint32_t rows_size;
} ju_source_header;

typedef struct ju_source_block {
    uint32_t offset;   /* in the code, of its first row */
    uint32_t position; /* in `rows`; it ends where the next block begins */
} ju_source_block;

enum {
    JU_ROW_ADVANCE = 31, /* the mask of the advance in code; at this value, a number is added */
    JU_ROW_COLUMN = 1 << 5,
    JU_ROW_MOVE = 3 << 6,     /* the mask of these three; without one, site and file stay */
    JU_ROW_BACK = 1 << 6,     /* to the place that the last move left; scheduled code alternates */
    JU_ROW_NEW_SITE = 2 << 6, /* in the same file */
    JU_ROW_NEW_FILE = 3 << 6, /* the site's difference is there too */

    JU_FIRST_SITE = sizeof(uint64_t),
    JU_BLOCK_ROWS = 16,
    JU_LONGEST_ROW = 1 + 5 * 5,
    JU_LONGEST_SITE = 5 * 5 + JU_LONGEST_LEB
};

/* Where each part begins, counting from the header, and where the table ends. */
typedef struct ju_source_layout {
    uint64_t texts;
    uint64_t blocks;
    uint64_t sites;
    uint64_t rows;
    uint64_t end;
} ju_source_layout;

JU_INLINE ju_source_layout ju_lay_out_source(ju_source_header header) {
    ju_source_layout at = {.texts = sizeof header};
    at.blocks = at.texts + (uint64_t)header.text_count * sizeof(uint64_t);
    at.sites = at.blocks + (uint64_t)header.block_count * sizeof(ju_source_block);
    at.rows = at.sites + header.sites_size;
    at.end = at.rows + header.rows_size;
    return at;
}

/* Maps the differences 0, -1, 1, -2... to 0, 1, 2, 3..., and back. */
JU_INLINE uint32_t ju_zigzag(uint32_t difference) {
    return difference << 1 ^ -(difference >> 31);
}

JU_INLINE uint32_t ju_unzigzag(uint64_t number) {
    return (uint32_t)number >> 1 ^ -((uint32_t)number & 1);
}

typedef struct ju_source_bytes {
    const uint8_t *next;
    const uint8_t *end;
} ju_source_bytes;

/* Gives 0 at the end. */
JU_INLINE uint64_t ju_take_source_number(ju_source_bytes *bytes) {
    if (JU_LIKELY(bytes->next < bytes->end && *bytes->next < 0x80))
        return *bytes->next++;
    uint64_t number = 0;
    for (unsigned shift = 0; bytes->next < bytes->end && shift < 64; shift += 7) {
        uint8_t byte = *bytes->next++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

/* The state of decoding one block. Start with its bytes and offset, and the rest zero. */
typedef struct ju_row_decoder {
    ju_source_bytes bytes;
    uint32_t offset;
    ju_source_place place;
    ju_source_place left; /* where JU_ROW_BACK returns to */
} ju_row_decoder;

/* Moves on to the block's next row, unless it has none or that begins after the offset `limit`. */
JU_INLINE bool ju_decode_source_row(ju_row_decoder *decoder, uint32_t limit) {
    ju_source_bytes bytes = decoder->bytes;
    if (bytes.next >= bytes.end)
        return false;
    unsigned flags = *bytes.next++;
    uint32_t offset = decoder->offset + (flags & JU_ROW_ADVANCE);
    if ((flags & JU_ROW_ADVANCE) == JU_ROW_ADVANCE)
        offset += (uint32_t)ju_take_source_number(&bytes);
    if (offset > limit)
        return false;
    unsigned move = flags & JU_ROW_MOVE;
    if (move) {
        ju_source_place earlier = decoder->left;
        decoder->left = decoder->place;
        if (move == JU_ROW_BACK)
            decoder->place = earlier;
        else
            decoder->place.site += ju_unzigzag(ju_take_source_number(&bytes));
        if (move == JU_ROW_NEW_FILE)
            decoder->place.file = (uint32_t)ju_take_source_number(&bytes);
    }
    decoder->place.line += ju_unzigzag(ju_take_source_number(&bytes));
    if (flags & JU_ROW_COLUMN)
        decoder->place.column = (uint32_t)ju_take_source_number(&bytes);
    decoder->offset = offset;
    decoder->bytes = bytes;
    return true;
}

typedef struct ju_stored_call {
    ju_source_place place; /* of the call */
    uint32_t name;
    uint64_t user_data;
} ju_stored_call;

/* Decodes the call at position `site`, where `bytes` begins. */
JU_INLINE ju_stored_call ju_decode_source_site(ju_source_bytes *bytes, uint32_t site,
                                               uint64_t user_data_base) {
    ju_stored_call call = {.place.site = site - (uint32_t)ju_take_source_number(bytes)};
    uint32_t name = (uint32_t)ju_take_source_number(bytes);
    call.name = name / 2;
    call.place.file = (uint32_t)ju_take_source_number(bytes);
    call.place.line = (uint32_t)ju_take_source_number(bytes);
    call.place.column = (uint32_t)ju_take_source_number(bytes);
    if (name % 2)
        call.user_data = ju_take_source_number(bytes) ^ user_data_base;
    return call;
}

/* ---- A table in this process. Whatever its contents, no read leaves the header's bounds. ---- */

typedef struct ju_source_table {
    ju_source_header header; /* a copy; zero if the function has no table */
    const uint64_t *texts;
    const ju_source_block *blocks;
    const uint8_t *sites;
    const uint8_t *rows;
} ju_source_table;

JU_INLINE ju_source_table ju_source_table_at(const ju_source_header *stored) {
    ju_source_table table = {.header = *stored};
    ju_source_layout at = ju_lay_out_source(table.header);
    table.texts = ju_pointer((uintptr_t)stored + at.texts);
    table.blocks = ju_pointer((uintptr_t)stored + at.blocks);
    table.sites = ju_pointer((uintptr_t)stored + at.sites);
    table.rows = ju_pointer((uintptr_t)stored + at.rows);
    return table;
}

/* The last block that begins at or before `offset`, or else the first. There is at least one. */
JU_INLINE uint32_t ju_find_source_block(const ju_source_table *table, uint32_t offset) {
    uint32_t found = 0;
    for (uint32_t count = table->header.block_count; count > 1; count -= count / 2)
        found += count / 2 & -(uint32_t)(table->blocks[found + count / 2].offset <= offset);
    return found;
}

JU_INLINE ju_row_decoder ju_open_source_block(const ju_source_table *table, uint32_t number) {
    uint32_t size = table->header.rows_size;
    ju_source_block block = table->blocks[number];
    uint32_t end =
        number + 1 < table->header.block_count ? table->blocks[number + 1].position : size;
    return (ju_row_decoder){.bytes = {table->rows + (block.position < size ? block.position : size),
                                      table->rows + (end < size ? end : size)},
                            .offset = block.offset};
}

/* `site` is not 0. If `next` is not NULL, it gets the position of the site after this one. */
JU_INLINE ju_stored_call ju_source_call_at(const ju_source_table *table, uint32_t site,
                                           uint32_t *next) {
    uint64_t base;
    if (site < JU_FIRST_SITE || site >= table->header.sites_size)
        return (ju_stored_call){0};
    __builtin_memcpy(&base, table->sites, sizeof base);
    ju_source_bytes bytes = {table->sites + site, table->rows};
    ju_stored_call call = ju_decode_source_site(&bytes, site, base);
    if (next)
        *next = (uint32_t)(bytes.next - table->sites);
    return call;
}

JU_INLINE const char *ju_source_text_at(const ju_source_table *table, uint32_t number) {
    return ju_pointer(table->texts[number < table->header.text_count ? number : 0]);
}

/* ---- Writers, under the lock. ---- */

/* Appends the table of a finished builder that has locations. `out` is at a multiple of 8. The
 * texts are left unset, for ju_share_source_texts. */
void ju_put_source_table(ju_writer *out, const ju_described_source *source);

/* Fills in the texts of a table that has reached its final place. False, with nothing taken, if
 * there is no memory. */
bool ju_share_source_texts(ju_source_header *stored, const ju_described_source *source);
void ju_release_source_texts(const ju_source_header *stored);

#endif
