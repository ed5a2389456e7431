/* The stored form of a function's source locations, and its decoder.
 *
 * The table lies in the function's detail block, and is laid out alike on every CPU. Its arrays
 * hold little-endian integers of the widths in bytes that the header gives:
 *
 *   header     ju_source_header
 *   texts      for each file name or inlined name, its distance from the text base, divided by 8
 *   offsets    for each block of JU_BLOCK_ROWS rows, the code offset of its first row
 *   positions  for each block, where it begins in `rows`
 *   sites      if there are inlined calls: a base for their user data, and then each call
 *   rows       the locations by ascending code offset
 *   text base  8 bytes: the lowest address of the function's texts (see shared_text.h)
 *
 * Each site and each block begins on a byte, and is made of the Exp-Golomb numbers of bit_code.h. A
 * site is known by its position in `sites`, which is never 0. It holds:
 *
 *   - the distance back to the site that the call is in, or to position 0 if there is none
 *   - the number of the callee's name, and the file, line and column of the call
 *   - a bit for whether it has user data, and if so its two halves, exclusive-ored with the base
 *
 * A row says how a location differs from the one before it. Each block starts from a place of all
 * zeros, so a lookup searches `offsets` and decodes only one block. A row holds:
 *
 *   - the advance in the code
 *   - its ju_row_kind: one bit for whether it is not JU_ROW_HERE, and if so one for whether it is
 *     JU_ROW_ELSEWHERE
 *   - for JU_ROW_ELSEWHERE: the change of site, the file plus one or 0 for the same, and the line;
 *     for the other kinds, the change of line
 *   - 0 for the same column; otherwise the column, plus one if it is lower than before
 *
 * The decoder accepts any sites and rows, since it reads tables that are being freed and those of
 * other processes. */
#ifndef JU_JITINFO_SOURCE_TABLE_H
#define JU_JITINFO_SOURCE_TABLE_H

#include "emit/source.h"
#include "jitinfo/bit_code.h"

typedef struct ju_source_header {
    uint32_t text_count;
    uint32_t row_count;
    uint32_t sites_size;
    uint32_t rows_size;
    uint8_t text_width; /* each width is from 1 to 8 */
    uint8_t offset_width;
    uint8_t position_width;
    uint8_t user_data_width; /* of the base, so this is also the position of the first site */
} ju_source_header;

typedef enum ju_row_kind {
    JU_ROW_HERE, /* in the same site and file as the row before */
    /* In those that were last left. Scheduled code often alternates between two. */
    JU_ROW_BACK,
    JU_ROW_ELSEWHERE
} ju_row_kind;

/* The order of each field's code. These gave the smallest tables for gcc's optimised code. */
enum {
    JU_ORDER_ADVANCE = 3,
    JU_ORDER_SITE = 4,
    JU_ORDER_NAME = 3,
    JU_ORDER_FILE = 0,
    JU_ORDER_LINE = 6,
    JU_ORDER_LINE_CHANGE = 0,
    JU_ORDER_COLUMN = 4,
    JU_ORDER_LOW_HALF = 16,
    JU_ORDER_HIGH_HALF = 0
};

enum {
    JU_BLOCK_ROWS = 16,
    JU_TEXT_ALIGNMENT = 8,
    JU_LONGEST_ROW = 5 * JU_LONGEST_NUMBER_BITS / 8 + 2, /* both are in bytes */
    JU_LONGEST_SITE = 7 * JU_LONGEST_NUMBER_BITS / 8 + 2
};

/* Where each part begins, counting from the header, and where the table ends. */
typedef struct ju_source_layout {
    uint64_t texts;
    uint64_t offsets;
    uint64_t positions;
    uint64_t sites;
    uint64_t rows;
    uint64_t text_base;
    uint64_t end;
} ju_source_layout;

JU_INLINE uint32_t ju_source_block_count(const ju_source_header *header) {
    return (uint32_t)(((uint64_t)header->row_count + JU_BLOCK_ROWS - 1) / JU_BLOCK_ROWS);
}

JU_INLINE uint32_t ju_rows_in_block(const ju_source_header *header, uint32_t block) {
    uint32_t rest = header->row_count - block * JU_BLOCK_ROWS;
    return rest < JU_BLOCK_ROWS ? rest : JU_BLOCK_ROWS;
}

JU_INLINE ju_source_layout ju_lay_out_source(const ju_source_header *header) {
    uint64_t blocks = ju_source_block_count(header);
    ju_source_layout at;
    at.texts = sizeof *header;
    at.offsets = at.texts + (uint64_t)header->text_count * header->text_width;
    at.positions = at.offsets + blocks * header->offset_width;
    at.sites = at.positions + blocks * header->position_width;
    at.rows = at.sites + header->sites_size;
    at.text_base = at.rows + header->rows_size;
    at.end = at.text_base + sizeof(uint64_t);
    return at;
}

/* The state of decoding one block. Set the first three and zero the rest. */
typedef struct ju_row_decoder {
    ju_bit_reader bits;
    uint32_t rows_left;
    uint32_t offset;
    ju_source_place place;
    ju_source_place left; /* where JU_ROW_BACK returns to */
} ju_row_decoder;

/* Moves on to the block's next row, unless it has none or that begins after the offset `limit`. */
JU_INLINE bool ju_decode_source_row(ju_row_decoder *decoder, uint32_t limit) {
    if (!decoder->rows_left)
        return false;
    ju_bit_reader bits = decoder->bits;
    ju_fill_bits(&bits);
    uint32_t offset = decoder->offset + ju_take_number(&bits, JU_ORDER_ADVANCE);
    if (offset > limit)
        return false;
    ju_source_place *place = &decoder->place;
    ju_row_kind kind = JU_ROW_HERE;
    if (ju_take_bits(&bits, 1)) {
        kind = ju_take_bits(&bits, 1) ? JU_ROW_ELSEWHERE : JU_ROW_BACK;
        ju_source_place earlier = decoder->left;
        decoder->left = *place;
        if (kind == JU_ROW_BACK)
            *place = earlier;
    }
    if (kind == JU_ROW_ELSEWHERE) {
        place->site += ju_unzigzag(ju_take_number(&bits, JU_ORDER_SITE));
        uint32_t file = ju_take_number(&bits, JU_ORDER_FILE);
        place->file = file ? file - 1 : place->file;
        place->line = ju_take_number(&bits, JU_ORDER_LINE);
    } else {
        place->line += ju_unzigzag(ju_take_number(&bits, JU_ORDER_LINE_CHANGE));
    }
    uint32_t column = ju_take_number(&bits, JU_ORDER_COLUMN);
    /* Columns cannot be predicted, so this has no branch. */
    uint32_t is_same = -(uint32_t)!column;
    place->column = (place->column & is_same) | ((column - (column <= place->column)) & ~is_same);
    decoder->rows_left--;
    decoder->offset = offset;
    decoder->bits.position = bits.position;
    return true;
}

typedef struct ju_stored_call {
    ju_source_place place; /* of the call */
    uint32_t name;
    uint64_t user_data;
} ju_stored_call;

/* Decodes the call at position `site`, where `bits` stands. */
JU_INLINE ju_stored_call ju_decode_source_site(ju_bit_reader *bits, uint32_t site,
                                               uint64_t user_data_base) {
    ju_fill_bits(bits);
    ju_stored_call call = {.place.site = site - ju_take_number(bits, JU_ORDER_SITE)};
    call.name = ju_take_number(bits, JU_ORDER_NAME);
    call.place.file = ju_take_number(bits, JU_ORDER_FILE);
    call.place.line = ju_take_number(bits, JU_ORDER_LINE);
    call.place.column = ju_take_number(bits, JU_ORDER_COLUMN);
    if (ju_take_bits(bits, 1)) {
        call.user_data = user_data_base ^ ju_take_number(bits, JU_ORDER_LOW_HALF);
        call.user_data ^= (uint64_t)ju_take_number(bits, JU_ORDER_HIGH_HALF) << 32;
    }
    return call;
}

/* ---- A table in this process. Whatever follows its header, no read leaves its bounds. ---- */

typedef struct ju_source_table {
    const uint8_t *bytes;
    ju_source_header header; /* a copy; zero if the function has no table */
    ju_source_layout at;
} ju_source_table;

JU_INLINE ju_source_table ju_source_table_at(const ju_source_header *stored) {
    ju_source_table table;
    table.bytes = (const uint8_t *)stored;
    table.header = *stored;
    table.at = ju_lay_out_source(&table.header);
    return table;
}

JU_INLINE ju_bit_reader ju_source_bits_at(const ju_source_table *table, uint64_t position) {
    return (ju_bit_reader){
        .bytes = table->bytes, .size = (size_t)table->at.end, .position = 8 * position};
}

JU_INLINE uint64_t ju_source_integer(const ju_source_table *table, uint64_t array, uint32_t index,
                                     unsigned width) {
    uint64_t position = array + (uint64_t)index * width;
    return ju_bounded_word(table->bytes, (size_t)table->at.end, position) &
           UINT64_MAX >> (64 - 8 * width);
}

JU_INLINE uint32_t ju_source_block_offset(const ju_source_table *table, uint32_t block) {
    return (uint32_t)ju_source_integer(table, table->at.offsets, block, table->header.offset_width);
}

/* The last block that begins at or before `offset`, or else the first. There is at least one. */
JU_INLINE uint32_t ju_find_source_block(const ju_source_table *table, uint32_t offset) {
    uint32_t found = 0;
    for (uint32_t count = ju_source_block_count(&table->header); count > 1; count -= count / 2)
        found +=
            count / 2 & -(uint32_t)(ju_source_block_offset(table, found + count / 2) <= offset);
    return found;
}

JU_INLINE ju_row_decoder ju_open_source_block(const ju_source_table *table, uint32_t block) {
    uint64_t position =
        ju_source_integer(table, table->at.positions, block, table->header.position_width);
    return (ju_row_decoder){.bits = ju_source_bits_at(table, table->at.rows + position),
                            .rows_left = ju_rows_in_block(&table->header, block),
                            .offset = ju_source_block_offset(table, block)};
}

/* `site` is not 0. If `next` is not NULL, it gets the position of the site after this one. */
JU_INLINE ju_stored_call ju_source_call_at(const ju_source_table *table, uint32_t site,
                                           uint32_t *next) {
    uint64_t base = ju_source_integer(table, table->at.sites, 0, table->header.user_data_width);
    ju_bit_reader bits = ju_source_bits_at(table, table->at.sites + site);
    ju_stored_call call = ju_decode_source_site(&bits, site, base);
    if (next)
        *next = (uint32_t)((bits.position + 7) / 8 - table->at.sites);
    return call;
}

JU_INLINE const char *ju_source_text_at(const ju_source_table *table, uint32_t number) {
    uint64_t distance = ju_source_integer(table, table->at.texts, number, table->header.text_width);
    uint64_t base;
    __builtin_memcpy(&base, table->bytes + table->at.text_base, sizeof base);
    return ju_pointer(base + distance * JU_TEXT_ALIGNMENT);
}

/* ---- Writers, under the lock. ---- */

/* Appends the table of a finished builder that has locations, at a multiple of 4. Unless `out` has
 * failed afterwards, the table holds a reference to each of its texts. */
void ju_put_source_table(ju_writer *out, const ju_described_source *source);
void ju_release_source_texts(const ju_source_header *stored);

#endif
