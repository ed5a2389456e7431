/* Keeps and searches the rows of finished fragments. row_index.h says why. */
#include "emit/row_index.h"

typedef struct indexed_rule {
    int32_t operand;
    uint16_t reg;
    uint16_t kind;
} indexed_rule;

typedef struct indexed_row {
    uint32_t end; /* first, for ju_first_ending_after */
    uint8_t cfa_kind;
    bool return_address_signed;
    ju_reg cfa_register;
    int32_t cfa_operand;
    int64_t cfa_offset;
    uint64_t args_size;
    ju_extent rules; /* bytes of builder->row_rules; neighbours with equal rules share them */
} indexed_row;

static ju_extent index_rules(ju_builder *builder, const ju_row *row) {
    ju_writer *rules = &builder->row_rules;
    size_t start = rules->size;
    ju_register_set specified = {{row->specified[0], row->specified[1]}};
    for (ju_reg reg; ju_set_take(&specified, &reg);) {
        indexed_rule rule = {row->operand[reg], (uint16_t)reg, row->kind[reg]};
        ju_put_bytes(rules, &rule, sizeof rule);
    }
    size_t size = rules->size - start;
    if (size && size <= start && !memcmp(rules->bytes + start - size, rules->bytes + start, size))
        rules->size = start;
    return (ju_extent){rules->size - size, size};
}

static bool index_row(void *context, const ju_row *row) {
    ju_builder *builder = context;
    indexed_row indexed = {.end = (uint32_t)row->end,
                           .cfa_kind = row->cfa_kind,
                           .return_address_signed = row->return_address_signed,
                           .cfa_register = row->cfa_register,
                           .cfa_operand = row->cfa_operand,
                           .cfa_offset = row->cfa_offset,
                           .args_size = row->args_size,
                           .rules = index_rules(builder, row)};
    ju_put_bytes(&builder->rows, &indexed, sizeof indexed);
    return !builder->rows.failed && !builder->row_rules.failed;
}

static bool index_fragment(ju_builder *builder, ju_fragment *fragment) {
    ju_fde *frame = ju_builder_frame(builder, fragment);
    frame->start = fragment->offset;
    frame->size = fragment[1].offset - fragment->offset;
    size_t first = JU_ITEM_COUNT(builder->rows, indexed_row);
    ju_decode_error error;
    if (ju_each_row(frame, index_row, builder, &error))
        return JU_REFUSE(builder, error.status, "%s", error.reason);
    if (builder->rows.failed || builder->row_rules.failed)
        return ju_builder_refuse(builder, ju_fail_memory());
    fragment->first_row = (uint32_t)first;
    fragment->row_count = (uint32_t)(JU_ITEM_COUNT(builder->rows, indexed_row) - first);
    return true;
}

bool ju_find_described_row(ju_builder *builder, ju_fragment *fragment, size_t offset, ju_row *row) {
    if (!fragment->row_count && !index_fragment(builder, fragment))
        return false;
    const indexed_row *found =
        ju_first_ending_after(JU_ITEMS(builder->rows, indexed_row) + fragment->first_row,
                              fragment->row_count, sizeof *found, offset);
    row->cfa_kind = found->cfa_kind;
    row->return_address_signed = found->return_address_signed;
    row->cfa_register = found->cfa_register;
    row->cfa_operand = found->cfa_operand;
    row->cfa_offset = found->cfa_offset;
    row->args_size = found->args_size;
    ju_register_set specified = {{0}};
    for (size_t at = 0; at < found->rules.size; at += sizeof(indexed_rule)) {
        indexed_rule rule;
        memcpy(&rule, builder->row_rules.bytes + found->rules.offset + at, sizeof rule);
        ju_set_add(&specified, rule.reg);
        row->kind[rule.reg] = (uint8_t)rule.kind;
        row->operand[rule.reg] = rule.operand;
    }
    memcpy(row->specified, specified.bits, sizeof row->specified);
    return true;
}
