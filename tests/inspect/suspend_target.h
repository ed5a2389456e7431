/* Threads for the tests to suspend. */
#ifndef JU_TESTS_INSPECT_SUSPEND_TARGET_H
#define JU_TESTS_INSPECT_SUSPEND_TARGET_H

#include "jitunwind/suspend.h"
#include "tests/throw/harness.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#define STOP_SIGNAL SIGUSR1
enum { PATIENCE_MS = 60000 }; /* for a request that has to succeed, however busy the machine is */

typedef struct target {
    void (*body)(struct target *self);
    const ju_runtime *runtime;
    bool is_attached; /* with the target as its user data */

    pthread_t thread;
    _Atomic ju_thread_id id; /* set before the body runs */
    atomic_uint rounds;      /* of park */
    atomic_bool may_finish;
} target;

/* These return once the body is about to run, and once it has parked. */
void launch_target(target *t);
void start_target(target *t);

/* Counts rounds until finish_target. */
void park(target *t);
void await_round(target *t);
void finish_target(target *t);

/* Whether a walk that stopped at `pc` saw all of a thread. riscv64's C library has no rules for
 * most of its functions, among them the one that starts threads. Needs prepare_suspension. */
bool is_whole_walk(ju_status status, uint64_t pc);

void doze(void);
ju_suspension suspend_target(target *t);
void resume_target(ju_suspension *suspension);

/* cmocka's group fixture: open_assembler, and STOP_SIGNAL. */
int prepare_suspension(void **state);

#endif
