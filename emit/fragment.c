/* Parts of a function that have an FDE of their own. */
#include "emit/row_index.h"
#include "emit/rules.h"

ju_fragment *ju_fragment_holding(const ju_builder *builder, uint64_t offset) {
    size_t low = 0;
    for (size_t high = ju_fragment_count(builder); high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(ju_fragment_at(builder, middle)->offset <= offset ? &low : &high) = middle;
    }
    return ju_fragment_at(builder, low);
}

/* Returns the number of a new fragment that has the rules of a function's entry, or 0. */
static unsigned open_fragment(ju_builder *builder, size_t at, bool is_funclet) {
    if (!ju_builder_ok(builder))
        return 0;
    size_t number = ju_fragment_count(builder);
    if (number == JU_MAX_FRAGMENTS)
        return JU_REFUSE(builder, JU_ERR_LIMIT, "more than JU_MAX_FRAGMENTS fragments");
    size_t program_end = builder->program.size;
    if (!ju_close_fragment(builder) || !ju_advance_to(builder, at))
        return 0;
    if (at == ju_last_fragment(builder)->offset)
        return JU_REFUSE(builder, JU_ERR_ARGUMENT, "the fragment before offset %zu is empty", at);
    builder->program.size = program_end; /* The new FDE starts at `at`, so it needs no advance. */
    ju_fragment fragment = {.offset = (uint32_t)at,
                            .program.offset = program_end,
                            .is_funclet = is_funclet,
                            .is_called = is_funclet};
    ju_put_bytes(&builder->fragments, &fragment, sizeof fragment);
    ju_status status = ju_builder_status(builder);
    if (status)
        return ju_builder_refuse(builder, status);
    ju_enter_function(builder);
    return (unsigned)number;
}

unsigned ju_begin_funclet(ju_builder *builder, size_t at) {
    return open_fragment(builder, at, true);
}

/* Copies an expression from earlier in the program. That may move as it grows, so the expression is
 * held by its offset. */
static void repeat_expression(ju_builder *builder, const ju_fragment *source, const ju_reg *reg,
                              ju_rule_kind kind, int32_t operand) {
    ju_section expression = ju_row_expression(ju_builder_frame(builder, source), operand);
    size_t from = (size_t)((const uint8_t *)expression.bytes - builder->program.bytes);
    ju_put_expression_head(&builder->program, reg, kind, expression.size);
    void *space = ju_put_space(&builder->program, expression.size);
    if (space)
        memcpy(space, builder->program.bytes + from, expression.size);
}

static void repeat_row(ju_builder *builder, const ju_fragment *source, const ju_row *row) {
    const ju_cpu *cpu = builder->cpu;
    if (row->cfa_kind == JU_RULE_REGISTER) {
        ju_define_cfa(builder, row->cfa_register, row->cfa_offset);
    } else {
        repeat_expression(builder, source, NULL, JU_RULE_VAL_EXPRESSION, row->cfa_operand);
        builder->state.cfa_register = JU_MAX_REGISTERS;
    }
    ju_register_set specified = {{row->specified[0], row->specified[1]}};
    for (ju_reg reg; ju_set_take(&specified, &reg);) {
        ju_rule_kind kind = row->kind[reg];
        if (kind >= JU_RULE_EXPRESSION)
            repeat_expression(builder, source, &reg, kind, row->operand[reg]);
        else if (!ju_is_pc_column(cpu, reg) || kind != JU_RULE_OFFSET ||
                 row->operand[reg] != -cpu->word_size)
            ju_define_rule(builder, reg, kind, row->operand[reg]);
    }
    builder->state.return_address_signed = row->return_address_signed;
    if (row->return_address_signed)
        ju_put_u8(&builder->program, DW_CFA_AARCH64_negate_ra_state);
    if (row->args_size)
        ju_cfi_args_size(builder, builder->function.location, (size_t)row->args_size);
}

unsigned ju_begin_fragment(ju_builder *builder, size_t at, size_t like) {
    if (ju_builder_ok(builder) && like >= at)
        JU_REFUSE(builder, JU_ERR_ARGUMENT,
                  "the fragment at offset %zu cannot take the rules of offset %zu", at, like);
    unsigned number = open_fragment(builder, at, false);
    if (!number)
        return 0;
    ju_fragment *source = ju_fragment_holding(builder, like);
    ju_row row;
    if (!ju_find_described_row(builder, source, like, &row))
        return 0;
    repeat_row(builder, source, &row);
    const ju_depth_mark *mark = ju_first_ending_after(
        builder->depths.bytes, JU_ITEM_COUNT(builder->depths, ju_depth_mark), sizeof *mark, like);
    builder->state.depth = mark->depth;
    builder->state.realignment = mark->realignment;
    ju_last_fragment(builder)->is_funclet = source->is_funclet;
    return number;
}

void ju_place_fragment(ju_builder *builder, unsigned number, const void *code, size_t size) {
    if (!ju_builder_ok(builder))
        return;
    if (number == 0 || number >= ju_fragment_count(builder)) {
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "fragment %u was not begun", number);
        return;
    }
    ju_fragment *fragment = ju_fragment_at(builder, number);
    fragment->is_placed = true;
    fragment->code = (uintptr_t)code;
    fragment->size = size;
}
