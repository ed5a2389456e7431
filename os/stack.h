/* Where the running thread's stacks are. */
#ifndef JU_OS_STACK_H
#define JU_OS_STACK_H

#include "base/compiler.h"

#include <stdbool.h>

/* A stack's range of addresses. Both ends are 0 if it is not known. */
typedef struct ju_stack_bounds {
    uint64_t low;
    uint64_t high;
} ju_stack_bounds;

static inline bool ju_stack_holds(ju_stack_bounds stack, uint64_t address) {
    return address - stack.low < stack.high - stack.low;
}

/* These return the top of the thread's own stack, if `address` is in it and everything between has
 * been found readable; otherwise they return 0. ju_stack_top_above asks the kernel about new pages
 * if `may_probe`. Both are signal-safe, and need no set-up by the thread. */
uintptr_t ju_known_stack_top(uintptr_t address);
uintptr_t ju_stack_top_above(uintptr_t address, bool may_probe);

/* These create and delete the pthread key without which the two calls above return 0. */
void ju_start_tracking_stacks(void);
void ju_stop_tracking_stacks(void);

/* Finds the whole range that the thread's own stack may grow to. Returns 0 or an errno value. It is
 * not signal-safe. */
int ju_find_own_stack(ju_stack_bounds *stack);

/* Returns the thread's alternate signal stack, or zeros if it has none. It is signal-safe. */
ju_stack_bounds ju_find_signal_stack(void);

#endif
