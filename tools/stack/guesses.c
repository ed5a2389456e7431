/* Makes each guess on a new cursor, which replaces the old one if the caller is plausible. */
#include "tools/stack/guesses.h"

#include "arch/instructions.h"
#include "remote/remote.h"

static void restart_cursor(ju_remote *remote, ju_remote_registers *registers, ju_cursor *cursor) {
    ju_stack_copy copy = remote->copy;
    registers->signature_mask = ~remote->space.code_mask;
    ju_remote_cursor_init_copy(remote, cursor, registers, NULL, &copy);
}

static bool is_after_call(ju_remote *remote, uint64_t pc) {
    uint8_t bytes[JU_LONGEST_CALL];
    return ju_remote_is_executable(remote, pc - 1) &&
           !ju_remote_read(remote, pc - sizeof bytes, bytes, sizeof bytes) &&
           ju_ends_in_call(remote->space.cpu, bytes, pc, &(ju_branch){0});
}

bool guess_by_inference(guesser *guesses, const code_place *function, ju_cursor *cursor) {
    ju_remote *remote = guesses->remote;
    ju_frame frame;
    ju_get_frame(cursor, &frame);
    uint64_t address = frame.pc - frame.pc_is_return;
    ju_fde fde;
    ju_row row;
    if (!inferred_rules_find(&guesses->inferred, remote, function, address, &fde) ||
        ju_row_at(&fde, address, &row, NULL) || row.cfa_kind != JU_RULE_REGISTER ||
        row.cfa_register != remote->space.cpu->sp)
        return false;
    ju_remote_registers registers = {.registers.pc = frame.pc, .pc_is_return = frame.pc_is_return};
    for (ju_reg reg = 0; reg < JU_MAX_REGISTERS; reg++)
        if (ju_get_register(cursor, reg, &registers.registers.value[reg]))
            registers.unknown[reg / 64] |= (uint64_t)1 << reg % 64;
    guesses->on_trial = &fde;
    guesses->trial_address = address;
    ju_cursor trial;
    restart_cursor(remote, &registers, &trial);
    ju_status status = ju_step(&trial);
    guesses->on_trial = NULL;
    ju_frame caller;
    ju_get_frame(&trial, &caller);
    if (status || (caller.sp <= frame.sp && frame.pc_is_return) ||
        !is_after_call(remote, caller.pc))
        return false;
    *cursor = trial;
    return true;
}

/* Replaces the pc, sp and fp with the caller's. False unless that climbs to executable memory. */
static bool follow_link(ju_remote *remote, ju_registers *frame) {
    ju_space *space = &remote->space;
    const ju_cpu *cpu = space->cpu;
    uint64_t link = frame->value[cpu->fp];
    uint64_t next_at = link + (uint64_t)(int64_t)cpu->frame_link.next_at;
    bool climbs = next_at >= frame->value[cpu->sp];
    frame->value[cpu->sp] = link + (uint64_t)cpu->frame_link.sp_at;
    frame->value[cpu->fp] = frame->pc = 0;
    if (!climbs || space->read(space, next_at, &frame->value[cpu->fp], cpu->word_size) ||
        space->read(space, link + (uint64_t)(int64_t)cpu->frame_link.pc_at, &frame->pc,
                    cpu->word_size))
        return false;
    frame->pc &= space->code_mask;
    return ju_remote_is_executable(remote, frame->pc - 1);
}

bool guess_by_whole_chain(guesser *guesses, ju_cursor *cursor) {
    ju_remote *remote = guesses->remote;
    const ju_cpu *cpu = remote->space.cpu;
    ju_remote_registers caller = {.pc_is_return = true};
    ju_registers *registers = &caller.registers;
    if (cpu->frame_link.is_back_chain ||
        ju_get_register(cursor, cpu->sp, &registers->value[cpu->sp]) ||
        ju_get_register(cursor, cpu->fp, &registers->value[cpu->fp]) ||
        !follow_link(remote, registers))
        return false;
    if (registers->value[cpu->sp] > guesses->chain_end) {
        /* A link straight to a module is one that the library has already refused. */
        ju_registers ahead = *registers;
        if (ju_remote_module_at(remote, ahead.pc))
            return false;
        while (!ju_remote_module_at(remote, ahead.pc))
            if (!follow_link(remote, &ahead))
                return false;
        if (!is_after_call(remote, ahead.pc))
            return false;
        guesses->chain_end = ahead.value[cpu->sp];
    }
    memset(caller.unknown, 0xff, sizeof caller.unknown);
    caller.unknown[cpu->fp / 64] &= ~((uint64_t)1 << cpu->fp % 64);
    restart_cursor(remote, &caller, cursor);
    return true;
}
