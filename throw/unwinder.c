/* The list of unwinders' accessors. Readers take no lock: an entry changes only while its unwinder
 * is not loaded, and so not calling us. */
#include "throw/unwinder.h"

#include "elf/module.h"

/* These are weak so that the library does not bring in libgcc_s, which must stay the program's own
 * choice. */
#pragma weak _Unwind_GetCFA
#pragma weak _Unwind_GetIPInfo
#pragma weak _Unwind_GetGR
#pragma weak _Unwind_SetGR
#pragma weak _Unwind_SetIP
#pragma weak _Unwind_Resume
#pragma weak _Unwind_ForcedUnwind
#pragma weak _Unwind_Backtrace

#define BOUND(field, name) .field = (__typeof__(((ju_unwinder_abi *)0)->field))(void (*)(void))name

static const ju_unwinder_abi bound_unwinder = {
    BOUND(get_cfa, _Unwind_GetCFA),
    BOUND(get_ip_info, _Unwind_GetIPInfo),
    BOUND(get_register, _Unwind_GetGR),
    BOUND(set_register, _Unwind_SetGR),
    BOUND(set_ip, _Unwind_SetIP),
    BOUND(resume, _Unwind_Resume),
    BOUND(forced_unwind, _Unwind_ForcedUnwind),
    BOUND(backtrace, _Unwind_Backtrace),
};

static struct listed_unwinder {
    atomic_uintptr_t start;
    atomic_uintptr_t size;  /* 0 while the entry is not in use */
    uintptr_t path_pointer; /* as in ju_module_place */
    size_t users;
    ju_unwinder_abi abi;
} listed_unwinders[JU_MAX_UNWINDERS + 1];

static atomic_uint listed_unwinder_end;
static atomic_bool default_is_primed;

ju_accelerator_link ju_linked_accelerator;

/* A library that we could not keep loaded may have made way for another. */
static bool entry_is_of(const struct listed_unwinder *entry, const ju_module_place *place) {
    return JU_ACQUIRE(entry->size) == place->end - place->start &&
           JU_ACQUIRE(entry->start) == place->start && entry->path_pointer == place->path_pointer;
}

static unsigned number_of_module(const ju_module_place *place) {
    for (unsigned number = 0, end = JU_ACQUIRE(listed_unwinder_end); number < end; number++)
        if (entry_is_of(&listed_unwinders[number], place))
            return number;
    return JU_DEFAULT_UNWINDER;
}

static void fill_entry(struct listed_unwinder *entry, const ju_unwinder_abi *abi,
                       const ju_module_place *place) {
    entry->abi = *abi;
    entry->path_pointer = place->path_pointer;
    JU_RELEASE(entry->start, place->start);
    JU_RELEASE(entry->size, place->end - place->start);
}

void ju_list_unwinder(const ju_unwinder_abi *abi) {
    ju_module_place place;
    if (!abi->get_cfa || !ju_place_module((uintptr_t)abi->get_cfa, &place))
        return;
    unsigned number = number_of_module(&place);
    if (number == JU_DEFAULT_UNWINDER) {
        for (number = 0; number < JU_MAX_UNWINDERS && listed_unwinders[number].users;)
            number++;
        if (number == JU_MAX_UNWINDERS)
            return;
        fill_entry(&listed_unwinders[number], abi, &place);
        if (number >= JU_LOAD(listed_unwinder_end))
            JU_RELEASE(listed_unwinder_end, number + 1);
    }
    listed_unwinders[number].users++;
}

void ju_unlist_unwinder(const ju_unwinder_abi *abi) {
    for (unsigned number = 0; number < JU_LOAD(listed_unwinder_end); number++) {
        struct listed_unwinder *entry = &listed_unwinders[number];
        if (!entry->users || entry->abi.get_cfa != abi->get_cfa)
            continue;
        if (!--entry->users)
            JU_STORE(entry->size, 0);
    }
}

void ju_offer_default_unwinder(const ju_unwinder_abi *abi) {
    if (!JU_LOAD(listed_unwinders[JU_DEFAULT_UNWINDER].size))
        fill_entry(&listed_unwinders[JU_DEFAULT_UNWINDER], abi, &(ju_module_place){.end = 1});
}

/* An unwinder that is not listed is the accelerator, or a private copy of libgcc whose contexts any
 * other copy can read. */
unsigned ju_unwinder_at(const void *return_address) {
    ju_module_place place;
    unsigned number = ju_place_module((uintptr_t)return_address, &place) ? number_of_module(&place)
                                                                         : JU_DEFAULT_UNWINDER;
    if (number != JU_DEFAULT_UNWINDER)
        return number;
    const ju_unwinder_abi *abi = ju_abi_of_unwinder(JU_DEFAULT_UNWINDER);
    if (abi && !JU_ACQUIRE(default_is_primed)) {
        ju_prime_unwinder(abi->backtrace);
        JU_RELEASE(default_is_primed, true);
    }
    return JU_DEFAULT_UNWINDER;
}

const ju_unwinder_abi *ju_abi_of_unwinder(unsigned number) {
    /* A compiler would otherwise assume that the address of a function is not NULL. */
    const ju_unwinder_abi *volatile bound = &bound_unwinder;
    if (number == JU_DEFAULT_UNWINDER && bound->get_cfa)
        return bound;
    return JU_ACQUIRE(listed_unwinders[number].size) ? &listed_unwinders[number].abi : NULL;
}
