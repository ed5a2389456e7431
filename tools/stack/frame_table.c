/* Indexes FDEs by address. A .debug_frame is first rewritten as .eh_frame, which the library
 * decodes. They differ only in the id field: in .debug_frame it is all ones for a CIE and a CIE's
 * offset for an FDE, and it grows with a 64-bit length. */
#include "tools/stack/frame_table.h"

#include "base/reader.h"

static void index_fdes(frame_table *table, const ju_section *original) {
    table->section = *original;
    table->section.bytes = table->bytes.bytes;
    table->section.size = table->bytes.size;
    for (size_t offset = 0;;) {
        size_t before = offset;
        ju_fde fde;
        ju_status status = ju_next_fde(&table->section, &offset, &fde, NULL);
        if (status == JU_END || offset == before)
            return;
        /* Linkers leave the FDEs of discarded functions at address 0. */
        if (status == JU_OK && fde.start)
            ranges_add(&table->fdes, fde.start, fde.size, fde.record.offset);
    }
}

void frame_table_of_eh_frame(frame_table *table, const ju_section *eh_frame) {
    ju_put_bytes(&table->bytes, eh_frame->bytes, eh_frame->size);
    index_fdes(table, eh_frame);
}

typedef struct debug_record {
    size_t offset;
    bool is_cie;
    uint64_t cie_offset;
    ju_extent body; /* what follows the id */
} debug_record;

static bool next_debug_record(ju_reader *reader, debug_record *record) {
    uint64_t length;
    do {
        record->offset = reader->at;
        length = ju_read_uint(reader, 4);
    } while (!length && ju_reader_ok(reader));
    size_t id_size = length == UINT32_MAX ? 8 : 4;
    if (id_size == 8)
        length = ju_read_uint(reader, 8);
    record->cie_offset = ju_read_uint(reader, id_size);
    record->is_cie = record->cie_offset == UINT64_MAX >> (64 - 8 * id_size);
    record->body = (ju_extent){reader->at, (size_t)(length - id_size)};
    return ju_reader_ok(reader) && length >= id_size && ju_skip(reader, length - id_size);
}

static void put_record(ju_writer *out, const ju_section *from, ju_extent body, size_t id) {
    ju_put_uint(out, body.size + 4, 4);
    ju_put_uint(out, id, 4);
    ju_put_bytes(out, (const uint8_t *)from->bytes + body.offset, body.size);
}

void frame_table_of_debug_frame(frame_table *table, const ju_section *debug_frame) {
    ju_writer *out = &table->bytes;
    ranges new_offsets = {0};
    debug_record record;
    /* In .eh_frame a CIE must come before its FDEs. */
    ju_reader reader = ju_reader_of(debug_frame->bytes, 0, debug_frame->size);
    while (next_debug_record(&reader, &record)) {
        if (record.is_cie) {
            ranges_add(&new_offsets, record.offset, 1, out->size);
            put_record(out, debug_frame, record.body, 0);
        }
    }
    reader = ju_reader_of(debug_frame->bytes, 0, debug_frame->size);
    while (next_debug_record(&reader, &record)) {
        const address_range *cie =
            record.is_cie ? NULL : ranges_find(&new_offsets, record.cie_offset);
        if (cie)
            put_record(out, debug_frame, record.body, out->size + 4 - (size_t)cie->value);
    }
    ranges_free(&new_offsets);
    index_fdes(table, debug_frame);
}

bool frame_table_find(const frame_table *table, uint64_t address, uint64_t bias, ju_fde *fde) {
    const address_range *found = ranges_find(&table->fdes, address - bias);
    if (!found || ju_decode_fde(&table->section, (size_t)found->value, fde, NULL))
        return false;
    fde->start += bias;
    return true;
}

void frame_table_free(frame_table *table) {
    ju_writer_free(&table->bytes);
    ranges_free(&table->fdes);
}
