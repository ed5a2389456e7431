/* The ELF modules of this process: finding the one at an address, and what it exports and imports.
 * Nothing here allocates, and all of it is lock-free and signal-safe unless it says otherwise.
 * These read the module's own memory, so the caller must know that it stays loaded meanwhile, as
 * it does while it has a frame on the caller's stack. */
#ifndef JU_ELF_MODULE_H
#define JU_ELF_MODULE_H

#include "jitunwind/decode.h"

#include <link.h>

typedef struct ju_module {
    uintptr_t start; /* another module may lie in a gap between its segments: see ju_module_holds */
    uintptr_t end;
    uintptr_t bias;              /* added to the addresses in its file */
    const char *path;            /* "" for the program */
    const ElfW(Phdr) * segments; /* NULL if the loader has not mapped them */
    const ElfW(Dyn) * dynamic;   /* or NULL */
    const uint8_t *eh_frame_hdr; /* or NULL */
    const uint8_t *build_id;     /* or NULL */
    uint32_t build_id_size;
    uint16_t segment_count;
    bool is_permanent; /* it cannot be unloaded before this library is */
} ju_module;

/* ---- module.c ---- */

/* Learns which modules are permanent. Only the first call does anything, and it takes the lock of
 * the loader's list. Until then, modules are found only if libc has _dl_find_object. */
void ju_list_startup_modules(void);

/* JU_NOT_FOUND, or JU_ERR_UNKNOWN_MODULE where only ju_refresh_modules could tell. */
ju_status ju_find_module(uintptr_t address, ju_module *module);

/* Where a module is, for a caller that cannot keep it from being unloaded. */
typedef struct ju_module_place {
    uintptr_t start;
    uintptr_t end;
    const ju_module *permanent; /* or NULL if it can be unloaded */
    uintptr_t path_pointer;     /* if it can: the address of the pointer to its path */
} ju_module_place;

/* Unlike the other calls, this loads nothing that another thread's dlclose frees. */
bool ju_place_module(uintptr_t address, ju_module_place *place);

static inline bool ju_same_place(const ju_module_place *a, const ju_module_place *b) {
    return a->start == b->start && a->end == b->end && a->path_pointer == b->path_pointer;
}

static inline bool ju_is_still_there(const ju_module_place *place) {
    ju_module_place now;
    return ju_place_module(place->start, &now) && ju_same_place(place, &now);
}

/* Visits the modules in load order until `visit` returns false. It holds the lock of the loader's
 * list, so none is unloaded meanwhile, and it is not signal-safe. */
void ju_each_module(bool (*visit)(void *context, const ju_module *module), void *context);

/* Whether the address is in one of the module's segments, and in an executable one. */
bool ju_module_holds(const ju_module *module, uintptr_t address);
bool ju_module_executes(const ju_module *module, uintptr_t address);

/* A hash of the whole build id and the load address, which tells apart modules that are loaded in
 * turn at one address. 0 if the module has no build id. */
uint64_t ju_module_identity(const ju_module *module);

/* The identity of the module that is now at `address`, or 0 if there is none. [*start, *end) gets
 * a range around the address that holds no other module, and is empty if there is no module. */
uint64_t ju_identity_of_module_at(uintptr_t address, uintptr_t *start, uintptr_t *end);

/* JU_ERR_NO_UNWIND_INFO if no FDE covers the address. */
ju_status ju_find_module_fde(const ju_module *module, uintptr_t address, ju_fde *fde);

/* Whether a module's FDE covers the address. */
bool ju_has_native_rules(uintptr_t address);

/* ---- dynamic.c ---- */

/* The address that the dynamic entry with this tag holds, or NULL. */
const void *ju_module_table(const ju_module *module, ElfW(Sxword) tag);

/* NULL if it has none. */
const char *ju_module_soname(const ju_module *module);

/* The default version of a function or variable that the module defines and exports, or NULL.
 * Thread-local variables and indirect functions are left out, since only the loader can say where
 * those are. */
void *ju_module_symbol(const ju_module *module, const char *name);

/* The GOT slot through which the module reaches `name`, or NULL. If it has both, this is the
 * slot for calls rather than the one for taking the address. */
void **ju_module_import_slot(const ju_module *module, const char *name);

/* Whether the loader makes the page of this address read-only after relocating the module. */
bool ju_module_is_relro(const ju_module *module, const void *address);

#endif
