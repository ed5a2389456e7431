/* A carrier is the _Unwind_Exception that stands for a ju_throw while native code runs a landing
 * pad for it. It cannot be on the stack, because entering the pad drops the newer frames. */
#ifndef JU_THROW_CARRIER_H
#define JU_THROW_CARRIER_H

#include "throw/dispatch.h"
#include "throw/languages.h"

/* How far a forced unwind has got with offering the carrier to one frame's personality routine. */
typedef enum ju_offer { JU_NO_OFFER, JU_OFFER_COMING, JU_OFFER_MADE } ju_offer;

typedef struct ju_carrier {
    alignas(64) struct _Unwind_Exception header;
    ju_dispatch dispatch;
    bool was_caught; /* A catch (...) has taken it, so if it comes back to us it was rethrown. */
    /* Set if the catcher's runtime counts a rethrow as an uncaught exception. Only a C++ catch
     * would decrement that count again, so we must. */
    ju_cxx_globals *(*counting_runtime)(void);

    uint8_t offer; /* a ju_offer */
    bool offer_can_return;
    uintptr_t offered_sp;
    uintptr_t offered_cfa;

    bool is_allocated;
    atomic_uint in_use; /* To exchange a byte, gcc 12 needs libatomic on riscv64. */
} ju_carrier;

/* Returns a carrier that looks like a forced unwind with the stop function `stop`, so that any
 * unwinder's _Unwind_Resume calls that function. */
ju_carrier *ju_take_carrier(const ju_dispatch *dispatch, _Unwind_Stop_Fn stop);

/* Frees a carrier. It is also its exception_cleanup, which the C++ runtime calls when a catch (...)
 * ends without rethrowing. */
JU_HIDDEN void ju_release_carrier(_Unwind_Reason_Code reason, struct _Unwind_Exception *header);

/* NULL if the exception is not a carrier of this copy of the library. */
static inline ju_carrier *ju_carrier_of(struct _Unwind_Exception *native) {
    return native->exception_cleanup == ju_release_carrier ? (ju_carrier *)native : NULL;
}

#endif
