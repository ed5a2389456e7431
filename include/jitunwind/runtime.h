/* What a language runtime tells us: its callbacks, its threads and their transition records. */
#ifndef JITUNWIND_RUNTIME_H
#define JITUNWIND_RUNTIME_H

#include "function.h"

JU_BEGIN_DECLS

typedef enum ju_transition_kind {
    JU_TRANSITION_NATIVE_CALL = 0,   /* generated code is calling native code */
    JU_TRANSITION_DEBUGGER_INVOKE,   /* a debugger is evaluating a call */
    JU_TRANSITION_INTERPRETER_ENTRY, /* the interpreter was entered here */
    JU_TRANSITION_INTERPRETER_EXIT,  /* the interpreter is calling out */
    JU_TRANSITION_CLASS_INIT,        /* the runtime is running a class initialiser */
    JU_TRANSITION_SECURITY,          /* the runtime is running a security check */
    JU_TRANSITION_INTERNAL           /* any other call that the runtime makes for itself */
} ju_transition_kind;

/* Six words that live in the frame that pushes them. To push: fill them in, with `previous` from
 * ju_thread.transitions, then store the record's address there. To pop: store `previous` back. */
typedef struct ju_transition {
    struct ju_transition *previous;
    uint16_t kind; /* ju_transition_kind */
    uint16_t tag;  /* the runtime's own */
    /* Where a walk goes on if it is lost in code without unwind data: a return address in the
     * pushing function, and its sp and frame pointer there. A pc of 0 makes it only a marker. */
    uintptr_t pc;
    uintptr_t sp;
    uintptr_t fp;
    void *data; /* the runtime's own; may be left unset */
} ju_transition;

typedef struct ju_interpreter_frame {
    void *frame;      /* the runtime's own, not NULL, and distinct among live frames */
    const char *name; /* may be NULL */
    uintptr_t offset; /* in the bytecode */
    void *user_data;
    uintptr_t reserved[2];
} ju_interpreter_frame;

struct ju_runtime;
struct ju_thread;

typedef struct ju_exception {
    /* What ju_throw was given or `unwrap` found; else the thrown C++ object; else NULL. */
    void *object;
    const struct ju_runtime *runtime; /* whose object it is; NULL if it is no runtime's */
    const void *cxx_type;             /* the std::type_info of a C++ exception, or NULL */
    void *native;                     /* the _Unwind_Exception, if a system unwinder carries it */
    uintptr_t reserved[2];
} ju_exception;

/* Every callback is optional, and runs on the thread concerned. */
typedef struct ju_runtime {
    void *context;

    /* Whether a catch of `type`, which is not NULL, takes the exception. Without this callback it
     * does if `type` is a std::type_info that C++ would catch the exception as. */
    bool (*matches)(void *context, const void *type, const ju_exception *exception);

    /* A JIT catch is about to take a native exception, which is std::current_exception() now and is
     * destroyed when this returns. Gives what the catch receives instead of NULL. Must not throw.
     */
    void *(*adopt)(void *context, const ju_exception *exception);

    /* Throws `object` as a real C++ exception, when a C++ frame that has a catch is in the way.
     * `unwrap` gives the object back from such an exception, and NULL for any other. */
    void (*raise)(void *context, void *object);
    void *(*unwrap)(void *context, const ju_exception *exception);

    /* Nothing catches the exception; the stack is intact. */
    void (*unhandled)(void *context, const ju_exception *exception);

    /* If set, an unhandled exception then unwinds up to and including the oldest generated or
     * interpreted frame, and comes here to end the thread or jump to an older one. Must not return.
     */
    void (*abandon)(void *context, const ju_exception *exception);

    /* Gives the interpreter frames that follow an interpreter record, innermost first. `frame` is
     * zero at first and then holds the last answer; false ends them. Must be as signal-safe as the
     * walks that reach it, and may run on a thread that is walking a suspended one. */
    bool (*next_interpreter_frame)(void *context, const ju_transition *record,
                                   ju_interpreter_frame *frame);

    /* In the search for a handler: whether the frame catches the exception. */
    bool (*interpreter_catches)(void *context, const ju_interpreter_frame *frame,
                                const ju_exception *exception);

    /* In the unwinding that follows: runs the frame's finally and fault handlers. If `catches`, it
     * goes on into the catch and does not return: it longjmps to the interpreter's loop, say. */
    void (*interpreter_unwind)(void *context, const ju_interpreter_frame *frame,
                               const ju_exception *exception, bool catches);

    /* A guarded finally has ended, so the abort that waited for it should be requested again. */
    void (*abort_ready)(void *context, struct ju_thread *thread);

    uintptr_t reserved[8];
} ju_runtime;

/* One for each thread or fibre that uses transition records, aborts or suspension. The library owns
 * it and keeps more behind these fields. */
typedef struct ju_thread {
    ju_transition *transitions; /* the newest record, or NULL; at offset 0 for generated code */
    void *user_data;
    const ju_runtime *runtime;
} ju_thread;

/* Attaches the calling thread and makes the result current. It is detached when the thread exits.
 * `runtime` is borrowed and may be NULL. Threads: any. Signals: unsafe. */
JU_API ju_status ju_attach_thread(const ju_runtime *runtime, void *user_data, ju_thread **thread);

/* The same for a fibre, which becomes current only through ju_switch_thread. Its stack must stay
 * readable until it is detached. Threads: any. Signals: unsafe. */
JU_API ju_status ju_attach_fibre(const ju_runtime *runtime, void *user_data, void *stack,
                                 size_t stack_size, ju_thread **thread);

/* Frees a thread's or fibre's state. It must not be current on another thread. Threads: any.
 * Signals: unsafe. */
JU_API void ju_detach_thread(ju_thread *thread);

/* Makes `thread` current, around a switch of stacks. Returns what was current. Threads: any.
 * Signals: unsafe. */
JU_API ju_thread *ju_switch_thread(ju_thread *thread);

/* The state that is current on this thread, or NULL. Threads: any. Signals: safe. */
JU_API ju_thread *ju_current_thread(void);

/* Pushing and popping for callers in C; `record` is a local variable of the caller. It is popped
 * with everything newer. Threads: the one on which `thread` is current. Signals: safe. */
JU_API void ju_push_transition(ju_thread *thread, ju_transition *record, ju_transition_kind kind,
                               uint16_t tag);
JU_API void ju_pop_transition(ju_thread *thread, ju_transition *record);

JU_END_DECLS
#endif
