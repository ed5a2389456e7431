/* Finding another JIT's list. It is apart from list.c, where the same names are our own. */
#include "gdbjit/list.h"

#include "base/compiler.h"

#include <dlfcn.h>

/* Only the static linker can find a JIT that is in our own module and not exported. It cannot for
 * the shared library, or for the vendoring file, in which list.c comes first. */
#if !defined(JU_SHARED_CORE) && !defined(JU_UNIT_DEFINES_DEBUGGER_PAIR)
extern __attribute__((weak, visibility("default"))) ju_debug_descriptor __jit_debug_descriptor;
extern __attribute__((weak, visibility("default"))) void __jit_debug_register_code(void);
static const ju_debug_list linked_list = {&__jit_debug_descriptor, __jit_debug_register_code};
#else
static const ju_debug_list linked_list = {0};
#endif

ju_debug_list ju_find_shared_list(void) {
    if (linked_list.descriptor && linked_list.announce)
        return linked_list;
    ju_debug_list list = {
        dlsym(RTLD_DEFAULT, "__jit_debug_descriptor"),
        (void (*)(void))(uintptr_t)dlsym(RTLD_DEFAULT, "__jit_debug_register_code")};
    return list.descriptor && list.announce ? list : (ju_debug_list){0};
}
