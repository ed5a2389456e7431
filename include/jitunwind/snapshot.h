/* A stack as a managed debugger presents it: frames, grouped into chains. docs/threads.md has the
 * rules.
 *
 * A snapshot lives in the caller's buffer, which must not move, and needs no freeing. Nothing here
 * takes a lock or allocates. Threads: any. Signals: safe. */
#ifndef JITUNWIND_SNAPSHOT_H
#define JITUNWIND_SNAPSHOT_H

#include "walk.h"

JU_BEGIN_DECLS

/* Why a chain's oldest frame was called. */
typedef enum ju_chain_reason {
    JU_CHAIN_THREAD_START,
    JU_CHAIN_ENTER_MANAGED,
    JU_CHAIN_ENTER_UNMANAGED,
    JU_CHAIN_DEBUGGER_EVALUATION,
    JU_CHAIN_CLASS_INIT,
    JU_CHAIN_EXCEPTION_FILTER,
    JU_CHAIN_SECURITY
} ju_chain_reason;

typedef struct ju_snapshot_frame {
    ju_frame frame;
    const struct ju_chain *chain;
    /* For a method, funclet or stub: its function's user data, and its instruction's offset. */
    void *user_data;
    size_t offset;
    bool lacks_metadata;     /* only ever a method or funclet */
    uint64_t return_address; /* the caller's pc; 0 if not known, or if the frame is not real */
    size_t steps;            /* how many ju_step calls lead here from the snapshot's cursor */
    uint64_t reserved[2];
} ju_snapshot_frame;

typedef struct ju_chain {
    const struct ju_snapshot *snapshot;
    ju_chain_reason reason;
    bool is_managed;
    uint64_t stack_start; /* the newest end of its half-open range */
    uint64_t stack_end;
    const ju_snapshot_frame *frames; /* newest first; only the thread start can have none */
    size_t frame_count;
    /* At its newest frame. Bit r % 64 of known[r / 64] says whether register r has a value. */
    ju_registers registers;
    uint64_t known[JU_MAX_REGISTERS / 64];
    uint64_t reserved[4];
} ju_chain;

/* All of it is a copy, and stays readable after the thread has gone on. */
typedef struct ju_snapshot {
    const ju_chain *chains; /* newest first; the last is always the thread start */
    size_t chain_count;
    const ju_snapshot_frame *frames; /* those of all chains, newest first */
    size_t frame_count;
    uint64_t reserved[4];
} ju_snapshot;

typedef struct ju_snapshot_options {
    bool hide_stubs; /* leave out JU_FRAME_TRAMPOLINE frames */
    bool is_waiting; /* the runtime has the thread in a wait: drop the native code that it is in */
    /* Asked of each method and funclet, while the thread is stopped. Without this callback, a
     * function has metadata if it was given ju_set_user_data. */
    bool (*has_metadata)(void *context, const ju_function *function);
    void *context;
    uintptr_t reserved[4];
} ju_snapshot_options;

/* The size of a buffer that holds so many, at any alignment; SIZE_MAX if that is too many. */
JU_API size_t ju_snapshot_size(size_t frames, size_t chains);

/* Takes the stack from the cursor's frame on. `options` may be NULL.
 * With JU_ERR_STALE (the cursor's thread has been resumed) and JU_ERR_ARGUMENT (`size` is below
 * ju_snapshot_size(0, 1)), `*snapshot` is NULL. With JU_ERR_LIMIT (the buffer filled up) or the
 * status of a failed step, it holds the frames so far and an empty thread start. */
JU_API ju_status ju_take_snapshot(const ju_cursor *cursor, const ju_snapshot_options *options,
                                  void *buffer, size_t size, const ju_snapshot **snapshot);

/* The newest chain, and its newest frame or NULL. */
JU_API const ju_chain *ju_active_chain(const ju_snapshot *snapshot);
JU_API const ju_snapshot_frame *ju_active_frame(const ju_snapshot *snapshot);

/* NULL at either end of the snapshot. */
JU_API const ju_chain *ju_chain_caller(const ju_chain *chain);
JU_API const ju_chain *ju_chain_callee(const ju_chain *chain);

/* NULL at either end of the frame's chain. */
JU_API const ju_snapshot_frame *ju_frame_caller(const ju_snapshot_frame *frame);
JU_API const ju_snapshot_frame *ju_frame_callee(const ju_snapshot_frame *frame);

/* Whether two frames, of any snapshots, are one activation, wherever in its code it stood. A later
 * call of a function from the same place and at the same depth looks the same. */
JU_API bool ju_same_frame(const ju_snapshot_frame *a, const ju_snapshot_frame *b);

/* A constant such as "class initialiser". */
JU_API const char *ju_chain_reason_text(ju_chain_reason reason);

/* A cursor at the frame, for its registers and values. It walks the stack again, so it gives
 * JU_ERR_STALE if the snapshot is stale. */
JU_API ju_status ju_cursor_init_frame(ju_cursor *cursor, const ju_snapshot_frame *frame);

/* A suspended thread's snapshot goes stale when the thread is resumed. For any other stack, say
 * when: before the frame that it began at returns, or the other process goes on. */
JU_API bool ju_snapshot_is_stale(const ju_snapshot *snapshot);
JU_API void ju_expire_snapshot(const ju_snapshot *snapshot);

JU_END_DECLS
#endif
