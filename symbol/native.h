/* Names for native pcs, which may be in a module that another thread is unloading. */
#ifndef JU_SYMBOL_NATIVE_H
#define JU_SYMBOL_NATIVE_H

#include "jitunwind/symbol.h"

/* The unloadable modules that one call has seen to be loaded. Their names are kept from being
 * freed, so that further pcs in them need no system call. Only `count` needs setting, to 0. */
typedef struct ju_held_names {
    size_t count;
    struct ju_name_slot *slots[32];
} ju_held_names;

typedef struct ju_name_request {
    uintptr_t pc;
    uintptr_t address; /* of the pc's instruction */
    ju_symbol *symbol; /* zeroed */
    char *name;
    size_t size; /* not 0 */
} ju_name_request;

/* Fills in what is known of the pc. False if no module is there. It is lock-free and signal-safe,
 * and keeps errno. ju_release_held_names must follow. */
bool ju_name_native_code(const ju_name_request *request, ju_held_names *held);
void ju_release_held_names(ju_held_names *held);

/* Unmaps the indexes that naming has built. No other thread may be naming. */
void ju_forget_native_names(void);

#endif
