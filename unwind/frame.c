/* Asking a cursor about its frame. */
#include "unwind/walk.h"

void ju_get_frame(const ju_cursor *cursor, ju_frame *frame) {
    const ju_walk *walk = ju_const_walk_of(cursor);
    bool is_real = walk->showing == JU_SHOWING_REAL;
    frame->kind = ju_walk_kind(walk);
    frame->pc_is_return = walk->pc_is_return;
    frame->is_signal_frame = is_real && (walk->code.rule.flags & JU_STEP_SIGNAL);
    frame->is_guessed = ju_rests_on_guess(walk) && walk->registers.pc == walk->guessed_pc &&
                        ju_walk_sp(walk) == walk->guessed_sp;
    frame->pc = walk->registers.pc;
    frame->sp = ju_walk_sp(walk);
    frame->cfa = walk->cfa;
    frame->function = ju_walk_function(walk);
    frame->transition_address = is_real ? 0 : walk->transition.address;
    frame->transition_kind = is_real ? 0 : walk->transition.kind;
    frame->transition_tag = is_real ? 0 : walk->transition.tag;
    frame->interpreter =
        walk->showing == JU_SHOWING_INTERPRETER ? walk->interpreter : (ju_interpreter_frame){0};
}

ju_status ju_get_procedure(ju_cursor *cursor, ju_procedure *procedure) {
    const ju_walk *walk = ju_walk_of(cursor);
    uint64_t address = ju_walk_instruction(walk);
    ju_code code;
    ju_status status = ju_find_code(walk->space, address, &code);
    if (status)
        return status;
    procedure->start = code.fde.start;
    procedure->size = code.fde.size;
    procedure->offset = code.function.id ? code.function.offset : address - code.fde.start;
    procedure->function = code.function;
    status = ju_follow_pointer(walk, code.fde.cie.personality, &procedure->personality);
    return status ? status : ju_follow_pointer(walk, code.fde.lsda, &procedure->lsda);
}

static ju_status missing_register(const ju_walk *walk, ju_reg reg) {
    return reg < JU_MAX_REGISTERS && walk->cpu->register_names[reg] ? JU_ERR_NO_VALUE
                                                                    : JU_ERR_ARGUMENT;
}

ju_status ju_get_register(const ju_cursor *cursor, ju_reg reg, uint64_t *value) {
    const ju_walk *walk = ju_const_walk_of(cursor);
    return ju_walk_register(walk, reg, value) ? missing_register(walk, reg) : JU_OK;
}

ju_status ju_get_register_location(const ju_cursor *cursor, ju_reg reg, uint64_t *address) {
    const ju_walk *walk = ju_const_walk_of(cursor);
    if (ju_rests_on_guess(walk))
        return missing_register(walk, reg);
    if (ju_set_has(&walk->known, reg))
        *address = walk->location[reg];
    else if (ju_is_pc_column(walk->cpu, reg))
        *address = walk->pc_location;
    else
        return missing_register(walk, reg);
    return *address ? JU_OK : JU_NOT_FOUND;
}

static ju_status write_saved_register(const ju_walk *walk, ju_reg reg, uint64_t address,
                                      uint64_t value) {
    return walk->space->write(walk->space, address, &value, ju_column_size(walk->cpu, reg));
}

ju_status ju_set_register(ju_cursor *cursor, ju_reg reg, uint64_t value) {
    ju_walk *walk = ju_walk_of(cursor);
    if (ju_rests_on_guess(walk))
        return JU_ERR_UNSUPPORTED;
    if (ju_is_pc_column(walk->cpu, reg))
        return ju_set_pc(cursor, value);
    uint64_t address = 0;
    ju_status status = ju_get_register_location(cursor, reg, &address);
    if (status == JU_ERR_ARGUMENT ||
        (status == JU_OK && (status = write_saved_register(walk, reg, address, value))))
        return status;
    ju_set_add(&walk->known, reg);
    walk->registers.value[reg] = value;
    walk->location[reg] = address;
    ju_arrive(walk); /* The CFA may depend on the register. */
    return JU_OK;
}

ju_status ju_set_pc(ju_cursor *cursor, uint64_t pc) {
    ju_walk *walk = ju_walk_of(cursor);
    if (ju_rests_on_guess(walk))
        return JU_ERR_UNSUPPORTED;
    /* A saved return address may be signed, and the new one would have to be. */
    if (walk->pc_location && walk->pc_is_return && walk->cpu->signs_return_addresses)
        return JU_ERR_UNSUPPORTED;
    ju_status status =
        walk->pc_location ? write_saved_register(walk, 0, walk->pc_location, pc) : JU_OK;
    if (status == JU_OK) {
        walk->registers.pc = pc;
        ju_arrive(walk);
    }
    return status;
}

static JU_UNCHECKED_READS bool locate_value(const ju_walk *walk, uint32_t key,
                                            ju_value_location *location) {
    ju_code code;
    return (walk->code.rule.flags & JU_STEP_VALUES) &&
           !ju_find_code(walk->space, ju_walk_instruction(walk), &code) && code.detail &&
           ju_find_value_location(code.detail, &code.head, key, code.function.offset, location) &&
           ju_code_is_live(&code);
}

ju_status ju_get_value(ju_cursor *cursor, uint32_t key, uint64_t *value, uint64_t *address) {
    ju_walk *walk = ju_walk_of(cursor);
    ju_value_location location;
    if (!locate_value(walk, key, &location))
        return JU_NOT_FOUND;
    if (!ju_set_has(&walk->known, location.reg) || ju_rests_on_guess(walk))
        return JU_ERR_NO_VALUE;
    uint64_t stored_at = walk->location[location.reg];
    ju_status status = JU_OK;
    *value = walk->registers.value[location.reg];
    if (location.in_memory) {
        stored_at = (*value + (uint64_t)(int64_t)location.offset) & ju_word_mask(walk->cpu);
        status = ju_walk_read(walk, stored_at, walk->cpu->word_size, value);
    }
    if (address)
        *address = stored_at;
    return status;
}
