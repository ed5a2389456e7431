/* Implements signal_frames.h. */
#include "tests/support/signal_frames.h"

#include <dlfcn.h>
#include <jitunwind/arch.h>
#include <signal.h>
#include <unwind.h>

static __typeof__(_Unwind_Backtrace) *libgcc_backtrace;
static volatile sig_atomic_t crossed;

static _Unwind_Reason_Code note_interrupted_frame(struct _Unwind_Context *context, void *unused) {
    (void)unused;
    int is_exact = 0;
    _Unwind_GetIPInfo(context, &is_exact);
    crossed |= is_exact;
    return _URC_NO_REASON;
}

static void try_to_cross(int number) {
    (void)number;
    libgcc_backtrace(note_interrupted_frame, NULL);
}

bool system_unwinder_crosses_signals(void) {
    if (ju_host_arch() != JU_ARCH_PPC64LE)
        return true;
    /* The accelerator's own would cross, but glibc cancels a thread with libgcc_s itself. */
    libgcc_backtrace = (__typeof__(libgcc_backtrace))(uintptr_t)dlsym(
        dlopen("libgcc_s.so.1", RTLD_LAZY), "_Unwind_Backtrace");
    struct sigaction old;
    sigaction(SIGURG, &(struct sigaction){.sa_handler = try_to_cross}, &old);
    raise(SIGURG);
    sigaction(SIGURG, &old, NULL);
    return crossed;
}
