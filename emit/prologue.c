/* What prologue and epilogue instructions do to the rules. */
#include "emit/realign.h"
#include "emit/rules.h"

JU_INLINE void set_stack_depth(ju_builder *builder, int64_t depth) {
    builder->state.depth = depth;
    if (builder->state.cfa_register == builder->cpu->sp)
        ju_define_cfa(builder, builder->cpu->sp, depth);
}

/* `reg` has its caller's value again. If it was the frame pointer, sp takes over. */
JU_INLINE void release_register(ju_builder *builder, ju_reg reg) {
    if (builder->state.cfa_register == reg)
        ju_define_cfa(builder, builder->cpu->sp, builder->state.depth);
    ju_define_rule(builder, reg, JU_RULE_UNSPECIFIED, 0);
}

void ju_emit_push(ju_builder *builder, size_t at, ju_reg reg) {
    if (!ju_begin_register_step(builder, at, reg))
        return;
    if (ju_is_realigned(builder)) {
        ju_realigned_push(builder, reg);
        return;
    }
    set_stack_depth(builder, builder->state.depth + builder->cpu->word_size);
    if (ju_push_would_save(builder, reg))
        ju_define_rule(builder, reg, JU_RULE_OFFSET, -builder->state.depth);
}

void ju_emit_pop(ju_builder *builder, size_t at, ju_reg reg) {
    if (!ju_begin_register_step(builder, at, reg))
        return;
    if (ju_is_realigned(builder)) {
        ju_realigned_pop(builder, reg);
        return;
    }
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
    if (!ju_advance_to(builder, at) || !ju_check_distance(builder, delta))
        return;
    if (ju_is_realigned(builder))
        ju_realigned_set_depth(builder, builder->state.depth - delta);
    else
        set_stack_depth(builder, builder->state.depth - delta);
}

/* The usual cause is an assembler's number for rbp, 5, which is DWARF's for rdi. */
static JU_COLD void refuse_frame_pointer(ju_builder *builder, ju_reg reg) {
    const ju_cpu *cpu = builder->cpu;
    ju_reg meant = ju_hardware_register(cpu->arch, reg);
    if (ju_set_has(&cpu->callee_saved, meant))
        JU_REFUSE(builder, JU_ERR_ARGUMENT,
                  "calls destroy %s, so it cannot be the frame pointer; if %u is the hardware's "
                  "number for %s, convert it with ju_hardware_register",
                  cpu->register_names[reg], reg, cpu->register_names[meant]);
    else
        JU_REFUSE(builder, JU_ERR_ARGUMENT,
                  "%s is not callee-saved, so it cannot be the frame pointer; for a short-lived "
                  "copy of sp, use ju_emit_copy_stack_pointer",
                  cpu->register_names[reg]);
}

void ju_emit_set_frame_pointer(ju_builder *builder, size_t at, ju_reg reg, int64_t sp_offset) {
    if (!ju_begin_register_step(builder, at, reg) || !ju_check_distance(builder, sp_offset))
        return;
    if (!ju_set_has(&builder->cpu->callee_saved, reg))
        refuse_frame_pointer(builder, reg);
    else if (ju_is_realigned(builder))
        ju_realigned_set_frame_pointer(builder, reg, sp_offset);
    else
        ju_define_cfa(builder, reg, builder->state.depth - sp_offset);
}

JU_INLINE bool check_frame_pointer(ju_builder *builder, const char *purpose) {
    ju_reg reg = builder->state.cfa_register;
    return (reg != builder->cpu->sp && reg != JU_MAX_REGISTERS) ||
           JU_REFUSE(builder, JU_ERR_ARGUMENT, "there is no frame pointer %s at offset %" PRIu32,
                     purpose, builder->function.location);
}

void ju_emit_leave_frame_pointer(ju_builder *builder, size_t at, int64_t fp_offset) {
    if (!ju_advance_to(builder, at) || !ju_check_distance(builder, fp_offset))
        return;
    if (ju_is_realigned(builder)) {
        if (ju_realigned_leave_frame_pointer(builder, fp_offset))
            return;
        ju_end_realignment(builder);
    }
    if (check_frame_pointer(builder, "to leave"))
        ju_define_cfa(builder, builder->cpu->sp, builder->state.cfa_offset - fp_offset);
}

void ju_emit_save(ju_builder *builder, size_t at, ju_reg reg, int64_t sp_offset) {
    if (!ju_begin_register_step(builder, at, reg) || !ju_check_distance(builder, sp_offset))
        return;
    if (ju_is_realigned(builder))
        ju_realigned_save(builder, reg, sp_offset);
    else
        ju_define_rule(builder, reg, JU_RULE_OFFSET, sp_offset - builder->state.depth);
}

void ju_emit_save_in_frame(ju_builder *builder, size_t at, ju_reg reg, int64_t fp_offset) {
    if (!ju_begin_register_step(builder, at, reg) || !ju_check_distance(builder, fp_offset))
        return;
    if (ju_is_realigned(builder) && ju_realigned_save_in_frame(builder, reg, fp_offset))
        return;
    ju_forget_realigned_slot(builder, reg);
    if (check_frame_pointer(builder, "for the save"))
        ju_define_rule(builder, reg, JU_RULE_OFFSET, fp_offset - builder->state.cfa_offset);
}

void ju_emit_restore(ju_builder *builder, size_t at, ju_reg reg) {
    if (!ju_begin_register_step(builder, at, reg))
        return;
    if (ju_is_realigned(builder))
        ju_realigned_restore(builder, reg);
    else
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
