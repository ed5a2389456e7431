/* The calls that a traced thread is in, learnt by watching its instructions. They are the truth
 * that the rule checker compares unwind rules with: what each caller's registers really were.
 *
 * A call is not over just because sp has risen past its return address, since generated code may
 * pop that into a register or move it for a tail call. It is over when it returns, when native
 * code leaves it, or when the checker finds that the rules lead to an older call. */
#ifndef JU_INSPECT_CHECK_CALLS_H
#define JU_INSPECT_CHECK_CALLS_H

#include "jitunwind/function.h"

enum { JU_MOST_WATCHED_CALLS = 1 << 16, JU_MOST_WATCHED_REGISTERS = 8 };

typedef struct ju_watched_call {
    uintptr_t pc; /* the return address; 0 if the frame was entered in a way that was not seen */
    uintptr_t sp; /* the caller's, before the call */
    uintptr_t saved[JU_MOST_WATCHED_REGISTERS]; /* the callee-saved registers, lowest first */
    ju_function_id function; /* the first registered function that ran in this call, or 0 */
    uintptr_t latest_sp;     /* at the latest registered instruction in this call */
    bool has_unseen_callees; /* native code has run unwatched above it, or even left it */
} ju_watched_call;

typedef struct ju_call_stack {
    uintptr_t last_pc;
    uintptr_t last_sp;
    bool was_in_registered_code;
    size_t depth; /* at least 1: the first call stands for all that came before */
    ju_watched_call calls[JU_MOST_WATCHED_CALLS];
} ju_call_stack;

void ju_begin_call_stack(ju_call_stack *stack);

/* Takes in the instruction at which `ucontext` is stopped. `function` is NULL for native code.
 * False if the calls are nested too deeply. */
bool ju_watch_instruction(ju_call_stack *stack, void *ucontext, const ju_function *function,
                          bool has_skipped);

/* The innermost call whose return address, if it was never moved, is still on the stack. */
size_t ju_innermost_call_above(const ju_call_stack *stack, uintptr_t sp);

#endif
