/* Implements worker.h. */
#include "bench/harness/worker.h"

#include <dlfcn.h>
#include <malloc.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char **arguments;
static double cpu_clock_cost, wall_clock_cost;

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

double bench_cpu_time(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

double bench_wall_time(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double bench_cpu_since(double start) {
    return bench_cpu_time() - start - cpu_clock_cost;
}

double bench_wall_since(double start) {
    return bench_wall_time() - start - wall_clock_cost;
}

static double clock_cost(double (*now)(void)) {
    enum { TRIES = 20, READINGS = 50 };
    double best = INFINITY;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        double start = now(), end = start;
        for (int i = 0; i < READINGS; i++)
            end = now();
        best = fmin(best, (end - start) / READINGS);
    }
    return best;
}

/* The loader passes over a library that it cannot use, and we would time the wrong one. */
static void check_unwinder(void) {
    const char *wanted = getenv("BENCH_UNWINDER");
    Dl_info found;
    if (wanted && dladdr(dlsym(RTLD_DEFAULT, "_Unwind_RaiseException"), &found) &&
        strcmp(found.dli_fname, wanted) != 0)
        bench_fail("the unwinder is %s and not %s", found.dli_fname, wanted);
}

void bench_start(int argc, char **argv) {
    (void)argc;
    arguments = argv + 1;
    check_unwinder();
    /* Otherwise whoever frees through malloc pays for the same page faults in every sample. */
    mallopt(M_TRIM_THRESHOLD, INT32_MAX);
    cpu_clock_cost = clock_cost(bench_cpu_time);
    wall_clock_cost = clock_cost(bench_wall_time);
}

const char *bench_option(const char *name, const char *fallback) {
    size_t length = strlen(name);
    for (char **word = arguments; *word; word++)
        if (strncmp(*word, name, length) == 0 && (*word)[length] == '=')
            return *word + length + 1;
    return fallback;
}

size_t bench_number(const char *name, size_t fallback) {
    const char *text = bench_option(name, NULL);
    return text ? strtoul(text, NULL, 10) : fallback;
}

bool bench_option_is(const char *name, const char *value) {
    return strcmp(bench_option(name, ""), value) == 0;
}

void bench_detail(const char *name, double value) {
    printf("%s=%.3f ", name, value);
}

static void take_sample(const bench_measure *measure, const char *name) {
    while (measure->name && strcmp(measure->name, name) != 0)
        measure++;
    if (!measure->name)
        bench_fail("no measure is called %s", name);
    bench_detail(name, measure->sample());
    putchar('\n');
    fflush(stdout);
}

int bench_serve(const bench_measure *measures) {
    bool by_hand = false;
    for (char **word = arguments; *word; word++) {
        if (strchr(*word, '='))
            continue;
        by_hand = true;
        for (size_t left = bench_number("samples", 5); left; left--)
            take_sample(measures, *word);
    }
    char name[64];
    while (!by_hand && scanf("%63s", name) == 1)
        take_sample(measures, name);
    return 0;
}

void bench_fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    _Exit(1);
}

void bench_unavailable(const char *reason) {
    fprintf(stderr, "%s\n", reason);
    _Exit(77);
}

double bench_time_parts(double (*run)(size_t rounds)) {
    run(1); /* A first round can outlast the sample, as when libgcc 12 sorts its list. */
    double best = INFINITY, began = bench_cpu_time();
    size_t rounds = 1;
    do {
        double start = bench_cpu_time(), counted = run(rounds);
        if (bench_cpu_since(start) < BENCH_SLICE_NS * 0.7)
            rounds *= 2;
        else
            best = fmin(best, counted / (double)rounds);
    } while (isinf(best) || bench_cpu_since(began) < BENCH_SAMPLE_NS);
    return best;
}

static void (*timed)(size_t rounds);

static double time_whole(size_t rounds) {
    double start = bench_cpu_time();
    timed(rounds);
    return bench_cpu_since(start);
}

double bench_time(void (*run)(size_t rounds)) {
    timed = run;
    return bench_time_parts(time_whole);
}

/* A line of its own, so that the flags cause no sharing between the threads. */
static struct {
    _Alignas(128) atomic_bool wanted;
    atomic_size_t rounds_done;
    void (*run)(size_t rounds);
} second;

static void *run_second(void *unused) {
    for (size_t done = 1; second.wanted; done++) {
        second.run(1);
        atomic_store_explicit(&second.rounds_done, done, memory_order_relaxed);
    }
    return unused;
}

/* The scheduler is slow to move a new thread off its parent's CPU. */
static void keep_apart(pthread_attr_t *attributes, cpu_set_t others) {
    if (CPU_COUNT(&others) < 2)
        bench_unavailable("two threads need two CPUs");
    cpu_set_t own;
    int cpu = sched_getcpu();
    CPU_ZERO(&own);
    CPU_SET(cpu, &own);
    CPU_CLR(cpu, &others);
    sched_setaffinity(0, sizeof own, &own);
    pthread_attr_setaffinity_np(attributes, sizeof others, &others);
}

double bench_beside(double (*sample)(void), void (*other)(size_t rounds)) {
    cpu_set_t allowed;
    pthread_attr_t attributes;
    pthread_t thread;
    sched_getaffinity(0, sizeof allowed, &allowed);
    pthread_attr_init(&attributes);
    keep_apart(&attributes, allowed);

    second.run = other;
    second.rounds_done = 0;
    second.wanted = true;
    BENCH_CHECK(pthread_create(&thread, &attributes, run_second, NULL) == 0);
    while (!second.rounds_done)
        sched_yield();
    double result = sample();
    second.wanted = false;
    pthread_join(thread, NULL);

    pthread_attr_destroy(&attributes);
    sched_setaffinity(0, sizeof allowed, &allowed);
    return result;
}

static int compare_times(const void *left, const void *right) {
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

double bench_percentile(double *times, size_t count, size_t percent) {
    qsort(times, count, sizeof *times, compare_times);
    return times[count * percent / 100];
}

/* On a busy machine the second thread is often not running. Such slices do not count. */
static double median_wall_time(void) {
    enum { SLICES = 100 };
    double times[SLICES];
    size_t count = 0, rounds = 1;
    while (count < SLICES) {
        size_t done_before = second.rounds_done;
        double start = bench_wall_time();
        timed(rounds);
        double time = bench_wall_since(start);
        if (time < BENCH_SAMPLE_NS / SLICES / 2)
            rounds *= 2;
        else if (!second.wanted || second.rounds_done != done_before)
            times[count++] = time / (double)rounds;
    }
    return bench_percentile(times, SLICES, 50);
}

double bench_time_beside(void (*run)(size_t rounds), void (*other)(size_t rounds)) {
    timed = run;
    return other ? bench_beside(median_wall_time, other) : median_wall_time();
}

void *bench_allocate(size_t count, size_t size) {
    void *memory = malloc(count * size + 1);
    BENCH_CHECK(memory);
    explicit_bzero(memory, count * size);
    return memory;
}
