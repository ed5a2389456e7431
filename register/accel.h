/* What libjitunwind-accel and the core say to each other, beside throw/passes.h and
 * throw/system_trace.h. It is not a public interface: the two libraries come from one build. */
#ifndef JU_REGISTER_ACCEL_H
#define JU_REGISTER_ACCEL_H

#include "register/system/unwinder.h"

/* The accelerator exports a variable of this name, which holds the ju_accel_core that it is bound
 * to. That returns a different address in each copy of the core. */
#define JU_ACCELERATOR_MARK "ju_accel_bound_core"
typedef const void *ju_core_query(void);
JU_API const void *ju_accel_core(void);

/* What the accelerator can do, given its place among the modules. */
enum {
    JU_ACCELERATOR_TAKES_FRAMES = 1, /* libgcc asks it for FDEs, so it can keep tables. */
    JU_ACCELERATOR_UNWINDS = 2       /* Personality routines read contexts with its accessors. */
};

/* Returns those bits, and notes the function that passes phase two on to the real unwinder. It
 * allocates nothing and can be called before any constructor. */
typedef _Unwind_Reason_Code ju_phase_two_finisher(struct _Unwind_Exception *native);
JU_API unsigned ju_accel_attach(ju_phase_two_finisher *pass_on);

/* ---- next.c: the definitions that the accelerator's hide ---- */

typedef struct ju_next_function {
    const char *name;
    const char *library; /* how the soname begins, if it was not loaded at start-up */
    _Atomic(void *) address;
    atomic_uintptr_t place_key; /* JU_STAYS_LOADED, or what shows that its library is still there */
} ju_next_function;

enum { JU_STAYS_LOADED = 1 };

typedef enum ju_effort {
    JU_IF_KNOWN,  /* It is lock-free. */
    JU_IF_LOADED, /* It may take the lock of the loader's list. */
    JU_OR_LOAD    /* It may load libgcc_s. */
} ju_effort;

/* NULL if there is none. */
JU_API void *ju_accel_next(ju_next_function *function, ju_effort effort);

/* ---- foreign.c: other JITs' tables ---- */

/* Takes a table, whose FDEs stay borrowed, or returns false if it cannot take all of it. `object`
 * is that of __register_frame_info, or NULL. `real` gets the table if we have to give it up. */
JU_API bool ju_accel_take(void *table, ju_libgcc_object *object, const ju_unwinder_calls *real);

/* False if the core does not have the table. */
JU_API bool ju_accel_drop(const void *table, ju_libgcc_object **object);

/* ---- fde_finder.c ---- */

/* _Unwind_Find_FDE from the table and the loaded modules, and from `fallback` on a miss. It takes
 * no lock of its own. */
JU_API const void *ju_accel_find(void *pc, ju_fde_bases *bases, ju_fde_finder *fallback);

/* Whether `find` leads to ju_accel_find in this copy of the core. */
bool ju_finder_is_ours(ju_fde_finder *find);

#endif
