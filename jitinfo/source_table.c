/* Encodes a function's source locations in the form that source_table.h describes. */
#include "jitinfo/source_table.h"

#include "jitinfo/shared_text.h"

/* `positions` holds a uint32_t for each site so far, beginning with 0 for the function itself. */
static ju_source_place with_site_position(ju_source_place place, const ju_writer *positions) {
    if (place.site)
        place.site = positions->failed ? 0 : JU_ITEMS(*positions, uint32_t)[place.site];
    return place;
}

static void put_source_sites(ju_writer *out, const ju_writer *described, ju_writer *positions) {
    const ju_described_call *calls = JU_ITEMS(*described, ju_described_call);
    size_t count = JU_ITEM_COUNT(*described, ju_described_call);
    if (!count)
        return;
    /* A runtime's pointers tend to share their high bits. */
    uint64_t base = 0;
    for (size_t i = 0; i < count && !base; i++)
        base = calls[i].user_data;
    size_t start = out->size;
    ju_put_uint(out, base, sizeof base);
    ju_put_uint(positions, 0, sizeof(uint32_t));
    for (const ju_described_call *call = calls; call < calls + count; call++) {
        size_t position = out->size - start;
        ju_put_uleb(out, position - with_site_position(call->place, positions).site);
        ju_put_uleb(out, 2 * call->name + (call->user_data != 0));
        ju_put_uleb(out, call->place.file);
        ju_put_uleb(out, call->place.line);
        ju_put_uleb(out, call->place.column);
        if (call->user_data)
            ju_put_uleb(out, call->user_data ^ base);
        ju_put_uint(positions, position, sizeof(uint32_t));
    }
    out->failed |= positions->failed;
}

static bool in_same_site_and_file(ju_source_place a, ju_source_place b) {
    return a.site == b.site && a.file == b.file;
}

/* `state` is what a decoder has before this row, and is brought up to date. */
static void put_source_row(ju_writer *out, ju_row_decoder *state, uint32_t offset,
                           ju_source_place place) {
    uint8_t *first = ju_begin_put(out, JU_LONGEST_ROW);
    if (!first)
        return;
    uint8_t *next = first + 1;
    uint32_t advance = offset - state->offset;
    unsigned flags = advance < JU_ROW_ADVANCE ? advance : JU_ROW_ADVANCE;
    if (flags == JU_ROW_ADVANCE)
        next = ju_store_uleb(next, advance - JU_ROW_ADVANCE);
    ju_source_place from = state->place;
    if (!in_same_site_and_file(place, from)) {
        if (in_same_site_and_file(place, state->left)) {
            flags |= JU_ROW_BACK;
            from = state->left;
        } else {
            flags |= place.file == from.file ? JU_ROW_NEW_SITE : JU_ROW_NEW_FILE;
            next = ju_store_uleb(next, ju_zigzag(place.site - from.site));
            if (place.file != from.file)
                next = ju_store_uleb(next, place.file);
        }
        state->left = state->place;
    }
    next = ju_store_uleb(next, ju_zigzag(place.line - from.line));
    if (place.column != from.column) {
        flags |= JU_ROW_COLUMN;
        next = ju_store_uleb(next, place.column);
    }
    *first = (uint8_t)flags;
    ju_end_put(out, next);
    state->offset = offset;
    state->place = place;
}

/* Fills in the blocks, which are at `blocks_at` in `out`, as it goes. */
static void put_source_rows(ju_writer *out, size_t blocks_at, const ju_writer *described,
                            const ju_writer *positions) {
    const ju_described_location *locations = JU_ITEMS(*described, ju_described_location);
    size_t start = out->size;
    ju_row_decoder state = {0};
    for (size_t i = 0; i < JU_ITEM_COUNT(*described, ju_described_location) && !out->failed; i++) {
        if (i % JU_BLOCK_ROWS == 0) {
            ju_source_block block = {locations[i].offset, (uint32_t)(out->size - start)};
            memcpy(out->bytes + blocks_at + i / JU_BLOCK_ROWS * sizeof block, &block, sizeof block);
            state = (ju_row_decoder){.offset = block.offset};
        }
        put_source_row(out, &state, locations[i].offset,
                       with_site_position(locations[i].place, positions));
    }
}

void ju_put_source_table(ju_writer *out, const ju_described_source *source) {
    size_t row_count = JU_ITEM_COUNT(source->locations, ju_described_location);
    ju_source_header header = {
        .text_count = (uint32_t)JU_ITEM_COUNT(source->texts, ju_described_text),
        .block_count = (uint32_t)((row_count + JU_BLOCK_ROWS - 1) / JU_BLOCK_ROWS)};
    ju_source_layout at = ju_lay_out_source(header);
    size_t start = out->size;
    if (!ju_put_space(out, (size_t)at.sites))
        return;
    ju_writer positions = {0};
    put_source_sites(out, &source->calls, &positions);
    size_t rows = out->size;
    put_source_rows(out, start + (size_t)at.blocks, &source->locations, &positions);
    ju_writer_free(&positions);
    header.sites_size = (uint32_t)(rows - start - at.sites);
    header.rows_size = (uint32_t)(out->size - rows);
    memcpy(out->bytes + start, &header, sizeof header);
}

static void release_first_texts(const uint64_t *texts, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        ju_release_shared_text(ju_pointer(texts[i]));
}

bool ju_share_source_texts(ju_source_header *stored, const ju_described_source *source) {
    uint64_t *texts = (uint64_t *)(void *)(stored + 1);
    for (uint32_t i = 0; i < stored->text_count; i++) {
        ju_described_text text = JU_ITEMS(source->texts, ju_described_text)[i];
        texts[i] = (uintptr_t)ju_share_text(ju_described_characters(source, text), text.length);
        if (!texts[i]) {
            release_first_texts(texts, i);
            return false;
        }
    }
    return true;
}

void ju_release_source_texts(const ju_source_header *stored) {
    release_first_texts(ju_source_table_at(stored).texts, stored->text_count);
}
