/* All that suspension needs from the operating system. Except for enabling and disabling stops,
 * these functions are signal-safe, keep errno and set no error message. */
#ifndef JU_OS_STOP_H
#define JU_OS_STOP_H

#include "base/compiler.h"
#include "jitunwind/suspend.h"

typedef struct ju_stopped_thread {
    void *context; /* a ucontext_t, from which the thread takes its registers when it goes on */
    void *current; /* what `identify` returned on it */
    void *handle;  /* the system layer's own */
} ju_stopped_thread;

/* No two calls of these three overlap. Times are those of ju_os_now. Each thread calls `identify`
 * as it stops. */
ju_status ju_os_enable_stops(int signal_number, void *(*identify)(void));
void ju_os_disable_stops(void);
ju_status ju_os_stop(ju_thread_id id, uint64_t deadline, ju_stopped_thread *stopped);

void ju_os_continue(const ju_stopped_thread *stopped);

ju_thread_id ju_os_thread_id(void);

/* Returns the time in nanoseconds, on a clock that never goes back. */
uint64_t ju_os_now(void);

#define JU_NO_DEADLINE UINT64_MAX

/* Sleeps while `*word` is `value`, and may return early. False if the deadline had passed. */
bool ju_os_wait(atomic_uint *word, unsigned value, uint64_t deadline);

/* Wakes all who wait. `word` may have been freed. */
void ju_os_wake(atomic_uint *word);

#endif
