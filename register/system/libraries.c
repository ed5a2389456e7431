/* Implements libraries.h. A module's exports and imports show whether it is an unwinder, and the
 * load order shows whose definitions the dynamic linker picks. */
#include "register/system/libraries.h"

#include "jitunwind/walk.h"
#include "os/loader.h"
#include "register/accel.h"

#include <string.h>

#define SYMBOL(module, type, name) ((type)ju_module_symbol(module, name))
#define FIELD(module, record, field, name)                                                         \
    .field = SYMBOL(module, __typeof__(((record *)0)->field), name)

/* Returns the module's soname if it is a well-known unwinder, or NULL. Any other module that came
 * from dlopen may be unloaded at any time, so an unwinder inside it is not used. */
static const char *known_soname(const ju_module *module) {
    static const char *const sonames[] = {JU_LIBGCC_SONAME, "libunwind.so.1", JU_NONGNU_SONAME};
    const char *soname = ju_module_soname(module);
    for (size_t i = 0; soname && i < JU_COUNT(sonames); i++)
        if (!strcmp(soname, sonames[i]))
            return sonames[i];
    return NULL;
}

static ju_unwinder_calls calls_of_module(const ju_module *module) {
    return (ju_unwinder_calls){
        FIELD(module, ju_unwinder_calls, add, "__register_frame"),
        FIELD(module, ju_unwinder_calls, remove, "__deregister_frame"),
        FIELD(module, ju_unwinder_calls, find, "_Unwind_Find_FDE"),
        FIELD(module, ju_unwinder_calls, add_with_object, "__register_frame_info"),
        FIELD(module, ju_unwinder_calls, remove_with_object, "__deregister_frame_info")};
}

static ju_unwinder_abi abi_of_module(const ju_module *module) {
    return (ju_unwinder_abi){FIELD(module, ju_unwinder_abi, get_cfa, "_Unwind_GetCFA"),
                             FIELD(module, ju_unwinder_abi, get_ip_info, "_Unwind_GetIPInfo"),
                             FIELD(module, ju_unwinder_abi, get_register, "_Unwind_GetGR"),
                             FIELD(module, ju_unwinder_abi, set_register, "_Unwind_SetGR"),
                             FIELD(module, ju_unwinder_abi, set_ip, "_Unwind_SetIP"),
                             FIELD(module, ju_unwinder_abi, resume, "_Unwind_Resume"),
                             FIELD(module, ju_unwinder_abi, forced_unwind, "_Unwind_ForcedUnwind"),
                             FIELD(module, ju_unwinder_abi, backtrace, "_Unwind_Backtrace")};
}

/* Returns the copy of the core that the module is bound to, or NULL if it is not an accelerator. */
static const void *core_of_accelerator(const ju_module *module) {
    ju_core_query *const *query = ju_module_symbol(module, JU_ACCELERATOR_MARK);
    return query ? (*query)() : NULL;
}

static bool add_if_unwinder(void *context, const ju_module *module) {
    ju_unwinder_libraries *libraries = context;
    const char *soname = known_soname(module);
    bool is_nongnu = ju_read_nongnu_module(module, &libraries->nongnu);
    if (!is_nongnu &&
        ((!soname && !module->is_permanent) || !ju_module_symbol(module, "__register_frame")))
        return true;
    if (is_nongnu)
        libraries->nongnu_index = libraries->count;
    ju_unwinder_library *library = &libraries->found[libraries->count++];
    *library =
        (ju_unwinder_library){.calls = calls_of_module(module),
                              .abi = abi_of_module(module),
                              .asks_for_fdes = ju_module_import_slot(module, "_Unwind_Find_FDE"),
                              .accelerated_core = core_of_accelerator(module)};
    if (!module->is_permanent && ju_place_module(module->start, &library->place))
        library->soname = soname;
    return libraries->count < JU_COUNT(libraries->found);
}

void ju_find_unwinder_libraries(ju_unwinder_libraries *libraries) {
    libraries->count = 0;
    libraries->nongnu = (ju_nongnu_library){0};
    ju_refresh_modules();
    ju_each_module(add_if_unwinder, libraries);
}

bool ju_pin_library(const char *soname) {
    return ju_open_library(soname, RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

typedef struct accelerator_search {
    unsigned lost;         /* the capabilities that other modules take away */
    unsigned capabilities; /* 0 until the accelerator is found */
} accelerator_search;

/* Works out what the accelerator can do, from each module in load order. An unwinder is recognised
 * by _Unwind_GetIP, because a sanitizer also defines _Unwind_RaiseException. The next unwinder
 * after the accelerator must be libgcc: LLVM's never asks us for FDEs, and nongnu's knows frames
 * that were registered with it alone. */
static bool check_load_order(void *context, const ju_module *module) {
    accelerator_search *search = context;
    if (!module->is_permanent)
        return true;
    bool is_unwinder = ju_module_symbol(module, "_Unwind_GetIP");
    if (search->capabilities && is_unwinder) {
        if (!ju_module_symbol(module, "__register_frame"))
            search->lost |= JU_ACCELERATOR_UNWINDS;
        else if (!ju_module_import_slot(module, "_Unwind_Find_FDE"))
            search->lost |= JU_ACCELERATOR_UNWINDS | JU_ACCELERATOR_TAKES_FRAMES;
        return false;
    }
    if (search->capabilities)
        return true;
    if (is_unwinder && core_of_accelerator(module) == ju_accel_core()) {
        search->capabilities = JU_ACCELERATOR_TAKES_FRAMES | JU_ACCELERATOR_UNWINDS;
        JU_STORE(ju_linked_accelerator.start, module->start);
        JU_STORE(ju_linked_accelerator.end, module->end);
    } else if (ju_module_symbol(module, "_Unwind_Find_FDE") ||
               ju_module_symbol(module, "__register_frame")) {
        search->lost |= JU_ACCELERATOR_UNWINDS | JU_ACCELERATOR_TAKES_FRAMES;
    } else if (is_unwinder) {
        search->lost |= JU_ACCELERATOR_UNWINDS;
    }
    return true;
}

/* Threads that get here together all find the same answer. */
unsigned ju_accelerator_capabilities(void) {
    enum { IS_KNOWN = 1 << 8 };
    static atomic_uint answer;
    if (!JU_ACQUIRE(answer)) {
        accelerator_search search = {0};
        ju_list_startup_modules();
        ju_each_module(check_load_order, &search);
        JU_RELEASE(answer, IS_KNOWN | (search.capabilities & ~search.lost));
    }
    return JU_ACQUIRE(answer) & ~(unsigned)IS_KNOWN;
}

const void *ju_accel_core(void) {
    return &ju_linked_accelerator;
}

unsigned ju_accel_attach(ju_phase_two_finisher *pass_on) {
    unsigned capabilities = ju_accelerator_capabilities();
    if (capabilities)
        JU_STORE(ju_linked_accelerator.pass_on, (uintptr_t)pass_on);
    return capabilities;
}
