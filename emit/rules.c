/* Raw call frame rules. */
#include "base/dwarf_constants.h"
#include "emit/builder.h"
#include "emit/opcodes.h"

#include <inttypes.h>

bool ju_advance_to(ju_builder *builder, size_t at) {
    if (!ju_builder_ok(builder))
        return false;
    uint32_t location = builder->function.location;
    if (at == location)
        return true;
    if (at < location)
        return JU_REFUSE(builder, JU_ERR_ARGUMENT, "offset %zu runs backwards from %" PRIu32, at,
                         location);
    if (!ju_check_offset(builder, at))
        return false;
    /* Alignment factors are powers of two. */
    unsigned unit = builder->cpu->code_align;
    if (at & (unit - 1))
        return JU_REFUSE(builder, JU_ERR_ARGUMENT,
                         "offset %zu is not a multiple of %u, as instructions on %s are", at, unit,
                         builder->cpu->name);
    ju_put_advance(&builder->program, (at - location) >> __builtin_ctz(unit));
    ju_depth_mark mark = {(uint32_t)at, builder->state.depth};
    ju_put_bytes(&builder->depths, &mark, sizeof mark);
    builder->function.location = (uint32_t)at;
    return true;
}

static bool check_frame_offset(ju_builder *builder, ju_reg reg, int64_t offset, bool factored) {
    const char *name = builder->cpu->register_names[reg];
    int unit = -builder->cpu->data_align;
    if (offset != (int32_t)offset)
        return JU_REFUSE(builder, JU_ERR_LIMIT,
                         "frame offset %" PRId64 " for %s does not fit in 32 bits", offset, name);
    if (factored && (offset & (unit - 1)))
        return JU_REFUSE(builder, JU_ERR_ARGUMENT,
                         "misaligned frame offset %" PRId64 " for %s at offset %" PRIu32
                         ": not a multiple of %d",
                         offset, name, builder->function.location, unit);
    return true;
}

void ju_define_cfa(ju_builder *builder, ju_reg reg, int64_t offset) {
    ju_frame_state *state = &builder->state;
    if (!check_frame_offset(builder, reg, offset, offset < 0))
        return;
    bool new_offset = offset != state->cfa_offset || state->cfa_register == JU_MAX_REGISTERS;
    ju_put_cfa(&builder->program, reg != state->cfa_register ? &reg : NULL,
               new_offset ? &offset : NULL, builder->cpu->data_align);
    state->cfa_register = reg;
    state->cfa_offset = offset;
    if (reg == builder->cpu->sp)
        state->depth = offset;
}

void ju_define_rule(ju_builder *builder, ju_reg reg, ju_rule_kind kind, int64_t operand) {
    const ju_cpu *cpu = builder->cpu;
    int64_t encoded = operand;
    if (kind == JU_RULE_OFFSET || kind == JU_RULE_VAL_OFFSET) {
        if (!check_frame_offset(builder, reg, operand, true))
            return;
        encoded = -operand >> __builtin_ctz((unsigned)-cpu->data_align);
    } else if (kind == JU_RULE_UNSPECIFIED && ju_is_pc_column(cpu, reg)) {
        /* libgcc takes DW_CFA_restore to mean "not saved", whatever the CIE says. */
        kind = JU_RULE_OFFSET;
        operand = -cpu->word_size;
        encoded = operand / cpu->data_align;
    }
    ju_put_rule(&builder->program, reg, kind, encoded);
    if (kind == JU_RULE_OFFSET) {
        ju_set_add(&builder->state.saved, reg);
        builder->state.saved_at[reg] = (int32_t)operand;
    } else {
        ju_set_remove(&builder->state.saved, reg);
    }
}

void ju_cfi_def_cfa(ju_builder *builder, size_t at, ju_reg reg, int64_t offset) {
    if (ju_advance_to(builder, at) && ju_check_register(builder, reg))
        ju_define_cfa(builder, reg, offset);
}

void ju_cfi_rule(ju_builder *builder, size_t at, ju_reg reg, ju_rule_kind kind, int64_t operand) {
    if (!ju_advance_to(builder, at) || !ju_check_register(builder, reg))
        return;
    if ((unsigned)kind > JU_RULE_REGISTER)
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "rule kind %d is not one for ju_cfi_rule", (int)kind);
    else if (kind != JU_RULE_REGISTER ||
             ju_check_register(builder, operand == (ju_reg)operand ? (ju_reg)operand : UINT32_MAX))
        ju_define_rule(builder, reg, kind, operand);
}

static void define_expression(ju_builder *builder, const ju_reg *reg, ju_rule_kind kind,
                              const void *expression, size_t size) {
    if (!expression || !size) {
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "an expression is empty");
    } else if (size > JU_MAX_PROGRAM_SIZE) {
        JU_REFUSE(builder, JU_ERR_LIMIT, "an expression is larger than JU_MAX_PROGRAM_SIZE");
    } else {
        ju_put_expression_head(&builder->program, reg, kind, size);
        ju_put_bytes(&builder->program, expression, size);
    }
}

void ju_cfi_def_cfa_expression(ju_builder *builder, size_t at, const void *expression,
                               size_t size) {
    if (!ju_advance_to(builder, at))
        return;
    define_expression(builder, NULL, JU_RULE_VAL_EXPRESSION, expression, size);
    builder->state.cfa_register = JU_MAX_REGISTERS;
}

void ju_cfi_expression(ju_builder *builder, size_t at, ju_reg reg, ju_rule_kind kind,
                       const void *expression, size_t size) {
    if (!ju_advance_to(builder, at) || !ju_check_register(builder, reg))
        return;
    if (kind != JU_RULE_EXPRESSION && kind != JU_RULE_VAL_EXPRESSION)
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "rule kind %d has no expression", (int)kind);
    else
        define_expression(builder, &reg, kind, expression, size);
    ju_set_remove(&builder->state.saved, reg);
}

void ju_cfi_args_size(ju_builder *builder, size_t at, size_t size) {
    if (!ju_advance_to(builder, at))
        return;
    ju_put_u8(&builder->program, DW_CFA_GNU_args_size);
    ju_put_uleb(&builder->program, size);
}

void ju_emit_remember_state(ju_builder *builder, size_t at) {
    if (!ju_advance_to(builder, at))
        return;
    if (builder->function.remembered_count == JU_MAX_REMEMBERED_STATES) {
        JU_REFUSE(builder, JU_ERR_LIMIT, "more than %d remembered states at offset %zu",
                  JU_MAX_REMEMBERED_STATES, at);
        return;
    }
    builder->remembered[builder->function.remembered_count++] = builder->state;
    ju_put_u8(&builder->program, DW_CFA_remember_state);
}

void ju_emit_restore_state(ju_builder *builder, size_t at) {
    if (!ju_advance_to(builder, at))
        return;
    if (!builder->function.remembered_count) {
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "no state was remembered to restore at offset %zu", at);
        return;
    }
    builder->state = builder->remembered[--builder->function.remembered_count];
    ju_put_u8(&builder->program, DW_CFA_restore_state);
}
