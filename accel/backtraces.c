/* The backtrace functions of libgcc, glibc and nongnu libunwind, implemented with our walker. If it
 * stops at a frame that the real unwinder can unwind, the real one continues from there, so our
 * backtrace is never the shorter. */
#include "accel/real.h"
#include "arch/host.h"
#include "throw/native.h"
#include "throw/system_trace.h"

int backtrace(void **pcs, int max);
int unw_backtrace(void **pcs, int max);

JU_ASM_TARGET _Unwind_Reason_Code ju_trace_from(_Unwind_Trace_Fn visit, void *argument,
                                                const ju_registers *caller);
JU_ASM_TARGET int ju_libc_backtrace_from(void **pcs, int max, const ju_registers *caller);
JU_ASM_TARGET int ju_nongnu_backtrace_from(void **pcs, int max, const ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(_Unwind_Backtrace, ju_trace_from, 2));
__asm__(JU_CAPTURING_ENTRY(backtrace, ju_libc_backtrace_from, 2));
__asm__(JU_CAPTURING_ENTRY(unw_backtrace, ju_nongnu_backtrace_from, 2));

/* Returns whether libgcc can unwind a frame at which our walk failed. Only libgcc knows the tables
 * that the core refused and, if libc lacks _dl_find_object, a module that has just been loaded. On
 * ppc64le libgcc needs no rules, because it follows the back chain. */
static bool real_unwinder_knows(uintptr_t instruction, ju_status reason) {
    if (reason != JU_ERR_NO_UNWIND_INFO && reason != JU_ERR_UNKNOWN_MODULE &&
        reason != JU_ERR_UNSUPPORTED)
        return false;
    if (reason == JU_ERR_UNKNOWN_MODULE)
        ju_refresh_modules();
    if (ju_host_arch() == JU_ARCH_PPC64LE)
        return true;
    ju_fde_finder *find =
        ju_real_finder(reason == JU_ERR_UNKNOWN_MODULE ? JU_OR_LOAD : JU_IF_KNOWN);
    return find && find(ju_pointer(instruction), &(ju_fde_bases){0});
}

/* The real unwinder's walk starts inside this library. This hides its frames from `visit` up to the
 * first one that our own walk has not already reported. */
typedef struct continued_trace {
    _Unwind_Trace_Fn visit;
    void *argument;
    uintptr_t first_ip;
    size_t frames_to_skip; /* counted from the first frame whose address is `first_ip` */
    bool has_met_first;
} continued_trace;

static _Unwind_Reason_Code visit_unless_skipped(struct _Unwind_Context *context, void *argument) {
    continued_trace *trace = argument;
    trace->has_met_first = trace->has_met_first || _Unwind_GetIP(context) == trace->first_ip;
    if (!trace->has_met_first)
        return _URC_NO_REASON;
    if (!trace->frames_to_skip)
        return trace->visit(context, trace->argument);
    trace->frames_to_skip--;
    return _URC_NO_REASON;
}

static _Unwind_Reason_Code trace_by_real_unwinder(_Unwind_Trace_Fn visit, void *argument,
                                                  const ju_registers *caller, size_t visited) {
    continued_trace trace = {visit, argument, (uintptr_t)caller->pc, visited, false};
    return JU_REAL(_Unwind_Backtrace)(visit_unless_skipped, &trace);
}

_Unwind_Reason_Code ju_trace_from(_Unwind_Trace_Fn visit, void *argument,
                                  const ju_registers *caller) {
    size_t visited = 0;
    _Unwind_Reason_Code code =
        ju_has_capability(JU_ACCELERATOR_UNWINDS)
            ? ju_accel_trace(visit, argument, caller, real_unwinder_knows, &visited)
            : JU_PASS_ON;
    return code == JU_PASS_ON ? trace_by_real_unwinder(visit, argument, caller, visited) : code;
}

typedef struct pc_array {
    void **pcs;
    size_t count;
    size_t max;
} pc_array;

static _Unwind_Reason_Code store_pc(struct _Unwind_Context *context, void *argument) {
    pc_array *array = argument;
    void *pc = ju_pointer(_Unwind_GetIP(context));
    if (pc)
        array->pcs[array->count++] = pc;
    return pc && array->count < array->max ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Stores the longer of our backtrace, which has `count` frames, and that of `real`, which follows
 * frame pointers where it has no rules. The frames of `real` and of this library are left out. */
static int longer_backtrace(__typeof__(backtrace) *real, void **pcs, int max, int count,
                            const ju_registers *caller) {
    if (!real)
        return count;
    int real_count = real(pcs, max);
    int first = 0;
    while (first < real_count && pcs[first] != ju_pointer(caller->pc))
        first++;
    if (real_count - first <= count)
        return (int)ju_accel_backtrace(pcs, (size_t)max, caller, &(ju_status){JU_OK});
    memmove((void *)pcs, (const void *)(pcs + first), (size_t)(real_count - first) * sizeof *pcs);
    return real_count - first;
}

/* glibc follows frame pointers on i386, and the back chain on ppc64le. */
int ju_libc_backtrace_from(void **pcs, int max, const ju_registers *caller) {
    ju_status reason;
    pc_array array = {pcs, 0, max > 0 ? (size_t)max : 0};
    array.count = ju_accel_backtrace(pcs, array.max, caller, &reason);
    if (JU_LIKELY(reason <= JU_END))
        return (int)array.count;
    if (ju_host_arch() == JU_ARCH_I386 || ju_host_arch() == JU_ARCH_PPC64LE)
        return longer_backtrace(JU_REAL_IN("libc.so", backtrace, JU_IF_LOADED), pcs, max,
                                (int)array.count, caller);
    if (real_unwinder_knows((uintptr_t)pcs[array.count - 1] - 1, reason))
        trace_by_real_unwinder(store_pc, &array, caller, array.count);
    return (int)array.count;
}

int ju_nongnu_backtrace_from(void **pcs, int max, const ju_registers *caller) {
    ju_status reason;
    int count = (int)ju_accel_backtrace(pcs, max > 0 ? (size_t)max : 0, caller, &reason);
    if (JU_LIKELY(reason <= JU_END))
        return count;
    return longer_backtrace(JU_REAL_IN("libunwind", unw_backtrace, JU_IF_LOADED), pcs, max, count,
                            caller);
}
