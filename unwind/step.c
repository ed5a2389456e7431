#include "unwind/step.h"

JU_UNCHECKED_READS void ju_arrive(ju_walk *walk) {
    ju_arrive_inline(walk, !walk->space);
}

JU_UNCHECKED_READS void ju_begin_walk(ju_walk *walk) {
    ju_begin_inline(walk, !walk->space);
}

uint64_t ju_strip_signature(const ju_walk *walk, uint64_t pc) {
    return walk->space ? pc & walk->space->code_mask : ju_host_strip(pc);
}

ju_status ju_count_odd_step(ju_walk *walk, uint64_t pc, uint64_t sp) {
    enum { MOST_BACKWARD_STEPS = 4096 };
    return walk->backward_steps.count == MOST_BACKWARD_STEPS ||
                   ju_comes_round(&walk->backward_steps, sp ^ pc << 16)
               ? JU_ERR_NO_PROGRESS
               : JU_OK;
}

/* Frames mostly ascend, which ends by itself. Steps that do not, to another stack or out of a leaf,
 * are watched for a cycle and counted. */
ju_status ju_check_caller(ju_walk *walk, uint64_t pc, uint64_t sp, bool is_return) {
    if (!pc && is_return)
        return JU_END;
    if (sp > ju_walk_sp(walk))
        return JU_OK;
    bool stuck = sp == ju_walk_sp(walk) && pc == walk->registers.pc;
    return stuck ? JU_ERR_NO_PROGRESS : ju_count_odd_step(walk, pc, sp);
}

static JU_UNCHECKED_READS ju_status leave_by_reading(ju_walk *walk) {
    uint64_t pc;
    uint64_t words[JU_MOST_SAVES];
    ju_status status =
        ju_walk_word(walk, walk->cfa + (uint64_t)(int64_t)walk->code.rule.return_offset, &pc);
    for (unsigned i = 0; i < walk->code.rule.save_count && !status; i++)
        status = ju_walk_word(walk, ju_save_location(walk, i, walk->cfa), &words[i]);
    return status ? status : ju_leave_compactly(walk, false, pc, words);
}

ju_status ju_step_indirectly(ju_walk *walk) {
    unsigned flags = walk->code.rule.flags;
    if (walk->showing != JU_SHOWING_REAL) {
        ju_show_next(walk);
        return JU_OK;
    }
    if (flags & JU_STEP_OUTERMOST)
        return JU_END;
    if (walk->status)
        return ju_carry_walk(walk) ? JU_OK : walk->status;
    ju_status status = flags & (JU_STEP_GENERAL | JU_STEP_SIGRETURN) ? ju_general_step(walk)
                                                                     : leave_by_reading(walk);
    if (status == JU_OK)
        ju_begin_walk(walk);
    return status;
}

JU_UNCHECKED_READS ju_status ju_walk_step(ju_walk *walk) {
    if (JU_UNLIKELY(!ju_can_step_directly(walk))) /* another process has no window */
        return ju_step_indirectly(walk);
    ju_status status = ju_leave_directly(walk);
    if (JU_LIKELY(status == JU_OK))
        ju_begin_inline(walk, true);
    return status;
}

ju_status ju_step(ju_cursor *cursor) {
    return ju_walk_step(ju_walk_of(cursor));
}
