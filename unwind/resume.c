/* Continuing in an older frame of the running thread. */
#include "unwind/resume.h"

#include "unwind/shadow.h"

JU_NOINLINE uint64_t ju_pushed_arguments(const ju_walk *walk) {
    ju_code code;
    ju_row row;
    return ju_find_row(walk, &code, &row) == JU_OK ? row.args_size : 0;
}

JU_INLINE _Noreturn void jump_to_frame(const ju_walk *walk) {
    ju_land(&walk->registers, (uintptr_t)walk->cfa, walk->shadow);
}

JU_HOT void ju_jump_to_handler(ju_walk *walk, uintptr_t handler) {
    walk->registers.value[JU_HOST_SP] = ju_handler_sp(walk);
    walk->registers.pc = handler;
    jump_to_frame(walk);
}

/* Only the kernel can restore every register, so go back through the signal's own return. */
static JU_NOINLINE ju_status return_from_signal(const ju_walk *target, const void *pc) {
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    ju_walk *walk = ju_walk_of(&cursor);
    ju_status status = JU_OK;
    while (status == JU_OK && !((walk->code.rule.flags & JU_STEP_SIGRETURN) &&
                                ju_sigreturn_context(walk) == target->context))
        status = ju_walk_step(walk);
    if (status)
        return status == JU_END ? JU_ERR_STALE : status;
    if (ju_find_shadow_level(walk, ju_walk_sp(walk)) ||
        (walk->shadow && !ju_is_signal_token(walk->shadow)))
        return JU_ERR_UNSUPPORTED;
    if (pc)
        memcpy(ju_pointer(target->pc_location), (const void *)&pc, sizeof pc);
    ju_cut_transitions(target->thread, ju_walk_sp(target));
    jump_to_frame(walk);
}

ju_status ju_resume(ju_cursor *cursor, const void *pc) {
    ju_walk *walk = ju_walk_of(cursor);
    if (!ju_walk_is_local(walk) || ju_rests_on_guess(walk))
        return JU_ERR_UNSUPPORTED;
    if (walk->context)
        return return_from_signal(walk, pc);
    if (ju_find_shadow_level(walk, ju_walk_sp(walk)))
        return JU_ERR_UNSUPPORTED;
    ju_cut_transitions(walk->thread, ju_walk_sp(walk));
    if (pc)
        ju_jump_to_handler(walk, (uintptr_t)pc);
    jump_to_frame(walk);
}
