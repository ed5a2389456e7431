/* A function's life: register, grow, move, deregister. Threads: any. Signals: unsafe.
 *
 * When registration returns, lookups, walks and exceptions work. When removal returns, the address
 * can be reused. Never remove or move code that has a frame on a stack. */
#ifndef JITUNWIND_REGISTER_H
#define JITUNWIND_REGISTER_H

#include "emit.h"

JU_BEGIN_DECLS

/* Names what one call registered: it is the id of the first function. */
typedef ju_function_id ju_handle;

/* Registers the builder's function as running at `code`, which is not read, and resets the builder
 * whether or not that works. `name` and `handle` may be NULL. */
JU_API ju_status ju_register(ju_builder *builder, const char *name, const void *code, size_t size,
                             ju_handle *handle);

/* Removes all that the handle names. Needs no memory and waits for no reader. JU_ERR_STALE the
 * second time. */
JU_API ju_status ju_deregister(ju_handle handle);

/* Removes every handle that has code in a range, such as an arena. JU_ERR_OVERLAP, with nothing
 * removed, if one of them also has code outside it. Needs no memory. */
JU_API ju_status ju_deregister_range(const void *start, size_t size);

/* Makes the handle's one function `size` bytes long, and keeps its id. It may have frames on
 * stacks. `builder` describes all of it again, with the old code as before and its old clauses
 * first, and is reset. If that is NULL, the rules at the old end go on. On failure nothing changes.
 */
JU_API ju_status ju_grow(ju_handle handle, ju_builder *builder, size_t size);

/* Bracket any write to code that is registered, or will be before the write ends, and any copy of
 * it. Debuggers take their breakpoints out meanwhile, and the jitdump gets the new bytes. Both
 * calls take the same range, and brackets may nest and overlap. */
JU_API ju_status ju_begin_write(const void *code, size_t size);
JU_API ju_status ju_end_write(const void *code, size_t size);

/* Everything under the handle keeps its distance from the first function, which now runs at `code`.
 * Old and new may overlap. On failure it all stays where it was. */
JU_API ju_status ju_move(ju_handle handle, const void *code);

/* Functions that are registered, moved and removed as a whole. One thread at a time uses a batch.
 * Like a builder it keeps its first error, and NULL counts as JU_ERR_MEMORY. */
typedef struct ju_batch ju_batch;

enum {
    /* Leave the system unwinders alone: someone else tells them, or nobody needs to. */
    JU_BATCH_INDEX_ONLY = 1,
    /* Gaps of up to 64 bytes between its functions are padding, where nothing else will be
     * registered. libgcc then gets one table for all that are so close, instead of one for each. */
    JU_BATCH_PADDED = 2,
    /* ju_import_perf_padding's bytes follow each section of its code. perf can then unwind through
     * its functions although they touch. */
    JU_BATCH_PERF_PADDED = 4
};

/* Makes an empty batch, or NULL on failure, and frees one with whatever it has not registered. */
JU_API ju_batch *ju_batch_new(unsigned flags);
JU_API void ju_batch_free(ju_batch *batch);

/* Takes the builder's function and resets the builder. Returns the id it will have, or 0. */
JU_API ju_function_id ju_batch_add(ju_batch *batch, ju_builder *builder, const char *name,
                                   const void *code, size_t size);

/* Registers all of the batch or none of it, and leaves it empty for reuse. An empty batch gives the
 * handle 0, which ju_deregister and ju_move accept. */
JU_API ju_status ju_register_batch(ju_batch *batch, ju_handle *handle);

/* How functions reach the unwinders in this process. */
enum {
    JU_ROUTE_LIBGCC = 1,        /* __register_frame with whole tables */
    JU_ROUTE_ACCELERATOR = 2,   /* libgcc asks our table: libjitunwind-accel or ju_accelerate */
    JU_ROUTE_LLVM = 4,          /* LLVM's libunwind */
    JU_ROUTE_NONGNU = 8,        /* nongnu libunwind's _U_dyn_register */
    JU_ROUTE_PRIVATE_COPY = 16, /* a further copy of libgcc, as under -static-libgcc */
    JU_ROUTE_REUSE_REPAIR = 32  /* a libgcc here loses reused addresses, and we make up for it */
};

/* The routes in use. It also looks for unwinder libraries loaded since the first
 * registration, and gives them every live function. */
JU_API unsigned ju_routes(void);

/* Adds or withdraws an unwinder that only its own module can name. Calls are counted. */
typedef void ju_frame_registrar(void *table);
JU_API ju_status ju_add_unwinder(ju_frame_registrar *add, ju_frame_registrar *remove,
                                 void (*find_fde)(void));
JU_API void ju_retire_unwinder(ju_frame_registrar *add);

/* Makes libgcc_s ask our table for FDEs from now on, as it does under libjitunwind-accel, so that
 * it is given no more tables. This is for a JIT that is loaded with dlopen and cannot choose its
 * link order. The module that holds this library then stays loaded. On failure nothing changes. */
JU_API ju_status ju_accelerate(void);

/* Under -static-libgcc a module throws with a hidden unwinder of its own, so each file that
 * includes this header hands over the one it is linked with. Define JU_NO_HANDOVER to leave that
 * out, as a file must that reaches us only through dlopen. Only the code below calls these two. */
typedef struct ju_linked_unwinder {
    void (*functions[14])(void);
} ju_linked_unwinder;

JU_API void ju_hand_over_unwinder(const ju_linked_unwinder *unwinder);
JU_API void ju_take_back_unwinder(const ju_linked_unwinder *unwinder, bool is_unloading);

#if defined(__GNUC__) && !defined(JU_NO_HANDOVER)
/* LLVM's libunwind lacks the two that are weak. The module may have an allocator of its own. */
/* clang-format off */
#define JU_LINKED_FUNCTIONS(STRONG, WEAK) \
    STRONG(__register_frame) STRONG(__deregister_frame) STRONG(_Unwind_Find_FDE) \
    WEAK(__register_frame_info) WEAK(__deregister_frame_info) STRONG(free) \
    STRONG(_Unwind_GetCFA) STRONG(_Unwind_GetIPInfo) STRONG(_Unwind_GetGR) STRONG(_Unwind_SetGR) \
    STRONG(_Unwind_SetIP) STRONG(_Unwind_Resume) STRONG(_Unwind_ForcedUnwind) \
    STRONG(_Unwind_Backtrace)
/* clang-format on */
#define JU_DECLARE_LINKED(name) void ju_linked##name(void) __asm__(#name);
#define JU_DECLARE_WEAK_LINKED(name) __attribute__((weak)) JU_DECLARE_LINKED(name)
#define JU_NAME_LINKED(name) ju_linked##name,

JU_LINKED_FUNCTIONS(JU_DECLARE_LINKED, JU_DECLARE_WEAK_LINKED)
int ju_linked_cxa_atexit(void (*function)(void *), void *argument,
                         void *module) __asm__("__cxa_atexit");
extern void *ju_linked_module __asm__("__dso_handle") __attribute__((visibility("hidden")));

static const ju_linked_unwinder ju_unwinder_of_file = {
    {JU_LINKED_FUNCTIONS(JU_NAME_LINKED, JU_NAME_LINKED)}};
static bool ju_file_is_unloading;

/* dlclose runs this before the function below, and exit runs it after. */
__attribute__((destructor)) static void ju_note_unloading(void) {
    ju_file_is_unloading = true;
}

static void ju_end_handover(void *unused) {
    (void)unused;
    ju_take_back_unwinder(&ju_unwinder_of_file, ju_file_is_unloading);
}

__attribute__((constructor(101))) static void ju_begin_handover(void) {
    ju_hand_over_unwinder(&ju_unwinder_of_file);
    ju_linked_cxa_atexit(ju_end_handover, NULL, &ju_linked_module);
}
#endif

/* gdb 15 needs a global symbol that is safe in a program but not in a library. This line takes it
 * from the static library, and has no effect with the shared one. See docs/debuggers.md. */
#if !defined(JU_IN_PROGRAM) && (!defined(__PIC__) || defined(__PIE__))
#define JU_IN_PROGRAM
#endif
#if defined(JU_IN_PROGRAM) && defined(__GNUC__)
__asm__(".globl ju_is_in_program");
#endif

JU_END_DECLS
#endif
