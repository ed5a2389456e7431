/* Reads numbers and pointers in the DW_EH_PE encodings of .eh_frame and LSDAs. */
#include "dwarf/pointer.h"

#include "base/dwarf_constants.h"

size_t ju_encoded_size(unsigned encoding, unsigned word_size) {
    static const uint8_t sizes[8] = {
        [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    return encoding % 8 == DW_EH_PE_absptr ? word_size : sizes[encoding % 8];
}

uint64_t ju_read_encoded_number(ju_reader *reader, unsigned encoding, unsigned word_size) {
    if (JU_LIKELY((encoding & DW_EH_PE_format_mask) == DW_EH_PE_sdata4))
        return (uint64_t)ju_read_int(reader, 4);
    bool is_signed = encoding & DW_EH_PE_signed;
    switch (ju_encoded_size(encoding, word_size)) {
    case 2:
        return is_signed ? (uint64_t)ju_read_int(reader, 2) : ju_read_uint(reader, 2);
    case 4:
        return is_signed ? (uint64_t)ju_read_int(reader, 4) : ju_read_uint(reader, 4);
    case 8:
        return ju_read_uint(reader, 8);
    default:
        if (encoding % 8 == DW_EH_PE_uleb128)
            return is_signed ? (uint64_t)ju_read_sleb(reader) : ju_read_uleb(reader);
        ju_reader_fail(reader, JU_ERR_MALFORMED, reader->at, "unknown pointer format");
        return 0;
    }
}

ju_encoded_pointer ju_read_pointer(ju_reader *reader, unsigned encoding,
                                   const ju_pointer_bases *bases) {
    if (encoding == DW_EH_PE_omit)
        return (ju_encoded_pointer){0};
    uint64_t here = bases->section->address + reader->at;
    uint64_t base = 0;
    switch (encoding & DW_EH_PE_base_mask) {
    case DW_EH_PE_absptr:
        break;
    case DW_EH_PE_pcrel:
        base = here;
        break;
    case DW_EH_PE_textrel:
        base = bases->section->text_base;
        break;
    case DW_EH_PE_datarel:
        base = bases->section->data_base;
        break;
    case DW_EH_PE_funcrel:
        base = bases->function;
        break;
    case DW_EH_PE_aligned:
        ju_skip(reader, -here & (bases->word_size - 1));
        break;
    default:
        ju_reader_fail(reader, JU_ERR_MALFORMED, reader->at, "unknown pointer base");
    }
    uint64_t value = ju_read_encoded_number(reader, encoding, bases->word_size);
    if (!value)
        return (ju_encoded_pointer){0};
    value += base;
    return (ju_encoded_pointer){bases->word_size == 4 ? (uint32_t)value : value,
                                (encoding & DW_EH_PE_indirect) != 0};
}
