/* Attaching threads and fibres, and pushing and popping their transition records. */
#include "unwind/thread.h"

#include "arch/host.h"
#include "base/error.h"
#include "base/lock.h"
#include "base/memory.h"
#include "os/signal_stack.h"
#include "os/stop.h"

#include <string.h>

ju_thread_state *ju_all_threads;
atomic_uint ju_thread_key;

/* Holds the thread's own state, which is needed at its exit even if a fibre's is current then. */
static pthread_key_t own_thread_key;

static int32_t kernel_thread_id(void) {
    return (int32_t)ju_os_thread_id();
}

static void detach_at_exit(void *thread) {
    ju_detach_thread(thread);
}

void ju_forget_other_threads(void) {
    if (!JU_LOAD(ju_thread_key))
        return;
    const ju_thread_state *own = pthread_getspecific(own_thread_key);
    for (ju_thread_state *state = ju_all_threads; state; state = state->next) {
        JU_STORE(state->running_on, state == ju_this_thread() ? kernel_thread_id() : 0);
        state->owner = state == own ? kernel_thread_id() : 0;
        if (!state->is_fibre && state != own)
            state->thread.transitions = NULL;
    }
}

static bool create_thread_keys(void) {
    pthread_key_t key;
    if (pthread_key_create(&key, NULL))
        return false;
    if (pthread_key_create(&own_thread_key, detach_at_exit)) {
        pthread_key_delete(key);
        return false;
    }
    JU_RELEASE(ju_thread_key, (unsigned)key + 1);
    return true;
}

static ju_status attach_stack(const ju_thread_state *initial, ju_thread **thread) {
    ju_thread_state *state = ju_allocate(sizeof *state);
    if (!state)
        return ju_fail_memory();
    memcpy(state, initial, sizeof *state);
    ju_lock();
    bool has_keys = JU_LOAD(ju_thread_key) || create_thread_keys();
    if (has_keys) {
        state->next = ju_all_threads;
        if (state->next)
            state->next->previous = state;
        /* Another process may stop us at any instruction and read the list. */
        atomic_signal_fence(memory_order_release);
        ju_all_threads = state;
        *thread = &state->thread;
    }
    ju_unlock();
    if (has_keys)
        return JU_OK;
    ju_free(state, sizeof *state);
    return ju_fail(JU_ERR_SYSTEM, "the process has no pthread keys left");
}

ju_status ju_attach_fibre(const ju_runtime *runtime, void *user_data, void *stack,
                          size_t stack_size, ju_thread **thread) {
    if (!stack || !stack_size || !thread)
        return ju_fail(JU_ERR_ARGUMENT, "a fibre needs a stack, and a place for the result");
    ju_thread_state state = {.thread = {.user_data = user_data, .runtime = runtime},
                             .stack = {(uintptr_t)stack, (uint64_t)(uintptr_t)stack + stack_size},
                             .is_fibre = true};
    return attach_stack(&state, thread);
}

ju_status ju_attach_thread(const ju_runtime *runtime, void *user_data, ju_thread **thread) {
    if (JU_ACQUIRE(ju_thread_key) && pthread_getspecific(own_thread_key))
        return ju_fail(JU_ERR_BUSY, "this thread is attached already");
    ju_stack_bounds stack;
    int error = ju_find_own_stack(&stack);
    if (error)
        return ju_fail(JU_ERR_SYSTEM, "cannot find the thread's stack: %s", strerror(error));

    ju_thread *attached = NULL;
    ju_thread_state state = {.thread = {.user_data = user_data, .runtime = runtime},
                             .stack = stack,
                             .owner = kernel_thread_id()};
    ju_status status = attach_stack(&state, &attached);
    if (status)
        return status;
    ju_switch_thread(attached);
    if (pthread_setspecific(own_thread_key, attached) || ju_current_thread() != attached) {
        ju_detach_thread(attached);
        return ju_fail_memory();
    }
    ju_add_wanted_signal_stack();
    if (thread)
        *thread = attached;
    return JU_OK;
}

void ju_detach_thread(ju_thread *thread) {
    ju_thread_state *state = (ju_thread_state *)thread;
    if (!state)
        return;
    if (state == ju_this_thread())
        ju_switch_thread(NULL);
    if (state == pthread_getspecific(own_thread_key))
        pthread_setspecific(own_thread_key, NULL);
    ju_lock();
    *(state->previous ? &state->previous->next : &ju_all_threads) = state->next;
    if (state->next)
        state->next->previous = state->previous;
    ju_unlock();
    ju_free(state, sizeof *state);
}

ju_thread *ju_switch_thread(ju_thread *thread) {
    ju_thread_state *old = ju_this_thread();
    /* Reusing the old state's thread id saves a system call at each switch of fibres. */
    int32_t id = old ? JU_LOAD(old->running_on) : thread ? kernel_thread_id() : 0;
    if (old)
        JU_STORE(old->running_on, 0);
    if (thread)
        JU_STORE(((ju_thread_state *)thread)->running_on, id);
    if (old || thread)
        pthread_setspecific((pthread_key_t)(JU_LOAD(ju_thread_key) - 1), thread);
    return (ju_thread *)old;
}

ju_thread *ju_current_thread(void) {
    return (ju_thread *)ju_this_thread();
}

JU_ASM_TARGET void ju_push_transition_from(ju_thread *thread, ju_transition *record, unsigned kind,
                                           unsigned tag, const ju_registers *caller);
__asm__(JU_CAPTURING_ENTRY(ju_push_transition, ju_push_transition_from, 4));

void ju_push_transition_from(ju_thread *thread, ju_transition *record, unsigned kind, unsigned tag,
                             const ju_registers *caller) {
    record->previous = thread->transitions;
    record->kind = (uint16_t)kind;
    record->tag = (uint16_t)tag;
    record->pc = (uintptr_t)caller->pc;
    record->sp = (uintptr_t)caller->value[JU_HOST_SP];
    record->fp = (uintptr_t)caller->value[JU_HOST_FP];
    atomic_signal_fence(memory_order_release); /* a signal handler must see it whole */
    thread->transitions = record;
}

void ju_pop_transition(ju_thread *thread, ju_transition *record) {
    thread->transitions = record->previous;
}

/* The record's frame may have been dropped, which AddressSanitizer would report. */
JU_UNCHECKED_READS uint64_t ju_position_of_transition(const ju_thread_state *thread,
                                                      const ju_transition *record) {
    uintptr_t address = (uintptr_t)record;
    return ju_stack_holds(thread->stack, address)
               ? address
               : ju_transition_position(thread->stack, address, record->pc, record->sp);
}

/* An alternate signal stack may be an array in one of the thread's own frames, and so lie above
 * frames that are older than all on it. Addresses are then out of order with respect to our own
 * frame, and only then is the kernel asked. */
JU_UNCHECKED_READS void ju_pop_newer_transitions(ju_thread_state *thread, uint64_t limit) {
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    ju_stack_bounds signal_stack = {0};
    bool has_asked = false;
    for (ju_transition *record; (record = thread->thread.transitions);) {
        uint64_t position = ju_position_of_transition(thread, record);
        if (!has_asked && (limit < here || position < here)) {
            signal_stack = ju_find_signal_stack();
            has_asked = true;
        }
        bool is_on_signal_stack = ju_stack_holds(signal_stack, position);
        if (is_on_signal_stack == ju_stack_holds(signal_stack, limit)
                ? !ju_is_newer(thread->stack, position, limit)
                : !is_on_signal_stack)
            return;
        thread->thread.transitions = record->previous;
    }
}
