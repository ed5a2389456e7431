/* A report of the whole stack when the process crashes. docs/crashes.md has more. */
#ifndef JITUNWIND_CRASH_H
#define JITUNWIND_CRASH_H

#include "status.h"

JU_BEGIN_DECLS

enum {
    /* The handlers that are installed already recover from some faults, as a JIT's null checks
     * need. They get each fault first, and only one that they give up on is reported. */
    JU_CRASH_HANDLERS_RECOVER = 1
};

/* Installs a handler for SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP and SIGSYS. It writes
 * the signal, the faulting address and the thread's stack to `fd`, which must stay open. Then it
 * calls the signal's earlier handler, or ends the process with the same signal. This also calls
 * ju_add_signal_stack. A second call changes `fd` and `flags`. Threads: any. Signals: unsafe. */
JU_API ju_status ju_enable_crash_report(int fd, unsigned flags);

/* Stops reporting and puts the earlier handlers back. JU_ERR_BUSY if another handler has been
 * installed over ours, which then stays, and only passes signals on. Threads: any. Signals: unsafe.
 */
JU_API ju_status ju_disable_crash_report(void);

/* Gives the calling thread an alternate signal stack until it exits, unless it has one. Without
 * one, no handler can run when the thread overflows its stack. While the report is enabled,
 * ju_attach_thread calls this, and so does each new thread if the accelerator is loaded.
 * Threads: any. Signals: unsafe. */
JU_API ju_status ju_add_signal_stack(void);

JU_END_DECLS
#endif
