/* The ELF modules of this process, found without the dynamic loader's lock. Signal-safe. */
#ifndef JU_ELF_MODULE_H
#define JU_ELF_MODULE_H

#include "jitunwind/decode.h"

#include <link.h>

typedef struct ju_module {
    uintptr_t start;
    uintptr_t end;
    uintptr_t bias;              /* added to the addresses in its file */
    const char *path;            /* "" for the program */
    const ElfW(Dyn) * dynamic;   /* or NULL */
    const uint8_t *eh_frame_hdr; /* or NULL */
    const uint8_t *build_id;     /* at least 8 bytes, or NULL */
    bool is_permanent;           /* it cannot be unloaded while we are there */
} ju_module;

/* JU_NOT_FOUND, or JU_ERR_UNKNOWN_MODULE where only ju_refresh_modules could tell. */
ju_status ju_find_module(uintptr_t address, ju_module *module);

/* Differs between two modules loaded in turn at one address. 0 if it has no build id. */
uint64_t ju_module_identity(const ju_module *module);

/* The address that a dynamic entry with this tag holds, or NULL. */
const void *ju_module_table(const ju_module *module, ElfW(Sxword) tag);

/* JU_ERR_NO_UNWIND_INFO if no FDE covers the address. */
ju_status ju_find_module_fde(const ju_module *module, uintptr_t address, ju_fde *fde);

/* Whether a module's FDE covers the address. */
bool ju_has_native_rules(uintptr_t address);

#endif
