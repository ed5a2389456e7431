/* What the library keeps behind a ju_thread. */
#ifndef JU_UNWIND_THREAD_H
#define JU_UNWIND_THREAD_H

#include "jitunwind/runtime.h"
#include "os/stack.h"

#include <pthread.h>

/* Whether stack address `a` belongs to a newer frame than `b`. Addresses are compared only within
 * one stack: any other, such as the alternate signal stack, is newer than the thread's own. */
static inline bool ju_is_newer(ju_stack_bounds stack, uint64_t a, uint64_t b) {
    stack.high += stack.high != 0; /* the very top can be the oldest frame's CFA */
    bool a_inside = ju_stack_holds(stack, a);
    return a_inside == ju_stack_holds(stack, b) ? a < b : !a_inside;
}

/* The stack address by which a transition record is ordered among frames. That is its own address,
 * unless it is not in the frame that pushed it: AddressSanitizer keeps local variables elsewhere.
 * `pc` and `sp` are the record's. */
static inline uint64_t ju_transition_position(ju_stack_bounds stack, uint64_t address, uint64_t pc,
                                              uint64_t sp) {
    /* On i386 the sp at a call lies below the arguments, which the frame pops afterwards. */
    enum { LARGEST_FRAME = 1 << 20, PUSHED_ARGUMENTS = sizeof(void *) == 4 ? 16 : 0 };
    bool is_in_frame = !pc || ju_stack_holds(stack, address) ||
                       (!ju_stack_holds(stack, sp) && address - sp < LARGEST_FRAME);
    return is_in_frame ? address : sp + PUSHED_ARGUMENTS;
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

/* The pthread key of the current state, plus one, or 0 until a thread is attached. Unlike
 * thread-local storage in a library that was loaded with dlopen, reading a key never allocates. */
extern JU_HIDDEN atomic_uint ju_thread_key;

static inline ju_thread_state *ju_this_thread(void) {
    unsigned key = JU_ACQUIRE(ju_thread_key);
    return key ? pthread_getspecific((pthread_key_t)(key - 1)) : NULL;
}

/* ju_transition_position for a record of this process. */
uint64_t ju_position_of_transition(const ju_thread_state *thread, const ju_transition *record);

/* Pops the running thread's records that are newer than stack address `limit`. */
void ju_pop_newer_transitions(ju_thread_state *thread, uint64_t limit);

/* The same; `thread` may be NULL. */
static inline void ju_cut_transitions(ju_thread_state *thread, uint64_t limit) {
    if (thread && thread->thread.transitions)
        ju_pop_newer_transitions(thread, limit);
}

/* In the child of a fork, where only the forking thread goes on, under a new id. */
void ju_forget_other_threads(void);

#endif
