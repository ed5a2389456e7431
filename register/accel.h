/* What libjitunwind-accel and the core say to each other. Not a public interface: the two libraries
 * come from one build. */
#ifndef JU_REGISTER_ACCEL_H
#define JU_REGISTER_ACCEL_H

#include "register/system/unwinders.h"

typedef struct ju_accelerator {
    ju_unwinder_calls own;
    ju_unwinder_calls real; /* the next definitions in the lookup order */
    const void *core;       /* ju_accel_core of the core that it is bound to */
    bool is_consulted;      /* the real unwinder calls our _Unwind_Find_FDE */
} ju_accelerator;

/* In the accelerator. */
typedef const ju_accelerator *ju_accelerator_query(void);
JU_API const ju_accelerator *ju_accelerator_state(void);

/* In the core, for the accelerator. */
JU_API const void *ju_accel_core(void);

/* Takes a foreign table, whose FDEs stay borrowed. False if it cannot take all of it. `fallback`
 * gets the table if it has to be given up later. */
JU_API bool ju_accel_take(void *table, ju_frame_registrar *fallback);

/* False if the core does not have the table. */
JU_API bool ju_accel_drop(const void *table);

/* _Unwind_Find_FDE from the table, and from `fallback` on a miss. */
JU_API const void *ju_accel_find(void *pc, ju_fde_bases *bases, ju_fde_finder *fallback);

#endif
