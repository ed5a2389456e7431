/* The ju-stack command from outside: the time of a dump, and what sampling costs a busy thread. */
#include "bench/harness/worker.h"

#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEPTH = 20 };

static char own_id[16];
static char waiting_id[16];
static pthread_barrier_t all_deep;
static volatile size_t sink;

static __attribute__((noinline)) void descend(size_t depth, void (*at_bottom)(void)) {
    if (depth)
        descend(depth - 1, at_bottom);
    else
        at_bottom();
    sink += depth;
}

static void wait_for_good(void) {
    pthread_barrier_wait(&all_deep);
    for (;;)
        pause();
}

static void *wait_deep_down(void *unused) {
    descend(DEPTH, wait_for_good);
    return unused;
}

static void start_waiting_process(void) {
    int ready[2];
    pid_t child;
    BENCH_CHECK(!pipe(ready) && (child = fork()) >= 0);
    if (!child) {
        size_t threads = bench_number("size", 1);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        pthread_barrier_init(&all_deep, NULL, (unsigned)threads + 1);
        for (pthread_t thread; threads--;)
            BENCH_CHECK(!pthread_create(&thread, NULL, wait_deep_down, NULL));
        pthread_barrier_wait(&all_deep);
        close(ready[1]);
        for (;;)
            pause();
    }
    close(ready[1]);
    BENCH_CHECK(read(ready[0], &(char){0}, 1) == 0);
    snprintf(waiting_id, sizeof waiting_id, "%d", (int)child);
}

/* Its output goes to `*output`, a file in memory. */
static pid_t start(const char *const *words, int *output) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, *output = memfd_create("output", 0), STDOUT_FILENO);
    pid_t child;
    if (posix_spawnp(&child, *words, &actions, NULL, (char *const *)words, environ))
        bench_unavailable("the command is not installed");
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

static void await_success(pid_t child) {
    int status;
    BENCH_CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Counts the lines that hold `text`, or with `is_folded` adds up the numbers that end them. */
static size_t count_in(int output, const char *text, bool is_folded) {
    FILE *file = fdopen(output, "r");
    BENCH_CHECK(file && !fseek(file, 0, SEEK_SET));
    size_t count = 0;
    for (char line[4096]; fgets(line, sizeof line, file);)
        if (strstr(line, text))
            count += is_folded ? strtoul(strrchr(line, ' '), NULL, 10) : 1;
    fclose(file);
    return count;
}

static double time_dump(void) {
    bool with_source = bench_option_is("detail", "source");
    const char *ours[] = {JU_STACK, waiting_id, with_source ? NULL : "--no-source", NULL};
    const char *theirs[] = {"eu-stack", "-m", "-p", waiting_id, with_source ? "-s" : NULL,
                            "-i",       NULL};
    int output;
    double begin = bench_wall_time();
    await_success(start(bench_option_is("with", "eu-stack") ? theirs : ours, &output));
    double time = bench_wall_since(begin);
    BENCH_CHECK(count_in(output, " descend", false) >= bench_number("size", 1) * DEPTH);
    return time;
}

static double lost_share;

/* The thread reads the clock without pause, so each gap between readings is time that it lost. That
 * is far steadier than timing its work. */
static double share_lost_in(double duration) {
    const double shortest_gap = 1e3;
    double lost = 0;
    double begin = bench_wall_time();
    double last = begin;
    while (last - begin < duration) {
        double now = bench_wall_time();
        lost += now - last > shortest_gap ? now - last : 0;
        last = now;
    }
    return lost / (last - begin);
}

static int compare_shares(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void measure_gaps(void) {
    double shares[7];
    size_t count = sizeof shares / sizeof *shares;
    for (size_t i = 0; i < count; i++)
        shares[i] = share_lost_in(1e8);
    qsort(shares, count, sizeof *shares, compare_shares);
    lost_share = shares[count / 2];
}

/* The percentage of its time that the thread loses to the sampler, beyond what it loses anyway. */
static double time_lost(void) {
    descend(DEPTH, measure_gaps);
    double unsampled = lost_share;
    int output;
    pid_t sampler =
        start((const char *[]){JU_STACK, "-s", "60", "-r", "100", own_id, NULL}, &output);
    descend(DEPTH, measure_gaps); /* Meanwhile the sampler reads its debug information. */
    descend(DEPTH, measure_gaps);
    kill(sampler, SIGTERM);
    await_success(sampler);
    BENCH_CHECK(count_in(output, "measure_gaps", true) > 100);
    const double resolution = 1e-4;
    return 100 * (lost_share - unsampled > resolution ? lost_share - unsampled : resolution);
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    unsetenv("DEBUGINFOD_URLS");
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Yama lets no child trace its parent otherwise. */
    snprintf(own_id, sizeof own_id, "%d", (int)getpid());
    start_waiting_process();
    return bench_serve((const bench_measure[]){{"dump", time_dump}, {"lost", time_lost}, {0}});
}
