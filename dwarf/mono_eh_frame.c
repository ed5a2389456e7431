/* Decodes the "mono EH frame" that Mono's LLVM back end writes. It has a table of methods, one CIE
 * and the FDEs, all without the usual headers. */
#include "dwarf/cie.h"
#include "dwarf/instruction.h"
#include "jitunwind/lsda.h"

enum { MONO_TABLE_VERSION = 3, MONO_PAIR_SIZE = 8 };

static ju_fde mono_fde_template(const ju_mono_eh_frame *table) {
    return (ju_fde){.section = table->section, .cie = table->cie};
}

static void read_mono_cie(ju_reader *reader, ju_mono_eh_frame *table,
                          const ju_pointer_bases *bases) {
    ju_cie *cie = &table->cie;
    *cie = (ju_cie){.record.offset = reader->at,
                    .version = MONO_TABLE_VERSION,
                    .address_size = (uint8_t)bases->word_size,
                    .lsda_encoding = DW_EH_PE_omit};
    ju_read_cie_factors(reader, cie);
    cie->personality = ju_read_pointer(reader, ju_read_u8(reader), bases);
    cie->program.offset = reader->at;
    ju_fde fde = mono_fde_template(table);
    while (reader->at < reader->end && reader->bytes[reader->at] != DW_CFA_nop)
        ju_read_cfi(reader, &fde);
    cie->program.size = reader->at - cie->program.offset;
    ju_skip(reader, 1);
    cie->record.size = reader->at - cie->record.offset;
    ju_check_cie_size(reader, cie);
}

ju_status ju_decode_mono_eh_frame(const ju_section *section, ju_mono_eh_frame *table,
                                  ju_decode_error *error) {
    *table = (ju_mono_eh_frame){.section = *section};
    ju_pointer_bases bases;
    ju_reader reader = ju_open_section(&table->section, 0, &bases);
    if (ju_read_u8(&reader) != MONO_TABLE_VERSION)
        ju_reader_fail(&reader, JU_ERR_VERSION, 0, "unknown version of the mono EH frame");
    ju_skip(&reader, 3); /* an encoding that nothing uses, and padding */
    uint64_t count = ju_read_uint(&reader, 4);
    table->table_offset = reader.at;
    ju_skip(&reader, count * MONO_PAIR_SIZE);
    uint32_t last_code_size = (uint32_t)ju_read_uint(&reader, 4);
    ju_skip(&reader, 4);
    read_mono_cie(&reader, table, &bases);
    if (ju_reader_ok(&reader) && count) {
        table->count = (size_t)count;
        table->last_code_size = last_code_size;
    }
    return ju_reader_finish(&reader, error);
}

static uint32_t mono_pair_field(const ju_mono_eh_frame *table, size_t offset) {
    ju_reader reader = ju_reader_of(table->section.bytes, offset, table->section.size);
    return (uint32_t)ju_read_uint(&reader, 4);
}

int32_t ju_mono_method_index(const ju_mono_eh_frame *table, size_t entry) {
    if (entry >= table->count)
        return -1;
    return (int32_t)mono_pair_field(table, table->table_offset + entry * MONO_PAIR_SIZE);
}

ju_status ju_decode_mono_fde(const ju_mono_eh_frame *table, size_t entry, uint64_t start,
                             uint64_t size, ju_fde *fde, ju_decode_error *error) {
    size_t field_at = table->table_offset + entry * MONO_PAIR_SIZE + 4;
    size_t first = mono_pair_field(table, field_at);
    size_t end = mono_pair_field(table, field_at + MONO_PAIR_SIZE);
    ju_reader reader = ju_reader_of(table->section.bytes, first, end);
    if (entry >= table->count)
        ju_reader_fail(&reader, JU_ERR_ARGUMENT, 0, "the table has no such entry");
    else if (size > UINT64_MAX - start)
        ju_reader_fail(&reader, JU_ERR_ARGUMENT, 0, "the method's range wraps around");
    else if (first < table->cie.record.offset + table->cie.record.size || first >= end)
        ju_reader_fail(&reader, JU_ERR_MALFORMED, field_at, "the FDEs' offsets are out of order");
    else if (end > table->section.size)
        ju_reader_fail(&reader, JU_ERR_TRUNCATED, field_at + MONO_PAIR_SIZE,
                       "a record runs past the end");
    *fde = mono_fde_template(table);
    fde->record = (ju_extent){first, end - first};
    fde->start = start;
    fde->size = size;
    if (ju_read_u8(&reader)) {
        uint64_t lsda_size = ju_read_uint(&reader, 4);
        fde->lsda.value = lsda_size ? table->section.address + reader.at : 0;
        ju_skip(&reader, lsda_size);
    }
    fde->program = (ju_extent){reader.at, reader.end - reader.at};
    return ju_reader_finish(&reader, error);
}
