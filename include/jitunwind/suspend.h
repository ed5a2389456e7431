/* Stopping another thread of this process to walk or change its stack. docs/threads.md has more.
 *
 * A suspended thread may hold any lock. Until it is resumed, call only what is safe in a signal
 * handler: no malloc, no stdio, no registration and no fork. */
#ifndef JITUNWIND_SUSPEND_H
#define JITUNWIND_SUSPEND_H

#include "walk.h"

JU_BEGIN_DECLS

#define JU_MAX_SUSPENDED 8192 /* threads at one time */

/* The system's name for a thread: on Linux, what gettid returns. It may be reused after an exit. */
typedef int64_t ju_thread_id;

/* Threads: any. Signals: safe. */
JU_API ju_thread_id ju_current_thread_id(void);

typedef struct ju_listed_thread {
    ju_thread_id id;
    void *user_data; /* of the thread's own ju_thread, whichever fibre it is running */
    uintptr_t reserved[2];
} ju_listed_thread;

/* Copies up to `max` of the threads that ju_attach_thread attached, newest first, and returns how
 * many there are. It takes a lock, so list before suspending. Threads: any. Signals: unsafe. */
JU_API size_t ju_list_threads(ju_listed_thread *threads, size_t max);

/* Installs the handler of the signal that stops threads. JU_ERR_BUSY if it has another handler, or
 * if another signal was chosen. Threads: any. Signals: unsafe. */
JU_API ju_status ju_enable_suspension(int signal_number);

/* Discards any such signal still pending and puts back its earlier disposition. Call it before
 * unloading the library. JU_ERR_BUSY if a thread is suspended. Threads: any. Signals: unsafe. */
JU_API ju_status ju_disable_suspension(void);

/* A thread as it was stopped. It owns nothing and can be copied; the pointers are good until the
 * thread is resumed. */
typedef struct ju_suspension {
    bool is_valid; /* if not, all but `id` is zero */
    ju_thread_id id;
    ju_thread *thread; /* what is current there, with its transitions and user data; or NULL */
    uint64_t ticket;   /* the library's own */
    uint64_t reserved[4];
} ju_suspension;

/* Stops a thread, attached or not, wherever it is. Waits for up to `timeout_ms`, and keeps errno.
 *   JU_ERR_GONE         it does not exist, or exited before it could stop
 *   JU_ERR_TIMEOUT      it did not stop: it blocks the signal, or has not been scheduled
 *   JU_ERR_BUSY         it stayed suspended already, or another request stayed unanswered
 *   JU_ERR_ARGUMENT     it is the calling thread
 *   JU_ERR_UNSUPPORTED  ju_enable_suspension has not been called
 *   JU_ERR_LIMIT        too many threads are suspended, or too many signals are queued
 * Threads: any, and they may suspend one another. Signals: safe. */
JU_API ju_status ju_suspend_thread(ju_thread_id id, unsigned timeout_ms, ju_suspension *suspension);

/* At the instruction where the thread stopped, with every register. Changes made through the cursor
 * take effect when the thread is resumed, and the cursor must not be used after that.
 * JU_ERR_STALE unless the thread is still suspended. Threads: any. Signals: safe. */
JU_API ju_status ju_cursor_init_suspended(ju_cursor *cursor, const ju_suspension *suspension);

/* Lets the thread go on and marks `suspension` invalid. JU_ERR_STALE if it has been resumed, never
 * stopped, or was suspended in the parent of this process. Threads: any. Signals: safe. */
JU_API ju_status ju_resume_thread(ju_suspension *suspension);

JU_END_DECLS
#endif
