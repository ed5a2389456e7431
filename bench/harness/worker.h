/* What every benchmark worker shares: options, clocks and the conversation with run.py.
 *
 *     bench_<name> [option=value]... [measure]...
 *
 * A worker sets up once and then takes one sample of each measure named: `samples` times for those
 * on its command line, or else for each line of its input. */
#ifndef BENCH_HARNESS_WORKER_H
#define BENCH_HARNESS_WORKER_H

#include "tests/support/random.h"

#include <jitunwind/status.h>

JU_BEGIN_DECLS

typedef struct bench_measure {
    const char *name;
    double (*sample)(void); /* nanoseconds for one operation, unless the case names another unit */
} bench_measure;

/* Call these first and last in main. `measures` ends with a NULL name. */
void bench_start(int argc, char **argv);
int bench_serve(const bench_measure *measures);

const char *bench_option(const char *name, const char *fallback);
size_t bench_number(const char *name, size_t fallback);
bool bench_option_is(const char *name, const char *value);

/* A further result of the sample being taken, which a case selects as "<measure>.<name>". */
void bench_detail(const char *name, double value);

/* A wrong answer, which fails the run; and a contender that cannot run on this machine. */
__attribute__((noreturn, format(printf, 1, 2))) void bench_fail(const char *format, ...);
__attribute__((noreturn)) void bench_unavailable(const char *reason);

#define BENCH_CHECK(condition)                                                                     \
    (__builtin_expect(!!(condition), 1) ? (void)0                                                  \
                                        : bench_fail("%s:%d: %s", __FILE__, __LINE__, #condition))
#define BENCH_OK(call)                                                                             \
    (__builtin_expect((call) == JU_OK, 1) ? (void)0                                                \
                                          : bench_fail("%s: %s", #call, ju_error_message()))

/* Nanoseconds. The thread's CPU time leaves out other programs, but also any wait for a lock. */
double bench_cpu_time(void);
double bench_wall_time(void);

/* The time since an earlier reading of the same clock, less what reading it costs. */
double bench_cpu_since(double start);
double bench_wall_since(double start);

#define BENCH_SAMPLE_NS 15e6
#define BENCH_SLICE_NS 1e6

/* One sample: calls `run` for slices of about a millisecond, and gives the CPU time of one round in
 * the fastest. The first slices warm the caches that other workers have used meanwhile. */
double bench_time(void (*run)(size_t rounds));

/* The same for `run` that does its own timing and returns the nanoseconds that count. */
double bench_time_parts(double (*run)(size_t rounds));

/* The wall time of one round while `other`, which may be NULL, runs on a second thread. */
double bench_time_beside(void (*run)(size_t rounds), void (*other)(size_t rounds));

/* Calls `other` on a second thread, over and over, for as long as `sample` takes. */
double bench_beside(double (*sample)(void), void (*other)(size_t rounds));

/* Sorts `times`. */
double bench_percentile(double *times, size_t count, size_t percent);

/* Zeroed and resident; never NULL. */
void *bench_allocate(size_t count, size_t size);

JU_END_DECLS
#endif
