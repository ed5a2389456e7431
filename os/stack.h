/* Knowing, without a system call, that the running thread's stack can be read. */
#ifndef JU_OS_STACK_H
#define JU_OS_STACK_H

#include <stdint.h>

/* The top of the thread's own stack, if `address` is in it and all between has been readable; else
 * 0. Signal-safe, and needs no set-up by the thread. */
uintptr_t ju_stack_top_above(uintptr_t address);

#endif
