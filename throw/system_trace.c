/* _Unwind_Backtrace, on our walker. */
#include "throw/system_trace.h"

#include "elf/module.h"
#include "throw/native.h"
#include "unwind/backtrace.h"
#include "unwind/fast_step.h"

/* A profiler passes the same few callbacks all the time, and finding which accessors one is bound
 * to takes a search of the relocations. So those that use ours are remembered, by a hash that
 * includes their module's identity. */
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

static void catch_up(ju_context *context) {
    for (; context->frames_behind; context->frames_behind--)
        ju_walk_step(context->walk);
}

/* Few callbacks ask for more than the pc, so this follows only pc, sp and fp, and leaves the walk
 * behind until it is needed. It stops before a frame that needs the walk, or with the outcome of
 * the whole backtrace. */
static JU_UNCHECKED_READS __attribute__((no_sanitize("undefined"))) _Unwind_Reason_Code
visit_plain_frames(_Unwind_Trace_Fn visit, void *argument, ju_context *context, size_t *count) {
    ju_plain_steps steps = ju_begin_plain_steps(&context->walk->loaded_modules);
    ju_fast_frame frame = ju_fast_frame_of(context->walk);
    for (;;) {
        context->ip = frame.pc;
        context->cfa = frame.sp;
        context->is_described = false;
        if (JU_UNLIKELY(!ju_plain_step(&steps, &frame)) && !steps.outermost_cfa)
            break;
        if (visit((struct _Unwind_Context *)context, argument) != _URC_NO_REASON)
            return _URC_FATAL_PHASE1_ERROR;
        if (JU_UNLIKELY(steps.outermost_cfa))
            return visit(ju_move_context_past_end(context, steps.outermost_cfa), argument) ==
                           _URC_NO_REASON
                       ? _URC_END_OF_STACK
                       : _URC_FATAL_PHASE1_ERROR;
        context->frames_behind++;
        ++*count;
    }
    catch_up(context);
    return _URC_NO_REASON;
}

JU_UNCHECKED_READS __attribute__((no_sanitize("undefined"))) _Unwind_Reason_Code
ju_accel_trace(_Unwind_Trace_Fn visit, void *argument, const ju_registers *caller,
               ju_second_opinion *real_knows, size_t *visited) {
    *visited = 0;
    if (JU_UNLIKELY(!callback_reads_our_contexts((uintptr_t)visit)))
        return JU_PASS_ON;
    ju_walk walk;
    ju_context context;
    ju_walk_back_at(&walk, caller, caller->pc, caller->value[JU_HOST_SP], false);
    for (ju_status status = JU_OK; status == JU_OK; ++*visited) {
        if (walk.pc_is_return && ju_set_has(&walk.known, JU_HOST_FP) &&
            ju_walk_sp(&walk) != walk.ruled_sp) {
            ju_open_context(&context, &walk);
            _Unwind_Reason_Code code = visit_plain_frames(visit, argument, &context, visited);
            if (JU_LIKELY(code != _URC_NO_REASON))
                return code;
        }
        if (walk.status && real_knows(ju_walk_instruction(&walk), walk.status))
            return JU_PASS_ON;
        if (visit(ju_open_context(&context, &walk), argument) != _URC_NO_REASON)
            return _URC_FATAL_PHASE1_ERROR;
        if ((status = ju_walk_step(&walk)) == JU_END && walk.cfa &&
            visit(ju_move_context_past_end(&context, (uintptr_t)walk.cfa), argument) !=
                _URC_NO_REASON)
            return _URC_FATAL_PHASE1_ERROR;
    }
    return _URC_END_OF_STACK;
}

size_t ju_accel_backtrace(void **pcs, size_t max, const ju_registers *caller, ju_status *reason) {
    return ju_backtrace_by_rules(pcs, max, caller, reason);
}

void ju_accel_describe(ju_context *context) {
    ju_handler_data handlers;
    catch_up(context);
    ju_find_handler_data(context->walk, &handlers);
    ju_describe_context(context, &handlers);
}

uintptr_t ju_accel_register(ju_context *context, int reg) {
    catch_up(context);
    const ju_walk *walk = context->walk;
    if (reg == JU_HOST_CPU.return_column)
        return context->ip;
    bool has_value =
        ju_set_has(&walk->known, (ju_reg)reg) || ju_set_has(&walk->assumed, (ju_reg)reg);
    return has_value ? (uintptr_t)walk->registers.value[reg] : 0;
}
