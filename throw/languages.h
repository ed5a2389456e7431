/* Recognising other languages' runtimes by their personality routines, without linking them and
 * without the dynamic loader's lock. */
#ifndef JU_THROW_LANGUAGES_H
#define JU_THROW_LANGUAGES_H

#include <stdbool.h>
#include <stdint.h>

/* Whose personality routine a frame has. */
typedef enum ju_routine {
    JU_ROUTINE_OTHER,
    JU_ROUTINE_LIBSTDCXX,
    JU_ROUTINE_LIBCXXABI,
    JU_ROUTINE_C,           /* gcc's, for cleanup attributes; also Rust's where it acts alike */
    JU_ROUTINE_CLAUSES,     /* ours, for a function with clauses */
    JU_ROUTINE_HIDING_CALL, /* these two are ours too: see throw/call.h */
    JU_ROUTINE_FILTER_CALL
} ju_routine;

/* Returns whose routine this is. It does not recognise our own, so the result is at most
 * JU_ROUTINE_C. */
ju_routine ju_identify_personality(uintptr_t personality);

typedef enum ju_rust_evidence {
    JU_NOT_RUST,
    JU_IN_RUST_MODULE, /* It has no name, and its module holds Rust's runtime. */
    JU_NAMED_AS_RUST
} ju_rust_evidence;

/* Whether a personality routine is Rust's. The first call for it reads its module's file. */
ju_rust_evidence ju_find_rust_evidence(uintptr_t personality);

/* Whether a personality or stop function reads contexts with the accelerator's accessors. One that
 * has a private copy of libgcc, or was loaded with RTLD_DEEPBIND, does not. */
typedef enum ju_binding {
    JU_BINDING_UNKNOWN, /* It is bound lazily, and has not called an accessor yet. */
    JU_BOUND_TO_US,
    JU_BOUND_ELSEWHERE
} ju_binding;

ju_binding ju_accessor_binding(uintptr_t function);

/* __cxa_eh_globals, as far as libstdc++ and libc++abi agree. */
typedef struct ju_cxx_globals {
    void *caught;
    unsigned uncaught;
} ju_cxx_globals;

/* Any of these may be NULL, as they all are for a runtime that is hidden in a plug-in. */
typedef struct ju_cxx_runtime {
    ju_cxx_globals *(*get_globals)(void);
    void *(*allocate_exception)(uintptr_t size);
    void (*throw_exception)(void *object, void *type, void (*destructor)(void *));
    void *const *class_type_vtable;
} ju_cxx_runtime;

ju_cxx_runtime ju_cxx_runtime_of(uintptr_t personality);

typedef struct ju_cxx_catch_calls {
    void *(*begin)(void *exception);
    void (*end)(void);
} ju_cxx_catch_calls;

/* Returns the catch functions of the runtime that has thrown an exception with this cleanup
 * function. */
ju_cxx_catch_calls ju_catch_calls_of(uintptr_t cleanup);

#endif
