/* A function's life: register, move, deregister. Threads: any. Signals: unsafe.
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
    /* ju_import_perf_padding's bytes follow each section of its code, whose functions are added
     * together and in ascending order. perf can then unwind through them although they touch. */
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
    JU_ROUTE_ACCELERATOR = 2,   /* libgcc asks our table, through libjitunwind-accel */
    JU_ROUTE_LLVM = 4,          /* LLVM's libunwind */
    JU_ROUTE_NONGNU = 8,        /* nongnu libunwind's _U_dyn_register */
    JU_ROUTE_PRIVATE_COPY = 16, /* a further copy of libgcc, as under -static-libgcc */
    JU_ROUTE_REUSE_REPAIR = 32  /* a libgcc here loses reused addresses, and we make up for it */
};

/* The routes in use. It also looks for unwinder libraries loaded since the first
 * registration, which it then serves too. */
JU_API unsigned ju_routes(void);

/* Adds or withdraws an unwinder that only its own module can name. Calls are counted. */
typedef void ju_frame_registrar(void *table);
JU_API ju_status ju_add_unwinder(ju_frame_registrar *add, ju_frame_registrar *remove,
                                 void (*find_fde)(void));
JU_API void ju_retire_unwinder(ju_frame_registrar *add);

/* Under -static-libgcc a module throws with a hidden unwinder of its own, so each file that
 * includes this header hands over the one it is linked with. Define JU_NO_HANDOVER to leave that
 * out, as a file must that reaches us only through dlopen. */
#if defined(__GNUC__) && !defined(JU_NO_HANDOVER)
void ju_linked_register_frame(void *table) __asm__("__register_frame");
void ju_linked_deregister_frame(void *table) __asm__("__deregister_frame");
void ju_linked_find_fde(void) __asm__("_Unwind_Find_FDE");
int ju_linked_cxa_atexit(void (*function)(void *), void *argument,
                         void *module) __asm__("__cxa_atexit");
extern void *ju_linked_module __asm__("__dso_handle") __attribute__((visibility("hidden")));

static void ju_take_back_unwinder(void *unused) {
    (void)unused;
    ju_retire_unwinder(ju_linked_register_frame);
}

__attribute__((constructor(101))) static void ju_hand_over_unwinder(void) {
    ju_add_unwinder(ju_linked_register_frame, ju_linked_deregister_frame, ju_linked_find_fde);
    ju_linked_cxa_atexit(ju_take_back_unwinder, NULL, &ju_linked_module);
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
