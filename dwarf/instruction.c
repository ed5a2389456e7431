/* Decodes the call frame instructions that are too rare to be inline in instruction.h. */
#include "dwarf/instruction.h"

typedef enum cfi_operand_form {
    OPERAND_NONE,
    OPERAND_ULEB,
    OPERAND_FACTORED,
    OPERAND_FACTORED_SIGNED,
    OPERAND_FACTORED_NEGATED,
    OPERAND_DELTA1,
    OPERAND_DELTA2,
    OPERAND_DELTA4,
    OPERAND_DELTA8,
    OPERAND_ADDRESS,
    OPERAND_BLOCK
} cfi_operand_form;

/* No opcode listed here has the action JU_CFI_NOTHING, so that value marks an unknown one. */
static const struct cfi_form {
    uint8_t action;
    uint8_t operand;
    bool has_register;
    uint8_t rule;
} cfi_forms[DW_CFA_advance_loc] = {
    [DW_CFA_set_loc] = {JU_CFI_SET_LOCATION, OPERAND_ADDRESS, false, 0},
    [DW_CFA_advance_loc1] = {JU_CFI_ADVANCE, OPERAND_DELTA1, false, 0},
    [DW_CFA_advance_loc2] = {JU_CFI_ADVANCE, OPERAND_DELTA2, false, 0},
    [DW_CFA_advance_loc4] = {JU_CFI_ADVANCE, OPERAND_DELTA4, false, 0},
    [DW_CFA_MIPS_advance_loc8] = {JU_CFI_ADVANCE, OPERAND_DELTA8, false, 0},
    [DW_CFA_offset_extended] = {JU_CFI_RULE, OPERAND_FACTORED, true, JU_RULE_OFFSET},
    [DW_CFA_offset_extended_sf] = {JU_CFI_RULE, OPERAND_FACTORED_SIGNED, true, JU_RULE_OFFSET},
    [DW_CFA_GNU_negative_offset_extended] = {JU_CFI_RULE, OPERAND_FACTORED_NEGATED, true,
                                             JU_RULE_OFFSET},
    [DW_CFA_val_offset] = {JU_CFI_RULE, OPERAND_FACTORED, true, JU_RULE_VAL_OFFSET},
    [DW_CFA_val_offset_sf] = {JU_CFI_RULE, OPERAND_FACTORED_SIGNED, true, JU_RULE_VAL_OFFSET},
    [DW_CFA_restore_extended] = {JU_CFI_RULE, OPERAND_NONE, true, JU_RULE_UNSPECIFIED},
    [DW_CFA_undefined] = {JU_CFI_RULE, OPERAND_NONE, true, JU_RULE_UNDEFINED},
    [DW_CFA_same_value] = {JU_CFI_RULE, OPERAND_NONE, true, JU_RULE_SAME_VALUE},
    [DW_CFA_register] = {JU_CFI_RULE, OPERAND_ULEB, true, JU_RULE_REGISTER},
    [DW_CFA_expression] = {JU_CFI_RULE, OPERAND_BLOCK, true, JU_RULE_EXPRESSION},
    [DW_CFA_val_expression] = {JU_CFI_RULE, OPERAND_BLOCK, true, JU_RULE_VAL_EXPRESSION},
    [DW_CFA_remember_state] = {JU_CFI_REMEMBER, OPERAND_NONE, false, 0},
    [DW_CFA_restore_state] = {JU_CFI_RESTORE, OPERAND_NONE, false, 0},
    [DW_CFA_def_cfa] = {JU_CFI_CFA, OPERAND_ULEB, true, 0},
    [DW_CFA_def_cfa_sf] = {JU_CFI_CFA, OPERAND_FACTORED_SIGNED, true, 0},
    [DW_CFA_def_cfa_register] = {JU_CFI_CFA_REGISTER, OPERAND_NONE, true, 0},
    [DW_CFA_def_cfa_offset_sf] = {JU_CFI_CFA_OFFSET, OPERAND_FACTORED_SIGNED, false, 0},
    [DW_CFA_def_cfa_expression] = {JU_CFI_CFA_EXPRESSION, OPERAND_BLOCK, false, 0},
    [DW_CFA_GNU_args_size] = {JU_CFI_ARGS_SIZE, OPERAND_ULEB, false, 0},
    [DW_CFA_AARCH64_negate_ra_state] = {JU_CFI_TOGGLE_SIGNING, OPERAND_NONE, false, 0},
    [DW_CFA_AARCH64_negate_ra_state_with_pc] = {JU_CFI_TOGGLE_SIGNING, OPERAND_NONE, false, 0},
};

static uint64_t read_cfi_operand(ju_reader *reader, const ju_fde *fde, cfi_operand_form form) {
    uint64_t data_align = (uint64_t)fde->cie.data_align;
    switch (form) {
    case OPERAND_NONE:
        return 0;
    case OPERAND_ULEB:
        return ju_read_uleb(reader);
    case OPERAND_FACTORED:
        return ju_read_uleb(reader) * data_align;
    case OPERAND_FACTORED_SIGNED:
        return (uint64_t)ju_read_sleb(reader) * data_align;
    case OPERAND_FACTORED_NEGATED:
        return -ju_read_uleb(reader) * data_align;
    case OPERAND_ADDRESS: {
        ju_pointer_bases bases = {&fde->section, fde->start, fde->cie.address_size};
        return ju_read_pointer(reader, fde->cie.fde_encoding, &bases).value;
    }
    case OPERAND_BLOCK: {
        uint64_t distance = (uint64_t)reader->at - fde->record.offset;
        ju_skip(reader, ju_read_uleb(reader));
        return distance;
    }
    default:
        return ju_read_uint(reader, (size_t)1 << (form - OPERAND_DELTA1)) * fde->cie.code_align;
    }
}

ju_cfi_instruction ju_read_extended_cfi(ju_reader *reader, const ju_fde *fde, unsigned opcode) {
    const struct cfi_form *form = &cfi_forms[opcode];
    ju_cfi_instruction instruction = {.action = form->action, .rule = form->rule};
    /* On CPUs that do not sign return addresses, that opcode is SPARC's DW_CFA_GNU_window_save. */
    if (form->action == JU_CFI_NOTHING || (form->action == JU_CFI_TOGGLE_SIGNING &&
                                           !ju_cpu_of(fde->section.arch)->signs_return_addresses))
        ju_reader_fail(reader, JU_ERR_MALFORMED, reader->at - 1, "unknown call frame opcode");
    if (form->has_register)
        instruction.reg = ju_read_uleb(reader);
    instruction.operand = read_cfi_operand(reader, fde, form->operand);
    if (!ju_reader_ok(reader))
        instruction.action = JU_CFI_NOTHING;
    return instruction;
}

ju_section ju_row_expression(const ju_fde *fde, int32_t operand) {
    ju_section expression = fde->section;
    ju_reader reader =
        ju_reader_of(expression.bytes, fde->record.offset + (size_t)operand, expression.size);
    uint64_t size = ju_read_uleb(&reader);
    expression.bytes = reader.bytes + reader.at;
    expression.address += reader.at;
    expression.size = ju_skip(&reader, size) ? (size_t)size : 0;
    return expression;
}
