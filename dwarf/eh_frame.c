/* Decodes the records of .eh_frame: CIEs and FDEs. */
#include "base/dwarf_constants.h"
#include "dwarf/cie.h"
#include "dwarf/pointer.h"

/* Reads a record's length and id, and confines the reader to the record. Returns the id: 0 for a
 * CIE, else the distance back to one. The Linux Standard Base keeps the id at four bytes even
 * after a 64-bit length. */
JU_INLINE uint32_t enter_record(ju_reader *reader, ju_extent *record) {
    record->offset = reader->at;
    uint64_t length = ju_read_uint(reader, 4);
    if (length == UINT32_MAX)
        length = ju_read_uint(reader, 8);
    if (length > reader->end - reader->at)
        ju_reader_fail(reader, JU_ERR_TRUNCATED, record->offset, "a record runs past the end");
    else
        reader->end = reader->at + (size_t)length;
    record->size = reader->end - record->offset;
    return (uint32_t)ju_read_uint(reader, 4);
}

/* Skips the augmentation data, which begins with its length, and returns a reader of just that. */
JU_INLINE ju_reader take_augmentation_data(ju_reader *reader) {
    uint64_t size = ju_read_uleb(reader);
    size_t start = reader->at;
    ju_skip(reader, size);
    return ju_reader_of(reader->bytes, start, reader->at);
}

static void read_augmentation(ju_reader *reader, const uint8_t *letters, ju_cie *cie,
                              const ju_pointer_bases *bases) {
    ju_reader data = take_augmentation_data(reader);
    for (; *letters; letters++) {
        if (*letters == 'P')
            cie->personality = ju_read_pointer(&data, ju_read_u8(&data), bases);
        else if (*letters == 'L')
            cie->lsda_encoding = ju_read_u8(&data);
        else if (*letters == 'R')
            cie->fde_encoding = ju_read_u8(&data);
        else if (*letters == 'S')
            cie->signal_frame = true;
        else if (*letters == 'B')
            cie->key_b = true;
        else if (*letters == 'G')
            cie->tagged_stack = true;
        else
            break; /* As in libgcc, the data's length lets us skip letters that we do not know. */
    }
    ju_reader_inherit(reader, &data);
}

static void read_cie_sizes(ju_reader *reader, ju_cie *cie) {
    size_t at = reader->at;
    cie->address_size = ju_read_u8(reader);
    if ((cie->address_size != 4 && cie->address_size != 8) || ju_read_u8(reader) != 0)
        ju_reader_fail(reader, JU_ERR_UNSUPPORTED, at, "unsupported address or segment size");
}

static void read_cie(ju_reader *reader, ju_cie *cie, ju_pointer_bases *bases) {
    /* The fields before these are always set, and gcc zeroes a larger block slowly. */
    memset((char *)cie + offsetof(ju_cie, personality), 0,
           sizeof *cie - offsetof(ju_cie, personality));
    cie->lsda_encoding = DW_EH_PE_omit;
    cie->address_size = (uint8_t)bases->word_size;
    if (enter_record(reader, &cie->record) != 0)
        ju_reader_fail(reader, JU_ERR_MALFORMED, cie->record.offset,
                       "a CIE pointer leads to no CIE");
    ju_check_cie_size(reader, cie);
    size_t version_at = reader->at;
    cie->version = ju_read_u8(reader);
    if (cie->version != 1 && cie->version != 3 && cie->version != 4)
        ju_reader_fail(reader, JU_ERR_UNSUPPORTED, version_at, "unknown CIE version");
    size_t letters_at = reader->at;
    while (ju_read_u8(reader))
        continue;
    if (cie->version == 4)
        read_cie_sizes(reader, cie);
    ju_read_cie_factors(reader, cie);
    if (!ju_reader_ok(reader))
        return;
    bases->word_size = cie->address_size;
    const uint8_t *letters = reader->bytes + letters_at;
    cie->has_augmentation_data = *letters == 'z';
    if (cie->has_augmentation_data)
        read_augmentation(reader, letters + 1, cie, bases);
    else if (letters[0] == 'S' && !letters[1])
        cie->signal_frame = true;
    else if (*letters)
        ju_reader_fail(reader, JU_ERR_UNSUPPORTED, letters_at, "unknown augmentation without z");
    cie->program = (ju_extent){reader->at, reader->end - reader->at};
}

/* `reader` has just read the FDE's id. */
static void read_fde(ju_reader *reader, uint32_t cie_distance, ju_fde *fde,
                     ju_pointer_bases *bases) {
    size_t id_at = reader->at - 4;
    if (cie_distance == 0 || cie_distance > id_at) {
        ju_reader_fail(reader, JU_ERR_MALFORMED, id_at,
                       cie_distance ? "a CIE pointer leads out of the section" : "not an FDE");
        return;
    }
    fde->section = *bases->section;
    ju_reader cie_reader = ju_reader_of(reader->bytes, id_at - cie_distance, fde->section.size);
    read_cie(&cie_reader, &fde->cie, bases);
    ju_reader_inherit(reader, &cie_reader);

    size_t start_at = reader->at;
    unsigned encoding = fde->cie.fde_encoding;
    if (encoding & DW_EH_PE_indirect)
        ju_reader_fail(reader, JU_ERR_UNSUPPORTED, start_at,
                       "the FDE's address is indirect or omitted");
    fde->start = bases->function = ju_read_pointer(reader, encoding, bases).value;
    fde->size = ju_read_encoded_number(reader, encoding, bases->word_size);
    if (fde->size > UINT64_MAX - fde->start)
        ju_reader_fail(reader, JU_ERR_MALFORMED, start_at, "the FDE's range wraps around");
    fde->lsda = (ju_encoded_pointer){0};
    if (fde->cie.has_augmentation_data) {
        ju_reader data = take_augmentation_data(reader);
        if (data.at < data.end)
            fde->lsda = ju_read_pointer(&data, fde->cie.lsda_encoding, bases);
        ju_reader_inherit(reader, &data);
    }
    fde->program = (ju_extent){reader->at, reader->end - reader->at};
}

ju_status ju_decode_fde(const ju_section *eh_frame, size_t offset, ju_fde *fde,
                        ju_decode_error *error) {
    ju_pointer_bases bases;
    ju_reader reader = ju_open_section(eh_frame, offset, &bases);
    uint32_t id = enter_record(&reader, &fde->record);
    if (ju_reader_ok(&reader))
        read_fde(&reader, id, fde, &bases);
    return ju_reader_finish(&reader, error);
}

ju_status ju_next_fde(const ju_section *eh_frame, size_t *offset, ju_fde *fde,
                      ju_decode_error *error) {
    static const uint8_t terminator[4] = {0};
    ju_pointer_bases bases;
    ju_reader reader = ju_open_section(eh_frame, *offset, &bases);
    while (ju_reader_ok(&reader)) {
        size_t left = reader.end - reader.at;
        if (!left || !memcmp(reader.bytes + reader.at, terminator, left < 4 ? left : 4))
            return JU_END;
        uint32_t id = enter_record(&reader, &fde->record);
        if (id) {
            *offset = reader.end;
            read_fde(&reader, id, fde, &bases);
            break;
        }
        reader.at = reader.end;
        reader.end = eh_frame->size;
    }
    return ju_reader_finish(&reader, error);
}
