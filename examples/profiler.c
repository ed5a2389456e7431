/* A sampling profiler: a timer interrupts generated and native code anywhere, and its handler walks
 * the stack. Prints the share of samples in which each generated function is on it. */
#include "assembler.h"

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

static void spin(uintptr_t rounds) {
    for (volatile uintptr_t i = 0; i < rounds; i = i + 1)
        continue;
}

typedef void spinner(uintptr_t rounds);

/* Generates a function that calls spin. A sample can land on any instruction, so the epilogue is
 * described as exactly as the prologue. */
static spinner *compile(assembler *a, const char *name, int frame, ju_handle *handle) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, -frame), -frame);
    if (!a->is_x86)
        ju_emit_save(builder, asm_store(a, JU_A64_LR, a->sp, 0), JU_A64_LR, 0);
    asm_call(a, spin);
    if (!a->is_x86)
        ju_emit_restore(builder, asm_load(a, JU_A64_LR, a->sp, 0), JU_A64_LR);
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, frame), frame);
    asm_return(a);

    size_t size;
    void *code = asm_finish(a, &size);
    if (ju_register(builder, name, code, size, handle) != JU_OK) {
        fprintf(stderr, "%s: %s\n", name, ju_error_message());
        exit(1);
    }
    ju_builder_free(builder);
    return code;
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
    assembler a = asm_open();
    spinner *functions[FUNCTIONS];
    ju_handle handles[FUNCTIONS];
    for (int i = 0; i < FUNCTIONS; i++)
        functions[i] = compile(&a, names[i], 64 * (i + 1) - a.pushed_by_call, &handles[i]);

    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &action, NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (taken < SAMPLES)
        for (size_t i = 0; i < FUNCTIONS; i++)
            functions[i]((uintptr_t)2000 << 2 * i);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 0}, {0, 0}}, NULL);

    size_t complete = 0;
    for (size_t i = 0; i < SAMPLES; i++)
        complete += samples[i].reason == JU_END;
    printf("%zu of %d samples reached the outermost frame\n", complete, SAMPLES);
    for (size_t i = 0; i < FUNCTIONS; i++)
        printf("%3zu%% %s\n", 100 * samples_in(handles[i]) / SAMPLES, names[i]);
    printf("The last sample:\n");
    (void)fflush(stdout);
    ju_print_backtrace(1, samples[SAMPLES - 1].pcs, samples[SAMPLES - 1].count, true);
    return complete == SAMPLES ? 0 : 1;
}
