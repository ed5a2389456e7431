/* Implements carrier.h. Carriers come from a static array, so that a throw allocates only when that
 * is used up. */
#include "throw/carrier.h"

#include "base/memory.h"

#include <sched.h>

static ju_carrier ready_carriers[256];

static ju_carrier *find_free_carrier(void) {
    /* Threads start at different places, which keeps them off each other's cache lines. */
    size_t first = (uint32_t)((uintptr_t)__builtin_frame_address(0) >> 16) * 0x9e3779b9U >> 24;
    for (;; sched_yield()) {
        for (size_t i = 0; i < JU_COUNT(ready_carriers); i++) {
            ju_carrier *ready = &ready_carriers[(first + i) % JU_COUNT(ready_carriers)];
            if (!JU_LOAD(ready->in_use) &&
                !atomic_exchange_explicit(&ready->in_use, true, memory_order_acquire))
                return ready;
        }
        ju_carrier *extra = ju_allocate_aligned(sizeof *extra, alignof(ju_carrier));
        if (extra) {
            extra->is_allocated = true;
            return extra;
        }
    }
}

ju_carrier *ju_take_carrier(const ju_dispatch *dispatch, _Unwind_Stop_Fn stop) {
    ju_carrier *carrier = find_free_carrier();
    memcpy(&carrier->header.exception_class, "\0TIJDNWU", sizeof carrier->header.exception_class);
    carrier->header.exception_cleanup = ju_release_carrier;
    carrier->header.private_1 = (uintptr_t)stop;
    carrier->header.private_2 = 0;
    carrier->dispatch = *dispatch;
    carrier->was_caught = false;
    carrier->counting_runtime = NULL;
    carrier->offer = JU_NO_OFFER;
    return carrier;
}

void ju_release_carrier(_Unwind_Reason_Code reason, struct _Unwind_Exception *header) {
    (void)reason;
    ju_carrier *carrier = (ju_carrier *)header;
    if (carrier->is_allocated)
        ju_free(carrier, sizeof *carrier);
    else
        JU_RELEASE(carrier->in_use, false);
}
