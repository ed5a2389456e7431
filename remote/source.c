/* Finds the source frames in a function of the target, reading only the parts of its table that
 * are needed. jitinfo/source_table.h has the format. */
#include "jitunwind/source.h"

#include "base/error.h"
#include "remote/remote.h"

typedef struct remote_source {
    ju_remote *remote;
    ju_status status; /* the first failure; reads give 0 from then on */
    uint64_t address; /* of the table, or else of the detail; positions count from here */
    ju_source_header header;
    ju_source_layout at;
} remote_source;

/* A string in the target. */
typedef struct remote_text {
    uint64_t address;
    uint64_t length;
} remote_text;

static void require_sound_source(remote_source *source, bool is_sound) {
    if (!is_sound && !source->status)
        source->status = ju_broken_target("source locations", source->address);
}

static uint64_t read_source_integer(remote_source *source, uint64_t position, size_t width) {
    return ju_remote_uint(source->remote, source->address + position, width, &source->status);
}

/* Fills the zeroed buffer from `position` on, but reads nothing from `end` on. */
static ju_bit_reader read_source_bits(remote_source *source, uint64_t position, uint64_t end,
                                      uint8_t *buffer, size_t size) {
    require_sound_source(source, position < end);
    if (!source->status)
        source->status = ju_remote_read(source->remote, source->address + position, buffer,
                                        end - position < size ? (size_t)(end - position) : size);
    return (ju_bit_reader){.bytes = buffer, .size = size};
}

/* Searches `count` ascending code offsets of `width` bytes, which are `stride` bytes apart from
 * `position` on. Returns how many are not above `offset`. */
static uint32_t count_offsets_up_to(remote_source *source, uint64_t position, uint32_t count,
                                    size_t width, uint64_t stride, uint32_t offset) {
    uint32_t low = 0;
    while (low < count) {
        uint32_t middle = low + (count - low) / 2;
        if (read_source_integer(source, position + middle * stride, width) <= offset)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* False if no location covers the offset. */
static bool find_remote_place(remote_source *source, uint32_t offset, ju_source_place *place) {
    const ju_source_header *header = &source->header;
    uint32_t count = count_offsets_up_to(source, source->at.offsets, ju_source_block_count(header),
                                         header->offset_width, header->offset_width, offset);
    if (!count)
        return false;
    uint64_t block = count - 1;
    uint64_t start = read_source_integer(
        source, source->at.positions + block * header->position_width, header->position_width);
    uint8_t rows[JU_BLOCK_ROWS * JU_LONGEST_ROW + sizeof(uint64_t)] = {0};
    ju_row_decoder decoder = {.rows_left = ju_rows_in_block(header, count - 1)};
    decoder.offset = (uint32_t)read_source_integer(
        source, source->at.offsets + block * header->offset_width, header->offset_width);
    decoder.bits =
        read_source_bits(source, source->at.rows + start, source->at.end, rows, sizeof rows);
    while (ju_decode_source_row(&decoder, offset))
        continue;
    *place = decoder.place;
    return true;
}

static ju_stored_call read_remote_call(remote_source *source, uint32_t site) {
    uint64_t base = read_source_integer(source, source->at.sites, source->header.user_data_width);
    uint8_t buffer[JU_LONGEST_SITE + sizeof(uint64_t)] = {0};
    ju_bit_reader bits =
        read_source_bits(source, source->at.sites + site, source->at.rows, buffer, sizeof buffer);
    ju_stored_call call = ju_decode_source_site(&bits, site, base);
    require_sound_source(source, call.place.site < site);
    return call;
}

static remote_text measure_remote_text(remote_source *source, uint64_t address) {
    return (remote_text){address, ju_remote_uint(source->remote, address - sizeof(uint32_t),
                                                 sizeof(uint32_t), &source->status)};
}

static remote_text numbered_remote_text(remote_source *source, uint32_t number) {
    require_sound_source(source, number < source->header.text_count);
    size_t width = source->header.text_width;
    uint64_t base = read_source_integer(source, source->at.text_base, sizeof base);
    uint64_t distance =
        read_source_integer(source, source->at.texts + (uint64_t)number * width, width);
    return measure_remote_text(source, base + distance * JU_TEXT_ALIGNMENT);
}

/* Appends a copy to the remote's buffer. That may still move, so the result is only the copy's
 * offset there, which point_at_copies later turns into a pointer. */
static const char *copy_remote_text(remote_source *source, remote_text text) {
    ju_writer *out = &source->remote->source_texts;
    size_t offset = out->size;
    require_sound_source(source, text.length <= JU_MAX_NAME_LENGTH);
    if (!source->status && offset + text.length > JU_MAX_REMOTE_COPY)
        source->status =
            ju_fail(JU_ERR_LIMIT, "the source frames' names are longer than JU_MAX_REMOTE_COPY");
    if (!source->status)
        source->status = ju_remote_append(source->remote, text.address, text.length, out);
    ju_put_u8(out, 0);
    if (!source->status && out->failed)
        source->status = ju_fail_memory();
    return ju_pointer(offset);
}

static void point_at_copies(const ju_remote *remote, ju_remote_source_frame *frames, size_t count) {
    const char *copies = JU_ITEMS(remote->source_texts, char);
    for (size_t i = 0; i < count; i++) {
        frames[i].name = copies + (uintptr_t)frames[i].name;
        frames[i].file = copies + (uintptr_t)frames[i].file;
    }
}

/* Release 0.1.0 stored plain pairs of offset and line, and one file name, in the detail itself. */
static remote_text find_plain_line(remote_source *source, const ju_detail *head, uint32_t offset,
                                   ju_source_place *place) {
    const uint64_t pair = 2 * sizeof(uint32_t);
    ju_span lines = head->plain_lines;
    ju_span file = head->plain_file;
    require_sound_source(source, ju_span_fits(head, lines, (size_t)pair, 1) &&
                                     ju_span_fits(head, file, 1, 1));
    uint32_t count =
        count_offsets_up_to(source, lines.offset, lines.count, sizeof offset, pair, offset);
    if (!count)
        return (remote_text){0};
    place->line = (uint32_t)read_source_integer(
        source, lines.offset + count * pair - sizeof place->line, sizeof place->line);
    return (remote_text){source->address + file.offset, file.count ? file.count - 1 : 0};
}

static bool is_integer_width(unsigned width) {
    return width >= 1 && width <= sizeof(uint64_t);
}

/* Finds the innermost place, and returns its file. Both stay zero if no location covers it. */
static remote_text find_innermost_place(remote_source *source, uint64_t detail,
                                        const ju_detail *head, uint32_t offset,
                                        ju_source_place *place) {
    source->address = detail + head->source;
    if (!head->source)
        return find_plain_line(source, head, offset, place);
    ju_source_header *header = &source->header;
    if ((source->status = ju_remote_read(source->remote, source->address, header, sizeof *header)))
        return (remote_text){0};
    source->at = ju_lay_out_source(header);
    require_sound_source(source, head->source + source->at.end <= head->size &&
                                     is_integer_width(header->text_width) &&
                                     is_integer_width(header->offset_width) &&
                                     is_integer_width(header->position_width) &&
                                     is_integer_width(header->user_data_width));
    return !source->status && find_remote_place(source, offset, place)
               ? numbered_remote_text(source, place->file)
               : (remote_text){0};
}

ju_status ju_remote_find_source_frames(ju_remote *remote, const ju_remote_function *function,
                                       ju_remote_source_frame *frames, size_t max, size_t *count) {
    *count = 0;
    uint64_t name;
    uint64_t detail;
    ju_detail head;
    remote_source source = {.remote = remote};
    if ((source.status = ju_revisit_name_and_detail(remote, function, &name, &detail, &head)))
        return source.status;
    ju_writer_clear(&remote->source_texts);
    ju_source_place place = {0};
    uint32_t offset = function->offset < UINT32_MAX ? (uint32_t)function->offset : UINT32_MAX;
    remote_text file = find_innermost_place(&source, detail, &head, offset, &place);

    size_t found = 0;
    for (bool is_inlined = true; is_inlined && !source.status; found++) {
        is_inlined = place.site;
        require_sound_source(&source, found <= JU_MAX_INLINE_DEPTH);
        ju_stored_call call = is_inlined ? read_remote_call(&source, place.site)
                                         : (ju_stored_call){.user_data = function->user_data};
        if (found < max) {
            frames[found] = (ju_remote_source_frame){.file = copy_remote_text(&source, file),
                                                     .user_data = call.user_data,
                                                     .line = place.line,
                                                     .column = place.column,
                                                     .is_inlined = is_inlined};
            frames[found].name =
                copy_remote_text(&source, is_inlined ? numbered_remote_text(&source, call.name)
                                                     : measure_remote_text(&source, name));
        }
        place = call.place;
        if (is_inlined)
            file = numbered_remote_text(&source, place.file);
    }
    if (source.status)
        return source.status;
    point_at_copies(remote, frames, found < max ? found : max);
    *count = found;
    return JU_OK;
}
