/* Implements random_rules.h. */
#include "tests/emit/random_rules.h"

#include <string.h>

enum { LONGEST_EXPRESSION = 200, NOP = 0x96 };

typedef struct describer {
    ju_builder *builder;
    const ju_cpu *cpu;
    const ju_register_set *registers;
    gen_random *random;
    ju_row entry;
    ju_row remembered[JU_MAX_REMEMBERED_STATES];
    size_t depth;
} describer;

static ju_reg any_register(describer *d) {
    for (;;) {
        ju_reg reg = gen_random_below(d->random, JU_MAX_REGISTERS);
        if (ju_set_has(d->registers, reg) && d->cpu->register_names[reg])
            return reg;
    }
}

/* Each length of encoding is about as likely. */
static int32_t any_magnitude(describer *d, unsigned most_bits) {
    return (int32_t)gen_random_below(d->random, 2U << gen_random_below(d->random, most_bits));
}

static int32_t any_offset(describer *d) {
    return any_magnitude(d, 27) *
           (gen_random_one_in(d->random, 2) ? d->cpu->data_align : -d->cpu->data_align);
}

static void change_register(describer *d, ju_row *row, const uint8_t *nops, int32_t length) {
    size_t at = (size_t)row->start;
    ju_reg reg = any_register(d);
    ju_rule_kind kind = gen_random_below(d->random, JU_RULE_VAL_EXPRESSION + 1);
    int32_t operand = kind == JU_RULE_REGISTER ? (int32_t)any_register(d) : any_offset(d);
    if (kind >= JU_RULE_EXPRESSION)
        ju_cfi_expression(d->builder, at, reg, kind, nops, (size_t)(operand = length));
    else
        ju_cfi_rule(d->builder, at, reg, kind, operand);
    row->kind[reg] = kind ? (uint8_t)kind : d->entry.kind[reg];
    row->operand[reg] = kind ? operand : d->entry.operand[reg];
}

static void change_rules(describer *d, ju_row *row) {
    uint8_t nops[LONGEST_EXPRESSION];
    memset(nops, NOP, sizeof nops);
    int32_t length = 1 + (int32_t)gen_random_below(d->random, LONGEST_EXPRESSION);
    size_t at = (size_t)row->start;
    uint64_t args_size = row->args_size;
    unsigned choice = gen_random_below(d->random, 14);
    if (choice < 3) {
        row->cfa_kind = JU_RULE_REGISTER;
        row->cfa_register = choice == 0 ? row->cfa_register : any_register(d);
        row->cfa_offset = choice == 1 ? row->cfa_offset : any_offset(d);
        ju_cfi_def_cfa(d->builder, at, row->cfa_register, row->cfa_offset);
    } else if (choice == 3) {
        row->cfa_kind = JU_RULE_VAL_EXPRESSION;
        row->cfa_operand = length;
        ju_cfi_def_cfa_expression(d->builder, at, nops, (size_t)length);
    } else if (choice == 4) {
        row->args_size = (uint64_t)any_magnitude(d, 16);
        ju_cfi_args_size(d->builder, at, (size_t)row->args_size);
    } else if (choice <= 6 && d->depth < JU_MAX_REMEMBERED_STATES) {
        d->remembered[d->depth++] = *row;
        ju_emit_remember_state(d->builder, at);
    } else if (choice <= 8 && d->depth) {
        *row = d->remembered[--d->depth];
        row->start = at;
        row->args_size = args_size;
        ju_emit_restore_state(d->builder, at);
    } else if (choice == 9 && d->cpu->signs_return_addresses) {
        row->return_address_signed = !row->return_address_signed;
        if (row->return_address_signed)
            ju_emit_sign_return_address(d->builder, at, JU_KEY_A);
        else
            ju_emit_authenticate_return_address(d->builder, at);
    } else {
        change_register(d, row, nops, length);
    }
}

static void begin_any_fragment(describer *d, described_rules *rules, ju_row *row) {
    size_t at = (size_t)row->start;
    d->depth = 0;
    if (gen_random_one_in(d->random, 3)) {
        *row = d->entry;
        ju_begin_funclet(d->builder, at);
    } else {
        const ju_row *like = &rules->rows[gen_random_below(d->random, (uint32_t)rules->count - 1)];
        uint64_t offset = gen_random_one_in(d->random, 2) ? like->start : like[1].start - 1;
        *row = *like;
        ju_begin_fragment(d->builder, at, (size_t)offset);
    }
    row->start = at;
}

void describe_random_rules(ju_builder *builder, const ju_cpu *cpu, const ju_register_set *registers,
                           gen_random *random, described_rules *rules) {
    describer d = {.builder = builder,
                   .cpu = cpu,
                   .registers = registers,
                   .random = random,
                   .entry = {.cfa_kind = JU_RULE_REGISTER, .cfa_register = cpu->sp}};
    if (cpu->call_pushes_return_address) {
        d.entry.cfa_offset = cpu->word_size;
        d.entry.kind[cpu->return_column] = JU_RULE_OFFSET;
        d.entry.operand[cpu->return_column] = -cpu->word_size;
    }
    ju_row *row = rules->rows;
    *row = d.entry;
    rules->count = 1;
    for (unsigned steps = gen_random_below(random, RULE_STEPS + 1); steps; steps--) {
        uint64_t advance = (uint64_t)any_magnitude(&d, 18) * cpu->code_align;
        if (advance) {
            rules->rows[rules->count++] = *row;
            row++;
            row->start += advance;
        }
        if (advance && gen_random_one_in(random, 10))
            begin_any_fragment(&d, rules, row);
        else
            change_rules(&d, row);
    }
    rules->size = row->start + cpu->code_align;
}
