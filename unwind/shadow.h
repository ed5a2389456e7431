/* Keeping the CPU's shadow stack in step when frames are dropped. Entries can be read and popped,
 * but only a call pushes one, so nothing may return once they have been popped.
 *
 * A frame's level is the shadow stack pointer while that frame runs. `walk->shadow` holds it from
 * ju_find_shadow_level on, for as long as the walk moves by ju_step_with_shadow. It is 0 on a
 * thread without a shadow stack. */
#ifndef JU_UNWIND_SHADOW_H
#define JU_UNWIND_SHADOW_H

#include "arch/host.h"
#include "unwind/walk.h"

/* What a JU_FRAME_CALL names as its caller. The entries of the frames that it hides remain. */
typedef struct ju_named_caller {
    ju_registers registers;
    uintptr_t shadow;
} ju_named_caller;

ju_status ju_seek_shadow_level(ju_walk *walk, uint64_t sp);

/* The walk's frame is on this thread's stack, now with this sp. Call it before transition records
 * are popped, since they may be the only way there. JU_ERR_UNSUPPORTED if there is none. */
JU_INLINE ju_status ju_find_shadow_level(ju_walk *walk, uint64_t sp) {
    return JU_UNLIKELY(ju_host_shadow_pointer()) ? ju_seek_shadow_level(walk, sp) : JU_OK;
}

ju_status ju_step_with_shadow(ju_walk *walk);

/* Whether the kernel left its entry for a signal's return at this level. */
bool ju_is_signal_token(uintptr_t level);

#endif
