/* The calls that read and write an _Unwind_Context. They are also given libgcc's contexts: glibc
 * unwinds with libgcc_s itself for pthread_exit, and a -static-libgcc module with its own copy. */
#include "accel/real.h"
#include "throw/system_trace.h"

/* libgcc up to version 12 learns the sizes of registers during its first walk, and aborts if a
 * register is accessed before that. If libgcc came from dlopen, it may have been unloaded and
 * loaded again since our last call, so the walk is repeated each time. */
static void prime_real_unwinder(void) {
    static ju_next_function backtrace = {.name = "_Unwind_Backtrace", .library = "libgcc_s"};
    static atomic_bool is_primed_for_good;
    if (JU_ACQUIRE(is_primed_for_good))
        return;
    ju_prime_unwinder((__typeof__(_Unwind_Backtrace) *)ju_real_function(&backtrace, JU_OR_LOAD));
    JU_RELEASE(is_primed_for_good, JU_LOAD(backtrace.place_key) == JU_STAYS_LOADED);
}

JU_API _Unwind_Word _Unwind_GetGR(struct _Unwind_Context *context, int reg) {
    ju_context *own = ju_own_context(context);
    if (own)
        return ju_accel_register(own, reg);
    prime_real_unwinder();
    return JU_REAL(_Unwind_GetGR)(context, reg);
}

JU_API void _Unwind_SetGR(struct _Unwind_Context *context, int reg, _Unwind_Word value) {
    ju_context *own = ju_own_context(context);
    if (JU_UNLIKELY(!own)) {
        prime_real_unwinder();
        JU_REAL(_Unwind_SetGR)(context, reg, value);
    } else if ((size_t)reg < JU_COUNT(own->walk->registers.value)) {
        own->walk->registers.value[reg] = value;
    }
}

JU_API _Unwind_Ptr _Unwind_GetIP(struct _Unwind_Context *context) {
    const ju_context *own = ju_own_context(context);
    return JU_LIKELY(own) ? own->ip : JU_REAL(_Unwind_GetIP)(context);
}

JU_API _Unwind_Ptr _Unwind_GetIPInfo(struct _Unwind_Context *context, int *is_exact) {
    const ju_context *own = ju_own_context(context);
    if (JU_UNLIKELY(!own))
        return JU_REAL(_Unwind_GetIPInfo)(context, is_exact);
    *is_exact = own->ip_is_exact;
    return own->ip;
}

JU_API void _Unwind_SetIP(struct _Unwind_Context *context, _Unwind_Ptr ip) {
    ju_context *own = ju_own_context(context);
    if (JU_LIKELY(own))
        own->ip = ip;
    else
        JU_REAL(_Unwind_SetIP)(context, ip);
}

JU_API _Unwind_Word _Unwind_GetCFA(struct _Unwind_Context *context) {
    const ju_context *own = ju_own_context(context);
    return JU_LIKELY(own) ? own->cfa : JU_REAL(_Unwind_GetCFA)(context);
}

static const ju_context *described_context(struct _Unwind_Context *context) {
    ju_context *own = ju_own_context(context);
    if (own && !own->is_described)
        ju_accel_describe(own);
    return own;
}

JU_API void *_Unwind_GetLanguageSpecificData(struct _Unwind_Context *context) {
    const ju_context *own = described_context(context);
    return JU_LIKELY(own) ? ju_pointer(own->lsda)
                          : JU_REAL(_Unwind_GetLanguageSpecificData)(context);
}

JU_API _Unwind_Ptr _Unwind_GetRegionStart(struct _Unwind_Context *context) {
    const ju_context *own = described_context(context);
    return JU_LIKELY(own) ? own->code_start : JU_REAL(_Unwind_GetRegionStart)(context);
}

/* Our contexts need neither base. Our decoder refuses tables whose pointers are relative to them,
 * and libgcc unwinds those frames. */
JU_API _Unwind_Ptr _Unwind_GetDataRelBase(struct _Unwind_Context *context) {
    return ju_own_context(context) ? 0 : JU_REAL(_Unwind_GetDataRelBase)(context);
}

JU_API _Unwind_Ptr _Unwind_GetTextRelBase(struct _Unwind_Context *context) {
    return ju_own_context(context) ? 0 : JU_REAL(_Unwind_GetTextRelBase)(context);
}
