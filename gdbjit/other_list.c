/* Finds another JIT's list, for JU_TOOL_SHARED_LIST. This is apart from symbols.c, where the same
 * two names are our own. */
#include "elf/module.h"
#include "gdbjit/list.h"

#include <dlfcn.h>

#if defined(JU_IN_PROGRAM)
/* The vendoring file, in a program: the only global pair is the one that we already use. */
static ju_debug_list find_global_list(void) {
    return ju_own_debug_lists[0];
}
#elif defined(JU_UNIT_HAS_LOCAL_DEBUGGER_SYMBOLS)
/* The vendoring file, in a library: here the names mean our local pair, so the loader is asked. */
static ju_debug_list find_global_list(void) {
    return (ju_debug_list){
        dlsym(RTLD_DEFAULT, "__jit_debug_descriptor"),
        (void (*)(void))(uintptr_t)dlsym(RTLD_DEFAULT, "__jit_debug_register_code")};
}
#else
/* These references also make the linker export the pair from a program that has a JIT in it. */
extern __attribute__((weak, visibility("default"))) ju_debug_descriptor __jit_debug_descriptor;
extern __attribute__((weak, visibility("default"))) void __jit_debug_register_code(void);

static ju_debug_list find_global_list(void) {
    return (ju_debug_list){&__jit_debug_descriptor, __jit_debug_register_code};
}
#endif

typedef struct list_search {
    ju_debug_list candidate;
    ju_debug_list result;
} list_search;

/* lldb watches only the first module that has a list, so one in a module after ours is no use. */
static bool accept_list_unless_later(void *context, const ju_module *module) {
    list_search *search = context;
    if (ju_module_holds(module, (uintptr_t)search->candidate.descriptor))
        search->result = search->candidate;
    return !search->result.descriptor && !ju_module_holds(module, (uintptr_t)ju_own_debug_lists);
}

ju_debug_list ju_find_shared_list(void) {
    list_search search = {.candidate = find_global_list()};
    bool is_ours = search.candidate.descriptor == ju_own_debug_lists[0].descriptor;
    if (search.candidate.descriptor && search.candidate.announce && !is_ours)
        ju_each_module(accept_list_unless_later, &search);
    return search.result;
}
