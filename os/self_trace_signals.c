/* Shares SIGTRAP, SIGSEGV and SIGSYS between the tracer and the program: see self_trace_signals.h.
 */
#include "os/self_trace_signals.h"

#include "base/compiler.h"
#include "os/probe.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIGNAL_BIT(signal) ((uint64_t)1 << ((signal) - 1))
#define TRACE_SIGNALS (SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGSYS))

enum { LAST_KERNEL_SIGNAL = 64 };

/* What rt_sigaction takes, which is not libc's struct. */
typedef struct kernel_action {
    uintptr_t handler;
    unsigned long flags;
    uintptr_t restorer;
    uint64_t mask;
} kernel_action;

static struct {
    ju_trace_handler *handler;
    kernel_action program_actions[SIGSYS + 1]; /* only those of the three are used */
    uint32_t removed_from_mask[LAST_KERNEL_SIGNAL + 1];
    uint64_t blocked_by_program; /* those of the three that the traced thread takes to be blocked */
} trace_signals;

static long swap_kernel_action(int signal, const void *action, void *old) {
    return syscall(SYS_rt_sigaction, signal, action, old, sizeof(uint64_t)) ? -errno : 0;
}

static long swap_kernel_mask(int how, const void *mask, void *old) {
    return syscall(SYS_rt_sigprocmask, how, mask, old, sizeof(uint64_t)) ? -errno : 0;
}

static bool is_trace_signal(int signal) {
    return SIGNAL_BIT(signal) & TRACE_SIGNALS;
}

/* A program that handles stack overflow needs our handler on its alternate stack too. */
static void install_trace_handler(int signal) {
    struct sigaction action = {.sa_sigaction = trace_signals.handler,
                               .sa_flags =
                                   SA_SIGINFO | SA_RESTART |
                                   (int)(trace_signals.program_actions[signal].flags & SA_ONSTACK)};
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask); /* sigfillset leaves out libc's own */
    sigaction(signal, &action, NULL);
}

static void take_signal(int signal) {
    kernel_action action;
    if (swap_kernel_action(signal, NULL, &action))
        return;
    if (is_trace_signal(signal)) {
        if (action.handler != (uintptr_t)trace_signals.handler)
            trace_signals.program_actions[signal] = action;
        install_trace_handler(signal);
    } else if (action.mask & TRACE_SIGNALS) {
        trace_signals.removed_from_mask[signal] = (uint32_t)(action.mask & TRACE_SIGNALS);
        action.mask &= ~TRACE_SIGNALS;
        swap_kernel_action(signal, &action, NULL);
    }
}

static void return_signal(int signal) {
    kernel_action action;
    if (swap_kernel_action(signal, NULL, &action))
        return;
    if (is_trace_signal(signal) && action.handler == (uintptr_t)trace_signals.handler) {
        swap_kernel_action(signal, &trace_signals.program_actions[signal], NULL);
    } else if (trace_signals.removed_from_mask[signal]) {
        action.mask |= trace_signals.removed_from_mask[signal];
        trace_signals.removed_from_mask[signal] = 0;
        swap_kernel_action(signal, &action, NULL);
    }
}

void ju_take_trace_signals(ju_trace_handler *handler) {
    trace_signals.handler = handler;
    for (int signal = 1; signal <= LAST_KERNEL_SIGNAL; signal++)
        take_signal(signal);
    uint64_t old = 0;
    swap_kernel_mask(SIG_UNBLOCK, &(uint64_t){TRACE_SIGNALS}, &old);
    trace_signals.blocked_by_program = old & TRACE_SIGNALS;
}

void ju_retake_fault_signal(void) {
    take_signal(SIGSEGV);
}

void ju_return_trace_signals(bool keep_handler) {
    for (int signal = 1; signal <= LAST_KERNEL_SIGNAL; signal++)
        if (!keep_handler || (signal != SIGTRAP && signal != SIGSEGV))
            return_signal(signal);
    swap_kernel_mask(SIG_BLOCK, &trace_signals.blocked_by_program, NULL);
}

static bool can_read_argument(const void *address, size_t size) {
    return !address || ju_readable_size((uintptr_t)address, size) == size;
}

static uint64_t interrupted_mask(const void *context) {
    uint64_t mask;
    memcpy(&mask, &((const ucontext_t *)context)->uc_sigmask, sizeof mask);
    return mask;
}

/* Here and below, a real call that only reads the old state lets the kernel check that pointer. */
static long emulate_sigprocmask(int how, const void *set, void *old, void *context) {
    if (!can_read_argument(set, sizeof(uint64_t)))
        return -EFAULT;
    uint64_t before = interrupted_mask(context) | trace_signals.blocked_by_program;
    if (set) {
        if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK)
            return -EINVAL;
        uint64_t mask;
        memcpy(&mask, set, sizeof mask);
        if (how != SIG_SETMASK)
            mask = how == SIG_BLOCK ? before | mask : before & ~mask;
        trace_signals.blocked_by_program = mask & TRACE_SIGNALS;
        mask &= ~TRACE_SIGNALS;
        memcpy(&((ucontext_t *)context)->uc_sigmask, &mask, sizeof mask);
    }
    long result = swap_kernel_mask(SIG_BLOCK, NULL, old);
    if (old && !result)
        memcpy(old, &before, sizeof before);
    return result;
}

static long emulate_sigaction(int signal, const void *action, void *old) {
    if (!is_trace_signal(signal)) {
        return_signal(signal);
        long result = swap_kernel_action(signal, action, old);
        take_signal(signal);
        return result;
    }
    if (!can_read_argument(action, sizeof(kernel_action)))
        return -EFAULT;
    kernel_action before = trace_signals.program_actions[signal];
    if (action) {
        memcpy(&trace_signals.program_actions[signal], action, sizeof before);
        install_trace_handler(signal);
    }
    long result = swap_kernel_action(signal, NULL, old);
    if (old && !result)
        memcpy(old, &before, sizeof before);
    return result;
}

/* A child inherits single-stepping, and needs our handler to turn it off. glibc's posix_spawn asks
 * clone3 to clear the handlers, and uses clone if it is told that there is no such call. */
static bool would_clear_handlers(long number, const void *arguments) {
    enum { CLONE3 = 435, CLEAR_SIGHAND_BIT = 32 };
    uint64_t flags = 0;
    if (number == CLONE3 && arguments && can_read_argument(arguments, sizeof flags))
        memcpy(&flags, arguments, sizeof flags);
    return flags >> CLEAR_SIGHAND_BIT & 1;
}

bool ju_emulate_signal_call(long number, const uintptr_t arguments[4], void *context,
                            long *result) {
    int first = (int)arguments[0];
    bool has_valid_size = arguments[3] == sizeof(uint64_t);
    if (number == SYS_rt_sigprocmask && has_valid_size)
        *result =
            emulate_sigprocmask(first, ju_pointer(arguments[1]), ju_pointer(arguments[2]), context);
    else if (number == SYS_rt_sigaction && has_valid_size && first > 0 &&
             first <= LAST_KERNEL_SIGNAL)
        *result = emulate_sigaction(first, ju_pointer(arguments[1]), ju_pointer(arguments[2]));
    else if (would_clear_handlers(number, ju_pointer(arguments[0])))
        *result = -ENOSYS;
    else
        return false;
    return true;
}

void ju_pass_signal_on(int signal, siginfo_t *info, void *context, void (*before_handler)(void)) {
    kernel_action action = trace_signals.program_actions[signal];
    bool is_ignored = action.handler == (uintptr_t)SIG_IGN;
    if (is_ignored && info->si_code <= 0)
        return;
    if (is_ignored || action.handler == (uintptr_t)SIG_DFL) {
        swap_kernel_action(signal, &(kernel_action){.handler = (uintptr_t)SIG_DFL}, NULL);
        (void)raise(signal);
        return;
    }
    if (action.flags & SA_RESETHAND)
        trace_signals.program_actions[signal].handler = (uintptr_t)SIG_DFL;
    uint64_t mask = (interrupted_mask(context) | action.mask) & ~TRACE_SIGNALS;
    swap_kernel_mask(SIG_SETMASK, &mask, NULL);
    before_handler();
    /* On x86 a handler that takes only the number ignores the other arguments. */
    ((ju_trace_handler *)ju_pointer(action.handler))(signal, info, context);
}
