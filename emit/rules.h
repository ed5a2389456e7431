/* Checks a rule, encodes it at the current offset and updates the builder's state to match. Every
 * public call that describes a frame is built from these. */
#ifndef JU_EMIT_RULES_H
#define JU_EMIT_RULES_H

#include "emit/builder.h"
#include "emit/opcodes.h"

#include <inttypes.h>

/* Moves to offset `at`. False if the builder has failed, now or earlier. */
JU_INLINE bool ju_advance_to(ju_builder *builder, size_t at) {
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
    ju_put_advance(&builder->program, (uint32_t)(at - location) >> __builtin_ctz(unit));
    ju_depth_mark *mark = ju_put_space(&builder->depths, sizeof *mark);
    if (mark)
        *mark = (ju_depth_mark){(uint32_t)at, builder->state.realignment, builder->state.depth};
    builder->function.location = (uint32_t)at;
    return true;
}

JU_INLINE bool ju_begin_register_step(ju_builder *builder, size_t at, ju_reg reg) {
    return ju_advance_to(builder, at) && ju_check_register(builder, reg);
}

JU_INLINE bool ju_check_distance(ju_builder *builder, int64_t distance) {
    return distance == (int32_t)distance ||
           JU_REFUSE(builder, JU_ERR_LIMIT, "stack distance %" PRId64 " does not fit in 32 bits",
                     distance);
}

/* Whether `reg` holds a value that the caller needs back, and that has no slot yet. */
JU_INLINE bool ju_push_would_save(const ju_builder *builder, ju_reg reg) {
    const ju_cpu *cpu = builder->cpu;
    bool preserved = ju_set_has(&cpu->callee_saved, reg) ||
                     (reg == cpu->return_column && !cpu->call_pushes_return_address);
    return preserved && !ju_set_has(&builder->state.saved, reg);
}

/* A `factored` offset is encoded in units of the data alignment, so it must divide by that. */
JU_INLINE bool ju_check_frame_offset(ju_builder *builder, ju_reg reg, int64_t offset,
                                     bool factored) {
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

JU_INLINE void ju_define_cfa(ju_builder *builder, ju_reg reg, int64_t offset) {
    ju_frame_state *state = &builder->state;
    if (!ju_check_frame_offset(builder, reg, offset, offset < 0))
        return;
    bool new_offset = offset != state->cfa_offset || state->cfa_register == JU_MAX_REGISTERS;
    ju_put_cfa(&builder->program, reg != state->cfa_register, reg, new_offset, offset,
               builder->cpu->data_align);
    state->cfa_register = reg;
    state->cfa_offset = offset;
    if (reg == builder->cpu->sp)
        state->depth = offset;
}

JU_INLINE void ju_define_rule(ju_builder *builder, ju_reg reg, ju_rule_kind kind, int64_t operand) {
    const ju_cpu *cpu = builder->cpu;
    int64_t encoded = operand;
    if (kind == JU_RULE_OFFSET || kind == JU_RULE_VAL_OFFSET) {
        if (!ju_check_frame_offset(builder, reg, operand, true))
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

#endif
