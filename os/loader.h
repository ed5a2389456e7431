/* The dynamic loader, which a static program lacks. Its calls take its lock. */
#ifndef JU_OS_LOADER_H
#define JU_OS_LOADER_H

#include <dlfcn.h>
#include <stddef.h>

/* Weak, so that a static program does not link the loader for our sake. */
#pragma weak dlsym

/* dlopen, or NULL in a static program. Even a weak reference to it makes glibc's linker warn. */
static inline void *ju_open_library(const char *name, int mode) {
    void *opener = dlsym ? dlsym(RTLD_DEFAULT, "dlopen") : NULL;
    return opener ? ((void *(*)(const char *, int))opener)(name, mode) : NULL;
}

#endif
