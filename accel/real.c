/* Learning what the accelerator may do in this process, and finding the functions that it hides. */
#include "accel/real.h"

#include <stdio.h>
#include <stdlib.h>

__attribute__((visibility("default"))) ju_core_query *const ju_accel_bound_core = ju_accel_core;

atomic_uint ju_known_capabilities;

/* Hands the rest of an exception's cleanup phase to the real unwinder. A forced unwind does not go
 * through _Unwind_Resume, because it must be able to return when the stack ends. */
static _Unwind_Reason_Code finish_phase_two(struct _Unwind_Exception *native) {
    if (native->private_1)
        return JU_REAL(_Unwind_ForcedUnwind)(native, (_Unwind_Stop_Fn)native->private_1,
                                             ju_pointer(native->private_2));
    JU_REAL(_Unwind_Resume)(native);
    return _URC_FATAL_PHASE2_ERROR;
}

unsigned ju_learn_capabilities(void) {
    unsigned capabilities = ju_accel_attach(finish_phase_two);
    if (capabilities != JU_LOAD(ju_known_capabilities))
        JU_RELEASE(ju_known_capabilities, capabilities);
    return capabilities;
}

void *ju_real_function(ju_next_function *function, ju_effort effort) {
    ju_learn_capabilities();
    void *address = ju_accel_next(function, effort);
    if (!address && effort == JU_OR_LOAD) {
        (void)fprintf(stderr, "jitunwind: %s needs libgcc_s.so.1, which cannot be loaded\n",
                      function->name);
        abort();
    }
    return address;
}

ju_fde_finder *ju_real_finder(ju_effort effort) {
    return JU_REAL_IN("libgcc_s", _Unwind_Find_FDE, effort);
}

/* The first search for the real _Unwind_Find_FDE takes a lock. It is done at start-up so that a
 * signal handler does not have to do it. */
__attribute__((constructor)) static void learn_before_any_signal(void) {
    ju_real_finder(JU_IF_LOADED);
}
