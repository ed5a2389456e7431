/* Converting between rows of CFI and the rules that are cached. */
#include "unwind/rule.h"

static bool is_plain_save(const ju_cpu *cpu, const ju_row *row, ju_reg reg) {
    enum { FURTHEST_SAVE = 1 << 23 };
    return row->kind[reg] == JU_RULE_OFFSET && row->operand[reg] > -FURTHEST_SAVE &&
           row->operand[reg] < FURTHEST_SAVE && reg != cpu->sp && !ju_high_half(cpu, reg) &&
           ju_column_size(cpu, reg) == cpu->word_size;
}

static bool reduce_saves(const ju_cpu *cpu, const ju_row *row, ju_step_rule *rule,
                         ju_full_rule *full) {
    ju_register_set specified = {{row->specified[0], row->specified[1]}};
    ju_set_remove(&specified, cpu->return_column);
    for (ju_reg reg; ju_set_take(&specified, &reg);) {
        int32_t offset = row->operand[reg];
        uint8_t kind = row->kind[reg];
        bool preserved = ju_set_has(&cpu->callee_saved, reg);
        if (kind == (preserved ? JU_RULE_SAME_VALUE : JU_RULE_UNDEFINED) && reg != cpu->sp)
            continue;
        if (!is_plain_save(cpu, row, reg) || rule->save_count == JU_MOST_SAVES ||
            offset == rule->return_offset)
            return false;
        full->saves[rule->save_count++] = offset * 256 + (int32_t)reg;
        full->lowest_save = offset < full->lowest_save ? offset : full->lowest_save;
        full->highest_save = offset > full->highest_save ? offset : full->highest_save;
        if (reg == cpu->fp)
            rule->fp_offset = offset;
        if (!preserved)
            rule->flags |= JU_STEP_NEEDS_WALK;
    }
    return true;
}

void ju_reduce_row(const ju_cpu *cpu, const ju_fde *fde, const ju_row *row, ju_step_rule *rule,
                   ju_full_rule *full) {
    ju_reg return_column = fde->cie.return_column;
    rule->cfa_offset = (int32_t)row->cfa_offset;
    rule->cfa_register = (uint8_t)row->cfa_register;
    rule->return_offset =
        row->kind[return_column] == JU_RULE_OFFSET ? row->operand[return_column] : 0;
    rule->fp_offset = rule->return_offset;
    rule->save_count = 0;
    full->lowest_save = full->highest_save = rule->return_offset;
    if (row->args_size)
        rule->flags |= JU_STEP_ARGS_SIZE;
    if (fde->cie.signal_frame)
        rule->flags |= JU_STEP_SIGNAL | JU_STEP_NEEDS_WALK;

    bool plain_cfa = row->cfa_kind == JU_RULE_REGISTER && row->cfa_register < JU_MAX_REGISTERS &&
                     row->cfa_offset == rule->cfa_offset;
    if (row->kind[return_column] == JU_RULE_UNDEFINED)
        rule->flags |= JU_STEP_OUTERMOST | JU_STEP_NEEDS_WALK | (plain_cfa ? 0 : JU_STEP_GENERAL);
    else if (!plain_cfa || return_column != cpu->return_column ||
             row->kind[return_column] != JU_RULE_OFFSET || !reduce_saves(cpu, row, rule, full))
        rule->flags |= JU_STEP_GENERAL | JU_STEP_NEEDS_WALK;
    else if (row->cfa_register != cpu->sp && row->cfa_register != cpu->fp)
        rule->flags |= JU_STEP_NEEDS_WALK;
}

static void add_save_to_row(ju_row *row, ju_reg reg, int32_t offset) {
    row->specified[reg / 64] |= (uint64_t)1 << reg % 64;
    row->kind[reg] = JU_RULE_OFFSET;
    row->operand[reg] = offset;
}

void ju_expand_rule(const ju_cpu *cpu, const ju_step_rule *rule, const ju_full_rule *full,
                    ju_row *row) {
    row->specified[0] = row->specified[1] = 0;
    add_save_to_row(row, cpu->return_column, rule->return_offset);
    for (unsigned i = 0; i < rule->save_count; i++)
        add_save_to_row(row, ju_saved_register(full->saves[i]), ju_save_offset(full->saves[i]));
}
