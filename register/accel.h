/* The private interface between libjitunwind-accel and the core. The rest of it is in
 * throw/passes.h and throw/system_trace.h. It may change freely, because the two libraries come
 * from one build. */
#ifndef JU_REGISTER_ACCEL_H
#define JU_REGISTER_ACCEL_H

#include "register/system/unwinder.h"

/* A process can have several copies of the core, and ju_accel_core returns a different address in
 * each. The accelerator exports a variable of this name, which points to the ju_accel_core of the
 * copy that it is bound to. */
#define JU_ACCELERATOR_MARK "ju_accel_bound_core"
typedef const void *ju_core_query(void);
JU_API const void *ju_accel_core(void);

/* What the accelerator can do, which depends on its place in the loader's search order. */
enum {
    JU_ACCELERATOR_TAKES_FRAMES = 1, /* libgcc asks it for FDEs, so it can keep tables. */
    JU_ACCELERATOR_UNWINDS = 2       /* Personality routines read contexts with its accessors. */
};

/* Returns the JU_ACCELERATOR_ bits, and stores `pass_on`, which hands an exception's cleanup phase
 * to the real unwinder. It allocates nothing and can be called before any constructor. */
typedef _Unwind_Reason_Code ju_phase_two_finisher(struct _Unwind_Exception *native);
JU_API unsigned ju_accel_attach(ju_phase_two_finisher *pass_on);

/* ---- next.c: finding the real functions that the accelerator's definitions hide ---- */

typedef struct ju_next_function {
    const char *name;
    const char *library; /* how the soname begins, if it was not loaded at start-up */
    _Atomic(void *) address;
    /* JU_STAYS_LOADED, or a hash of where the function's library is mapped, which changes if the
     * library is unloaded. It is 0 until the function is found. */
    atomic_uintptr_t place_key;
} ju_next_function;

enum { JU_STAYS_LOADED = 1 };

typedef enum ju_effort {
    JU_IF_KNOWN,  /* Use only an earlier result, and take no lock. */
    JU_IF_LOADED, /* Search the loaded modules, which takes the lock of the loader's list. */
    JU_OR_LOAD    /* Also load libgcc_s if the search fails. */
} ju_effort;

/* Returns the address of the real function, or NULL if there is none. */
JU_API void *ju_accel_next(ju_next_function *function, ju_effort effort);

/* ---- foreign.c: other JITs' tables ---- */

/* Registers an .eh_frame table without copying its FDEs, or returns false if it cannot take all of
 * it. `object` is the argument of __register_frame_info, or NULL. If the core has to give the table
 * up later, it registers it with `real`. */
JU_API bool ju_accel_take(void *table, ju_libgcc_object *object, const ju_unwinder_calls *real);

/* Deregisters a table and gives back its object. Returns false if the core does not have it. */
JU_API bool ju_accel_drop(const void *table, ju_libgcc_object **object);

/* ---- fde_finder.c ---- */

/* _Unwind_Find_FDE from the table and the loaded modules, and from `fallback` on a miss. It takes
 * no lock of its own. */
JU_API const void *ju_accel_find(void *pc, ju_fde_bases *bases, ju_fde_finder *fallback);

/* Whether `find` leads to ju_accel_find in this copy of the core. */
bool ju_finder_is_ours(ju_fde_finder *find);

#endif
