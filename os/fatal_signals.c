/* The handler for fatal signals. It has a report written, and then lets the signal do what it would
 * have done without us: run an earlier handler, or end the process.
 *
 * The report normally comes first, because an earlier handler may well call _exit. But a handler
 * that has been given a fault and has not ended the process is one that recovers from faults, as a
 * JIT's null checks need. From then on it comes first, and a fault is reported only if the handler
 * gives up, which it does by restoring the default action. */
#include "os/fatal_signals.h"

#include "os/copy.h"
#include "os/signal_stack.h"
#include "os/stop.h"

#include <errno.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct fatal_signal_kind {
    int number;
    const char *name;
    const char *causes[4]; /* for each si_code from 1 on */
} fatal_kinds[] = {
    {SIGSEGV, "SIGSEGV", {"address not mapped", "access not permitted"}},
    {SIGBUS, "SIGBUS", {"misaligned address", "no memory or file behind the address"}},
    {SIGILL, "SIGILL", {"illegal instruction", "illegal instruction"}},
    {SIGFPE,
     "SIGFPE",
     {"integer division by zero", "integer overflow", "floating-point division by zero",
      "floating-point overflow"}},
    {SIGABRT, "SIGABRT", {NULL}},
    {SIGTRAP, "SIGTRAP", {"breakpoint"}},
    {SIGSYS, "SIGSYS", {"system call refused by seccomp"}},
};

/* These have the same indices as fatal_kinds. */
static struct caught_signal {
    struct sigaction earlier;
    bool is_installed; /* Our handler is the current one, or a later one may call it. */
    atomic_int earlier_recovers;
} caught_signals[JU_COUNT(fatal_kinds)];

static ju_fatal_reporter *_Atomic fatal_reporter;

/* The id of the thread whose turn it is to report, or 0. Only that thread uses what follows. */
static atomic_uint reporting_thread;
static sigjmp_buf *volatile way_out_of_crash; /* NULL unless a report is being written */
static sigset_t mask_while_reporting;

static bool is_real_handler(const struct sigaction *action) {
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

/* Whether an instruction caused the signal, rather than kill or raise. */
static bool is_fault(const siginfo_t *info) {
    return info->si_code > 0;
}

static void restore_default_action(int number) {
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static bool has_default_action(int number) {
    struct sigaction now;
    return sigaction(number, NULL, &now) == 0 && now.sa_handler == SIG_DFL;
}

static void block_all_signals(sigset_t *old) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, old);
}

/* False if another thread has kept the turn for far longer than a report takes. After a fork, the
 * turn may be with a thread that this process does not have. */
static bool take_turn_to_report(void) {
    const uint64_t longest_wait = 30000000000;
    uint64_t deadline = ju_os_now() + longest_wait;
    unsigned self = (unsigned)ju_os_thread_id();
    for (unsigned owner = 0; !atomic_compare_exchange_strong(&reporting_thread, &owner, self);) {
        bool is_held = owner && owner != self &&
                       (syscall(SYS_tgkill, getpid(), owner, 0) == 0 || errno != ESRCH);
        if (is_held && !ju_os_wait(&reporting_thread, owner, deadline))
            return false;
        owner = is_held ? 0 : owner;
    }
    return true;
}

static void end_turn_to_report(void) {
    atomic_store(&reporting_thread, 0);
    ju_os_wake(&reporting_thread);
}

bool ju_try_crash_prone(void (*step)(void *), void *argument) {
    sigjmp_buf way_out;
    sigjmp_buf *outer = way_out_of_crash;
    if (sigsetjmp(way_out, false)) {
        way_out_of_crash = outer;
        pthread_sigmask(SIG_SETMASK, &mask_while_reporting, NULL);
        return false;
    }
    way_out_of_crash = &way_out;
    step(argument);
    way_out_of_crash = outer;
    return true;
}

/* The system calls here and below are bare because libc's are cancellation points. */
bool ju_wait_until_writable(int descriptor) {
    long seconds_and_nanoseconds[] = {5, 0};
    struct pollfd wanted = {.fd = descriptor, .events = POLLOUT};
    return syscall(SYS_ppoll, &wanted, 1, seconds_and_nanoseconds, NULL, 0) != 0;
}

static void discard_pending_signal(int number) {
    long no_wait[] = {0, 0};
    uint64_t set = (uint64_t)1 << (number - 1);
    syscall(SYS_rt_sigtimedwait, &set, NULL, no_wait, sizeof set);
}

static void call_reporter(void *signal) {
    ju_fatal_reporter *reporter = JU_ACQUIRE(fatal_reporter);
    pthread_sigmask(SIG_SETMASK, &mask_while_reporting, NULL);
    if (reporter)
        reporter(signal);
    block_all_signals(NULL);
}

/* Only a crash may interrupt the report. A fatal signal that an earlier handler has given up, and
 * perhaps raised again, has to stay blocked. Writing can raise signals too, which must not take the
 * place of the one that is being reported. */
static void report_on_spare_stack(void *signal) {
    sigset_t pending;
    sigpending(&pending);
    sigfillset(&mask_while_reporting);
    for (size_t i = 0; i < JU_COUNT(fatal_kinds); i++)
        if (!sigismember(&pending, fatal_kinds[i].number) &&
            !has_default_action(fatal_kinds[i].number))
            sigdelset(&mask_while_reporting, fatal_kinds[i].number);
    if (!ju_try_crash_prone(call_reporter, signal))
        block_all_signals(NULL);
    if (!sigismember(&pending, SIGPIPE))
        discard_pending_signal(SIGPIPE);
    if (!sigismember(&pending, SIGXFSZ))
        discard_pending_signal(SIGXFSZ);
}

/* The caller has the turn, and has blocked every signal. */
static void report_fatal_signal(size_t index, const siginfo_t *info, void *context) {
    const struct fatal_signal_kind *kind = &fatal_kinds[index];
    size_t cause = (size_t)info->si_code - 1;
    bool has_address = is_fault(info) && info->si_code != SI_KERNEL;
    bool is_sent =
        info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL;
    ju_fatal_signal signal = {.name = kind->name,
                              .cause = cause < JU_COUNT(kind->causes) ? kind->causes[cause] : NULL,
                              .has_address = has_address,
                              .is_bad_access = has_address && kind->number == SIGSEGV,
                              .address = has_address ? (uintptr_t)info->si_addr : 0,
                              .sender = is_sent && info->si_pid != getpid() ? info->si_pid : 0,
                              .context = context};
    ju_call_on_spare_stack(report_on_spare_stack, &signal);
}

/* An access need not fault twice: the report maps memory, perhaps where a stale pointer leads. */
static bool will_fault_again(int number, const siginfo_t *info) {
    bool is_bad_access = number == SIGSEGV
                             ? info->si_code == SEGV_MAPERR || info->si_code == SEGV_ACCERR
                             : number == SIGBUS && info->si_code == BUS_ADRERR;
    char byte;
    return is_bad_access && !ju_copy_own_memory((uintptr_t)info->si_addr, &byte, sizeof byte);
}

/* The signal comes again as the handler returns, so a core file has its details and the interrupted
 * registers. A real fault is better than one that we send: the kernel logs it, and qemu takes a
 * sent one for a fault of its own. */
static void die_on_return(int number, siginfo_t *info, void *context) {
    restore_default_action(number);
    sigdelset(&((ucontext_t *)context)->uc_sigmask, number);
    if (!will_fault_again(number, info) &&
        syscall(SYS_rt_tgsigqueueinfo, getpid(), (pid_t)ju_os_thread_id(), number, info))
        (void)raise(number);
}

/* The kernel has set the mask that this handler asked for, since ours asks for the same. */
static void call_earlier_handler(const struct sigaction *earlier, int number, siginfo_t *info,
                                 void *context) {
    if (earlier->sa_flags & SA_RESETHAND)
        restore_default_action(number);
    if (earlier->sa_flags & SA_SIGINFO)
        earlier->sa_sigaction(number, info, context);
    else
        earlier->sa_handler(number);
}

static bool earlier_handler_comes_first(struct caught_signal *caught, const siginfo_t *info) {
    return is_fault(info) && is_real_handler(&caught->earlier) &&
           !(caught->earlier.sa_flags & SA_RESETHAND) && JU_LOAD(caught->earlier_recovers);
}

static void report_if_given_up(size_t index, const siginfo_t *info, void *context) {
    if (!has_default_action(fatal_kinds[index].number))
        return;
    sigset_t mask;
    block_all_signals(&mask);
    if (take_turn_to_report()) {
        report_fatal_signal(index, info, context);
        end_turn_to_report();
    }
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

/* A thread that is about to end the process keeps the turn, so that no other begins a report which
 * would be cut short. Returns whether the earlier handler is to be called. */
static bool report_or_die(size_t index, siginfo_t *info, void *context) {
    struct caught_signal *caught = &caught_signals[index];
    sigset_t mask;
    block_all_signals(&mask);
    bool has_turn = JU_ACQUIRE(fatal_reporter) && take_turn_to_report();
    if (has_turn && !earlier_handler_comes_first(caught, info))
        report_fatal_signal(index, info, context);
    if (!is_real_handler(&caught->earlier)) {
        die_on_return(fatal_kinds[index].number, info, context);
        return false;
    }
    if (is_fault(info))
        JU_STORE(caught->earlier_recovers, true);
    if (has_turn)
        end_turn_to_report();
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return true;
}

static void on_fatal_signal(int number, siginfo_t *info, void *context) {
    unsigned reporter = atomic_load(&reporting_thread);
    if (reporter && reporter == (unsigned)ju_os_thread_id() && way_out_of_crash)
        siglongjmp(*way_out_of_crash, true);
    size_t index = 0;
    while (index + 1 < JU_COUNT(fatal_kinds) && fatal_kinds[index].number != number)
        index++;
    struct caught_signal *caught = &caught_signals[index];
    if (caught->earlier.sa_handler == SIG_IGN && !is_fault(info))
        return;

    int saved_errno = errno;
    bool report_comes_first = !earlier_handler_comes_first(caught, info);
    if (!report_comes_first || report_or_die(index, info, context)) {
        errno = saved_errno;
        call_earlier_handler(&caught->earlier, number, info, context);
        saved_errno = errno;
    }
    if (!report_comes_first)
        report_if_given_up(index, info, context);
    errno = saved_errno;
}

ju_status ju_catch_fatal_signals(ju_fatal_reporter *reporter, bool handlers_recover) {
    ju_status status = ju_reserve_spare_stack();
    if (status)
        return status;
    JU_RELEASE(fatal_reporter, reporter);
    for (size_t i = 0; i < JU_COUNT(fatal_kinds); i++) {
        struct caught_signal *caught = &caught_signals[i];
        struct sigaction now;
        sigaction(fatal_kinds[i].number, NULL, &now);
        JU_STORE(caught->earlier_recovers, handlers_recover);
        /* A handler that came after ours may call ours, so ours must never call that one. */
        if (now.sa_sigaction == on_fatal_signal || (caught->is_installed && is_real_handler(&now)))
            continue;
        caught->earlier = now;
        caught->is_installed = true;
        int kept_flags =
            is_real_handler(&now) ? now.sa_flags & (SA_NODEFER | SA_RESTART) : SA_RESTART;
        struct sigaction ours = {.sa_sigaction = on_fatal_signal,
                                 .sa_mask = now.sa_mask,
                                 .sa_flags = SA_SIGINFO | SA_ONSTACK | kept_flags};
        sigaction(fatal_kinds[i].number, &ours, NULL);
    }
    return JU_OK;
}

bool ju_release_fatal_signals(void) {
    bool has_left_all = true;
    JU_RELEASE(fatal_reporter, NULL);
    for (size_t i = 0; i < JU_COUNT(fatal_kinds); i++) {
        struct caught_signal *caught = &caught_signals[i];
        struct sigaction now;
        if (!caught->is_installed || sigaction(fatal_kinds[i].number, NULL, &now))
            continue;
        if (now.sa_sigaction == on_fatal_signal)
            sigaction(fatal_kinds[i].number, &caught->earlier, NULL);
        else if (is_real_handler(&now))
            has_left_all = false;
        caught->is_installed = now.sa_sigaction != on_fatal_signal && is_real_handler(&now);
    }
    return has_left_all;
}
