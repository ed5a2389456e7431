/* One module's path and symbols, copied into pages of our own so that they outlive the module.
 * An unloadable module is read only through the kernel, and so is never the cause of a fault.
 * Everything here is lock-free and signal-safe, and keeps errno. */
#ifndef JU_SYMBOL_MODULE_NAMES_H
#define JU_SYMBOL_MODULE_NAMES_H

#include "elf/index.h"
#include "elf/module.h"
#include "os/copy.h"

#include <limits.h>

typedef struct ju_module_names {
    uintptr_t bias;
    const char *shown_path; /* valid for as long as this library is loaded */
    ju_symbol_index index;
    void *index_pages;
    size_t index_size;
    bool has_read_file; /* if not, a later attempt may do better */

    /* What shows that the same module is still there. */
    ju_module_place place;
    ju_memory_span id;           /* its build id, or else its file header */
    ju_memory_span loaders_path; /* the end of the loader's copy of the path */
    uint64_t spans_hash;         /* of those two */
    uint64_t file_version;       /* 0 if it has a build id */
    char path[PATH_MAX];
} ju_module_names;

/* NULL if the module has gone, or there is no memory. */
ju_module_names *ju_read_module_names(const ju_module_place *place);
void ju_free_module_names(ju_module_names *names);

/* Whether `names` are those of the unloadable module that is at `place` now. */
bool ju_module_names_are_current(const ju_module_names *names, const ju_module_place *place);

#endif
