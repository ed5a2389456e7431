#include "emit/opcodes.h"

#include "base/dwarf_constants.h"

enum { LARGEST_INLINE_OPERAND = 0x3f };

void ju_put_advance(ju_writer *program, uint64_t delta) {
    while (delta > LARGEST_INLINE_OPERAND) {
        uint64_t step = delta > UINT32_MAX ? UINT32_MAX : delta;
        unsigned form = (step > UINT8_MAX) + (step > UINT16_MAX);
        ju_put_u8(program, DW_CFA_advance_loc1 + form);
        ju_put_uint(program, step, (size_t)1 << form);
        delta -= step;
    }
    if (delta)
        ju_put_u8(program, DW_CFA_advance_loc | (unsigned)delta);
}

void ju_put_rule(ju_writer *program, ju_reg reg, ju_rule_kind kind, int64_t factored) {
    static const struct {
        uint8_t inline_register, extended, negative;
        bool has_operand;
    } opcodes[] = {
        [JU_RULE_UNSPECIFIED] = {DW_CFA_restore, DW_CFA_restore_extended, 0, false},
        [JU_RULE_UNDEFINED] = {0, DW_CFA_undefined, 0, false},
        [JU_RULE_SAME_VALUE] = {0, DW_CFA_same_value, 0, false},
        [JU_RULE_OFFSET] = {DW_CFA_offset, DW_CFA_offset_extended, DW_CFA_offset_extended_sf, true},
        [JU_RULE_VAL_OFFSET] = {0, DW_CFA_val_offset, DW_CFA_val_offset_sf, true},
        [JU_RULE_REGISTER] = {0, DW_CFA_register, 0, true},
    };
    bool negative = opcodes[kind].negative && factored < 0;
    if (opcodes[kind].inline_register && reg <= LARGEST_INLINE_OPERAND && !negative) {
        ju_put_u8(program, opcodes[kind].inline_register | reg);
    } else {
        ju_put_u8(program, negative ? opcodes[kind].negative : opcodes[kind].extended);
        ju_put_uleb(program, reg);
    }
    if (negative)
        ju_put_sleb(program, factored);
    else if (opcodes[kind].has_operand)
        ju_put_uleb(program, (uint64_t)factored);
}

void ju_put_cfa(ju_writer *program, const ju_reg *reg, const int64_t *offset, int64_t data_align) {
    bool negative = offset && *offset < 0;
    if (reg) {
        ju_put_u8(program, negative ? DW_CFA_def_cfa_sf
                           : offset ? DW_CFA_def_cfa
                                    : DW_CFA_def_cfa_register);
        ju_put_uleb(program, *reg);
    } else if (offset) {
        ju_put_u8(program, negative ? DW_CFA_def_cfa_offset_sf : DW_CFA_def_cfa_offset);
    }
    if (negative)
        ju_put_sleb(program, *offset / data_align);
    else if (offset)
        ju_put_uleb(program, (uint64_t)*offset);
}

void ju_put_expression_head(ju_writer *program, const ju_reg *reg, ju_rule_kind kind, size_t size) {
    if (reg) {
        ju_put_u8(program, kind == JU_RULE_EXPRESSION ? DW_CFA_expression : DW_CFA_val_expression);
        ju_put_uleb(program, *reg);
    } else {
        ju_put_u8(program, DW_CFA_def_cfa_expression);
    }
    ju_put_uleb(program, size);
}
