/* A sampling profiler: a timer interrupts generated and native code anywhere, and its handler walks
 * the stack. Meanwhile each generated function is freed, and the next one takes its address. At the
 * end it prints the share of samples in each function, and one whole sample. */
#include "assembler.h"

#include <jitunwind/jitunwind.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

enum { SAMPLES = 100, DEPTH = 32, FUNCTIONS = 3 };

/* By the time of the report a pc may be in other code, so generated code is noted by id and offset.
 */
typedef struct position {
    ju_pc pc;
    ju_function_id function; /* 0 for native code */
    size_t offset;
} position;

static struct sample {
    position frames[DEPTH];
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
    void *pcs[DEPTH];
    sample->count = ju_backtrace_context(context, pcs, DEPTH, &sample->reason);
    for (size_t i = 0; i < sample->count; i++) {
        ju_pc pc = i ? ju_return_pc(pcs[i]) : ju_exact_pc(pcs[i]);
        ju_function function;
        sample->frames[i] = ju_lookup(pc, &function) ? (position){pc, function.id, function.offset}
                                                     : (position){pc, 0, 0};
    }
    taken = taken + 1;
}

static void spin(uintptr_t rounds) {
    for (volatile uintptr_t i = 0; i < rounds; i = i + 1)
        continue;
}

typedef void spinner(uintptr_t rounds);

static void require_ok(ju_status status) {
    if (status != JU_OK) {
        fprintf(stderr, "%s\n", ju_error_message());
        exit(1);
    }
}

/* Generates a function whose source calls `wait`, which is inlined and calls spin. A sample can
 * land on any instruction, so the epilogue is described as exactly as the prologue. */
static spinner *compile(assembler *a, const char *name, int frame, ju_handle *handle) {
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_set_source_file(builder, "script.toy");
    ju_add_line(builder, 0, 1);
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, -frame), -frame);
    if (!a->is_x86)
        ju_emit_save(builder, asm_store(a, JU_A64_LR, a->sp, 0), JU_A64_LR, 0);
    ju_inline_site wait =
        ju_add_inlined_call(builder, "wait", NULL, &(ju_source_location){.line = 2});
    ju_add_location(builder, a->size,
                    &(ju_source_location){.file = "library.toy", .line = 40, .site = wait});
    ju_add_line(builder, asm_call(a, spin), 3);
    if (!a->is_x86)
        ju_emit_restore(builder, asm_load(a, JU_A64_LR, a->sp, 0), JU_A64_LR);
    ju_emit_adjust_stack(builder, asm_add(a, a->sp, a->sp, frame), frame);
    asm_return(a);

    size_t size;
    void *code = asm_finish(a, &size);
    require_ok(ju_register(builder, name, code, size, handle));
    ju_builder_free(builder);
    return code;
}

/* The source frames at a position in generated code, innermost first. */
typedef struct source {
    ju_source_frame frames[DEPTH];
    size_t count;
    char texts[1024];
} source;

static void recall(const position *at, source *found) {
    require_ok(ju_recall_source_frames(at->function, at->offset, found->frames, DEPTH,
                                       &found->count, found->texts, sizeof found->texts));
    found->count = found->count < DEPTH ? found->count : DEPTH;
}

static size_t samples_in(const char *name) {
    size_t hits = 0;
    for (const struct sample *sample = samples; sample < samples + SAMPLES; sample++) {
        for (const position *at = sample->frames; at < sample->frames + sample->count; at++) {
            source found = {.count = 0};
            if (at->function)
                recall(at, &found);
            for (size_t i = 0; i < found.count; i++)
                hits += strcmp(found.frames[i].name, name) == 0;
        }
    }
    return hits;
}

static void print_position(const position *at) {
    if (!at->function) {
        char name[256];
        ju_symbol symbol;
        ju_symbolize(at->pc, &symbol, name, sizeof name);
        printf("  %s\n", *name ? name : "??");
        return;
    }
    source found;
    recall(at, &found);
    for (const ju_source_frame *frame = found.frames; frame < found.frames + found.count; frame++)
        printf("  %s at %s:%u\n", frame->name, frame->file, (unsigned)frame->line);
}

int main(void) {
    static const char *const names[FUNCTIONS] = {"light", "medium", "heavy"};
    static const int samples_when_done[FUNCTIONS] = {SAMPLES / 10, SAMPLES / 3, SAMPLES};
    require_ok(ju_keep_removed_functions(10000, 4 << 20));
    const assembler empty = asm_open();

    struct sigaction action = {.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGPROF, &action, NULL);
    for (int i = 0; i < FUNCTIONS; i++) {
        assembler a = empty;
        ju_handle handle;
        spinner *function = compile(&a, names[i], 64 * (i + 1) - a.pushed_by_call, &handle);
        setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
        while (taken < samples_when_done[i])
            function(20000);
        setitimer(ITIMER_PROF, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
        require_ok(ju_deregister(handle));
    }

    size_t complete = 0;
    for (size_t i = 0; i < SAMPLES; i++)
        complete += samples[i].reason == JU_END;
    printf("%zu of %d samples reached the outermost frame\n", complete, SAMPLES);
    bool all_were_seen = true;
    for (size_t i = 0; i < FUNCTIONS; i++) {
        size_t hits = samples_in(names[i]);
        printf("%3zu%% %s\n", 100 * hits / SAMPLES, names[i]);
        all_were_seen &= hits > 0;
    }
    printf("The first sample:\n");
    for (size_t i = 0; i < samples[0].count; i++)
        print_position(&samples[0].frames[i]);
    return complete == SAMPLES && all_were_seen ? 0 : 1;
}
