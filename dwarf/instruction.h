/* Call frame instructions, one at a time, with their many encodings folded into a few meanings. */
#ifndef JU_DWARF_INSTRUCTION_H
#define JU_DWARF_INSTRUCTION_H

#include "base/dwarf_constants.h"
#include "dwarf/pointer.h"

typedef enum ju_cfi_action {
    JU_CFI_NOTHING,
    JU_CFI_ADVANCE,      /* by `operand` bytes */
    JU_CFI_SET_LOCATION, /* to the address `operand` */
    JU_CFI_RULE,         /* for `reg`; JU_RULE_UNSPECIFIED restores the CIE's */
    JU_CFI_CFA,          /* is `reg` + `operand` */
    JU_CFI_CFA_REGISTER,
    JU_CFI_CFA_OFFSET,
    JU_CFI_CFA_EXPRESSION,
    JU_CFI_REMEMBER,
    JU_CFI_RESTORE,
    JU_CFI_ARGS_SIZE,
    JU_CFI_TOGGLE_SIGNING
} ju_cfi_action;

typedef struct ju_cfi_instruction {
    ju_cfi_action action;
    ju_rule_kind rule;
    uint64_t reg;
    /* Offsets are in bytes. For an expression, this is where its length is, counted from the
     * start of the FDE's record. */
    uint64_t operand;
} ju_cfi_instruction;

/* Reads the operands of an opcode that ju_read_cfi does not handle inline. */
ju_cfi_instruction ju_read_extended_cfi(ju_reader *reader, const ju_fde *fde, unsigned opcode);

/* Reads the next instruction. Arithmetic wraps, as DWARF's does. */
JU_INLINE ju_cfi_instruction ju_read_cfi(ju_reader *reader, const ju_fde *fde) {
    unsigned opcode = ju_read_u8(reader);
    unsigned low = opcode & 0x3f;
    if (opcode >= DW_CFA_restore)
        return (ju_cfi_instruction){JU_CFI_RULE, JU_RULE_UNSPECIFIED, low, 0};
    if (opcode >= DW_CFA_offset)
        return (ju_cfi_instruction){JU_CFI_RULE, JU_RULE_OFFSET, low,
                                    ju_read_uleb(reader) * (uint64_t)fde->cie.data_align};
    if (opcode >= DW_CFA_advance_loc)
        return (ju_cfi_instruction){.action = JU_CFI_ADVANCE, .operand = low * fde->cie.code_align};
    if (opcode == DW_CFA_def_cfa_offset)
        return (ju_cfi_instruction){.action = JU_CFI_CFA_OFFSET, .operand = ju_read_uleb(reader)};
    if (opcode == DW_CFA_nop)
        return (ju_cfi_instruction){.action = JU_CFI_NOTHING};
    return ju_read_extended_cfi(reader, fde, opcode);
}

static inline ju_reader ju_program_reader(const ju_fde *fde, ju_extent program) {
    return ju_reader_of(fde->section.bytes, program.offset, program.offset + program.size);
}

#endif
