#include "unwind/rule.h"

static bool compact_saves(const ju_cpu *cpu, const ju_row *row, ju_reg return_column,
                          ju_step_rule *rule, ju_full_rule *full) {
    enum { FURTHEST_SAVE = 1 << 23 };
    ju_register_set specified = {{row->specified[0], row->specified[1]}};
    ju_set_remove(&specified, return_column);
    for (ju_reg reg; ju_set_take(&specified, &reg);) {
        ju_rule_kind kind = row->kind[reg];
        int32_t offset = row->operand[reg];
        bool preserved = ju_set_has(&cpu->callee_saved, reg);
        if (kind == (preserved ? JU_RULE_SAME_VALUE : JU_RULE_UNDEFINED) && reg != cpu->sp)
            continue;
        if (kind != JU_RULE_OFFSET || !preserved || ju_high_half(cpu, reg) ||
            rule->save_count == JU_MOST_SAVES || offset <= -FURTHEST_SAVE ||
            offset >= FURTHEST_SAVE || offset == rule->return_offset)
            return false;
        full->saves[rule->save_count++] = offset * 256 + (int32_t)reg;
        full->lowest_save = offset < full->lowest_save ? offset : full->lowest_save;
        full->highest_save = offset > full->highest_save ? offset : full->highest_save;
        if (reg == cpu->fp)
            rule->fp_offset = offset;
    }
    return true;
}

void ju_compact_row(const ju_cpu *cpu, const ju_fde *fde, const ju_row *row, ju_step_rule *rule,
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
        rule->flags |= JU_STEP_SIGNAL | JU_STEP_NEEDS_MORE;

    bool plain_cfa = row->cfa_kind == JU_RULE_REGISTER && row->cfa_register < JU_MAX_REGISTERS &&
                     row->cfa_offset == rule->cfa_offset;
    if (row->kind[return_column] == JU_RULE_UNDEFINED)
        rule->flags |= JU_STEP_OUTERMOST | JU_STEP_NEEDS_MORE | (plain_cfa ? 0 : JU_STEP_GENERAL);
    else if (!plain_cfa || row->kind[return_column] != JU_RULE_OFFSET ||
             !compact_saves(cpu, row, return_column, rule, full))
        rule->flags |= JU_STEP_GENERAL | JU_STEP_NEEDS_MORE;
    else if (row->cfa_register != cpu->sp && row->cfa_register != cpu->fp)
        rule->flags |= JU_STEP_NEEDS_MORE;
}
