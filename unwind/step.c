#include "unwind/step.h"

JU_UNCHECKED_READS void ju_arrive(ju_walk *walk) {
    if (walk->space)
        ju_arrive_inline(walk, false);
    else
        ju_arrive_inline(walk, true);
}

uint64_t ju_strip_signature(const ju_walk *walk, uint64_t pc) {
    return walk->space ? pc & walk->space->code_mask : ju_host_strip(pc);
}

/* Frames mostly ascend, which ends by itself. Steps that do not, to another stack or out of a leaf,
 * are watched for a cycle and counted. */
ju_status ju_check_caller(ju_walk *walk, uint64_t pc, uint64_t sp, bool is_return) {
    enum { MOST_BACKWARD_STEPS = 4096 };
    if (!pc && is_return)
        return JU_END;
    if (sp > ju_walk_sp(walk))
        return JU_OK;
    bool stuck = sp == ju_walk_sp(walk) && pc == walk->registers.pc;
    if (stuck || walk->backward_steps.count == MOST_BACKWARD_STEPS ||
        ju_comes_round(&walk->backward_steps, sp ^ pc << 16))
        return JU_ERR_NO_PROGRESS;
    return JU_OK;
}

ju_status ju_unusual_step(ju_walk *walk) {
    if (walk->showing != JU_SHOWING_REAL) {
        ju_show_next(walk);
        return JU_OK;
    }
    if (walk->code.rule.flags & JU_STEP_OUTERMOST)
        return JU_END;
    if (walk->status)
        return ju_carry_walk(walk) ? JU_OK : walk->status;
    ju_status status = ju_general_step(walk);
    if (status == JU_OK)
        ju_begin_walk(walk);
    return status;
}

static JU_NOINLINE JU_UNCHECKED_READS ju_status step_in_space(ju_walk *walk) {
    return ju_step_inline(walk, false);
}

JU_UNCHECKED_READS ju_status ju_walk_step(ju_walk *walk) {
    return JU_UNLIKELY(walk->space) ? step_in_space(walk) : ju_step_inline(walk, true);
}

ju_status ju_step(ju_cursor *cursor) {
    return ju_walk_step(ju_walk_of(cursor));
}
