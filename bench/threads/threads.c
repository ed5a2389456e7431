/* `suspend`: the wall time to stop a sleeping thread, walk it and let it go on.
 * `snapshot`: a snapshot of the calling thread.
 *
 *     size=N          generated frames on the stack
 *     with=backtrace  backtrace(3) instead, which for `suspend` a signal makes the thread call */
#include "bench/harness/worker.h"
#include "tests/support/gen.h"

#include <execinfo.h>
#include <jitunwind/jitunwind.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

enum { NATIVE_FRAMES = 32, TIMEOUT_MS = 10000 };

static size_t depth;
static bool with_backtrace;
static gen_function *functions;
static void **pcs;
static void *buffer;
static size_t buffer_size;

static pthread_t sleeper;
static ju_thread_id sleeper_id;
static sem_t answered;

static void take_backtrace(void) {
    BENCH_CHECK((size_t)backtrace(pcs, (int)(depth + NATIVE_FRAMES)) > depth);
}

static void answer_with_backtrace(int number) {
    (void)number;
    take_backtrace();
    sem_post(&answered);
}

static void sleep_for_ever(void) {
    sleeper_id = ju_current_thread_id();
    sem_post(&answered);
    for (;;)
        pause();
}

static void *run_sleeper(void *unused) {
    BENCH_OK(ju_attach_thread(NULL, NULL, NULL));
    gen_run(functions[0], (uintptr_t)sleep_for_ever, 0, 0);
    return unused;
}

static void suspend_and_walk(void) {
    ju_suspension suspension;
    ju_cursor cursor;
    BENCH_CHECK(ju_suspend_thread(sleeper_id, TIMEOUT_MS, &suspension) == JU_OK);
    BENCH_CHECK(ju_cursor_init_suspended(&cursor, &suspension) == JU_OK);
    size_t count = 0;
    do {
        ju_frame frame;
        ju_get_frame(&cursor, &frame);
        pcs[count++] = (void *)(uintptr_t)frame.pc;
    } while (count < depth + NATIVE_FRAMES && ju_step(&cursor) == JU_OK);
    BENCH_CHECK(ju_resume_thread(&suspension) == JU_OK && count > depth);
}

static void walk_sleeper(size_t rounds) {
    while (rounds--) {
        if (with_backtrace)
            BENCH_CHECK(!pthread_kill(sleeper, SIGUSR2) && !sem_wait(&answered));
        else
            suspend_and_walk();
    }
}

static void take_snapshot(void) {
    ju_cursor cursor;
    const ju_snapshot *snapshot;
    ju_cursor_init(&cursor);
    BENCH_CHECK(ju_take_snapshot(&cursor, NULL, buffer, buffer_size, &snapshot) == JU_OK);
    BENCH_CHECK(snapshot->chain_count == 3 && snapshot->chains[1].frame_count == depth);
}

static void look_at_own_stack(size_t rounds) {
    while (rounds--)
        (with_backtrace ? take_backtrace : take_snapshot)();
}

static void look_under_chain(size_t rounds) {
    gen_run(functions[0], (uintptr_t)look_at_own_stack, rounds, 0);
}

static double time_suspend(void) {
    return bench_time_beside(walk_sleeper, NULL);
}

static double time_snapshot(void) {
    return bench_time(look_under_chain);
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    depth = bench_number("size", 100);
    with_backtrace = bench_option_is("with", "backtrace");
    functions = bench_allocate(depth, sizeof *functions);
    pcs = (void **)bench_allocate(depth + NATIVE_FRAMES, sizeof *pcs);
    buffer_size = ju_snapshot_size(depth + NATIVE_FRAMES, 3);
    buffer = bench_allocate(buffer_size, 1);
    gen_arena arena = gen_arena_new(depth * 1024, 0);
    gen_chain(&arena, "link", functions, depth);

    BENCH_OK(ju_enable_suspension(SIGUSR1));
    signal(SIGUSR2, answer_with_backtrace);
    sem_init(&answered, 0, 0);
    BENCH_CHECK(!pthread_create(&sleeper, NULL, run_sleeper, NULL) && !sem_wait(&answered));
    return bench_serve((const bench_measure[]){
        {"suspend", time_suspend}, {"snapshot", time_snapshot}, {NULL, NULL}});
}
