/* Catching the signals that end a process, so that a report can be written before they do. */
#ifndef JU_OS_FATAL_SIGNALS_H
#define JU_OS_FATAL_SIGNALS_H

#include "jitunwind/status.h"

#include <stdbool.h>

typedef struct ju_fatal_signal {
    const char *name;
    const char *cause; /* in words, or NULL */
    bool has_address;
    bool is_bad_access; /* The address is one that a load, store or jump could not use. */
    uintptr_t address;
    int64_t sender; /* the id of another process that sent the signal, or 0 */
    void *context;  /* the ucontext_t of the interrupted code */
} ju_fatal_signal;

/* It runs in the signal handler, on a roomy stack, and on one thread at a time. */
typedef void ju_fatal_reporter(const ju_fatal_signal *signal);

/* Installs the handler wherever it is missing. With `handlers_recover`, earlier handlers get each
 * fault before the reporter does. The caller holds the library's lock. */
ju_status ju_catch_fatal_signals(ju_fatal_reporter *reporter, bool handlers_recover);

/* Stops calling the reporter, and puts back the earlier handlers. False if ours has to stay for
 * some signal, because a later handler may call it. The caller holds the library's lock. */
bool ju_release_fatal_signals(void);

/* For the reporter: calls `step`, and returns false if it crashed. */
bool ju_try_crash_prone(void (*step)(void *), void *argument);

/* For the reporter: waits for some seconds at most until a line can be written to `descriptor`. */
bool ju_wait_until_writable(int descriptor);

#endif
