/* Throwing exceptions through JIT, interpreter and native frames. docs/exceptions.md has the
 * conventions. Generated code can call all of these directly, as C functions.
 * Threads: any. Signals: unsafe, except where a function says otherwise. */
#ifndef JITUNWIND_THROW_H
#define JITUNWIND_THROW_H

#include "symbol.h"

JU_BEGIN_DECLS

typedef struct ju_trace_frame {
    ju_pc pc;                /* for an interpreter frame, the bytecode offset */
    ju_function_id function; /* 0 for native and interpreter frames */
    /* JU_VALUE_GENERIC_CONTEXT, or 0; for an interpreter frame, its user_data */
    uintptr_t generic_context;
    ju_frame_kind kind;
    uint32_t reserved;
} ju_trace_frame;

/* The frames from a throw up to its catch, in the caller's buffer. */
typedef struct ju_trace {
    ju_trace_frame *frames;
    size_t capacity;
    size_t count;
    bool truncated;
    uintptr_t reserved[2];
} ju_trace;

/* As ju_symbolize, but never with the name of newer code at the same address: JU_ERR_STALE if the
 * function is gone. One that has moved has its name and no offset. Signals: safe. */
JU_API ju_status ju_symbolize_trace_frame(const ju_trace_frame *frame, ju_symbol *symbol,
                                          char *name, size_t size);

/* Prints a trace as ju_print_backtrace prints pcs. A function that is gone prints as <unloaded>.
 * Signals: safe. */
JU_API ju_status ju_print_trace(int fd, const ju_trace *trace);

/* Throws `object` from the caller's frame. `runtime` and `trace` may be NULL. It returns, with
 * nothing unwound, only if nothing catches and the runtime has no `abandon`: JU_NOT_FOUND, or why
 * the stack could not be walked. */
JU_API ju_status ju_throw(const ju_runtime *runtime, void *object, ju_trace *trace);

/* The same, but a trace that already has frames is kept. */
JU_API ju_status ju_rethrow(const ju_runtime *runtime, void *object, ju_trace *trace);

/* The same, as if from the cursor's frame, which is on this thread. Newer frames are dropped. */
JU_API ju_status ju_throw_from(const ju_runtime *runtime, void *object, ju_trace *trace,
                               const ju_cursor *cursor);

enum {
    /* Dispatch on the signal's alternate stack, and pass over every handler and destructor in the
     * first JU_OVERFLOW_HEADROOM bytes of the full stack, which would have no room to run. */
    JU_THROW_STACK_OVERFLOW = 1
};
#define JU_OVERFLOW_HEADROOM 65536

/* From an SA_SIGINFO handler, with its second and third arguments, both of which are overwritten:
 * once the handler returns, `object` is thrown from the interrupted instruction. Where ju_throw
 * would return, the thread executes a trap instruction. Signals: safe. */
JU_API void ju_throw_after_signal(const ju_runtime *runtime, void *object, ju_trace *trace,
                                  void *siginfo, void *ucontext, unsigned flags);

/* The slot of a JU_CLAUSE_PAD: word-aligned space in its frame, which pads that can run inside one
 * another must not share. */
typedef struct ju_pad_state {
    uintptr_t opaque[16];
} ju_pad_state;

/* Ends a pad. Call it from the pad's own frame. */
JU_API __attribute__((noreturn)) void ju_resume_unwind(ju_pad_state *state);

/* ---- Thread aborts. `cursor` is at the newest frame of this thread or a suspended one. ---- */

/* Whether any frame is running a finally. `function` and `clause` may be NULL, and get the
 * outermost. Signals: safe. */
JU_API bool ju_in_finally(const ju_cursor *cursor, ju_function_id *function, ju_clause *clause);

/* Sets the slot of the outermost running finally to 1. JU_NOT_FOUND if none runs, so the abort can
 * go ahead; JU_ERR_BUSY if the thread has a guard; JU_ERR_UNSUPPORTED if the finally is not
 * JU_CLAUSE_GUARDABLE; JU_ERR_ARGUMENT if the cursor has no ju_thread. Signals: safe. */
JU_API ju_status ju_guard_finally(const ju_cursor *cursor);

/* A finally that finds its slot set calls this as it ends: it drops the current thread's guard and
 * calls `abort_ready`. An exception that leaves the finally does the same. */
JU_API void ju_release_guard(void);

/* On leaving a catch with an abort pending: whether to throw it again. True in the frame that the
 * abort was dispatched to and in its callers, false in code that its handler called. */
JU_API bool ju_abort_should_rethrow(void);

/* Forgets the frame that the current thread's abort was dispatched to. Call it before an abort is
 * first thrown and when it is cancelled. */
JU_API void ju_reset_abort(void);

JU_END_DECLS
#endif
