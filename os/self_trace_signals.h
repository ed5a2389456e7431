/* The three signals that tracing needs: SIGTRAP, SIGSEGV and SIGSYS.
 *
 * The kernel kills a thread that causes one of them while it is blocked. So while a thread is
 * traced they are kept out of its mask and out of every handler's, and the program's own actions
 * for them are held here instead of in the kernel. For x86 only. */
#ifndef JU_OS_SELF_TRACE_SIGNALS_H
#define JU_OS_SELF_TRACE_SIGNALS_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

typedef void ju_trace_handler(int signal, siginfo_t *info, void *context);

/* Installs the handler, which runs with every signal blocked. */
void ju_take_trace_signals(ju_trace_handler *handler);

/* Installs it again for SIGSEGV, if another thread has replaced it. */
void ju_retake_fault_signal(void);

/* With `keep_handler`, it stays for SIGTRAP and SIGSEGV, and should pass them on. */
void ju_return_trace_signals(bool keep_handler);

/* If the system call would block or take one of the three, makes a harmless form of it for the
 * interrupted `context`, and gives what the kernel would have returned. */
bool ju_emulate_signal_call(long number, const uintptr_t arguments[4], void *context, long *result);

/* From the handler: does what the program asked for this signal. `before_handler` runs once the
 * mask is set for the program's handler, which may not return. */
void ju_pass_signal_on(int signal, siginfo_t *info, void *context, void (*before_handler)(void));

#endif
