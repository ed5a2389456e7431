/* Threads are seized and interrupted, which sends no signal, so the kernel lets them go on if we
 * die. Their stops are only ever peeked at (WNOWAIT): collecting one makes the kernel forget the
 * signal that the thread was about to take, which our death would then lose. */
#include "os/tracee.h"

#include "base/error.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static ju_status process_failure(const char *action, int32_t id) {
    int error = errno;
    return ju_fail(error == ENOENT || error == ESRCH ? JU_ERR_GONE : JU_ERR_SYSTEM,
                   "cannot %s %d: %s", action, (int)id, strerror(error == ENOENT ? ESRCH : error));
}

ju_status ju_read_proc_file(int32_t id, const char *name, size_t most, ju_writer *out) {
    enum { PIECE = 4096 };
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)id, name);
    int file = open64(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return process_failure("inspect process", id);
    ju_writer_clear(out);
    ssize_t size = 1;
    for (uint8_t *space; size > 0 && out->size < most && (space = ju_begin_put(out, PIECE));)
        if ((size = read(file, space, PIECE)) > 0)
            ju_end_put(out, space + size);
    ju_status status = size < 0 ? process_failure("inspect process", id) : JU_OK;
    close(file);
    ju_put_u8(out, 0);
    return out->failed ? ju_fail_memory() : status;
}

typedef struct task_facts {
    bool has_ended;
    long process;
    long parent;
    long tracer;
} task_facts;

static long status_number(const char *text, const char *label) {
    const char *line = strstr(text, label);
    return line ? strtol(line + strlen(label), NULL, 10) : 0;
}

/* It needs no memory, so neither does letting go. */
static task_facts facts_of_task(int32_t id) {
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/status", (int)id);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = file < 0 ? -1 : read(file, text, sizeof text - 1);
    bool is_missing = size < 0 && (errno == ENOENT || errno == ESRCH);
    if (file >= 0)
        close(file);
    text[size < 0 ? 0 : size] = '\0';
    return (task_facts){.has_ended = is_missing || strstr(text, "\nState:\tZ") ||
                                     strstr(text, "\nState:\tX"),
                        .process = status_number(text, "\nTgid:"),
                        .parent = status_number(text, "\nPPid:"),
                        .tracer = status_number(text, "\nTracerPid:")};
}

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
    task_facts facts = facts_of_task(id);
    if (error == ESRCH || facts.has_ended) {
        tracees->missed_one |= id != tracees->pid;
        return JU_OK;
    }
    if (facts.tracer)
        return ju_fail(JU_ERR_BUSY, "thread %d is being traced by %ld", (int)id, facts.tracer);
    errno = error;
    return process_failure("attach to thread", id);
}

static ju_status seize_new_threads(ju_tracees *tracees) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", (int)tracees->pid);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return process_failure("attach to process", tracees->pid);
    size_t known = JU_ITEM_COUNT(tracees->threads, ju_tracee);
    ju_status status = JU_OK;
    _Alignas(struct dirent64) char entries[4096]; /* opendir would call malloc */
    for (long size;
         !status && (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size && !status;) {
            const char *entry = entries + at;
            int32_t id = (int32_t)strtol(entry + offsetof(struct dirent64, d_name), NULL, 10);
            if (id && !tracee_among(tracees, known, id))
                status = seize_thread(tracees, id);
            at += ((const struct dirent64 *)(const void *)entry)->d_reclen;
        }
    }
    close(folder);
    if (tracees->threads.size)
        qsort(tracees->threads.bytes, JU_ITEM_COUNT(tracees->threads, ju_tracee), sizeof(ju_tracee),
              compare_tracees);
    return status;
}

/* A traced thread's end must be collected before its parent hears of it. If that parent is this
 * process, the news is for our caller. */
static void collect_tracee(const ju_tracees *tracees, ju_tracee *tracee) {
    siginfo_t news;
    if (tracee->id != tracees->pid || facts_of_task(tracee->id).parent != getpid())
        waitid(P_PID, (id_t)tracee->id, &news, WEXITED | WNOHANG | __WALL);
    tracee->state = JU_TRACEE_GONE;
}

static void poll_tracee(const ju_tracees *tracees, ju_tracee *tracee) {
    siginfo_t news = {0};
    if (waitid(P_PID, (id_t)tracee->id, &news, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL)) {
        tracee->state = JU_TRACEE_GONE;
    } else if (news.si_pid && news.si_code == CLD_TRAPPED) {
        tracee->state = JU_TRACEE_STOPPED;
        tracee->signal = news.si_status >> 8 ? 0 : news.si_status; /* else it is our own event */
    } else if (news.si_pid || (tracee->id == tracees->pid && facts_of_task(tracee->id).has_ended)) {
        collect_tracee(tracees, tracee); /* a main thread's end is news only after the others' */
    }
}

static int64_t tracee_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* There is no wait with a time limit that leaves SIGCHLD alone. The main thread comes last. */
static void await_tracees(ju_tracees *tracees) {
    enum { PATIENCE = 1000000000, FIRST_PAUSE = 10000, LONGEST_PAUSE = 5000000 };
    int64_t deadline = tracee_clock() + PATIENCE;
    for (long pause = FIRST_PAUSE;; pause = pause < LONGEST_PAUSE ? 2 * pause : pause) {
        bool is_late = tracee_clock() > deadline;
        bool is_waiting = false;
        for (size_t i = JU_ITEM_COUNT(tracees->threads, ju_tracee); i--;) {
            ju_tracee *tracee = &JU_ITEMS(tracees->threads, ju_tracee)[i];
            if (tracee->state == JU_TRACEE_ASKED)
                poll_tracee(tracees, tracee);
            is_waiting |= tracee->state == JU_TRACEE_ASKED;
        }
        if (!is_waiting || is_late)
            return;
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
    }
}

/* Only a running thread can start another, so the last pass is one that finds no new thread, not
 * even one that ended before it could be seized. */
ju_status ju_stop_tracees(ju_tracees *tracees) {
    enum { MOST_MISSES = 64 };
    long process = facts_of_task(tracees->pid).process;
    if (process)
        tracees->pid = (int32_t)process; /* it may have been given by one of its threads */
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
        else if (threads[i].id == tracees->pid && facts_of_task(tracees->pid).has_ended)
            collect_tracee(tracees, &threads[i]); /* now that the others have been */
    }
    tracees->threads.size = kept * sizeof *threads;
}
