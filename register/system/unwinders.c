#include "register/system/unwinders.h"

#include "base/error.h"
#include "base/lock.h"
#include "os/loader.h"
#include "register/accel.h"
#include "register/system/nongnu.h"
#include "register/system/self_test.h"
#include "register/system/tables.h"
#include "register/verbose.h"
#include "throw/personality.h"

void ju_bound_register_frame(void *table) __asm__("__register_frame");
void ju_bound_deregister_frame(void *table) __asm__("__deregister_frame");
const void *ju_bound_find_fde(void *pc, ju_fde_bases *bases) __asm__("_Unwind_Find_FDE");

ju_unwinder_list ju_unwinders;
static bool process_is_exiting;

static ju_unwinder *unwinder_entry(ju_frame_registrar *add) {
    for (size_t i = 0; i < JU_MAX_UNWINDERS; i++)
        if (ju_unwinders.entries[i].calls.add == add)
            return &ju_unwinders.entries[i];
    return NULL;
}

static ju_unwinder *note_unwinder(ju_unwinder_calls calls) {
    if (!calls.add || !calls.remove || !calls.find)
        return NULL;
    ju_unwinder *unwinder = unwinder_entry(calls.add);
    if (!unwinder && (unwinder = unwinder_entry(NULL)))
        unwinder->calls = calls;
    if (unwinder)
        unwinder->users++;
    return unwinder;
}

static unsigned all_routes(void) {
    unsigned routes = ju_unwinders.served >> JU_NONGNU_UNWINDER ? JU_ROUTE_NONGNU : 0;
    for (size_t i = 0; i < JU_MAX_UNWINDERS; i++)
        routes |= ju_unwinders.entries[i].routes;
    return routes;
}

/* One function can have several addresses: a program's PLT entry, or the accelerator's wrapper. */
static bool is_known_by_another_name(const ju_unwinder *unwinder) {
    for (size_t i = 0; i < JU_MAX_UNWINDERS; i++) {
        const ju_unwinder *known = &ju_unwinders.entries[i];
        if (known->routes && ju_unwinders_share_frames(&known->calls, &unwinder->calls))
            return true;
    }
    return false;
}

static void test_unwinder(size_t number) {
    ju_unwinder *unwinder = &ju_unwinders.entries[number];
    unwinder->tested = true;
    /* Where i386's glibc comes first, libgcc_s passes frames on to it and keeps none itself. */
    if (is_known_by_another_name(unwinder) ||
        !ju_unwinders_share_frames(&unwinder->calls, &unwinder->calls))
        return;
    if (!ju_unwinder_takes_tables(&unwinder->calls))
        unwinder->routes = JU_ROUTE_LLVM;
    else if (all_routes() & (JU_ROUTE_LIBGCC | JU_ROUTE_ACCELERATOR))
        unwinder->routes = JU_ROUTE_PRIVATE_COPY;
    else
        unwinder->routes = JU_ROUTE_LIBGCC;
    if (unwinder->routes != JU_ROUTE_LLVM && ju_unwinder_loses_reused_addresses(&unwinder->calls))
        unwinder->routes |= JU_ROUTE_REUSE_REPAIR;
    unwinder->sorts_late =
        unwinder->routes != JU_ROUTE_LLVM && ju_unwinder_sorts_late(&unwinder->calls);
    ju_unwinders.served |= (uint64_t)1 << number;
}

/* Libraries come before the names that modules handed over, which go when their module does. */
static ju_status serve_new_unwinders(void) {
    uint64_t served_before = ju_unwinders.served;
    for (int by_name = 1; by_name >= 0 && !process_is_exiting; by_name--)
        for (size_t i = 0; i < JU_MAX_UNWINDERS; i++) {
            const ju_unwinder *unwinder = &ju_unwinders.entries[i];
            if (unwinder->users && !unwinder->tested && unwinder->found_by_name == by_name)
                test_unwinder(i);
        }
    ju_report_routes(all_routes());
    return ju_serve_all_batches(ju_unwinders.served != served_before);
}

static ju_unwinder_calls calls_of_library(void *library) {
    if (!library)
        return (ju_unwinder_calls){0};
    return (ju_unwinder_calls){(ju_frame_registrar *)dlsym(library, "__register_frame"),
                               (ju_frame_registrar *)dlsym(library, "__deregister_frame"),
                               (ju_fde_finder *)dlsym(library, "_Unwind_Find_FDE")};
}

/* For good: unlike a module's count, this one is never taken back. */
static ju_unwinder *keep_unwinder(ju_unwinder_calls calls) {
    ju_unwinder *unwinder = note_unwinder(calls);
    if (unwinder) {
        unwinder->users -= unwinder->found_by_name;
        unwinder->found_by_name = true;
    }
    return unwinder;
}

static void keep_accelerator(const ju_accelerator *accelerator) {
    ju_unwinder *real = keep_unwinder(accelerator->real);
    ju_unwinder *wrapper = keep_unwinder(accelerator->own);
    if (wrapper)
        wrapper->tested = true;
    /* Another copy of the core must serve the real one: the accelerator does not ask its table. */
    if (real && !real->tested && accelerator->is_consulted &&
        accelerator->core == ju_accel_core()) {
        real->tested = true;
        real->routes = JU_ROUTE_ACCELERATOR;
    }
}

static void keep_nongnu(const ju_nongnu_library *library) {
    uint64_t bit = (uint64_t)1 << JU_NONGNU_UNWINDER;
    if (process_is_exiting || !ju_start_nongnu(library) || (ju_unwinders.served & bit))
        return;
    ju_unwinders.served |= bit;
    ju_serve_all_batches(true);
}

void ju_find_unwinders(void) {
    ju_unwinder_calls libgcc = {0};
    ju_unwinder_calls llvm = {0};
    ju_nongnu_library nongnu_library = {0};
    const ju_accelerator *accelerator = NULL;
    ju_prime_bound_unwinder();
    if (dlsym) {
        /* glibc loads libgcc_s by itself for pthread_exit, and so does any C++ plug-in. The handles
         * are kept: frames stay registered with the libraries. */
        libgcc = calls_of_library(ju_open_library("libgcc_s.so.1", RTLD_NOW));
        llvm = calls_of_library(ju_open_library("libunwind.so.1", RTLD_NOW | RTLD_NOLOAD));
        nongnu_library = ju_find_nongnu();
        ju_accelerator_query *query =
            (ju_accelerator_query *)dlsym(RTLD_DEFAULT, "ju_accelerator_state");
        accelerator = query ? query() : NULL;
    }
    ju_lock();
    if (accelerator)
        keep_accelerator(accelerator);
    keep_unwinder(libgcc);
    keep_unwinder(llvm);
    keep_nongnu(&nongnu_library);
    serve_new_unwinders();
    keep_unwinder(
        (ju_unwinder_calls){ju_bound_register_frame, ju_bound_deregister_frame, ju_bound_find_fde});
    serve_new_unwinders();
    JU_RELEASE(ju_unwinders.searched, true);
    ju_unlock();
}

unsigned ju_routes(void) {
    ju_find_unwinders();
    ju_lock();
    unsigned routes = all_routes();
    ju_unlock();
    return routes;
}

ju_status ju_add_unwinder(ju_frame_registrar *add, ju_frame_registrar *remove,
                          void (*find_fde)(void)) {
    if (!add || !remove || !find_fde)
        return ju_fail(JU_ERR_ARGUMENT, "an unwinder needs all three functions");
    ju_status status = JU_OK;
    ju_lock();
    if (!note_unwinder((ju_unwinder_calls){add, remove, (ju_fde_finder *)find_fde}))
        status = ju_fail(JU_ERR_LIMIT, "more than %d unwinders", JU_MAX_UNWINDERS);
    else if (JU_LOAD(ju_unwinders.searched))
        status = serve_new_unwinders();
    ju_unlock();
    return status;
}

void ju_retire_unwinder(ju_frame_registrar *add) {
    ju_lock();
    ju_unwinder *unwinder = add ? unwinder_entry(add) : NULL;
    if (unwinder && --unwinder->users == 0) {
        ju_abandon_unwinders((uint64_t)1 << (unwinder - ju_unwinders.entries));
        *unwinder = (ju_unwinder){0};
    }
    ju_unlock();
}

/* From version 13 on, libgcc destroys its index in a destructor, which runs after ours, and aborts
 * if a thread deregisters meanwhile. */
__attribute__((destructor(101))) static void leave_unwinders_alone(void) {
    ju_lock();
    process_is_exiting = true;
    ju_stop_serving();
    ju_unlock();
}
