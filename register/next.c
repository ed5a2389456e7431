/* The equivalent of dlsym(RTLD_NEXT) for the accelerator, which cannot call dlsym because it may
 * run inside malloc or a signal handler. libgcc_s is not loaded until it is needed, since the
 * program may be about to open a copy of its own. */
#include "jitunwind/walk.h"
#include "os/loader.h"
#include "register/accel.h"
#include "register/system/libraries.h"

#include <string.h>

typedef struct next_search {
    const ju_next_function *function;
    bool is_past_accelerator;
    void *found;
} next_search;

static bool try_module(void *context, const ju_module *module) {
    next_search *search = context;
    if (module->start == JU_LOAD(ju_linked_accelerator.start)) {
        search->is_past_accelerator = true;
        return true;
    }
    const char *library = search->function->library;
    const char *soname = ju_module_soname(module);
    bool is_next = search->is_past_accelerator && module->is_permanent;
    if (!is_next && (search->found || !soname || strncmp(soname, library, strlen(library)) != 0))
        return true;
    void *address = ju_module_symbol(module, search->function->name);
    if (!address || ju_module_symbol(module, JU_ACCELERATOR_MARK))
        return true;
    search->found = address;
    return !is_next;
}

/* Returns a key that changes if the module at `address` is unloaded. The address is part of the
 * hash, so a reader that pairs a key with the wrong address notices, and the two need not be stored
 * atomically together. */
static uintptr_t key_of_place(const void *address) {
    ju_module_place place;
    if (!ju_place_module((uintptr_t)address, &place))
        return 0;
    return place.permanent ? JU_STAYS_LOADED
                           : 2 * ((uintptr_t)address * 31 + place.end * 7 + place.path_pointer) + 2;
}

void *ju_accel_next(ju_next_function *function, ju_effort effort) {
    uintptr_t key = JU_ACQUIRE(function->place_key);
    void *address = JU_LOAD(function->address);
    if (key == JU_STAYS_LOADED || (key && key == key_of_place(address)))
        return address;
    if (effort == JU_IF_KNOWN)
        return NULL;
    next_search search = {.function = function};
    ju_each_module(try_module, &search);
    if (!search.found && effort == JU_OR_LOAD && ju_open_library(JU_LIBGCC_SONAME, RTLD_LAZY))
        ju_each_module(try_module, &search);
    if (!search.found)
        return NULL;
    ju_refresh_modules();
    JU_STORE(function->address, search.found);
    JU_RELEASE(function->place_key, key_of_place(search.found));
    return search.found;
}
