/* What the library keeps behind a ju_thread. */
#ifndef JU_UNWIND_THREAD_H
#define JU_UNWIND_THREAD_H

#include "base/compiler.h"
#include "jitunwind/runtime.h"

#include <pthread.h>

/* Zero if not known. */
typedef struct ju_stack_bounds {
    uint64_t low;
    uint64_t high;
} ju_stack_bounds;

static inline bool ju_stack_holds(ju_stack_bounds stack, uint64_t address) {
    return address - stack.low < stack.high - stack.low;
}

/* Whether stack address `a` belongs to a newer frame than `b`. Addresses are compared only within
 * one stack: any other, such as the alternate signal stack, is newer than the thread's own. */
static inline bool ju_is_newer(ju_stack_bounds stack, uint64_t a, uint64_t b) {
    stack.high += stack.high != 0; /* the very top can be the oldest frame's CFA */
    bool a_inside = ju_stack_holds(stack, a);
    return a_inside == ju_stack_holds(stack, b) ? a < b : !a_inside;
}

/* A running finally that an abort is waiting for. */
typedef struct ju_guard {
    uintptr_t cfa; /* of its frame; 0 if there is no guard */
    uint32_t start;
    uint32_t end;
} ju_guard;

typedef struct ju_thread_state {
    ju_thread thread;
    struct ju_thread_state *next; /* under the lock, from ju_all_threads */
    struct ju_thread_state *previous;
    ju_stack_bounds stack;
    _Atomic int32_t running_on; /* the kernel's id of the thread on which it is current, or 0 */
    bool is_fibre;
    uintptr_t abort_threshold;
    ju_guard guard;
    int32_t owner; /* the id of the thread that attached itself; 0 for a fibre */
} ju_thread_state;

extern JU_HIDDEN ju_thread_state *ju_all_threads;

/* The key plus one, or 0 until a thread is attached. Unlike thread-local storage in a library that
 * was loaded with dlopen, reading a key never allocates. */
extern JU_HIDDEN atomic_uint ju_thread_key;

static inline ju_thread_state *ju_this_thread(void) {
    unsigned key = JU_ACQUIRE(ju_thread_key);
    return key ? pthread_getspecific((pthread_key_t)(key - 1)) : NULL;
}

/* Pops the records that are newer than stack address `limit`. `thread` may be NULL. */
static inline void ju_cut_transitions(ju_thread_state *thread, uint64_t limit) {
    while (thread && thread->thread.transitions &&
           ju_is_newer(thread->stack, (uintptr_t)thread->thread.transitions, limit))
        thread->thread.transitions = thread->thread.transitions->previous;
}

#endif
