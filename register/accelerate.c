/* ju_accelerate: pointing libgcc's own call of _Unwind_Find_FDE at our table. */
#include "base/error.h"
#include "base/lock.h"
#include "base/start_up.h"
#include "os/loader.h"
#include "register/accel.h"
#include "register/system/libraries.h"
#include "register/system/routes.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* What libgcc's GOT slot for _Unwind_Find_FDE held before. It may be another copy of this
 * library. */
static _Atomic(ju_fde_finder *) previous_finder;

static const void *find_for_libgcc(void *pc, ju_fde_bases *bases) {
    return ju_accel_find(pc, bases, JU_ACQUIRE(previous_finder));
}

static ju_status redirect_slot(const ju_module *libgcc, _Atomic(ju_fde_finder *) *slot) {
    size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    void *page = ju_pointer((uintptr_t)slot & ~(page_size - 1));
    bool is_protected = ju_module_is_relro(libgcc, (const void *)slot);
    if (is_protected && mprotect(page, page_size, PROT_READ | PROT_WRITE))
        return ju_fail(JU_ERR_SYSTEM, "cannot write to the relocations of %s: %s", libgcc->path,
                       strerror(errno));
    ju_fde_finder *previous = JU_LOAD(*slot);
    do
        JU_RELEASE(previous_finder, previous);
    while (!atomic_compare_exchange_strong(slot, &previous, find_for_libgcc));
    if (is_protected)
        mprotect(page, page_size, PROT_READ);
    return JU_OK;
}

/* libgcc will call into the module that holds this library for as long as the process lives. */
static bool pin_own_module(void) {
    ju_module own;
    return !ju_find_module((uintptr_t)&previous_finder, &own) &&
           (!*own.path || ju_open_library(own.path, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE));
}

/* Such an accelerator consults only the other copy's table and libgcc's list. Once we stop giving
 * tables to libgcc, it would find our code in neither. */
static bool has_accelerator_of_another_copy(const ju_unwinder_libraries *libraries) {
    for (size_t i = 0; i < libraries->count; i++)
        if (libraries->found[i].accelerated_core &&
            libraries->found[i].accelerated_core != ju_accel_core())
            return true;
    return false;
}

ju_status ju_accelerate(void) {
    ju_start_up();
    if (ju_accelerator_capabilities() & JU_ACCELERATOR_TAKES_FRAMES)
        return JU_OK;
    ju_unwinder_libraries libraries;
    ju_find_unwinder_libraries(&libraries);
    if (has_accelerator_of_another_copy(&libraries))
        return ju_fail(JU_ERR_UNSUPPORTED,
                       "libjitunwind-accel is loaded, and uses another copy of jitunwind");
    const ju_unwinder_library *library = libraries.found;
    while (library < libraries.found + libraries.count &&
           !(library->asks_for_fdes && library->abi.backtrace && !library->accelerated_core))
        library++;
    ju_module libgcc;
    if (library == libraries.found + libraries.count ||
        ju_find_module((uintptr_t)library->abi.backtrace, &libgcc))
        return ju_fail(JU_ERR_UNSUPPORTED,
                       "no loaded libgcc_s calls _Unwind_Find_FDE through the dynamic linker");
    if (!pin_own_module())
        return ju_fail(JU_ERR_UNSUPPORTED, "the module that holds jitunwind cannot be kept loaded");
    /* A walk makes the loader bind the slot, which it would otherwise overwrite later. */
    ju_prime_unwinder(library->abi.backtrace);
    _Atomic(ju_fde_finder *) *slot = (void *)ju_module_import_slot(&libgcc, "_Unwind_Find_FDE");
    ju_lock();
    ju_status status = JU_LOAD(previous_finder) ? JU_OK : redirect_slot(&libgcc, slot);
    if (status == JU_OK)
        ju_route_through_table(&library->calls);
    ju_unlock();
    return status;
}
