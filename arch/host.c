/* Assembles the two routines that load a frame's registers and continue there: see host.h. */
#include "arch/host.h"

__asm__(JU_ASM_BEGIN_HIDDEN(ju_host_jump) JU_HOST_JUMP_BODY JU_ASM_END(ju_host_jump));
__asm__(JU_ASM_BEGIN_HIDDEN(ju_host_pop_and_jump)
            JU_HOST_POP_SHADOW JU_HOST_JUMP_BODY JU_ASM_END(ju_host_pop_and_jump));
