/* Stops, reads and releases the threads of another process with ptrace.
 *
 * Threads are seized and interrupted, which sends no signal, so the kernel lets them go on if we
 * die. Their stops are only ever peeked at (WNOWAIT): collecting one makes the kernel forget the
 * signal that the thread was about to take, which our death would then lose. */
#include "os/tracee.h"

#include "base/error.h"
#include "os/proc.h"
#include "os/stop.h"

#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int compare_tracees(const void *left, const void *right) {
    int32_t a = ((const ju_tracee *)left)->id;
    int32_t b = ((const ju_tracee *)right)->id;
    return (a > b) - (a < b);
}

static const ju_tracee *tracee_among(const ju_tracees *tracees, size_t count, int32_t id) {
    return count ? bsearch(&(ju_tracee){.id = id}, tracees->threads.bytes, count, sizeof(ju_tracee),
                           compare_tracees)
                 : NULL;
}

const ju_tracee *ju_find_tracee(const ju_tracees *tracees, int32_t id) {
    return tracee_among(tracees, JU_ITEM_COUNT(tracees->threads, ju_tracee), id);
}

static ju_status seize_thread(ju_tracees *tracees, int32_t id) {
    if (!ju_begin_put(&tracees->threads, sizeof(ju_tracee)))
        return ju_fail_memory();
    if (ptrace(PTRACE_SEIZE, id, NULL, NULL) == 0) {
        ptrace(PTRACE_INTERRUPT, id, NULL, NULL);
        ju_put_bytes(&tracees->threads, &(ju_tracee){.id = id}, sizeof(ju_tracee));
        return JU_OK;
    }
    int error = errno;
    ju_task_facts facts = ju_facts_of_task(id);
    if (error == ESRCH || facts.has_ended) {
        tracees->missed_one |= id != tracees->pid;
        return JU_OK;
    }
    if (facts.tracer)
        return ju_fail(JU_ERR_BUSY, "thread %d is being traced by %ld", (int)id, facts.tracer);
    errno = error;
    return ju_process_failure("attach to thread", id);
}

typedef struct seizing_pass {
    ju_tracees *tracees;
    size_t known; /* those from earlier passes, which are sorted */
} seizing_pass;

static ju_status seize_if_new(void *context, int32_t id) {
    const seizing_pass *pass = context;
    return tracee_among(pass->tracees, pass->known, id) ? JU_OK : seize_thread(pass->tracees, id);
}

static void sort_tracees(ju_tracees *tracees) {
    if (tracees->threads.size)
        qsort(tracees->threads.bytes, JU_ITEM_COUNT(tracees->threads, ju_tracee), sizeof(ju_tracee),
              compare_tracees);
}

static ju_status seize_new_threads(ju_tracees *tracees) {
    seizing_pass pass = {tracees, JU_ITEM_COUNT(tracees->threads, ju_tracee)};
    ju_status status = ju_each_task(tracees->pid, seize_if_new, &pass);
    sort_tracees(tracees);
    return status;
}

/* The tracer must reap a dead thread before its parent can wait for it. If that parent is this
 * process, the exit status is left for our caller to collect. */
static void collect_tracee(const ju_tracees *tracees, ju_tracee *tracee) {
    siginfo_t event;
    if (tracee->id != tracees->pid || ju_facts_of_task(tracee->id).parent != getpid())
        waitid(P_PID, (id_t)tracee->id, &event, WEXITED | WNOHANG | __WALL);
    tracee->state = JU_TRACEE_GONE;
}

static void poll_tracee(const ju_tracees *tracees, ju_tracee *tracee) {
    siginfo_t event = {0};
    if (waitid(P_PID, (id_t)tracee->id, &event, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL)) {
        tracee->state = JU_TRACEE_GONE;
    } else if (event.si_pid && event.si_code == CLD_TRAPPED) {
        tracee->state = JU_TRACEE_STOPPED;
        tracee->signal = event.si_status >> 8 ? 0 : event.si_status; /* 0 for our own interrupt */
    } else if (event.si_pid ||
               (tracee->id == tracees->pid && ju_facts_of_task(tracee->id).has_ended)) {
        collect_tracee(tracees, tracee); /* waitid reports a dead main thread last */
    }
}

int64_t ju_tracing_clock(void) {
    return (int64_t)ju_os_now();
}

/* We poll, because no wait with a time limit leaves SIGCHLD alone. A thread on another CPU stops
 * within microseconds, and a sleep would keep it stopped for longer, so the first polls follow at
 * once. Yielding would be worse: on a busy machine it gives away a whole time slice.
 * Returns false once the time is up. */
static bool pause_between_polls(int64_t start) {
    enum {
        TIME_LIMIT = 1000000000,
        SPIN_TIME = 40000,
        FIRST_PAUSE = 20000,
        LONGEST_PAUSE = 5000000
    };
    int64_t waited = ju_tracing_clock() - start;
    if (waited > TIME_LIMIT)
        return false;
    long pause = FIRST_PAUSE + (long)(waited / 16);
    if (waited > SPIN_TIME)
        nanosleep(&(struct timespec){.tv_nsec = pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE},
                  NULL);
    return true;
}

/* The main thread is polled last. */
static void await_tracees(ju_tracees *tracees) {
    int64_t start = ju_tracing_clock();
    bool is_waiting;
    do {
        is_waiting = false;
        for (size_t i = JU_ITEM_COUNT(tracees->threads, ju_tracee); i--;) {
            ju_tracee *tracee = &JU_ITEMS(tracees->threads, ju_tracee)[i];
            if (tracee->state == JU_TRACEE_ASKED)
                poll_tracee(tracees, tracee);
            is_waiting |= tracee->state == JU_TRACEE_ASKED;
        }
    } while (is_waiting && pause_between_polls(start));
}

ju_status ju_stop_tracee(ju_tracees *tracees, int32_t id) {
    size_t count = JU_ITEM_COUNT(tracees->threads, ju_tracee);
    tracees->threads.failed = false;
    ju_status status = ju_find_tracee(tracees, id) ? JU_OK : seize_thread(tracees, id);
    if (status || JU_ITEM_COUNT(tracees->threads, ju_tracee) == count)
        return status ? status : JU_NOT_FOUND;
    ju_tracee *tracee = &JU_ITEMS(tracees->threads, ju_tracee)[count];
    int64_t start = ju_tracing_clock();
    do
        poll_tracee(tracees, tracee);
    while (tracee->state == JU_TRACEE_ASKED && pause_between_polls(start));
    status = tracee->state == JU_TRACEE_STOPPED ? JU_OK : JU_NOT_FOUND;
    sort_tracees(tracees);
    return status;
}

/* Only a running thread can start another, so the last pass is one that finds no new thread, not
 * even one that ended before it could be seized. */
ju_status ju_stop_tracees(ju_tracees *tracees) {
    enum { MOST_MISSES = 64 };
    tracees->threads.failed = false;
    for (unsigned passes = 0, misses = 0;; passes++) {
        size_t size = tracees->threads.size;
        tracees->missed_one = false;
        ju_status status = seize_new_threads(tracees);
        bool has_grown = size != tracees->threads.size;
        if (has_grown || !passes)
            await_tracees(tracees);
        if (status || !(has_grown || !passes || (tracees->missed_one && misses++ < MOST_MISSES)))
            return status;
    }
}

/* Returns whether any was stopped and has been killed since. */
static bool detach_stopped_tracees(ju_tracees *tracees) {
    bool any_killed = false;
    for (size_t i = 0; i < JU_ITEM_COUNT(tracees->threads, ju_tracee); i++) {
        ju_tracee *tracee = &JU_ITEMS(tracees->threads, ju_tracee)[i];
        if (tracee->state == JU_TRACEE_ASKED)
            poll_tracee(tracees, tracee);
        if (tracee->state != JU_TRACEE_STOPPED)
            continue;
        bool is_killed =
            ptrace(PTRACE_DETACH, tracee->id, NULL, ju_pointer((uint64_t)tracee->signal));
        tracee->state = is_killed ? JU_TRACEE_ASKED : JU_TRACEE_GONE;
        any_killed |= is_killed;
    }
    return any_killed;
}

void ju_release_tracees(ju_tracees *tracees) {
    if (detach_stopped_tracees(tracees))
        await_tracees(tracees);
    ju_tracee *threads = JU_ITEMS(tracees->threads, ju_tracee);
    size_t kept = 0;
    for (size_t i = 0; i < JU_ITEM_COUNT(tracees->threads, ju_tracee); i++) {
        if (threads[i].state != JU_TRACEE_GONE)
            threads[kept++] = threads[i];
        else if (threads[i].id == tracees->pid && ju_facts_of_task(tracees->pid).has_ended)
            collect_tracee(tracees, &threads[i]); /* The other threads are reaped by now. */
    }
    tracees->threads.size = kept * sizeof *threads;
}

bool ju_read_tracee_memory(int32_t id, uint64_t address, void *buffer, size_t size) {
    struct iovec local = {buffer, size};
    struct iovec remote = {ju_pointer(address), size};
    return process_vm_readv(id, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool ju_write_tracee_memory(int32_t id, uint64_t address, const void *bytes, size_t size) {
    struct iovec local = {ju_pointer((uintptr_t)bytes), size};
    struct iovec remote = {ju_pointer(address), size};
    return process_vm_writev(id, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static size_t read_register_set(int32_t id, unsigned set, void *buffer, size_t size) {
    struct iovec vector = {buffer, size};
    return ptrace(PTRACE_GETREGSET, id, ju_pointer(set), &vector) ? 0 : vector.iov_len;
}

size_t ju_read_tracee_registers(int32_t id, void *buffer, size_t size) {
    return read_register_set(id, NT_PRSTATUS, buffer, size);
}

uint64_t ju_tracee_signature_mask(int32_t id) {
    uint64_t masks[2]; /* for data and for code */
    return read_register_set(id, NT_ARM_PAC_MASK, masks, sizeof masks) ? masks[1] : 0;
}
