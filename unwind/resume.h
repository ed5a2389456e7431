/* Continuing in an older frame of the running thread. */
#ifndef JU_UNWIND_RESUME_H
#define JU_UNWIND_RESUME_H

#include "unwind/walk.h"

/* Jumps to a handler in the walk's frame, without the arguments that it had pushed. The two landing
 * registers are whatever the walk holds. */
_Noreturn void ju_jump_to_handler(ju_walk *walk, uintptr_t handler);

#endif
