/* Walking the native frames of a child, `depth` of them below main. */
#include "bench/remote/tracer.h"

#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { MOST_FRAMES = 1024 };

/* The child's own backtrace, which every walk must end in. */
static volatile struct {
    void *pcs[MOST_FRAMES];
    size_t count;
} *truth;
static pid_t child;

typedef size_t link_function(size_t depth);
static link_function *const volatile links[4];

static __attribute__((noinline)) size_t wait_at_the_top(void) {
    truth->count = (size_t)backtrace((void **)truth->pcs, MOST_FRAMES);
    while (truth->count)
        continue;
    return 0;
}

/* Frames of several sizes, which save registers. */
#define LINK(name, words)                                                                          \
    static size_t name(size_t depth) {                                                             \
        volatile size_t locals[words];                                                             \
        size_t kept = (size_t)getpid();                                                            \
        locals[0] = depth ? links[depth * 7 / 3 % 4](depth - 1) : wait_at_the_top();               \
        return locals[0] * kept + depth;                                                           \
    }
LINK(link_a, 1)
LINK(link_b, 6)
LINK(link_c, 14)
LINK(link_d, 30)
static link_function *const volatile links[4] = {link_a, link_b, link_c, link_d};

static void walk(size_t rounds) {
    uint64_t pcs[MOST_FRAMES];
    while (rounds--) {
        size_t count = bench_walk_child(pcs, MOST_FRAMES);
        BENCH_CHECK(count == truth->count);
        for (size_t i = 1; i < count; i++)
            BENCH_CHECK(pcs[i] == (uintptr_t)truth->pcs[i]);
    }
}

static void attach_and_walk(size_t rounds) {
    while (rounds--) {
        bench_detach();
        bench_attach(child);
        walk(1);
    }
}

static double time_frame(void) {
    return bench_time(walk) / (double)truth->count;
}

static double time_first(void) {
    return bench_time(attach_and_walk);
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    size_t depth = bench_number("depth", 32);
    BENCH_CHECK(depth < MOST_FRAMES / 2);
    truth = mmap(NULL, sizeof *truth, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    BENCH_CHECK(truth != MAP_FAILED && (child = fork()) >= 0);
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit((int)links[0](depth));
    }
    while (!truth->count)
        usleep(100);
    bench_attach(child);
    int status =
        bench_serve((const bench_measure[]){{"frame", time_frame}, {"first", time_first}, {0}});
    kill(child, SIGKILL);
    return status;
}
