/* The CPU time that this process's LD_PRELOAD adds to a program that does nothing.
 *
 *     language=  c or cxx: only the second loads libgcc and libstdc++ by itself */
#include "bench/harness/worker.h"

#include <math.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double nanoseconds(struct timeval time) {
    return (double)time.tv_sec * 1e9 + (double)time.tv_usec * 1e3;
}

static double time_program(char **environment) {
    static char c[] = IDLE_PROGRAM "_c", cxx[] = IDLE_PROGRAM "_cxx";
    char *words[] = {bench_option_is("language", "c") ? c : cxx, NULL};
    pid_t child;
    int status;
    struct rusage usage;
    BENCH_CHECK(posix_spawn(&child, words[0], NULL, NULL, words, environment) == 0);
    BENCH_CHECK(wait4(child, &status, 0, &usage) == child && status == 0);
    return nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime);
}

static double time_startup(void) {
    enum { TRIES = 15 };
    double with = INFINITY, without = INFINITY;
    for (int i = 0; i < TRIES; i++) {
        with = fmin(with, time_program(environ));
        without = fmin(without, time_program((char *[]){NULL}));
    }
    bench_detail("without", without);
    return with - without;
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    return bench_serve((const bench_measure[]){{"startup", time_startup}, {0}});
}
