/* Everything at once: writers, readers, a thrower, a sampling signal, threads that come and go, and
 * one reader that stays suspended. Any wrong answer aborts.
 * usage: register_soak [LOOKUPS REGISTRATIONS] */
#include "jitunwind/walk.h"
#include "tests/jitinfo/churn.h"
#include "tests/jitinfo/ranges.h"
#include "tests/register/thrower.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { AREAS = 2, CHECKS_PER_CALL = 1000, RUNNING_THREADS = 4, SAMPLE_MICROSECONDS = 200 };

static uint64_t wanted_lookups = 500000;
static uint64_t wanted_registrations = 50000;

static churn *areas[AREAS];
static gen_function reading_frame;
static atomic_bool stop;
static _Atomic uint64_t lookups, registrations, throws, visitors, samples, jit_samples, seeds;

static void sample(int signal) {
    (void)signal;
    int saved = errno;
    void *pcs[32];
    size_t count = ju_backtrace(pcs, JU_COUNT(pcs));
    for (size_t i = 0; i < count; i++)
        jit_samples += owner_of((uintptr_t)pcs[i]) == reading_frame.handle;
    churn_reader reader = {.random = {samples++}};
    churn_check(areas[0], &reader);
    errno = saved;
}

static uintptr_t check_lookups(uintptr_t unused) {
    churn_reader reader = {.random = {seeds++ << 32}};
    for (unsigned i = 0; i < CHECKS_PER_CALL; i++)
        churn_check(areas[i % AREAS], &reader);
    lookups += reader.lookups;
    return unused;
}

static void *read_until_stopped(void *unused) {
    while (!stop)
        gen_run(reading_frame, (uintptr_t)check_lookups, 0, 0);
    return unused;
}

static void *write_until_stopped(void *area) {
    while (!stop)
        registrations += churn_round(area);
    return NULL;
}

/* Each function is at the address of the last, with another frame. */
static void *throw_until_stopped(void *unused) {
    gen_arena arena = gen_arena_new(4096, 0);
    gen_random random = {1};
    for (size_t empty = arena.used; !stop; arena.used = empty) {
        gen_frame frame = gen_random_frame(&random, 0);
        gen_function function = gen_caller_with(&arena, "throws", frame);
        for (int i = 0; i < 4; i++, throws++)
            REQUIRE(throw_crosses(function, 0));
        REQUIRE(!ju_deregister(function.handle));
    }
    gen_arena_free(&arena);
    return unused;
}

static void *visit(void *unused) {
    ju_thread *thread; /* detached by its exit */
    REQUIRE(!ju_attach_thread(NULL, NULL, &thread));
    check_lookups(0);
    REQUIRE(throw_crosses(reading_frame, 0));
    return unused;
}

static pthread_t start(void *(*run)(void *), void *argument) {
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, run, argument));
    return thread;
}

static void *sample_until_stopped(void *running) {
    for (; !stop; usleep(SAMPLE_MICROSECONDS))
        for (size_t i = 0; i < RUNNING_THREADS; i++)
            pthread_kill(((const pthread_t *)running)[i], SIGPROF);
    return NULL;
}

static void receive_visitors_until(uint64_t lookup_count, uint64_t registration_count) {
    do {
        pthread_join(start(visit, NULL), NULL);
        visitors++;
    } while (lookups < lookup_count || registrations < registration_count || !throws ||
             !jit_samples);
}

TEST(nothing_is_wrong_and_memory_levels_off) {
    gen_arena arena = gen_arena_new(4096, 0);
    reading_frame = gen_caller(&arena, "reads", 32);
    for (size_t i = 0; i < AREAS; i++)
        areas[i] = churn_new(i);
    pthread_t threads[] = {start(read_until_stopped, NULL), start(read_until_stopped, NULL),
                           start(write_until_stopped, areas[0]),
                           start(write_until_stopped, areas[1]), start(throw_until_stopped, NULL)};
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = sample, .sa_flags = SA_RESTART}, NULL);
    pthread_t sampler = start(sample_until_stopped, threads + 1);
    receive_visitors_until(CHECKS_PER_CALL * 10, 0);
    suspend_thread(threads[0]);

    receive_visitors_until(wanted_lookups / 4, wanted_registrations / 4);
    size_t level = ju_get_memory_usage().held;
    receive_visitors_until(wanted_lookups, wanted_registrations);
    size_t held = ju_get_memory_usage().held;

    resume_thread();
    stop = true;
    pthread_join(sampler, NULL);
    for (size_t i = 0; i < JU_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    print_message("%" PRIu64 " lookups, %" PRIu64 " registrations, %" PRIu64 " throws, %" PRIu64
                  " threads, %" PRIu64 " samples; %zu bytes held early and %zu at the end\n",
                  lookups + 0, registrations + 0, throws + 0, visitors + 0, samples + 0, level,
                  held);
    assert_in_range(held, 1, level + (1 << 20));
    for (size_t i = 0; i < AREAS; i++)
        churn_free(areas[i]);
    assert_ok(ju_deregister(reading_frame.handle));
    assert_nothing_is_held();
}

int main(int argc, char **argv) {
    if (argc > 2) {
        wanted_lookups = strtoull(argv[1], NULL, 10);
        wanted_registrations = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(nothing_is_wrong_and_memory_levels_off)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
