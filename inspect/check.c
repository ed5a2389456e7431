/* Implements ju_check_rules, which single-steps generated code (os/self_trace.h). Before each
 * instruction, one step of a cursor must lead to the caller that was seen to make the call
 * (check_calls.h). */
#include "jitunwind/check.h"

#include "arch/host.h"
#include "base/error.h"
#include "base/memory.h"
#include "inspect/check_calls.h"
#include "jitunwind/walk.h"
#include "os/self_trace.h"

#include <inttypes.h>
#include <setjmp.h>
#include <string.h>

/* What the rules got wrong. */
typedef struct rule_mismatch {
    const char *what; /* "pc", "sp" or a register's name; NULL if nothing */
    uint64_t expected;
    uint64_t found;
} rule_mismatch;

typedef struct rule_check {
    uintptr_t entry;
    bool has_entered;
    jmp_buf exit;
    ju_check_report report;
    ju_status status;
    ju_status step_status;
    rule_mismatch mismatch;
    char name[96]; /* of the wrong function, or of the one that reached unregistered code */
    ju_call_stack stack;
} rule_check;

static _Atomic(rule_check *) running_check;

/* Gives each callee-saved register a value of its own, or a rule that names the wrong slot could
 * pass. The frame pointer is kept, for walks that go on into our callers. */
static void make_registers_distinct(void *context) {
    ju_register_set saved = JU_HOST_CPU.callee_saved;
    for (ju_reg reg; ju_set_take(&saved, &reg);)
        if (reg != JU_HOST_CPU.fp)
            *ju_traced_register(context, reg) = 0x5a5a5a00U + reg;
}

static rule_mismatch compare_with_call(const ju_cursor *caller, const ju_watched_call *call,
                                       bool compares_sp) {
    ju_frame frame;
    ju_get_frame(caller, &frame);
    if (compares_sp && frame.sp != call->sp)
        return (rule_mismatch){"sp", call->sp, frame.sp};
    if (frame.pc != call->pc)
        return (rule_mismatch){"pc", call->pc, frame.pc};
    ju_register_set saved = JU_HOST_CPU.callee_saved;
    size_t i = 0;
    for (ju_reg reg; ju_set_take(&saved, &reg); i++) {
        uint64_t value;
        if (ju_get_register(caller, reg, &value) == JU_OK && value != call->saved[i])
            return (rule_mismatch){JU_HOST_CPU.register_names[reg], call->saved[i], value};
    }
    return (rule_mismatch){0};
}

static bool next_step_matches(const ju_cursor *cursor, const ju_watched_call *call) {
    ju_cursor next = *cursor;
    return ju_step(&next) == JU_OK && !compare_with_call(&next, call, true).what;
}

/* Two conventions are right although the first step does not match the call. Where callees pop
 * their arguments, the caller's rules may count on the sp that it will have after the return. And
 * a function may be called by a jump, with its return address in a register or pushed by hand. In
 * both, the step after it must match. */
static bool leads_to_call(const ju_cursor *caller, const ju_watched_call *call,
                          ju_function_id function) {
    if (!compare_with_call(caller, call, true).what)
        return true;
    ju_frame frame;
    ju_get_frame(caller, &frame);
    if (!frame.function || !call->pc)
        return false;
    if (!compare_with_call(caller, call, false).what)
        return next_step_matches(caller, call - 1);
    return frame.function == call->function && frame.function != function &&
           next_step_matches(caller, call);
}

/* Once sp has risen past a return address, that call may or may not be over, so the rules may lead
 * to it or to an older one. */
static bool rules_are_right(rule_check *check, void *context, ju_function_id function) {
    ju_call_stack *stack = &check->stack;
    size_t oldest = ju_innermost_call_above(stack, stack->last_sp);
    ju_cursor caller;
    ju_cursor_init_context(&caller, context);
    /* A walk that went on from a transition record would hide wrong rules. */
    ju_cursor_set_thread(&caller, NULL);
    check->step_status = ju_step(&caller);
    /* The function has only a name, or its caller was not seen. */
    if (check->step_status == JU_ERR_NO_UNWIND_INFO || !stack->calls[stack->depth - 1].pc) {
        stack->depth = oldest ? oldest + 1 : stack->depth;
        return true;
    }
    check->report.instructions++;
    if (check->step_status)
        return false;
    for (size_t depth = stack->depth; depth > oldest; depth--) {
        if (leads_to_call(&caller, &stack->calls[depth - 1], function)) {
            stack->depth = depth;
            return true;
        }
    }
    check->mismatch = compare_with_call(&caller, &stack->calls[stack->depth - 1], true);
    return false;
}

/* A signal handler is about to return, perhaps to code that was running at full speed. */
static void keep_tracing_after_signal(void *context) {
    ju_cursor cursor;
    ju_frame frame;
    uint64_t saved_sp;
    ju_cursor_init_context(&cursor, context);
    ju_cursor_set_thread(&cursor, NULL);
    ju_get_frame(&cursor, &frame);
    if (frame.kind == JU_FRAME_SIGNAL && ju_step(&cursor) == JU_OK &&
        ju_get_register_location(&cursor, JU_HOST_CPU.sp, &saved_sp) == JU_OK)
        ju_trace_from(ju_pointer(saved_sp - ju_context_offset(&JU_HOST_CPU, JU_HOST_CPU.sp)));
}

static ju_trace_request fail_check(rule_check *check, ju_status status, uintptr_t pc) {
    check->status = status;
    check->report.pc = pc;
    return JU_TRACE_STOP;
}

static ju_trace_request check_instruction(void *context, bool has_skipped) {
    rule_check *check = JU_LOAD(running_check);
    uintptr_t pc = *ju_traced_word(context, JU_HOST_CPU.context_pc);
    if (!check->has_entered) {
        if (pc != check->entry)
            return JU_TRACE_STEP;
        check->has_entered = true;
        make_registers_distinct(context);
    }
    ju_function function;
    bool is_registered = ju_lookup((ju_pc){pc, false}, &function);
    if (!is_registered && ju_trace_is_generated(pc)) {
        if (!has_skipped && ju_lookup((ju_pc){check->stack.last_pc, false}, &function))
            ju_copy_name(&function, check->name, sizeof check->name);
        return fail_check(check, JU_ERR_NO_UNWIND_INFO, pc);
    }
    if (!ju_watch_instruction(&check->stack, context, is_registered ? &function : NULL,
                              has_skipped))
        return fail_check(check, JU_ERR_LIMIT, pc);
    if (!is_registered) {
        keep_tracing_after_signal(context);
        return JU_TRACE_MAY_SKIP;
    }
    if (rules_are_right(check, context, function.id))
        return JU_TRACE_STEP;
    check->report.function = function.id;
    check->report.offset = function.offset;
    ju_copy_name(&function, check->name, sizeof check->name);
    return fail_check(check, JU_ERR_MALFORMED, pc);
}

static bool holds_registered_code(uintptr_t start, uintptr_t end) {
    ju_function function;
    return ju_lookup_next(start, &function) && function.start < end;
}

static ju_status explain_check(const rule_check *check) {
    if (check->status == JU_OK)
        return JU_OK;
    if (check->status == JU_ERR_LIMIT)
        return ju_fail(JU_ERR_LIMIT, "calls are nested more than %d deep",
                       JU_MOST_WATCHED_CALLS - 1);
    if (check->status == JU_ERR_NO_UNWIND_INFO)
        return ju_fail(check->status,
                       "generated code ran at %#" PRIxPTR ", which is not registered%s%s%s",
                       check->report.pc, *check->name ? "; it was reached from \"" : "",
                       check->name, *check->name ? "\"" : "");
    if (check->step_status)
        return ju_fail(JU_ERR_MALFORMED, "\"%s\" at offset %zu: the rules lead to no caller: %s",
                       check->name, check->report.offset, ju_status_text(check->step_status));
    return ju_fail(JU_ERR_MALFORMED,
                   "\"%s\" at offset %zu: the rules make the caller's %s %#" PRIx64
                   ", but it is %#" PRIx64,
                   check->name, check->report.offset, check->mismatch.what, check->mismatch.found,
                   check->mismatch.expected);
}

/* `run` returns with the registers that make_registers_distinct gave it. These two functions rely
 * on no register from before that, and longjmp brings the real ones back. */
static JU_NOINLINE _Noreturn void leave_checked_run(void) {
    longjmp(JU_ACQUIRE(running_check)->exit, 1);
}

static JU_NOINLINE _Noreturn void enter_checked_run(void (*run)(void *), void *argument) {
    run(argument);
    leave_checked_run();
}

static JU_NOINLINE ju_status trace_checked_run(rule_check *check, void (*run)(void *),
                                               void *argument) {
    static const ju_trace_client client = {check_instruction, holds_registered_code};
    if (!setjmp(check->exit)) {
        ju_status status = ju_start_trace(&client);
        if (status)
            return status;
        enter_checked_run(run, argument);
    }
    ju_end_trace();
    return explain_check(check);
}

__attribute__((weak)) void __tsan_acquire(void *address);

ju_status ju_check_rules(void (*run)(void *), void *argument, ju_check_report *report) {
    if (report)
        *report = (ju_check_report){0};
    if (!JU_HOST_CPU.single_step.flag)
        return ju_fail(JU_ERR_UNSUPPORTED, "a program on %s cannot single-step itself",
                       JU_HOST_CPU.name);
    /* ThreadSanitizer's runtime comes between the kernel and every signal handler, and makes system
     * calls there. */
    if (__tsan_acquire)
        return ju_fail(JU_ERR_UNSUPPORTED,
                       "a program under ThreadSanitizer cannot single-step itself");
    rule_check *check = ju_allocate(sizeof *check);
    if (!check)
        return ju_fail_memory();
    memset(check, 0, offsetof(rule_check, stack));
    ju_begin_call_stack(&check->stack);
    check->entry = (uintptr_t)run;
    rule_check *none = NULL;
    ju_status status = JU_ERR_BUSY;
    if (atomic_compare_exchange_strong(&running_check, &none, check)) {
        status = trace_checked_run(check, run, argument);
        JU_RELEASE(running_check, NULL);
        if (report)
            *report = check->report;
    } else {
        ju_fail(status, "another check is running");
    }
    ju_free(check, sizeof *check);
    return status;
}
