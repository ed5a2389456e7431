/* Finding the loaded libraries that are unwinders. This reads their symbol tables directly, because
 * dlsym waits for any thread that is running a constructor. Callers do not hold our lock. */
#ifndef JU_REGISTER_SYSTEM_LIBRARIES_H
#define JU_REGISTER_SYSTEM_LIBRARIES_H

#include "register/system/nongnu.h"
#include "register/system/unwinder.h"

#define JU_LIBGCC_SONAME "libgcc_s.so.1"

typedef struct ju_unwinder_library {
    ju_unwinder_calls calls; /* zero for nongnu libunwind */
    ju_unwinder_abi abi;
    ju_module_place place;
    const char *soname;           /* a string of ours, or NULL for one that cannot be unloaded */
    bool asks_for_fdes;           /* It calls _Unwind_Find_FDE through the dynamic linker. */
    const void *accelerated_core; /* in the accelerator: ju_accel_core of the copy that it uses */
} ju_unwinder_library;

typedef struct ju_unwinder_libraries {
    size_t count;
    ju_unwinder_library found[8];
    ju_nongnu_library nongnu;
    size_t nongnu_index; /* in `found`, if there is one */
} ju_unwinder_libraries;

void ju_find_unwinder_libraries(ju_unwinder_libraries *libraries);

/* Keeps a library loaded for good, and returns whether it could. It takes the loader's lock. */
bool ju_pin_library(const char *soname);

/* The JU_ACCELERATOR_ bits for the accelerator that was loaded at start-up and is bound to this
 * copy of the library, or 0. It allocates nothing and can be called before any constructor. */
unsigned ju_accelerator_capabilities(void);

#endif
