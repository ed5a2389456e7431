/* Holding the threads of another process still, and reading their memory and registers. */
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
    bool missed_one;   /* a thread ended before the latest pass could seize it */
} ju_tracees;

/* Stops every thread. Even if it fails, ju_release_tracees must follow. */
ju_status ju_stop_tracees(ju_tracees *tracees);

/* Stops one thread. Returns JU_NOT_FOUND if it has ended, or does not stop within a second. */
ju_status ju_stop_tracee(ju_tracees *tracees, int32_t id);

/* Lets the stopped threads go on. Only those that have not stopped yet stay in the list. */
void ju_release_tracees(ju_tracees *tracees);

const ju_tracee *ju_find_tracee(const ju_tracees *tracees, int32_t id);

/* Returns false unless it read all `size` bytes. `id` is any living thread of the process. */
bool ju_read_tracee_memory(int32_t id, uint64_t address, void *buffer, size_t size);
bool ju_write_tracee_memory(int32_t id, uint64_t address, const void *bytes, size_t size);

/* A stopped thread's general registers, laid out as in a core file. Returns their size, or 0. */
size_t ju_read_tracee_registers(int32_t id, void *buffer, size_t size);

/* The bits of a code address that pointer authentication uses, or 0. */
uint64_t ju_tracee_signature_mask(int32_t id);

/* Nanoseconds on a clock that never goes back. They are signed, so that times can be subtracted. */
int64_t ju_tracing_clock(void);

#endif
