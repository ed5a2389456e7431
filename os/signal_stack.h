/* Stacks for signal handlers: an alternate stack for each thread, and one spare for the process. */
#ifndef JU_OS_SIGNAL_STACK_H
#define JU_OS_SIGNAL_STACK_H

#include "base/compiler.h"
#include "jitunwind/crash.h"

#include <pthread.h>

/* Whether threads that the library gets to know should be given an alternate stack. */
extern JU_HIDDEN atomic_int ju_wants_signal_stacks;

/* A failure is ignored: it costs only the report of a stack overflow. */
static inline void ju_add_wanted_signal_stack(void) {
    if (JU_LOAD(ju_wants_signal_stacks))
        (void)ju_add_signal_stack();
}

/* The accelerator's pthread_create. `real` creates the thread, which first sets up an alternate
 * stack if those are wanted. */
typedef int ju_thread_creator(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
JU_API int ju_accel_create_thread(pthread_t *thread, const pthread_attr_t *attributes,
                                  void *(*start)(void *), void *argument, ju_thread_creator *real);

/* Maps the spare stack, unless that has been done. The caller holds the library's lock. */
ju_status ju_reserve_spare_stack(void);

/* Calls `function` on the spare stack, which is also the thread's alternate stack meanwhile. One
 * thread at a time may do so. Every signal must be blocked when this is called, and again when
 * `function` returns. Signal-safe. */
void ju_call_on_spare_stack(void (*function)(void *), void *argument);

/* For when the library is unloaded: threads that exit later no longer call into it. */
void ju_release_signal_stacks(void);

#endif
