/* Calls into the dynamic loader, which a static program lacks. Each of them takes the loader's
 * lock. */
#ifndef JU_OS_LOADER_H
#define JU_OS_LOADER_H

#include <dlfcn.h>
#include <stddef.h>

/* The reference is weak, so that a static program does not link the loader for our sake. */
#pragma weak dlsym

/* Calls dlopen, or returns NULL in a static program. dlopen is looked up at run time, because even
 * a weak reference to it makes a static link with glibc warn. */
static inline void *ju_open_library(const char *name, int mode) {
    void *opener = dlsym ? dlsym(RTLD_DEFAULT, "dlopen") : NULL;
    return opener ? ((void *(*)(const char *, int))opener)(name, mode) : NULL;
}

#endif
