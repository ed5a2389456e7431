/* libjitunwind-accel defines libgcc's whole interface. This is how it reaches the definitions that
 * it hides, for the calls that it must pass on. It has no state that needs a constructor, because
 * a heap profiler calls it from the first malloc of a process. */
#ifndef JU_ACCEL_REAL_H
#define JU_ACCEL_REAL_H

#include "register/accel.h"

extern JU_HIDDEN atomic_uint ju_known_capabilities;

JU_COLD unsigned ju_learn_capabilities(void);

/* `capability` is a JU_ACCELERATOR_ bit. If the accelerator lacks it, every call of that kind is
 * passed on to the real unwinder. */
JU_INLINE bool ju_has_capability(unsigned capability) {
    return JU_LIKELY(JU_ACQUIRE(ju_known_capabilities) & capability) ||
           (ju_learn_capabilities() & capability);
}

/* Returns the hidden definition, or NULL. If there is none and `effort` is JU_OR_LOAD, it ends the
 * process, as the dynamic linker would. */
void *ju_real_function(ju_next_function *function, ju_effort effort);

/* The hidden definition of a function, with the type of ours. */
#define JU_REAL_IN(soname, function, effort)                                                       \
    __extension__({                                                                                \
        static ju_next_function next = {.name = #function, .library = (soname)};                   \
        (__typeof__(function) *)(JU_LIKELY(JU_ACQUIRE(next.place_key) == JU_STAYS_LOADED)          \
                                     ? JU_LOAD(next.address)                                       \
                                     : ju_real_function(&next, effort));                           \
    })

#define JU_REAL(function) JU_REAL_IN("libgcc_s", function, JU_OR_LOAD)

const void *_Unwind_Find_FDE(void *pc, ju_fde_bases *bases);

/* The real _Unwind_Find_FDE, or NULL. */
ju_fde_finder *ju_real_finder(ju_effort effort);

#endif
