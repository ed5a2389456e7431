/* Encodes a function's source locations in the form that source_table.h describes. */
#include "jitinfo/source_table.h"

#include "jitinfo/shared_text.h"

/* The header gives sizes and widths, so the parts that decide them are made first. */
typedef struct source_parts {
    ju_writer texts;           /* uint64_t: each one's address */
    ju_writer site_positions;  /* uint32_t, by the builder's numbers for sites */
    ju_writer block_positions; /* uint32_t */
    ju_writer sites;
    ju_writer rows;
} source_parts;

static uint8_t width_in_bytes(uint64_t largest) {
    return (uint8_t)(8 - __builtin_clzll(largest | 1) / 8);
}

static uint32_t position_of_site(const source_parts *parts, uint32_t site) {
    return site && !parts->site_positions.failed
               ? JU_ITEMS(parts->site_positions, uint32_t)[site - 1]
               : 0;
}

/* Returns the width of the base for user data. */
static uint8_t encode_source_sites(source_parts *parts, const ju_writer *described) {
    const ju_described_call *calls = JU_ITEMS(*described, ju_described_call);
    size_t count = JU_ITEM_COUNT(*described, ju_described_call);
    /* A runtime's pointers tend to share their high bits. */
    uint64_t base = 0;
    for (size_t i = 0; i < count && !base; i++)
        base = calls[i].user_data;
    if (count)
        ju_put_uint(&parts->sites, base, width_in_bytes(base));
    ju_bit_writer bits = {.out = &parts->sites};
    for (size_t i = 0; i < count; i++) {
        const ju_described_call *call = &calls[i];
        uint32_t position = (uint32_t)parts->sites.size;
        ju_put_uint(&parts->site_positions, position, sizeof position);
        ju_put_number(&bits, position - position_of_site(parts, call->place.site), JU_ORDER_SITE);
        ju_put_number(&bits, call->name, JU_ORDER_NAME);
        ju_put_number(&bits, call->place.file, JU_ORDER_FILE);
        ju_put_number(&bits, call->place.line, JU_ORDER_LINE);
        ju_put_number(&bits, call->place.column, JU_ORDER_COLUMN);
        ju_put_bits(&bits, call->user_data != 0, 1);
        if (call->user_data) {
            ju_put_number(&bits, (uint32_t)(call->user_data ^ base), JU_ORDER_LOW_HALF);
            ju_put_number(&bits, (uint32_t)((call->user_data ^ base) >> 32), JU_ORDER_HIGH_HALF);
        }
        ju_flush_bits(&bits);
    }
    return width_in_bytes(base);
}

/* Line 0 is a poor start for a change of line, and every block begins there. */
static bool can_go_on_from(ju_source_place from, ju_source_place to) {
    return from.site == to.site && from.file == to.file && from.line;
}

/* `state` is what a decoder has before this row, and is brought up to date. */
static void put_source_row(ju_bit_writer *bits, ju_row_decoder *state, uint32_t offset,
                           ju_source_place place) {
    ju_row_kind kind = can_go_on_from(state->place, place)  ? JU_ROW_HERE
                       : can_go_on_from(state->left, place) ? JU_ROW_BACK
                                                            : JU_ROW_ELSEWHERE;
    ju_source_place from = kind == JU_ROW_BACK ? state->left : state->place;
    ju_put_number(bits, offset - state->offset, JU_ORDER_ADVANCE);
    ju_put_bits(bits, kind != JU_ROW_HERE, 1);
    if (kind != JU_ROW_HERE)
        ju_put_bits(bits, kind == JU_ROW_ELSEWHERE, 1);
    if (kind == JU_ROW_ELSEWHERE) {
        ju_put_number(bits, ju_zigzag(place.site - from.site), JU_ORDER_SITE);
        ju_put_number(bits, place.file == from.file ? 0 : place.file + 1, JU_ORDER_FILE);
        ju_put_number(bits, place.line, JU_ORDER_LINE);
    } else {
        ju_put_number(bits, ju_zigzag(place.line - from.line), JU_ORDER_LINE_CHANGE);
    }
    ju_put_number(bits,
                  place.column == from.column ? 0 : place.column + (place.column < from.column),
                  JU_ORDER_COLUMN);
    if (kind != JU_ROW_HERE)
        state->left = state->place;
    state->offset = offset;
    state->place = place;
}

static void encode_source_rows(source_parts *parts, const ju_described_location *locations,
                               size_t count) {
    ju_bit_writer bits = {.out = &parts->rows};
    for (size_t first = 0; first < count; first += JU_BLOCK_ROWS) {
        ju_put_uint(&parts->block_positions, parts->rows.size, sizeof(uint32_t));
        ju_row_decoder state = {.offset = locations[first].offset};
        for (size_t i = first; i < count && i < first + JU_BLOCK_ROWS; i++) {
            ju_source_place place = locations[i].place;
            place.site = position_of_site(parts, place.site);
            put_source_row(&bits, &state, locations[i].offset, place);
        }
        ju_flush_bits(&bits);
    }
}

/* If there is no memory, `texts` has failed and holds those that were taken. */
static void share_source_texts(ju_writer *texts, const ju_described_source *source) {
    size_t count = JU_ITEM_COUNT(source->texts, ju_described_text);
    if (!ju_begin_put(texts, count * sizeof(uint64_t)))
        return;
    for (size_t i = 0; i < count && !texts->failed; i++) {
        ju_described_text text = JU_ITEMS(source->texts, ju_described_text)[i];
        const char *shared = ju_share_text(ju_described_characters(source, text), text.length);
        if (shared)
            ju_put_uint(texts, (uintptr_t)shared, sizeof(uint64_t));
        else
            texts->failed = true;
    }
}

/* `header` lacks only the width of the texts. */
static void join_source_parts(ju_writer *out, ju_source_header header, const source_parts *parts,
                              const ju_described_location *locations) {
    const uint64_t *texts = JU_ITEMS(parts->texts, uint64_t);
    uint64_t lowest = UINT64_MAX;
    uint64_t highest = 0;
    for (uint32_t i = 0; i < header.text_count; i++) {
        lowest = texts[i] < lowest ? texts[i] : lowest;
        highest = texts[i] > highest ? texts[i] : highest;
    }
    header.text_width = width_in_bytes((highest - lowest) / JU_TEXT_ALIGNMENT);
    ju_put_bytes(out, &header, sizeof header);
    for (uint32_t i = 0; i < header.text_count; i++)
        ju_put_uint(out, (texts[i] - lowest) / JU_TEXT_ALIGNMENT, header.text_width);
    for (size_t i = 0; i < header.row_count; i += JU_BLOCK_ROWS)
        ju_put_uint(out, locations[i].offset, header.offset_width);
    for (uint32_t i = 0; i < ju_source_block_count(&header); i++)
        ju_put_uint(out, JU_ITEMS(parts->block_positions, uint32_t)[i], header.position_width);
    ju_put_bytes(out, parts->sites.bytes, parts->sites.size);
    ju_put_bytes(out, parts->rows.bytes, parts->rows.size);
    ju_put_uint(out, lowest, sizeof lowest);
}

void ju_put_source_table(ju_writer *out, const ju_described_source *source) {
    const ju_described_location *locations = JU_ITEMS(source->locations, ju_described_location);
    ju_source_header header = {
        .row_count = (uint32_t)JU_ITEM_COUNT(source->locations, ju_described_location)};
    source_parts parts = {0};
    header.user_data_width = encode_source_sites(&parts, &source->calls);
    encode_source_rows(&parts, locations, header.row_count);
    share_source_texts(&parts.texts, source);
    header.text_count = (uint32_t)JU_ITEM_COUNT(parts.texts, uint64_t);
    header.sites_size = (uint32_t)parts.sites.size;
    header.rows_size = (uint32_t)parts.rows.size;
    header.offset_width = width_in_bytes(locations[header.row_count - 1].offset);
    header.position_width = width_in_bytes(header.rows_size);

    ju_writer *all[] = {&parts.texts, &parts.site_positions, &parts.block_positions, &parts.sites,
                        &parts.rows};
    for (size_t i = 0; i < JU_COUNT(all); i++)
        out->failed |= all[i]->failed;
    if (!out->failed)
        join_source_parts(out, header, &parts, locations);
    for (uint32_t i = 0; out->failed && i < header.text_count; i++)
        ju_release_shared_text(ju_pointer(JU_ITEMS(parts.texts, uint64_t)[i]));
    for (size_t i = 0; i < JU_COUNT(all); i++)
        ju_writer_free(all[i]);
}

void ju_release_source_texts(const ju_source_header *stored) {
    ju_source_table table = ju_source_table_at(stored);
    for (uint32_t i = 0; i < table.header.text_count; i++)
        ju_release_shared_text(ju_source_text_at(&table, i));
}
