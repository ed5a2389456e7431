/* Continuing in an older frame of the running thread. */
#ifndef JU_UNWIND_RESUME_H
#define JU_UNWIND_RESUME_H

#include "arch/host.h"
#include "unwind/walk.h"

__attribute__((weak)) void __asan_handle_no_return(void);

/* A program built with AddressSanitizer must forget the frames that are dropped. */
static inline void ju_before_dropping_frames(void) {
    if (JU_UNLIKELY(__asan_handle_no_return))
        __asan_handle_no_return();
}

/* Continues with these registers in the frame that has this CFA. `shadow` is its level on the
 * shadow stack, or 0 if there is none. */
JU_INLINE _Noreturn void ju_land(const ju_registers *registers, uintptr_t cfa, uintptr_t shadow) {
    ju_before_dropping_frames();
    JU_ANNOUNCE_LANDING(cfa, (uintptr_t)registers->pc);
    if (JU_UNLIKELY(shadow))
        ju_host_pop_and_jump(registers, shadow);
    ju_host_jump(registers);
}

uint64_t ju_pushed_arguments(const ju_walk *walk);

/* The frame's sp as its handlers see it: without the arguments that it has pushed. */
JU_INLINE uintptr_t ju_handler_sp(const ju_walk *walk) {
    bool has_pushed = walk->code.rule.flags & JU_STEP_ARGS_SIZE;
    return (uintptr_t)(ju_walk_sp(walk) +
                       (JU_UNLIKELY(has_pushed) ? ju_pushed_arguments(walk) : 0));
}

/* Jumps to a handler in the walk's frame. The two landing registers are whatever the walk holds. */
_Noreturn void ju_jump_to_handler(ju_walk *walk, uintptr_t handler);

#endif
