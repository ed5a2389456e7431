/* Walking stacks through JIT and native frames.
 *
 * A walk takes no lock, allocates nothing, keeps errno, always ends and never faults, unless
 * another thread unmaps memory under it. Attach a thread whose stack has no guard page before it
 * walks, or the mappings next to its stack are trusted to stay.
 * Threads: any. Signals: safe, except where a function says not. */
#ifndef JITUNWIND_WALK_H
#define JITUNWIND_WALK_H

#include "runtime.h"

JU_BEGIN_DECLS

/* Stores up to `max` return addresses, starting with the one in its caller, and returns how many.
 * Where a frame has no rules, its caller is guessed, as ju_cursor_allow_guesses describes. */
JU_API size_t ju_backtrace(void **pcs, size_t max);

/* The same from a signal handler's ucontext_t, starting with the interrupted pc, which is exact.
 * `reason` may be NULL, and gets JU_END, JU_OK if `pcs` filled up, or why the walk failed. */
JU_API size_t ju_backtrace_context(const void *ucontext, void **pcs, size_t max, ju_status *reason);

/* A position in a stack. It owns nothing and can be copied. */
typedef struct ju_cursor {
    uint64_t opaque[352];
} ju_cursor;

/* At the caller's frame, at the interrupted frame, or at a frame with the given registers. All
 * three use the current ju_thread, if there is one. */
JU_API void ju_cursor_init(ju_cursor *cursor);
JU_API void ju_cursor_init_context(ju_cursor *cursor, void *ucontext);
JU_API void ju_cursor_init_registers(ju_cursor *cursor, const ju_registers *registers,
                                     bool pc_is_return);

/* Before the first step: the stack belongs to `thread`, such as a parked fibre. May be NULL. */
JU_API void ju_cursor_set_thread(ju_cursor *cursor, ju_thread *thread);

/* Lets later steps guess the caller of a frame that has no rules: from the top of its stack or its
 * link register if it was interrupted, and from the frame-pointer chain. Once a cursor has guessed
 * it only reads: it gives no register's location, and cannot be set, resumed or thrown from. */
JU_API void ju_cursor_allow_guesses(ju_cursor *cursor, bool allows);

/* Moves to the caller. JU_END at the outermost frame; any other status is why the walk failed.
 * Unless it is JU_OK the cursor stays where it was. */
JU_API ju_status ju_step(ju_cursor *cursor);

typedef enum ju_frame_kind {
    JU_FRAME_METHOD = JU_FUNCTION_METHOD,
    JU_FRAME_TRAMPOLINE = JU_FUNCTION_TRAMPOLINE,
    JU_FRAME_FUNCLET = JU_FUNCTION_FUNCLET,
    JU_FRAME_NATIVE,     /* also code that we know nothing about */
    JU_FRAME_SIGNAL,     /* the kernel's return trampoline: the next frame was interrupted */
    JU_FRAME_TRANSITION, /* a marker, just before the frame that holds the record */
    JU_FRAME_INTERPRETER /* follows the marker of an interpreter record */
} ju_frame_kind;

/* A marker or interpreter frame shows the pc, sp and registers of the frame that holds its record.
 */
typedef struct ju_frame {
    ju_frame_kind kind;
    bool pc_is_return;
    bool is_signal_frame; /* JU_FRAME_SIGNAL, or a function that was described as one */
    bool is_guessed;      /* The frame before it had no rules. */
    uint64_t pc;
    uint64_t sp;
    uint64_t cfa;                /* the caller's sp; 0 if not known */
    ju_function_id function;     /* 0 unless the code is registered */
    uint64_t transition_address; /* markers and interpreter frames: the record */
    ju_transition_kind transition_kind;
    uint16_t transition_tag;
    ju_interpreter_frame interpreter;
    uint64_t reserved[4];
} ju_frame;

/* Describes the frame that the cursor is at. */
JU_API void ju_get_frame(const ju_cursor *cursor, ju_frame *frame);

typedef struct ju_procedure {
    uint64_t start; /* of the fragment or FDE */
    uint64_t size;
    uint64_t offset; /* of the frame's instruction in the function */
    uint64_t personality;
    uint64_t lsda;
    ju_function function; /* `id` is 0 for native code; `name` is NULL for another process */
    uint64_t reserved[4];
} ju_procedure;

/* Describes the code that the frame is in. */
JU_API ju_status ju_get_procedure(ju_cursor *cursor, ju_procedure *procedure);

/* A register's value in the frame. JU_ERR_NO_VALUE for one that calls destroy, unless the frame was
 * interrupted. A floating-point register gives its bits. */
JU_API ju_status ju_get_register(const ju_cursor *cursor, ju_reg reg, uint64_t *value);

/* Sets a register and its saved copy, so the frame sees it when it continues. */
JU_API ju_status ju_set_register(ju_cursor *cursor, ju_reg reg, uint64_t value);

/* Sets the frame's pc, and its saved copy. JU_ERR_UNSUPPORTED for a saved return address on a CPU
 * that may sign them.
 */
JU_API ju_status ju_set_pc(ju_cursor *cursor, uint64_t pc);

/* The address that the frame's value of `reg` will be reloaded from, for a collector to update.
 * JU_NOT_FOUND if it is still in a register of the frame where the walk began. */
JU_API ju_status ju_get_register_location(const ju_cursor *cursor, ju_reg reg, uint64_t *address);

/* A value that the function located with ju_add_value_location. `address` may be NULL, and gets
 * where the value is stored, or 0. JU_NOT_FOUND if no range covers the frame's pc. */
JU_API ju_status ju_get_value(ju_cursor *cursor, uint32_t key, uint64_t *value, uint64_t *address);

/* Continues in the cursor's frame, on this thread's stack, at `pc` or where it left off if that is
 * NULL. Nothing runs in the frames dropped, and their transition records are popped. Registers that
 * calls preserve are restored, and the two that a catch receives if they were set; pushed arguments
 * are popped when `pc` is given. An interrupted frame continues through its signal's return, with
 * every register. Returns only on failure. */
JU_API ju_status ju_resume(ju_cursor *cursor, const void *pc);

/* Forgets all cached rules. Nothing needs it but rewriting .eh_frame that is in use. */
JU_API void ju_flush_cache(void);

/* Where libc has no _dl_find_object (musl, glibc before 2.35), call this after dlopen.
 * Signals: unsafe. */
JU_API void ju_refresh_modules(void);

JU_END_DECLS
#endif
