/* Starting a walk of this process. */
#include "unwind/fast_step.h"

void ju_give_registers(ju_walk *walk, const ju_registers *registers, ju_register_set known,
                       bool pc_is_return) {
    uint64_t mask = ju_word_mask(walk->cpu);
    ju_set_add(&known, walk->cpu->sp);
    walk->known = known;
    walk->registers.pc = registers->pc & mask;
    walk->pc_is_return = pc_is_return;
    walk->pc_location = walk->context = 0;
    for (ju_reg reg; ju_set_take(&known, &reg);) {
        walk->registers.value[reg] =
            registers->value[reg] & (UINT64_MAX >> (64 - 8 * ju_column_size(walk->cpu, reg)));
        walk->location[reg] = 0;
    }
}

JU_UNCHECKED_READS void ju_walk_back_at(ju_walk *walk, const ju_registers *caller, uint64_t pc,
                                        uint64_t sp, bool shows_transitions) {
    ju_arrive_back_at(walk, caller, pc, sp, shows_transitions);
}

void ju_walk_from_context(ju_walk *walk, const void *ucontext) {
    static const ju_registers nowhere;
    ju_prepare_walk(walk, &ju_local_space, ju_this_thread());
    if (ju_load_context(walk, (uintptr_t)ucontext))
        ju_give_registers(walk, &nowhere, (ju_register_set){{0}}, false);
    ju_begin_walk(walk);
}

JU_ASM_TARGET void ju_cursor_init_from(ju_cursor *cursor, const ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(ju_cursor_init, ju_cursor_init_from, 1));

void ju_cursor_init_from(ju_cursor *cursor, const ju_registers *caller) {
    ju_give_call(ju_walk_of(cursor), caller, caller->pc, caller->value[JU_HOST_SP]);
    ju_begin_walk(ju_walk_of(cursor));
}

void ju_cursor_init_context(ju_cursor *cursor, void *ucontext) {
    ju_walk_from_context(ju_walk_of(cursor), ucontext);
}

void ju_cursor_init_registers(ju_cursor *cursor, const ju_registers *registers, bool pc_is_return) {
    ju_walk *walk = ju_walk_of(cursor);
    ju_prepare_walk(walk, &ju_local_space, ju_this_thread());
    ju_give_registers(walk, registers,
                      pc_is_return ? JU_HOST_CPU.callee_saved : ju_all_registers(&JU_HOST_CPU),
                      pc_is_return);
    ju_begin_walk(walk);
}

void ju_cursor_set_thread(ju_cursor *cursor, ju_thread *thread) {
    ju_give_thread(ju_walk_of(cursor), (ju_thread_state *)thread);
    ju_begin_walk(ju_walk_of(cursor));
}

void ju_cursor_allow_guesses(ju_cursor *cursor, bool allows) {
    ju_walk *walk = ju_walk_of(cursor);
    walk->guessing = (walk->guessing & JU_HAS_GUESSED) | (allows ? JU_MAY_GUESS : 0);
}
