/* Implements routes.h. It keeps the list of system unwinders: it adds those that are found or
 * handed over, tests how each behaves, and removes those that are unloaded. */
#include "register/system/routes.h"

#include "base/error.h"
#include "base/lock.h"
#include "jitunwind/walk.h"
#include "os/loader.h"
#include "register/accel.h"
#include "register/system/libraries.h"
#include "register/system/self_test.h"
#include "register/system/tables.h"
#include "register/verbose.h"

#include <string.h>

/* These are weak so that the library does not bring in libgcc_s. They are for a static program,
 * whose unwinder has no symbol table. */
__attribute__((weak)) void ju_bound_register_frame(void *table) __asm__("__register_frame");
__attribute__((weak)) void ju_bound_deregister_frame(void *table) __asm__("__deregister_frame");
__attribute__((weak)) const void *
ju_bound_find_fde(void *pc, ju_fde_bases *bases) __asm__("_Unwind_Find_FDE");

static bool has_searched;
static bool has_stopped;
static unsigned accelerator_capabilities;

static uint64_t bit_of(const ju_unwinder *unwinder) {
    return (uint64_t)1 << (unwinder - ju_unwinders.entries);
}

static ju_unwinder *unwinder_entry(ju_frame_registrar *add) {
    for (size_t i = 0; i < JU_MAX_UNWINDERS; i++)
        if (ju_unwinders.entries[i].calls.add == add)
            return &ju_unwinders.entries[i];
    return NULL;
}

static ju_unwinder *count_unwinder(const ju_unwinder_calls *calls) {
    if (!calls->add || !calls->remove || !calls->find)
        return NULL;
    ju_unwinder *unwinder = unwinder_entry(calls->add);
    if (!unwinder && (unwinder = unwinder_entry(NULL)))
        unwinder->calls = *calls;
    if (unwinder)
        unwinder->users++;
    return unwinder;
}

/* Adds an unwinder that was found among the loaded libraries. It is counted as a user only once,
 * and that count is never taken back. */
static ju_unwinder *keep_unwinder(const ju_unwinder_calls *calls) {
    ju_unwinder *unwinder = count_unwinder(calls);
    if (unwinder) {
        unwinder->users -= unwinder->is_library;
        unwinder->is_library = true;
    }
    return unwinder;
}

static unsigned all_routes(void) {
    unsigned routes = ju_unwinders.recipients >> JU_NONGNU_UNWINDER ? JU_ROUTE_NONGNU : 0;
    for (size_t i = 0; i < JU_MAX_UNWINDERS; i++)
        routes |= ju_unwinders.entries[i].routes;
    return routes |
           (accelerator_capabilities & JU_ACCELERATOR_TAKES_FRAMES ? JU_ROUTE_ACCELERATOR : 0);
}

/* One function can have several addresses: a program's PLT entry, or the accelerator's wrapper. */
static bool is_known_by_another_name(const ju_unwinder *unwinder) {
    if (ju_finder_is_ours(unwinder->calls.find))
        return true;
    for (size_t i = 0; i < JU_MAX_UNWINDERS; i++) {
        const ju_unwinder *known = &ju_unwinders.entries[i];
        if (known->routes && ju_unwinders_share_frames(&known->calls, &unwinder->calls))
            return true;
    }
    return false;
}

static unsigned routes_by_trial(ju_unwinder *unwinder) {
    ju_unwinder_calls *calls = &unwinder->calls;
    bool is_copy = all_routes() & (JU_ROUTE_LIBGCC | JU_ROUTE_ACCELERATOR);
    /* Where i386's glibc comes first, libgcc_s passes frames on to it and keeps none itself. Where
     * it comes later, nothing asks it. */
    if (is_copy && unwinder->only_keeps_frames)
        return 0;
    if (is_known_by_another_name(unwinder) || !ju_unwinders_share_frames(calls, calls))
        return 0;
    if (!ju_unwinder_takes_tables(calls)) {
        calls->add_with_object = NULL;
        return JU_ROUTE_LLVM;
    }
    if (!ju_unwinder_takes_objects(calls))
        calls->add_with_object = NULL;
    unwinder->sorts_late = ju_unwinder_sorts_late(calls);
    return (is_copy ? JU_ROUTE_PRIVATE_COPY : JU_ROUTE_LIBGCC) |
           (ju_unwinder_loses_reused_addresses(calls) ? JU_ROUTE_REUSE_REPAIR : 0);
}

/* Unwinders found in libraries are tested first. One that a module handed over may be the same
 * unwinder under another address, and that address goes when the module is unloaded. */
static ju_status test_new_unwinders(void) {
    uint64_t before = ju_unwinders.recipients;
    for (int is_library = 1; is_library >= 0 && !has_stopped; is_library--) {
        for (size_t i = 0; i < JU_MAX_UNWINDERS; i++) {
            ju_unwinder *unwinder = &ju_unwinders.entries[i];
            if (!unwinder->users || unwinder->is_tested || unwinder->is_library != is_library)
                continue;
            ju_begin_outside_call(JU_CALLING_UNWINDER);
            unsigned routes = routes_by_trial(unwinder);
            ju_end_outside_call();
            unwinder->is_tested = true;
            unwinder->routes = routes;
            ju_unwinders.recipients |= routes ? bit_of(unwinder) : 0;
        }
    }
    ju_report_routes(all_routes());
    return ju_give_all_batches(ju_unwinders.recipients != before);
}

static void note_place(unsigned number, const ju_unwinder_library *library, bool is_new) {
    uint64_t bit = (uint64_t)1 << number;
    if (!library->soname) {
        ju_unwinders.unpinned &= ~bit;
    } else if (is_new) {
        ju_unwinders.unpinned |= bit;
        ju_unwinders.places[number] = library->place;
    }
}

static void keep_library(const ju_unwinder_library *library) {
    ju_list_unwinder(&library->abi);
    bool asks_our_table =
        (accelerator_capabilities & JU_ACCELERATOR_TAKES_FRAMES) && library->asks_for_fdes;
    const ju_unwinder *known = library->calls.add ? unwinder_entry(library->calls.add) : NULL;
    bool is_new = !known || !known->is_library;
    ju_unwinder *unwinder = keep_unwinder(&library->calls);
    if (!unwinder)
        return;
    unwinder->is_tested |= asks_our_table;
    unwinder->only_keeps_frames = !library->abi.backtrace;
    note_place((unsigned)(unwinder - ju_unwinders.entries), library, is_new);
}

static void keep_nongnu(const ju_unwinder_libraries *libraries) {
    uint64_t bit = (uint64_t)1 << JU_NONGNU_UNWINDER;
    if (has_stopped || !ju_start_nongnu(&libraries->nongnu))
        return;
    bool is_new = !(ju_unwinders.recipients & bit);
    note_place(JU_NONGNU_UNWINDER, &libraries->found[libraries->nongnu_index], is_new);
    ju_unwinders.recipients |= bit;
    ju_give_all_batches(is_new);
}

void ju_update_routes(bool may_pin) {
    unsigned capabilities = ju_accelerator_capabilities();
    ju_unwinder_libraries libraries;
    ju_find_unwinder_libraries(&libraries);
    for (size_t i = 0; may_pin && i < libraries.count; i++)
        if (libraries.found[i].soname && ju_pin_library(libraries.found[i].soname))
            libraries.found[i].soname = NULL;
    ju_lock();
    accelerator_capabilities = capabilities;
    ju_drop_unloaded_unwinders();
    /* An accelerator that is bound to another copy of this library passes our tables on, so it is
     * only another name for the unwinder behind it. */
    for (int is_accelerator = 0; is_accelerator <= 1; is_accelerator++) {
        for (size_t i = 0; i < libraries.count; i++)
            if ((libraries.found[i].accelerated_core != NULL) == is_accelerator)
                keep_library(&libraries.found[i]);
        if (!is_accelerator)
            keep_nongnu(&libraries);
    }
    if (!libraries.count)
        keep_unwinder(&(ju_unwinder_calls){.add = ju_bound_register_frame,
                                           .remove = ju_bound_deregister_frame,
                                           .find = ju_bound_find_fde});
    test_new_unwinders();
    has_searched = true;
    ju_unlock();
}

/* glibc loads libgcc_s by itself for pthread_exit, and so does any C++ plug-in, and neither tells
 * us. So we load it now. With the accelerator there is no need, because whichever copy they load
 * will ask it for FDEs. */
void ju_start_routes(void) {
    if (ju_accelerator_capabilities() & JU_ACCELERATOR_TAKES_FRAMES) {
        ju_lock();
        ju_report_routes(JU_ROUTE_ACCELERATOR);
        ju_unlock();
        return;
    }
    if (!ju_open_library(JU_LIBGCC_SONAME, RTLD_LAZY))
        return;
    ju_unwinder_libraries libraries;
    ju_find_unwinder_libraries(&libraries);
    ju_lock();
    for (size_t i = 0; i < libraries.count; i++) {
        ju_unwinder_library *library = &libraries.found[i];
        if (!library->asks_for_fdes || !library->abi.get_cfa)
            continue;
        library->soname = NULL;
        ju_offer_default_unwinder(&library->abi);
        keep_library(library);
    }
    ju_unlock();
}

void ju_route_through_table(const ju_unwinder_calls *libgcc) {
    ju_unwinder *unwinder = keep_unwinder(libgcc);
    if (!unwinder)
        return;
    unwinder->is_tested = true;
    unwinder->routes = JU_ROUTE_ACCELERATOR;
    ju_unwinders.recipients &= ~bit_of(unwinder);
    ju_report_routes(all_routes());
}

void ju_stop_routes(void) {
    ju_lock();
    has_stopped = true;
    ju_stop_giving_tables();
    ju_unlock();
}

unsigned ju_routes(void) {
    ju_update_routes(true);
    ju_lock();
    unsigned routes = all_routes();
    ju_unlock();
    return routes;
}

static ju_status add_unwinder(const ju_unwinder_calls *calls, const ju_unwinder_abi *abi) {
    if (!calls->add || !calls->remove || !calls->find)
        return ju_fail(JU_ERR_ARGUMENT, "an unwinder needs all three functions");
    ju_status status = JU_OK;
    ju_refresh_modules();
    ju_lock();
    ju_drop_unloaded_unwinders();
    ju_list_unwinder(abi);
    if (!count_unwinder(calls))
        status = ju_fail(JU_ERR_LIMIT, "more than %d unwinders", JU_MAX_UNWINDERS);
    else if (has_searched)
        status = test_new_unwinders();
    ju_unlock();
    return status;
}

/* At exit other threads may still be throwing with it, so it keeps what it has. */
static void remove_unwinder(ju_frame_registrar *add, bool is_exiting) {
    ju_unwinder *unwinder = add ? unwinder_entry(add) : NULL;
    if (!unwinder || --unwinder->users)
        return;
    if (is_exiting && unwinder->routes)
        ju_abandon_unwinders(bit_of(unwinder));
    else
        ju_take_back_all_tables((unsigned)(unwinder - ju_unwinders.entries));
    *unwinder = (ju_unwinder){0};
}

ju_status ju_add_unwinder(ju_frame_registrar *add, ju_frame_registrar *remove,
                          void (*find_fde)(void)) {
    ju_unwinder_calls calls = {.add = add, .remove = remove, .find = (ju_fde_finder *)find_fde};
    return add_unwinder(&calls, &(ju_unwinder_abi){0});
}

void ju_retire_unwinder(ju_frame_registrar *add) {
    ju_lock();
    remove_unwinder(add, false);
    ju_unlock();
}

/* The order is that of JU_LINKED_FUNCTIONS. */
typedef struct linked_functions {
    ju_unwinder_calls calls;
    ju_unwinder_abi abi;
} linked_functions;

_Static_assert(sizeof(linked_functions) == sizeof(ju_linked_unwinder), "both list the same");

void ju_hand_over_unwinder(const ju_linked_unwinder *unwinder) {
    linked_functions linked;
    memcpy(&linked, unwinder, sizeof linked);
    add_unwinder(&linked.calls, &linked.abi);
}

void ju_take_back_unwinder(const ju_linked_unwinder *unwinder, bool is_unloading) {
    linked_functions linked;
    memcpy(&linked, unwinder, sizeof linked);
    ju_module_place place;
    bool is_exiting =
        !is_unloading || (ju_place_module((uintptr_t)unwinder, &place) && place.permanent);
    ju_lock();
    if (!is_exiting)
        ju_unlist_unwinder(&linked.abi);
    remove_unwinder(linked.calls.add, is_exiting);
    ju_unlock();
}
