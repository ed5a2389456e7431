/* Finding another JIT's list. It is apart from list.c, where the same names are our own. */
#include "gdbjit/list.h"

#include <dlfcn.h>

/* A program exports a JIT's list only if something refers to it. The vendoring file cannot, since
 * list.c is in the same unit. */
#ifndef JU_UNIT_DEFINES_DEBUGGER_PAIR
extern __attribute__((weak, visibility("default"))) ju_debug_descriptor __jit_debug_descriptor;
extern __attribute__((weak, visibility("default"))) void __jit_debug_register_code(void);
static const ju_debug_list linked_list = {&__jit_debug_descriptor, __jit_debug_register_code};
#else
static const ju_debug_list linked_list = {0};
#endif

ju_debug_list ju_find_shared_list(void) {
    ju_debug_list list = linked_list;
    if (!list.descriptor || !list.announce) {
        list.descriptor = dlsym(RTLD_DEFAULT, "__jit_debug_descriptor");
        list.announce = (void (*)(void))(uintptr_t)dlsym(RTLD_DEFAULT, "__jit_debug_register_code");
    }
    /* lldb watches only the first module that has a list. */
    bool comes_after_ours = list.descriptor == dlsym(RTLD_NEXT, "__jit_debug_descriptor");
    return list.descriptor && list.announce && !comes_after_ours ? list : (ju_debug_list){0};
}
