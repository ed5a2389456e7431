/* Registering code with nongnu libunwind (libunwind.so.8), which has no __register_frame but a list
 * of its own. All calls but ju_read_nongnu_module need the library's lock. */
#ifndef JU_REGISTER_SYSTEM_NONGNU_H
#define JU_REGISTER_SYSTEM_NONGNU_H

#include "elf/module.h"

#include <stdbool.h>

#define JU_NONGNU_SONAME "libunwind.so.8"

typedef struct ju_nongnu_entry ju_nongnu_entry;

typedef struct ju_nongnu_cache {
    void (*flush)(void *space, uintptr_t low, uintptr_t high);
    void *const *space;
} ju_nongnu_cache;

typedef struct ju_nongnu_library {
    void (*add)(ju_nongnu_entry *entry);
    void (*cancel)(ju_nongnu_entry *entry);
    int (*describe)(void *space, uintptr_t pc, uintptr_t *procedure, void *unused);
    const uint32_t *(*list)(void); /* It begins with a version and a count of changes. */
    ju_nongnu_cache caches[2];     /* its own, and that of libunwind-<cpu>.so.8 if loaded */
    ju_module_place generic_place; /* of that library, if it can be unloaded */
} ju_nongnu_library;

/* Adds the libunwind symbols that the module defines to `*library`. Returns whether the module is
 * libunwind.so.8 itself. */
bool ju_read_nongnu_module(const ju_module *module, ju_nongnu_library *library);

/* Returns whether libunwind is loaded and can be given tables. */
bool ju_start_nongnu(const ju_nongnu_library *library);

/* Gives libunwind a copy of a terminated table. Its FDEs must ascend from `start`, have absolute
 * addresses and each use the last CIE before them. Returns NULL if there is no memory. */
ju_nongnu_entry *ju_nongnu_add(const uint8_t *table, uintptr_t start, uintptr_t end);

/* Takes the entry's table back from libunwind. It needs no memory. */
void ju_nongnu_remove(ju_nongnu_entry *entry);

/* Whether the library at the same address is a fresh copy, with none of our entries. */
bool ju_nongnu_was_reloaded(void);

/* Forgets the library, which has been unloaded. */
void ju_lose_nongnu(void);

/* Takes removed entries off its list, before the pool is released. */
void ju_forget_nongnu(void);

#endif
