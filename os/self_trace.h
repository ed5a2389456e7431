/* Shows a callback each instruction of generated code that this thread runs, while its native code
 * runs at full speed. For CPUs that have ju_cpu.single_step; one thread at a time. */
#ifndef JU_OS_SELF_TRACE_H
#define JU_OS_SELF_TRACE_H

#include "jitunwind/arch.h"
#include "jitunwind/status.h"

enum { JU_LONGEST_X86_INSTRUCTION = 15 };

typedef enum ju_trace_request {
    JU_TRACE_STEP,     /* show the next instruction */
    JU_TRACE_MAY_SKIP, /* native code from here on need not be shown */
    JU_TRACE_STOP      /* show nothing more */
} ju_trace_request;

typedef struct ju_trace_client {
    /* Runs in a signal handler, before the instruction at which `ucontext` is stopped.
     * `has_skipped` says that others have run since the last one shown. */
    ju_trace_request (*visit)(void *ucontext, bool has_skipped);
    /* Whether a file's text in [start, end) has code that must be shown. Such text cannot be made
     * to fault, so nothing is skipped then. */
    bool (*must_show)(uintptr_t start, uintptr_t end);
} ju_trace_client;

/* Sets the thread's message on failure. */
ju_status ju_start_trace(const ju_trace_client *client);
void ju_end_trace(void);

/* ---- For `visit`. ---- */

/* The word at `offset` in a ucontext_t, and the word there that holds an integer register. */
uintptr_t *ju_traced_word(void *ucontext, size_t offset);
uintptr_t *ju_traced_register(void *ucontext, ju_reg reg);

/* Whether the address was executable when the mappings were last listed. */
bool ju_trace_knows_code(uintptr_t address);

/* Whether the instruction is outside the text of every file. */
bool ju_trace_is_generated(uintptr_t pc);

/* Has the thread single-stepped once it continues from this context. Call it for the context that a
 * signal handler is about to return to, since that may have been running at full speed. */
void ju_trace_from(void *ucontext);

#endif
