/* Implements suspend_target.h. */
#include "tests/inspect/suspend_target.h"

#include <stdlib.h>
#include <unistd.h>

void doze(void) {
    usleep(100);
}

static void *run_target(void *argument) {
    target *t = argument;
    if (t->is_attached && ju_attach_thread(t->runtime, t, NULL))
        abort();
    t->id = ju_current_thread_id();
    t->body(t);
    return NULL;
}

void launch_target(target *t) {
    assert_int_equal(pthread_create(&t->thread, NULL, run_target, t), 0);
    while (!t->id)
        doze();
}

void start_target(target *t) {
    launch_target(t);
    await_round(t);
}

__attribute__((noinline)) void park(target *t) {
    while (!t->may_finish) {
        t->rounds++;
        doze();
    }
}

void await_round(target *t) {
    for (unsigned rounds = t->rounds; t->rounds == rounds;)
        doze();
}

void finish_target(target *t) {
    t->may_finish = true;
    assert_int_equal(pthread_join(t->thread, NULL), 0);
}

ju_suspension suspend_target(target *t) {
    ju_suspension suspension;
    assert_int_equal(ju_suspend_thread(t->id, PATIENCE_MS, &suspension), JU_OK);
    assert_true(suspension.is_valid);
    return suspension;
}

void resume_target(ju_suspension *suspension) {
    assert_int_equal(ju_resume_thread(suspension), JU_OK);
    assert_false(suspension->is_valid);
}

static void *thread_starter;

static void *note_thread_starter(void *unused) {
    thread_starter = __builtin_return_address(0);
    return unused;
}

bool is_whole_walk(ju_status status, uint64_t pc) {
    return status == JU_OK || status == JU_END ||
           (ju_host_arch() == JU_ARCH_RISCV64 && pc == (uintptr_t)thread_starter);
}

int prepare_suspension(void **state) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, note_thread_starter, NULL) || pthread_join(thread, NULL))
        return 1;
    return open_assembler(state) || ju_enable_suspension(STOP_SIGNAL);
}
