/* A sampling profiler: a timer interrupts generated and native code anywhere, and its handler walks
 * the stack. Prints the share of samples in which each generated function is on it. */
#include "tests/support/gen.h"

#include <jitunwind/jitunwind.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

enum { SAMPLES = 100, DEPTH = 32, FUNCTIONS = 3 };

static struct sample {
    void *pcs[DEPTH];
    size_t count;
    ju_status reason;
} samples[SAMPLES];
static volatile sig_atomic_t taken;

static void take_sample(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    if (taken == SAMPLES)
        return;
    struct sample *sample = &samples[taken];
    sample->count = ju_backtrace_context(context, sample->pcs, DEPTH, &sample->reason);
    taken = taken + 1;
}

static uintptr_t spin(uintptr_t rounds) {
    for (volatile uintptr_t i = 0; i < rounds; i = i + 1)
        continue;
    return rounds;
}

static size_t samples_in(ju_function_id function) {
    size_t hits = 0;
    for (const struct sample *sample = samples; sample < samples + SAMPLES; sample++) {
        for (size_t i = 0; i < sample->count; i++) {
            ju_function found;
            ju_pc pc = i ? ju_return_pc(sample->pcs[i]) : ju_exact_pc(sample->pcs[i]);
            hits += ju_lookup(pc, &found) && found.id == function;
        }
    }
    return hits;
}

int main(void) {
    static const char *const names[FUNCTIONS] = {"light", "medium", "heavy"};
    gen_arena arena = gen_arena_new(1 << 16, 0);
    gen_function functions[FUNCTIONS];
    for (size_t i = 0; i < FUNCTIONS; i++)
        functions[i] = gen_caller(&arena, names[i], 64 * i);

    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &action, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (taken < SAMPLES)
        for (size_t i = 0; i < FUNCTIONS; i++)
            gen_run(functions[i], (uintptr_t)spin, (uintptr_t)2000 << 2 * i, 0);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 0}, {0, 0}}, NULL);

    size_t complete = 0;
    for (size_t i = 0; i < SAMPLES; i++)
        complete += samples[i].reason == JU_END;
    printf("%zu of %d samples reached the outermost frame\n", complete, SAMPLES);
    for (size_t i = 0; i < FUNCTIONS; i++)
        printf("%3zu%% %s\n", 100 * samples_in(functions[i].handle) / SAMPLES, names[i]);
    printf("The last sample:\n");
    (void)fflush(stdout);
    ju_print_backtrace(1, samples[SAMPLES - 1].pcs, samples[SAMPLES - 1].count, true);
    return complete == SAMPLES ? 0 : 1;
}
