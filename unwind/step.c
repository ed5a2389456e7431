/* A cursor's step: the fast one if it can, and else the general one. From a frame without rules it
 * goes to a transition record, or else to a guess. */
#include "unwind/fast_step.h"
#include "unwind/guess.h"

JU_UNCHECKED_READS void ju_arrive(ju_walk *walk) {
    ju_arrive_inline(walk, false);
}

JU_UNCHECKED_READS void ju_begin_walk(ju_walk *walk) {
    ju_begin_inline(walk, false);
}

/* After a guess, a rule may need a register that the guess did not bring along. */
static ju_status leave_by_guess(ju_walk *walk) {
    /* A function that was registered without rules has asked for walks to stop. */
    bool lacks_rules = (walk->status == JU_ERR_NO_UNWIND_INFO && !ju_walk_function(walk)) ||
                       walk->status == JU_ERR_UNKNOWN_MODULE ||
                       (walk->status == JU_ERR_NO_VALUE && ju_rests_on_guess(walk));
    if (!(walk->guessing & JU_MAY_GUESS) || !lacks_rules || !ju_guess_caller(walk))
        return walk->status;
    ju_begin_walk(walk);
    return JU_OK;
}

static ju_status leave_frame_without_rules(ju_walk *walk) {
    uint64_t lost_at = ju_walk_sp(walk);
    uint64_t position = ju_jump_to_transition(walk);
    if (!position)
        return leave_by_guess(walk);
    ju_arrive(walk);
    ju_meet_jumped_transitions(walk, lost_at, position);
    return JU_OK;
}

ju_status ju_step_slowly(ju_walk *walk) {
    if (walk->showing != JU_SHOWING_REAL) {
        ju_show_next(walk);
        return JU_OK;
    }
    if (walk->code.rule.flags & JU_STEP_OUTERMOST)
        return JU_END;
    if (walk->status)
        return leave_frame_without_rules(walk);
    ju_status status = ju_general_step(walk);
    if (status == JU_OK)
        ju_begin_walk(walk);
    return status;
}

/* A fast step needs a window, so it succeeds only in this process. */
JU_UNCHECKED_READS ju_status ju_walk_step(ju_walk *walk) {
    if (JU_UNLIKELY(!ju_leave_fast(walk)))
        return ju_step_slowly(walk);
    ju_begin_inline(walk, true);
    return JU_OK;
}

ju_status ju_step(ju_cursor *cursor) {
    return ju_walk_step(ju_walk_of(cursor));
}
