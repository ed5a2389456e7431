/* Stopping a thread with a signal whose handler waits.
 *
 * The signal carries nothing: the one open request is in `stop_request`. The thread that it names
 * answers with one compare-and-swap, and the asker withdraws it with another, so exactly one of
 * them wins. A signal that comes late, twice or from elsewhere finds no request and returns. */
#include "os/stop.h"

#include "base/error.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

/* musl comes without the kernel's headers. */
enum { PRIVATE_FUTEX_WAIT = 128, PRIVATE_FUTEX_WAKE = 129 };

enum { NANOSECONDS_PER_SECOND = 1000000000 };

/* An exiting thread blocks every signal and tells nobody, so the thread that waits for it checks
 * this often whether it still exists. */
enum { EXIT_POLL_NANOSECONDS = 2000000 };

/* A stopped thread keeps this in the frame of its signal handler. */
typedef struct parked_thread {
    void *context;
    void *current;
    atomic_uint may_go;
} parked_thread;

static int stop_signal; /* 0 if there is none */
static struct sigaction action_before_stops;
static _Atomic(void *(*)(void)) identify_thread;

/* This is 0 when there is no request, then request_to(the thread) while one is open, and then the
 * address of that thread's parked_thread once it has answered. */
static atomic_uintptr_t stop_request;
static atomic_uint stop_answers;

static uintptr_t request_to(ju_thread_id id) {
    return (uintptr_t)id << 1 | 1;
}

/* Makes a system call, and returns 0 or its errno value. */
static int call_keeping_errno(long number, uintptr_t a, uintptr_t b, uintptr_t c, const void *d) {
    int saved_errno = errno;
    int error = syscall(number, a, b, c, d) < 0 ? errno : 0;
    errno = saved_errno;
    return error;
}

ju_thread_id ju_os_thread_id(void) {
    return syscall(SYS_gettid);
}

uint64_t ju_os_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)now.tv_nsec;
}

bool ju_os_wait(atomic_uint *word, unsigned value, uint64_t deadline) {
    uint64_t now = ju_os_now();
    if (now >= deadline)
        return false;
    /* This system call takes its timeout as two longs, whatever the size of libc's time_t. */
    long left[] = {(long)((deadline - now) / NANOSECONDS_PER_SECOND),
                   (long)((deadline - now) % NANOSECONDS_PER_SECOND)};
    call_keeping_errno(SYS_futex, (uintptr_t)word, PRIVATE_FUTEX_WAIT, value,
                       deadline == JU_NO_DEADLINE ? NULL : left);
    return true;
}

void ju_os_wake(atomic_uint *word) {
    call_keeping_errno(SYS_futex, (uintptr_t)word, PRIVATE_FUTEX_WAKE, INT_MAX, NULL);
}

static void park_if_asked(int signal_number, siginfo_t *info, void *context) {
    (void)signal_number;
    (void)info;
    parked_thread parked = {.context = context, .current = JU_ACQUIRE(identify_thread)()};
#ifdef JU_THREAD_SANITIZER
    /* ThreadSanitizer runs handlers late, with a copy of a context that the thread has left by
     * then. */
    ucontext_t here = {0};
    getcontext(&here);
    parked.context = &here;
#endif
    uintptr_t request = request_to(ju_os_thread_id());
    if (!atomic_compare_exchange_strong(&stop_request, &request, (uintptr_t)&parked))
        return;
    atomic_fetch_add(&stop_answers, 1);
    ju_os_wake(&stop_answers);
    while (!JU_ACQUIRE(parked.may_go))
        ju_os_wait(&parked.may_go, 0, JU_NO_DEADLINE);
}

static bool reports_a_fault(int number) {
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGTRAP || number == SIGSYS;
}

ju_status ju_os_enable_stops(int signal_number, void *(*identify)(void)) {
    JU_RELEASE(identify_thread, identify);
    if (stop_signal)
        return stop_signal == signal_number
                   ? JU_OK
                   : ju_fail(JU_ERR_BUSY, "suspension uses signal %d already", stop_signal);
    if (reports_a_fault(signal_number))
        return ju_fail(JU_ERR_ARGUMENT, "signal %d reports faults", signal_number);
    struct sigaction old;
    if (sigaction(signal_number, NULL, &old) == 0 && old.sa_handler != SIG_DFL &&
        old.sa_handler != SIG_IGN)
        return ju_fail(JU_ERR_BUSY, "signal %d has a handler already", signal_number);
    struct sigaction action = {.sa_sigaction = park_if_asked,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    /* sigfillset would leave out libc's own signals, and pthread_cancel's unwinds the stack. */
    memset(&action.sa_mask, 0xff, sizeof action.sa_mask);
    if (sigaction(signal_number, &action, &action_before_stops))
        return ju_fail(JU_ERR_ARGUMENT, "signal %d cannot be handled", signal_number);
    stop_signal = signal_number;
    return JU_OK;
}

void ju_os_disable_stops(void) {
    if (!stop_signal)
        return;
    /* Ignoring a signal discards it wherever it is pending. */
    sigaction(stop_signal, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    sigaction(stop_signal, &action_before_stops, NULL);
    stop_signal = 0;
}

/* Signal 0 only checks that the thread exists. */
static ju_status signal_own_thread(ju_thread_id id, int number) {
    switch (call_keeping_errno(SYS_tgkill, (uintptr_t)getpid(), (uintptr_t)id, (uintptr_t)number,
                               NULL)) {
    case 0:
        return JU_OK;
    case ESRCH:
        return JU_ERR_GONE;
    case EAGAIN:
        return JU_ERR_LIMIT;
    default:
        return JU_ERR_SYSTEM;
    }
}

static ju_status await_answer(ju_thread_id id, uint64_t deadline) {
    for (bool has_waited = false;; has_waited = true) {
        unsigned answers = atomic_load(&stop_answers);
        if (atomic_load(&stop_request) != request_to(id))
            return JU_OK;
        if (has_waited && signal_own_thread(id, 0) == JU_ERR_GONE)
            return JU_ERR_GONE;
        uint64_t now = ju_os_now();
        if (now >= deadline)
            return JU_ERR_TIMEOUT;
        uint64_t poll = now + EXIT_POLL_NANOSECONDS;
        ju_os_wait(&stop_answers, answers, poll < deadline ? poll : deadline);
    }
}

ju_status ju_os_stop(ju_thread_id id, uint64_t deadline, ju_stopped_thread *stopped) {
    if (!stop_signal)
        return JU_ERR_UNSUPPORTED;
    if (id <= 0 || id > INT_MAX)
        return JU_ERR_GONE;
    uintptr_t request = request_to(id);
    atomic_store(&stop_request, request);
    ju_status status = signal_own_thread(id, stop_signal);
    if (status == JU_OK)
        status = await_answer(id, deadline);
    if (atomic_compare_exchange_strong(&stop_request, &request, 0))
        return status;
    parked_thread *parked = ju_pointer(request);
    *stopped = (ju_stopped_thread){parked->context, parked->current, parked};
    return JU_OK;
}

void ju_os_continue(const ju_stopped_thread *stopped) {
    parked_thread *parked = stopped->handle;
    JU_RELEASE(parked->may_go, 1);
    ju_os_wake(&parked->may_go);
}
