/* Follows calls and returns from one traced instruction to the next: see check_calls.h. */
#include "inspect/check_calls.h"

#include "arch/host.h"
#include "os/self_trace.h"

#include <string.h>

static JU_UNCHECKED_READS uintptr_t watched_stack_word(uintptr_t address) {
    return *(const uintptr_t *)ju_pointer(address);
}

static ju_watched_call *innermost_call(ju_call_stack *stack) {
    return &stack->calls[stack->depth - 1];
}

void ju_begin_call_stack(ju_call_stack *stack) {
    memset(stack, 0, offsetof(ju_call_stack, calls));
    stack->calls[stack->depth++] = (ju_watched_call){.sp = UINTPTR_MAX, .has_unseen_callees = true};
}

size_t ju_innermost_call_above(const ju_call_stack *stack, uintptr_t sp) {
    size_t index = stack->depth - 1;
    while (index && stack->calls[index].sp <= sp)
        index--;
    return index;
}

static bool push_call(ju_call_stack *stack, void *context, uintptr_t return_address, uintptr_t sp) {
    if (stack->depth == JU_MOST_WATCHED_CALLS)
        return false;
    ju_watched_call *call = &stack->calls[stack->depth++];
    *call = (ju_watched_call){.pc = return_address, .sp = sp + sizeof sp};
    ju_register_set saved = JU_HOST_CPU.callee_saved;
    size_t i = 0;
    for (ju_reg reg; ju_set_take(&saved, &reg);)
        call->saved[i++] = *ju_traced_register(context, reg);
    return true;
}

/* A call pushes the address after itself and goes elsewhere, which no plain push does. */
static bool has_just_called(const ju_call_stack *stack, uintptr_t pc, uintptr_t sp) {
    if (sp != stack->last_sp - sizeof sp)
        return false;
    uintptr_t length = watched_stack_word(sp) - stack->last_pc;
    return length - 1 < JU_LONGEST_X86_INSTRUCTION && pc - stack->last_pc - 1 >= length;
}

/* Calls between native functions may have ended unseen. Those that generated code made or ran in
 * are kept, since it may continue. */
static void forget_native_calls(ju_call_stack *stack) {
    for (const ju_watched_call *call = innermost_call(stack);
         !call->has_unseen_callees && !call->function && !call[-1].function; call--)
        stack->depth--;
    innermost_call(stack)->has_unseen_callees = true;
}

/* Drops the native calls that have returned. One whose callees were not traced stays, because sp
 * may now be on another stack, such as a signal handler's. */
static void leave_native_calls(ju_call_stack *stack, uintptr_t sp) {
    while (!innermost_call(stack)->has_unseen_callees && sp >= innermost_call(stack)->sp)
        stack->depth--;
}

/* Native code has called generated code, so whatever was at or below the new return address has
 * been left, by longjmp or an exception. */
static bool enter_from_native(ju_call_stack *stack, void *context, uintptr_t return_address,
                              uintptr_t sp) {
    size_t caller = ju_innermost_call_above(stack, sp + sizeof sp);
    while (stack->depth - 1 > caller) {
        bool has_unseen_callees = stack->calls[--stack->depth].has_unseen_callees;
        innermost_call(stack)->has_unseen_callees |= has_unseen_callees;
    }
    return push_call(stack, context, return_address, sp);
}

/* Tells a new call from a landing pad or a longjmp in `frame`, where the word at sp may happen to
 * be an old return address. */
static bool looks_newly_called(const ju_watched_call *frame, const ju_function *function,
                               uintptr_t sp) {
    if (!ju_trace_knows_code(watched_stack_word(sp)))
        return false;
    uintptr_t return_slot = frame->sp - sizeof sp;
    return !frame->function || !frame->pc || !function->offset || sp < frame->latest_sp ||
           sp == return_slot || watched_stack_word(return_slot) != frame->pc;
}

/* Generated code has been reached from native code, and no call was seen to do it. */
static bool arrive_unseen(ju_call_stack *stack, void *context, const ju_function *function,
                          uintptr_t pc, uintptr_t sp) {
    size_t index = ju_innermost_call_above(stack, sp);
    ju_watched_call *frame = &stack->calls[index];
    bool has_returned = index + 1 < stack->depth && frame[1].pc == pc;
    if (!has_returned && looks_newly_called(frame, function, sp))
        return enter_from_native(stack, context, watched_stack_word(sp), sp);
    if (!frame->function)
        return enter_from_native(stack, context, 0, sp);
    frame->has_unseen_callees = false;
    stack->depth = index + 1;
    return true;
}

static bool follow_instruction(ju_call_stack *stack, void *context, const ju_function *function,
                               uintptr_t pc, uintptr_t sp, bool has_skipped) {
    bool enters_generated_code = function && !stack->was_in_registered_code;
    if (!has_skipped && has_just_called(stack, pc, sp))
        return (enters_generated_code ? enter_from_native : push_call)(stack, context,
                                                                       watched_stack_word(sp), sp);
    const ju_watched_call *call = innermost_call(stack);
    /* A function that calls itself can also reach its own return address without returning. */
    bool has_returned =
        !has_skipped && !call->has_unseen_callees && pc == call->pc &&
        (sp >= call->sp || (sp > stack->last_sp && watched_stack_word(stack->last_sp) == pc));
    if (has_returned) {
        stack->depth--;
    } else if (!function || enters_generated_code) {
        leave_native_calls(stack, sp);
        if (function && innermost_call(stack)->has_unseen_callees)
            return arrive_unseen(stack, context, function, pc, sp);
    }
    return true;
}

bool ju_watch_instruction(ju_call_stack *stack, void *ucontext, const ju_function *function,
                          bool has_skipped) {
    uintptr_t pc = *ju_traced_word(ucontext, JU_HOST_CPU.context_pc);
    uintptr_t sp = *ju_traced_register(ucontext, JU_HOST_CPU.sp);
    if (has_skipped) {
        forget_native_calls(stack);
        stack->was_in_registered_code = false;
    }
    if (!follow_instruction(stack, ucontext, function, pc, sp, has_skipped))
        return false;
    stack->last_pc = pc;
    stack->last_sp = sp;
    stack->was_in_registered_code = function != NULL;
    if (function) {
        ju_watched_call *call = innermost_call(stack);
        call->function = call->function ? call->function : function->id;
        call->latest_sp = sp;
    }
    return true;
}
