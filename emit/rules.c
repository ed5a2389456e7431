/* The public calls that state DWARF rules directly, and those that remember and restore them. */
#include "emit/rules.h"

#include "emit/realign.h"

void ju_cfi_def_cfa(ju_builder *builder, size_t at, ju_reg reg, int64_t offset) {
    if (ju_begin_register_step(builder, at, reg))
        ju_replace_cfa(builder, reg, offset);
}

void ju_cfi_rule(ju_builder *builder, size_t at, ju_reg reg, ju_rule_kind kind, int64_t operand) {
    if (!ju_begin_register_step(builder, at, reg))
        return;
    ju_forget_realigned_slot(builder, reg);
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
    ju_forget_realigned_slot(builder, JU_CFA_COLUMN);
    define_expression(builder, NULL, JU_RULE_VAL_EXPRESSION, expression, size);
    builder->state.cfa_register = JU_MAX_REGISTERS;
}

void ju_cfi_expression(ju_builder *builder, size_t at, ju_reg reg, ju_rule_kind kind,
                       const void *expression, size_t size) {
    if (!ju_begin_register_step(builder, at, reg))
        return;
    ju_forget_realigned_slot(builder, reg);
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
