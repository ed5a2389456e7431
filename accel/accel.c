/* libjitunwind-accel: libgcc's three frame functions, answered from the core's table. Whatever the
 * core cannot take or does not know goes on to the real ones, and so does everything unless the
 * real unwinder is seen to ask us: not when we were loaded after it, nor under LLVM's libunwind. */
#define JU_NO_HANDOVER
#include "register/accel.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unwind.h>

static void add_frames(void *table);
static void remove_frames(void *table);
static const void *find_frame(void *pc, ju_fde_bases *bases);

JU_API void __register_frame(void *table) __attribute__((alias("add_frames")));
JU_API void __deregister_frame(void *table) __attribute__((alias("remove_frames")));
JU_API const void *_Unwind_Find_FDE(void *pc, ju_fde_bases *bases)
    __attribute__((alias("find_frame")));

static ju_accelerator accelerator;
static pthread_once_t started = PTHREAD_ONCE_INIT;

/* The real _Unwind_Find_FDE, once it is known to be consulting us. */
static _Atomic(ju_fde_finder *) consulted_fallback;

static _Thread_local enum {
    NOT_PROBING,
    PROBING,
    PROBED
} probe __attribute__((tls_model("initial-exec")));

static _Unwind_Reason_Code stop_walk(struct _Unwind_Context *context, void *unused) {
    (void)context;
    (void)unused;
    return _URC_END_OF_STACK;
}

static void *libgcc_function(const char *name) {
    return dlsym(dlopen("libgcc_s.so.1", RTLD_NOW), name);
}

/* The backtrace must be the real functions' own: nongnu libunwind may supply an earlier one. i386's
 * glibc has those functions for libgcc_s to use, and no backtrace. */
static bool real_unwinder_consults_us(void) {
    Dl_info module;
    void *library = dladdr((void *)accelerator.real.find, &module)
                        ? dlopen(module.dli_fname, RTLD_NOW | RTLD_NOLOAD)
                        : NULL;
    __typeof__(_Unwind_Backtrace) *backtrace = library ? dlsym(library, "_Unwind_Backtrace") : NULL;
    if (library && !backtrace)
        backtrace = libgcc_function("_Unwind_Backtrace");
    probe = PROBING;
    if (backtrace)
        backtrace(stop_walk, NULL);
    bool consulted = probe == PROBED;
    probe = NOT_PROBING;
    return consulted;
}

static void *real_function(const char *name) {
    void *next = dlsym(RTLD_NEXT, name);
    return next ? next : libgcc_function(name);
}

static void start_accelerator(void) {
    accelerator.own = (ju_unwinder_calls){add_frames, remove_frames, find_frame};
    accelerator.real =
        (ju_unwinder_calls){(ju_frame_registrar *)real_function("__register_frame"),
                            (ju_frame_registrar *)real_function("__deregister_frame"),
                            (ju_fde_finder *)real_function("_Unwind_Find_FDE")};
    accelerator.core = ju_accel_core();
    accelerator.is_consulted = real_unwinder_consults_us();
    if (accelerator.is_consulted)
        JU_RELEASE(consulted_fallback, accelerator.real.find);
}

/* Other libraries' constructors can get here before ours does. */
const ju_accelerator *ju_accelerator_state(void) {
    pthread_once(&started, start_accelerator);
    return &accelerator;
}

__attribute__((constructor)) static void start_before_any_signal(void) {
    ju_accelerator_state();
}

static void add_frames(void *table) {
    if (!ju_accelerator_state()->is_consulted || !table ||
        !ju_accel_take(table, accelerator.real.add))
        accelerator.real.add(table);
}

static void remove_frames(void *table) {
    if (!ju_accelerator_state()->is_consulted || !ju_accel_drop(table))
        accelerator.real.remove(table);
}

static JU_NOINLINE const void *find_frame_unconsulted(void *pc, ju_fde_bases *bases) {
    if (probe != NOT_PROBING)
        probe = PROBED;
    else if (ju_accelerator_state()->is_consulted)
        return ju_accel_find(pc, bases, accelerator.real.find);
    return accelerator.real.find(pc, bases);
}

static const void *find_frame(void *pc, ju_fde_bases *bases) {
    ju_fde_finder *fallback = JU_ACQUIRE(consulted_fallback);
    return JU_LIKELY(fallback) ? ju_accel_find(pc, bases, fallback)
                               : find_frame_unconsulted(pc, bases);
}
