/* Loads the variants of plugin.c. Each comes as a pair, "<kind>_a" and "<kind>_b", whose functions
 * named_a and named_b lie at the same place. */
#ifndef JU_TESTS_ELF_PLUGINS_H
#define JU_TESTS_ELF_PLUGINS_H

#include "jitunwind/walk.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

/* By build id: differing only after eight bytes, two bytes long, and missing. */
static const char *const plugin_kinds[] = {"long", "short", "none"};

typedef struct plugin {
    void *handle;
    char *function;
} plugin;

static inline plugin load_plugin(const char *kind, char letter) {
    char path[sizeof PLUGIN_FOLDER + 32];
    snprintf(path, sizeof path, PLUGIN_FOLDER "/libelf_%s_%c.so", kind, letter);
    void *handle = dlopen(path, RTLD_NOW);
    if (!handle)
        abort();
    ju_refresh_modules();
    return (plugin){handle, dlsym(handle, letter == 'a' ? "named_a" : "named_b")};
}

#endif
