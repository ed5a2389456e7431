/* The debuggers' two symbols as global ones, for gdb 15. They take the place of those in
 * symbols.c when we are linked into a program.
 *
 * Once a program has a global descriptor, gdb reads that one on behalf of every library. So these
 * are ordinary weak definitions: a JIT in a library binds to them, and one in the program replaces
 * them. list.c explains how the descriptor is then shared without a lock.
 *
 * In a library they would hide other JITs from gdb (see symbols.c). Nothing in the core pulls this
 * file out of the static library: <jitunwind/register.h> does, in code compiled for a program. */
#include "gdbjit/list.h"

#ifdef JU_IN_PROGRAM
#define WEAK_EXPORT __attribute__((weak, visibility("default")))

WEAK_EXPORT ju_debug_descriptor __jit_debug_descriptor = {.version = 1};
WEAK_EXPORT void __jit_debug_register_code(void);

/* The operand keeps a linker from folding this with another empty function. */
JU_NOINLINE void __jit_debug_register_code(void) {
    __asm__ volatile("" : : "r"(&__jit_debug_descriptor) : "memory");
}

const ju_debug_list ju_own_debug_lists[] = {{&__jit_debug_descriptor, __jit_debug_register_code},
                                            {0}};

/* This is the name that the header asks for. */
JU_HIDDEN __attribute__((used)) const char ju_is_in_program = 1;
#endif
