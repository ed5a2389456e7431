/* What prologue and epilogue instructions do to the rules. */
#include "emit/rules.h"

JU_INLINE bool begin_register_step(ju_builder *builder, size_t at, ju_reg reg) {
    return ju_advance_to(builder, at) && ju_check_register(builder, reg);
}

JU_INLINE bool check_distance(ju_builder *builder, int64_t distance) {
    return distance == (int32_t)distance ||
           JU_REFUSE(builder, JU_ERR_LIMIT, "stack distance %" PRId64 " does not fit in 32 bits",
                     distance);
}

JU_INLINE void set_stack_depth(ju_builder *builder, int64_t depth) {
    builder->state.depth = depth;
    if (builder->state.cfa_register == builder->cpu->sp)
        ju_define_cfa(builder, builder->cpu->sp, depth);
}

/* A frame pointer that has its caller's value again no longer finds this frame. */
JU_INLINE void release_register(ju_builder *builder, ju_reg reg) {
    if (builder->state.cfa_register == reg)
        ju_define_cfa(builder, builder->cpu->sp, builder->state.depth);
    ju_define_rule(builder, reg, JU_RULE_UNSPECIFIED, 0);
}

void ju_emit_push(ju_builder *builder, size_t at, ju_reg reg) {
    if (!begin_register_step(builder, at, reg))
        return;
    const ju_cpu *cpu = builder->cpu;
    set_stack_depth(builder, builder->state.depth + cpu->word_size);
    bool preserved = ju_set_has(&cpu->callee_saved, reg) ||
                     (reg == cpu->return_column && !cpu->call_pushes_return_address);
    if (preserved && !ju_set_has(&builder->state.saved, reg))
        ju_define_rule(builder, reg, JU_RULE_OFFSET, -builder->state.depth);
}

void ju_emit_pop(ju_builder *builder, size_t at, ju_reg reg) {
    if (!begin_register_step(builder, at, reg))
        return;
    bool from_its_slot = ju_set_has(&builder->state.saved, reg) &&
                         builder->state.saved_at[reg] == -builder->state.depth;
    set_stack_depth(builder, builder->state.depth - builder->cpu->word_size);
    if (from_its_slot)
        release_register(builder, reg);
    else if (builder->state.cfa_register == reg && builder->state.depth < builder->state.cfa_offset)
        JU_REFUSE(builder, JU_ERR_ARGUMENT,
                  "the frame pointer is popped at offset %zu, but not from where it was saved", at);
}

void ju_emit_adjust_stack(ju_builder *builder, size_t at, int64_t delta) {
    if (ju_advance_to(builder, at) && check_distance(builder, delta))
        set_stack_depth(builder, builder->state.depth - delta);
}

void ju_emit_set_frame_pointer(ju_builder *builder, size_t at, ju_reg reg, int64_t sp_offset) {
    if (begin_register_step(builder, at, reg) && check_distance(builder, sp_offset))
        ju_define_cfa(builder, reg, builder->state.depth - sp_offset);
}

void ju_emit_leave_frame_pointer(ju_builder *builder, size_t at, int64_t fp_offset) {
    if (!ju_advance_to(builder, at) || !check_distance(builder, fp_offset))
        return;
    const ju_frame_state *state = &builder->state;
    if (state->cfa_register == builder->cpu->sp || state->cfa_register == JU_MAX_REGISTERS)
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "there is no frame pointer to leave at offset %zu", at);
    else
        ju_define_cfa(builder, builder->cpu->sp, state->cfa_offset - fp_offset);
}

void ju_emit_save(ju_builder *builder, size_t at, ju_reg reg, int64_t sp_offset) {
    if (begin_register_step(builder, at, reg) && check_distance(builder, sp_offset))
        ju_define_rule(builder, reg, JU_RULE_OFFSET, sp_offset - builder->state.depth);
}

void ju_emit_restore(ju_builder *builder, size_t at, ju_reg reg) {
    if (begin_register_step(builder, at, reg))
        release_register(builder, reg);
}

static bool set_signed(ju_builder *builder, size_t at, bool is_signed) {
    if (!ju_advance_to(builder, at))
        return false;
    if (!builder->cpu->signs_return_addresses)
        return JU_REFUSE(builder, JU_ERR_ARGUMENT, "%s does not sign return addresses",
                         builder->cpu->name);
    if (builder->state.return_address_signed == is_signed)
        return JU_REFUSE(builder, JU_ERR_ARGUMENT, "the return address is %s at offset %zu",
                         is_signed ? "already signed" : "not signed", at);
    builder->state.return_address_signed = is_signed;
    ju_put_u8(&builder->program, DW_CFA_AARCH64_negate_ra_state);
    return true;
}

void ju_emit_sign_return_address(ju_builder *builder, size_t at, ju_signing_key key) {
    if (!set_signed(builder, at, true))
        return;
    bool key_b = key == JU_KEY_B;
    if (builder->function.has_signing_key && builder->frame.cie.key_b != key_b)
        JU_REFUSE(builder, JU_ERR_ARGUMENT, "the signing key changes at offset %zu", at);
    builder->function.has_signing_key = true;
    builder->frame.cie.key_b = key_b;
}

void ju_emit_authenticate_return_address(ju_builder *builder, size_t at) {
    set_signed(builder, at, false);
}
