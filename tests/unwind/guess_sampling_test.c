/* How good guesses are. Each sample of real code is walked twice: with all rules, which gives the
 * true stack, and with one library's rules hidden.
 *
 * usage: unwind_guess_sampling SAMPLES WITH_FRAME_POINTERS WITHOUT_THEM WITH_THEM_AND_NO_RULES */
#include "elf/module.h"
#include "tests/unwind/walks.h"
#include "unwind/walk.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef enum outcome { WHOLE, CUT_SHORT, MISSING_A_FRAME, INVENTED_A_FRAME, OUTCOMES } outcome;

typedef struct stack {
    uint64_t pcs[MOST_FRAMES];
    size_t count;
    bool is_complete;
    bool is_guessed;
} stack;

static char **arguments;
static ju_module hidden;
static ju_space hiding_space;
static volatile unsigned outcomes[OUTCOMES], samples, only_theirs, only_ours;
static int (*nongnu_backtrace)(void **pcs, int max);
static void *volatile sampler_return;

static ju_status find_unhidden_code(ju_space *space, uint64_t address, ju_code *code) {
    return ju_module_holds(&hidden, (uintptr_t)address)
               ? JU_ERR_NO_UNWIND_INFO
               : ju_local_space.find_code(space, address, code);
}

static void walk_sample(void *context, ju_space *space, bool guesses, stack *found) {
    ju_cursor cursor;
    ju_cursor_init_context(&cursor, context);
    ju_cursor_allow_guesses(&cursor, guesses);
    ju_walk_of(&cursor)->space = space;
    ju_walk_of(&cursor)->window = (ju_window){0}; /* Fast steps would use the process's cache. */
    ju_begin_walk(ju_walk_of(&cursor));
    ju_status status;
    found->count = found->is_guessed = 0;
    do {
        found->is_guessed |= ju_walk_of(&cursor)->status != JU_OK;
        found->pcs[found->count++] = frame_of(&cursor).pc;
    } while ((status = ju_step(&cursor)) == JU_OK && found->count < MOST_FRAMES);
    found->is_complete = status == JU_END;
}

static outcome compare_stacks(const stack *guessed, const stack *truth) {
    size_t at = 0;
    for (size_t i = 0; i < guessed->count; i++, at++) {
        while (at < truth->count && truth->pcs[at] != guessed->pcs[i])
            at++;
        if (at == truth->count)
            return INVENTED_A_FRAME;
    }
    return at < truth->count ? CUT_SHORT : guessed->count < at ? MISSING_A_FRAME : WHOLE;
}

static void compare_with_truth(int signal, siginfo_t *info, void *context) {
    static stack truth;
    static stack previous;
    static stack guessed;
    (void)signal;
    (void)info;
    walk_sample(context, &ju_local_space, false, &truth);
    /* An emulator can take longer to return from a handler than the timer waits. A thread that has
     * not moved is the same sample again. */
    if (truth.count == previous.count &&
        !memcmp(truth.pcs, previous.pcs, truth.count * sizeof *truth.pcs))
        return;
    previous = truth;
    walk_sample(context, &hiding_space, true, &guessed);
    if (truth.is_complete && guessed.is_guessed) {
        outcomes[compare_stacks(&guessed, &truth)]++;
        samples++;
    }
}

static bool holds_sampler(void *const *pcs, size_t count) {
    while (count && pcs[count - 1] != sampler_return)
        count--;
    return count;
}

static void compare_with_nongnu(int signal, siginfo_t *info, void *context) {
    static void *pcs[MOST_FRAMES];
    (void)signal;
    (void)info;
    bool ours = holds_sampler(pcs, ju_backtrace_context(context, pcs, MOST_FRAMES, NULL));
    bool theirs = holds_sampler(pcs, (size_t)nongnu_backtrace(pcs, MOST_FRAMES));
    only_theirs += theirs && !ours;
    only_ours += ours && !theirs;
    samples++;
}

/* The timer is started again after each sample, so that slow walks cannot starve the workload. */
static timer_t timer;
static void (*take_sample)(int signal, siginfo_t *info, void *context);
static volatile bool is_sampling;

static void sample_and_restart(int signal, siginfo_t *info, void *context) {
    if (signal && is_sampling)
        take_sample(signal, info, context);
    long delay = 20000 + (long)samples * 7919 % 40000;
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = delay}, NULL);
}

static NOINLINE void sample_workload(size_t (*workload)(unsigned),
                                     void (*handler)(int, siginfo_t *, void *)) {
    unsigned wanted = (unsigned)strtoul(arguments[1], NULL, 10);
    sampler_return = __builtin_return_address(0);
    void *volatile frame = __builtin_frame_address(0);
    take_sample = handler;
    samples = 0;
    workload(!frame);
    handle_signal(SIGPROF, sample_and_restart, SA_RESTART);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    sample_and_restart(0, NULL, NULL);
    is_sampling = true;
    for (unsigned seed = 0; samples < wanted; seed++)
        workload(seed);
    is_sampling = false;
    timer_delete(timer);
}

static size_t (*load_workload(const char *path))(unsigned) {
    void *library = dlopen(path, RTLD_NOW);
    assert_non_null(library);
    return (size_t (*)(unsigned))dlsym(library, "run_workload");
}

static double share_of(outcome kind) {
    return 100.0 * outcomes[kind] / samples;
}

static void measure(const char *title, const char *path, const void *in_hidden_module) {
    size_t (*workload)(unsigned) = load_workload(path);
    uintptr_t address = in_hidden_module ? (uintptr_t)in_hidden_module : (uintptr_t)workload;
    assert_int_equal(ju_find_module(address, &hidden), JU_OK);
    hiding_space = ju_local_space;
    hiding_space.cache = NULL;
    hiding_space.find_code = find_unhidden_code;
    for (size_t i = 0; i < OUTCOMES; i++)
        outcomes[i] = 0;
    sample_workload(workload, compare_with_truth);
    printf("%s, %u walks: %.2f%% whole, %.2f%% cut short, %.2f%% missing a frame, "
           "%.3f%% with an invented frame\n",
           title, samples, share_of(WHOLE), share_of(CUT_SHORT), share_of(MISSING_A_FRAME),
           share_of(INVENTED_A_FRAME));
    assert_true(share_of(INVENTED_A_FRAME) < 0.1);
}

TEST(code_with_frame_pointers_is_walked_to_the_end) {
    measure("with frame pointers", arguments[2], NULL);
    assert_true(share_of(WHOLE) > 50);
}

TEST(code_without_frame_pointers_gets_no_invented_frames) {
    measure("without frame pointers", arguments[3], NULL);
}

TEST(a_hidden_cxx_library_gets_no_invented_frames) {
    void *library = dlopen(arguments[2], RTLD_NOW);
    measure("libstdc++, under frame pointers", arguments[2], dlsym(library, "__cxa_throw"));
}

TEST(we_complete_every_walk_that_nongnu_libunwind_does) {
    void *library = dlopen("libunwind.so.8", RTLD_NOW);
    if (!library) {
        print_message("nongnu libunwind is not installed for this CPU\n");
        skip();
    }
    nongnu_backtrace = (int (*)(void **, int))dlsym(library, "unw_backtrace");
    nongnu_backtrace((void *[1]){NULL},
                     1); /* Its first call allocates, which a handler must not. */
    sample_workload(load_workload(arguments[4]), compare_with_nongnu);
    printf("of %u walks, only we complete %u, and only nongnu libunwind %u\n", samples, only_ours,
           only_theirs);
    assert_int_equal(only_theirs, 0);
}

int main(int argc, char **argv) {
    arguments = argv;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(code_with_frame_pointers_is_walked_to_the_end),
        cmocka_unit_test(code_without_frame_pointers_gets_no_invented_frames),
        cmocka_unit_test(a_hidden_cxx_library_gets_no_invented_frames),
        cmocka_unit_test(we_complete_every_walk_that_nongnu_libunwind_does),
    };
    return argc == 5 ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
}
