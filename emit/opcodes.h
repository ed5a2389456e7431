/* Call frame instructions in their shortest encodings. Offsets are in bytes, and must divide by the
 * alignment factor wherever the encoding is factored. They are inline, and check for space once,
 * since they are most of what describing a function costs. */
#ifndef JU_EMIT_OPCODES_H
#define JU_EMIT_OPCODES_H

#include "base/dwarf_constants.h"
#include "base/writer.h"
#include "jitunwind/decode.h"

enum { JU_LARGEST_INLINE_OPERAND = 0x3f, JU_LONGEST_INSTRUCTION = 1 + 2 * JU_LONGEST_LEB };

/* `delta` is in units of the code alignment. */
JU_INLINE void ju_put_advance(ju_writer *program, uint32_t delta) {
    uint8_t *next = ju_begin_put(program, JU_LONGEST_INSTRUCTION);
    if (!next)
        return;
    if (delta > JU_LARGEST_INLINE_OPERAND) {
        unsigned form = (delta > UINT8_MAX) + (delta > UINT16_MAX);
        *next++ = (uint8_t)(DW_CFA_advance_loc1 + form);
        memcpy(next, &delta, sizeof delta);
        next += 1U << form;
    } else if (delta) {
        *next++ = (uint8_t)(DW_CFA_advance_loc | delta);
    }
    ju_end_put(program, next);
}

/* `factored` is the operand in units of the data alignment, or the other register. */
JU_INLINE void ju_put_rule(ju_writer *program, ju_reg reg, ju_rule_kind kind, int64_t factored) {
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
    uint8_t *next = ju_begin_put(program, JU_LONGEST_INSTRUCTION);
    if (!next)
        return;
    bool negative = opcodes[kind].negative && factored < 0;
    if (opcodes[kind].inline_register && reg <= JU_LARGEST_INLINE_OPERAND && !negative) {
        *next++ = (uint8_t)(opcodes[kind].inline_register | reg);
    } else {
        *next++ = negative ? opcodes[kind].negative : opcodes[kind].extended;
        next = ju_store_uleb(next, reg);
    }
    if (negative)
        next = ju_store_sleb(next, factored);
    else if (opcodes[kind].has_operand)
        next = ju_store_uleb(next, (uint64_t)factored);
    ju_end_put(program, next);
}

/* The register or the offset may be left out, if it does not change. Only a negative offset is
 * factored. */
JU_INLINE void ju_put_cfa(ju_writer *program, bool has_register, ju_reg reg, bool has_offset,
                          int64_t offset, int64_t data_align) {
    uint8_t *next = ju_begin_put(program, JU_LONGEST_INSTRUCTION);
    if (!next)
        return;
    bool negative = has_offset && offset < 0;
    if (has_register) {
        *next++ = negative     ? DW_CFA_def_cfa_sf
                  : has_offset ? DW_CFA_def_cfa
                               : DW_CFA_def_cfa_register;
        next = ju_store_uleb(next, reg);
    } else if (has_offset) {
        *next++ = negative ? DW_CFA_def_cfa_offset_sf : DW_CFA_def_cfa_offset;
    }
    if (JU_UNLIKELY(negative))
        next = ju_store_sleb(next, offset / data_align);
    else if (has_offset)
        next = ju_store_uleb(next, (uint64_t)offset);
    ju_end_put(program, next);
}

/* Writes an expression rule up to the expression itself, which the caller appends. `reg` is NULL
 * for the CFA. */
static inline void ju_put_expression_head(ju_writer *program, const ju_reg *reg, ju_rule_kind kind,
                                          size_t size) {
    if (reg) {
        ju_put_u8(program, kind == JU_RULE_EXPRESSION ? DW_CFA_expression : DW_CFA_val_expression);
        ju_put_uleb(program, *reg);
    } else {
        ju_put_u8(program, DW_CFA_def_cfa_expression);
    }
    ju_put_uleb(program, size);
}

#endif
