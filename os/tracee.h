/* Holding the threads of another process with ptrace, and reading its files under /proc. */
#ifndef JU_OS_TRACEE_H
#define JU_OS_TRACEE_H

#include "base/writer.h"
#include "jitunwind/status.h"

typedef enum ju_tracee_state { JU_TRACEE_ASKED, JU_TRACEE_STOPPED, JU_TRACEE_GONE } ju_tracee_state;

typedef struct ju_tracee {
    int32_t id;
    ju_tracee_state state;
    int signal; /* the one that it was about to take when it stopped, or 0 */
} ju_tracee;

typedef struct ju_tracees {
    int32_t pid;
    ju_writer threads; /* ju_tracee, by id */
    bool missed_one;   /* in the latest pass over them */
} ju_tracees;

/* On failure too, those that were seized need releasing. */
ju_status ju_stop_tracees(ju_tracees *tracees);

/* Afterwards only threads that have not stopped yet are left. */
void ju_release_tracees(ju_tracees *tracees);

const ju_tracee *ju_find_tracee(const ju_tracees *tracees, int32_t id);

/* Replaces `out` with up to about `most` bytes of /proc/<id>/<name>, and a terminator. */
ju_status ju_read_proc_file(int32_t id, const char *name, size_t most, ju_writer *out);

#endif
