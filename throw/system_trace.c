/* _Unwind_Backtrace, on our walker. */
#include "throw/system_trace.h"

#include "elf/module.h"
#include "throw/native.h"
#include "unwind/backtrace.h"
#include "unwind/fast_step.h"

/* A profiler passes the same few callbacks all the time, and finding a binding takes a search of
 * the relocations. So the good ones are remembered, by a hash with their module's identity. */
static bool callback_reads_our_contexts(uintptr_t callback) {
    enum { REMEMBERED_CALLBACKS = 16 };
    static _Atomic uint64_t good_keys[REMEMBERED_CALLBACKS];
    _Atomic uint64_t *slot = &good_keys[callback / 16 % REMEMBERED_CALLBACKS];
    if (JU_LIKELY(JU_LOAD(*slot) == callback))
        return true;
    uintptr_t start;
    uintptr_t end;
    uint64_t identity = ju_identity_of_module_at(callback, &start, &end);
    if (identity && JU_LOAD(*slot) == callback + identity)
        return true;
    ju_module module;
    if (ju_accessor_binding(callback) != JU_BOUND_TO_US || ju_find_module(callback, &module))
        return false;
    if (module.is_permanent || identity)
        JU_STORE(*slot, module.is_permanent ? callback : callback + identity);
    return true;
}

JU_UNCHECKED_READS __attribute__((no_sanitize("undefined"))) _Unwind_Reason_Code
ju_accel_trace(_Unwind_Trace_Fn visit, void *argument, const ju_registers *caller,
               ju_second_opinion *real_knows, size_t *visited) {
    ju_walk walk;
    ju_context context;
    ju_walk_back_at(&walk, caller, caller->pc, caller->value[JU_HOST_SP], false);
    bool can_visit = callback_reads_our_contexts((uintptr_t)visit);
    size_t count = 0;
    for (ju_status status = JU_OK; status == JU_OK; count++) {
        if (JU_UNLIKELY(!can_visit ||
                        (walk.status && real_knows(ju_walk_instruction(&walk), walk.status)))) {
            *visited = count;
            return JU_PASS_ON;
        }
        if (visit(ju_open_context(&context, &walk), argument) != _URC_NO_REASON)
            return _URC_FATAL_PHASE1_ERROR;
        if (JU_LIKELY(ju_leave_fast(&walk)))
            ju_arrive_inline(&walk, true);
        else if ((status = ju_step_slowly(&walk)) == JU_END && walk.cfa &&
                 visit(ju_open_context_past_end(&context, &walk), argument) != _URC_NO_REASON)
            return _URC_FATAL_PHASE1_ERROR;
    }
    return _URC_END_OF_STACK;
}

size_t ju_accel_backtrace(void **pcs, size_t max, const ju_registers *caller, ju_status *reason) {
    return ju_backtrace_by_rules(pcs, max, caller, reason);
}

void ju_accel_describe(ju_context *context) {
    ju_handler_data handlers;
    ju_find_handler_data(context->walk, &handlers);
    ju_describe_context(context, &handlers);
}

uintptr_t ju_accel_register(const ju_context *context, int reg) {
    const ju_walk *walk = context->walk;
    if (reg == JU_HOST_CPU.return_column)
        return context->ip;
    bool has_value =
        ju_set_has(&walk->known, (ju_reg)reg) || ju_set_has(&walk->assumed, (ju_reg)reg);
    return has_value ? (uintptr_t)walk->registers.value[reg] : 0;
}
