/* Writes CIE and FDE records, and copies decoded programs into a form that can be written. */
#include "emit/frame.h"

#include "dwarf/instruction.h"
#include "emit/opcodes.h"

static void put_letter_if(ju_writer *out, bool present, char letter) {
    if (present)
        ju_put_u8(out, (unsigned char)letter);
}

static unsigned absolute_encoding(ju_encoded_pointer pointer) {
    return pointer.indirect ? DW_EH_PE_indirect : DW_EH_PE_absptr;
}

size_t ju_put_cie(ju_writer *out, const ju_fde *frame, unsigned address_encoding) {
    const ju_cie *cie = &frame->cie;
    bool has_personality = cie->personality.value;
    bool has_lsda = frame->lsda.value;
    size_t start = out->size;
    ju_put_uint(out, 0, 8); /* the length, which is filled in below, and the CIE id */
    ju_put_u8(out, 1);
    ju_put_u8(out, 'z');
    put_letter_if(out, has_personality, 'P');
    put_letter_if(out, has_lsda, 'L');
    ju_put_u8(out, 'R');
    /* Older readers stop at a letter that they do not know, so the newest come last. */
    put_letter_if(out, cie->signal_frame, 'S');
    put_letter_if(out, cie->key_b, 'B');
    put_letter_if(out, cie->tagged_stack, 'G');
    ju_put_u8(out, 0);
    ju_put_uleb(out, cie->code_align);
    ju_put_sleb(out, cie->data_align);
    ju_put_u8(out, cie->return_column);
    ju_put_u8(out, has_personality * (1U + cie->address_size) + has_lsda + 1);
    if (has_personality) {
        ju_put_u8(out, absolute_encoding(cie->personality));
        ju_put_uint(out, cie->personality.value, cie->address_size);
    }
    if (has_lsda)
        ju_put_u8(out, absolute_encoding(frame->lsda));
    ju_put_u8(out, address_encoding);
    size_t program_at = out->size;
    ju_put_bytes(out, (const uint8_t *)frame->section.bytes + cie->program.offset,
                 cie->program.size);
    ju_put_padding(out, start, cie->address_size); /* Zeros are DW_CFA_nop. */
    ju_patch_uint(out, start, out->size - start - 4, 4);
    return program_at;
}

static void store_word(uint8_t *place, uint64_t value) {
    memcpy(place, &value, sizeof value);
}

size_t ju_put_fde(ju_writer *out, const ju_fde *frame, size_t cie_offset, unsigned address_encoding,
                  uint64_t out_address) {
    size_t word = frame->cie.address_size;
    bool relative = address_encoding != DW_EH_PE_absptr;
    size_t width = relative ? 4 : word;
    size_t lsda_size = frame->lsda.value ? word : 0;
    size_t start = out->size;
    size_t program_at = JU_FDE_START + 2 * width + 1 + lsda_size;
    size_t size = ju_align_up(program_at + frame->program.size, word);
    /* Every registration comes here, so fields are stored as whole words, each over the excess of
     * the one before. */
    uint8_t *fde = ju_begin_put(out, size + 2 * sizeof(uint64_t));
    if (!fde)
        return 0;
    store_word(fde, (size - 4) | (uint64_t)(start + JU_FDE_CIE_POINTER - cie_offset) << 32);
    store_word(fde + JU_FDE_START,
               frame->start - (relative ? out_address + start + JU_FDE_START : 0));
    store_word(fde + JU_FDE_START + width, frame->size);
    fde[JU_FDE_START + 2 * width] = (uint8_t)lsda_size;
    store_word(fde + program_at - lsda_size, frame->lsda.value);
    store_word(fde + program_at + frame->program.size, 0);
    if (frame->program.size)
        memcpy(fde + program_at, (const uint8_t *)frame->section.bytes + frame->program.offset,
               frame->program.size);
    ju_end_put(out, fde + size);
    return start + program_at;
}

static ju_status detach_program(ju_writer *bytes, const ju_fde *frame, ju_extent *program,
                                ju_decode_error *error) {
    ju_reader reader = ju_program_reader(frame, *program);
    uint64_t location = frame->start;
    uint64_t unit = frame->cie.code_align;
    program->offset = bytes->size;
    while (reader.at < reader.end) {
        size_t at = reader.at;
        ju_cfi_instruction instruction = ju_read_cfi(&reader, frame);
        if (instruction.action == JU_CFI_SET_LOCATION) {
            uint64_t delta = instruction.operand - location;
            if (instruction.operand < location || !unit || delta % unit)
                ju_reader_fail(&reader, JU_ERR_MALFORMED, at,
                               "a location runs backwards or is misaligned");
            else if (instruction.operand - frame->start >= frame->size)
                break;
            else if (delta / unit > UINT32_MAX)
                ju_reader_fail(&reader, JU_ERR_LIMIT, at,
                               "a location is too far into its function");
            else
                ju_put_advance(bytes, (uint32_t)(delta / unit));
            location = instruction.operand;
        } else if (instruction.action != JU_CFI_NOTHING) {
            location += instruction.action == JU_CFI_ADVANCE ? instruction.operand : 0;
            ju_put_bytes(bytes, reader.bytes + at, reader.at - at);
        }
    }
    program->size = bytes->size - program->offset;
    return ju_reader_finish(&reader, error);
}

ju_status ju_detach_programs(ju_writer *bytes, ju_fde *frame, ju_decode_error *error) {
    ju_status status = detach_program(bytes, frame, &frame->cie.program, error);
    if (status == JU_OK)
        status = detach_program(bytes, frame, &frame->program, error);
    frame->section.bytes = bytes->bytes;
    frame->section.size = bytes->size;
    return status;
}
