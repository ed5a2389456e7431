/* Plays a JIT whose code is not in our table: it registers its functions, so that the tools in
 * JITUNWIND publish them, and removes them again before they run.
 *
 *     other_jit wait      waits under `outer` and `inner`, which keep no frame pointer
 *     other_jit framed    the same with frame pointers
 *     other_jit spin      spins there, a quarter of the time in `light` and the rest in `heavy`
 *     other_jit deep      stays registered, and spins ever deeper in its stack while taking signals
 *     other_jit hollow    stays registered, and spins in a huge frame that it never touches
 *
 * After "ready" it prints the address and size of each of the two. */
#include "tests/support/gen.h"

#include <jitunwind/source.h>

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

#define FRAME static __attribute__((noinline))

static gen_function outer, inner;
static const char *mode;
static volatile uintptr_t sink;

/* Each round waits for the multiplication before it, so it takes the same time wherever the loop
 * lies. A loop that counts in memory can be several times faster in one function than in another.
 */
#define SPIN(rounds)                                                                               \
    uintptr_t value = sink;                                                                        \
    for (int i = 0; i < (rounds); i++)                                                             \
        value = value * value + 1;                                                                 \
    sink = value

FRAME void light(void) {
    SPIN(10000);
}

FRAME void heavy(void) {
    SPIN(30000);
}

FRAME void descend(unsigned depth) {
    volatile char room[4000];
    room[0] = 1;
    if (depth)
        descend(depth - 1);
    else
        heavy();
    sink += (uintptr_t)room[0];
}

FRAME void hollow(void) {
    char room[1 << 20];
    for (;;)
        sink = (uintptr_t)room;
}

static void on_timer(int signal) {
    sink += (uintptr_t)signal;
}

FRAME uintptr_t innermost(uintptr_t unused) {
    printf("ready\n%" PRIxPTR " %zx %" PRIxPTR " %zx\n", (uintptr_t)outer.code, outer.size,
           (uintptr_t)inner.code, inner.size);
    fflush(stdout);
    while (!strcmp(mode, "spin")) {
        light();
        heavy();
    }
    for (unsigned round = 0; !strcmp(mode, "deep"); round++)
        descend(round / 16 % 500);
    if (!strcmp(mode, "hollow"))
        hollow();
    sink = (uintptr_t)read(STDIN_FILENO, &(char){0}, 1);
    return unused;
}

FRAME uintptr_t between(uintptr_t unused) {
    sink = gen_run(inner, (uintptr_t)innermost, 0, 0);
    return unused;
}

static gen_function with_lines(gen_arena *arena, const char *name, uint32_t line) {
    gen *g = gen_new(JU_ARCH_HOST);
    size_t after_call =
        gen_write_caller(g, (gen_frame){.size = 72, .frame_pointer = !strcmp(mode, "framed")});
    ju_add_location(g->builder, 0, &(ju_source_location){.file = "guest.src", .line = line});
    if (!strcmp(mode, "deep")) {
        ju_inline_site site =
            ju_add_inlined_call(g->builder, "helper", NULL,
                                &(ju_source_location){.file = "guest.src", .line = line + 1});
        ju_add_location(g->builder, 1,
                        &(ju_source_location){.file = "helper.src", .line = 5, .site = site});
    }
    ju_add_location(g->builder, after_call, &(ju_source_location){.file = "guest.src", .line = 99});
    gen_function function = gen_register(g, arena, name);
    gen_free(g);
    return function;
}

int main(int argc, char **argv) {
    mode = argc > 1 ? argv[1] : "";
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* under Yama, for our parent's other children */
    gen_arena arena = gen_arena_new(1 << 16, 0);
    arena.alignment = 1024;
    outer = with_lines(&arena, "outer", 10);
    inner = with_lines(&arena, "inner", 20);
    if (!strcmp(mode, "deep")) {
        signal(SIGALRM, on_timer);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    } else if (strcmp(mode, "hollow") != 0) {
        gen_deregister((gen_function[]){outer, inner}, 2);
    }
    sink = gen_run(outer, (uintptr_t)between, 0, 0);
    return 0;
}
