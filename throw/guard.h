/* What unwinding does to a thread's transition chain and abort state. `thread` may be NULL. */
#ifndef JU_THROW_GUARD_H
#define JU_THROW_GUARD_H

#include "unwind/thread.h"

static inline bool ju_handler_holds(const ju_clause *clause, uint32_t offset) {
    return clause->handler <= offset && offset < clause->handler_end;
}

/* Drops the guard of a running finally, and tells the runtime that its abort can go ahead. */
static inline void ju_end_guard(ju_thread_state *thread) {
    const ju_runtime *runtime = thread->thread.runtime;
    thread->guard.cfa = 0;
    if (runtime && runtime->abort_ready)
        runtime->abort_ready(runtime->context, &thread->thread);
}

/* The frames newer than stack address `limit` are gone. */
static inline void ju_leave_frames(ju_thread_state *thread, uint64_t limit) {
    ju_cut_transitions(thread, limit);
    if (thread && thread->guard.cfa && !ju_is_newer(thread->stack, limit, thread->guard.cfa))
        ju_end_guard(thread);
}

/* The frame with this CFA goes on at `offset`, which may be outside its guarded finally. */
static inline void ju_jump_past_guard(ju_thread_state *thread, uintptr_t cfa, uint32_t offset) {
    if (thread->guard.cfa == cfa && (offset < thread->guard.start || offset >= thread->guard.end))
        ju_end_guard(thread);
}

/* Keeps the sp of the oldest frame in which a handler has run, for ju_abort_should_rethrow. */
static inline void ju_raise_threshold(ju_thread_state *thread, uintptr_t sp) {
    if (thread &&
        (!thread->abort_threshold || ju_is_newer(thread->stack, thread->abort_threshold, sp)))
        thread->abort_threshold = sp;
}

#endif
