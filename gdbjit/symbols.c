/* The two symbols by which debuggers find our list: the descriptor, and the function that they keep
 * a breakpoint on. Other JITs define the same names, which decides how ours are linked.
 *
 * - The dynamic loader must not bind another library's references to a library's pair of ours. That
 *   JIT would then announce its code in one descriptor while gdb reads another.
 * - gdb 15 ignores a descriptor that is a local symbol.
 * - Every gdb assumes that a library's global variable has been copied into the program, if the
 *   program has a global variable of that name. It then reads the program's.
 *
 * So the pair here is local, but for the shared library's further names below. Where we are linked
 * into a program, program_symbols.c is used instead. */
#include "gdbjit/list.h"

#ifndef JU_IN_PROGRAM
#define JU_UNIT_HAS_LOCAL_DEBUGGER_SYMBOLS

static void __jit_debug_register_code(void);

#ifndef JU_SHARED_CORE
static __attribute__((used)) ju_debug_descriptor __jit_debug_descriptor = {.version = 1};

/* It is weak in case a linker takes both files from the static library. */
__attribute__((weak)) const ju_debug_list ju_own_debug_lists[] = {
    {&__jit_debug_descriptor, __jit_debug_register_code}, {0}};
#else
/* No one symbol suits every gdb, and gdb merges symbols of one name and address. So the shared
 * library has three descriptors with the same contents. gdb searches from the highest address down.
 *
 * [0] is global, for gdb 15 and for a stripped library. It is exported under a version that is
 *     neither the default nor the library's first, so that no other JIT's reference binds to it.
 * [1] is local, so that gdb 16 and later read it even if the program has a descriptor too.
 * [2] does that for gdb 13 and 14, which prefer any global symbol to a local one. It is global, but
 *     typed as an indirect function, which gdb never takes for a copied variable. cmake/Core.cmake
 *     gives it its name after linking, in the symbol table alone, where the loader does not look.
 */
JU_HIDDEN __attribute__((used)) ju_debug_descriptor ju_descriptors[3] = {
    {.version = 1}, {.version = 1}, {.version = 1}};

const ju_debug_list ju_own_debug_lists[] = {{&ju_descriptors[0], __jit_debug_register_code},
                                            {&ju_descriptors[1], NULL},
                                            {&ju_descriptors[2], NULL},
                                            {0}};

#define QUOTED(text) #text
#define QUOTED_VALUE(macro) QUOTED(macro)
#define DESCRIPTOR_SIZE "(8 + 2 * " QUOTED_VALUE(__SIZEOF_POINTER__) ")"
#define NAME_DESCRIPTOR(name, index, type)                                                         \
    __asm__(".set " #name ", ju_descriptors + " #index " * " DESCRIPTOR_SIZE "\n"                  \
            ".type " #name ", %" #type "\n"                                                        \
            ".size " #name ", " DESCRIPTOR_SIZE)

NAME_DESCRIPTOR(exported_descriptor, 0, object);
NAME_DESCRIPTOR(__jit_debug_descriptor, 1, object);
NAME_DESCRIPTOR(descriptor_for_gdb_13, 2, gnu_indirect_function);

void exported_register_code(void)
    __attribute__((alias("__jit_debug_register_code"), visibility("default")));
__asm__(".globl exported_descriptor\n"
        ".symver exported_descriptor, __jit_debug_descriptor@JITUNWIND_DEBUGGER\n"
        ".symver exported_register_code, __jit_debug_register_code@JITUNWIND_DEBUGGER");
#endif

/* The operand keeps a linker from folding this with another empty function. */
static __attribute__((used)) JU_NOINLINE void __jit_debug_register_code(void) {
    __asm__ volatile("" : : "r"(ju_own_debug_lists) : "memory");
}
#endif
